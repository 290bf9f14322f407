// Modal dialogs, and the short messages that follow an action.

/** @import {Child} from "./dom.js" */
/** @import {Values} from "./forms.js" */
import { explain } from "./api.js";
import { h } from "./dom.js";
import { form, submitButton } from "./forms.js";
import { refresh } from "./live.js";
import { patch } from "./patch.js";
import { button, notice } from "./widgets.js";

const TOAST_MS = 6000;

/**
 * @param {string} text
 * @param {"good" | "bad"} tone
 */
export function toast(text, tone = "good") {
  const element = h("p", `toast ${tone}`, text);
  document.getElementById("toasts")?.replaceChildren(element);
  setTimeout(() => element.remove(), tone === "bad" ? 2 * TOAST_MS : TOAST_MS);
}

/**
 * Runs an action that needs no confirmation, and says how it went.
 * @param {() => Promise<string | void>} action It gives the message for success, if any.
 */
export async function act(action) {
  try {
    const message = await action();
    if (message) toast(message);
  } catch (error) {
    toast(explain(error), "bad");
  }
  refresh();
}

export function closeDialogs() {
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
}

/**
 * Opens a dialog in place of any other.
 * @param {string} title
 * @param {(dialog: {close: () => void, signal: AbortSignal}) => Child} body
 */
export function openDialog(title, body, kind = "") {
  closeDialogs();
  const open = new AbortController();
  const dialog = h("dialog", { class: kind, "aria-label": title });
  const content = body({ close: () => dialog.close(), signal: open.signal });
  dialog.append(h("div", "stack", h("h2", {}, title), content));
  dialog.onclose = () => {
    open.abort();
    dialog.remove();
  };
  document.body.append(dialog);
  dialog.showModal();
}

/** @param {Child[]} buttons */
export const footer = (...buttons) => h("footer", "row", ...buttons);

/**
 * Asks before an action. If the action fails, the dialog stays, with the reason and all that was typed.
 * @param {{title: string, text?: Child, fields?: Child, confirm: string, dismiss?: string, isDanger?: boolean,
 *   kind?: string, run: (values: Values) => Promise<string | void>}} question `run` gives the message for success, if any.
 */
export function ask({ title, text, fields, confirm, dismiss = "Cancel", isDanger, kind, run }) {
  /** @param {{close: () => void, signal: AbortSignal}} dialog */
  function body({ close, signal }) {
    const failure = h("div", "slot");
    const confirmButton = submitButton(confirm, isDanger ? "primary danger" : "primary");
    /** @param {Values} values */
    async function submit(values) {
      if (confirmButton.ariaDisabled) return;
      confirmButton.ariaDisabled = "true";
      try {
        const message = await run(values);
        close();
        if (message) toast(message);
      } catch (error) {
        if (signal.aborted) toast(explain(error), "bad");
        patch(failure, notice("bad", explain(error)));
      }
      confirmButton.ariaDisabled = null;
      refresh();
    }
    const buttons = footer(button(dismiss, close), confirmButton);
    return form("stack", submit, text && h("p", {}, text), fields, failure, buttons);
  }
  openDialog(title, body, kind);
}
