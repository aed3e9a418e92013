#!/usr/bin/env python3
"""The cost model's choice beside the fastest of its next grids and tilings, on the shapes of shapes.py."""
import argparse
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import cases
import ours
import shapes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ours", required=True, help="path of the `transform` example, built with the `tuning` feature")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--draws", type=int, default=12)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--jobs", type=int, default=1, help="how many shapes compile their kernels at a time")
    args = parser.parse_args()
    drawn = [case for case, _ in shapes.draws(args.draws, args.seed, args.device != "cpu")]

    def sweep(case: cases.Case, kind: int) -> np.ndarray:
        inputs, flags = cases.make_inputs(case, kind, args.seed), [*ours.flags(case, kind), "--sweep"]
        return np.array(ours.run([args.ours, f"--device={args.device}"], inputs, flags, timed=False).times["choices_ms"])

    losses = []
    with ThreadPoolExecutor(args.jobs) as pool:
        # One plan serves both types, so it is their sum that the model minimises.
        for case, first, second in zip(drawn, *(pool.map(sweep, drawn, [kind] * len(drawn)) for kind in (1, 2))):
            times = first + second
            losses.append(times[0] / times.min() - 1)
            print(f"{shapes.describe(case)} chosen {times[0]:7.3f} ms, {losses[-1]:4.0%} over choice "
                  f"{times.argmin() + 1} of {len(times)}", flush=True)
    print(f"mean {np.mean(losses):.0%}, worst {max(losses):.0%}")


if __name__ == "__main__":
    main()
