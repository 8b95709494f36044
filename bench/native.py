"""The benchmarks of the command line: `native.py NAME`. `docs/benchmarks.md` gives the methods."""

import contextlib
import io
import statistics
import subprocess
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
import onnxruntime
from models import TENSORSCOPE, WORK, Model, dim_flags, in_corpus, listed

COST_EXAMPLE = "target/release/examples/cost"
OUTPUT = WORK / "optimized.onnx"
RELEASE = "73adabb"
Timer = Callable[[], float]


class Usage(NamedTuple):
    seconds: float
    peak_bytes: float


class Limited(NamedTuple):
    """An analysis that must finish within these limits."""

    model: str
    flags: list[str]
    seconds: int
    megabytes: int


def run(*command: object) -> Usage:
    timed = [sys.executable, "-IS", str(Path(__file__).with_name("timed.py")), *map(str, command)]
    printed = subprocess.run(timed, check=True, stdout=subprocess.PIPE).stdout
    return Usage(*map(float, printed.split()))


def seconds_of(work: Callable[[], object]) -> float:
    with contextlib.redirect_stdout(io.StringIO()):
        start = time.perf_counter()
        work()
        return time.perf_counter() - start


def interleave(ours: Timer, peer: Timer, rounds: range, budget: float) -> list[tuple[float, float]]:
    """At least `rounds.start` pairs, then more while the budget lasts. The order alternates."""
    pairs: list[tuple[float, float]] = []
    while len(pairs) < rounds.start or (len(pairs) < rounds.stop and sum(map(sum, pairs)) < budget):
        pairs.append((peer(), ours())[::-1] if len(pairs) % 2 else (ours(), peer()))
    return pairs


def row(name: str, pairs: list[tuple[float, float]], remark: str = "") -> tuple[float, float]:
    ours, peer = (statistics.median(side) for side in zip(*pairs))
    print(f"{name:30} {ours * 1e3:10.1f} ms {peer * 1e3:10.1f} ms {ours / peer:8.3f}  {remark}")
    return ours, peer


def verdict(figure: str, target: str, met: bool) -> None:
    print(f"=> {figure}; target: {target}: {'met' if met else 'MISSED'}")


def against(
    peer_name: str, ours: Callable[[Model], float], peer: Callable[[Model], float]
) -> list[tuple[float, float]]:
    """Median times for each model that the peer can handle."""
    print(f"{'':30} {'Tensorscope':>13} {peer_name:>13} {'ratio':>8}")
    medians = []
    for model in listed():
        try:
            pairs = interleave(lambda: ours(model), lambda: peer(model), range(1, 9), 0.6)
            medians.append(row(model["name"], pairs, f"{len(pairs)} rounds"))
        except subprocess.CalledProcessError:
            raise
        except Exception as error:
            print(f"{model['name']:30} {peer_name} fails: {' '.join(repr(error).split())[:70]}")
    return medians


def feeds(model: Model) -> dict[str, np.ndarray]:
    """Ones for integers, which suits masks and indices alike."""
    rng = np.random.default_rng(0)
    return {
        i["name"]: (rng.random if "float" in i["dtype"] else np.ones)(i["shape"]).astype(i["dtype"])
        for i in model["inputs"]
    }


def cost() -> None:
    import onnx_tool

    warnings.filterwarnings("ignore", module="onnx_tool")

    def ours(model: Model) -> float:
        # Each side times itself, so that starting a process counts for neither.
        command = [COST_EXAMPLE, model["path"], *(f"{k}={v}" for k, v in model["dims"].items())]
        return float(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.split()[-2])

    def peer(model: Model) -> float:
        inputs = feeds(model)

        def count() -> None:
            graph = onnx_tool.Model(model["path"]).graph
            graph.graph_reorder_nodes()
            graph.shape_infer(inputs)
            graph.profile()

        return seconds_of(count)

    gains = [theirs / mine for mine, theirs in against("onnx-tool", ours, peer)]
    mean = statistics.geometric_mean(gains)
    figure = f"{mean:.1f} times faster in geometric mean of {len(gains)} models, {min(gains):.1f} at least"
    verdict(figure, "10 times", mean >= 10)


def export(model: Model) -> float:
    return run(
        TENSORSCOPE, "optimize", model["path"], "-o", OUTPUT, *dim_flags(model["dims"])
    ).seconds


def optimize() -> None:
    import onnxsim

    def peer(model: Model) -> float:
        shapes = {i["name"]: i["shape"] for i in model["inputs"]}
        return seconds_of(
            lambda: onnx.save(
                onnxsim.simplify(model["path"], overwrite_input_shapes=shapes)[0], OUTPUT
            )
        )

    ours, theirs = map(sum, zip(*against("onnxsim", export, peer)))
    verdict(
        f"{ours:.1f} s against {theirs:.1f} s, or {ours / theirs:.3f}", "0.5", ours <= theirs / 2
    )


