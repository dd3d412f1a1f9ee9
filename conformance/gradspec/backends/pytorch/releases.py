"""What an older release of PyTorch may lack."""

from __future__ import annotations

import re
from pathlib import Path

from gradspec.backends.pytorch.lacks import frames_below_our_call, lacks_keyword, lacks_name

# The release that the spec describes, and how an older one shows that a call is new to it.
DESCRIBED = (2, 13)
_OLDER_RELEASE_LACKS = re.compile(
    r"invalid combination of arguments|must be Tensor, not"
    r"|look up dimensions by name, got: name = None|argument is not supported"
    r"|indices must be long, byte or bool"
    r"|the derivative for '(?!geqrf')\w+' is not implemented"  # No release has that of geqrf.
)
# The files of PyTorch that only hand our call on to its operators.
_WRAPPERS = ("functional.py", "_tensor.py", "_device.py", "_jit_internal.py")


def is_new_call(error: BaseException) -> bool:
    """Whether an older release does not know our call, as opposed to one that it makes."""
    files = {Path(each.f_code.co_filename).name for each in frames_below_our_call(error)}
    is_ours = files.issubset(_WRAPPERS) or not isinstance(error, TypeError)
    is_unknown = is_ours and _OLDER_RELEASE_LACKS.search(str(error))
    return bool(is_unknown) or lacks_name(error) or lacks_keyword(error)
