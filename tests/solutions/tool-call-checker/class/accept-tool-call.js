class ToolCall {
  static tools = ["read_file", "list_dir", "search_text"];
  #raw;
  #body;

  constructor(raw) {
    this.#raw = raw;
  }

  static isMapping(candidate) {
    return candidate !== null && !Array.isArray(candidate) && typeof candidate === "object";
  }

  fits() {
    return this.#raw.length >= 1 && this.#raw.length <= 8192;
  }

  parses() {
    try {
      this.#body = JSON.parse(this.#raw);
      return true;
    } catch {
      return false;
    }
  }

  hasExactKeys() {
    const names = new Set(Object.keys(this.#body));
    return names.delete("name") && names.delete("call_id") && names.delete("args") && names.size === 0;
  }

  hasGoodId() {
    const id = this.#body.call_id;
    return typeof id === "string" && id.length >= 8 && id.length <= 32 && !/[^a-z0-9]/.test(id);
  }

  staysInside() {
    const where = this.#body.args.path;
    if (typeof where !== "string" || !where.length) return this.#body.name !== "read_file";
    return where.at(0) !== "/" && where.split("/").every((step) => step !== "..");
  }

  get reason() {
    if (!this.fits()) return "size";
    if (!this.parses()) return "truncated_or_invalid_json";
    if (!ToolCall.isMapping(this.#body)) return "shape";
    if (!this.hasExactKeys()) return "schema";
    if (!ToolCall.tools.includes(this.#body.name)) return "tool_name";
    if (!this.hasGoodId()) return "call_id";
    if (!ToolCall.isMapping(this.#body.args)) return "args";
    return this.staysInside() ? "accept" : "path";
  }
}

module.exports = {
  acceptToolCall(raw) {
    const { reason } = new ToolCall(raw);
    return { ok: reason === "accept", reason };
  },
};
