#!/usr/bin/env python3
"""Types 1 and 2 beside the best peer, on shapes drawn at random, so that none can be tuned to."""
import argparse
import importlib
import statistics

import numpy as np

import cases
import peers
import score


def draw(rng: np.random.Generator, index: int, scale: float) -> cases.Case:
    """Cycles through the kinds of shape; `scale` is about the most values in a batch."""
    def between(low: float, high: float) -> int:
        return int(np.exp(rng.uniform(np.log(low), np.log(high))))

    def prime(least: int) -> int:
        return next(n for n in range(least, 2 * least) if all(n % d for d in range(2, int(n**0.5) + 1)))

    kinds = {
        "many-1d": (between(32, 512),),
        "long-1d": (between(1e4, scale / 4),),
        "oblong-2d": (between(16, 200), between(300, 3000)),
        "prime-2d": (prime(between(50, 900)), prime(between(50, 900))),
        "slab-3d": tuple(rng.permutation([between(2, 12), between(64, 300), between(64, 300)]).tolist()),
        "odd-3d": tuple(between(12, 70) * 2 + 1 for _ in range(3)),
    }
    name, shape = list(kinds.items())[index % len(kinds)]
    modes = int(np.prod(shape))
    points = int(np.clip(modes * 10 ** rng.uniform(-2.5, 1.5), 16, scale))
    batch = between(1000, 8000) if name == "many-1d" else between(1, 32)
    batch = int(np.clip(scale // max(modes, points), 1, batch))
    digits = int(rng.integers(2, 13))
    layout = str(rng.choice(["uniform", "cluster"]))
    return cases.Case(name, shape, layout, points, batch, "f32" if digits <= 4 else "f64", 10.0**-digits)


def draws(count: int, seed: int, gpu: bool) -> list[tuple[cases.Case, int]]:
    """Cases, each with a type."""
    rng = np.random.default_rng(seed)
    return [(draw(rng, index, 8e6 if gpu else 1e6), int(rng.integers(1, 3))) for index in range(count)]


def describe(case: cases.Case) -> str:
    return f"{case.name:9} {case.shape!s:16} {case.points:8} {case.layout:7} x{case.batch:<4} {case.error:.0e}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ours", required=True, help="path of the built `transform` example")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--framework", default="burn")
    parser.add_argument("--draws", type=int, default=24)
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    gpu = args.device != "cpu"
    ratios = []
    for case, kind in draws(args.draws, args.seed, gpu):
        inputs = cases.make_inputs(case, kind, args.seed)
        judge = cases.DirectSum(case, kind, inputs, importlib.import_module("cupy") if gpu else np, samples=64)
        peer = peers.best(peers.timings(gpu, case, kind, inputs, judge), case, lambda t: t.execute_ms)
        timed = score.time_ours(args, case, kind, inputs, judge)
        ratios.append(peer.execute_ms / timed.execute_ms)
        print(f"t{kind} {describe(case)} "
              f"peer {peer.execute_ms:8.3f} ours {timed.execute_ms:7.3f} ms err {timed.error:.1e} {ratios[-1]:6.2f}x",
              flush=True)
    print(f"geomean {statistics.geometric_mean(ratios):.2f}x, worst {min(ratios):.2f}x")


if __name__ == "__main__":
    main()
