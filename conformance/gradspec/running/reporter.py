"""Under plain pytest with `--out`: writes the results that `gradspec run` would."""

from __future__ import annotations

from pathlib import Path

import pytest

from gradreport.files import FileError

from ..errors import UsageError
from . import output
from .run import conclude
from .session import Collector
from .settings import Settings


class Reporter(Collector):
    def __init__(self, settings: Settings, out: Path) -> None:
        super().__init__(lambda report: None, journals=None)
        self.settings, self.out = settings, out
        try:
            output.prepare(out)
        except UsageError as error:
            raise pytest.UsageError(str(error)) from None

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        print("\n")
        try:
            conclude(self.settings, self.out, self.harvested(self.settings.batches()))
        except (FileError, UsageError) as error:
            print(f"gradspec wrote no results: {error}")
            session.exitstatus = session.exitstatus or pytest.ExitCode.INTERRUPTED
