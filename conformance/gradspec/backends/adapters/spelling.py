"""Applies one entry of an adapter."""

from __future__ import annotations

import inspect
import re
import string
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache
from typing import Any

from gradspec.backends.adapters.declaration import Spelling
from gradspec.model.program import GETITEM, Form, Step, spell


@cache
def names_in(spelling: Spelling | Callable[..., object]) -> frozenset[str]:
    """The arguments that it takes."""
    if callable(spelling):
        return frozenset(inspect.signature(spelling).parameters)
    fields = (field for _, field, _, _ in string.Formatter().parse(spelling) if field is not None)
    return frozenset(re.split(r"[.\[]", field)[0] for field in fields)


def called(function: Callable[..., Any], arguments: Mapping[str, Any]) -> Any:
    return function(**{name: arguments[name] for name in names_in(function)})


def filled(spelling: Spelling, **arguments: Any) -> str | None:
    return called(spelling, arguments) if callable(spelling) else spelling.format(**arguments)


def call_of(step: Step) -> str:
    """The step as one PyTorch expression, with all its results."""
    if step.op.startswith("setitem"):
        target, index, value = step.args
        subscript = replace(step, op=GETITEM, form=Form.METHOD, args=(target, index)).code
        key = subscript.removeprefix(target.name)
        return f"({target.name}.__setitem__(np.s_{key}, {spell(value)}) or {target.name})"
    form = Form.INPLACE if step.form is Form.AUGMENTED else step.form
    return f"({replace(step, form=form, item=None).code})"
