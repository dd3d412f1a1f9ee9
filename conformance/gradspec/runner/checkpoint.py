"""What a run has judged so far, kept in its folder for `--resume`.

The folder may come from anywhere. So it holds verdicts as JSON, and nothing that is run or
unpickled. Shrinking needs more than a verdict, so a case that has evidence is run again.
"""

from __future__ import annotations

import hashlib
import json
import re
import sys
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from gradreport.files import FileError, read_text, write_text
from gradreport.reading import read_results
from gradreport.results import Backend, CaseResult
from gradspec.cases.sizes import Size
from gradspec.cases.suite import digest
from gradspec.model.errors import UsageError
from gradspec.model.version import VERSION
from gradspec.triage.assess import Assessment, Evidence

if TYPE_CHECKING:
    from gradspec.runner.settings import Settings

_FOLDER = "resume"
# The run's name, then what the file holds. Nothing else in the folder is touched.
_OURS = re.compile(r"gradspec-(?P<name>[0-9a-f]{32})\.(run\.json|earlier\.json|\w+\.jsonl)")


@dataclass(frozen=True)
class _Line:
    case: CaseResult
    has_evidence: bool


@dataclass(frozen=True)
class Checkpoint:
    out: Path
    # All that a verdict depends on, apart from what the backend says of itself.
    terms: dict[str, Any]
    name: str = field(default_factory=lambda: uuid.uuid4().hex)

    def _path(self, ending: str) -> Path:
        return self.out / _FOLDER / f"gradspec-{self.name}.{ending}"

    def _path_of(self, prefix: str) -> Path:
        return self._path(f"{hashlib.sha256(prefix.encode()).hexdigest()[:16]}.jsonl")

    def judged(self, prefix: str) -> dict[str, Assessment]:
        """The cases of a batch so far, by id."""
        found, path = {}, self._path_of(prefix)
        for text in path.read_bytes().splitlines() if path.is_file() else []:
            with suppress(
                ValueError, msgspec.DecodeError
            ):  # It was cut off, and its case runs again.
                line = msgspec.convert(json.loads(text), _Line)
                found[line.case.id] = _recalled(line)
        return found

    @contextmanager
    def keeping(self, prefix: str, backend: Backend) -> Iterator[Callable[[Assessment], None]]:
        path = self._path_of(prefix)
        with _writing(path):
            if not self._path("run.json").exists():
                self._begin(backend)
            file = path.open("ab", buffering=0)

        def keep(assessment: Assessment) -> None:
            line = {"case": assessment.result.as_json(), "has_evidence": bool(assessment.evidence)}
            with _writing(path):
                file.write(f"\n{json.dumps(line)}".encode())

        with file:
            yield keep

    def _begin(self, backend: Backend) -> None:
        """Only a backend that has started displaces an earlier run. Workers may race here."""
        for path, name in _files(self.out).items():
            if name != self.name and not path.name.endswith(".earlier.json"):
                path.unlink(missing_ok=True)
        write_text(self._path("run.json"), json.dumps(self.terms | _terms_of(backend)))
        with suppress(FileNotFoundError):  # If this run is killed, they must not pass for its own.
            (self.out / "results.json").replace(self._path("earlier.json"))

    def discard(self) -> None:
        with suppress(OSError):
            for path in _files(self.out):
                path.unlink()
            (self.out / _FOLDER).rmdir()


def exists(out: Path) -> bool:
    return bool(_begun(out))


def fresh(out: Path, settings: Settings) -> Checkpoint:
    selection, listed = settings.selection, settings.expectations
    entries = listed and sorted(
        [*(str(replace(e, reason=e.why, comments=())) for e in listed.entries), *listed.lacks]
    )
    terms = {
        "gradspec": VERSION,
        "the suite": digest(),
        "-b": settings.backend,
        "--device": settings.device,
        "--import": settings.imports,
        "--timeout": settings.timeout,
        "--expect": listed and hashlib.sha256(repr(entries).encode()).hexdigest()[:16],
    }
    terms |= _filters(selection.as_json() | {"shard": selection.shard})
    return Checkpoint(out, json.loads(json.dumps(terms)))


