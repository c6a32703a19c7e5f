// Comments, at their lines, pages or steps. An element with data-of holds the file that has that place.

const UNIT_ATTRIBUTES = { line: "data-n", page: "data-page", step: "data-step" };
const ANY_UNIT = "[data-n], [data-page], [data-step]";

const rangeOf = (text) => {
  const [first, last = first] = text.match(/\d+/g)?.map(Number) ?? [];
  return [first, last];
};

class Comments {
  #start = null;

  constructor(screen) {
    this.screen = screen;
  }

  #holders = ({ index, file }) => [...this.screen.querySelectorAll("[data-of]")].filter(({ dataset }) => dataset.of === index && dataset.name === file);

  #covered(values) {
    const [[first, last], attribute] = [rangeOf(values.range), UNIT_ATTRIBUTES[values.unit]];
    const all = this.#holders(values).flatMap((holder) => [...holder.querySelectorAll(`[${attribute}]`)]);
    return all.filter((each) => first <= each.getAttribute(attribute) && each.getAttribute(attribute) <= last);
  }

  // Returns whether that place is on show.
  #put(element, values, orAtTheTop) {
    const [last, [holder]] = [this.#covered(values).at(-1), this.#holders(values)];
    if (last) {
      let before = last;
      while (before.nextElementSibling?.matches(".rk-remark")) before = before.nextElementSibling;
      before.after(element);
      for (let fold = last.parentElement.closest("details"); fold; fold = fold.parentElement.closest("details")) fold.open = true;
    } else if (holder && (orAtTheTop || !values.range)) {
      holder.prepend(element);
    }
    return element.isConnected;
  }

  #editor(key, values) {
    const editor = this.screen.querySelector("template.rk-editor")?.content.firstElementChild.cloneNode(true);
    if (!editor) return null;
    for (const control of editor.querySelectorAll("[name]")) {
      if (control.type === "checkbox") control.defaultChecked = Boolean(values[control.name]);
      else control.defaultValue = values[control.name] ?? "";
    }
    editor.dataset.key = key;
    editor.dataset.label = `a comment on ${values.file}`;
    editor.querySelector(".rk-about").textContent = `${values.file}, ${values.unit}s`;
    return this.#put(editor, values, true) ? editor : null;
  }

  #find = (key) => this.screen.querySelector(`form[data-key="${CSS.escape(key)}"]`);

  // `values` are a saved comment's, or a place alone. An editor that is still empty gives way.
  open(key, values) {
    this.screen.querySelectorAll("form.rk-editor:not(.rk-unsaved)").forEach((each) => each.remove());
    const editor = this.#find(key) ?? this.#editor(key, values);
    editor?.querySelector("textarea").focus({ preventScroll: true });
    editor?.scrollIntoView({ block: "nearest" });
    this.highlight();
  }

  // With `extend`, the comment that is being written grows to cover this element too.
  pick(element, subject, extend) {
    const holder = element.closest("[data-of]");
    const [unit, attribute] = Object.entries(UNIT_ATTRIBUTES).find(([, each]) => element.hasAttribute(each)) ?? [holder.querySelector("[data-page]") ? "page" : "line"];
    const number = attribute && Number(element.getAttribute(attribute));
    const growing = extend && this.#start?.holder === holder && this.#find(this.#start.key);
    if (growing && number) {
      const [first, last] = [this.#start.number || number, number].sort((a, b) => a - b);
      growing.elements.range.value = last > first ? `${first}-${last}` : first;
      growing.elements.range.dispatchEvent(new Event("input", { bubbles: true }));
      this.#put(growing, valuesOf(growing), true);
      return growing.querySelector("textarea").focus({ preventScroll: true });
    }
    this.#start = { holder, number, key: `${subject}/comment/${newId()}` };
    this.open(this.#start.key, { index: holder.dataset.of, file: holder.dataset.name, unit, range: `${number || ""}` });
  }

  // After the kernel has drawn: saved comments go to their places, and unsaved ones open again.
  arrange(subject, drafts) {
    this.screen.querySelectorAll("[data-of] .rk-remark").forEach((each) => each.remove());
    for (const remark of this.screen.querySelectorAll(".rk-remark")) {
      remark.hidden = false;
      remark.hidden = this.#put(remark.cloneNode(true), JSON.parse(remark.dataset.values));
    }
    for (const [key, { values }] of Object.entries(drafts)) {
      if (key.startsWith(`${subject}/comment/`) && !this.#find(key)) this.#editor(key, { ...values, text: "" });
    }
    const button = this.screen.querySelector("template.rk-pick")?.content.firstElementChild;
    for (const each of this.screen.querySelectorAll("[data-of] :is([data-page], [data-step]):not(:has(> .rk-pick))")) {
      if (button) each.append(button.cloneNode(true));
    }
    this.highlight();
  }

  highlight() {
    const mark = (name, places) => {
      this.screen.querySelectorAll(`.${name}`).forEach((each) => each.classList.remove(name));
      places.flatMap((values) => this.#covered(values)).forEach((each) => each.classList.add(name));
    };
    mark("rk-commented", [...this.screen.querySelectorAll("[data-of] .rk-remark")].map((each) => JSON.parse(each.dataset.values)));
    mark("rk-chosen", [...this.screen.querySelectorAll("form.rk-editor")].map(valuesOf));
  }

  reveal([unit, number]) {
    this.screen.querySelectorAll(".here").forEach((each) => each.classList.remove("here"));
    const element = this.screen.querySelector(`[data-of] [${UNIT_ATTRIBUTES[unit]}="${number}"]`);
    for (let fold = element?.closest("details"); fold; fold = fold.parentElement.closest("details")) fold.open = true;
    element?.classList.add("here");
    element?.scrollIntoView({ block: unit === "line" ? "center" : "start" });
  }
}
