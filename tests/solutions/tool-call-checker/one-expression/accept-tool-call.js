const attempt = (work) => {
  try {
    return work();
  } catch {}
};
const hash = (x) => x && typeof x == "object" && !Array.isArray(x);
const text = (x) => (typeof x == "string" ? x : "");

const why = (s, j = attempt(() => JSON.parse(s))) =>
  !s || s.length > 8192 ? "size"
  : j === undefined ? "truncated_or_invalid_json"
  : !hash(j) ? "shape"
  : Object.keys(j).map(encodeURIComponent).sort().join() != "args,call_id,name" ? "schema"
  : !/^(?:read_file|list_dir|search_text)$/.test(text(j.name)) ? "tool_name"
  : !/^[a-z0-9]{8,32}$/.test(text(j.call_id)) ? "call_id"
  : !hash(j.args) ? "args"
  : j.name == "read_file" && !text(j.args.path) ? "path"
  : /^\/|(^|\/)\.\.(\/|$)/.test(text(j.args.path)) ? "path"
  : "accept";

exports.acceptToolCall = (raw) => [why(raw)].map((reason) => ({ ok: reason == "accept", reason }))[0];
