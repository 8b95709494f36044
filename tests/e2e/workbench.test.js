// Finding things in a report: the overview, the graph, the selection, what if, and comparison.

import assert from "node:assert/strict";

import { readFileSync } from "node:fs";
import { suite } from "./harness.js";

const test = suite();
/** Measured by the command line, which names its adapter differently from any browser. */
const RELEASED_REPORT = new URL("../../crates/cli/tests/cli/released/report-v1.json", import.meta.url);

/** @typedef {import("./harness.js").Visitor} Visitor */

/** @param {Visitor} user */
const inspector = (user) => user.page.getByRole("complementary", { name: "Inspector" });

/**
 * Waits until `act` has changed what the graph view draws.
 * @param {Visitor} user
 * @param {() => Promise<unknown>} act
 */
async function redraws(user, act) {
  const canvas = user.page.getByRole("application");
  const before = await canvas.evaluate((/** @type {HTMLCanvasElement} */ it) => it.toDataURL());
  await act();
  const selector = "canvas[role=application]";
  await user.page.waitForFunction(
    ([selector, before]) => /** @type {HTMLCanvasElement} */ (document.querySelector(selector)).toDataURL() !== before,
    [selector, before],
  );
}

test("the overview answers the four questions, and a finding leads to its nodes", async (user) => {
  await user.open("convnet.onnx");
  for (const question of [/Will it run/, /What is slow/, /Will it fit/, /What should change/]) {
    await user.panel.getByRole("heading", { name: question }).waitFor();
  }
  await user.panel.getByRole("button", { name: /^Show \d+ nodes?/ }).first().click();
  assert.equal(await user.currentTab(), "Graph");
  await inspector(user).getByText(/\/(stem|body|head)\//).first().waitFor();
});

test("the graph can be searched, zoomed, folded, coloured and switched", async (user) => {
  await user.open("convnet.onnx");
  await user.tab("Graph");
  await inspector(user).getByText("11 nodes").waitFor();
  await redraws(user, () => user.button("Fold all").click());
  await redraws(user, () => user.button("Unfold all").click());
  await redraws(user, () => user.button("Zoom in").click());
  await redraws(user, () => user.page.getByRole("application").press("ArrowDown"));
  await redraws(user, () => user.page.getByLabel("Colour by").selectOption({ label: "FLOPs" }));
  await user.page.getByLabel("Find in the graph").fill("Conv_3");
  await inspector(user).getByText("pads").waitFor();
  await user.page.getByLabel("Find in the graph").fill("Identity");
  await user.button("Optimized").click();
  await inspector(user).getByText("The optimizer removed the selected nodes").waitFor();
});

test("one selection spans tables and the graph, and travels in a link", async (user, newVisitor) => {
  await user.open("convnet.onnx");
  await user.tab("Cost");
  await user.panel.getByRole("row", { name: /Conv_3/ }).first().click();
  await user.button("Show in graph").click();
  await inspector(user).getByText("/body/Conv_3").first().waitFor();

  const recipient = await newVisitor();
  await recipient.page.goto(await user.link());
  await inspector(recipient).getByText("/body/Conv_3").first().waitFor();
  await recipient.tab("Cost");
  assert.match(await recipient.panel.getByRole("row", { selected: true }).first().innerText(), /Conv_3/);
});

test("20,000 nodes can be filtered, sorted and found, with few rows in the page", async (user) => {
  await user.open("deep.onnx");
  await user.tab("Cost");
  const table = user.panel.locator("section", { hasText: "20,000 rows" }).getByRole("grid").first();
  const name = await table.getAttribute("aria-label");
  assert.ok((await table.getByRole("row").count()) < 100);
  await user.panel.getByLabel(`Filter ${name}`).fill("Tanh_1999");
  await user.panel.getByText("6 of 20,000").waitFor();
  const filtered = user.panel.getByRole("grid", { name: name ?? "", exact: true });
  const firstRows = new Set();
  for (let turn = 0; turn < 2; turn++) {
    await filtered.getByRole("columnheader").first().getByRole("button").click();
    firstRows.add(await filtered.getByRole("row").nth(1).innerText());
  }
  assert.equal(firstRows.size, 2);

  await user.tab("Graph");
  await inspector(user).getByText("20,000 nodes").waitFor();
  await redraws(user, () => user.page.getByLabel("Find in the graph").fill("MatMul_17776"));
  await inspector(user).getByText("/block177/MatMul_17776").first().waitFor();
});

test("a dimension, a device, a policy and a pass each update the report", async (user) => {
  await user.open("convnet.onnx");
  const settings = user.page.getByRole("region", { name: "Settings" });
  await settings.getByText("assumed").waitFor();
  const [before, overview] = [await user.report(), await user.panel.innerText()];
  assert.equal(before.cost.estimated_time_ns, null);

  await user.setDimension("batch", 32);
  await settings.getByText("assumed").waitFor({ state: "detached" });
  assert.notEqual(await user.panel.innerText(), overview);
  await settings.getByLabel("Estimate time on").selectOption({ index: 1 });
  await user.tab("Memory");
  await user.button("aggressive").click();
  await user.tab("Optimizer");
  await user.panel.getByRole("checkbox", { name: /^Fusion/ }).uncheck();

  const after = await user.report();
  assert.equal(after.cost.total_flops.multiply_adds, 32 * before.cost.total_flops.multiply_adds);
  assert.ok(after.cost.estimated_time_ns > 0);
  assert.notDeepEqual(after.pooling.policy, before.pooling.policy);
  assert.ok(after.compilation.launches_after > before.compilation.launches_after);
});

test("a report that came as changes to the last equals one that came whole", async (user, newVisitor) => {
  await user.open("slow.onnx");
  await user.setDimension("batch", 2);
  await user.page.getByLabel("Estimate time on").selectOption({ index: 1 });
  await user.settle();
  await user.tab("Cost");
  const recipient = await newVisitor();
  await recipient.page.goto(await user.link());
  await recipient.settle();
  assert.equal(await recipient.panel.innerText(), await user.panel.innerText());
});

test("the optimizer's rules are listed, and one can be switched off", async (user) => {
  await user.open("convnet.onnx");
  await user.tab("Optimizer");
  await user.panel.getByText("Single rules").click();
  await user.panel.locator(".rules").getByRole("checkbox").first().uncheck();
  assert.equal((await user.report()).settings.optimization.disabled.length, 1);
});

test("a sweep plots against a dimension", async (user) => {
  await user.open("convnet.onnx");
  await user.tab("Sweep");
  await user.panel.getByRole("row").nth(3).waitFor();
  assert.ok((await user.panel.locator("figure svg", { hasText: "batch" }).count()) >= 2);
});

test("two models are compared node by node", async (user) => {
  await user.open("convnet.onnx");
  await user.tab("Compare");
  await user.button("Pin as baseline").click();
  await user.open("wider.onnx");
  await user.panel.getByRole("heading", { name: /convnet\.onnx.* → wider\.onnx/ }).waitFor();
  assert.match(await user.panel.getByRole("row", { name: /Conv_3/ }).innerText(), /changed/i);
});

test("a report measured elsewhere is compared with a run here", async (user) => {
  await user.pickBytes("saved.json", readFileSync(RELEASED_REPORT));
  await user.settle("measured");
  const elsewhere = (await user.report()).measurement.adapter.name;
  await user.tab("Compare");
  await user.button("Pin as baseline").click();
  await user.button("Run on GPU").click();
  await user.settle("measured");
  const here = (await user.report()).measurement.adapter.name;
  assert.notEqual(here, elsewhere);
  await user.tab("Compare");
  await user.panel.getByRole("heading").filter({ hasText: elsewhere }).filter({ hasText: here }).waitFor();
  assert.match(await user.panel.getByRole("row", { name: /Whole graph/ }).innerText(), /%\s+measured/);
});
