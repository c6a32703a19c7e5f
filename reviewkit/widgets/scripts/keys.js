// Keys. A control with data-press names the key that presses it.

const TEXT_BOXES = "textarea, input:not([type=radio], [type=checkbox]), [contenteditable=true]";
const SAME_NUMBER_MS = 800;

function takeKeys(screen, signal) {
  let typed = { digits: "", scale: null, time: 0 };
  const scales = () => [...screen.querySelectorAll(".rk-scale")];
  const stepOf = (scale, digits) => {
    const steps = [...scale.querySelectorAll("[type=radio]")].filter(({ value }) => value.startsWith(digits));
    return steps.find(({ value }) => value === digits) ?? steps[0];
  };

  // Digits in quick succession are one number, such as 15 or 0.5, if the scale has such a step.
  function givePoints({ key: digit, target, timeStamp }) {
    const goesOn = timeStamp - typed.time < SAME_NUMBER_MS && typed.scale?.isConnected && stepOf(typed.scale, typed.digits + digit);
    const open = scales().find((each) => !valuesOf(each).points);
    const scale = goesOn ? typed.scale : (target.closest(".rk-scale") ?? open ?? scales().at(-1));
    if (!scale) return false;
    typed = { digits: goesOn ? typed.digits + digit : digit, scale, time: timeStamp };
    const box = scale.querySelector("[name=points]:not([type=radio])");
    box?.focus();
    box?.select();
    stepOf(scale, typed.digits)?.click();
    stepOf(scale, typed.digits)?.scrollIntoView({ block: "nearest" });
    return !box; // A box takes the digit itself.
  }

  function nextMark(target) {
    const marks = [...screen.querySelectorAll(".rk-scale, .rk-choice")];
    const next = marks[(marks.indexOf(target.closest(".rk-scale, .rk-choice") ?? typed.scale) + 1) % marks.length];
    (next?.querySelector(":checked") ?? next?.querySelector("input"))?.focus();
  }

  // Returns whether the key did something.
  function act(event, withControl) {
    const { key, target, repeat } = event;
    const name = CSS.escape(`${withControl ? "control-" : ""}${key.toLowerCase()}`);
    const control = target.closest("form")?.querySelector(`[data-own-press="${name}"]`) ?? screen.querySelector(`[data-press="${name}"]`);
    if (control) repeat || control.click();
    else if (withControl) return key === "s"; // In JupyterLab, this would save the notebook.
    else if (key.toLowerCase() === "m") nextMark(target);
    else return /^[\d.]$/.test(key) && givePoints(event);
    return true;
  }

  // JupyterLab would take a letter as an order to change the cell, so none reaches it.
  function pressed(event) {
    const { target, key } = event;
    const typing = target.matches(TEXT_BOXES);
    const around = !typing && (target === document.body || target.closest(".jp-Cell")?.contains(screen));
    if (!screen.offsetParent || !(screen.contains(target) || around) || event.altKey || !key) return;
    const withControl = event.ctrlKey || event.metaKey;
    // JupyterLab keeps Enter from submitting a form.
    const submit = key === "Enter" && !withControl && !event.isComposing && target.matches("input") && target.form?.querySelector("button:not([type])");
    if (submit) return event.preventDefault(), event.stopPropagation(), submit.click();
    if (typing && key === "Escape") screen.focus({ preventScroll: true });
    else if (!withControl && ((typing && !(target.name === "points" && key === "m")) || key.length > 1)) return;
    event.stopPropagation();
    if (act(event, withControl)) event.preventDefault();
  }
  screen.dataset.lmSuppressShortcuts = "true";
  screen.tabIndex = -1;
  addEventListener("keydown", pressed, { capture: true, signal });
}
