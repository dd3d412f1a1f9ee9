"""How PyTorch says that a device has no kernel for an operator, a dtype or an option.

A missing derivative is not among these: it is the same on every device, and breaks OP-3.
"""

from __future__ import annotations

import re

from gradspec.backends.pytorch.lacks import frames_below_our_call

_ON_ANY_DEVICE = re.compile(
    r"Could not run 'aten::"
    r"|not (currently )?implemented for (the \w+ device|')"
    r"|has no implementation for the backend|DispatchStub: (unsupported device|missing kernel)"
    r"|doesn't support float64|^HalfTensor is not supported"
    r"|Low precision dtypes not supported|handle types other than float and double"
    r"|^linalg.pinv\((Half|BFloat16)|^linalg.vander supports .* but got (Half|BFloat16)"
    r"|^(nan)?quantile\(\) input tensor must be either float or double"
    r"|is not implemented on the CPU|is (only |not )supported on CUDA"
)
# Some of these name no device, and so would excuse too much on another.
_BY_DEVICE = {
    "mps": re.compile(
        r"not implemented on MPS device yet|^Adaptive pool MPS: Input height and width must both"
        r"|is not supported (on|for|with) MPS|^Not implemented for long on MPS"
        r"|^MPS (device )?does not support |for MPS does not support "
        r"|MPS (currently )?(only supports float|supports float32 only)"
        r"|MPS doesn't allow pivot == False|MPS backend but it does not have support for that dtype"
        r"|^MPS supports tensors with dimensions <="
        r"|Only float is supported!|^Only float(, bfloat)? and half (dtypes )?are supported"
        r"|^histogram is only supported for float32"
    ),
    "xpu": re.compile(
        r"is not supported (in oneDNN|on XPU)|is not implemented on the XPU"
        r"|Required aspect fp(16|64) is not supported"
    ),
}


def is_missing_kernel(error: BaseException, kind: str) -> bool:
    """On a device of this kind."""
    if not isinstance(error, RuntimeError | TypeError):
        return False
    own = _BY_DEVICE.get(kind)
    is_said = _ON_ANY_DEVICE.search(str(error)) or (own and own.search(str(error)))
    return bool(is_said) or (kind != "cpu" and _is_mixed_layer_norm(error))


def _is_mixed_layer_norm(error: BaseException) -> bool:
    """Only the CPU's kernel takes float32 parameters for a half-precision input."""
    if "expected scalar type" not in str(error):
        return False
    calls = [f.f_locals for f in frames_below_our_call(error) if f.f_code.co_name == "layer_norm"]
    operands = [call.get(name) for call in calls for name in ("input", "weight", "bias")]
    dtypes = {each.dtype for each in operands if each is not None}
    return len(dtypes) > 1
