"""The pytest plugin that every worker loads: the settings, the batches and the backend."""

from __future__ import annotations

from collections.abc import Iterator

import pytest

from ..backends.process import BackendProcess
from ..errors import UsageError
from .crashes import CrashLedger
from .settings import OPTION, Settings, unpack


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption(OPTION, help="Set by `gradspec run`.")


def _settings(config: pytest.Config) -> Settings:
    settings: Settings = unpack(config.getoption(OPTION))
    return settings


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    batches = _settings(metafunc.config).batches()
    metafunc.parametrize("batch", batches, ids=[batch.prefix for batch in batches])


@pytest.fixture(scope="session")
def settings(pytestconfig: pytest.Config) -> Settings:
    return _settings(pytestconfig)


@pytest.fixture(scope="session")
def ledger() -> CrashLedger:
    return CrashLedger()


@pytest.fixture(scope="session")
def process(settings: Settings) -> Iterator[BackendProcess | UsageError]:
    try:
        started = settings.start_backend()
    except UsageError as error:
        yield error
        return
    yield started
    started.close()
