// The form for a new schedule, which shows when it would fire before it is added.

/** @import {Values} from "../lib/forms.js" */
/** @import {Schedule} from "../lib/types.js" */
import { explain, post } from "../lib/api.js";
import { ask } from "../lib/dialog.js";
import { h } from "../lib/dom.js";
import { localTime, relative } from "../lib/format.js";
import { input, select, valuesOf, whyInput } from "../lib/forms.js";
import { parseJson } from "../lib/json.js";
import { patch } from "../lib/patch.js";
import { button, hint, notice, row } from "../lib/widgets.js";

/** @param {Schedule} schedule */
export const nextFirings = ({ next }) =>
  h(
    "section",
    { "aria-label": "Next firings" },
    hint("The next firings, in this browser's time zone:"),
    next.map((at) => h("p", {}, h("time", { datetime: at }, localTime(at)), `, ${relative(at)}`)),
  );

/** @param {string} text */
function payloadOf(text) {
  try {
    return parseJson(text);
  } catch (error) {
    throw new Error(`The payload is not JSON: ${explain(error)}`);
  }
}

/** @param {Values} values */
const bodyOf = ({ payload = "{}", spread_s, ...rest }) => ({
  ...rest,
  payload: payloadOf(payload),
  spread_s: spread_s && Number(spread_s),
});

/**
 * @param {string[]} queues
 * @param {string | null} queue
 */
export function addSchedule(queues, queue) {
  const preview = h("div", "slot");
  async function check() {
    const form = preview.closest("form");
    if (!form?.reportValidity()) return;
    try {
      patch(preview, nextFirings(await post("schedules", { ...bodyOf(valuesOf(form)), dry_run: true })));
    } catch (error) {
      patch(preview, notice("bad", explain(error)));
    }
  }
  const fields = h(
    "div",
    "pairs",
    input("Name", "name", { required: true, maxlength: 100 }),
    select("Queue", "queue", queues, queue),
    input("Cron: minute, hour, day, month, weekday", "cron", {
      required: true,
      placeholder: "30 2 * * MON",
      class: "mono",
    }),
    input("Time zone", "zone", { placeholder: "UTC" }),
    input("Payload, as JSON", "payload", { placeholder: "{}", class: "mono" }),
    input("Kind (optional if backstop worker runs the queue)", "kind"),
    input("Tenant (optional)", "tenant"),
    select(
      "Priority",
      "priority",
      [
        ["high", "High"],
        ["normal", "Normal"],
        ["low", "Low"],
      ],
      "normal",
    ),
    input("Spread in seconds (optional; 0 is exact)", "spread_s", { type: "number", min: 0, max: 86_400 }),
    select("Of missed ticks", "missed", [
      ["latest", "Fire the latest once"],
      ["skip", "Fire none"],
    ]),
  );
  fields.addEventListener("input", () => patch(preview));
  ask({
    title: "New schedule",
    kind: "wide",
    fields: [fields, whyInput(), row(button("Show when it would fire", check)), preview],
    confirm: "Add",
    run: (values) => post("schedules", bodyOf(values)).then(() => `The schedule ${values.name} is added.`),
  });
}
