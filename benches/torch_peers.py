"""Normal operators, the CG layer and the unrolled network, as a PyTorch user would write them."""
import functools
import importlib
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
import torchkbnufft
from torch import Tensor

Map = Callable[[Tensor], Tensor]


@dataclass
class Scan:
    """An unscaled 2D type 2 at `points` [M, 2] with `weights` [M], and `maps` [1, coils, N, N] if any."""
    points: Tensor
    weights: Tensor
    maps: Tensor | None
    shape: tuple[int, ...]
    vectors: int

    def to_coils(self, image: Tensor) -> Tensor:
        return image if self.maps is None else image * self.maps

    def from_coils(self, images: Tensor) -> Tensor:
        return images if self.maps is None else (images * self.maps.conj()).sum(1, keepdim=True)


@dataclass
class Peer:
    """Images are [items, 1, N, N], and samples [items, coils, M]."""
    label: str
    normal: Map
    adjoint: Map


def finufft_transform(points: Tensor, kind: int, shape: tuple[int, ...], vectors: int, **options: float) -> Map:
    """cuFINUFFT on a GPU, and FINUFFT on the CPU."""
    dtype = torch.complex128 if points.dtype == torch.float64 else torch.complex64
    library = importlib.import_module("cufinufft" if points.is_cuda else "finufft")
    plan = library.Plan(kind, shape, n_trans=vectors, isign=1 if kind == 1 else -1,
                        dtype=str(dtype).removeprefix("torch."), **options)
    share = importlib.import_module("cupy").asarray if points.is_cuda else Tensor.numpy
    axes = [share(axis.contiguous()) for axis in points.T]
    plan.setpts(*axes)
    source, target = ((len(points),), shape) if kind == 1 else (shape, (len(points),))

    def execute(values: Tensor) -> Tensor:
        out = values.new_empty((vectors, *target))
        plan.execute(share(values.detach().reshape(vectors, *source).contiguous()), out=share(out))
        return out.reshape(*values.shape[:-len(source)], *target)

    return execute


def finufft_pair(scan: Scan, **options: float) -> Peer:
    type1, type2 = (finufft_transform(scan.points, kind, scan.shape, scan.vectors, **options) for kind in (1, 2))

    def adjoint(samples: Tensor) -> Tensor:
        return scan.from_coils(type1(samples * scan.weights))

    label = " ".join(["cuFINUFFT" if scan.points.is_cuda else "FINUFFT", *(f"{k}={v:g}" for k, v in options.items())])
    return Peer(label, lambda image: adjoint(type2(scan.to_coils(image))), adjoint)


def finufft_pairs(scan: Scan, error: float) -> Iterator[Peer]:
    """Its settings that may be the fastest at this error."""
    sweep: list[dict[str, float]] = [{}]
    if scan.points.is_cuda:
        sweep += [{"gpu_method": method, "gpu_maxbatchsize": size} for method in (1, 2) for size in (8, scan.vectors)]
    for sigma, factor, options in itertools.product((2.0, 1.25), (10, 1, 0.1), sweep):
        try:
            yield finufft_pair(scan, eps=error * factor, upsampfac=sigma, **options)
        except RuntimeError:  # the peer refuses this setting
            continue


def exact(scan: Scan) -> Map:
    """The normal operator in f64, far more accurate than anything that is timed."""
    maps = None if scan.maps is None else scan.maps.to(torch.complex128)
    peer = finufft_pair(Scan(scan.points.double(), scan.weights.double(), maps, scan.shape, scan.vectors), eps=1e-9)
    return lambda image: peer.normal(image.to(torch.complex128))


def kb_toeplitz(scan: Scan) -> Peer:
    omega = scan.points.T.contiguous()
    kernel = torchkbnufft.calc_toeplitz_kernel(omega, scan.shape, weights=scan.weights[None].to(torch.complex64))
    convolve, type1 = torchkbnufft.ToepNufft(), torchkbnufft.KbNufftAdjoint(scan.shape).to(omega.device)
    # Its own `smaps` argument loops over the items, which is slower than this.
    return Peer("torchkbnufft Toeplitz", lambda image: scan.from_coils(convolve(scan.to_coils(image), kernel)),
                lambda samples: scan.from_coils(type1(samples * scan.weights, omega)))


def conjugate_gradients(normal: Map, regulariser: Tensor, right: Tensor, iterations: int) -> Tensor:
    def dot(a: Tensor, b: Tensor) -> Tensor:
        return (torch.view_as_real(a) * torch.view_as_real(b)).sum((1, 2, 3, 4)).reshape(-1, 1, 1, 1)

    solution, residual, direction, square = torch.zeros_like(right), right, right, dot(right, right)
    for _ in range(iterations):
        applied = normal(direction) + regulariser * direction
        step = square / dot(direction, applied)
        solution, residual = solution + step * direction, residual - step * applied
        square, previous = dot(residual, residual), square
        direction = residual + square / previous * direction
    return solution


class Solve(torch.autograd.Function):
    """The CG layer, whose backward pass is a second solve."""

    @staticmethod
    def forward(context: Any, right: Tensor, regulariser: Tensor, normal: Map, iterations: int) -> Tensor:
        context.solve = functools.partial(conjugate_gradients, normal, regulariser, iterations=iterations)
        solution = context.solve(right)
        context.save_for_backward(solution)
        return solution

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor | None, None, None]:
        pulled, (solution,) = context.solve(gradient.contiguous()), context.saved_tensors
        by_regulariser = -(pulled.conj() * solution).real.sum().reshape(1) if context.needs_input_grad[1] else None
        return pulled, by_regulariser, None, None


def unrolled(weights: dict[str, Tensor], image: Tensor, normal: Map | None, iterations: int) -> Tensor:
    """The network of `unrolled_recon`, from its back-projection. With no `normal`, its convolutions alone."""
    back_projection = image
    for cascade in range(sum(name.endswith("log_regulariser") for name in weights)):
        prefix = f"cascades.{cascade}."
        if normal:
            regulariser = weights[prefix + "cg.log_regulariser"].exp()
            image = Solve.apply(back_projection + regulariser * image, regulariser, normal, iterations)
        features = torch.view_as_real(image[:, 0]).permute(0, 3, 1, 2)
        for layer in range(sum(name.startswith(prefix) and name.endswith("bias") for name in weights)):
            kernel, bias = (weights[f"{prefix}convolutions.{layer}.{name}"] for name in ("weight", "bias"))
            features = torch.nn.functional.conv2d(features.relu() if layer else features, kernel, bias, padding=1)
        scale = 4 / len(weights[prefix + "convolutions.0.bias"])
        image = image + scale * torch.view_as_complex(features.permute(0, 2, 3, 1).contiguous())[:, None]
    return image
