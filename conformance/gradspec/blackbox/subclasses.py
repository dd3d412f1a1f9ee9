"""How to make and read the tensor subclass of a user's input, as code that a script can print."""

from __future__ import annotations

import ast
import inspect
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gradspec.backends.pytorch import loading
from gradspec.backends.pytorch.surroundings import Subclass
from gradspec.blackbox.tensors import torch
from gradspec.model.errors import UsageError, first_line

_UNWRAP_ITSELF = """\
def unwrap(tensor):
    with torch._C.DisableTorchFunctionSubclass(), torch._C._DisableTorchDispatch():
        return torch.Tensor._make_subclass(torch.Tensor, tensor)"""


def is_subclass(tensor: Any) -> bool:
    """A subclass of Parameter that intercepts nothing computes as any tensor does."""
    kind = type(tensor)
    is_inert = isinstance(tensor, torch.nn.Parameter) and all(
        getattr(kind, name, None) is getattr(torch.nn.Parameter, name, None)
        for name in ("__torch_function__", "__torch_dispatch__")
    )
    return kind is not torch.Tensor and not is_inert


class Wrapping:
    def __init__(self, subclass: Subclass, kind: type) -> None:
        self.subclass, self.kind = subclass, kind
        self.functions = loading.functions_of(subclass, torch)
        self.wrap = self.functions["wrap"]

    def plain(self, tensor: Any) -> Any:
        return self.functions["plain"](tensor) if is_subclass(tensor) else tensor

    def held(self, tensor: Any) -> Any:
        """The first of its copies, whatever the others hold."""
        return self.functions["copies"](tensor)[0] if is_subclass(tensor) else tensor

    def values_of(self, tensor: Any) -> Any:
        """Of a user's input, which is at fault if it has none."""
        if type(tensor) is not self.kind:
            both = f"{self.kind.__name__} and {type(tensor).__name__}"
            raise UsageError(f"only one tensor subclass can be checked at a time, not {both}")
        try:
            return self.plain(tensor).detach()
        except Exception as error:
            why = f"{type(error).__name__}: {first_line(error)[:100]}"
            raise UsageError(
                f"a {self.kind.__name__} cannot be read as one tensor: {why}"
            ) from None


def wrapping_by(named: Subclass, device: Any) -> Wrapping:
    return Wrapping(named, loading.require_working_subclass(named, torch, device))


def wrapping_of(tensor: Any, advice: str) -> Wrapping:
    """For a subclass that is nothing but its values. `advice` says how to name any other."""
    kind = type(tensor)
    for definitions in _ways_to_make(tensor):
        subclass, names = Subclass(f"{_import_of(kind)}\n\n{definitions}"), {"torch": torch}
        exec(definitions, names)
        names["Subclass"] = kind
        try:
            if _is_remade(tensor, names):
                loading.keep(subclass, names)
                return Wrapping(subclass, kind)
        except Exception:  # This way is not its own, and the next may be.
            continue
    raise UsageError(
        f"the tensor subclass {kind.__name__} holds more than its values, so it needs a module "
        f"with `wrap` and `unwrap`: {advice}"
    )


def _attributes(tensor: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """Those that are tensors, and the others."""
    slots = (name for each in type(tensor).__mro__ for name in vars(each).get("__slots__", ()))
    found = vars(tensor) | {e: getattr(tensor, e) for e in slots if not e.startswith("__")}
    inner = {name: each for name, each in found.items() if torch.is_tensor(each)}
    return inner, {k: e for k, e in found.items() if k not in inner and k != "_is_param"}


def _ways_to_make(tensor: Any) -> Iterator[str]:
    inner, others = _attributes(tensor)
    if not inner:
        if _is_literal(others) and _has_memory(tensor):
            kept = f"    made.__dict__.update({others!r})\n" * bool(others)
            made = "    made = torch.Tensor._make_subclass(Subclass, tensor)\n"
            yield f"def wrap(tensor):\n{made}{kept}    return made\n\n{_UNWRAP_ITSELF}"
        return
    copies = dict.fromkeys(inner, "tensor.clone()") | {next(iter(inner)): "tensor"}
    unwrap = f"def unwrap(tensor):\n    return {', '.join(f'tensor.{name}' for name in inner)}"
    if hasattr(tensor, "__tensor_flatten__") and _is_literal(
        meta := tensor.__tensor_flatten__()[1]
    ):
        parts = ", ".join(f"{name!r}: {code}" for name, code in copies.items())
        call = f"__tensor_unflatten__({{{parts}}}, {meta!r}, tensor.shape, tensor.stride())"
        yield f"def wrap(tensor):\n    return Subclass.{call}\n\n{unwrap}"
    options = [f"{name}={each!r}" for name, each in others.items()] * _is_literal(others)
    for arguments in dict.fromkeys([(*copies.values(), *options), (*copies.values(),)]):
        yield f"def wrap(tensor):\n    return Subclass({', '.join(arguments)})\n\n{unwrap}"


def _is_literal(value: Any) -> bool:
    try:
        return bool(ast.literal_eval(repr(value)) == value)
    except (ValueError, SyntaxError):
        return False


def _has_memory(tensor: Any) -> bool:
    try:
        return bool(tensor.data_ptr() or not tensor.numel())
    except RuntimeError:
        return False


def _is_remade(tensor: Any, names: dict[str, Any]) -> bool:
    inner, others = _attributes(tensor)
    first = next(iter(inner.values())) if inner else names["unwrap"](tensor)
    for each in (first, *inner.values()):
        is_alike = (each.shape, each.dtype) == (tensor.shape, tensor.dtype)
        if type(each) is not torch.Tensor or not is_alike:
            return False
    made = names["wrap"](first.detach().clone())
    remade, its_others = _attributes(made)
    return type(made) is type(tensor) and remade.keys() == inner.keys() and its_others == others


def _import_of(kind: type) -> str:
    """The lines that call the class `Subclass` in another process."""
    name, module = kind.__qualname__, sys.modules.get(kind.__module__)
    methods = (getattr(each, "__func__", each) for each in vars(kind).values())
    files = (each.__code__.co_filename for each in methods if inspect.isfunction(each))
    file = Path(getattr(module, "__file__", None) or next(files, "")).resolve()
    if not (name.isidentifier() and file.is_file()):
        return f"# Define {kind.__name__} here.\nSubclass = {kind.__name__}"
    if module is None or kind.__module__ == "__main__":
        found = f"globals().get({name!r}) or runpy.run_path({str(file)!r})[{name!r}]"
        return f"import runpy, sys\nsys.path.insert(0, {str(file.parent)!r})\nSubclass = {found}"
    depth = kind.__module__.count(".") + (file.stem == "__init__")
    root = file.parents[min(depth, len(file.parents) - 1)]
    line = f"from {kind.__module__} import {name} as Subclass"
    is_installed = root.name in ("site-packages", "dist-packages")
    return line if is_installed else f"import sys\nsys.path.insert(0, {str(root)!r})\n{line}"
