"""What pytest needs to run batches. The plugin loads it in every pytest, so it imports little."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Generator
from typing import TYPE_CHECKING

import pytest

from gradspec.runner.handing_over import CANNOT_START, HandingOver

if TYPE_CHECKING:
    from gradspec.runner.settings import BatchReport, Settings

PACKED_SETTINGS = "--gradspec-settings"
REPORT_ATTRIBUTE = "gradspec_report"
# Whoever starts pytest leaves here how to get the settings.
SETTINGS: pytest.StashKey[Callable[[], Settings]] = pytest.StashKey()
# Set if something collects the batches' reports.
SENDS_REPORTS: pytest.StashKey[bool] = pytest.StashKey()
REPORT: pytest.StashKey[BatchReport] = pytest.StashKey()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption(PACKED_SETTINGS, help=argparse.SUPPRESS)


def pytest_configure(config: pytest.Config) -> None:
    config.pluginmanager.register(HandingOver(config))
    if packed := config.getoption(PACKED_SETTINGS):
        from gradspec.runner.settings import unpack

        settings = unpack(packed)
        config.stash[SETTINGS], config.stash[SENDS_REPORTS] = (lambda: settings), True


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    """An attribute reaches xdist's controller, and stays out of pytest's own JUnit file."""
    report = yield
    if call.when == "call" and REPORT in item.stash:
        from gradspec.runner.settings import pack

        if item.config.stash.get(SENDS_REPORTS, False):
            setattr(report, REPORT_ATTRIBUTE, pack(item.stash[REPORT]))
        setattr(report, CANNOT_START, item.stash[REPORT].cannot_start)
        del item.stash[REPORT]
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_logreport(report: pytest.TestReport) -> Generator[None, None, None]:
    """pytest keeps every report to the end, in a worker too. By now this one has been passed on."""
    yield
    vars(report).pop(REPORT_ATTRIBUTE, None)
