"""A worker whose backend cannot start, as on a busy GPU, leaves its batches to the rest."""

from __future__ import annotations

from typing import Any

import pytest

CANNOT_START = "gradspec_cannot_start"


class HandingOver:
    """A plugin for xdist's controller."""

    def __init__(self, config: pytest.Config) -> None:
        self.config = config

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: Any) -> None:
        session: Any = self.config.pluginmanager.getplugin("dsession")
        if not (session and (reason := getattr(report, CANNOT_START, None))):
            return
        others = [each for each in session.sched.nodes if each is not report.node]
        if all(each.shutting_down for each in others):
            return
        try:
            report.node.shutdown()
            session.sched.mark_test_pending(report.nodeid)
        except NotImplementedError:  # Only `load` and `worksteal` take a test back.
            return
        report.outcome = "skipped"
        report.longrepr = (*report.location[:2], f"another worker takes this batch: {reason}")
