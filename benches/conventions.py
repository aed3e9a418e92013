#!/usr/bin/env python3
"""Checks each mapping of docs/migrating.md against the real library."""
import argparse
import importlib
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

# Unequal, and one of them odd, so that swapped axes and shifted centres show.
SHAPE, COUNT, COILS = (24, 17), 600, 3
Row = tuple[str, np.ndarray, np.ndarray, float]  # label, theirs, ours, and the difference allowed


class Case:
    def __init__(self, args: argparse.Namespace, folder: Path):
        self.args, self.folder, self.rng = args, folder, np.random.default_rng(1)
        self.points = self.rng.uniform(-np.pi, np.pi, (COUNT, 2))
        self.image, self.samples, self.maps = self.random(*SHAPE), self.random(COUNT), self.random(1, COILS, *SHAPE)

    def random(self, *shape: int) -> np.ndarray:
        return self.rng.standard_normal(shape) + 1j * self.rng.standard_normal(shape)

    def run(self, kind: str, values: np.ndarray, *flags: str, **more: np.ndarray) -> dict[str, np.ndarray]:
        """Our transform at this case's points. All results but the gradient by points are complex."""
        inputs = {"points": self.points, "values": values, **more}
        save_file({name: np.stack([a.real, a.imag], -1) if np.iscomplexobj(a) else a for name, a in inputs.items()},
                  self.folder / "in")
        subprocess.check_call([self.args.examples / "transform", self.folder / "in", self.folder / "out", f"--type={kind}", *flags])
        return {name: a if name == "grad_points" else a @ [1, 1j] for name, a in load_file(self.folder / "out").items()}

    def type1(self, *flags: str, shape: tuple[int, int] = SHAPE) -> np.ndarray:
        return self.run("1", self.samples, f"--shape={shape[0]},{shape[1]}", *flags)["output"]

    def type2(self, *flags: str) -> np.ndarray:
        return self.run("2", self.image, *flags)["output"]

    def write_cfl(self, name: str, array: np.ndarray) -> None:
        (self.folder / f"{name}.hdr").write_text("# Dimensions\n" + " ".join(map(str, array.shape)) + "\n")
        array.astype(np.complex64).T.tofile(self.folder / f"{name}.cfl")

    def read_cfl(self, name: str | Path) -> np.ndarray:
        shape = [int(size) for size in (self.folder / f"{name}.hdr").read_text().splitlines()[1].split()]
        return np.fromfile(self.folder / f"{name}.cfl", np.complex64).reshape(shape, order="F").squeeze()

    def bart(self, command: str) -> np.ndarray:
        """Runs a command whose last word is its output."""
        subprocess.check_output(["bart", *command.split()], cwd=self.folder, stderr=subprocess.STDOUT)
        return self.read_cfl(command.split()[-1])


def finufft(case: Case) -> Iterator[Row]:
    library, (x, y) = importlib.import_module("finufft"), case.points.T.copy()
    yield "nufft2d1", library.nufft2d1(x, y, case.samples, SHAPE, eps=1e-12), case.type1(), 1e-9
    yield "nufft2d2", library.nufft2d2(x, y, case.image, eps=1e-12), case.type2(), 1e-9
    theirs = library.nufft2d1(x, y, case.samples, SHAPE, eps=1e-12, isign=-1, modeord=1)
    yield "isign and modeord", theirs, case.type1("--sign=-1", "--order=fft"), 1e-9
    targets = case.rng.uniform(-9, 9, (50, 2))
    theirs = library.nufft2d3(x, y, case.samples, *targets.T.copy(), eps=1e-12)
    yield "nufft2d3", theirs, case.run("3", case.samples, targets=targets)["output"], 1e-9


def jax_finufft(case: Case) -> Iterator[Row]:
    jax, library = importlib.import_module("jax"), importlib.import_module("jax_finufft")
    jax.config.update("jax_enable_x64", True)
    yield "nufft1", library.nufft1(SHAPE, case.samples, *case.points.T, eps=1e-12), case.type1(), 1e-9
    yield "nufft2", library.nufft2(case.image, *case.points.T, eps=1e-12), case.type2(), 1e-9

    def loss(image: np.ndarray, points: np.ndarray) -> float:
        return (library.nufft2(image, *points.T, eps=1e-12) * case.samples.conj()).real.sum()

    by_image, by_points = jax.grad(loss, (0, 1))(case.image, case.points)
    ours = case.run("2", case.image, cotangent=case.samples)
    yield "gradient by values, conjugated", np.conj(by_image), ours["grad_values"], 1e-9
    yield "gradient by points", by_points, ours["grad_points"], 1e-9


