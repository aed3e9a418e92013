#!/usr/bin/env python3
"""The device memory of the 3D cases beside cuFINUFFT's at its defaults, and the first call of a process."""
import argparse
import importlib
import multiprocessing
import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial

import cases
import ours
import peers

CASES = {case.name: case for case in cases.GPU}


def peak_megabytes(work: Callable[[], object]) -> float:
    """The most that the whole device has in use during `work`, beyond what it had before."""
    nvml = importlib.import_module("pynvml")
    nvml.nvmlInit()
    device, done = nvml.nvmlDeviceGetHandleByIndex(0), threading.Event()
    used = [nvml.nvmlDeviceGetMemoryInfo(device).used]

    def watch() -> None:
        while not done.wait(0.002):
            used.append(nvml.nvmlDeviceGetMemoryInfo(device).used)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        work()
    finally:
        done.set()
        watcher.join()
    return (max(used) - used[0]) / 1e6


def run_peer_here(case: cases.Case, inputs: dict) -> None:
    cupy, library = map(importlib.import_module, ["cupy", "cufinufft"])
    data = {name: cupy.asarray(array) for name, array in inputs.items()}
    set_points, execute = peers.finufft_runner(library, cupy, case, 1, data, case.error)
    set_points()
    peers.median_ms(execute, cupy.cuda.runtime.deviceSynchronize)


def run_peer(case: cases.Case, inputs: dict) -> None:
    """In a process of its own, like ours, since its pool keeps the memory of earlier plans."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        process.submit(run_peer_here, case, inputs).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ours", required=True, help="path of the built `transform` example")
    command = [parser.parse_args().ours, "--device=cuda"]

    def run_ours(case: cases.Case, inputs: dict) -> None:
        ours.run(command, inputs, ours.flags(case, 1), timed=False)

    os.environ["CUDA_CACHE_DISABLE"] = "1"
    print("A whole process that does one type 1 with the driver's cache off, in seconds")
    for name in ["mri2d-coils", "uniform3d", "uniform3d-f64"]:
        case = replace(CASES[name], shape=tuple(min(size, 320 if "2d" in name else 64) for size in CASES[name].shape), points=81920)
        inputs, start = cases.make_inputs(case, 1, 1), time.perf_counter()
        run_ours(case, inputs)
        print(f"  {case.shape!s:14} {case.dtype} {time.perf_counter() - start:5.2f}", flush=True)

    del os.environ["CUDA_CACHE_DISABLE"]
    print("Megabytes for a type 1 with its inputs and output, beyond those of a tiny one")

    def peaks(name: str) -> list[float]:
        inputs = cases.make_inputs(CASES[name], 1, 1)
        return [peak_megabytes(partial(run, CASES[name], inputs)) for run in (run_ours, run_peer)]

    tiny = peaks("mri2d-small")
    for name in ["mri3d-radial", "uniform3d", "uniform3d-f64", "cluster3d"]:
        own, theirs = (peak - context for peak, context in zip(peaks(name), tiny))
        print(f"  {name:14} ours {own:6.0f} cuFINUFFT {theirs:6.0f}", flush=True)


if __name__ == "__main__":
    main()
