"""The options that several commands share."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Annotated

import typer

# Each worker holds its own copy of the backend, and on a GPU its own context.
_MOST_DEFAULT_WORKERS = 8
_MOST_DEFAULT_WORKERS_ON_A_DEVICE = 4

BackendOption = Annotated[
    str,
    typer.Option(
        "-b",
        "--backend",
        metavar="NAME",
        help="torch, jax, another that `gradspec backends` lists, or your own as module:object.",
    ),
]
Device = Annotated[
    str,
    typer.Option("--device", metavar="DEVICE", help="Where the backend computes, such as cuda."),
]
Imports = Annotated[
    list[str] | None,
    typer.Option(
        "--import",
        metavar="MODULE",
        help="Import this before the backend: a device plugin, a kernel library. Repeatable.",
    ),
]
Strict = Annotated[
    bool, typer.Option("--strict", help="Exit 1 also if a valid choice differs from PyTorch's.")
]
Workers = Annotated[
    int | None,
    typer.Option(
        "-n",
        metavar="WORKERS",
        min=1,
        help=f"Work in parallel. By default one for each core, up to {_MOST_DEFAULT_WORKERS}, "
        f"or {_MOST_DEFAULT_WORKERS_ON_A_DEVICE} on a GPU or other device.",
    ),
]
Timeout = Annotated[
    float,
    typer.Option(
        metavar="SECONDS", min=0.001, max=86400, help="Count a case as a crash after this long."
    ),
]
Out = Annotated[
    Path,
    typer.Option(metavar="DIR", help="Where the results, the reports and the reproductions go."),
]
Expect = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Excuse the failures that `gradspec expect` listed there."),
]
DEFAULT_OUT = Path("gradspec-results")


def worker_count(given: int | None, device: str) -> int:
    most = _MOST_DEFAULT_WORKERS if device == "cpu" else _MOST_DEFAULT_WORKERS_ON_A_DEVICE
    return given or min(os.cpu_count() or 1, most)


def names(lists: list[str] | None) -> tuple[str, ...]:
    return tuple(name.strip() for each in lists or [] for name in each.split(","))
