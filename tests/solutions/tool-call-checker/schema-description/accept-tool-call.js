const SCHEMA = {
  name: { reason: "tool_name", type: "string", oneOf: ["read_file", "list_dir", "search_text"] },
  call_id: { reason: "call_id", type: "string", pattern: new RegExp("^[a-z0-9]{8,32}$") },
  args: { reason: "args", type: "object" },
};

const jsonType = (node) => (Array.isArray(node) ? "array" : node === null ? "null" : typeof node);

function conforms(node, spec) {
  return jsonType(node) === spec.type && (spec.oneOf?.includes(node) ?? true) && (spec.pattern?.test(node) ?? true);
}

function firstError(tree) {
  if (jsonType(tree) !== "object") return "shape";
  const all = new Set([...Object.keys(tree), ...Object.keys(SCHEMA)]);
  for (const key of all) {
    if (Object.hasOwn(tree, key) !== Object.hasOwn(SCHEMA, key)) return "schema";
  }
  for (const [key, spec] of Object.entries(SCHEMA)) {
    if (!conforms(tree[key], spec)) return spec.reason;
  }
  if (conforms(tree.args.path, { type: "string", pattern: /^\/|^\.\.$|^\.\.\/|\/\.\.\/|\/\.\.$/ })) return "path";
  if (tree.name === "read_file" && !conforms(tree.args.path, { type: "string", pattern: /[^]/ })) return "path";
}

function acceptToolCall(raw) {
  const answer = (error) => ({ ok: error === undefined, reason: error ?? "accept" });
  if (raw.length > 2 ** 13 || !raw) return answer("size");
  let tree;
  try {
    tree = JSON.parse(raw);
  } catch (syntax) {
    return answer("truncated_or_invalid_json");
  }
  return answer(firstError(tree));
}

module.exports = { acceptToolCall };
