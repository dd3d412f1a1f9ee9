"""`torch.nn`, of which the reference has the functions alone."""

from . import functional

__all__ = ["functional"]
