// What a screen must do in the browser, because the kernel cannot, or may be out of reach.

const PATIENCE_MS = 3000;
const NOT_SAVED =
  "Not saved: the server has not answered. What you wrote is kept in this browser. " +
  "If this message stays, reload the page once the server is back, and save again.";
const TEXT_BOXES = "textarea, input:not([type=radio], [type=checkbox]), [contenteditable=true]";

// Stores each control that has the class rk-keep-KEY as it changes, and gives them all back on opening.
function keepDrafts(model, on) {
  const prefix = () => `reviewkit/${model.get("scope")}/`;
  const store = (key, value) =>
    value ? localStorage.setItem(prefix() + key, value) : localStorage.removeItem(prefix() + key);
  // ipywidgets holds a change back until the kernel has taken the one before, so a click could overtake it.
  let unsent = {};

  function changed({ target }) {
    const classes = target.closest('[class*="rk-keep-"]')?.classList ?? [];
    const name = [...classes].find((each) => each.startsWith("rk-keep-"));
    if (!name) return;
    const choice = target.dataset.value && decodeURIComponent(target.dataset.value);
    const value = target.type === "checkbox" ? (target.checked ? "True" : "") : (choice ?? target.value);
    target.closest(".rk-saving")?.querySelector(".rk-status .pass")?.remove();
    const key = decodeURIComponent(name.slice("rk-keep-".length));
    unsent[key] = value;
    store(key, value);
  }
  on("input", changed);
  on("click", (event) => {
    if (event.target.matches(".widget-toggle-button")) return changed(event);
    if (!event.target.closest(".widget-button")) return;
    model.send({ kept: unsent });
    unsent = {};
  });

  function recall() {
    const own = Object.entries(localStorage).filter(([key]) => key.startsWith(prefix()));
    const kept = Object.fromEntries(own.map(([key, value]) => [key.slice(prefix().length), value]));
    if (model.get("scope")) model.send({ kept, first: true });
  }
  model.on("change:scope", recall);
  model.on("msg:custom", (message) => {
    if (message.put) store(message.put, message.value);
    if (!message.clear) return;
    // Typing since the click stays. The reply also undoes a change that was held back, and is now saved.
    const now = localStorage.getItem(prefix() + message.clear) ?? "";
    const left = now === message.was ? "" : now;
    store(message.clear, left);
    model.send({ kept: { [message.clear]: left } });
  });
  recall();
}

// After a click on a button that saves, only an answer from the kernel takes "Not saved" away.
function watchSaves(model, on) {
  const waiting = new Map();
  let lastClickSaved = false;
  model.on("msg:custom", (message) => waiting.get(message.pong)?.remove());
  on("click", (event) => {
    // The second half of a double click would land on whatever the first has put in the button's place.
    if (event.detail > 1 && lastClickSaved) {
      event.stopImmediatePropagation();
      return event.preventDefault();
    }
    const form = event.target.closest(".rk-saves")?.closest(".rk-saving");
    lastClickSaved = Boolean(form);
    if (!form) return;
    form.querySelectorAll(".rk-status .notice, .rk-unanswered").forEach((each) => each.remove());
    const notice = Object.assign(document.createElement("p"), {
      className: "notice rk-unanswered",
      role: "status",
      textContent: "Saving…",
    });
    form.append(notice);
    const ping = Math.random();
    waiting.set(ping, notice);
    setTimeout(() => model.send({ ping })); // After the click's own message.
    setTimeout(() => {
      notice.textContent = NOT_SAVED;
      notice.classList.add("fail");
      notice.scrollIntoView({ block: "nearest" });
    }, PATIENCE_MS);
  });
}

