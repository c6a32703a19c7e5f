const { setImmediate: nextTurn } = require("node:timers/promises");

async function decode(raw) {
  if (raw.length == 0 || raw.length > 8192) throw "size";
  await nextTurn();
  try {
    return JSON.parse(raw);
  } catch (cause) {
    throw "truncated_or_invalid_json";
  }
}

async function envelope(body) {
  if (!(body instanceof Object) || body instanceof Array) throw "shape";
  const { name, call_id, args, ...others } = body;
  if ([name, call_id, args].includes(undefined) || Object.keys(others).length) throw "schema";
  if (typeof name != "string" || !/^(read_file|list_dir|search_text)$/.test(name)) throw "tool_name";
  if (typeof call_id != "string" || !/^[a-z\d]{8,32}$/.test(call_id)) throw "call_id";
  return [name, args];
}

async function parameters(name, args) {
  if (!(args instanceof Object) || args instanceof Array) throw "args";
  const target = typeof args.path == "string" ? args.path : "";
  if (name == "read_file" && target == "") throw "path";
  if (target.charAt(0) == "/" || target.split("/").indexOf("..") >= 0) throw "path";
}

async function acceptToolCall(raw) {
  try {
    await parameters(...(await envelope(await decode(raw))));
    return { ok: true, reason: "accept" };
  } catch (reason) {
    return { ok: false, reason };
  }
}

module.exports = { acceptToolCall };
