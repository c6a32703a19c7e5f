// Sends each press to the kernel, and puts the drafts back into whatever it draws. These scripts are one module.

const PATIENCE_MS = 3000;
const NO_ANSWER = "The server has not answered yet.";
const NOT_YET = `Not saved yet. ${NO_ANSWER} ${KEPT} Saving again, or after a reload, stores nothing twice.`;

class Page {
  drafts = new Drafts();
  subject = "";
  // The presses that have no answer yet, oldest first.
  waiting = [];
  trouble = "";
  focused = null;

  constructor(model, notice, screen) {
    Object.assign(this, { model, notice, screen, comments: new Comments(screen) });
  }

  all = (selector) => [...this.screen.querySelectorAll(selector)];

  send(action, on = "", patience = "") {
    const isSave = action.startsWith("save");
    for (const key of isSave ? Object.keys(this.drafts.all()) : []) {
      if (on ? key === on : key.startsWith(`${this.subject}/`)) this.drafts.sending(key);
    }
    const press = { id: newId(), isSave, words: isSave ? "Saving…" : patience };
    this.waiting.push(press);
    this.model.send({ id: press.id, do: action, on, subject: this.subject, drafts: this.drafts.all(), kept: this.drafts.kept() });
    if (!patience) setTimeout(() => this.say(Object.assign(press, { words: isSave ? NOT_YET : NO_ANSWER, tone: "warn" })), PATIENCE_MS);
    this.say();
  }

  // One message at a time: while the script has one, the kernel's is hidden.
  say() {
    const press = this.waiting.findLast((each) => each.isSave) ?? this.waiting.at(-1);
    const words = this.trouble ? `${press?.isSave ? "Not saved. " : ""}${this.trouble}` : (press?.words ?? "");
    if (this.notice.textContent !== words) this.notice.textContent = words;
    this.notice.className = `notice ${this.trouble ? "fail" : (press?.tone ?? "")}`;
    this.screen.ariaBusy = this.waiting.length > 0;
  }

  // The kernel has drawn something.
  drawn() {
    const state = JSON.parse(this.screen.querySelector("[data-state]")?.dataset.state ?? "null");
    if (!state) return;
    const answered = this.waiting.findIndex(({ id }) => id === state.press);
    this.waiting.splice(0, answered + 1);
    const [hasMoved, isNewScope] = [this.subject !== state.subject, this.drafts.scope !== state.scope];
    [this.subject, this.drafts.scope] = [state.subject, state.scope];
    if (answered >= 0 && !isNewScope) this.drafts.learn(state).forEach((key) => this.forget(key));
    this.restore();
    this.refocus();
    if (answered >= 0 && hasMoved && state.subject) this.toTheTop();
    if (answered >= 0 && state.reveal) this.comments.reveal(state.reveal);
    if (isNewScope) this.send("resume");
    this.say();
  }

  // Shows a form as it was drawn, since its draft is saved or thrown away.
  forget(key) {
    for (const form of this.all(`form[data-key="${CSS.escape(key)}"]`)) form.matches(".rk-editor") ? form.remove() : form.reset();
  }

  restore() {
    const drafts = this.drafts.all();
    this.comments.arrange(this.subject, drafts);
    for (const form of this.all("form[data-key]")) {
      if (form.dataset.key in drafts) fillIn(form, drafts[form.dataset.key].values);
    }
    if (!this.waiting.length) for (const tick of this.all("[type=checkbox][data-do]")) tick.checked = tick.defaultChecked;
    this.showUnsaved();
  }

  // Save takes drafts that are out of sight too, so they are named, and can be thrown away.
  showUnsaved() {
    const drafts = this.drafts.all();
    const forms = this.all("form[data-key]");
    for (const form of forms) form.classList.toggle("rk-unsaved", form.dataset.key in drafts);
    const own = Object.keys(drafts).filter((key) => this.subject && key.startsWith(`${this.subject}/`));
    this.screen.classList.toggle("rk-has-drafts", own.length > 0);
    const row = this.screen.querySelector("template.rk-elsewhere");
    this.all("p.rk-elsewhere").forEach((each) => each.remove());
    for (const key of row ? own.filter((each) => !forms.some((form) => form.dataset.key === each)) : []) {
      const line = row.content.firstElementChild.cloneNode(true);
      line.querySelector("span").textContent = `${drafts[key].label}: ${drafts[key].values.text ?? ""}`;
      line.querySelector("button").dataset.discard = key;
      row.before(line);
    }
  }

  // Drawing replaces the control that has the focus, perhaps in the middle of a word.
  refocus() {
    const old = this.focused;
    if (!old || old.isConnected || document.activeElement !== document.body) return;
    const nameOf = ({ form, name, type, value, dataset }) => [form?.dataset.key, name, type === "radio" && value, dataset.do, dataset.on].join();
    const same = this.all(old.tagName).find((each) => nameOf(each) === nameOf(old));
    (same ?? this.screen).focus({ preventScroll: true });
    if (same?.matches("textarea, [type=text]")) same.setSelectionRange(old.selectionStart, old.selectionEnd);
  }

