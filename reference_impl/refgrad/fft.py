"""`torch.fft`."""

from . import ops as ops  # Declares the functions.
from .registry import FFT, MODULES

globals().update(MODULES[FFT])
__all__ = list(MODULES[FFT])
