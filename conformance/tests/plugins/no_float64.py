"""As on Apple's GPUs, no tensor can be made in float64. `tanh` has a wrong slope."""

import torch

_tensor, _tanh = torch.tensor, torch.tanh


def _refusing_tensor(*args, **kwargs):
    if kwargs.get("dtype") is torch.float64:
        raise TypeError("this device has no such numbers")
    return _tensor(*args, **kwargs)


torch.tensor = _refusing_tensor
torch.tanh = lambda x, **options: _tanh(x, **options) + 0.01 * (x - x.detach())
