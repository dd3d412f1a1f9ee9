"""The options that several commands share."""

from __future__ import annotations

import math
import re
from pathlib import Path
from typing import Annotated

import typer

from gradspec.backends.process import LEAST_SECONDS_TO_START
from gradspec.cases.sizes import Size
from gradspec.cases.suite import Part
from gradspec.model.errors import UsageError
from gradspec.model.modes import Mode
from gradspec.runner.cores import usable_cores

# Each worker holds its own copy of the backend, and on a GPU its own context.
_MOST_DEFAULT_WORKERS = 8
_MOST_DEFAULT_WORKERS_ON_A_DEVICE = 4


def _a_number(given: float | None) -> float | None:
    if given is not None and math.isnan(given):
        raise typer.BadParameter("it must be a number")
    return given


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
Order = Annotated[
    int,
    typer.Option(
        metavar="1|2", min=1, max=2, help="1 leaves out second gradients and `create_graph`."
    ),
]
Modes = Annotated[
    list[str] | None,
    typer.Option(
        "--mode",
        metavar="NAME,...",
        help=f"How to differentiate: {', '.join(each.value for each in Mode)}, or all. "
        "By default vjp.",
    ),
]
Verbose = Annotated[
    bool,
    typer.Option(
        "-v", "--verbose", help="Print every failure in full, known ones too, and each chapter."
    ),
]
Strict = Annotated[
    bool, typer.Option("--strict", help="Exit 1 also if a valid choice differs from PyTorch's.")
]
Workers = Annotated[
    str,
    typer.Option(
        "-n",
        metavar="WORKERS",
        help=f"Work in parallel. auto is one for each core, up to {_MOST_DEFAULT_WORKERS}, "
        f"or {_MOST_DEFAULT_WORKERS_ON_A_DEVICE} on a GPU or other device.",
    ),
]
Timeout = Annotated[
    float,
    typer.Option(
        metavar="SECONDS",
        min=0.001,
        max=86400,
        callback=_a_number,
        help="Count a case as a crash after this long.",
    ),
]
StartTimeout = Annotated[
    float | None,
    typer.Option(
        metavar="SECONDS",
        min=0.001,
        max=86400,
        callback=_a_number,
        help="Give up a backend that has not started after this long. "
        f"By default --timeout, and at least {LEAST_SECONDS_TO_START}.",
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
Only = Annotated[Part | None, typer.Option(help="Run one part of the suite.")]
SizeOption = Annotated[
    Size,
    typer.Option(help="smoke touches every operator and rule. standard is for every commit."),
]
Dtypes = Annotated[
    list[str] | None,
    typer.Option(
        metavar="T,...",
        help="The dtypes to run. By default float64,float32,int64,bool and a sample of the "
        "complex cases. float16, bfloat16, complex64 and complex128 run if named.",
    ),
]
Ops = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME,...", help="Keep the cases that use one of these operators."),
]
Own = Annotated[
    bool, typer.Option("--own", help="With --ops, keep only those operators' own cases.")
]
Cases = Annotated[
    list[str] | None,
    typer.Option(
        metavar="GLOB",
        help="Keep the cases whose id matches, such as 'rules/VIEW-*'. Repeatable.",
    ),
]
ShardOption = Annotated[
    str | None,
    typer.Option(metavar="I/N", help="Run the Ith of N even parts. `gradspec report` merges them."),
]
DEFAULT_OUT = Path("gradspec-results")


def shard_named(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    match = re.fullmatch(r"(\d{1,6})/(\d{1,6})", text)
    if not (match and 1 <= int(match[1]) <= int(match[2])):
        raise UsageError(f"--shard takes I/N, with I from 1 to N, and not {text!r}")
    return int(match[1]), int(match[2])


def worker_count(given: str, device: str) -> int:
    """As pytest-xdist reads it, for which 0 is no process beside this one."""
    if given.strip().isdecimal():
        return max(int(given), 1)
    if given.lower() not in ("auto", "logical"):
        raise UsageError(f"-n takes a number or auto, and not {given!r}")
    most = _MOST_DEFAULT_WORKERS if device == "cpu" else _MOST_DEFAULT_WORKERS_ON_A_DEVICE
    return min(usable_cores(), most)
