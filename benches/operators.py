#!/usr/bin/env python3
"""The normal operator, the CG layer and a whole training step, beside PyTorch with cuFINUFFT and with torchkbnufft."""
import argparse
import functools
import json
import subprocess
import tempfile
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from safetensors.numpy import load_file
from torch import Tensor

import cases
import ours
import peers
import torch_peers
from torch_peers import Peer, Scan

CASES = {case.name: case for case in cases.GPU}
MULTI_COIL = ["mri2d-coils", "mri2d-train", "mri2d-spiral"]
ITERATIONS, REGULARISER = 10, 0.05
ROUTES = {"ours": [], "ours, pair": ["--route=pair"], "ours, Toeplitz": ["--route=toeplitz"]}


@dataclass
class Bench:
    args: argparse.Namespace

    def __post_init__(self) -> None:
        self.gpu = self.args.device != "cpu"
        self.items, self.coils, self.channels = (8, 16, 32) if self.gpu else (2, 4, 8)

    def case(self, name: str) -> cases.Case:
        """On the CPU, a small one that only shows that everything runs."""
        case = CASES[name]
        return case if self.gpu else replace(case, shape=(32, 32), points=4096, batch=8)

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.tensor(array, device="cuda" if self.gpu else "cpu")

    def time(self, work: Callable[[], object]) -> float:
        work()
        return peers.median_ms(work, torch.cuda.synchronize if self.gpu else lambda: None)

    def scan(self, inputs: dict[str, np.ndarray]) -> Scan:
        maps = self.tensor(inputs["maps"]) if "maps" in inputs else None
        vectors = len(inputs["values"]) * (1 if maps is None else maps.shape[1])
        return Scan(self.tensor(inputs["points"]), self.tensor(inputs["weights"]), maps, inputs["values"].shape[1:], vectors)

    def peers(self, scan: Scan, image: Tensor, tolerance: float) -> list[Peer]:
        """cuFINUFFT at its fastest setting that meets the tolerance, and torchkbnufft at its defaults."""
        exact, best = torch_peers.exact(scan)(image), None
        for peer in torch_peers.finufft_pairs(scan, tolerance):
            try:
                rank = (max(error(peer.normal(image), exact), tolerance), self.time(functools.partial(peer.normal, image)))
            except RuntimeError:  # the peer refuses this setting
                continue
            if best is None or rank < best[0]:
                best = rank, peer
        assert best is not None, "no setting of cuFINUFFT ran"
        return [best[1], torch_peers.kb_toeplitz(scan)]

    def transform(self, inputs: dict[str, np.ndarray], case: cases.Case, *flags: str) -> tuple[Tensor, dict[str, float]]:
        result = ours.run([self.args.ours, f"--device={self.args.device}"], inputs, [f"--tolerance={case.error}", *flags])
        return self.tensor(result.output)[:, None], result.times


def error(found: Tensor, exact: Tensor) -> float:
    return float(torch.linalg.norm(found.detach() - exact) / torch.linalg.norm(exact))


def make_inputs(case: cases.Case, items: int, coils: int | None) -> dict[str, np.ndarray]:
    """Random images, with ramp weights that give the normal operator a diagonal of 1, and smooth maps."""
    inputs = cases.make_inputs(replace(case, batch=items), 2, 1)
    ramp = np.hypot(*inputs["points"].T) + 0.01
    inputs["weights"] = ramp / ramp.sum()
    if coils:
        rows, columns = np.meshgrid(*(np.linspace(-1, 1, size) for size in case.shape), indexing="ij")
        maps = 1 / (rows + 1j * columns - 1.6 * np.exp(2j * np.pi * np.arange(coils) / coils)[:, None, None])
        inputs["maps"] = (maps / np.linalg.norm(maps, axis=0))[None].astype(np.complex64)
    return inputs


def report(title: str, rows: dict[str, tuple[float, float]]) -> None:
    """Each row is milliseconds and an error."""
    print(title)
    for label, (milliseconds, miss) in rows.items():
        print(f"  {milliseconds:9.3f} ms {milliseconds / rows['ours'][0]:6.2f}x ours, error {miss:.1e}  {label}", flush=True)


def normal(bench: Bench) -> None:
    """The normal operator on a stack of images, and on one image with as many coil maps."""
    for case in map(bench.case, MULTI_COIL):
        for items, coils in [(case.batch, None), (1, case.batch)]:
            inputs = make_inputs(case, items, coils)
            scan, image, rows = bench.scan(inputs), bench.tensor(inputs["values"])[:, None], {}
            exact = torch_peers.exact(scan)(image)
            for label, flags in ROUTES.items():
                output, times = bench.transform(inputs, case, "--type=normal", *flags)
                rows[label] = times["execute_ms"], error(output, exact)
            peer = torch_peers.kb_toeplitz(scan)
            rows[peer.label] = bench.time(functools.partial(peer.normal, image)), error(peer.normal(image), exact)
            report(f"{case.name}, {'with' if coils else 'no'} maps", rows)