def exported() -> None:
    def timer(path: object, model: Model, inputs: dict[str, np.ndarray]) -> Timer:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 3
        # The runtime picks other kernels once sizes are fixed, so both sides must know the same.
        for name, size in model["dims"].items():
            options.add_free_dimension_override_by_name(name, size)
        onnxruntime.set_seed(0)
        session = onnxruntime.InferenceSession(str(path), options, ["CPUExecutionProvider"])
        session.run(None, inputs)
        return lambda: seconds_of(lambda: session.run(None, inputs))

    print(f"{'':30} {'exported':>13} {'original':>13} {'ratio':>8}")
    slower, ratios = [], []
    dynamic = [m | {"name": m["name"] + ", dynamic", "dims": {}} for m in listed() if m["dims"]]
    for model in listed() + dynamic:
        export(model)
        inputs = feeds(model)
        timers = timer(OUTPUT, model, inputs), timer(model["path"], model, inputs)
        pairs = interleave(*timers, range(9, 41), 2.0)
        low, ratio, high = statistics.quantiles([ours / peer for ours, peer in pairs], n=4)
        row(model["name"], pairs, f"quartiles {low:.3f} to {high:.3f}")
        ratios.append(ratio)
        if low > 1.03:
            slower.append(model["name"])
    figure = f"{statistics.geometric_mean(ratios):.3f} in geometric mean; slower: {', '.join(slower) or 'none'}"
    verdict(figure, "none slower by over 3% in three rounds of four", not slower)


def growth() -> None:
    print(f"{'':18} {'10,000 nodes':>22} {'100,000 nodes':>22} {'time':>7} {'memory':>7}")
    commands: dict[str, tuple[list[object], list[object]]] = {
        "cost": ([COST_EXAMPLE], []),
        "analyze": ([TENSORSCOPE, "analyze"], ["--json"]),
        "optimize": ([TENSORSCOPE, "optimize"], ["-o", OUTPUT]),
    }
    for command, (before, after) in commands.items():
        worst = 0.0
        for shape in ("chain", "wide"):
            paths = [WORK / f"{shape}-{nodes}.onnx" for nodes in (10_000, 100_000)]
            rounds = [[run(*before, path, *after) for path in paths] for _ in range(5)]
            small, large = (Usage(*map(statistics.median, zip(*size))) for size in zip(*rounds))
            ratios = [more / less for more, less in zip(large, small)]
            cells = [
                f"{u.seconds * 1e3:9.0f} ms {u.peak_bytes / 1e6:6.0f} MB" for u in (small, large)
            ]
            print(f"{command + ', ' + shape:18}", *cells, *(f"{ratio:7.1f}" for ratio in ratios))
            worst = max(worst, *ratios)
        target = 13 if command == "cost" else 12
        verdict(f"at most {worst:.1f} times the time or memory", f"{target} times", worst <= target)


def limits() -> None:
    budget = ["--max-memory=8GiB"]
    steps = ["--dim=sequence_length=100000"]
    cases = [
        Limited("lstm_ts", steps, seconds=2, megabytes=500),
        Limited("lstm_ts", budget, seconds=2, megabytes=500),
        Limited("lstm_ts", steps + budget, seconds=2, megabytes=500),
        Limited("fn6_10", [], seconds=120, megabytes=3500),
        Limited("dims500", budget, seconds=10, megabytes=1000),
    ]
    for case in cases:
        script = f'ulimit -t {case.seconds}; ulimit -v {case.megabytes * 10**6 // 1024}; exec "$@"'
        command = [TENSORSCOPE, "analyze", in_corpus(case.model), "--json", *case.flags]
        name = " ".join([case.model, *case.flags])
        target = f"{case.seconds} s of CPU and {case.megabytes} MB of address space"
        try:
            usage = run("/bin/sh", "-c", script, "sh", *command)
        except subprocess.CalledProcessError as error:
            verdict(f"{name}: exit status {error.returncode}", target, False)
        else:
            verdict(f"{name}: {usage.seconds:.2f} s, {usage.peak_bytes / 1e6:.0f} MB", target, True)


def released_binary() -> Path:
    """The command as it was at `RELEASE`, built once from this repository's history."""
    folder = WORK / f"release-{RELEASE}"
    if not (folder / TENSORSCOPE).exists():
        folder.mkdir(exist_ok=True)
        archive = subprocess.run(["git", "archive", RELEASE], check=True, stdout=subprocess.PIPE)
        subprocess.run(["tar", "-x"], input=archive.stdout, cwd=folder, check=True)
        build = ["cargo", "build", "--release", "--locked", "-p", "tensorscope"]
        subprocess.run([*build, "--target-dir", "target"], cwd=folder, check=True)
    return folder / TENSORSCOPE


def release() -> None:
    path = in_corpus("smollm2_optimum")

    def timer(binary: object) -> Timer:
        return lambda: run(binary, "analyze", path, "--json").seconds

    pairs = interleave(timer(TENSORSCOPE), timer(released_binary()), range(15, 16), 0)
    print(f"{'':30} {'now':>13} {RELEASE:>13} {'ratio':>8}")
    now, then = row(path.stem, pairs, f"{len(pairs)} rounds")
    verdict(f"{now / then:.2f} of the time", "0.5", now <= then / 2)


def weights() -> None:
    size = (WORK / "heavy.weights").stat().st_size
    seconds, peak = run(TENSORSCOPE, "analyze", WORK / "heavy.onnx", "--json")
    verdict(
        f"{size / 1e9:.1f} GB of weights in {peak / 1e6:.0f} MB and {seconds:.2f} s",
        "200 MB",
        peak < 200e6,
    )


if __name__ == "__main__":
    benchmarks = (cost, optimize, exported, growth, limits, release, weights)
    {benchmark.__name__: benchmark for benchmark in benchmarks}[sys.argv[1]]()
