// Code that a first report does not need is fetched when it is first used.

import assert from "node:assert/strict";

import { figures, suite } from "./harness.js";

const test = suite();

/** @typedef {import("./harness.js").Visitor} Visitor */

/**
 * The WebAssembly modules that the server has been asked for.
 * @param {Visitor} user
 */
function modulesFetched(user) {
  const names = user.requests().map((path) => /(\w+)_bg\.wasm$/.exec(path)?.[1]);
  return [...new Set(names.filter(Boolean))].sort();
}

test("reports, what if, links and JSON need only the page and the engine", async (user) => {
  await user.open("convnet.onnx");
  await user.setDimension("batch", 2);
  for (const tab of ["Cost", "Optimizer", "Backends", "Memory", "GPU", "Sweep"]) {
    await user.tab(tab);
    await user.settle();
  }
  await user.report();
  await user.link();
  assert.deepEqual(modulesFetched(user), ["engine", "page"]);

  await user.tab("Graph");
  await user.page.locator("canvas[data-drawn]").waitFor();
  assert.deepEqual(modulesFetched(user), ["engine", "page", "presenter"]);
});

for (const [tab, action] of [
  ["Optimizer", "Verify"],
  ["Optimizer", "Download optimized model"],
  ["GPU", "Run on GPU"],
]) {
  test(`"${action}" fetches the executor, which ends with its job`, async (user) => {
    await user.open("convnet.onnx");
    await user.tab(tab);
    const ended = user.page.waitForEvent("worker").then((executor) => executor.waitForEvent("close"));
    await user.button(action).click();
    await user.settle(tab === "GPU" ? "measured" : "analyzed");
    assert.deepEqual(modulesFetched(user), ["engine", "executor", "page"]);
    await ended;
  });
}

test("a fetch that fails is reported, loses nothing, and can be tried again", async (user) => {
  await user.open("convnet.onnx");
  await user.setDimension("batch", 3);
  await user.tab("Optimizer");
  const before = await user.report();

  const context = user.page.context();
  for (const file of ["start-worker.js", "executor.js", "executor_bg.wasm"]) {
    for (const isOffline of [true, false]) {
      await context.route(`**/${file}`, (route) => (isOffline ? route.abort() : route.fulfill({ status: 404 })));
      await user.button("Verify").click();
      await user.settle("error");
      assert.match(await user.error.innerText(), /could not be loaded.*try again.*reload/, file);
      assert.deepEqual(figures(await user.report()), figures(before));
      await context.unrouteAll();
    }
  }
  await user.button("Verify").click();
  await user.panel.getByText("gives the same outputs").waitFor();
});

test("a fetch that hangs can be cancelled", async (user) => {
  await user.open("convnet.onnx");
  const asked = new Promise((resolve) => user.page.context().route("**/executor_bg.wasm", resolve));
  await user.button("Run on GPU").click();
  await asked;
  await user.button("Cancel").click();
  await user.settle();

  await user.page.context().unrouteAll({ behavior: "ignoreErrors" });
  await user.button("Run on GPU").click();
  await user.settle("measured");
});

test("an executor that crashes gets a message, and the next one works", async (user) => {
  await user.open("slow.onnx");
  const started = user.page.waitForEvent("worker");
  await user.button("Run on GPU").click();
  await user.page.locator("progress[value]").waitFor();
  await (await started).evaluate(() => reportError(new Error("broken on purpose")));
  await user.settle("error");
  assert.match(await user.error.innerText(), /worker crashed.*broken on purpose/);

  await user.tab("Optimizer");
  await user.button("Verify").click();
  await user.panel.getByText("gives the same outputs").waitFor();
});
