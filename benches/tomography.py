#!/usr/bin/env python3
"""The projectors beside scikit-image and PyTomography: how far they differ on smooth phantoms, and their speed."""
import argparse
import functools
import importlib
import warnings
from collections.abc import Callable

import numpy as np

import ours
import peers

Run = Callable[..., ours.Result]


def blobs(shape: tuple[int, ...], seed: int) -> np.ndarray:
    """Gaussians that lie well inside the inscribed ball."""
    rng, axes = np.random.default_rng(seed), np.meshgrid(*(np.linspace(-1, 1, n) for n in shape), indexing="ij")
    distances = (sum((axis - rng.uniform(-0.3, 0.3)) ** 2 for axis in axes) for _ in range(6))
    return np.sum([np.exp(-squares / rng.uniform(0.02, 0.06)) for squares in distances], 0).astype(np.float32)


def report(label: str, result: np.ndarray | None, theirs: np.ndarray, our_ms: float, their_ms: float) -> None:
    difference = np.linalg.norm(np.asarray(result) - theirs) / np.linalg.norm(theirs)
    print(f"  {label:18} differs by {difference:.1e}; {our_ms:9.2f} ms against {their_ms:9.2f}: {their_ms / our_ms:.1f}x",
          flush=True)


def radon(run: Run, args: argparse.Namespace) -> None:
    """A square image and as many views, beside scikit-image, which runs on one core of the CPU."""
    transform, size = importlib.import_module("skimage.transform"), 4 * args.size
    image, degrees = blobs((size, size), 1), np.linspace(0, 180, size, endpoint=False)
    angles = np.radians(degrees).astype(np.float32)
    project = functools.partial(transform.radon, image, degrees)
    sinogram = project()
    result = run({"values": image, "angles": angles}, ["--type=radon"])
    report("projection", result.output, sinogram.T, result.times["execute_ms"], peers.median_ms(project, lambda: None))

    invert = functools.partial(transform.iradon, sinogram, degrees)
    result = run({"values": sinogram.T, "angles": angles}, ["--type=fbp", f"--shape={size},{size}"])
    seen = invert() != 0
    report("its inverse", result.output[seen], invert()[seen], result.times["execute_ms"], peers.median_ms(invert, lambda: None))


def spect(run: Run, args: argparse.Namespace) -> None:
    """A cube of 40 cm on an elliptic orbit, with attenuation and blur, beside PyTomography."""
    torch, tomography = map(importlib.import_module, ["torch", "pytomography"])
    metadata, projectors, transforms = (importlib.import_module(f"pytomography.{part}.SPECT")
                                        for part in ("metadata", "projectors", "transforms"))
    gpu, shape, voxel, blur = args.device != "cpu", (args.size,) * 3, 40 / args.size, (0.02, 0.1)
    vars(tomography)["device"] = "cuda" if gpu else "cpu"
    activity, attenuation = blobs(shape, 1), 0.15 * np.minimum(2 * blobs(shape, 2), 1)
    degrees = np.linspace(0, 360, args.views, endpoint=False)
    radii = np.round(25 + 4 * np.cos(2 * np.radians(degrees)), 1)

    on_device = functools.partial(torch.tensor, device=tomography.device)
    effects = [transforms.SPECTAttenuationTransform(on_device(attenuation)), transforms.SPECTPSFTransform(metadata.SPECTPSFMeta(blur))]
    matrix = projectors.SPECTSystemMatrix(effects, [], metadata.SPECTObjectMeta([voxel] * 3, shape),
                                          metadata.SPECTProjMeta(shape[1:], [voxel] * 2, degrees, radii))
    volume = on_device(activity)
    counts = matrix.forward(volume)
    their_ms = peers.median_ms(lambda: matrix.backward(matrix.forward(volume)), torch.cuda.synchronize if gpu else lambda: None)

    # Its angles run the other way, from another start.
    inputs = {"values": activity[None], "attenuation": attenuation[None], "cotangent": counts.cpu().numpy()[None],
              "angles": np.radians(270 - degrees).astype(np.float32), "radii": radii.astype(np.float32)}
    result = run(inputs, ["--type=spect", f"--camera={voxel},{voxel},{blur[0]},{blur[1]},0", "--fixed-points"])
    our_ms = result.times["execute_ms"] + result.times["backward_ms"]
    report("forward and back", result.output, inputs["cotangent"], our_ms, their_ms)
    report("the back-projection", result.gradient, matrix.backward(counts).cpu().numpy(), our_ms, their_ms)


def main() -> None:
    groups = {group.__name__: group for group in (radon, spect)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ours", required=True, help="path of the built `transform` example")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--size", type=int, default=128, help="of the volume; images are four times as wide")
    parser.add_argument("--views", type=int, default=120, help="of SPECT")
    parser.add_argument("--only", nargs="+", choices=groups, default=list(groups))
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in args.only:
        print(groups[name].__doc__)
        groups[name](functools.partial(ours.run, [args.ours, f"--device={args.device}"]), args)


if __name__ == "__main__":
    main()
