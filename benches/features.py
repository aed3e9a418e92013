#!/usr/bin/env python3
"""What gradients, points per item, determinism, crowding and more points cost, and the FFT beside cuFFT."""
import argparse
import functools
import importlib
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

import cases
import ours
import peers

CASES = {case.name: case for case in cases.GPU}
MULTI_COIL = ["mri2d-coils", "mri2d-train", "mri2d-spiral", "mri3d-radial"]
FFT_SHAPES = [(128, 320, 320), (128, 256, 256), (16, 1024, 1024), (8, 128, 128, 128), (4, 192, 192, 192)]

Row = tuple[str, float, float]  # label, milliseconds, and those of what it is compared with
Run = Callable[..., ours.Result]


def with_new_points(times: dict[str, float]) -> float:
    return times["points_ms"] + times["execute_ms"]


def backward(run: Run) -> Iterator[Row]:
    """The backward pass for values and points, against the forward pass."""
    for name in MULTI_COIL:
        case = CASES[name]
        for kind in (1, 2):
            inputs = cases.make_inputs(case, kind, 1)
            inputs["cotangent"] = cases.make_inputs(case, 3 - kind, 1)["values"]
            times = run(inputs, ours.flags(case, kind)).times
            yield f"{name} t{kind}", times["backward_ms"], times["execute_ms"]


def per_item(run: Run) -> Iterator[Row]:
    """8 items of 16 coils, each with its own rotation of the trajectory, against a shared one."""
    case = CASES["mri2d-train"]
    for kind in (1, 2):
        inputs = cases.make_inputs(case, kind, 1)
        inputs["values"] = inputs["values"].reshape(8, 16, *inputs["values"].shape[1:])
        shared = run(inputs, ours.flags(case, kind)).times["execute_ms"]
        turned = (inputs["points"] @ [1, 1j]) * np.exp(1j * np.arange(8))[:, None]
        inputs["points"] = np.stack([turned.real, turned.imag], -1).astype(np.float32)
        yield f"{case.name} t{kind}", run(inputs, ours.flags(case, kind)).times["execute_ms"], shared


def deterministic(run: Run) -> Iterator[Row]:
    """Against the default. Type 2 runs the same kernels either way."""
    for name in [*MULTI_COIL, "cluster2d", "cluster3d", "type3-2d", "uniform3d", "uniform3d-f64"]:
        case = CASES[name]
        kind = case.types[0]
        inputs = cases.make_inputs(case, kind, 1)
        first, second = (run(inputs, ours.flags(case, kind) + extra) for extra in (["--deterministic"], []))
        yield f"{name} t{kind}", first.times["execute_ms"], second.times["execute_ms"]


def crowding(run: Run) -> Iterator[Row]:
    """A million points in one spot, against as many spread evenly."""
    case = replace(CASES["uniform2d"], points=1_000_000)
    for kind in (1, 2):
        inputs = cases.make_inputs(case, kind, 1)
        even = run(inputs, ours.flags(case, kind)).times
        inputs["points"][:] = 0.7
        crowded = run(inputs, ours.flags(case, kind)).times
        yield f"t{kind} with new points", with_new_points(crowded), with_new_points(even)


def growth(run: Run) -> Iterator[Row]:
    """Ten million points, against one million."""
    for name in ["uniform2d", "cluster3d"]:
        many, few = (replace(CASES[name], points=count) for count in (10_000_000, 1_000_000))
        times = [with_new_points(run(cases.make_inputs(case, 1, 1), ours.flags(case, 1)).times) for case in (many, few)]
        yield f"{name} t1, new points", times[0], times[1]


def fft(run: Run) -> Iterator[Row]:
    """Over all axes but the first, against cuFFT through CuPy."""
    cupy = importlib.import_module("cupy")
    for shape in FFT_SHAPES:
        values = np.random.default_rng(1).standard_normal((*shape, 2), np.float32).view(np.complex64)[..., 0]
        axes = tuple(range(1, len(shape)))
        result = run({"values": values}, ["--type=fft", "--axes=" + ",".join(map(str, axes))])
        peer = functools.partial(cupy.fft.fftn, cupy.asarray(values), axes=axes)
        expected = peer().get()
        if np.linalg.norm(result.output - expected) > 1e-6 * np.linalg.norm(expected):
            raise SystemExit(f"the FFT of {shape} disagrees with cuFFT")
        yield str(shape), result.times["execute_ms"], peers.median_ms(peer, cupy.cuda.runtime.deviceSynchronize)


def main() -> None:
    groups = {group.__name__: group for group in (backward, per_item, deterministic, crowding, growth, fft)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ours", required=True, help="path of the built `transform` example")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--only", nargs="+", choices=groups, default=list(groups))
    args = parser.parse_args()
    run = functools.partial(ours.run, [args.ours, f"--device={args.device}"])
    for name in args.only:
        print(groups[name].__doc__)
        for label, measured, baseline in groups[name](run):
            print(f"  {label:24} {measured:8.3f} ms against {baseline:8.3f}: {measured / baseline:5.2f}x", flush=True)


if __name__ == "__main__":
    main()
