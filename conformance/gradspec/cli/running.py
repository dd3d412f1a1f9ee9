"""The commands that run a backend. They import the runner late, once the backend is starting."""

from __future__ import annotations

import math
import random
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from gradreport.expectations import read_expectations
from gradspec.backends import modes_for, registration
from gradspec.backends.process import head_start
from gradspec.cases.sizes import Size
from gradspec.cases.suite import Selection
from gradspec.cli.exits import one_line_errors
from gradspec.cli.options import (
    DEFAULT_OUT,
    BackendOption,
    Cases,
    Device,
    Dtypes,
    Expect,
    Imports,
    Modes,
    Only,
    Ops,
    Order,
    Out,
    Own,
    ShardOption,
    SizeOption,
    StartTimeout,
    Strict,
    Timeout,
    Verbose,
    Workers,
    shard_named,
    worker_count,
)
from gradspec.cli.spellings import dtypes, operators
from gradspec.model.errors import UsageError
from gradspec.model.modes import up_to_order
from gradspec.runner.settings import Settings


def _in_modes(selection: Selection, backend: str, names: list[str] | None) -> Selection:
    modes = modes_for(backend, names)
    if implied := registration(backend).mode:
        return replace(selection, implied=implied)
    return replace(selection, mode=up_to_order(selection.order, modes))


def run(
    context: typer.Context,
    backend: BackendOption = "torch",
    device: Device = "cpu",
    imports: Imports = None,
    only: Only = None,
    size: SizeOption = Size.FULL,
    dtype: Dtypes = None,
    ops: Ops = None,
    own: Own = False,
    order: Order = 2,
    mode: Modes = None,
    case: Cases = None,
    shard: ShardOption = None,
    expect: Expect = None,
    list_only: Annotated[
        bool, typer.Option("--list", help="Print the ids of the selected cases, and run nothing.")
    ] = False,
    strict: Strict = False,
    verbose: Verbose = False,
    exit_first: Annotated[bool, typer.Option("-x", help="Stop at the first failure.")] = False,
    workers: Workers = "auto",
    timeout: Timeout = 120,
    start_timeout: StartTimeout = None,
    out: Out = DEFAULT_OUT,
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on with the incomplete run in --out.")
    ] = False,
) -> None:
    """Run the conformance suite on a backend.

    Exit status: 0 if it conforms; 1 if a case fails or crashes; 2 for a wrong call, a backend that
    cannot start, or a run that was cut short or judged nothing.

    \b
    Examples:
      gradspec run --size standard
      gradspec run --device cuda
      gradspec run -b compile:inductor --size smoke
      gradspec run --size smoke --dtype float32,bfloat16
      gradspec run --size standard --mode all
      gradspec run --ops narrow,mul --strict
      gradspec run --ops add,mul --own --order 1
      gradspec run -b jax --shard 1/4 --expect expectations.txt
      gradspec run --import my_plugin --device my_device --only rules
    """
    with one_line_errors():
        selection = Selection(
            only,
            operators(ops),
            tuple(case or []),
            dtypes(dtype),
            size,
            shard_named(shard),
            own,
            order,
        )
        selection = _in_modes(selection, backend, mode)
        listed = read_expectations(expect) if expect else None
        settings = Settings(
            backend,
            device,
            tuple(imports or []),
            selection,
            strict,
            exit_first,
            timeout,
            listed,
            start_timeout,
            verbose,
        )
        count = worker_count(workers, device)
        if context.obj:  # pytest is the runner already, and only wants the flags read.
            settings.require_matches()
            if resume:
                raise UsageError("--resume is for `gradspec run`; pytest has --lf and --sw")
            context.obj(settings, out)
            return
        if list_only:
            from gradspec.runner.run import list_cases

            list_cases(settings)
            return
        status = _run(settings, out, count, resume=resume, may_run_alone=workers == "auto")
    raise typer.Exit(status)


def _run(settings: Settings, out: Path, workers: int, *, resume: bool, may_run_alone: bool) -> int:
    selection = settings.selection
    if may_run_alone and settings.is_plain_pytorch and (selection.ops or selection.case):
        with head_start(settings.backend, settings.device):
            from gradspec.runner.run import run_alone

            if (status := run_alone(settings, out, resume=resume)) is not None:
                return status
    from gradspec.runner.run import run

    return run(settings, out, workers, resume=resume)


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
    order: Order = 2,
    mode: Modes = None,
    expect: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Leave out the operators that fail by this file."),
    ] = None,
    strict: Strict = False,
    verbose: Verbose = False,
    workers: Workers = "auto",
    timeout: Timeout = 120,
    start_timeout: StartTimeout = None,
    out: Out = DEFAULT_OUT,
) -> None:
    """Search for new failures in random programs, and shrink what is found.

    The exit status is that of `gradspec run`.

    \b
    Examples:
      gradspec fuzz --device cuda --seconds 600
      gradspec fuzz --ops index_put,scatter_add --seed 7
    """
    with one_line_errors():
        registration(backend)
        if math.isnan(seconds):
            raise UsageError("--seconds must be a number")
        drawn_in = dtypes(dtype) or ("float64", "float32")
        selection = Selection(ops=operators(ops), dtype=drawn_in, order=order)
        selection = _in_modes(selection, backend, mode)
        selection.require_floating()
        listed = read_expectations(expect) if expect else None
        settings = Settings(
            backend,
            device,
            tuple(imports or []),
            selection,
            strict,
            False,
            timeout,
            listed,
            start_timeout,
            verbose,
        )
        seed = random.randrange(10**6) if seed is None else seed
        from gradspec.runner import run as running

        status = running.fuzz(settings, out, worker_count(workers, device), seed, seconds)
    raise typer.Exit(status)


def check(
    file: Annotated[
        Path,
        typer.Argument(
            metavar="FILE", help="A Python file that defines `inputs`, and `program` or `function`."
        ),
    ],
    backend: BackendOption = "torch",
    device: Device = "cpu",
    imports: Imports = None,
    mode: Modes = None,
    strict: Strict = False,
    timeout: Timeout = 120,
    start_timeout: StartTimeout = None,
    out: Out = DEFAULT_OUT,
) -> None:
    """Check the gradients of your own code, and name the line or the variation that is wrong.

    Exit status: 0 if all is right; 1 if your code or the backend is wrong; 2 if it cannot tell.

    \b
    An example of FILE:
      import torch
      program = torch.nn.Linear(3, 2)
      inputs = (torch.randn(4, 3),)

    Define `function` in place of `program` to run a kernel or a custom Function as a black box.
    """
    with one_line_errors():
        modes = modes_for(backend, mode) if mode or registration(backend).mode else None
        imported = tuple(imports or [])
        settings = Settings(
            backend, device, imported, Selection(), strict, False, timeout, None, start_timeout
        )
        from gradspec.runner.check import check as check_file

        status = check_file(file, settings, out, modes)
    raise typer.Exit(status)
