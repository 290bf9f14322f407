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

const [fleet, browser] = await Promise.all([startFleet(), startBrowser()]);
after(() => Promise.all([fleet.stop(), browser.close()]));

fleet.provider.refused.set("planted", HOSTILE);
const hostile = {
  payload: { text: HOSTILE },
  key: HOSTILE,
  tenant: HOSTILE,
  meta: { id: HOSTILE, [HOSTILE]: 1 },
};
const deadJob = await fleet.enqueue("dead", hostile);
await fleet.enqueue("review", { ...hostile, key: "appealed", appeal: HOSTILE });

test("the printed link signs in and leaves no secret in the address, until signing out", async (t) => {
  const page = await openTab(t, browser, fleet.link, { statuses: [401] });
  await page.getByRole("heading", { name: "Overview" }).waitFor();
  assert.equal(new URL(page.url()).hash, "#/");
  const history = await page.evaluate(() => navigation.entries().map(({ url }) => url));
  assert.deepEqual(history, [page.url()]);

  await page.reload();
  await press(page, "Sign out");
  assert.equal(await page.evaluate(() => localStorage.length), 0);
  await page.getByLabel("Token").fill("wrong");
  await press(page, "Sign in");
  await sees(page, "unknown, expired or revoked");
  await page.getByLabel("Token").fill(fleet.link.split("=")[1]);
  await press(page, "Sign in");
  await page.getByRole("heading", { name: "Overview" }).waitFor();
});

test("a producer is told why it cannot enter, and a revoked token returns to the form", async (t) => {
  const page = await openTab(t, browser, await fleet.linkFor("producer"), { statuses: [401] });
  const [, producerName] = (await page.getByText("is a producer's token").textContent()).match(/“(.*)”/);

  await page.goto(fleet.link);
  await goTo(page, "Tokens");
  await press(page, "New token");
  await page.getByLabel("Name").fill("night-shift");
  await page.getByLabel("Role").selectOption("operator");
  await confirm(page, "Create");
  await page.goto(await page.getByLabel("Sign-in link").inputValue());
  await sees(page, "night-shift · operator");
  await fleet.api("DELETE", "tokens/night-shift");
  await sees(page, "unknown, expired or revoked");

  await page.goto(fleet.link);
  await goTo(page, "Tokens");
  const row = page.getByRole("row", { name: producerName });
  await press(row, "Revoke");
  await confirm(page, "Revoke");
  await row.waitFor({ state: "detached" });
});

test("every page loads on a phone, with hostile text as text and no sideways overflow", async (t) => {
  const page = await openTab(t, browser, fleet.link, { own: PHONE });
  await press(page, "Menu");
  const menu = await page.locator("aside nav a").evaluateAll((links) => links.map((link) => link.hash));
  assert.equal(menu.length, 17);
  const withHostileText = ["#/dead", "#/review", `#/job?job=${deadJob}`];
  for (const hash of [...menu, "#/record?of=decisions", `#/job?job=${deadJob}`]) {
    await page.goto(new URL(hash, fleet.link).href);
    await page.locator(`aside [aria-current][href="${hash.split("?")[0]}"]`).waitFor({ state: "attached" });
    await page.waitForFunction(() => document.querySelector("h1") && !document.querySelector(".loading"));
    assert.deepEqual(await page.getByRole("alert").allTextContents(), [], hash);
    if (withHostileText.includes(hash)) await sees(page, "<b id=planted>x</b>[U+202E]gnp.exe");
    await assertContained(page);
  }
});

test("the overview shows alerts while the status fails; one is silenced, and one leads to its error", async (t) => {
  const page = await openTab(t, browser, fleet.link, { statuses: [503] });
  await goTo(page, "Find a job");
  await page.route("**/v1/status", (route) =>
    route.fulfill({ status: 503, json: { detail: "Redis is away" } }),
  );
  await goTo(page, "Overview");
  await sees(page.getByRole("alert"), "Redis is away");
  const alert = page.getByRole("listitem").filter({ hasText: "dead_letters" });
  await press(alert, "Silence");
  await confirm(page, "Silence");
  await sees(alert, "Silenced");
  const { silences } = await fleet.api("GET", "alerts");
  assert.deepEqual(
    silences.map(({ name, queue }) => [name, queue]),
    [["dead_letters", "moderation"]],
  );
  await goTo(page, "Alerts");
  await press(page, "Lift");
  await sees(page, "Nothing is silenced");
  await page.getByRole("link", { name: "See the error" }).click();
  await sees(page.locator(".timeline"), "HTTP 400");
});

