import assert from "node:assert/strict";
import { after, test } from "node:test";
import {
  HOSTILE,
  PHONE,
  assertContained,
  confirm,
  goTo,
  openTab,
  press,
  sees,
  startBrowser,
} from "./support/browser.js";
import { startFleet } from "./support/fleet.js";
import { eventually } from "./support/program.js";

const [fleet, browser] = await Promise.all([startFleet(), startBrowser()]);
after(() => Promise.all([fleet.stop(), browser.close()]));

const delayed = (key, tenant) =>
  fleet.enqueue("waiting", { payload: { text: key }, key, tenant, delay_s: 3600 });

test("a queue is paused, purged of one tenant's jobs, and resumed", async (t) => {
  const page = await openTab(t, browser, fleet.link);
  await goTo(page, "Queues");
  const row = page.getByRole("row", { name: "captions" });
  await press(row, "Pause");
  await confirm(page, "Pause");
  await sees(row, "Paused");
  const enqueue = (tenant) => fleet.enqueue("queued", { payload: "a cat", tenant }, "captions");
  const [purged, kept] = [await enqueue("flood"), await enqueue("calm")];
  await press(row, "Purge");
  await page.getByLabel("Only this tenant's").fill("flood");
  await confirm(page, "Purge");
  await sees(page, "1 job cancelled");
  await fleet.reaches(purged, "cancelled");
  await press(row, "Resume");
  await confirm(page, "Resume");
  await fleet.reaches(kept, "done");
});

test("waiting jobs are listed as text, and cancelled from the list or from their own page", async (t) => {
  const [first, second] = [await delayed(HOSTILE, HOSTILE), await delayed("second")];
  const page = await openTab(t, browser, fleet.link, { own: PHONE });
  await page.getByRole("heading", { name: "Overview" }).waitFor();
  await page.goto(new URL("#/waiting", fleet.link).href);
  await sees(page, "2 waiting jobs");
  await assertContained(page);
  await press(page.getByRole("row", { name: "onerror" }), "Cancel job");
  await confirm(page, "Cancel the job");
  await fleet.reaches(first, "cancelled");
  await sees(page, "1 waiting job");

  await page.getByRole("link", { name: "Open" }).click();
  await page.getByRole("heading", { name: "Timeline" }).waitFor();
  await press(page, "Cancel job");
  await page.getByLabel("Why").fill("a mistake");
  await confirm(page, "Cancel the job");
  await fleet.reaches(second, "cancelled");
  await page.getByRole("button", { name: "Cancel job" }).waitFor({ state: "detached" });
  assert.equal((await fleet.api("GET", "actions")).actions[0].why, "a mistake");
});

test("a running job's page shows its progress", async (t) => {
  const job = await fleet.enqueue("done", { payload: { text: "long" } });
  const page = await openTab(t, browser, fleet.link);
  await goTo(page, "Find a job");
  // Only a handler in Rust reports progress, so the server's answer is given some.
  const timeline = await fleet.api("GET", `timeline?job=${job}`);
  Object.assign(timeline.outcome, { state: "running", progress: { done: 0.25, note: HOSTILE } });
  await page.route("**/v1/timeline*", (route) => route.fulfill({ json: timeline }));
  await page.goto(new URL(`#/job?job=${job}`, fleet.link).href);
  assert.equal(await page.getByRole("progressbar").getAttribute("value"), "0.25");
  await sees(page, "25%");
  await assertContained(page);
});

test("a schedule is checked, added, run, paused, resumed and removed", async (t) => {
  const page = await openTab(t, browser, fleet.link, { statuses: [409] });
  await goTo(page, "Schedules");
  await press(page, "New schedule");
  await page.getByLabel("Name").fill("canary");
  await page.getByLabel("Queue", { exact: true }).selectOption("moderation");
  await page.getByLabel("Payload").fill(JSON.stringify({ text: HOSTILE }));
  await page.getByLabel("Cron").fill("30 9 1 1 *");
  await page.getByLabel("Spread").fill("0");
  await page.getByLabel("Time zone").fill("Asia/Tokio");
  await press(page, "Show when it would fire");
  await sees(page.getByRole("alert"), "did you mean `Asia/Tokyo`");
  await page.getByLabel("Time zone").fill("Asia/Tokyo");
  await press(page, "Show when it would fire");
  const last = page.getByRole("region", { name: "Next firings" }).locator("time").nth(4);
  assert.match(await last.getAttribute("datetime"), /-01-01T00:30:00.000Z$/);
  assert.deepEqual((await fleet.api("GET", "schedules")).schedules, []);
  await confirm(page, "Add");

  const row = page.getByRole("row", { name: "canary" });
  await press(row, "Run now");
  await confirm(page, "Run now");
  await eventually("its job is run", () => fleet.provider.bodies.some((body) => body.includes("onerror")));
  for (const [action, state] of [
    ["Pause", "Paused"],
    ["Resume", "Active"],
  ]) {
    await press(row, action);
    await confirm(page, action);
    await sees(row, state);
  }
  await press(row, "Open");
  await sees(page.getByRole("dialog"), "onerror");
  await assertContained(page);
  await press(page, "Remove");
  await page.getByRole("dialog", { name: "Remove canary" }).waitFor();
  await confirm(page, "Remove");
  await sees(page, "There is no schedule");
});
