"""Starts a backend that is named by where it is: an adapter, or a library with PyTorch's API."""

from __future__ import annotations

import importlib.util
import pkgutil
import traceback
from pathlib import Path

from gradspec.backends import Adapter, registration
from gradspec.backends.adapters.adapter import Translating
from gradspec.backends.adapters.declaration import Framework
from gradspec.backends.pytorch.library import Library
from gradspec.model.errors import UsageError, first_line


def start(name: str, device: str) -> Adapter:
    registered = registration(name)
    if registered.package and importlib.util.find_spec(registered.package) is None:
        raise UsageError(how_to_install(name))
    try:
        found = pkgutil.resolve_name(registered.target)
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        written = [each for each in frames if each.name == "<module>"]
        where = "".join(f" at {Path(each.filename).name}:{each.lineno}" for each in written[-1:])
        reason = f"{type(error).__name__}{where}: {first_line(error)}"
        raise UsageError(f"cannot load the backend {registered.target}: {reason}") from None
    if isinstance(found, Framework):
        return Translating(name, device, found)
    if hasattr(found, "tensor") and hasattr(found, "autograd"):
        return Library(name, device, found, registered.target)
    adapters = [key for key in dir(found) if isinstance(getattr(found, key, None), Framework)]
    raise UsageError(
        f"{registered.target} is neither a gradspec.Framework nor a module with PyTorch's "
        "`tensor` and `autograd`"
        + "".join(f"; did you mean {registered.target}:{key}?" for key in adapters[:1])
    )


def how_to_install(name: str) -> str:
    package = registration(name).package
    return f'{package} is not installed; install your own build, or: pip install ".[{package}]"'