def layer(bench: Bench) -> None:
    """Ten iterations of CG, forward and backward. The error is that of the output, against the same in f64."""
    case = bench.case("mri2d-train")
    inputs = make_inputs(case, bench.items, bench.coils)
    inputs["cotangent"] = inputs["values"]
    scan, right, rows = bench.scan(inputs), bench.tensor(inputs["values"])[:, None], {}
    regulariser = bench.tensor(np.array([REGULARISER], np.float32))
    exact = torch_peers.conjugate_gradients(torch_peers.exact(scan), regulariser, right.to(torch.complex128), ITERATIONS)
    settings = ["--type=cg", f"--iterations={ITERATIONS}", f"--regulariser={REGULARISER}", "--fixed-points"]
    for label, flags in ROUTES.items():
        output, times = bench.transform(inputs, case, *settings, *flags)
        rows[label] = times["execute_ms"] + times["backward_ms"], error(output, exact)

    def both_ways(peer: Peer) -> Tensor:
        solution = torch_peers.Solve.apply(right.detach().requires_grad_(), regulariser, peer.normal, ITERATIONS)
        solution.backward(right)
        return solution

    for peer in bench.peers(scan, right, case.error):
        rows[peer.label] = bench.time(functools.partial(both_ways, peer)), error(both_ways(peer), exact)
    report(f"{case.shape}, {bench.coils} coils, batch {bench.items}", rows)


def training(bench: Bench) -> None:
    """A step of Adam on five cascades of CG and three convolutions. The error is the outputs' difference from ours."""
    case = bench.case("mri2d-train")
    size = case.shape[0]
    with tempfile.TemporaryDirectory() as folder:
        settings = {"device": bench.args.device, "out": folder, "size": size, "spokes": case.points // (2 * size),
                    "coils": bench.coils, "batch": bench.items, "channels": bench.channels, "cg-iterations": ITERATIONS}
        subprocess.check_output([bench.args.network, "--time", *(f"--{name}={value}" for name, value in settings.items())])
        times = json.loads(Path(folder, "metrics.json").read_text())
        batch, saved = ({name: bench.tensor(array) for name, array in load_file(Path(folder, file)).items()}
                        for file in ("batch.safetensors", "weights.safetensors"))
    maps, kspace, truth, output = (torch.view_as_complex(batch[name]) for name in ("maps", "kspace", "truth", "output"))
    # The example's transform is unitary.
    scan = Scan(batch["points"], batch["density"] / size**2, maps, case.shape, bench.items * bench.coils)
    kspace, truth, output = kspace * size, truth[:, None], output[:, None]

    def time_step(forward: Callable[[dict[str, Tensor]], Tensor]) -> float:
        weights = {name: tensor.clone().requires_grad_() for name, tensor in saved.items()}
        optimizer = torch.optim.Adam(weights.values(), lr=1e-4)

        def step() -> None:
            optimizer.zero_grad()
            torch.view_as_real(forward(weights) - truth).abs().mean().backward()
            optimizer.step()

        return bench.time(step)

    def network(peer: Peer, weights: dict[str, Tensor]) -> Tensor:
        return torch_peers.unrolled(weights, peer.adjoint(kspace), peer.normal, ITERATIONS)

    rows = {"ours": (times["step_ms"], 0.0)}
    for peer in bench.peers(scan, truth, case.error):
        rows[peer.label] = time_step(functools.partial(network, peer)), error(network(peer, saved), output)
    report(f"{case.shape}, {bench.coils} coils, batch {bench.items}, {bench.channels} channels", rows)
    theirs = time_step(lambda weights: torch_peers.unrolled(weights, output.detach().requires_grad_(), None, 0))
    print(f"  convolutions alone: Burn {times['convolutions_ms']:.3f} ms, "
          f"{times['convolutions_ms'] / times['step_ms']:.0%} of our step; PyTorch {theirs:.3f} ms")


def main() -> None:
    groups = {group.__name__: group for group in (normal, layer, training)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ours", help="path of the built `transform` example, for `normal` and `layer`")
    parser.add_argument("--network", help="path of the built `unrolled_recon` example, for `training`")
    parser.add_argument("--device", default="cuda", help="cuda, or cpu for a small run")
    parser.add_argument("--only", nargs="+", choices=groups, default=list(groups))
    args = parser.parse_args()
    for name in args.only:
        if not (args.network if name == "training" else args.ours):
            parser.error(f"`{name}` needs {'--network' if name == 'training' else '--ours'}")
    warnings.simplefilter("ignore")
    for name in args.only:
        print(groups[name].__doc__)
        groups[name](Bench(args))


if __name__ == "__main__":
    main()
