"""What a backend could do, and whether it still can. The gate and `diff` share it.

A backend is asked only for what it declares, so it could lose an ability and fail no case.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from .results import Abilities

# By the name of an ability: its members, or for `second_gradients` the operators without it.
Held = Mapping[str, tuple[str, ...]]

_LISTS = ("dtypes", "operators")
_SECOND_GRADIENTS = "second_gradients"
_NAMES = (_SECOND_GRADIENTS, "rules", "mutable_views", "version_checks", *_LISTS)


def held_by(abilities: Abilities) -> dict[str, tuple[str, ...]]:
    held = {
        _SECOND_GRADIENTS: abilities.once_differentiable if abilities.order > 1 else None,
        "rules": [] if abilities.rules else None,
        "mutable_views": [] if abilities.mutable_views else None,
        "version_checks": [] if abilities.version_checks else None,
        "dtypes": abilities.dtypes or None,
        "operators": abilities.operators or None,
    }
    return {name: tuple(members) for name, members in held.items() if members is not None}


def lost(before: Held, abilities: Abilities | None) -> list[str]:
    if abilities is None:
        return []
    now, losses = held_by(abilities), []
    for name, members in before.items():
        if name == "operators" and abilities.operators is None:
            continue  # It has them all.
        if name not in now:
            losses.append(name)
        elif name == _SECOND_GRADIENTS:
            # An operator that is new has lost nothing.
            had = set(before.get("operators", now[name])).difference(members)
            losses += [f"{name} of {each}" for each in now[name] if each in had]
        else:
            losses += [f"{name[:-1]} {each}" for each in members if each not in now[name]]
    return losses


def spelt(name: str, members: tuple[str, ...]) -> str:
    return " ".join([name, *["except"] * bool(members and name == _SECOND_GRADIENTS), *members])


def parsed(words: Sequence[str]) -> tuple[str, tuple[str, ...]]:
    """Raises `ValueError`, with a message for the user."""
    first, *members = " ".join(words).replace(",", " ").split() or [""]
    name = first.lower()
    if name not in _NAMES:
        raise ValueError(f"{first!r} is not one of the abilities {', '.join(_NAMES)}")
    if name == _SECOND_GRADIENTS and members[:1] == ["except"]:
        return name, tuple(members[1:])
    if name in _LISTS and not members:
        raise ValueError(f"name the {name}, or remove the line")
    if name not in _LISTS and members:
        raise ValueError(f"{members[0]!r} cannot follow {name}; a reason goes after a #")
    return name, tuple(members)
