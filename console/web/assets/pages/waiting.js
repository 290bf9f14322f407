// One queue's jobs that are parked until a time.

/** @import {Item, Visit} from "../lib/types.js" */
import { get, path } from "../lib/api.js";
import { count, label, plural } from "../lib/format.js";
import { filterBar, input, select, submitButton } from "../lib/forms.js";
import { live } from "../lib/live.js";
import { chosenQueue, href } from "../lib/route.js";
import { table } from "../lib/table.js";
import { badge, card, empty, heading, hint, link, row, time, userText } from "../lib/widgets.js";
import { cancelButton } from "../parts/control.js";
import { payloadPreview } from "../parts/item.js";

const MOST = 100;

/** @param {Item} item */
const buttons = (item) =>
  row(link("Open", href("job", { job: item.job, queue: item.queue }), "button"), cancelButton(item));

/** @param {{total: number, items: Item[]}} page */
function render({ total, items }) {
  const list = table(
    items,
    ({ job }) => job,
    [
      ["Due", ({ since }) => time(since)],
      ["Job", (item) => [payloadPreview(item), hint(userText(item.key, 60))], "wide"],
      ["Cause", ({ cause, reason }) => [badge("info", label(cause)), " ", userText(reason, 140)], "wide"],
      ["Tenant", ({ tenant }) => userText(tenant, 30)],
      ["Priority", ({ priority }) => label(priority)],
      ["Actions", buttons, "actions"],
    ],
    empty(total ? "None of them is this tenant's" : "No job is waiting"),
  );
  const shown = items.length < total ? `${count(items.length)} of ` : "";
  return card("Soonest first", list, hint(shown + plural(total, "waiting job")));
}

/** @param {Visit} visit */
export function waitingPage(visit) {
  const [queue, tenant] = [chosenQueue(visit), visit.params.get("tenant")];
  return [
    heading("Waiting jobs", "Those that are delayed, snoozed, between attempts or held back by a limit."),
    filterBar(
      select("Queue", "queue", visit.me.queues, queue),
      input("Tenant", "tenant", { value: tenant }),
      submitButton("Filter"),
    ),
    queue
      ? live(visit.signal, () => get(path`queues/${queue}/waiting`, { tenant, limit: MOST }), render)
      : empty("There is no queue yet"),
  ];
}
