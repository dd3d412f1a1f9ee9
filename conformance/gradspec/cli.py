"""The command line."""

from __future__ import annotations

import math
import os
import random
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.markdown import Markdown

from gradreport.terminal import plain

from . import __version__
from .backends import registration
from .backends.listing import print_backends
from .cases.suite import Part, Selection, Size
from .errors import UsageError
from .explain import explain as explanation
from .running import run as running
from .running.check import check as check_file
from .running.settings import Settings

# Each worker holds its own copy of the backend, and on a GPU its own context.
_MOST_DEFAULT_WORKERS = 8
_MOST_DEFAULT_WORKERS_ON_A_DEVICE = 4

app = typer.Typer(
    help="Does this backend differentiate programs the way PyTorch does? Start with: gradspec run",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


@contextmanager
def _one_line_errors() -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        Console(stderr=True).print(plain(f"gradspec: {error}"), soft_wrap=True)
        raise typer.Exit(2) from None


def _names(lists: list[str] | None) -> tuple[str, ...]:
    return tuple(name.strip() for each in lists or [] for name in each.split(","))


def _print_version(asked: bool) -> None:
    if asked:
        print(f"gradspec {__version__}")
        raise typer.Exit


@app.callback()
def _main(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    pass


BackendOption = Annotated[
    str,
    typer.Option(
        "-b",
        "--backend",
        metavar="NAME",
        help="torch, compile:inductor, or another that `gradspec backends` lists.",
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
    Path, typer.Option(metavar="DIR", help="Where results.json and the reproductions go.")
]
_DEFAULT_OUT = Path("gradspec-results")


def _workers(given: int | None, device: str) -> int:
    most = _MOST_DEFAULT_WORKERS if device == "cpu" else _MOST_DEFAULT_WORKERS_ON_A_DEVICE
    return given or min(os.cpu_count() or 1, most)


@app.command()
def run(
    backend: BackendOption = "torch",
    device: Device = "cpu",
    imports: Imports = None,
    only: Annotated[Part | None, typer.Option(help="Run one part of the suite.")] = None,
    size: Annotated[
        Size, typer.Option(help="smoke is about 1,200 cases that touch every operator and rule.")
    ] = Size.FULL,
    dtype: Annotated[
        list[str] | None,
        typer.Option(
            metavar="T,...",
            help="The dtypes to run. By default float64,float32,int64,bool; "
            "float16 and bfloat16 run only if named.",
        ),
    ] = None,
    ops: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME,...", help="Keep the cases that use one of these operators."),
    ] = None,
    case: Annotated[
        list[str] | None,
        typer.Option(
            metavar="GLOB",
            help="Keep the cases whose id matches, such as 'rules/VIEW-*'. Repeatable.",
        ),
    ] = None,
    list_only: Annotated[
        bool, typer.Option("--list", help="Print the ids of the selected cases, and run nothing.")
    ] = False,
    strict: Strict = False,
    exit_first: Annotated[bool, typer.Option("-x", help="Stop at the first failure.")] = False,
    workers: Workers = None,
    timeout: Timeout = 120,
    out: Out = _DEFAULT_OUT,
) -> None:
    """Run the conformance suite on a backend.

    Exit status: 0 if it conforms; 1 if a case fails or crashes; 2 for a wrong call, a backend that
    cannot start, or a run that was cut short or judged nothing.

    \b
    Examples:
      gradspec run --device cuda
      gradspec run -b compile:inductor --size smoke
      gradspec run --size smoke --dtype float32,bfloat16
      gradspec run --ops narrow,mul --strict
      gradspec run --import my_plugin --device my_device --only rules
    """
    with _one_line_errors():
        registration(backend)
        smoke = size is Size.SMOKE
        selection = Selection(only, _names(ops), tuple(case or []), _names(dtype), smoke)
        if list_only:
            running.list_cases(selection)
            return
        settings = Settings(
            backend, device, tuple(imports or []), selection, strict, exit_first, timeout
        )
        status = running.run(settings, out, _workers(workers, device))
    raise typer.Exit(status)


@app.command()
def fuzz(
    backend: BackendOption = "torch",
    device: Device = "cpu",
    imports: Imports = None,
    seconds: Annotated[
        float, typer.Option(metavar="S", min=0, max=86400, help="How long to draw programs.")
    ] = 60,
    seed: Annotated[
        int | None,
        typer.Option(
            metavar="N", help="Draw the programs of an earlier search. By default random."
        ),
    ] = None,
    ops: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME,...", help="Draw programs that use one of these operators."),
    ] = None,
    dtype: Annotated[
        list[str] | None,
        typer.Option(metavar="T,...", help="The dtypes to draw from. By default float64,float32."),
    ] = None,
    strict: Strict = False,
    workers: Workers = None,
    timeout: Timeout = 120,
    out: Out = _DEFAULT_OUT,
) -> None:
    """Search for new failures in random programs, and shrink what is found.

    The exit status is that of `gradspec run`.

    \b
    Examples:
      gradspec fuzz --device cuda --seconds 600
      gradspec fuzz --ops index_put,scatter_add --seed 7
    """
    with _one_line_errors():
        registration(backend)
        if math.isnan(seconds):
            raise UsageError("--seconds must be a number")
        selection = Selection(ops=_names(ops), dtype=_names(dtype) or ("float64", "float32"))
        selection.require_floating()
        settings = Settings(
            backend, device, tuple(imports or []), selection, strict, False, timeout
        )
        seed = random.randrange(10**6) if seed is None else seed
        status = running.fuzz(settings, out, _workers(workers, device), seed, seconds)
    raise typer.Exit(status)


@app.command()
def check(
    file: Annotated[
        Path,
        typer.Argument(metavar="FILE", help="A Python file that defines `program` and `inputs`."),
    ],
    backend: BackendOption = "torch",
    device: Device = "cpu",
    imports: Imports = None,
    strict: Strict = False,
    timeout: Timeout = 120,
    out: Out = _DEFAULT_OUT,
) -> None:
    """Check your own function or module, and name the first step that a backend gets wrong.

    Exit status: 0 if the backend is right; 1 if it is wrong; 2 if the code cannot be checked.

    \b
    An example of FILE:
      import torch
      program = torch.nn.Linear(3, 2)
      inputs = (torch.randn(4, 3),)
    """
    with _one_line_errors():
        registration(backend)
        imported = tuple(imports or [])
        settings = Settings(backend, device, imported, Selection(), strict, False, timeout)
        status = check_file(file, settings, out)
    raise typer.Exit(status)


@app.command()
def backends() -> None:
    """List the backends: which are installed, what each can do, and how to get the rest."""
    print_backends(Console())


@app.command()
def explain(
    name: Annotated[
        str,
        typer.Argument(
            metavar="RULE_OR_OP", help="A rule such as VIEW-3, or an operator such as narrow."
        ),
    ],
) -> None:
    """Print a rule with its examples, or what the spec says of an operator."""
    with _one_line_errors():
        text = explanation(name)
    console = Console()
    if console.is_terminal:
        console.print(Markdown(text))
    else:
        print(text)