def torchkbnufft(case: Case) -> Iterator[Row]:
    torch, library = importlib.import_module("torch"), importlib.import_module("torchkbnufft")
    image, samples, maps, ktraj = map(torch.tensor, (case.image[None, None], case.samples[None, None], case.maps, case.points.T))
    forward, adjoint = library.KbNufft(SHAPE, dtype=torch.float64), library.KbNufftAdjoint(SHAPE, dtype=torch.float64)
    yield "KbNufft", forward(image, ktraj)[0, 0], case.type2(), 2e-3
    yield "KbNufftAdjoint", adjoint(samples, ktraj)[0, 0], case.type1(), 2e-3
    yield 'norm="ortho"', forward(image, ktraj, norm="ortho")[0, 0], case.type2() / np.sqrt(4 * case.image.size), 2e-3

    weights = case.rng.uniform(0.5, 1.5, COUNT)
    ours = case.run("normal", case.image[None], maps=case.maps, weights=weights)["output"]
    yield "smaps", adjoint(torch.tensor(weights) * forward(image, ktraj, smaps=maps), ktraj, smaps=maps)[0], ours, 2e-3
    kernel = library.calc_toeplitz_kernel(ktraj, SHAPE, weights=torch.tensor(weights[None] + 0j))
    yield "ToepNufft", library.ToepNufft()(image, kernel, smaps=maps)[0], ours, 2e-3

    (forward(image.requires_grad_(), ktraj) * samples.conj()).real.sum().backward()
    yield "gradient by values", image.grad[0, 0], case.run("2", case.image, cotangent=case.samples)["grad_values"], 2e-3


def sigpy(case: Case) -> Iterator[Row]:
    theirs = importlib.import_module("sigpy").nufft(case.image, case.points * SHAPE / (2 * np.pi), oversamp=2, width=6)
    yield "nufft", theirs, case.type2() / np.sqrt(case.image.size), 1e-3


def bart(case: Case) -> Iterator[Row]:
    # BART's transform is sound on even sizes only, and its k-space does not wrap around at the edge.
    shape, case.points = (24, 16), case.points * 0.6
    image, scale = case.random(*shape), np.sqrt(np.prod(shape))
    case.write_cfl("traj", np.vstack([(case.points * shape / (2 * np.pi)).T, np.zeros(COUNT)]))
    case.write_cfl("image", image)
    case.write_cfl("samples", case.samples[None])
    yield "nufft", case.bart("nufft traj image result"), case.run("2", image)["output"] / scale, 5e-3
    yield "nufft -a", case.bart("nufft -a -d 24:16:1 traj samples result"), case.type1(shape=shape) / scale, 5e-3
    yield "fft -u", case.bart("fft -u 3 image result"), case.run("fft", image, "--order=centered")["output"] / scale, 1e-5

    scans = {"2D": ("-r -x 48 -y 31", "", 56), "3D": ("-r -3 -x 16 -y 150", "-3", 24)}
    for name, (spokes, volume, size) in scans.items():
        case.bart(f"traj {spokes} traj")
        case.bart(f"phantom {volume} -k -s 4 -t traj kspace")
        yield pics(case, f"pics, {name} phantom", "traj", "kspace", f"--size={size}")
    if case.args.scan:
        yield pics(case, "pics, measured scan", *(str(case.args.scan.resolve() / name) for name in ("traj", "kspace")))


def pics(case: Case, label: str, trajectory: str, kspace: str, *flags: str) -> Row:
    """Converged CG-SENSE with the maps that `recon` estimated, after one global scale."""
    recon = [case.args.examples / "recon", trajectory, kspace, "--out=.", "--regulariser=0.5", "--iterations=100", *flags]
    subprocess.check_output(recon, cwd=case.folder)
    ours = case.read_cfl("cg_sense")
    case.write_cfl("scan", case.read_cfl(kspace)[None])
    theirs = case.bart(f"pics -l2 -r 0.5 -w 1 -i 100 -t {trajectory} scan maps result")
    scale = np.vdot(theirs, ours) / np.vdot(theirs, theirs)
    return f"{label}, times {scale:.4f}", theirs * scale, ours, 1e-2


def main() -> None:
    groups = {group.__name__: group for group in (finufft, jax_finufft, torchkbnufft, sigpy, bart)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--examples", required=True, type=lambda path: Path(path).resolve(),
                        help="the folder with the built `transform` and `recon`")
    parser.add_argument("--scan", type=Path, help="a folder with a measured `traj` and `kspace`, for `bart pics`")
    parser.add_argument("--only", nargs="+", choices=groups, default=list(groups))
    args, failures = parser.parse_args(), 0
    for name in args.only:
        with tempfile.TemporaryDirectory() as folder:
            for label, theirs, ours, allowed in groups[name](Case(args, Path(folder))):
                same_shape = tuple(theirs.shape) == ours.shape
                difference = np.linalg.norm(np.asarray(theirs) - ours) / np.linalg.norm(ours) if same_shape else np.inf
                agrees = difference <= allowed
                failures += not agrees
                print(f"{name:13} {label:48} {difference:.1e}{'' if agrees else ' DISAGREES'}", flush=True)
    if failures:
        raise SystemExit(f"{failures} mappings are wrong")


if __name__ == "__main__":
    main()
