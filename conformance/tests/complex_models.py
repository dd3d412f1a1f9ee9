"""Small models that compute with complex numbers, as their authors write them."""

import torch
from torch import nn


def rotary():
    """Of Llama."""
    angles = torch.outer(torch.arange(3.0), 1 / 100 ** (torch.arange(0, 4, 2) / 4))
    turns = torch.polar(torch.ones_like(angles), angles)

    def embedded(x, turns):
        pairs = torch.view_as_complex(x.float().reshape(*x.shape[:-1], -1, 2))
        return torch.view_as_real(pairs * turns.view(1, 3, 1, 2)).flatten(3).type_as(x)

    return embedded, torch.randn(1, 3, 2, 4, requires_grad=True), turns


class SpectralConvolution(nn.Module):
    """Of the Fourier neural operator."""

    def __init__(self):
        super().__init__()
        self.weights = nn.Parameter(torch.rand(2, 2, 3, dtype=torch.cfloat) / 4)

    def forward(self, x):
        x_ft = torch.fft.rfft(x)
        out_ft = torch.zeros(len(x), 2, x.size(-1) // 2 + 1, dtype=torch.cfloat)
        out_ft[..., :3] = torch.einsum("bix,iox->box", x_ft[..., :3], self.weights)
        return torch.fft.irfft(out_ft, n=x.size(-1))


def spectral_convolution():
    return SpectralConvolution(), torch.randn(2, 2, 8, requires_grad=True)


def fnet_mixer():
    def mixed(x):
        return x + torch.fft.fft(torch.fft.fft(x, dim=-1), dim=-2).real

    return mixed, torch.randn(2, 3, 4, requires_grad=True)


def stft_loss():
    def loss(x, target):
        window = torch.hann_window(8)
        sizes = [torch.stft(e, 8, 4, window=window, return_complex=True).abs() for e in (x, target)]
        return (sizes[0] - sizes[1]).norm() + (sizes[0].log() - sizes[1].log()).abs().mean()

    return loss, torch.randn(2, 16, requires_grad=True), torch.randn(2, 16)


def complex_linear():
    layer = nn.Sequential(nn.Linear(3, 2, dtype=torch.cfloat), nn.Tanh())
    return layer, torch.randn(4, 3, dtype=torch.cfloat, requires_grad=True)


MODELS = (rotary, spectral_convolution, fnet_mixer, stft_loss, complex_linear)
