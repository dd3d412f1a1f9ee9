"""Calls of the operators that make complex numbers or take them apart, and of the FFTs."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

from gradspec.cases.operators.description import (
    DEFAULT,
    INTEGERS,
    Call,
    Operand,
    call,
    describes,
    over_shapes,
    pairs,
    tensor,
)
from gradspec.cases.values.domains import NOT_NEGATIVE, POSITIVE, REAL, Domain
from gradspec.cases.values.edges import ARITHMETIC, MOVED, NOT_FINITE, ZEROS
from refgrad.geometry import Shape

_SHAPES: list[Shape] = [(2, 3), (), (1,), (0, 3), (2, 3, 1, 2), (131,)]
_each = partial(over_shapes, _SHAPES)
without_halves = partial(describes, takes_halves=False)

describes("conj real resolve_conj resolve_neg _neg_view", ("one-zero",))(_each)
describes("adjoint", ("one-zero",))(partial(over_shapes, [(2, 3), (0, 3), (2, 3, 1, 2), (3, 3)]))
describes("conj_physical imag view_as_real", MOVED, needs_complex=True)(_each)
describes("angle", (*ARITHMETIC, *NOT_FINITE), INTEGERS)(_each)
without_halves("view_as_complex", ("one-zero",), reads_strides=True)(
    partial(over_shapes, [(3, 2), (2,), (2, 1, 2), (0, 2), (2, 2), (67, 2)])
)


def _two_parts(first: Domain) -> Iterator[Call]:
    for one, other in [
        *zip(_SHAPES, _SHAPES, strict=True),
        ((2, 3), (3,)),
        ((2, 1), (1, 3)),
        ((), (3,)),
    ]:
        yield call(Operand(one, first), Operand(other))


without_halves("complex", ("one-zero", "huge"))(partial(_two_parts, REAL))
without_halves("polar", (*ZEROS, "tiny", "large"))(partial(_two_parts, NOT_NEGATIVE))

# Lengths are even and odd, since a real signal of even length has a Nyquist frequency. Libraries
# have their own code for powers of two, for small factors, and for large primes.
_NORMS = [DEFAULT, "forward", "ortho"]
transform = partial(without_halves, values=("one-zero", "tiny", "huge"), takes=INTEGERS)


@transform("fft.fft fft.ifft fft.rfft fft.irfft fft.hfft fft.ihfft")
def _over_one() -> Iterator[Call]:
    shapes = [(3, 4), (5,), (2,), (1,), (2, 3, 2), (2, 64), (131,)]
    return over_shapes(shapes, n=[DEFAULT, 3, 4, 7, 8, 1], dim=[DEFAULT, 0, -2], norm=_NORMS)


@transform("fft.fft2 fft.ifft2 fft.rfft2 fft.irfft2 fft.hfft2 fft.ihfft2")
def _over_two() -> Iterator[Call]:
    sizes, dims = [DEFAULT, (2, 5), (5, 2), (-1, 6)], [DEFAULT, (1, 0), (0, -1)]
    return over_shapes([(3, 4), (4, 3), (2, 3, 2), (1, 2), (8, 9)], s=sizes, dim=dims, norm=_NORMS)


@transform("fft.fftn fft.ifftn fft.rfftn fft.irfftn fft.hfftn fft.ihfftn")
def _over_any() -> Iterator[Call]:
    def make(shape: Shape, over: tuple[Any, Any], norm: Any) -> Call:
        return call(Operand(shape), s=over[0], dim=over[1], norm=norm)

    sizes_and_dims = [
        (DEFAULT, DEFAULT), (DEFAULT, (2, 0)), (DEFAULT, (1,)), ((4, 3), DEFAULT),
        ((-1, 6), (-1, 0)),
    ]  # fmt: skip
    shapes = [(2, 3, 4), (3, 2, 3), (5,), (2, 2, 2, 3)]
    return pairs(make, shape=shapes, over=sizes_and_dims, norm=_NORMS)


describes("fft.fftshift fft.ifftshift", MOVED, INTEGERS)(
    partial(over_shapes, [(3, 4), (5,), (1,), (0, 3), (2, 3, 3)], dim=[DEFAULT, 0, (-1, 0)])
)


def _framing(n_fft: int, window: int | None, hop: Any, *, is_real: bool) -> dict[str, Any]:
    """`window` is by how much that is shorter than a frame."""
    options = {"hop_length": hop}
    if window is not None:
        options["window"] = Operand((n_fft - window,), POSITIVE, is_real=is_real)
    return options | ({"win_length": n_fft - window} if window else {})


_FRAMES: dict[str, Any] = {
    "n_fft": [4, 5, 8],
    "window": [0, None, 1],
    "hop": [2, DEFAULT, 3],
    "center": [DEFAULT, False],
    "normalized": [DEFAULT, True],
}


@without_halves("stft", ARITHMETIC)
def _stft() -> Iterator[Call]:
    def make(shape: Shape, n_fft: int, window: int | None, hop: Any, **options: Any) -> Call:
        framing = _framing(n_fft, window, hop, is_real=False)
        return call(Operand(shape), n_fft, **framing, **options, return_complex=True)

    modes = [DEFAULT, "constant"]
    return pairs(make, shape=[(2, 9), (10,)], **_FRAMES, pad_mode=modes, onesided=[DEFAULT, False])


@without_halves("istft", ARITHMETIC, needs_complex=True)
def _istft() -> Iterator[Call]:
    def make(
        batch: Shape, n_fft: int, window: int | None, hop: Any, whole: bool, **options: Any
    ) -> Call:
        spectra = tensor(*batch, n_fft if whole else n_fft // 2 + 1, 4)
        framing = _framing(n_fft, window, hop, is_real=not whole)
        return call(spectra, n_fft, **framing, **options, return_complex=whole or DEFAULT)

    return pairs(make, batch=[(2,), ()], **_FRAMES, whole=[False, True], length=[DEFAULT, 3])
