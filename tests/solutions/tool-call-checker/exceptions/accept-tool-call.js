class Rejection extends Error {}

function ensure(condition, code) {
  if (!condition) throw new Rejection(code);
}

function ensureObject(value, code) {
  ensure(typeof value === "object", code);
  ensure(value !== null, code);
  ensure(!Array.isArray(value), code);
}

function validate(input) {
  ensure(input.length > 0, "size");
  ensure(input.length <= 8192, "size");
  const request = JSON.parse(input);
  ensureObject(request, "shape");
  ensure(Object.entries(request).length === 3, "schema");
  for (const field of ["name", "call_id", "args"]) ensure(request[field] !== undefined, "schema");
  ensure(new Set(["read_file", "list_dir", "search_text"]).has(request.name), "tool_name");
  ensure(typeof request.call_id === "string", "call_id");
  ensure(/^[a-z0-9]{8,32}$/.test(request.call_id), "call_id");
  ensureObject(request.args, "args");
  const location = request.args.path;
  if (request.name === "read_file") ensure(typeof location === "string" && location, "path");
  if (typeof location === "string") {
    ensure(!location.startsWith("/"), "path");
    ensure(!location.split("/").includes(".."), "path");
  }
}

function acceptToolCall(raw) {
  try {
    validate(raw);
  } catch (error) {
    if (error instanceof SyntaxError) return { ok: false, reason: "truncated_or_invalid_json" };
    if (error instanceof Rejection) return { ok: false, reason: error.message };
    throw error;
  }
  return { ok: true, reason: "accept" };
}

module.exports = { acceptToolCall };
