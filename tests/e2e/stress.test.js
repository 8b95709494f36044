// Interruptions, crashes, large files and long use.

import assert from "node:assert/strict";
import { rmSync, truncateSync, writeFileSync } from "node:fs";
import { after } from "node:test";

import { model, suite } from "./harness.js";

const test = suite();

const MEGABYTE = 1e6;

/**
 * Waits for the progress box to show this text.
 * @param {import("./harness.js").Visitor} user
 * @param {string | RegExp} text
 */
function progress(user, text) {
  return user.page.getByRole("complementary", { name: "Progress" }).getByText(text).waitFor({ state: "attached" });
}

test("a second file dropped during analysis wins", async (user) => {
  await user.pick("deep.onnx");
  await progress(user, "Opening");
  await user.drop("convnet.onnx");
  await user.title.getByText("convnet.onnx").waitFor();
  await user.settle();
  assert.equal((await user.report()).model.name, "convnet.onnx");
});

test("cancelling an analysis keeps the model on screen, with its settings", async (user) => {
  await user.open("convnet.onnx");
  await user.setDimension("batch", 3);
  await user.settle();
  await user.pick("deep.onnx");
  await user.button("Cancel").dispatchEvent("click");
  await user.settle();
  const report = await user.report();
  assert.deepEqual([report.model.name, report.dimensions[0].value], ["convnet.onnx", 3]);
});

test("a GPU run can be cancelled, and another interrupted by a second file", async (user) => {
  await user.open("slow.onnx");
  await user.button("Run on GPU").click();
  await user.page.locator("progress[value]").waitFor();
  await user.button("Cancel").click();
  await user.page.locator("body:is([data-state=analyzed], [data-state=measured])").waitFor();

  await user.button("Run on GPU").click();
  await user.page.locator("progress[value]").waitFor();
  await user.drop("convnet.onnx");
  await user.title.getByText("convnet.onnx").waitFor();
  await user.settle();
  assert.deepEqual((await user.report()).kernels, []);
  await user.button("Run on GPU").click();
  await user.settle("measured");
});

test("a worker that crashes is replaced, with a message", async (user) => {
  await user.open("convnet.onnx");
  const [engine] = user.page.workers();
  await engine.evaluate(() => {
    self.onmessage = () => {
      throw new Error("broken on purpose");
    };
  });
  await user.setDimension("batch", 2);
  await user.settle("error");
  assert.match(await user.error.innerText(), /worker crashed.*broken on purpose/);
  assert.equal(await user.page.getByRole("spinbutton", { name: "batch" }).inputValue(), "1");

  await user.setDimension("batch", 3);
  await user.settle();
  assert.equal((await user.report()).dimensions[0].value, 3);
});

test("after the site is updated, an old page asks for a reload and takes no new worker", async (user) => {
  const [engine] = user.page.workers();
  const script = await user.page.locator("script[src]").getAttribute("src");
  const folder = /app-[0-9a-f]{16}/.exec(script ?? "")?.[0];
  assert.ok(folder && engine.url().includes(folder));

  await user.page.context().route(`**/${folder}/*`, (route) => route.fulfill({ status: 404 }));
  await user.pick("deep.onnx");
  await user.pick("convnet.onnx");
  await user.settle("error");
  assert.match(await user.error.innerText(), /may have been updated.*reload/);
});

test("a graph past the node limit is refused while it is read, and the page stays usable", async (user) => {
  await user.open("convnet.onnx");
  const engines = user.page.workers();
  await user.pick("too-many-nodes.onnx");
  await user.settle("error");
  assert.match(await user.error.innerText(), /browser's limit of 250000 nodes.*command line/);
  // Analysing it would take several times this much.
  const [, engine] = await user.memory();
  assert.ok(engine < 200 * MEGABYTE, `${engine} bytes`);

  await user.setDimension("batch", 2);
  await user.settle();
  const report = await user.report();
  assert.deepEqual([report.model.name, report.dimensions[0].value], ["convnet.onnx", 2]);
  assert.ok(user.page.workers()[0] === engines[0], "the engine was replaced");
});

test("3 GB of weights are analysed in under 200 MB", async (user) => {
  after(() => rmSync(model("large.bin")));
  writeFileSync(model("large.bin"), "A sparse file that does not hold only zeros.");
  truncateSync(model("large.bin"), 3 * 2 ** 30);
  await user.open("large.onnx", "large.bin");
  const report = await user.report();
  assert.ok(report.cost.parameter_bytes > 3e9 && !report.model.weights_absent);
  const total = (await user.memory()).reduce((sum, bytes) => sum + bytes);
  assert.ok(total < 200 * MEGABYTE, `${total} bytes`);
});

test("fifty models in turn do not make memory grow", async (user) => {
  const session = await user.page.context().newCDPSession(user.page);
  /** @param {number} count */
  const usageAfter = async (count) => {
    for (let at = 0; at < count; at++) {
      await user.open(at % 2 ? "slow.onnx" : "wider.onnx");
      await user.tab(["Graph", "Cost", "Optimizer", "Backends", "Memory"][at % 5]);
    }
    await user.settle();
    await session.send("HeapProfiler.collectGarbage");
    const wasm = (await user.memory()).reduce((sum, bytes) => sum + bytes);
    return { wasm, heap: (await session.send("Runtime.getHeapUsage")).usedSize, ...(await session.send("Memory.getDOMCounters")) };
  };
  const early = await usageAfter(20);
  const late = await usageAfter(30);
  const usage = JSON.stringify({ early, late });
  assert.ok(late.wasm - early.wasm < 3 * MEGABYTE, usage);
  assert.ok(late.heap - early.heap < 3 * MEGABYTE, usage);
  assert.ok(late.nodes < early.nodes * 1.2 && late.jsEventListeners < early.jsEventListeners * 1.2, usage);
});
