"""Keeps float32 in float32. PyTorch may compute its products in TF32 or bfloat16.

Since 2.9 each library and each kind of operator has an `fp32_precision`, which it may inherit. The
older flags live on beside those, and reading one raises while the two disagree.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

# By PyTorch's key. Each comes after those that it inherits from.
SETTINGS = {
    ("generic", "all"): "torch.backends.fp32_precision",
    ("cuda", "all"): "torch.backends.cudnn.fp32_precision",
    ("cuda", "matmul"): "torch.backends.cuda.matmul.fp32_precision",
    ("cuda", "conv"): "torch.backends.cudnn.conv.fp32_precision",
    ("cuda", "rnn"): "torch.backends.cudnn.rnn.fp32_precision",
    ("mkldnn", "matmul"): "torch.backends.mkldnn.matmul.fp32_precision",
    ("mkldnn", "conv"): "torch.backends.mkldnn.conv.fp32_precision",
    ("mkldnn", "rnn"): "torch.backends.mkldnn.rnn.fp32_precision",
}
_PARENTS = [("generic", "all"), ("cuda", "all"), ("mkldnn", "all")]
_PRODUCTS = [("cuda", "matmul"), ("mkldnn", "matmul")]
_OF_CUDNN = [("cuda", "conv"), ("cuda", "rnn")]
_OF_ONEDNN = [("mkldnn", "conv"), ("mkldnn", "rnn")]
_FULL, _INHERITED = "ieee", "none"


def lines_for_full_float32(torch: Any, kind: str) -> list[str]:
    """For a reproduction, whose process starts with TF32 in cuDNN whatever this one has."""
    lines = ["torch.backends.mkldnn.allow_tf32 = False"] * _has_tf32_on_xpu(torch, kind)
    if kind == "cuda" or _is_reduced(torch):
        lines += ["torch.set_float32_matmul_precision('highest')"]
        lines += ["torch.backends.cudnn.allow_tf32 = False"] * (kind == "cuda")
        if _has_settings(torch):
            keys = _OF_CUDNN if kind == "cuda" else _OF_ONEDNN
            lines += [f"{SETTINGS[key]} = {_FULL!r}" for key in keys]
    return lines


@contextmanager
def full_float32(torch: Any, kind: str, *, is_traced: bool = False) -> Iterator[None]:
    """On a device of this kind. A tracer reads cuDNN's older flag, and a kernel does not."""
    with ExitStack() as restore:
        if _has_tf32_on_xpu(torch, kind):
            _switch_off_tf32(torch.backends.mkldnn, restore)
        if kind == "cuda" or _is_reduced(torch):
            if _has_settings(torch):
                _switch_settings(torch, kind, restore, is_traced=is_traced)
            elif kind == "cuda":
                _switch_off_tf32(torch.backends.cudnn, restore)
            restore.callback(
                torch.set_float32_matmul_precision, torch.get_float32_matmul_precision()
            )
            torch.set_float32_matmul_precision("highest")
        yield


def _has_settings(torch: Any) -> bool:
    return hasattr(torch._C, "_get_fp32_precision_getter")


def _has_tf32_on_xpu(torch: Any, kind: str) -> bool:
    return kind == "xpu" and bool(getattr(torch.backends.mkldnn, "allow_tf32", False))


def _is_reduced(torch: Any) -> bool:
    """Whether oneDNN has been told to save digits, which it never does by default."""
    if not _has_settings(torch):
        return bool(torch.get_float32_matmul_precision() != "highest")
    read = torch._C._get_fp32_precision_getter
    return not {read("mkldnn", "matmul"), read("mkldnn", "conv")} <= {_FULL, _INHERITED}


def _switch_off_tf32(library: Any, restore: ExitStack) -> None:
    restore.callback(setattr, library, "allow_tf32", library.allow_tf32)
    library.allow_tf32 = False


def _switch_settings(torch: Any, kind: str, restore: ExitStack, *, is_traced: bool) -> None:
    # The public setter for all of oneDNN writes the generic setting.
    read, write = torch._C._get_fp32_precision_getter, torch._C._set_fp32_precision_setter

    def afterwards(key: tuple[str, str], precision: str) -> None:
        restore.callback(lambda: write(*key, precision))

    def switch(key: tuple[str, str], precision: str) -> None:
        afterwards(key, read(*key))
        write(*key, precision)

    has_parent = {read("generic", "all"), read("cuda", "all")} != {_INHERITED}
    for key in _PARENTS:  # A setting shows its own value only while it has none to inherit.
        switch(key, _INHERITED)
    for key in _PRODUCTS + _OF_ONEDNN:
        switch(key, _FULL)
    if kind != "cuda":
        return
    # Until cuDNN's settings are first written, they give TF32 unless they inherit. No value brings
    # that state back, so they are left to inherit where that will do.
    own = {key: read(*key) for key in _OF_CUDNN}
    write("cuda", "all", _FULL)
    inheriting = [key for key in _OF_CUDNN if read(*key) == _FULL]
    for key in own.keys() - inheriting:
        switch(key, _FULL)
    if is_traced and _is_cudnn_flag_on(torch):
        for key in inheriting:  # Setting the flag writes them.
            is_unwritten = own[key] == "tf32"
            afterwards(key, _INHERITED if is_unwritten and has_parent else own[key])
        restore.callback(torch._C._set_cudnn_allow_tf32, True)
        torch._C._set_cudnn_allow_tf32(False)


def _is_cudnn_flag_on(torch: Any) -> bool:
    """Once the settings are at full precision, it can only say so by raising."""
    try:
        return bool(torch.backends.cudnn.allow_tf32)
    except RuntimeError:
        return True
