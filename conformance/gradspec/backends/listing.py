"""What `gradspec backends` prints. It imports no backend, so that a broken one cannot stop it."""

from __future__ import annotations

import importlib.metadata
import os
import pkgutil
import shutil

from packaging.version import Version
from rich.console import Console
from rich.table import Table
from rich.text import Text

from gradspec.backends import REGISTRY, Registration, plugged_in
from gradspec.backends.custom import how_to_install
from gradspec.backends.protocol.commands import NPM_PACKAGES, installed_version, what_is_missing
from gradspec.backends.pytorch.eager import HOW_TO_INSTALL
from gradspec.model.version import VERSION

_NOTES = """
`rules` are the spec's examples, `order` is the highest order of the derivatives that are judged,
and `writes` are the programs that write in place. A backend of your own is module:object.
PyTorch's backends take --device: cpu, cuda, lazy, or one that a module of --import registers."""


def print_backends(console: Console) -> None:
    table = Table(box=None, pad_edge=False)
    for heading in ("backend", "installed", "rules", "order", "writes", "what it is"):
        table.add_column(heading, no_wrap=heading != "what it is")
    advice = []
    for name, registered in (REGISTRY | plugged_in()).items():
        version, missing = _state(name, registered)
        table.add_row(
            *map(Text, (name, "no" if missing else version, *_abilities(name, registered)))
        )
        advice += [missing] if missing else []
    console.print(table)
    for text in (_NOTES, *dict.fromkeys(advice)):
        console.print(Text(text), soft_wrap=True)


def _abilities(name: str, registered: Registration) -> tuple[str, str, str, str]:
    if registered.package:
        adapter = pkgutil.resolve_name(registered.target)
        summary = f"{registered.summary}: {len(adapter.mapped)} operators"
        return "no", str(adapter.order), "yes" if adapter.mutable_views else "no", summary
    if name in NPM_PACKAGES:
        return "no", str(registered.order), "no", registered.summary
    if not registered.module:
        return "?", "?", "?", registered.summary
    return (
        "yes" if registered.runs_rules else "no",
        str(registered.order),
        "yes",
        registered.summary,
    )


def _state(name: str, registered: Registration) -> tuple[str, str | None]:
    """The version, and how to get what is missing."""
    if registered.is_reference:
        return VERSION, None
    if name in NPM_PACKAGES:
        return installed_version(name) or "", what_is_missing(name)
    if not (registered.module or registered.package):
        return "yes", None
    try:
        version = importlib.metadata.version(registered.distribution or "torch")
    except importlib.metadata.PackageNotFoundError:
        return "", how_to_install(name) if registered.package else HOW_TO_INSTALL
    if Version(version).release < Version(registered.since).release:
        return version, f"{name} needs torch {registered.since} or later."
    if name == "compile:inductor" and not shutil.which(os.environ.get("CXX", "g++")):
        return version, f"{name} needs a C++ compiler on the CPU: install g++, or set CXX."
    return version, None
