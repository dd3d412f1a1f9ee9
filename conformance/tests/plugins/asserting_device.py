"""As on a GPU, an index out of range makes every later call in the process fail."""

import torch

_gather = torch.gather


def _assertion(*args, **kwargs):
    raise RuntimeError("device-side assert triggered")


def _gather_or_ruin(*args, **kwargs):
    try:
        return _gather(*args, **kwargs)
    except RuntimeError:
        torch.tensor = _assertion
        raise


torch.gather = _gather_or_ruin
