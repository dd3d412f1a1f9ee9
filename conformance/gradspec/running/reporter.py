"""Under plain pytest with `--out`: writes the results that `gradspec run` would."""

from __future__ import annotations

from contextlib import ExitStack
from pathlib import Path

import pytest

from gradreport.files import FileError

from ..errors import UsageError
from . import output
from .console import complain, escape_what_it_cannot_encode
from .interrupts import interrupts
from .run import conclude
from .session import Collector
from .settings import Settings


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
                conclude(self.settings, self.out, self.harvested(self.settings.batches()))
        except (FileError, UsageError) as error:
            complain(f"wrote no results: {error}")
            session.exitstatus = session.exitstatus or pytest.ExitCode.INTERRUPTED
