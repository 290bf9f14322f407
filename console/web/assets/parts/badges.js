// States that several pages show, in the same words and colours.

/** @import {Breaker, Queue} from "../lib/types.js" */
/** @import {Tone} from "../lib/widgets.js" */
import { duration, label } from "../lib/format.js";
import { badge } from "../lib/widgets.js";

/** @type {Record<string, string>} In the order that they are asked. */
export const LEVELS = {
  primary: "Provider",
  simplified: "1 Simplified rules",
  local_model: "2 Local model",
  cache: "3 Cache",
  human: "4 Human",
  default: "Default answer",
};

/** @type {Record<string, Tone>} */
const TONES = {
  closed: "good",
  done: "good",
  half_open: "warn",
  waiting: "warn",
  review: "warn",
  interrupted: "warn",
  open: "bad",
  dead: "bad",
  failed: "bad",
  running: "info",
  queued: "info",
};

/** @param {Breaker | string} state A breaker's, a job's or an action's. */
export const stateBadge = (state) => badge(TONES[state] ?? "plain", label(state));

/** @param {Queue} queue */
export const serviceBadges = ({ level, sheds, degraded_by, paused }) => [
  paused && badge("warn", "Paused"),
  level === "primary"
    ? !sheds && !paused && badge("good", "Full service")
    : badge("warn", `From ${label(level).toLowerCase()}`),
  sheds && badge("warn", "Shedding"),
  ...degraded_by.map((rule) => badge("warn", `Rule ${rule}`)),
];

/** @param {Queue} queue */
export function drainTime({ backlog, drain_s }) {
  if (!backlog) return "Drained";
  return drain_s === null ? "Not draining" : duration(drain_s);
}
