// Cancelling a job, and pausing, resuming and purging a queue.

/** @import {Outcome, Queue} from "../lib/types.js" */
import { path, post } from "../lib/api.js";
import { ask } from "../lib/dialog.js";
import { count, plural } from "../lib/format.js";
import { input, whyInput } from "../lib/forms.js";
import { button, userText } from "../lib/widgets.js";
import { askChange } from "./changes.js";

/** @param {{queue: string, key: string, tenant: string | null}} job */
export function cancelButton({ queue, key, tenant }) {
  /** @param {Outcome} outcome */
  const report = ({ state }) =>
    state === "cancelled" ? "The job is cancelled." : `It was too late: the job is ${state}.`;
  const question = () =>
    ask({
      title: "Cancel this job",
      text: ["The job ", userText(key, 80), " gets no result. If it is running, it is stopped."],
      fields: whyInput(),
      confirm: "Cancel the job",
      dismiss: "Keep it",
      isDanger: true,
      run: ({ why }) => post(path`queues/${queue}/jobs/cancel`, { key, tenant, why }).then(report),
    });
  return button("Cancel job", question, { kind: "danger" });
}

/** @param {string} queue */
export const resumeQueue = (queue) =>
  askChange({
    title: `Resume ${queue}`,
    text: "Workers start its jobs again.",
    confirm: "Resume",
    route: path`queues/${queue}/resume`,
  });

/** @param {string} queue */
const pauseQueue = (queue) =>
  askChange({
    title: `Pause ${queue}`,
    text: "No more of its jobs start. Those that are running finish, and enqueueing goes on.",
    confirm: "Pause",
    route: path`queues/${queue}/pause`,
  });

/** @param {Queue} queue */
const purgeQueue = ({ name, backlog, waiting }) =>
  ask({
    title: `Purge ${name}`,
    text: `This cancels its jobs for good: ${count(backlog)} queued and ${count(waiting)} waiting. Those that are running, in review or dead stay.`,
    fields: [input("Only this tenant's (optional)", "tenant"), whyInput()],
    confirm: "Purge",
    isDanger: true,
    run: async (values) =>
      `${plural((await post(path`queues/${name}/purge`, values)).cancelled, "job")} cancelled.`,
  });

/** @param {Queue} queue */
export const queueButtons = (queue) => [
  queue.paused
    ? button("Resume", () => resumeQueue(queue.name), { kind: "primary" })
    : button("Pause", () => pauseQueue(queue.name)),
  button("Purge", () => purgeQueue(queue), { kind: "danger" }),
];
