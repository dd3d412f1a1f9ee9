"""`gradspec check`, from the file to the exit status."""

from __future__ import annotations

from pathlib import Path

from rich.console import Console

from gradreport.terminal import plain, print_summary
from gradspec.backends import registration
from gradspec.checker.inspection import NO_ANSWER, Inspection
from gradspec.checker.recording import Recording, own_errors_refused
from gradspec.checker.user_file import UserFile
from gradspec.model.errors import UsageError
from gradspec.runner import output
from gradspec.runner.follow_up import followed_up
from gradspec.runner.settings import Settings
from gradspec.triage.examiner import Examiner
from gradspec.triage.grouping import group_failures


def check(path: Path, settings: Settings, out: Path) -> int:
    if not path.is_file():
        raise UsageError(f"{path} is not a file")
    output.prepare(out)
    process = settings.start_backend()
    try:
        device = registration(settings.backend).torch_device(settings.device)
        program = process.record(UserFile(path, device, process.backend))
        assert isinstance(program, Recording)
        examiner = Examiner(process.backend, process.observe_one, excuses_known=False)
        inspection = Inspection(program, path.stem, examiner, settings.timeout)
        with own_errors_refused():
            assessment, coverage = inspection.conclusion()
    except KeyboardInterrupt:
        raise UsageError("the check was cut short") from None
    finally:
        process.close()
    groups = followed_up(group_failures([assessment]), settings, process.backend, shrinks=False)
    results = output.write(
        out,
        settings,
        process.backend,
        [assessment],
        groups,
        complete=True,
        origin={"file": path.name},
        keep=path,
    )
    console = Console()
    console.print(
        plain(f"Steps recorded from {path}: {len(program.body + program.after)}"), soft_wrap=True
    )
    for line in str(coverage).splitlines() if results.exit_status == 0 else ():
        console.print(plain(line), soft_wrap=True)
    print_summary(results, out, console)
    if (result := assessment.result).verdict in NO_ANSWER:
        raise UsageError(f"{result.verdict.value}: {result.message}")
    return results.exit_status
