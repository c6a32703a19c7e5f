// What is typed and not saved. Each <form data-key> has at most one draft, which every tab of the browser shares.

const newId = () => [...crypto.getRandomValues(new Uint8Array(12))].map((byte) => byte.toString(16).padStart(2, "0")).join("");
const valuesOf = (form) => Object.fromEntries(new FormData(form));

// Whether these are the values that the kernel drew the form with, which are the saved ones.
function isAsDrawn(form, values) {
  const copy = form.cloneNode(true);
  copy.reset();
  const drawn = valuesOf(copy);
  return Object.keys({ ...drawn, ...values }).every((name) => (drawn[name] ?? "").trim() === (values[name] ?? "").trim());
}

function fillIn(form, values) {
  for (const control of form.querySelectorAll("[name]")) {
    const value = values[control.name];
    if (control.type === "radio") control.checked = control.value === value;
    else if (control.type === "checkbox") control.checked = Boolean(value);
    else if (value !== undefined && control.value !== value) control.value = value;
  }
}

class Drafts {
  scope = "";
  // For forms marked data-brief, and for all where the browser refuses storage.
  #inMemory = new Map();

  #stored(drawer) {
    const prefix = `reviewkit/${this.scope}/${drawer}/`;
    try {
      const own = Object.entries(localStorage).filter(([key]) => key.startsWith(prefix));
      return Object.fromEntries(own.map(([key, text]) => [key.slice(prefix.length), JSON.parse(text)]));
    } catch {
      return {};
    }
  }

  #store(drawer, key, value) {
    const name = `reviewkit/${this.scope}/${drawer}/${key}`;
    try {
      value ? localStorage.setItem(name, JSON.stringify(value)) : localStorage.removeItem(name);
      return true;
    } catch {
      return false;
    }
  }

  all = () => ({ ...this.#stored("draft"), ...Object.fromEntries(this.#inMemory) });
  kept = () => this.#stored("kept");
  keep = (key, value) => this.#store("kept", key, value);

  put(key, draft, isBrief = false) {
    this.#inMemory.delete(key);
    if ((isBrief || !this.#store("draft", key, draft)) && draft) this.#inMemory.set(key, draft);
  }

  // Every change takes a new id, so that an id which is found among the stored events stands for one text.
  note(form, evenIfAsDrawn = false) {
    const { key, basis, label } = form.dataset;
    const [old, values] = [this.all()[key], valuesOf(form)];
    const earlier = old?.earlier ?? [];
    if (!evenIfAsDrawn && !earlier.length && isAsDrawn(form, values)) return this.put(key, null);
    this.put(key, { id: newId(), earlier, basis: old?.basis ?? basis, label, values }, "brief" in form.dataset);
  }

  sending(key) {
    const draft = this.all()[key];
    this.put(key, { ...draft, earlier: [...new Set([...draft.earlier, draft.id])] });
  }

  // Returns the keys of the drafts that are now saved.
  learn({ stored, rebased, fill, keep }) {
    const saved = [];
    for (const [key, draft] of Object.entries(this.all())) {
      if (stored.includes(draft.id)) saved.push(key);
      else if (key in rebased) this.put(key, { ...draft, basis: rebased[key] });
    }
    for (const key of saved) this.put(key, null);
    for (const [key, values] of Object.entries(fill)) this.put(key, { id: newId(), earlier: [], values });
    for (const [key, value] of Object.entries(keep)) this.keep(key, value);
    return saved;
  }
}
