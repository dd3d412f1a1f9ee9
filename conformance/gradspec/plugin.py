"""The pytest plugin. Every pytest loads it, so it imports and does nothing until it is asked."""

from __future__ import annotations

import shlex
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from gradspec.runner.handing_over import HandingOver
from gradspec.runner.hooks import SENDS_REPORTS, SETTINGS
from gradspec.runner.hooks import pytest_runtest_logreport as pytest_runtest_logreport
from gradspec.runner.hooks import pytest_runtest_makereport as pytest_runtest_makereport

if TYPE_CHECKING:
    from gradspec.runner.settings import Settings

_FLAGS = "--gradspec"


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption(
        _FLAGS, metavar="FLAGS", help="The flags of `gradspec run`, for `pytest --pyargs gradspec`."
    )


def _parsed(text: str, *, withdraws: bool = False) -> tuple[Settings, Path | None]:
    """The settings, and the folder if the flags name one."""
    from gradreport.files import FileError
    from gradspec.cli import parse_run_flags
    from gradspec.cli.commands import withdraw_earlier_reports
    from gradspec.model.errors import UsageError

    try:
        flags = shlex.split(text)
        if withdraws:
            withdraw_earlier_reports(flags, default=None)
        return parse_run_flags(flags)
    except (FileError, UsageError, ValueError) as error:
        raise pytest.UsageError(f"{_FLAGS}: {error}") from None


def pytest_configure(config: pytest.Config) -> None:
    config.pluginmanager.register(HandingOver(config))
    if (flags := config.getoption(_FLAGS)) is None:
        parse = cache(_parsed)
        config.stash[SETTINGS] = lambda: parse("")[0]
        return
    writes = not (config.getoption("collectonly") or hasattr(config, "workerinput"))
    settings, out = _parsed(flags, withdraws=writes)
    config.stash[SETTINGS], config.stash[SENDS_REPORTS] = (lambda: settings), bool(out)
    if out and writes:
        from gradspec.runner.reporter import Reporter

        config.pluginmanager.register(Reporter(settings, out, config))