test("a held breaker raises an alert whose own button mends it, and both are recorded", async (t) => {
  const page = await openTab(t, browser, fleet.link);
  await goTo(page, "Breakers");
  await press(page.getByRole("group", { name: "The breaker of main" }), "Hold closed");
  await page.getByLabel("Why").fill("a drill");
  await confirm(page, "Hold closed");
  await goTo(page, "Overview");
  await press(page, "Return to automatic");
  await confirm(page, "Return to automatic");
  assert.equal((await fleet.api("GET", "settings")).live["providers.main.breaker.force"], undefined);
  await goTo(page, "Record");
  await sees(page, "a drill");
});

test("switches, plans and settings change the fleet, and a refused change keeps what was typed", async (t) => {
  const page = await openTab(t, browser, fleet.link, { statuses: [409] });
  await goTo(page, "Switches");
  await page.getByRole("switch", { name: "Quick retries" }).click();
  await confirm(page, "Switch off");
  await press(page, "Apply");
  await confirm(page, "Apply");
  const { retries, shed } = await fleet.api("GET", "queues/moderation/switches");
  assert.deepEqual({ retries, shed }, { retries: false, shed: true });

  await goTo(page, "Live settings");
  await press(page, "Change a setting");
  await page.getByLabel("Setting", { exact: true }).fill("providers.main.rate");
  await page.getByLabel("Value").fill("fast");
  await press(page, "Apply");
  await page.getByRole("dialog").getByRole("alert").waitFor();
  await page.getByLabel("Value").fill("50/s");
  await confirm(page, "Apply");
  await page.getByRole("cell", { name: '"50/s"', exact: true }).waitFor();
  await press(page, "Roll back to the file");
  await confirm(page, "Roll back");
  await sees(page, "Nothing is changed live");
});

test("live updates keep focus and selection, and stop while the tab is hidden", async (t) => {
  const page = await openTab(t, browser, fleet.link, { own: {} });
  await page.clock.install();
  await page.reload();
  await goTo(page, "Queues");
  const row = page.getByRole("row", { name: "captions" });
  await row.getByRole("link", { name: "captions" }).focus();
  await row.getByText("Full service").evaluate((badge) => getSelection().selectAllChildren(badge));
  await fleet.enqueue("dead", { kind: "caption", payload: "planted" }, "captions");
  await page.clock.fastForward(3000);
  await row.locator("[data-name=Dead]").getByText("1").waitFor();
  const kept = await page.evaluate(() => [document.activeElement.textContent, `${getSelection()}`]);
  assert.deepEqual(kept, ["captions", "Full service"]);

  const setHidden = (value) =>
    page.evaluate((hidden) => {
      Object.defineProperty(document, "hidden", { value: hidden, configurable: true });
      document.dispatchEvent(new Event("visibilitychange"));
    }, value);
  await setHidden(true);
  await page.evaluate(() => {
    const real = fetch;
    Object.assign(window, { fetches: 0, fetch: (...args) => (window.fetches++, real(...args)) });
  });
  await page.clock.runFor(12_000);
  assert.equal(await page.evaluate(() => window.fetches), 0);
  await setHidden(false);
  assert.ok(await page.evaluate(() => window.fetches));
});

test("erasure asks first, and reports what it removed", async (t) => {
  await fleet.enqueue("dead", { payload: { text: "planted by one person" }, subject: "user-7" });
  const page = await openTab(t, browser, fleet.link);
  await goTo(page, "Erasure");
  await page.getByLabel("Subject or key").fill("user-7");
  await press(page, "Erase…");
  await confirm(page, "Erase");
  assert.equal(await page.locator("dt:text('Parked jobs') + dd").textContent(), "1");
  assert.ok((await fleet.api("GET", "dead")).items.every(({ subject }) => subject !== "user-7"));
});
