// Labelled fields, and the bar of them that keeps a page's filters in its address.

/** @import {Child, Props} from "./dom.js" */
import { h } from "./dom.js";
import { refresh } from "./live.js";
import { hrefWith } from "./route.js";

/** @typedef {Record<string, string>} Values */

/**
 * @param {Child} text
 * @param {HTMLElement} control
 */
export const labelled = (text, control) => h("label", "field", h("span", {}, text), control);

/**
 * @param {string} text
 * @param {string} name
 * @param {Props} props
 */
export const input = (text, name, props = {}) =>
  labelled(text, h("input", { name, autocomplete: "off", spellcheck: "false", ...props }));

/**
 * @param {string} text
 * @param {string} name
 * @param {(string | [value: string, text: string])[]} options
 * @param {string | null} [chosen] One that is not among the options is added, so an old link shows what it filters by.
 */
export function select(text, name, options, chosen) {
  const pairs = options.map((option) => (typeof option === "string" ? [option, option] : option));
  if (chosen && !pairs.some(([value]) => value === chosen)) pairs.push([chosen, chosen]);
  const choices = pairs.map(([value, shown]) => h("option", { value, selected: value === chosen }, shown));
  return labelled(text, h("select", { name, "aria-label": text }, choices));
}

/**
 * @param {string[]} queues
 * @param {string | null} [chosen]
 */
export const queueSelect = (queues, chosen) =>
  select("Queue", "queue", [["", "All queues"], ...queues], chosen);

export const whyInput = () => input("Why (optional, for the record)", "why", { maxlength: 300 });

/** @param {string} text */
export const submitButton = (text, kind = "") =>
  h("button", { type: "submit", class: `button ${kind}` }, text);

/**
 * The fields that are filled in.
 * @param {HTMLFormElement} element
 */
export function valuesOf(element) {
  /** @type {Values} */
  const values = {};
  new FormData(element).forEach((value, name) => {
    if (typeof value === "string" && value) values[name] = value;
  });
  return values;
}

/**
 * @param {string} kind
 * @param {(values: Values) => unknown} submit It gets the fields that are filled in.
 * @param {Child[]} children
 */
export function form(kind, submit, ...children) {
  const element = h("form", kind, ...children);
  element.addEventListener("submit", (event) => {
    event.preventDefault();
    submit(valuesOf(element));
  });
  return element;
}

/**
 * A choice applies at once, and typed text on Enter. Either goes back to the first page of a list.
 * @param {Child[]} fields
 */
export function filterBar(...fields) {
  const element = form("filters", apply, ...fields);
  /** @param {Values} values */
  function apply(values) {
    const controls = [...element.querySelectorAll("input"), ...element.querySelectorAll("select")];
    const changes = controls.map(({ name, type }) => {
      const value = values[name]?.trim();
      return [name, value && type === "datetime-local" ? new Date(value).toISOString() : value];
    });
    const address = hrefWith({ ...Object.fromEntries(changes), offset: null, group: null });
    if (address === location.hash) refresh();
    else location.hash = address;
  }
  element.addEventListener("change", ({ target }) => {
    if (target instanceof HTMLSelectElement) element.requestSubmit();
  });
  return element;
}
