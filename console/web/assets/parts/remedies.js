// For each alert: what it means, and the action or page that most often mends it.

/** @import {Child} from "../lib/dom.js" */
/** @import {Alert, Provider, Queue, Status} from "../lib/types.js" */
import { count, duration, plural } from "../lib/format.js";
import { href } from "../lib/route.js";
import { button, link } from "../lib/widgets.js";
import { confirmRule, resumeRollout, setBreaker, setSetting, setSwitches, settingName } from "./changes.js";
import { resumeQueue } from "./control.js";
import { askAboutDead } from "./dead-actions.js";

/**
 * @typedef {{name: string, message: string, queue?: Queue, provider?: Provider}} Scene
 *   What the alert is about. `name` is its queue's; the rest is unknown while a server is down.
 * @typedef {{title: string, isGrave?: boolean, page?: [text: string, path: string],
 *   advice?: (scene: Scene) => string | undefined, fix?: (scene: Scene) => Child}} Remedy
 */

/** @type {(text: string, action: () => unknown) => Node} */
const fix = (text, action) => button(text, action, { kind: "primary", "data-key": text });

/** @type {(page: [text: string, path: string], queue: string) => Node} */
const linkTo = ([text, path], queue) => link(text, href(path, { queue }), "button");

/** @param {Scene} scene */
function capacity({ queue }) {
  if (!queue) return undefined;
  if (queue.paused) return "More workers would not help.";
  const drain = queue.drain_s === null ? "It is not draining." : `It drains in ${duration(queue.drain_s)}.`;
  if (queue.workers_needed === null) return drain;
  return `${drain} ${plural(queue.workers_needed, "worker")} would keep up; it has ${count(queue.workers)}.`;
}

/** @param {Scene} scene */
function relieve({ name, queue }) {
  if (queue?.paused) return fix("Resume the queue", () => resumeQueue(name));
  const text = "Low-priority jobs are set aside until you switch this off.";
  const action = () => setSwitches(name, { shed: true }, "Shed low priority", text);
  return queue && !queue.sheds && queue.workers > 0 && fix("Shed low priority", action);
}

/** @param {Scene} scene */
const stopCalls = ({ provider }) =>
  provider?.breaker === "closed" &&
  fix(`Stop calling ${provider.name}`, () => setBreaker(provider.name, "open"));

/** @param {Scene} scene */
const unforce = ({ provider }) =>
  provider?.forced && fix("Return to automatic", () => setBreaker(provider.name, "auto"));

/** @param {Scene} scene */
function raiseCap({ provider }) {
  const [fullest] = provider?.spend.toSorted((a, b) => b.spent / b.cap - a.spent / a.cap) ?? [];
  if (!provider || !fullest) return null;
  const name = settingName("providers", provider.name, "spend", fullest.period);
  return fix("Raise the cap", () => setSetting(name, `${fullest.cap}`));
}

/** @param {Scene} scene */
function restore({ name, queue }) {
  const [switches, confirm, text] = queue?.degraded_by.length
    ? [{ degrade: false }, "Overrule the rules", "No degrade rule applies until you switch them on again."]
    : [
        { level: "primary", shed: false },
        "Restore full service",
        "The provider is asked first, for every job.",
      ];
  return queue && fix(confirm, () => setSwitches(name, switches, confirm, text));
}

/** @param {Scene} scene An error can quote content, so the alert only names a job that met it. */
function showError({ name, message }) {
  const job = message.match(/job ([0-9a-f-]{36})/)?.[1];
  return job
    ? link("See the error", href("job", { job, queue: name }), "button primary")
    : linkTo(TO.dead, name);
}

/** @type {Record<string, [string, string]>} */
const TO = {
  queues: ["See queues", "queues"],
  doctor: ["Ask the doctor", "doctor"],
  workers: ["See workers", "workers"],
  breakers: ["See breakers", "breakers"],
  dead: ["See causes", "dead"],
  switches: ["See switches", "switches"],
};

