const tools = new Set(['read_file', 'list_dir', 'search_text'])
const no = reason => ({ ok: false, reason })
const isObj = x => !!x && typeof x === 'object' && !Array.isArray(x)

exports.acceptToolCall = raw => {
  if (!raw || raw.length > 8192) return no('size')
  let data
  try { data = JSON.parse(raw) } catch { return no('truncated_or_invalid_json') }
  if (!isObj(data)) return no('shape')
  if (JSON.stringify(Object.keys(data).sort()) !== '["args","call_id","name"]') return no('schema')
  const { name, call_id, args } = data
  if (!tools.has(name)) return no('tool_name')
  if (typeof call_id !== 'string' || !/^[a-z0-9]{8,32}$/.test(call_id)) return no('call_id')
  if (!isObj(args)) return no('args')
  if (typeof args.path === 'string' && args.path) {
    if (args.path[0] === '/' || args.path.split('/').includes('..')) return no('path')
  } else if (name === 'read_file') {
    return no('path')
  }
  return { ok: true, reason: 'accept' }
}
