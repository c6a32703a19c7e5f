const braces = (value) => JSON.stringify(value).startsWith("{");

// Lazy: only the first complaint is ever asked for, so each line may rely on those above it.
function* complaints(raw) {
  if (raw === "" || raw[8192] !== undefined) yield "size";
  let doc;
  try {
    doc = JSON.parse(raw);
  } catch {
    yield "truncated_or_invalid_json";
  }
  if (!braces(doc)) yield "shape";
  const [a, b, c, more] = Object.keys(doc).sort();
  if (a !== "args" || b !== "call_id" || c !== "name" || more !== undefined) yield "schema";
  if (!["search_text", "list_dir", "read_file"].some((tool) => tool === doc.name)) yield "tool_name";
  if (doc.call_id !== String(doc.call_id) || !/^[a-z0-9]{8,32}$/u.test(doc.call_id)) yield "call_id";
  if (!braces(doc.args)) yield "args";
  const pieces = doc.args.path?.split?.("/") ?? [""];
  if (pieces.length > 1 && pieces[0] === "") yield "path";
  if (pieces.includes("..")) yield "path";
  if (doc.name === "read_file" && pieces.join("") === "") yield "path";
}

function acceptToolCall(raw) {
  const { done, value = "accept" } = complaints(raw).next();
  return { ok: done, reason: value };
}

module.exports = { acceptToolCall };
