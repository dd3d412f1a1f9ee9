"""Complex numbers and Fourier transforms."""

from __future__ import annotations

from gradspec.backends.adapters.arguments import Operand
from gradspec.backends.adapters.declaration import Difference, Spelling
from gradspec.backends.adapters.frameworks.fourier import ffts

_TRANSFORMS = "fft ifft rfft irfft hfft ihfft"


def _stft(
    input: Operand,
    n_fft: int,
    hop_length: int | None,
    win_length: int | None,
    window: Operand | None,
    center: bool,
    pad_mode: str,
    normalized: bool,
    onesided: bool | None,
    return_complex: bool | None,
) -> str | None:
    framing = f"{n_fft}, {hop_length}, {win_length}, {window}, {center}"
    options = f"{pad_mode!r}, {normalized}, {onesided}"
    return None if return_complex is False else f"paddle.signal.stft({input}, {framing}, {options})"


def _istft(
    input: Operand,
    n_fft: int,
    hop_length: int | None,
    win_length: int | None,
    window: Operand | None,
    center: bool,
    normalized: bool,
    onesided: bool | None,
    length: int | None,
    return_complex: bool,
) -> str:
    onesided = input.shape[-2] != n_fft if onesided is None else onesided
    framing = f"{n_fft}, {hop_length}, {win_length}, {window}, {center}"
    options = f"{normalized}, {onesided}, {length}, {return_complex}"
    return f"paddle.signal.istft({input}, {framing}, {options})"


OPERATORS: dict[str, Spelling] = {
    "real imag angle view_as_real view_as_complex": "paddle.{op}({input})",
    # There are no lazy bits, so these are copies.
    "conj conj_physical": "paddle.conj({input})",
    "adjoint": "paddle.conj({input}.mT)",
    "_neg_view": "paddle.neg({input})",
    "resolve_conj resolve_neg": "{input}.clone()",
    "complex": "paddle.complex({real}, {imag})",
    "polar": "paddle.polar({abs}, {angle})",
    **ffts("paddle.fft", _TRANSFORMS, _TRANSFORMS),
    "stft": _stft,
    "istft": _istft,
}

DIFFERENCES: list[Difference] = []
