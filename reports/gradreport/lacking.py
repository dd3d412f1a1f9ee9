"""What a backend declares that it lacks. No case that needs it can run, so one line lists all."""

from __future__ import annotations

import re
from collections.abc import Sequence

from .results import Abilities, CaseResult

_RULES, _OUT = "rules", "out="
_DTYPE = re.compile(r"bool|(b?float|int|complex)\d+")


def lacked_in(case: CaseResult) -> list[str]:
    """All that a `lacks` line could name to list an unsupported case."""
    return [*(case.lacks or ()), *[_RULES] * case.id.startswith("rules/")]


def undeclared_in(case: CaseResult, abilities: Abilities | None) -> list[str]:
    """What an error has shown to be lacking is not among these, as other cases may get past it."""

    def is_declarable(name: str) -> bool:
        is_operator = name in case.ops or name.removesuffix("_") in case.ops
        return is_operator or name in (_RULES, _OUT) or bool(_DTYPE.fullmatch(name))

    names = filter(is_declarable, lacked_in(case))
    return [name for name in names if abilities and not declares(abilities, name)]


def declares(abilities: Abilities, name: str) -> bool:
    if name == _RULES:
        return abilities.rules
    if _DTYPE.fullmatch(name):
        return name in abilities.dtypes
    if abilities.operators is None:
        return True
    writes = abilities.writes or []
    return bool(writes) if name == _OUT else name in abilities.operators or name in writes


def parsed(words: Sequence[str]) -> str:
    """Raises `ValueError`, with a message for the user."""
    if len(words) != 1 or not re.fullmatch(rf"[\w.]+|{_OUT}", words[0]):
        raise ValueError(
            f"name one operator, in-place form or dtype, or {_OUT} or {_RULES}; "
            "a reason goes after a #"
        )
    return words[0]
