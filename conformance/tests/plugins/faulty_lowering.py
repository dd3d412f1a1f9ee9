"""Has inductor compile `cos` for the `sin` of a 0-d tensor."""

import torch
from torch._functorch import config as aot_config
from torch._inductor import config
from torch._inductor.lowering import lowerings

_SIN, _COS = torch.ops.aten.sin.default, torch.ops.aten.cos.default
_sin = lowerings[_SIN]

# Or the wrong graph would be served to later runs.
config.fx_graph_cache = aot_config.enable_autograd_cache = False
lowerings[_SIN] = lambda x: _sin(x) if x.get_size() else lowerings[_COS](x)
