#!/usr/bin/env python3
"""A chart of time against measured error, beside the peer's fastest setting at each tolerance."""
import argparse
import importlib
from dataclasses import replace
from pathlib import Path

import numpy as np

import cases
import peers
import score

TOLERANCES = {"f32": (1e-2, 1e-3, 1e-4, 1e-5), "f64": (1e-3, 1e-6, 1e-9, 1e-12)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ours", required=True, help="path of the built `transform` example")
    parser.add_argument("--chart", required=True, type=Path, help="the picture to write")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--framework", default="burn")
    parser.add_argument("--cases", nargs="+", default=["mri2d-coils", "uniform2d"])
    args = parser.parse_args()
    gpu = args.device != "cpu"
    chosen = [case for case in (cases.GPU if gpu else cases.CPU) if case.name in args.cases]
    pyplot = importlib.import_module("matplotlib.pyplot")
    figure, panels = pyplot.subplots(1, len(chosen), figsize=(4.5 * len(chosen), 3.4), squeeze=False, layout="constrained")
    for case, panel in zip(chosen, panels[0]):
        for kind, style in zip(case.types, ["o-", "s--"]):
            inputs = cases.make_inputs(case, kind, 1)
            judge = cases.DirectSum(case, kind, inputs, importlib.import_module("cupy") if gpu else np)
            steps = [replace(case, error=tolerance) for tolerance in TOLERANCES[case.dtype]]
            curves = {
                "cube-nufft": [score.time_ours(args, step, kind, inputs, judge) for step in steps],
                "cuFINUFFT" if gpu else "ducc or FINUFFT": [
                    peers.best(peers.timings(gpu, step, kind, inputs, judge), step, lambda t: t.execute_ms) for step in steps],
            }
            for colour, (label, timings) in enumerate(curves.items()):
                errors, times = zip(*((timing.error, timing.execute_ms) for timing in timings))
                print(case.name, f"t{kind}", label, *(f"{e:.1e}:{t:.3f}" for e, t in zip(errors, times)), flush=True)
                panel.loglog(errors, times, style, color=f"C{colour}", label=f"{label}, type {kind}")
        panel.set(title=case.name, xlabel="measured error", ylabel="milliseconds")
        panel.invert_xaxis()
        panel.grid(which="both", alpha=0.25)
    figure.legend(*panels[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    figure.savefig(args.chart, dpi=100)


if __name__ == "__main__":
    main()
