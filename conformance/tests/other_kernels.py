"""Kernels that are not the CPU's. Each stands in for one of ATen's, below autograd."""

import math
from collections import Counter

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode

aten = torch.ops.aten


class Kernels(TorchDispatchMode):
    """A kernel gives `None` for a call that it leaves to the CPU's."""

    def __init__(self, kernels):
        super().__init__()
        self.kernels, self.calls = kernels, Counter()

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        own = op(*args, **kwargs or {})  # It refuses what is invalid.
        if op not in self.kernels or not (args[0].ndim and args[0].numel()):
            return own
        other = self.kernels[op](op, *args, **kwargs or {})
        if other is None:
            return own
        self.calls[op] += 1
        is_several = isinstance(own, tuple)
        for mine, theirs in zip(own, other, strict=True) if is_several else [(own, other)]:
            mine.copy_(theirs)
        return own


# Other choices.


def _from_the_end(position):
    """Among equal elements it finds the last. `position` is that of `dim` after the input."""

    def kernel(op, x, *args, **kwargs):
        dim = args[position] if position < len(args) else kwargs.get("dim", -1)
        if kwargs.get("stable"):
            return None
        values, indices = op(x.flip(dim), *args, **kwargs)
        return values, x.shape[dim] - 1 - indices

    return kernel


def _largest_mode(op, x, dim=-1, keepdim=False):
    """Where no value repeats, CUDA too gives the smallest."""
    values, indices = op(-x, dim, keepdim)
    repeats = (x == op(x, dim, True)[0]).sum(dim).max() > 1
    return (-values, indices) if repeats else None


def _last_in_window(op, x, size, stride=(), padding=0, dilation=1, ceil_mode=False):
    values, _ = op(x, size, stride, padding, dilation, ceil_mode)
    if not x.isfinite().all():
        return None
    rank = 2 if op is aten.max_pool2d_with_indices.default else 3
    order = torch.arange(math.prod(x.shape[-rank:])).reshape(x.shape[-rank:])
    keys = x.unique(return_inverse=True)[1] * order.numel() + order
    return values, op(keys.double(), size, stride, padding, dilation, ceil_mode)[1]


def _signs(count, like):
    return 1 - 2 * (torch.arange(1, count + 1) % 2).to(like.dtype)


def _svd_of_other_signs(op, *args, **kwargs):
    U, S, Vh = op(*args, **kwargs)
    if U.ndim > 1:
        return U * _signs(U.shape[-1], U), S, Vh * _signs(Vh.shape[-2], Vh)[:, None]
    return None


def _eigh_of_other_signs(op, *args):
    values, vectors = op(*args)
    return values, vectors * _signs(vectors.shape[-1], vectors)


def _qr_of_other_signs(op, *args):
    Q, R = op(*args)
    return Q * _signs(Q.shape[-1], Q), R * _signs(R.shape[-2], R)[:, None]


def _eig_in_reverse(op, x):
    values, vectors = op(x)
    return values.flip(-1), vectors.flip(-1) * -1


def _lu_of_other_pivots(op, x, **options):
    """Each row counts as if it were scaled by a power of two, which rounds nothing."""
    if x.ndim != 2:
        return None
    scales = 2.0 ** (torch.arange(len(x)) % 2).to(x.dtype)
    packed, pivots, info = op(x * scales[:, None], **options)
    for row, pivot in enumerate(pivots.tolist()):
        scales[[row, pivot - 1]] = scales[[pivot - 1, row]]
    lower = packed[:, : len(pivots)].tril(-1) * scales[: len(pivots)]
    packed = packed.triu()
    packed[:, : len(pivots)] += lower
    return packed / scales[:, None], pivots, info


def _in_reverse(op, x, dim, index, source, **options):
    """Of two writes to one place the first wins, and sums run backwards."""
    if not (index.ndim and source.ndim):
        return None
    if index.ndim == source.ndim and op in (aten.scatter.src, aten.scatter_add.default):
        source = source[tuple(map(slice, index.shape))]
    return op(x, dim, index.flip(dim if index.ndim > 1 else 0), source.flip(dim), **options)


def _put_in_reverse(op, x, indices, values, accumulate=False):
    if any(each is None or each.dtype == torch.bool for each in indices):
        return None
    indices, values = torch.broadcast_tensors(*indices), values.expand(x[tuple(indices)].shape)
    dims = list(range(indices[0].ndim))
    return op(x, [each.flip(dims) for each in indices], values.flip(dims), accumulate)


CHOICES = {
    "max": {aten.max.dim: _from_the_end(0)},
    "min": {aten.min.dim: _from_the_end(0)},
    "median": {aten.median.dim: _from_the_end(0)},
    "kthvalue": {aten.kthvalue.default: _from_the_end(1)},
    "topk": {aten.topk.default: _from_the_end(1)},
    "sort": {aten.sort.default: _from_the_end(0), aten.sort.stable: _from_the_end(0)},
    "mode": {aten.mode.default: _largest_mode},
    "max_pool2d": {aten.max_pool2d_with_indices.default: _last_in_window},
    "max_pool3d": {aten.max_pool3d_with_indices.default: _last_in_window},
    "linalg.svd": {aten._linalg_svd.default: _svd_of_other_signs},
    "linalg.eigh": {aten._linalg_eigh.default: _eigh_of_other_signs},
    "linalg.qr": {aten.linalg_qr.default: _qr_of_other_signs},
    "linalg.eig": {aten.linalg_eig.default: _eig_in_reverse},
    "linalg.lu_factor": {aten.linalg_lu_factor_ex.default: _lu_of_other_pivots},
    "scatter": {aten.scatter.src: _in_reverse},
    "scatter_add": {aten.scatter_add.default: _in_reverse},
    "index_copy": {aten.index_copy.default: _in_reverse},
    "index_add": {aten.index_add.default: _in_reverse},
    "index_put": {aten.index_put.default: _put_in_reverse},
}


