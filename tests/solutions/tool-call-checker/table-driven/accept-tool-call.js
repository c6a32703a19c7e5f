const INVALID = Symbol("invalid");
const object = (x) => typeof x === "object" && x !== null && !Array.isArray(x);
const string = (x) => typeof x === "string";

const RULES = [
  ["size", (_, raw) => raw.length > 0 && raw.length <= 8192],
  ["truncated_or_invalid_json", (c) => c !== INVALID],
  ["shape", object],
  ["schema", (c) => Object.keys(c).length === 3 && ["name", "call_id", "args"].every((k) => k in c)],
  ["tool_name", (c) => ["read_file", "list_dir", "search_text"].includes(c.name)],
  ["call_id", (c) => string(c.call_id) && /^[a-z0-9]{8,32}$/.test(c.call_id)],
  ["args", (c) => object(c.args)],
  ["path", (c) => c.name !== "read_file" || (string(c.args.path) && c.args.path !== "")],
  ["path", (c) => !string(c.args.path) || !/^\/|(?:^|\/)\.\.(?:\/|$)/.test(c.args.path)],
];

function read(raw) {
  try {
    return JSON.parse(raw);
  } catch {
    return INVALID;
  }
}

function acceptToolCall(raw) {
  const call = read(raw);
  const broken = RULES.find(([, holds]) => !holds(call, raw));
  return { ok: !broken, reason: broken ? broken[0] : "accept" };
}

module.exports = { acceptToolCall };
