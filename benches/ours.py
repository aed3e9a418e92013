"""Runs and times this crate through its `transform` example."""
import json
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


def flags(case: Case, kind: int) -> list[str]:
    shape = ["--shape=" + ",".join(map(str, case.shape))] if kind == 1 else []
    return [f"--type={kind}", f"--tolerance={case.error}", *shape]


def run(command: list[str], inputs: dict[str, np.ndarray], options: list[str]) -> Result:
    """Complex inputs become pairs of reals, and the output is complex again."""
    pairs = {name: array[..., None].view(array.real.dtype) if np.iscomplexobj(array) else array
             for name, array in inputs.items()}
    with tempfile.TemporaryDirectory() as folder:
        source, result = Path(folder, "in.safetensors"), Path(folder, "out.safetensors")
        save_file(pairs, source)
        printed = subprocess.check_output([*command, str(source), str(result), *options, "--time"])
        output = load_file(result)["output"].view(inputs["values"].dtype)[..., 0]
    return Result(output, json.loads(printed.splitlines()[-1]))
