"""`torch.special`."""

from . import ops as ops  # Declares the functions.
from .registry import MODULES, SPECIAL

globals().update(MODULES[SPECIAL])
__all__ = list(MODULES[SPECIAL])
