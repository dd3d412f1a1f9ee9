"""The pytest plugin. Every pytest loads it, so it imports and does nothing until it is asked."""

from __future__ import annotations

import argparse
import shlex
from collections.abc import Generator
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from .running.settings import BatchReport, Settings

PACKED_SETTINGS, _FLAGS = "--gradspec-settings", "--gradspec"
REPORT: pytest.StashKey[BatchReport] = pytest.StashKey()
_ASKED: pytest.StashKey[tuple[Settings, Path | None]] = pytest.StashKey()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption(PACKED_SETTINGS, help=argparse.SUPPRESS)
    parser.addoption(
        _FLAGS, metavar="FLAGS", help="The flags of `gradspec run`, for `pytest --pyargs gradspec`."
    )


def _asked(config: pytest.Config, *, withdraws: bool = False) -> tuple[Settings, Path | None]:
    """The settings, and the folder if the flags name one."""
    if _ASKED in config.stash:
        return config.stash[_ASKED]
    if packed := config.getoption(PACKED_SETTINGS):
        from .running.settings import unpack

        return config.stash.setdefault(_ASKED, (unpack(packed), None))
    from gradreport.files import FileError

    from .cli import parse_run_flags
    from .cli.commands import withdraw_earlier_reports
    from .errors import UsageError

    try:
        flags = shlex.split(config.getoption(_FLAGS) or "")
        if withdraws:
            withdraw_earlier_reports(flags, default=None)
        asked = parse_run_flags(flags)
    except (FileError, UsageError, ValueError) as error:
        raise pytest.UsageError(f"{_FLAGS}: {error}") from None
    return config.stash.setdefault(_ASKED, asked)


def settings_of(config: pytest.Config) -> Settings:
    return _asked(config)[0]


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption(_FLAGS) is None or hasattr(config, "workerinput"):
        return
    writes = not config.getoption("collectonly")
    settings, out = _asked(config, withdraws=writes)
    if out and writes:
        from .running.reporter import Reporter

        config.pluginmanager.register(Reporter(settings, out, config))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    """An attribute reaches xdist's controller, and stays out of pytest's own JUnit file."""
    report = yield
    if call.when == "call" and REPORT in item.stash:
        from .running.settings import REPORT_ATTRIBUTE, pack

        if item.config.getoption(PACKED_SETTINGS) or _asked(item.config)[1]:
            setattr(report, REPORT_ATTRIBUTE, pack(item.stash[REPORT]))
        del item.stash[REPORT]
    return report
