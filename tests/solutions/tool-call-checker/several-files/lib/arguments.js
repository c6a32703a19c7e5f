const { isDictionary, isText } = require("./types");

module.exports = function checkArguments({ name, args }) {
  if (!isDictionary(args)) return "args";
  if (!isText(args.path) || !args.path) return name === "read_file" ? "path" : null;
  for (const part of args.path.split("/")) {
    if (part === "..") return "path";
  }
  return args.path.startsWith("/") ? "path" : null;
};
