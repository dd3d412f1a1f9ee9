"""What a check of a function finds, and the script that shows it."""

from __future__ import annotations

import contextlib
import pkgutil
import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gradspec.backends.pytorch.precision import lines_for_full_float32
from gradspec.backends.pytorch.surroundings import HELPERS
from gradspec.blackbox.pairs import place_of
from gradspec.blackbox.tensors import read, torch
from gradspec.blackbox.trial import RESULTS, Quantity, Trial
from gradspec.model.arrays import Array, dtype_named
from gradspec.model.program import literal
from gradspec.triage.reproductions.helpers import used_of

_RULES = ("OP-1", "OP-3", "OP-4", "MODE-1")
_IMPORTS = {
    "import copy": r"\bcopy\.deepcopy",
    "from math import inf, nan": r"\b(inf|nan)\b",
    "import torch": "",
    "import torch.nn.functional as F": r"\bF\.",
}


@dataclass
class Fault(Exception):
    trial: Trial
    rule: str
    what: str
    # The lines that follow the trial's, and fail.
    check: Sequence[str] = ()
    # Whether the gradient may be no derivative on purpose.
    is_by_differences: bool = False
    # A trial that ran before, and without which the fault may not show.
    after: Trial | None = None

    @property
    def variation(self) -> str:
        return ", ".join(filter(None, [self.trial.point.name, self.trial.use.name]))

    def __str__(self) -> str:
        return f"{self.variation or 'on the example'}: {self.what}"

    def script(self, origin: Sequence[str] | None = None) -> str:
        """`origin` has the lines that define `fn`, and `inputs` for an argument that needs it."""
        trial = self.trial
        definition, *lines = *trial.lines, *self.check
        if write := trial.write:
            lines.insert(write.start - 1, f"before = {write.tensor}.detach().clone()")
        elif trial.refusable and self.check:
            lines[trial.refusable - 1 :] = _unless_refused(trial, lines[trial.refusable - 1 :])
        earlier = _lines_up_to(trial.after or self.after)
        body = "\n".join([*earlier, definition, *_values(trial), *lines])
        imports = [line for line, use in _IMPORTS.items() if re.search(use, body)]
        origin = _origin(trial.subject.fn) if origin is None else origin
        if wrapping := trial.wrapping:
            origin = [*origin, wrapping.subclass.origin, "", *used_of(HELPERS, body)]
        kinds = {each.device.type for each in trial.given.values()} - {"cpu"}
        precision = lines_for_full_float32(torch, min(kinds, default="cpu"))
        return "\n".join([*imports, *origin, *precision, body]) + "\n"


@contextlib.contextmanager
def blaming(rule: str) -> Iterator[None]:
    """For a wrong result or an error. A forbidden write keeps its own rule."""
    try:
        yield
    except Fault as fault:
        fault.rule = rule if fault.rule in _RULES else fault.rule
        raise


def _values(trial: Trial) -> list[str]:
    return [f"{name} = {spelt(each)}" for name, each in trial.given.items()]


def _lines_up_to(trial: Trial | None) -> list[str]:
    """Those of the trials before it come first."""
    if trial is None:
        return []
    definition, *lines = trial.lines
    if trial.error:
        lines[-1:] = ["try:", textwrap.indent(lines[-1], "    "), "except Exception:", "    pass"]
    return [*_lines_up_to(trial.after), definition, *_values(trial), *lines, ""]


def _unless_refused(trial: Trial, lines: list[str]) -> list[str]:
    """The script must pass once the function is mended, which a refusal does too."""
    handling = "    pass"
    if trial.use.order > 1:  # `grad` would skip the node that refuses.
        below = RESULTS[trial.use.order - 1]
        total = f"[each.sum() for each in {below} if each is not None and each.requires_grad]"
        lines = [f"torch.autograd.backward({total}, retain_graph=True)", *lines]
        handling = '    assert "once_differentiable" in str(error), error'
    body = textwrap.indent("\n".join(lines), "    ")
    return ["try:", body, "except RuntimeError as error:  # A refusal is right too.", handling]


def describe(trial: Trial, quantity: Quantity) -> str:
    if quantity in trial.labels:
        return trial.labels[quantity]
    order, of = quantity
    subject = of if isinstance(of, str) else trial.subject.output(of)
    if order > 1 and not isinstance(of, str):
        subject = f"the cotangent of {subject}"
    return f"the {('', 'second ', 'third ')[order - 1]}gradient of {subject}" if order else subject


def wrong_element(
    trial: Trial, quantity: Quantity, at: int, limits: tuple[float, float], source: str
) -> Fault:
    """`source` is a clause that says where the right value comes from, and what it is."""
    actual, (low, high) = trial.seen[quantity], limits
    place = place_of(at, actual.shape, has_pairs=quantity in trial.paired)
    what = f"{place.within(describe(trial, quantity))} is {actual.flat[at]:.7g}"
    element = f"{trial.code[quantity]}{place.code}"
    holds = f"{float(low)!r} <= {element}.item() <= {float(high)!r}"
    holds = holds if low <= high else f"{element}.isnan()"
    return wrong(trial, quantity, f"{what}, but {source}", [f"assert {holds}, {element}"])


def wrong(trial: Trial, quantity: Quantity, what: str, check: Sequence[str]) -> Fault:
    return Fault(trial, _RULES[quantity.order], what, check)


def spelt(tensor: Any) -> str:
    is_narrow = tensor.is_floating_point() and tensor.itemsize == 1
    values: Array = (
        read(tensor).astype(np.float32 if is_narrow else dtype_named(str(tensor.dtype)))
        if tensor.is_floating_point()
        else tensor.cpu().numpy(force=True)
    )
    device = [] if tensor.device.type == "cpu" else [f"device={str(tensor.device)!r}"]
    code = literal(values, *device) + f".to({tensor.dtype})" * is_narrow
    if tensor.is_contiguous():
        return str(code)
    options = ", ".join([f"dtype={tensor.dtype}", *device])
    return f"torch.empty_strided({tuple(tensor.shape)}, {tensor.stride()}, {options}).copy_({code})"


def _origin(fn: Any) -> list[str]:
    owner = getattr(fn, "__self__", None)
    named, suffix = (owner, f".{fn.__name__}") if isinstance(owner, type) else (fn, "")
    with contextlib.suppress(Exception):
        if name := torch.overrides.resolve_name(fn):
            return [f"fn = {name if name.startswith('torch.') else f'torch.ops.{name}'}"]
        module, path = named.__module__, named.__qualname__
        if module != "__main__" and pkgutil.resolve_name(f"{module}:{path}") is named:
            return [f"from {module} import {path.partition('.')[0]}", f"fn = {path}{suffix}"]
    return ["# `fn` is the function or module that was checked, and `inputs` its example."]
