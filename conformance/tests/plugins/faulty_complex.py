"""`sqrt` reads memory without its conjugate bit, and takes -0.0 for 0.0."""

import torch

_sqrt = torch.sqrt
torch.sqrt = lambda z: _sqrt((z.conj() if z.is_conj() else z) + 0)
