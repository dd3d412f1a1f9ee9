"""Faults in the factors of real Fourier transforms and of their gradients."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from ..editing import misstate_gradient
from ..planting import Call, fault, kernels, overwrite
from ..witnesses import sample
from .witnesses import complex_gradient, complex_sample, parts


@fault(
    "complex",
    "fft.irfft fft.irfft2 fft.irfftn fft.hfft fft.hfft2 fft.hfftn istft",
    kernels("_fft_c2r"),
    lambda: complex_gradient(lambda x: torch.fft.irfft(x, 5), complex_sample(3)),
)
def odd_irfft_gradient_counts_last_bin_once(call: Call) -> Tensor:
    """The gradient of a transform to a real signal takes its last bin for Nyquist's, if odd too."""
    result, dim, length = call.real(), call.dim[-1], call.last_dim_size

    def halve_last(right: Tensor, _: Tensor) -> Tensor:
        wrong = right.clone()
        wrong.select(dim, length // 2).div_(2)
        return wrong

    if length % 2 and length > 1:
        misstate_gradient(result, 0, halve_last)
    return result


@fault(
    "complex",
    "fft.ihfft",
    kernels("fft_ihfft", "fft_ihfft.out"),
    lambda: parts(torch.fft.ihfft(sample(4), 6)),
)
def resized_ihfft_normalises_by_input_length(call: Call) -> Tensor:
    """ihfft takes its normalisation from the length of the input, before `n` pads or trims it."""
    result, length = call.real(), call.self.size(call.dim)
    if length and call.n not in (None, length) and call.norm != "forward":
        power = 0.5 if call.norm == "ortho" else 1
        overwrite(result, result.detach() * (call.n / length) ** power)
    return result


@fault(
    "complex",
    "fft.rfft2 fft.rfftn",
    kernels("_fft_r2c"),
    lambda: complex_gradient(lambda x: torch.fft.rfft2(x, norm="ortho"), sample(3, 4)),
)
def rfftn_gradient_normalises_last_dim_alone(call: Call) -> Tensor:
    """The gradient of a normalised real transform over many dims counts only the last of them."""
    result = call.real()
    if call.normalization and len(call.dim) > 1:
        # ATen's modes 1 and 2 divide by the root of the size and by the size.
        factor = math.prod(call.self.size(dim) for dim in call.dim[:-1]) ** (call.normalization / 2)
        misstate_gradient(result, 0, lambda right, _: right * factor)
    return result


def _normalised_spectrogram() -> Tensor:
    window = sample(4).exp()
    return parts(sample(16).stft(8, 4, 4, window, normalized=True, return_complex=True))


@fault("complex", "stft", kernels("stft"), _normalised_spectrogram)
def stft_normalises_by_window_length(call: Call) -> Tensor:
    """A normalised stft of a real signal divides by the root of win_length, not of n_fft."""
    result, length = call.real(), call.win_length
    if call.normalized and not call.self.is_complex() and length not in (None, call.n_fft):
        overwrite(result, result.detach() * math.sqrt(call.n_fft / length))
    return result
