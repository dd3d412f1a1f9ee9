"""Gives PyTorch one wrong operator, one that it lacks, and one that saves too much."""

import torch

_select, _neg = torch.Tensor.select, torch.Tensor.neg


def _copies_columns(x, dim, index):
    return _select(x, dim, index).clone() if dim == -1 else _select(x, dim, index)


def _missing(x):
    raise NotImplementedError("Could not run 'aten::erfinv' with arguments from this backend")


torch.Tensor.select = _copies_columns
torch.Tensor.erfinv = _missing
torch.Tensor.neg = lambda x: _neg(x) + 0 * x.sin()
