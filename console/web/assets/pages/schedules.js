// The jobs that are enqueued by cron.

/** @import {Schedule, Visit} from "../lib/types.js" */
/** @import {Tone} from "../lib/widgets.js" */
import { get, path, post, remove } from "../lib/api.js";
import { ask, footer, openDialog } from "../lib/dialog.js";
import { h } from "../lib/dom.js";
import { duration, label, localTime } from "../lib/format.js";
import { whyInput } from "../lib/forms.js";
import { showJson } from "../lib/json.js";
import { live } from "../lib/live.js";
import { href } from "../lib/route.js";
import { table } from "../lib/table.js";
import {
  badge,
  block,
  button,
  card,
  empty,
  facts,
  heading,
  hint,
  link,
  row,
  time,
  userText,
} from "../lib/widgets.js";
import { addSchedule, nextFirings } from "../parts/new-schedule.js";

/** @type {Record<Schedule["state"], [Tone, string?]>} */
const STATES = {
  active: ["good"],
  missed: ["bad", "No worker has fired it"],
  paused: ["warn"],
  new: ["info", "No worker has started with it"],
  retired: ["plain", "No worker declares it any more"],
};

const ORIGINS = { code: "In code", file: "In the settings file", operator: "Added by an operator" };

const ACTIONS = {
  pause: ["Pause", "It does not fire until it is resumed, even after a deploy.", "is paused"],
  resume: ["Resume", "It fires from its next tick. Those of the pause are not made up for.", "is resumed"],
  run: ["Run now", "Its job is enqueued once, beside its ticks.", "has enqueued its job"],
};

/**
 * @param {Schedule} schedule
 * @param {keyof ACTIONS} action
 */
function actionButton({ name }, action) {
  const [confirm, text, done] = ACTIONS[action];
  /** @param {object} reason */
  const run = (reason) =>
    post(path`schedules/${name}/${action}`, reason).then(() => `The schedule ${name} ${done}.`);
  return button(confirm, () =>
    ask({ title: `The schedule ${name}`, text, fields: whyInput(), confirm, run }),
  );
}

/** @param {Schedule} schedule */
const askToRemove = ({ name }) =>
  ask({
    title: `Remove ${name}`,
    text: "It never fires again. The jobs that it has enqueued stay.",
    confirm: "Remove",
    isDanger: true,
    run: () => remove(path`schedules/${name}`).then(() => `The schedule ${name} is removed.`),
  });

/** @param {Schedule} schedule */
function open(schedule) {
  const { name, origin, state, settings, offset_s, last, last_missed } = schedule;
  const isRemovable = origin === "operator" || !["active", "new"].includes(state);
  openDialog(`The schedule ${name}`, ({ close }) => [
    facts([
      ["Cron", [h("code", {}, settings.cron), ` in ${settings.zone ?? "UTC"}`]],
      ["Fires", offset_s ? `${duration(offset_s)} after each tick` : "At each tick"],
      ["Of missed ticks", settings.missed === "skip" ? "None fires" : "The latest fires once"],
      ["Defined", ORIGINS[origin]],
      ["Queue", settings.queue],
      ["Kind", userText(settings.kind)],
      ["Tenant", userText(settings.tenant)],
      ["Priority", label(settings.priority)],
      ["Payload", block(showJson(settings.payload))],
      ["Last fired", last && localTime(last.at)],
      ["Last missed", last_missed && localTime(last_missed)],
    ]),
    nextFirings(schedule),
    footer(
      button("Close", close, { kind: "first" }),
      isRemovable && button("Remove", () => askToRemove(schedule), { kind: "danger" }),
    ),
  ]);
}

/** @param {Schedule} schedule */
function lastFiring({ last, settings: { queue } }) {
  if (!last) return "–";
  return last.job ? link(time(last.at), href("job", { job: last.job, queue })) : time(last.at);
}

/** @param {Schedule} schedule */
const buttons = (schedule) =>
  row(
    button("Open", () => open(schedule)),
    actionButton(schedule, "run"),
    schedule.state !== "retired" && actionButton(schedule, schedule.state === "paused" ? "resume" : "pause"),
  );

/** @param {Schedule[]} schedules */
const scheduleTable = (schedules) =>
  table(
    schedules,
    ({ name }) => name,
    [
      ["Name", ({ name, origin }) => [userText(name), hint(ORIGINS[origin])]],
      [
        "State",
        ({ state }) => [badge(STATES[state][0], label(state)), STATES[state][1] && hint(STATES[state][1])],
      ],
      ["Cron", ({ settings }) => [h("code", {}, settings.cron), hint(settings.zone ?? "UTC")]],
      ["Queue", ({ settings }) => [settings.queue, hint(userText(settings.kind, 30))]],
      ["Next", ({ state, next: [at] }) => (at && state !== "paused" && state !== "retired" ? time(at) : "–")],
      ["Last", lastFiring],
      ["Actions", buttons, "actions"],
    ],
    empty(
      "There is no schedule",
      "Add one here, in a worker's code, or as `[schedules.NAME]` in its settings.",
    ),
  );

/** @param {Visit} visit */
export function schedulesPage({ me, params, signal }) {
  const queue = params.get("queue");
  /** @param {{schedules: Schedule[]}} list */
  const render = ({ schedules }) =>
    card(
      queue ? `Schedules of ${queue}` : "All schedules",
      scheduleTable(schedules.filter(({ settings }) => !queue || settings.queue === queue)),
      queue && link("Show all", href("schedules")),
    );
  return [
    heading(
      "Schedules",
      "Each enqueues a job at each tick of its cron, once for the whole fleet.",
      button("New schedule", () => addSchedule(me.queues, queue), { kind: "primary" }),
    ),
    live(signal, () => get("schedules"), render),
  ];
}
