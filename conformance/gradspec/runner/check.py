"""`gradspec check`, from the file to the exit status."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from rich.console import Console

from gradreport.results import CaseResult, Verdict
from gradreport.terminal import plain, print_summary
from gradspec.backends import registration
from gradspec.backends.process import BackendProcess
from gradspec.checker.coverage import Coverage
from gradspec.checker.inspection import NO_ANSWER, Inspection, complained
from gradspec.checker.modes import conclusion
from gradspec.checker.recording import Complaint, Recording, own_errors_refused
from gradspec.checker.user_file import UserFile
from gradspec.model.errors import UsageError
from gradspec.model.modes import Mode
from gradspec.runner import output
from gradspec.runner.follow_up import followed_up
from gradspec.runner.settings import Settings
from gradspec.triage.assess import Assessment
from gradspec.triage.examiner import Examiner
from gradspec.triage.grouping import Grouping
from gradspec.triage.unrun import unconfirmed


def check(path: Path, settings: Settings, out: Path, modes: tuple[Mode, ...] | None = None) -> int:
    """Without `modes`, the file may name its own."""
    if not path.is_file():
        raise UsageError(f"{path} is not a file")
    output.prepare(out)
    process = settings.start_backend()
    try:
        device = registration(settings.backend).torch_device(settings.device)
        found = process.record(UserFile(path, device, process.backend, modes))
        assessment, coverage = _conclusion(found, path.stem, process, settings)
        if process.stray_crash and not assessment.result.breaks_gate(strict=False):
            assessment = unconfirmed(assessment.result, process.stray_crash)
    except KeyboardInterrupt:
        raise UsageError("the check was cut short") from None
    finally:
        process.close()
    grouping = Grouping([assessment])
    groups = followed_up(grouping, settings, process.backend, shrinks=False)
    results = output.write(
        out,
        settings,
        process.backend,
        grouping,
        groups,
        complete=True,
        origin={"file": path.name},
        keep=path,
    )
    console = Console()
    if isinstance(found, Recording):
        steps = len(found.body + found.after)
        console.print(plain(f"Steps recorded from {path}: {steps}"), soft_wrap=True)
    for line in str(coverage).splitlines() if results.exit_status == 0 else ():
        console.print(plain(line), soft_wrap=True)
    print_summary(results, out, console)
    if (result := assessment.result).verdict in NO_ANSWER:
        raise UsageError(f"{result.verdict.value}: {result.message}")
    return results.exit_status


def _conclusion(
    found: object, name: str, process: BackendProcess, settings: Settings
) -> tuple[Assessment, Coverage]:
    """A file's `function` has been judged already, where it ran."""
    if isinstance(found, Complaint):
        return complained(found, name, []), Coverage(0)
    if isinstance(found, Coverage):
        result = CaseResult(f"programs/check/{name}", Verdict.PASS, [], None, "Check")
        return Assessment(replace(result, unjudged=list(found.unjudged) or None)), found
    assert isinstance(found, Recording)
    examiner = Examiner(process.backend, process.observe_one, excuses_known=False)
    with own_errors_refused():
        inspection = Inspection(found, name, examiner, settings.timeout, settings.strict)
        return conclusion(inspection, found.modes)
