"""Runs and times this crate through its `transform` example."""
import json
import os
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

from cases import Case


@dataclass
class Result:
    output: np.ndarray
    times: dict[str, float]
    gradient: np.ndarray | None  # by the values, given a cotangent


def flags(case: Case, kind: int) -> list[str]:
    shape = ["--shape=" + ",".join(map(str, case.shape))] if kind == 1 else []
    return [f"--type={kind}", f"--tolerance={case.error}", *shape]


def run(command: list[str], inputs: dict[str, np.ndarray], options: list[str], timed: bool = True) -> Result:
    """Complex inputs become pairs of reals, and results have the dtype of `values`. The CUDA driver's cache starts empty."""
    pairs = {name: array[..., None].view(array.real.dtype) if np.iscomplexobj(array) else array
             for name, array in inputs.items()}
    with tempfile.TemporaryDirectory() as folder:
        source, result = Path(folder, "in.safetensors"), Path(folder, "out.safetensors")
        save_file({name: np.ascontiguousarray(array) for name, array in pairs.items()}, source)
        printed = subprocess.check_output([*command, str(source), str(result), *options, *["--time"] * timed],
                                          env={**os.environ, "CUDA_CACHE_PATH": folder})
        saved = load_file(result)
    if np.iscomplexobj(inputs["values"]):
        saved = {name: saved[name].view(inputs["values"].dtype)[..., 0] for name in {"output", "grad_values"} & set(saved)}
    return Result(saved["output"], json.loads(printed.splitlines()[-1]) if printed else {}, saved.get("grad_values"))
