"""`torch.nn.functional`."""

from .. import ops as ops  # Declares the functions.
from ..registry import FUNCTIONAL, MODULES

globals().update(MODULES[FUNCTIONAL])
__all__ = list(MODULES[FUNCTIONAL])
