"""Asks a device's own module, such as `torch.cuda`, about the very device that was named."""

from __future__ import annotations

import contextlib
import inspect
import platform
from collections.abc import Callable
from typing import Any


def synchronize(torch: Any, device: str) -> None:
    """Without an argument it would wait for device 0. That of MPS takes none."""
    kind, _, index = device.partition(":")
    if wait := getattr(getattr(torch, kind, None), "synchronize", None):
        wait(*([torch.device(device)] if index and _takes_an_argument(wait) else []))


def _takes_an_argument(function: Callable[..., Any]) -> bool:
    try:
        return bool(inspect.signature(function).parameters)
    except ValueError:  # Compiled code need not say.
        return False


def lacks_float64(torch: Any, device: str) -> bool:
    """Whether it says so itself, as many of Intel's GPUs do."""
    return _told(lambda: _asked(torch, device, "get_device_properties").has_fp64) is False


def described(torch: Any, device: str) -> str | None:
    """What a bug report needs, as far as this release and this device tell."""
    questions: dict[str, dict[str, Callable[[], object]]] = {
        "cpu": {"kernels for {}": lambda: torch.backends.cpu.get_cpu_capability()},
        "cuda": {
            "compute capability {0[0]}.{0[1]}": lambda: _asked(
                torch, device, "get_device_capability"
            ),
            "CUDA {}": lambda: torch.version.cuda,
            "HIP {}": lambda: torch.version.hip,
            "cuDNN {}": lambda: torch.version.cuda and torch.backends.cudnn.version(),
        },
        "mps": {
            "{}": lambda: torch.backends.mps.get_name(),
            "macOS {}": lambda: platform.mac_ver()[0],
        },
        "xpu": {
            "driver {}": lambda: _asked(torch, device, "get_device_properties").driver_version,
            "SYCL {}": lambda: torch.version.xpu,
        },
    }
    kind = device.partition(":")[0]
    name = (
        platform.machine()
        if kind == "cpu"
        else _told(lambda: _asked(torch, device, "get_device_name"))
    )
    answers = {"{0}": name} | {text: _told(ask) for text, ask in questions.get(kind, {}).items()}
    return ", ".join(text.format(each) for text, each in answers.items() if each) or None


def _asked(torch: Any, device: str, function: str) -> Any:
    return getattr(getattr(torch, device.partition(":")[0]), function)(torch.device(device))


def _told(ask: Callable[[], object]) -> object:
    with contextlib.suppress(Exception):
        return ask()
    return None