  toTheTop() {
    this.screen.querySelector(".rk-aside").scrollTop = 0;
    this.screen.scrollIntoView({ block: "start" });
  }

  changed({ target, type }) {
    if (type === "change" && target.matches("select[data-do]")) return this.send(target.dataset.do, target.value);
    const form = target.closest("form[data-key]");
    if (type !== "input" || !form) return;
    this.drafts.note(form);
    if (form.dataset.live) this.send(form.dataset.live);
    if (target.name === "range") this.comments.highlight();
    this.screen.querySelector(".rk-status .pass")?.remove();
    this.showUnsaved();
  }

  clicked(event) {
    const { target } = event;
    const link = target.closest('[data-of] a[href^="#"]');
    if (link) return this.follow(link.getAttribute("href").slice(1), event);
    const control = target.closest("button, [type=checkbox][data-do]");
    if (!control) return;
    const [{ dataset }, form] = [control, control.closest("form[data-key]")];
    // The second half of a double click would land on whatever the first has put in the button's place.
    if (event.detail > 1 && /^(save|take-back)/.test(dataset.do)) return;
    if (dataset.do === "save" && form) {
      if (!form.matches(".rk-unsaved")) this.drafts.note(form, true);
      this.send("save", form.dataset.key);
    } else if (dataset.do) {
      this.send(dataset.do, dataset.on, dataset.patience);
    } else if ("discard" in dataset) {
      const key = dataset.discard || form.dataset.key;
      this.drafts.put(key, null);
      this.forget(key);
      this.restore();
    } else if (dataset.edit) {
      this.comments.open(`${this.subject}/comment/${dataset.edit}`, JSON.parse(control.closest(".rk-remark").dataset.values));
    } else if (control.matches(".rk-pick")) {
      const holder = control.closest(".rk-file")?.querySelector("[data-of]");
      this.comments.pick(control.closest(ANY_UNIT) ?? holder, this.subject, event.shiftKey);
    }
  }

  // A link in a document leads to a place in it, or to another of the candidate's files.
  follow(place, event) {
    event.preventDefault();
    event.stopPropagation();
    const [, file, line] = place.match(/^f(\d+)(?:-(\d+))?$/) ?? [];
    const [, step] = place.match(/^step-(\d+)$/) ?? [];
    if (file) this.send("open", line ? `${file} line ${line}` : file);
    else if (step) this.send("open", `- step ${step}`);
    else this.screen.querySelector(`[id="${CSS.escape(place)}"]`)?.scrollIntoView();
  }

  pressedDown(event) {
    const line = event.target;
    if (!line.matches("[data-of] [data-n]") || event.offsetX > parseFloat(getComputedStyle(line).paddingLeft)) return;
    event.preventDefault(); // The browser would select text, and JupyterLab cells.
    event.stopPropagation();
    this.comments.pick(line, this.subject, event.shiftKey);
  }

  // Another tab has changed a draft, or saved it.
  shared({ key, newValue }) {
    const prefix = `reviewkit/${this.drafts.scope}/draft/`;
    if (!key?.startsWith(prefix)) return;
    if (!newValue) this.forget(key.slice(prefix.length));
    this.restore();
  }
}

async function render({ model, el }) {
  const stop = new AbortController();
  const { signal } = stop;
  while (!el.closest(".rk-screen")?.querySelector("[data-state]")) await new Promise((resume) => setTimeout(resume, 10));
  const screen = el.closest(".rk-screen");
  const page = new Page(model, el.appendChild(Object.assign(document.createElement("p"), { role: "status" })), screen);
  const on = (type, handle) => screen.addEventListener(type, handle, { capture: true, signal });
  on("click", (event) => page.clicked(event));
  on("mousedown", (event) => page.pressedDown(event));
  on("input", (event) => page.changed(event));
  on("change", (event) => page.changed(event));
  on("focusin", ({ target }) => (page.focused = target));
  on("submit", (event) => event.preventDefault());
  addEventListener("storage", (event) => page.shared(event), { signal });
  takeKeys(screen, signal);
  watchConnection(model.widget_manager.kernel, signal, (trouble) => page.say((page.trouble = trouble)));

  const isRegion = ({ target, addedNodes }) => addedNodes.length && target.matches(".widget-html-content, .widget-box");
  const drawing = new MutationObserver((changes) => changes.some(isRegion) && page.drawn());
  drawing.observe(screen, { childList: true, subtree: true });
  // In JupyterLab, the form has less than the window's height to stay in view in.
  const frame = screen.closest(".jp-NotebookPanel .jp-WindowedPanel-outer");
  const sizing = new ResizeObserver(() => screen.style.setProperty("--view", `${frame.clientHeight}px`));
  if (frame) sizing.observe(frame);
  page.drawn();
  screen.classList.add("rk-ready");
  return () => {
    stop.abort();
    drawing.disconnect();
    sizing.disconnect();
  };
}

export default { render };
