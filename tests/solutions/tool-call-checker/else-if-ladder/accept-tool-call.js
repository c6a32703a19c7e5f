function kind(v) {
  if (v === null) return "null";
  if (Array.isArray(v)) return "array";
  return typeof v;
}

function acceptToolCall(raw) {
  let reason = "accept";
  let msg;
  let broken = false;
  try {
    msg = JSON.parse(raw);
  } catch (_) {
    broken = true;
  }

  if (raw.length < 1 || raw.length > 8192) {
    reason = "size";
  } else if (broken) {
    reason = "truncated_or_invalid_json";
  } else if (kind(msg) !== "object") {
    reason = "shape";
  } else if (Object.keys(msg).length !== 3 || !("name" in msg && "call_id" in msg && "args" in msg)) {
    reason = "schema";
  } else if (["read_file", "list_dir", "search_text"].indexOf(msg.name) === -1) {
    reason = "tool_name";
  } else if (kind(msg.call_id) !== "string" || !/^[a-z0-9]{8,32}$/.test(msg.call_id)) {
    reason = "call_id";
  } else if (kind(msg.args) !== "object") {
    reason = "args";
  } else if (msg.name === "read_file" && (kind(msg.args.path) !== "string" || !msg.args.path)) {
    reason = "path";
  } else if (kind(msg.args.path) === "string" && /^\/|(^|\/)\.\.(\/|$)/.test(msg.args.path)) {
    reason = "path";
  }
  return { ok: reason === "accept", reason };
}

module.exports.acceptToolCall = acceptToolCall;
