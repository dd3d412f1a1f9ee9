"""`torch.linalg`."""

from . import ops as ops  # Declares the functions.
from .errors import LinAlgError
from .registry import LINALG, MODULES

globals().update(MODULES[LINALG])
__all__ = ["LinAlgError"]
__all__ += list(MODULES[LINALG])
