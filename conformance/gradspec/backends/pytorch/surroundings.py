"""What is put around a program, whatever its derivatives: a tensor subclass, and a context.

Each is source code. The adapter executes that code and a reproduction prints it.
"""

from __future__ import annotations

import re
import textwrap
from dataclasses import dataclass, fields, replace
from typing import Any

from gradreport.results import Backend
from gradspec.model.errors import UsageError
from gradspec.model.program import Program

SUBCLASS, CONTEXT = "subclass:", "context:"
_MODULE = r"[^\W\d]\w*(\.[^\W\d]\w*)*"

# What runs after the lines that define `wrap` and `unwrap`.
HELPERS = '''\
def copies(tensor):
    """The plain tensors that hold its values."""
    if type(tensor) in (torch.Tensor, torch.nn.Parameter) or not torch.is_tensor(tensor):
        return [tensor]
    with torch.no_grad():
        found = unwrap(tensor)
    return list(found) if isinstance(found, (tuple, list)) else [found]

def held(tensor):
    found = copies(tensor)
    if found[0] is tensor:
        return found
    for each in found:
        says, holds = (f"{t.dtype}{list(t.shape)}" for t in (tensor, each))
        assert says == holds, f"the tensor says that it is {says}, but holds {holds}"
    return [each.clone() if each._is_zerotensor() else each for each in found]

def plain(tensor):
    """Copies may differ in the order of their sums, but not in half of their digits."""
    first, *others = held(tensor)
    for each in others:
        atol = 0
        if first.is_floating_point() and first.numel():
            size = first.detach().nan_to_num(0, 0, 0).abs().max().item()
            atol = torch.finfo(first.dtype).eps ** 0.5 * size
        is_same = torch.allclose(each, first, rtol=0, atol=atol, equal_nan=True)
        assert is_same, f"the copies of the tensor differ: {first} and {each}"
    return first

def like(tensor, vector):
    """A cotangent or a direction is of the subclass if its tensor is."""
    return vector if type(tensor) is torch.Tensor else wrap(vector)

def wrapping(factory):
    def make(*args, **kwargs):
        made = factory(*args, **kwargs)
        return wrap(made.detach()).requires_grad_() if made.requires_grad else wrap(made)
    return make
'''
# No tensor may be called so.
NAMES = ("wrap", "unwrap", "copies", "held", "plain", "like", "wrapping", "context", "Subclass")


@dataclass(frozen=True)
class Subclass:
    # The code that defines `wrap` and `unwrap`.
    origin: str
    # The buffers that are wrapped. `None` for all.
    only: frozenset[str] | None = None

    def wraps(self, buffer: str) -> bool:
        return self.only is None or buffer in self.only


@dataclass(frozen=True)
class Surroundings:
    subclass: Subclass | None = None
    # The line that defines `context`.
    context: str | None = None

    def __bool__(self) -> bool:
        return bool(self.subclass or self.context)

    @property
    def origin(self) -> list[str]:
        return list(filter(None, [self.subclass.origin if self.subclass else None, self.context]))

    def made(self, buffer: str, code: str) -> str:
        return f"wrap({code})" if self.subclass and self.subclass.wraps(buffer) else code

    def like(self, tensor: str, code: str) -> str:
        return f"like({tensor}, {code})" if self.subclass else code

    def within(self, lines: list[str]) -> list[str]:
        inside = (textwrap.indent(each, "    ") for each in lines)
        return ["with context():", *inside] if self.context else lines


def subclass_in(module: str) -> Subclass:
    if not (isinstance(module, str) and re.fullmatch(_MODULE, module)):
        raise UsageError(
            f"a subclass is named by the module that has its `wrap` and `unwrap`, not by {module!r}"
        )
    return Subclass(f"from {module} import unwrap, wrap")


def named_by(backend: str) -> Surroundings:
    if backend.startswith(SUBCLASS):
        return Surroundings(subclass=subclass_in(backend.removeprefix(SUBCLASS)))
    if not backend.startswith(CONTEXT):
        return Surroundings()
    module, _, name = backend.removeprefix(CONTEXT).partition(":")
    if not (re.fullmatch(_MODULE, module) and name.isidentifier()):
        raise UsageError(f"a context is named as {CONTEXT}MODULE:NAME, not as {backend!r}")
    return Surroundings(context=f"from {module} import {name} as context")


@dataclass(frozen=True, repr=False)
class ProgramOnSubclass(Program):
    """Tells an adapter of the subclass that a user's inputs have brought along."""

    subclass: Subclass | None = None


@dataclass(frozen=True)
class BackendOnSubclass(Backend):
    """Tells a reproduction the same."""

    subclass: Subclass | None = None


def on_subclass(program: Program, subclass: Subclass | None) -> ProgramOnSubclass:
    return ProgramOnSubclass(**_parts(program, Program), subclass=subclass)


def with_subclass(backend: Backend, subclass: Subclass) -> BackendOnSubclass:
    return BackendOnSubclass(**_parts(backend, Backend), subclass=subclass)


def _parts(whole: Any, kind: Any) -> dict[str, Any]:
    return {each.name: getattr(whole, each.name) for each in fields(kind)}


def surroundings_of(backend: Backend, subject: object = None) -> Surroundings:
    named = named_by(backend.name)
    for each in (backend, subject):
        if isinstance(each, ProgramOnSubclass | BackendOnSubclass):
            named = replace(named, subclass=each.subclass)
    return named
