module.exports = function parse(text) {
  if (text.length > 8192 || text.length === 0) return { problem: "size" };
  try {
    return { call: JSON.parse(text) };
  } catch (error) {
    return { problem: "truncated_or_invalid_json" };
  }
};
