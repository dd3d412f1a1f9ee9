"""A `DTensor` that is replicated over one rank. The fake backend opens no socket."""

import torch.distributed as dist
from torch.distributed.tensor import DeviceMesh, DTensor, Replicate
from torch.testing._internal.distributed.fake_pg import FakeStore

if not dist.is_initialized():
    dist.init_process_group("fake", rank=0, world_size=1, store=FakeStore())
MESH = DeviceMesh("cpu", [0])


def wrap(tensor):
    # `from_local` gives a view, and a leaf that is a view has rules of its own.
    return DTensor.from_local(tensor, MESH, [Replicate()]).detach()


def unwrap(tensor):
    return tensor.to_local()
