"""What `gradspec backends` prints. It imports no backend, so that a broken one cannot stop it."""

from __future__ import annotations

import importlib.metadata
import os
import shutil

from packaging.version import Version
from rich.console import Console
from rich.table import Table
from rich.text import Text

from .. import __version__
from . import REGISTRY, Registration
from .pytorch import HOW_TO_INSTALL

_NOTES = """
Every backend runs the operator cases and the programs. `rules` are the spec's examples, and
`order` is the highest order of the derivatives that are judged.
PyTorch's backends take --device: cpu, cuda, lazy, or one that a module of --import registers."""


def print_backends(console: Console) -> None:
    table = Table(box=None, pad_edge=False)
    for heading in ("backend", "installed", "rules", "order", "what it is"):
        table.add_column(heading, no_wrap=heading != "what it is")
    advice = []
    for name, registered in REGISTRY.items():
        version, missing = _state(name, registered)
        rules = "yes" if registered.runs_rules else "no"
        cells = (name, "no" if missing else version, rules, str(registered.order))
        table.add_row(*map(Text, (*cells, registered.summary)))
        advice += [missing] if missing else []
    console.print(table)
    for text in (_NOTES, *dict.fromkeys(advice)):
        console.print(Text(text), soft_wrap=True)


def _state(name: str, registered: Registration) -> tuple[str, str | None]:
    """The version, and how to get what is missing."""
    if registered.is_reference:
        return __version__, None
    try:
        version = importlib.metadata.version("torch")
    except importlib.metadata.PackageNotFoundError:
        return "", HOW_TO_INSTALL
    if Version(version).release < Version(registered.since).release:
        return version, f"{name} needs torch {registered.since} or later."
    if name == "compile:inductor" and not shutil.which(os.environ.get("CXX", "g++")):
        return version, f"{name} needs a C++ compiler on the CPU: install g++, or set CXX."
    return version, None
