// Each queue's lag, what it would take to keep up, and its trials of new versions.

/** @import {Queue, Status, Visit} from "../lib/types.js" */
import { get } from "../lib/api.js";
import { count, duration, percent } from "../lib/format.js";
import { live } from "../lib/live.js";
import { href } from "../lib/route.js";
import { table } from "../lib/table.js";
import { badge, button, card, empty, heading, link, row } from "../lib/widgets.js";
import { drainTime, serviceBadges } from "../parts/badges.js";
import { resumeRollout } from "../parts/changes.js";
import { queueButtons } from "../parts/control.js";

/** @param {Queue} queue */
function workers({ workers: running, workers_needed: needed, backlog }) {
  const isShort = running < (needed ?? Math.min(backlog, 1));
  return isShort ? badge(running ? "warn" : "bad", count(running)) : count(running);
}

/** @param {Queue[]} queues */
const queueTable = (queues) =>
  table(
    queues,
    ({ name }) => name,
    [
      ["Queue", ({ name }) => link(name, href("", { queue: name }))],
      ["Service", serviceBadges],
      ["Backlog", (q) => count(q.backlog), "number"],
      ["Oldest", (q) => duration(q.backlog ? q.oldest_s : null), "number"],
      ["Time to drain", drainTime, "number"],
      ["Workers", workers, "number"],
      ["Workers needed", (q) => count(q.workers_needed), "number"],
      ["In hand", (q) => count(q.in_hand), "number"],
      ["Waiting", (q) => link(count(q.waiting), href("waiting", { queue: q.name })), "number"],
      ["Re-checks", (q) => count(q.rechecks), "number"],
      ["Review", (q) => link(count(q.review), href("review", { queue: q.name })), "number"],
      ["Dead", (q) => link(count(q.dead), href("dead", { queue: q.name })), "number"],
      ["Actions", (q) => row(queueButtons(q)), "actions"],
    ],
    empty("There is no queue yet", "One appears when the settings name it, or a job is enqueued."),
  );

/** @param {Queue[]} queues */
function trials(queues) {
  const rollouts = queues.flatMap(({ name, rollout }) => (rollout ? [{ name, ...rollout }] : []));
  const shadows = queues.flatMap(({ name, shadow }) => (shadow ? [{ name, ...shadow }] : []));
  const rolloutTable = table(rollouts, ({ name }) => name, [
    ["Queue", (r) => r.name],
    ["New version", (r) => r.provider],
    ["State", (r) => (r.rolled_back ? badge("bad", "Rolled back") : badge("info", "Rolling out"))],
    ["Share", (r) => percent(r.share), "number"],
    ["Its calls failing", (r) => percent(r.failing), "number"],
    ["The old one's", (r) => percent(r.old_failing), "number"],
    ["Actions", (r) => r.rolled_back && button("Resume", () => resumeRollout(r.name)), "actions"],
  ]);
  const shadowTable = table(shadows, ({ name }) => name, [
    ["Queue", (s) => s.name],
    ["On trial", (s) => s.provider],
    ["Compared", (s) => count(s.compared), "number"],
    ["Agreement", (s) => percent(s.agreement), "number"],
    ["Failed", (s) => count(s.failed), "number"],
  ]);
  return [rolloutTable && card("Rollouts", rolloutTable), shadowTable && card("Shadows", shadowTable)];
}

/** @param {Visit} visit */
export function queuesPage({ signal }) {
  const render = (/** @type {Status} */ { queues }) => [
    card("All queues", queueTable(queues)),
    trials(queues),
  ];
  return [
    heading(
      "Queues",
      "The backlog is what no worker has taken. Waiting jobs are parked until their time or their next attempt.",
    ),
    live(signal, () => get("status"), render),
  ];
}
