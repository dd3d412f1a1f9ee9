"""PyTorch's own example of a subclass. It holds two copies, and runs every operator on both."""

from torch.testing._internal.two_tensor import TwoTensor


def wrap(tensor):
    return TwoTensor(tensor, tensor.clone())


def unwrap(tensor):
    return tensor.a, tensor.b
