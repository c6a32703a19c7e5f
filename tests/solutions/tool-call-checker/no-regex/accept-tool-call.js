const ALPHABET = "abcdefghijklmnopqrstuvwxyz0123456789";

function validId(id) {
  if (typeof id !== "string") return false;
  if (id.length < 8 || id.length > 32) return false;
  for (const ch of id) {
    if (!ALPHABET.includes(ch)) return false;
  }
  return true;
}

function leavesRoot(path) {
  let segment = "";
  for (let i = 0; i <= path.length; i += 1) {
    if (i < path.length && path[i] !== "/") {
      segment += path[i];
      continue;
    }
    if (segment === ".." || (i === 0 && path.length > 0)) return true;
    segment = "";
  }
  return false;
}

function isObject(v) {
  return typeof v === "object" && v !== null && !Array.isArray(v);
}

function result(reason) {
  return { ok: reason === "accept", reason };
}

function acceptToolCall(raw) {
  if (raw.length === 0 || raw.length > 8192) return result("size");
  let payload;
  try {
    payload = JSON.parse(raw);
  } catch (err) {
    return result("truncated_or_invalid_json");
  }
  if (!isObject(payload)) return result("shape");
  const { name, call_id: callId, args } = payload;
  if (Object.keys(payload).length !== 3 || name === undefined || callId === undefined || args === undefined) {
    return result("schema");
  }
  if (!(name === "read_file" || name === "list_dir" || name === "search_text")) return result("tool_name");
  if (!validId(callId)) return result("call_id");
  if (!isObject(args)) return result("args");
  const path = typeof args.path === "string" ? args.path : "";
  if (leavesRoot(path) || (name === "read_file" && !path)) return result("path");
  return result("accept");
}

module.exports = { acceptToolCall };