def resumed(out: Path, settings: Settings) -> tuple[Checkpoint, Backend | None]:
    """With nothing to go on with, a fresh one and no backend. Refuses before it changes a file."""
    asked = fresh(out, settings)
    if not (begun := _begun(out)):
        _require_nothing_to_lose(asked)
        return asked, None
    path, name = begun
    try:
        earlier = dict(json.loads(read_text(path)))
    except (ValueError, TypeError):
        raise FileError(path, "it is damaged; leave out --resume to start over") from None
    _require_alike(out, earlier, asked.terms)
    process = settings.start_backend()
    process.close()
    _require_alike(out, earlier, _terms_of(process.declared))
    return replace(asked, name=name), process.declared


def _require_nothing_to_lose(asked: Checkpoint) -> None:
    """A finished run with the same flags is made anew, so that a job can always pass the flag."""
    if not (asked.out / "results.json").exists():
        return
    results = read_results(asked.out)
    if not results.complete:
        raise _refusal(asked.out, f"it left no {_FOLDER}/ folder")
    shard = results.shard and [results.shard.numbers[0], results.shard.of]
    earlier: dict[str, Any] = {"-b": results.backend.name, "--device": results.backend.device}
    earlier |= {"--import": results.backend.imports} | _filters(
        results.selection | {"shard": shard}
    )
    _require_alike(asked.out, earlier, {name: asked.terms[name] for name in earlier})


def _filters(selection: dict[str, Any]) -> dict[str, Any]:
    return {
        **{f"--{name}": selection.get(name) for name in ("only", "own", "order")},
        "--size": next((each.value for each in Size if selection.get(each.value)), "full"),
        "--shard": "/".join(map(str, selection["shard"] or ())),
        **{f"--{name}": sorted(selection.get(name, ())) for name in ("ops", "case", "dtype")},
        "--mode": selection.get("mode", ["vjp"]),
    }


def _terms_of(backend: Backend) -> dict[str, Any]:
    abilities = asdict(backend.abilities) if backend.abilities else {}
    declared = {f"the backend's {name}": each for name, each in abilities.items()}
    return {"the backend's version": backend.version} | declared


def _require_alike(out: Path, earlier: dict[str, Any], asked: dict[str, Any]) -> None:
    def shown(value: Any) -> str:
        text = ",".join(map(str, value)) if isinstance(value, list) else value
        return "not given" if text in (None, "") else str(text)[:100]

    for name, value in asked.items():
        if earlier.get(name) != value:
            raise _refusal(out, f"{name} was {shown(earlier.get(name))}, and is {shown(value)}")


def _refusal(out: Path, cause: str) -> UsageError:
    return UsageError(f"cannot resume the run in {out}: {cause}; leave out --resume to start over")


def _files(out: Path) -> dict[Path, str]:
    paths = sorted((out / _FOLDER).glob("gradspec-*"))
    return {path: match["name"] for path in paths if (match := _OURS.fullmatch(path.name))}


def _begun(out: Path) -> tuple[Path, str] | None:
    return next((each for each in _files(out).items() if each[0].name.endswith(".run.json")), None)


def _recalled(line: _Line) -> Assessment:
    """The evidence has no program, and is too large to be shown in place of any that has."""
    result = replace(line.case, failure=None)
    cause = "".join(result.id.split("/")[1:2])
    evidence = Evidence(result.rule or "", cause, (sys.maxsize, 0))
    return Assessment(result, evidence if line.has_evidence else None)


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UsageError(f"cannot write to {path.parent}: {error.strerror}") from None
    except FileError as error:
        raise UsageError(str(error)) from None
