"""Has inductor compile `cos` for the `sin` of a 0-d tensor."""

import torch
from torch._inductor.lowering import lowerings

_SIN, _COS = torch.ops.aten.sin.default, torch.ops.aten.cos.default
_sin = lowerings[_SIN]

lowerings[_SIN] = lambda x: _sin(x) if x.get_size() else lowerings[_COS](x)
