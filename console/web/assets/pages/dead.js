// Dead letters: filtered, grouped by cause, and listed.

/** @import {Action, DeadLetters, Group, Visit} from "../lib/types.js" */
import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, label, localTime } from "../lib/format.js";
import { filterBar, input, queueSelect, select, submitButton } from "../lib/forms.js";
import { live } from "../lib/live.js";
import { filtersOf, href, hrefWith } from "../lib/route.js";
import { badge, bar, button, card, empty, heading, link, row, userText } from "../lib/widgets.js";
import { askAboutDead, exportDead, importDead } from "../parts/dead-actions.js";
import { PAGE_SIZE, deadList } from "../parts/dead-list.js";
import { progress } from "../parts/progress.js";

const FILTERS = ["queue", "kind", "tenant", "cause", "group", "text", "since", "until"];
const CAUSES = ["exhausted", "invalid", "rejected", "expired", "crashed", "conflict", "malformed"];

/**
 * @param {string[]} queues
 * @param {Record<string, string>} filter
 */
function filters(queues, filter) {
  /** @type {(text: string, name: string) => Node} */
  const moment = (text, name) =>
    input(text, name, { type: "datetime-local", value: localTime(filter[name]).slice(0, 16) });
  return filterBar(
    input("Error text", "text", { type: "search", value: filter.text, size: 14 }),
    queueSelect(queues, filter.queue),
    select("Cause", "cause", [["", "Any cause"], ...CAUSES], filter.cause),
    input("Kind", "kind", { value: filter.kind, size: 5 }),
    input("Tenant", "tenant", { value: filter.tenant, size: 5 }),
    moment("Died after", "since"),
    moment("Died before", "until"),
    row(
      submitButton("Filter"),
      Object.keys(filter).length > 0 && link("Clear", href("dead"), "button quiet"),
    ),
  );
}

/**
 * @param {Group[]} groups
 * @param {Record<string, string>} filter
 */
function groupCard(groups, filter) {
  const largest = Math.max(...groups.map((group) => group.count));
  const entries = groups.map(({ id, cause, reason, count: size }) => {
    const isChosen = id === filter.group;
    const address = hrefWith({ group: isChosen ? null : id, offset: null });
    return h(
      "li",
      { "data-key": id },
      h(
        "a",
        { href: address, "aria-current": isChosen && "true" },
        h("b", {}, count(size)),
        bar("Size of the group", size, largest),
        h("span", {}, badge("bad", label(cause)), " ", userText(reason, 200)),
      ),
      button("Replay group", () => askAboutDead("replay", { ...filter, group: id })),
    );
  });
  return card(
    "By cause",
    h("ul", "groups", entries),
    filter.group && link("Show all groups", hrefWith({ group: null, offset: null })),
  );
}

/** @param {{actions: Action[]}} record */
const running = ({ actions }) =>
  actions
    .filter(({ state }) => state === "running")
    .map((action) =>
      h(
        "div",
        { class: "notice info", "data-key": action.id },
        h("p", {}, userText(`${action.by}: ${action.what}`)),
        progress(action),
      ),
    );

/** @param {Visit} visit */
export function deadPage({ me, params, signal }) {
  const filter = filtersOf(params, FILTERS);
  const offset = Math.max(0, Math.floor(Number(params.get("offset")) || 0));
  const list = deadList(filter, offset);
  const nothing = () =>
    Object.keys(filter).length
      ? empty("No dead letter matches", link("Clear the filters", href("dead")))
      : empty(
          "There are no dead letters",
          "A job lands here when it is at fault, or has used up its attempts.",
        );
  /** @type {(page: DeadLetters, redraw: () => void) => (Node | false)[]} */
  const render = (page, redraw) => [
    page.groups.length > 0 && groupCard(page.groups, filter),
    page.total ? list(page, redraw) : nothing(),
  ];
  return [
    heading(
      "Dead letters",
      "Jobs that will not run again unless you say so. Looking changes nothing.",
      button("Import", importDead),
      button(Object.keys(filter).length ? "Export matches" : "Export all", () => exportDead(filter)),
    ),
    filters(me.queues, filter),
    h(
      "div",
      "running",
      live(signal, () => get("actions", { limit: 20 }), running, { what: "the running actions" }),
    ),
    live(signal, () => get("dead", { ...filter, offset, limit: PAGE_SIZE }), render, {
      everyMs: 10_000,
      what: "the dead letters",
    }),
  ];
}
