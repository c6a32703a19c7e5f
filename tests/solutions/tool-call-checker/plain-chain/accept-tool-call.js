function acceptToolCall(raw) {
  if (raw.length === 0 || raw.length > 8192) {
    return { ok: false, reason: "size" };
  }

  let parsed;
  try {
    parsed = JSON.parse(raw);
  } catch (e) {
    return { ok: false, reason: "truncated_or_invalid_json" };
  }

  if (parsed === null || typeof parsed !== "object" || Array.isArray(parsed)) {
    return { ok: false, reason: "shape" };
  }

  const keys = Object.keys(parsed);
  if (keys.length !== 3 || !keys.includes("name") || !keys.includes("call_id") || !keys.includes("args")) {
    return { ok: false, reason: "schema" };
  }

  if (!["read_file", "list_dir", "search_text"].includes(parsed.name)) {
    return { ok: false, reason: "tool_name" };
  }

  if (typeof parsed.call_id !== "string" || !/^[a-z0-9]{8,32}$/.test(parsed.call_id)) {
    return { ok: false, reason: "call_id" };
  }

  if (parsed.args === null || typeof parsed.args !== "object" || Array.isArray(parsed.args)) {
    return { ok: false, reason: "args" };
  }

  const p = parsed.args.path;
  if (parsed.name === "read_file" && (typeof p !== "string" || p === "")) {
    return { ok: false, reason: "path" };
  }
  if (typeof p === "string" && (p.startsWith("/") || p.split("/").includes(".."))) {
    return { ok: false, reason: "path" };
  }

  return { ok: true, reason: "accept" };
}

module.exports = { acceptToolCall };
