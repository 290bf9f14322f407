import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { after, test } from "node:test";
import { confirm, goTo, openTab, press, sees, startBrowser } from "./support/browser.js";
import { startFleet } from "./support/fleet.js";
import { eventually } from "./support/program.js";

const [fleet, browser] = await Promise.all([startFleet(), startBrowser()]);
after(() => Promise.all([fleet.stop(), browser.close()]));

/** Dead letters of a tenant of their own, which the provider would now accept. */
async function kill(tenant, amount) {
  fleet.provider.refused.set(tenant, `cannot read ${tenant}`);
  const one = (_, index) =>
    fleet.enqueue("dead", { kind: "caption", payload: `${tenant} #${index}`, tenant }, "captions");
  const jobs = await Promise.all(Array.from({ length: amount }, one));
  fleet.provider.refused.delete(tenant);
  return jobs;
}

async function openDead(t, tenant, options) {
  const page = await openTab(t, browser, fleet.link, options);
  await goTo(page, "Dead letters");
  await page.getByLabel("Tenant").fill(tenant);
  await page.getByLabel("Tenant").press("Enter");
  await sees(page, "Export matches");
  return page;
}

const deadOf = async (tenant) => (await fleet.api("GET", `dead?tenant=${tenant}`)).total;

test("an operator opens a dead letter and replays it, and its timeline shows the result", async (t) => {
  const [job] = await kill("single", 1);
  const page = await openDead(t, "single");
  await press(page, "Open");
  await sees(page.getByRole("dialog"), '"single #0"');
  await sees(page.getByRole("dialog").getByRole("table"), "cannot read single");
  await press(page.getByRole("dialog"), "Replay");
  await sees(page, "Replay: 1 dead letter");
  await confirm(page, "Replay");
  assert.equal((await fleet.reaches(job, "done")).result, "a caption");
  await sees(page, "No dead letter matches");

  await page.keyboard.press("Escape");
  await goTo(page, "Find a job");
  await page.getByLabel("Job id or key").fill(job);
  await press(page, "Find");
  await sees(page, '"a caption"');
});

test("an edited payload is replayed with its 64-bit numbers whole", async (t) => {
  fleet.provider.refused.set("tpyo", "no such word");
  const body = '{"kind":"caption","tenant":"edited","payload":{"id":9007199254740993,"word":"tpyo"}}';
  await fleet.enqueue("dead", body, "captions");
  const page = await openDead(t, "edited");
  await press(page, "Open");
  await press(page, "Edit and replay");
  const editor = page.getByLabel("Payload, as JSON");
  await editor.fill((await editor.inputValue()).replace("tpyo", "typo"));
  await confirm(page, "Replay");
  const sent = await eventually("it ran", () => fleet.provider.bodies.find((each) => each.includes("typo")));
  assert.equal(sent, '{"id":9007199254740993,"word":"typo"}');
});

test("only the selected are discarded or sent to review, and an export brings them back", async (t) => {
  await kill("some", 3);
  const page = await openDead(t, "some");
  const [download] = await Promise.all([page.waitForEvent("download"), press(page, "Export matches")]);
  const exported = await readFile(await download.path());

  await page.getByRole("row", { name: "some #0" }).getByRole("checkbox").check();
  await press(page, "Discard 1 selected");
  await confirm(page, "Cancel");
  assert.equal(await deadOf("some"), 3);
  await press(page, "Discard 1 selected");
  await confirm(page, "Discard");
  await sees(page, "Replay all 2");
  await page.getByRole("row", { name: "some #1" }).getByRole("checkbox").check();
  await press(page, "Send 1 selected to review");
  await confirm(page, "Send to review");
  await sees(page, "Replay it");
  assert.deepEqual(
    (await fleet.api("GET", "review?tenant=some")).items.map(({ payload }) => payload),
    ["some #1"],
  );
  // The first item makes the review shelf, which takes long enough for its progress to be shown.
  if (await page.getByRole("dialog").isVisible()) await press(page.getByRole("dialog"), "Close");

  await press(page, "Import");
  await page
    .getByLabel("A JSON Lines file")
    .setInputFiles({ name: "dead.jsonl", mimeType: "text/plain", buffer: exported });
  await confirm(page, "Import");
  await page.getByRole("row", { name: "some #0" }).waitFor();
});

test("all that match are paged, and replayed at a rate until stopped", async (t) => {
  await Promise.all([kill("many", 30), kill("other", 1)]);
  const page = await openDead(t, "many");
  await page.getByRole("link", { name: "Older" }).click();
  await sees(page, "26–30 of 30");
  await press(page, "Replay all 30");
  await page.getByLabel("Jobs a second").fill("2");
  await confirm(page, "Replay");
  await sees(page.getByRole("dialog"), /^[1-9] of 30/);
  await press(page.getByRole("dialog"), "Stop");
  await sees(page.getByRole("dialog"), "Stopped");
  const left = await deadOf("many");
  assert.ok(left > 0 && left < 30, `${left} are left`);
  assert.equal(await deadOf("other"), 1);
});
