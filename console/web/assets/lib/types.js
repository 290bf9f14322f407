// What the HTTP API gives, as far as the pages read it. Only the type checker loads this file.

/**
 * @typedef {{name: string, role: "producer" | "reviewer" | "operator", tenant: string | null,
 *   queues: string[], demo: boolean, version: string}} Me
 * @typedef {{me: Me, params: URLSearchParams, signal: AbortSignal}} Visit
 *   One showing of a page. `signal` aborts when the user leaves it.
 */

/**
 * @typedef {{queues: Queue[], workers: Worker[], providers: Provider[],
 *   settings: {version: number, plans: string[]}}} Status
 * @typedef {{name: string, backlog: number, oldest_s: number, in_hand: number, waiting: number,
 *   review: number, rechecks: number, dead: number, workers: number, level: string, sheds: boolean,
 *   degraded_by: string[], proposed: string[], rollout: Rollout | null, shadow: Shadow | null,
 *   drain_s: number | null, workers_needed: number | null, paused: boolean}} Queue
 * @typedef {{provider: string, share: number, rolled_back: boolean, failing: number | null,
 *   old_failing: number | null}} Rollout
 * @typedef {{provider: string, compared: number, agreement: number | null, failed: number}} Shadow
 * @typedef {"closed" | "open" | "half_open"} Breaker
 * @typedef {{name: string, version: string, queue: string, in_hand: number, provider: string,
 *   breaker: Breaker, cut_off: boolean, settings: number, braking: boolean}} Worker
 * @typedef {{name: string, breaker: Breaker, forced: "open" | "closed" | null, rate: number | null,
 *   paused_s: number, spend: {period: string, spent: number, cap: number}[]}} Provider
 */

/**
 * @typedef {{step_s: number, points: Point[]}} Traffic
 * @typedef {{at_ms: number, arrived_per_s: number, done_per_s: number, backlog: number, oldest_s: number,
 *   p50_ms: number | null, p99_ms: number | null, calls_per_s: number, inputs_per_s: number,
 *   errors: Record<string, number>, served: Record<string, number>, rechecks: number, review: number,
 *   dead: number}} Point
 */

/**
 * @typedef {{firing: Alert[], resolved: (Alert & {until: string})[], silences: Silence[]}} Alerts
 * @typedef {{name: string, queue: string | null, message: string, since: string, silenced?: boolean}} Alert
 * @typedef {{id: string, name: string | null, queue: string | null, until: string, by: string,
 *   why: string}} Silence
 */

/**
 * @typedef {{id: string, job: string, queue: string, kind: string, key: string, tenant: string | null,
 *   subject: string | null, priority: string, meta: unknown, hint: {leans: string, chance: number} | null,
 *   claim: {by: string, until: string} | null, state: string, cause: string, reason: string, since: string,
 *   attempts: Attempt[], payload?: unknown, bytes_base64?: string}} Item
 * @typedef {{at: string, error: string, worker: string, worker_version: string}} Attempt
 * @typedef {{id: string, cause: string, reason: string, count: number}} Group
 * @typedef {{total: number, groups: Group[], items: Item[]}} DeadLetters
 * @typedef {Record<string, string | string[]>} DeadFilter
 * @typedef {{id: string, at: string, by: string, what: string, why: string, queue: string | null,
 *   state: string, total: number, done: number, error: string | null}} Action
 * @typedef {{job: string, queue: string, tenant: string | null, key: string, state: string,
 *   served_by: string | null, provider?: string, provisional: boolean, revision: number, result: unknown,
 *   cause?: string, reason?: string, progress?: {done: number, note: string}, meta?: unknown}} Outcome
 * @typedef {{outcome: Outcome, item: Item | null,
 *   events: {at: string | null, what: string, detail: string}[]}} Timeline
 */

/**
 * @typedef {{type?: string | string[], enum?: unknown[], const?: unknown, oneOf?: Shape[], anyOf?: Shape[],
 *   $ref?: string, $defs?: Record<string, Shape>, properties?: Record<string, Shape>,
 *   required?: string[]}} Shape
 *   A JSON Schema.
 * @typedef {{item: Item | null, decision_shape: Shape | null, waiting: number}} Offer
 * @typedef {{at: string, by: string, act: string, reason: string, job: string, queue: string, key: string,
 *   tenant: string | null, cause: string, result: unknown}} Decision
 */

/**
 * @typedef {{texts: number, decided: number, to_block: number, missed: number, blocked: number,
 *   wrongly_blocked: number}} Counts
 * @typedef {{version: number, trained: string, lessons: number, held_out: Counts,
 *   is_current: boolean}} ModelVersion
 * @typedef {{role: string, name: string, down: string | null, live: Record<string, Counts>}} Standing
 * @typedef {{in_service: string | null, is_on: boolean, learns: boolean, lessons: number,
 *   by_reviewers: number, pinned: number | null, bound: {missed: number, wrong_blocks: number},
 *   outage: {decided: number, missed: number, wrong_blocks: number, measured_on: number,
 *     verdicts_per_hour: number, to_review_per_hour: number},
 *   models: Standing[], versions: ModelVersion[]}} Model
 */

/**
 * @typedef {{version: number, live: Record<string, unknown>,
 *   plans: {name: string, in_force: boolean, sets: Record<string, unknown>}[],
 *   history: {version: number, at: string, by: string, what: string, why: string}[]}} Settings
 * @typedef {{version: number, is_new: boolean, applied: string[], pending: string[]}} Changed
 * @typedef {{check: string, subject: string | null, grade: string, message: string,
 *   remedy: string | null}} Finding
 * @typedef {{name: string, role: string, tenant: string | null, created: string, by: string,
 *   expires: string | null}} Token
 */

/**
 * @typedef {{name: string, state: "active" | "missed" | "paused" | "new" | "retired",
 *   origin: "code" | "file" | "operator", offset_s: number, next: string[],
 *   last: {tick: string, at: string, job: string | null} | null, last_missed: string | null,
 *   settings: {cron: string, zone?: string, missed: string, queue: string, kind: string, payload: unknown,
 *     tenant?: string, priority: string}}} Schedule
 */

export {};
