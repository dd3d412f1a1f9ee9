"""Runs the code that defines a subclass or a context, and says in a line what is wrong with it."""

from __future__ import annotations

import contextlib
import importlib
import re
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gradspec.backends.pytorch.dtypes import refuses_dtype
from gradspec.backends.pytorch.surroundings import HELPERS, Subclass
from gradspec.model.errors import UsageError, first_line

HELPERS_FILE = "<helpers>"
# By origin. A class of this process is put here, since running its file would make another.
_LOADED: dict[str, dict[str, Any]] = {}


def functions_of(subclass: Subclass, torch: Any) -> dict[str, Any]:
    """`wrap`, `unwrap`, and the helpers that use them."""
    if subclass.origin not in _LOADED:
        keep(subclass, _defined_by(subclass.origin, torch))
    return _LOADED[subclass.origin]


def keep(subclass: Subclass, names: dict[str, Any]) -> None:
    exec(compile(HELPERS, HELPERS_FILE, "exec", optimize=0), names)
    _LOADED[subclass.origin] = names


def require_working_subclass(subclass: Subclass, torch: Any, device: Any) -> type:
    """Gives the class."""
    names, error = functions_of(subclass, torch), None
    for dtype in (torch.float32, torch.float64, torch.bfloat16, torch.float16):
        try:
            made = names["wrap"](torch.ones(2, dtype=dtype, device=device))
            break
        except Exception as raised:
            error = error or raised
            if not refuses_dtype(raised):
                raise UsageError(f"`wrap` raises {_described(raised)}") from None
    else:
        raise UsageError(f"`wrap` raises {_described(error)}")
    if type(made) in (torch.Tensor, torch.nn.Parameter) or not torch.is_tensor(made):
        kind = "plain tensor" if torch.is_tensor(made) else type(made).__name__
        raise UsageError(f"`wrap` must return a tensor subclass, and returns a {kind}")
    try:
        held = names["copies"](made)
    except Exception as raised:
        raise UsageError(f"`unwrap` raises {_described(raised)}") from None
    if kinds := [type(e).__name__ for e in held or [held] if type(e) is not torch.Tensor]:
        raise UsageError(
            f"`unwrap` must return a plain tensor or a tuple of them, and returns a {kinds[0]}"
        )
    return type(made)


def context_from(origin: str, torch: Any) -> Any:
    """It is entered once, to see that it can be."""
    context, name = _defined_by(origin, torch)["context"], origin.split()[3]
    if not callable(context):
        raise UsageError(f"{name} must be a class or a function, for `with {name}():`")
    try:
        made = context()
        if hasattr(made, "__enter__") and hasattr(made, "__exit__"):
            with made:
                return context
    except Exception as error:
        raise UsageError(f"`with {name}():` raises {_described(error)}") from None
    raise UsageError(f"{name}() must give a context manager, and gives a {type(made).__name__}")


def _defined_by(origin: str, torch: Any) -> dict[str, Any]:
    names = {"torch": torch}
    with _looking_in_the_current_folder():
        if plain_import := re.fullmatch(r"from (\S+) import (.+?)(?: as context)?", origin):
            _require_names(plain_import[1], plain_import[2].split(", "))
        exec(origin, names)
    return names


def _require_names(module: str, names: list[str]) -> None:
    try:
        found = importlib.import_module(module)
    except Exception as error:
        raise UsageError(f"cannot import {module!r}: {_described(error)}") from None
    if missing := [f"`{each}`" for each in sorted(names, key=len) if not hasattr(found, each)]:
        raise UsageError(f"the module {module} has no {' and no '.join(missing)}")


@contextlib.contextmanager
def _looking_in_the_current_folder() -> Iterator[None]:
    """As the backend's process does anyway. `gradspec.check` runs in the user's."""
    sys.path.append(folder := str(Path.cwd()))
    try:
        yield
    finally:
        del sys.path[len(sys.path) - 1 - sys.path[::-1].index(folder)]


def _described(error: BaseException | None) -> str:
    assert error
    frames = traceback.extract_tb(error.__traceback__)
    written = [e for e in frames if e.name in ("<module>", "wrap", "unwrap")][-1:]
    where = "".join(f" at {Path(each.filename).name}:{each.lineno}" for each in written)
    return f"{type(error).__name__}{where}: {first_line(error)}"
