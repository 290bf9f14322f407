import assert from "node:assert/strict";
import { after, test } from "node:test";
import { goTo, openTab, press, sees, startBrowser } from "./support/browser.js";
import { startFleet } from "./support/fleet.js";
import { eventually } from "./support/program.js";

const [fleet, browser] = await Promise.all([startFleet(), startBrowser()]);
after(() => Promise.all([fleet.stop(), browser.close()]));

const appeal = (tenant, payload, queue = "moderation") =>
  fleet.enqueue(
    "review",
    { tenant, payload, appeal: "please look", ...(queue === "captions" && { kind: "caption" }) },
    queue,
  );

/** A new reviewer's desk, on one tenant's items, so that tests do not meet. */
async function openDesk(t, tenant, options) {
  const page = await openTab(t, browser, await fleet.linkFor("reviewer"), options);
  await page.locator("[name=tenant]").waitFor();
  await page.goto(new URL(`#/review?tenant=${tenant}`, fleet.link).href);
  await page.locator(`[name=tenant][value=${tenant}]`).waitFor();
  return page;
}

const shows = (page, text) => page.locator(".content").getByText(text).waitFor();
const claimed = async (tenant) =>
  (await fleet.api("GET", `review?tenant=${tenant}`)).items.filter(({ claim }) => claim).length;

test("a verdict given from the keyboard reaches the producer that waits for it", async (t) => {
  const body = { tenant: "forum", payload: { text: "a borderline remark" }, meta: { thread: "gardening" } };
  const job = await fleet.enqueue("review", body);
  const waited = fleet.producer("GET", `jobs/${job}?wait_s=30&final=true`);
  const page = await openDesk(t, "forum");
  await shows(page, "a borderline remark");
  await sees(page, "gardening");
  assert.deepEqual(await page.locator("aside nav a").allTextContents(), ["Review desk"]);

  // None of these may decide, and nor may the letters of a note.
  for (const chord of ["Control+a", "Alt+a", "Meta+a", "Shift+A"]) await page.keyboard.press(chord);
  await page.dispatchEvent("body", "keydown", { key: "a", repeat: true });
  await page.keyboard.type("nan attack");
  await page.keyboard.press("Enter");
  await page.keyboard.press("b");

  const { state, served_by, result } = await waited;
  assert.deepEqual([state, served_by, result.action], ["done", "human", "block"]);
  assert.equal((await fleet.api("GET", "decisions")).decisions[0].reason, "an attack");
  await sees(page, "Nothing to review");
});

test("keys skip, escalate and undo", async (t) => {
  const jobs = [];
  for (const text of ["first", "second", "third"]) jobs.push(await appeal("keys", { text }));
  const page = await openDesk(t, "keys");
  for (const [text, key] of [
    ["first", "a"],
    ["second", "u"],
    ["first", "s"],
    ["second", "e"],
    ["third", "?"],
  ]) {
    await shows(page, text);
    await page.keyboard.press(key);
  }
  await sees(page.getByRole("dialog"), "Undo your latest decision");
  await page.keyboard.press("a");
  const { items } = await fleet.api("GET", "review?tenant=keys");
  const causes = jobs.map((job) => items.find((item) => item.job === job)?.cause);
  assert.deepEqual(causes, ["reopened", "escalated", "appeal"]);
});

test("the next item is claimed ahead, claims are renewed, and leaving releases them", async (t) => {
  for (const text of ["one", "two", "three"]) await appeal("ahead", { text });
  const page = await openTab(t, browser, fleet.link, { own: {} });
  await page.clock.install();
  await page.goto(new URL("?#/review?tenant=ahead", fleet.link).href);
  await eventually("two are claimed", async () => (await claimed("ahead")) === 2);
  await Promise.all([page.waitForResponse("**/claim"), page.clock.fastForward(20_000)]);
  await goTo(page, "Queues");
  await eventually("none is claimed", async () => (await claimed("ahead")) === 0);

  // A tab can release only the claims that it has heard of.
  let offers = 0;
  page.on("requestfinished", (request) => (offers += request.url().endsWith("/review/next")));
  await page.goBack();
  await eventually("two are claimed again", async () => offers >= 2 && (await claimed("ahead")) === 2);
  await page.goto("about:blank");
  await eventually("none is claimed once the tab has left", async () => (await claimed("ahead")) === 0);
});

test("each image is blurred until it is asked for", async (t) => {
  const page = await openDesk(t, "pictures");
  const png = await page.screenshot({ clip: { x: 0, y: 0, width: 64, height: 48 }, caret: "initial" });
  for (const text of ["first picture", "second picture"])
    await appeal("pictures", { text, image: { base64: png.toString("base64") } });
  const look = () =>
    page
      .getByAltText("The image under review")
      .evaluate((img) => `${img.naturalWidth} ${getComputedStyle(img).filter}`);
  assert.match(await look(), /^64 blur/);
  await page.keyboard.press("r");
  assert.equal(await look(), "64 none");
  await page.keyboard.press("a");
  await shows(page, "second picture");
  assert.match(await look(), /^64 blur/);
});

test("the desk follows a Chinese browser, and remembers a switch to English", async (t) => {
  const job = await appeal("chinese", { text: "这条评论需要人工审核" });
  const page = await openDesk(t, "chinese", { own: { locale: "zh-CN" } });
  await page.getByRole("heading", { name: "审核台" }).waitFor();
  await shows(page, "这条评论需要人工审核");
  await press(page, "通过");
  assert.equal((await fleet.reaches(job, "done")).result.action, "allow");
  await sees(page, "暂无待审核内容");
  await page.keyboard.press("l");
  await page.reload();
  await sees(page, "Nothing to review");
});

test("another job type is decided in the form that its shape calls for", async (t) => {
  const animal = { $defs: { Animal: { oneOf: [{ const: "cat" }, { enum: ["dog"] }] } } };
  const cases = [
    [{ ...animal, properties: { animal: { $ref: "#/$defs/Animal" } } }, "2", { animal: "dog" }],
    [{ type: "string" }, "ta sleeping cat\n", "a sleeping cat"],
    [null, 't{"legs": 4}\n', { legs: 4 }],
  ];
  const page = await openDesk(t, "shapes");
  for (const [index, [shape, keys, result]] of cases.entries()) {
    // The program's own workers take any JSON as a result, so a library worker's shape is put in the reply.
    await page.route("**/review/next", async (route) => {
      const json = await (await route.fetch()).json();
      await route.fulfill({ json: { ...json, decision_shape: shape } });
    });
    const job = await appeal("shapes", `photo ${index}`, "captions");
    await sees(page, `photo ${index}`);
    await page.keyboard.type(keys);
    assert.deepEqual((await fleet.reaches(job, "done")).result, result);
    await sees(page, "Nothing to review");
  }
});
