"""A device on which no tensor can be complex."""

import torch

_tensor = torch.tensor


def _refusing_tensor(*args, **kwargs):
    made = _tensor(*args, **kwargs)
    if made.is_complex():
        raise TypeError("this device has no such numbers")
    return made


torch.tensor = _refusing_tensor
torch.fft.rfft = None
