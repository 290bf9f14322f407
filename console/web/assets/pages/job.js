// One job: where it stands, and how it got there.

/** @import {Outcome, Timeline, Visit} from "../lib/types.js" */
import { Problem, get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { label, localTime, percent } from "../lib/format.js";
import { filterBar, input, queueSelect, submitButton } from "../lib/forms.js";
import { showJson } from "../lib/json.js";
import { live } from "../lib/live.js";
import { filtersOf } from "../lib/route.js";
import { badge, bar, block, card, empty, facts, heading, hint, row, userText } from "../lib/widgets.js";
import { stateBadge } from "../parts/badges.js";
import { cancelButton } from "../parts/control.js";
import { deadButtons, payloadView } from "../parts/item.js";

const CANCELLABLE = ["queued", "running", "waiting", "review"];

/** @param {Outcome} outcome */
const progressOf = ({ progress }) =>
  progress && [
    h("div", "row progress", bar("Progress", progress.done, 1), percent(progress.done)),
    userText(progress.note),
  ];

/** @param {Outcome} outcome */
const outcomeFacts = (outcome) =>
  facts([
    ["Job", h("code", {}, outcome.job)],
    ["Key", userText(outcome.key, 1024)],
    ["Queue", outcome.queue],
    ["Tenant", userText(outcome.tenant)],
    ["Progress", progressOf(outcome)],
    ["Served by", outcome.served_by && label(outcome.served_by)],
    ["Provider", outcome.provider],
    ["Revision", outcome.served_by && outcome.revision],
    ["Cause", outcome.cause && label(outcome.cause)],
    ["Reason", userText(outcome.reason, 1000)],
    ["Result", outcome.result != null && block(showJson(outcome.result))],
    ["Metadata", outcome.meta != null && block(showJson(outcome.meta))],
  ]);

/** @param {Timeline | null} timeline */
function render(timeline) {
  if (!timeline) {
    return empty(
      "No such job is known",
      "A key needs its tenant, if it has one. Finished jobs are remembered for 24 hours by default.",
    );
  }
  const { outcome, item, events } = timeline;
  const steps = events.map(({ at, what, detail }) =>
    h(
      "li",
      {},
      row(h("strong", {}, label(what)), at && hint(localTime(at))),
      h("p", {}, userText(detail, 1000)),
    ),
  );
  const actions = [
    item && outcome.state === "dead" && row(deadButtons(item).reverse()),
    CANCELLABLE.includes(outcome.state) && row(cancelButton(outcome)),
  ];
  const provisional = outcome.provisional && badge("warn", "Provisional");
  return h(
    "div",
    "columns",
    h(
      "div",
      "stack",
      card("Outcome", [outcomeFacts(outcome), actions], provisional, stateBadge(outcome.state)),
      item && card("Payload", payloadView(item)),
    ),
    card("Timeline", h("ol", "timeline", steps)),
  );
}

/** @param {Visit} visit */
export function jobPage({ me, params, signal }) {
  const wanted = filtersOf(params, ["job", "queue", "tenant"]);
  const load = () =>
    get("timeline", wanted).catch((error) => {
      if (error instanceof Problem && error.status === 404) return null;
      throw error;
    });
  return [
    heading("Find a job", "Its outcome as it stands, and what happened on the way."),
    filterBar(
      input("Job id or key", "job", {
        type: "search",
        value: wanted.job,
        required: true,
        size: 36,
        autofocus: !wanted.job,
      }),
      queueSelect(me.queues, wanted.queue),
      input("Tenant", "tenant", { value: wanted.tenant }),
      submitButton("Find", "primary"),
    ),
    wanted.job ? live(signal, load, render, { what: "the job" }) : empty("Give a job's id or its key"),
  ];
}
