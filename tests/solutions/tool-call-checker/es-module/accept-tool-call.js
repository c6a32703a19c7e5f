const FIELDS = new Set(["name", "call_id", "args"]);
const TOOLS = Object.freeze(["read_file", "list_dir", "search_text"]);

const verdict = (reason) => Object.freeze({ ok: reason === "accept", reason });
const isRecord = (value) => Object.prototype.toString.call(value) === "[object Object]";

function tryParse(text) {
  try {
    return [true, JSON.parse(text)];
  } catch {
    return [false];
  }
}

function pathAllowed(tool, path) {
  if (typeof path !== "string" || path === "") return tool !== "read_file";
  return !path.startsWith("/") && !`/${path}/`.includes("/../");
}

export function acceptToolCall(raw) {
  if (!raw.length || raw.length > 8 * 1024) return verdict("size");
  const [parsed, value] = tryParse(raw);
  if (!parsed) return verdict("truncated_or_invalid_json");
  if (!isRecord(value)) return verdict("shape");
  const present = Object.keys(value);
  if (present.length !== FIELDS.size || present.some((field) => !FIELDS.has(field))) return verdict("schema");
  const { name, call_id: id, args } = value;
  if (!TOOLS.includes(name)) return verdict("tool_name");
  if (!(typeof id === "string" && /^[a-z0-9]{8,32}$/.test(id))) return verdict("call_id");
  if (!isRecord(args)) return verdict("args");
  return verdict(pathAllowed(name, args.path) ? "accept" : "path");
}