# Other algorithms. Each computes in the dtype of its input.


def jacobi_svd(op, x, full_matrices=False, compute_uv=True, *, slack=64, **_):
    """One-sided. It stops once the columns are orthogonal to `slack` rounding errors."""
    if x.ndim != 2 or x.shape[0] < x.shape[1] or not compute_uv:
        return None
    if full_matrices and x.shape[0] != x.shape[1]:
        return None
    a = x.detach().numpy().copy()
    v, limit = np.eye(a.shape[1], dtype=a.dtype), slack * np.finfo(a.dtype).eps
    has_turned = True
    while has_turned:
        has_turned = False
        for p, q in zip(*np.triu_indices(len(v), 1), strict=True):
            first, second, both = a[:, p] @ a[:, p], a[:, q] @ a[:, q], a[:, p] @ a[:, q]
            if abs(both) > limit * np.sqrt(first) * np.sqrt(second):
                ratio = (second - first) / (2 * both)
                tangent = np.copysign(1, ratio) / (abs(ratio) + np.hypot(1, ratio))
                turn = np.array([[1, tangent], [-tangent, 1]], a.dtype) / np.hypot(1, tangent)
                a[:, [p, q]], v[:, [p, q]] = a[:, [p, q]] @ turn, v[:, [p, q]] @ turn
                has_turned = True
    lengths = np.linalg.norm(a, axis=0)
    order = np.argsort(-lengths)
    return map(torch.tensor, ((a / lengths)[:, order], lengths[order], v[:, order].T))


def _winograd_matrices(outputs, taps, dtype):
    """Toom-Cook at infinity and at 0, 1, -1, 2, -2 and 3."""
    size = outputs + taps - 1
    points = np.array([0, 1, -1, 2, -2, 3][: size - 1], float)

    def evaluation(terms):
        return np.vstack([np.vander(points, terms, increasing=True), np.eye(terms)[-1]])

    matrices = evaluation(outputs).T, evaluation(taps), np.linalg.inv(evaluation(size)).T
    return [torch.tensor(each, dtype=dtype) for each in matrices]


def _padded(x, weight, stride, padding, dilation, transposed, _, groups):
    is_plain = {*stride, *dilation, groups} == {1} and not transposed and x.ndim == 4
    rows, columns = padding[0], padding[-1]
    return torch.nn.functional.pad(x, [columns, columns, rows, rows]) if is_plain else None


def winograd_convolution(op, x, weight, bias, *options, tile=5):
    if (x := _padded(x, weight, *options)) is None or max(weight.shape[2:]) > 3:
        return None
    taps = weight.shape[2:]
    sides = [size - each + 1 for size, each in zip(x.shape[2:], taps, strict=True)]
    x = torch.nn.functional.pad(x, [0, -sides[1] % tile, 0, -sides[0] % tile])
    tiles = x.unfold(2, tile + taps[0] - 1, tile).unfold(3, tile + taps[1] - 1, tile)
    (A, G, B), (a, g, b) = (_winograd_matrices(tile, each, x.dtype) for each in taps)
    products = torch.einsum("ncijpq,ocpq->noijpq", B @ tiles @ b.T, G @ weight @ g.T)
    whole = (A @ products @ a.T).transpose(3, 4).flatten(4).flatten(2, 3)
    return _biased(whole[..., : sides[0], : sides[1]], bias)


def fft_convolution(op, x, weight, bias, *options):
    if (x := _padded(x, weight, *options)) is None:
        return None
    size, taps = x.shape[2:], weight.shape[2:]
    spectra = torch.fft.rfft2(x), torch.fft.rfft2(weight, size).conj().resolve_conj()
    whole = torch.fft.irfft2(torch.einsum("ncpq,ocpq->nopq", *spectra), size)
    return _biased(whole[..., : size[0] - taps[0] + 1, : size[1] - taps[1] + 1], bias)


def _biased(result, bias):
    return result if bias is None else result + bias[:, None, None]


def stirling_lgamma(op, x, *, terms=7):
    """The series at `x + 12`, and the recurrence from there."""
    if not (x.is_floating_point() and ((x > 0) & (x < 1e3)).all()):
        return None
    z, factors = x + 12, [1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360, 1 / 156]
    series = sum(each * z ** (-2 * k - 1) for k, each in enumerate(factors[:terms]))
    below = sum((x + k).log() for k in range(12))
    return (z - 0.5) * z.log() - z + math.log(2 * math.pi) / 2 + series - below


def tf32_convolution(op, x, weight, *rest):
    """Not sound: it keeps ten bits of each operand."""
    return op(*(each.half().to(each.dtype) for each in (x, weight)), *rest)
