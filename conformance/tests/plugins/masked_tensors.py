"""A `MaskedTensor` in which no element is masked."""

import warnings

import torch
from torch.masked import MaskedTensor

warnings.filterwarnings("ignore", "The PyTorch API of MaskedTensors")


def wrap(tensor):
    return MaskedTensor(tensor, torch.ones_like(tensor, dtype=torch.bool))


def unwrap(tensor):
    return tensor._masked_data
