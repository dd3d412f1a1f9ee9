"""Under plain pytest with `--out`: writes the results that `gradspec run` would."""

from __future__ import annotations

from contextlib import ExitStack
from pathlib import Path

import pytest

from gradreport.files import FileError
from gradspec.model.errors import UsageError
from gradspec.runner import output
from gradspec.runner.console import complain, escape_what_it_cannot_encode
from gradspec.runner.interrupts import interrupts
from gradspec.runner.run import conclude
from gradspec.runner.session import Collector
from gradspec.runner.settings import Settings


class Reporter(Collector):
    def __init__(self, settings: Settings, out: Path, config: pytest.Config) -> None:
        super().__init__(lambda report: None, journals=None)
        self.settings, self.out = settings, out
        try:
            output.prepare(out)
        except (FileError, UsageError) as error:
            raise pytest.UsageError(str(error)) from None
        stack = ExitStack()
        stack.enter_context(interrupts(allowed=True))
        config.add_cleanup(stack.close)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        print("\n")
        escape_what_it_cannot_encode()
        try:
            with interrupts(allowed=False):
                conclude(self.settings, self.out, self.session_report(self.settings.batches()))
        except (FileError, UsageError) as error:
            complain(f"wrote no results: {error}")
            session.exitstatus = session.exitstatus or pytest.ExitCode.INTERRUPTED