// A click on a line's number starts a comment on it, and one with Shift makes that a range.
function pickLines(screen, on) {
  let start = null;
  on("mousedown", (event) => {
    const listing = event.target.closest(".listing");
    const where = screen.querySelector(".rk-where input");
    if (!(listing && where && event.target.dataset.n)) return;
    if (event.offsetX > parseFloat(getComputedStyle(event.target).paddingLeft)) return;
    if (!(event.shiftKey && listing.contains(start))) start = event.target;
    const [first, last] = [start, event.target].map((line) => Number(line.dataset.n)).sort((a, b) => a - b);
    for (const line of listing.querySelectorAll("[data-n]")) {
      line.classList.toggle("here", first <= line.dataset.n && line.dataset.n <= last);
    }
    event.preventDefault(); // The browser would select text, and JupyterLab cells.
    event.stopPropagation();
    where.value = `${listing.dataset.file}:${first}${last > first ? `-${last}` : ""}`;
    for (const type of ["input", "change"]) where.dispatchEvent(new Event(type, { bubbles: true }));
    screen.querySelector(".rk-comment textarea").focus({ preventScroll: true });
  });
}

// A listing that is drawn again opens at the line that was asked for, or else where it was being read.
function keepPlace(screen, on, signal) {
  let [listing, read, top] = [null, "", 0];
  const nameOf = ({ dataset }) => `${dataset.candidate}/${dataset.file}`;
  on("scroll", ({ target }) => target === listing && ([read, top] = [nameOf(target), target.scrollTop]));
  const observer = new MutationObserver(() => {
    if (listing?.isConnected || !(listing = screen.querySelector(".listing[data-file]"))) return;
    const here = listing.querySelector(".here");
    listing.scrollTop = here ? here.offsetTop - 100 : nameOf(listing) === read ? top : 0;
    here?.scrollIntoView({ block: "nearest" });
  });
  observer.observe(screen, { childList: true, subtree: true });
  signal.addEventListener("abort", () => observer.disconnect());
}

// Returns whether the key did something.
function press(screen, { key, target }, withControl) {
  const marks = [...screen.querySelectorAll(".rk-mark")];
  const place = marks.findIndex((mark) => mark.contains(target));
  const name = `${withControl ? "control-" : ""}${CSS.escape(key.toLowerCase())}`;
  const own = target.closest(".rk-own-keys")?.querySelector(`.rk-key-own-${name}`);
  const button = own ?? screen.querySelector(`.rk-key-${name}`);
  if (button) {
    if (target.matches(TEXT_BOXES)) target.dispatchEvent(new Event("change", { bubbles: true }));
    button.click();
  } else if (withControl) {
    return key === "s"; // In JupyterLab, this would save the notebook.
  } else if (key.toLowerCase() === "m") {
    const next = marks[(place + 1) % marks.length];
    (next?.querySelector(":checked") ?? next?.querySelector("input, button"))?.focus();
  } else if (/^\d$/.test(key)) {
    const scales = marks.filter((mark) => mark.querySelector("[type=radio]"));
    const scale = marks[place] ?? scales.find((each) => !each.querySelector(":checked")) ?? scales.at(-1);
    const steps = [...(scale?.querySelectorAll("[type=radio]") ?? [])];
    steps.find((step) => decodeURIComponent(step.dataset.value).startsWith(`${key} `))?.click();
  } else {
    return false;
  }
  return true;
}

// JupyterLab would take a letter as an order to change the cell, so none reaches it.
function takeKeys(screen, signal) {
  screen.dataset.lmSuppressShortcuts = "true";
  screen.tabIndex = -1;
  function pressed(event) {
    const { target } = event;
    const typing = target.matches(TEXT_BOXES);
    const around = !typing && (target === document.body || target.closest(".jp-Cell")?.contains(screen));
    if (!screen.offsetParent || !(screen.contains(target) || around) || event.altKey || !event.key) return;
    const withControl = event.ctrlKey || event.metaKey;
    if (!withControl && (typing || event.key.length > 1)) return;
    event.stopPropagation();
    if (press(screen, event, withControl)) event.preventDefault();
  }
  addEventListener("keydown", pressed, { capture: true, signal });
}

async function render({ model, el }) {
  const stop = new AbortController();
  while (!el.closest(".rk-screen")) await new Promise((resume) => setTimeout(resume, 10));
  const screen = el.closest(".rk-screen");
  const on = (type, handle) => screen.addEventListener(type, handle, { capture: true, signal: stop.signal });
  watchSaves(model, on);
  pickLines(screen, on);
  keepPlace(screen, on, stop.signal);
  takeKeys(screen, stop.signal);
  keepDrafts(model, on); // Last, since a browser may refuse storage.
  return () => stop.abort();
}

export default { render };
