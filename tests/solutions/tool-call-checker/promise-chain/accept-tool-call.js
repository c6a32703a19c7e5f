const unless = (reason, test) => (value) => (test(value) ? value : Promise.reject(reason));
const dictionary = (value) => value != null && Object.getPrototypeOf(value) === Object.getPrototypeOf({});
const sameMembers = (left, right) => left.length === right.length && left.every((item) => right.includes(item));
const climbs = (text) => /^\//.test(text) || /(^|\/)\.{2}($|\/)/.test(text);

const acceptToolCall = (raw) =>
  Promise.resolve(raw)
    .then(unless("size", ({ length }) => 0 < length && length <= 8192))
    .then((text) => [JSON.parse(text)])
    .then(unless("shape", ([first]) => dictionary(first)))
    .then(unless("schema", ([first]) => sameMembers(Object.keys(first), ["name", "call_id", "args"])))
    .then(([first]) => first)
    .then(unless("tool_name", ({ name }) => "read_file list_dir search_text".split(" ").includes(name)))
    .then(unless("call_id", ({ call_id }) => typeof call_id === "string" && /^[a-z0-9]{8,32}$/.test(call_id)))
    .then(unless("args", ({ args }) => dictionary(args)))
    .then(({ name, args }) => [name, typeof args.path === "string" ? args.path : ""])
    .then(unless("path", ([name, text]) => (text ? !climbs(text) : name !== "read_file")))
    .then(
      () => ({ ok: true, reason: "accept" }),
      (why) => ({ ok: false, reason: why instanceof Error ? "truncated_or_invalid_json" : why }),
    );

module.exports = { acceptToolCall };
