const { isDictionary, isText } = require("./types");

const wanted = ["name", "call_id", "args"];
const tools = ["read_file", "list_dir", "search_text"];

module.exports = function checkEnvelope(call) {
  if (!isDictionary(call)) return "shape";
  const extra = Object.keys(call).filter((key) => !wanted.includes(key));
  const missing = wanted.filter((key) => !(key in call));
  if (extra.length + missing.length > 0) return "schema";
  if (!tools.includes(call.name)) return "tool_name";
  if (!isText(call.call_id) || !/^[0-9a-z]{8,32}$/.test(call.call_id)) return "call_id";
  return null;
};