/** @type {Record<string, Remedy>} Causes come before their symptoms, and alerts are listed in this order. */
export const REMEDIES = {
  rabbitmq_down: { title: "RabbitMQ is down", isGrave: true, page: TO.doctor },
  redis_down: {
    title: "Redis is down",
    isGrave: true,
    page: TO.doctor,
    advice: () => "Jobs wait in RabbitMQ meanwhile.",
  },
  no_worker: {
    title: "No worker is running",
    isGrave: true,
    page: TO.workers,
    advice: () => "Start one with `backstop worker`. The jobs are safe meanwhile.",
  },
  missed_schedule: {
    title: "A schedule has missed a tick",
    page: ["See schedules", "schedules"],
    advice: () => "Start a worker that has the schedule. Any worker fires one that an operator added.",
  },
  enqueue_failures: { title: "Enqueues are failing", isGrave: true, page: TO.doctor },
  spend_capped: { title: "A spending cap is reached", isGrave: true, page: TO.breakers, fix: raiseCap },
  breaker_open: {
    title: "A breaker is open",
    isGrave: true,
    page: TO.breakers,
    advice: ({ provider }) =>
      provider?.forced ? undefined : "It closes by itself once its probes get through.",
    fix: unforce,
  },
  breaker_forced: { title: "A breaker is held by an operator", page: TO.breakers, fix: unforce },
  jobs_dying: { title: "Most jobs are dying", isGrave: true, page: TO.dead },
  error_rate: { title: "Calls are failing", isGrave: true, page: TO.breakers, fix: stopCalls },
  new_error: { title: "An error not seen before", fix: showError },
  breaker_changed: { title: "A breaker changed", page: TO.breakers, fix: unforce },
  provider_paused: {
    title: "A provider asked for a pause",
    page: TO.breakers,
    fix: ({ provider }) => provider && fix("End the pause", () => setBreaker(provider.name, "closed")),
  },
  slow_calls: { title: "Calls are slow", page: TO.breakers, fix: stopCalls },
  pool_blocked: {
    title: "A pool is blocked",
    page: TO.workers,
    fix: ({ name }) => fix("Set concurrency", () => setSetting(settingName("queues", name, "concurrency"))),
  },
  backlog: { title: "The backlog is large", isGrave: true, page: TO.queues, advice: capacity, fix: relieve },
  oldest_job: { title: "Jobs wait too long", isGrave: true, page: TO.queues, advice: capacity, fix: relieve },
  degrade_proposed: {
    title: "A degrade rule waits for you",
    page: TO.switches,
    fix: ({ name, queue }) =>
      [...new Set(queue?.proposed)].map((rule) => fix(`Confirm ${rule}`, () => confirmRule(name, rule))),
  },
  degraded: { title: "A queue is degraded", page: TO.switches, fix: restore },
  fallback_share: { title: "The fallback levels are answering", page: TO.breakers, fix: unforce },
  dead_letters: {
    title: "Jobs are in the dead letters",
    page: TO.dead,
    fix: ({ name }) => fix("Replay them", () => askAboutDead("replay", name ? { queue: name } : {})),
  },

  spend_near_cap: { title: "Spending is near its cap", page: TO.breakers, fix: raiseCap },
  rolled_back: {
    title: "A rollout was rolled back",
    page: TO.queues,
    fix: ({ name }) => fix("Resume the rollout", () => resumeRollout(name)),
  },
  review_overdue: { title: "Reviews are overdue", page: ["Open the review desk", "review"] },
  model_stood_down: { title: "A model has stood down", page: ["See the model", "model"] },
  not_loaded: { title: "A rule or model did not load", page: TO.workers },
  old_settings: { title: "A worker is on old settings", page: ["See live settings", "settings"] },
  traffic_unusual: { title: "Traffic is unusual", page: TO.queues },
};

/**
 * @param {Alert} alert
 * @param {Status | undefined} status
 */
export function remedyFor(alert, status) {
  const { title, isGrave, page, advice, fix: action } = REMEDIES[alert.name] ?? { title: alert.name };
  const own = status?.workers.find((worker) => worker.queue === alert.queue)?.provider;
  // An alert about a failover provider names it; any other is about the queue's own.
  const named = status?.providers.find(({ name }) => alert.message.includes(`"${name}"`));
  const scene = {
    name: alert.queue ?? "",
    message: alert.message,
    queue: status?.queues.find(({ name }) => name === alert.queue),
    provider: named ?? status?.providers.find(({ name }) => name === own),
  };
  const toPage = page && linkTo(page, scene.name);
  return { title, isGrave, advice: advice?.(scene), actions: [action?.(scene), toPage] };
}
