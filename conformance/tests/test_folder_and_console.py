"""What a command leaves in its folder and on the console when things go wrong."""

import pytest
from typer.testing import CliRunner

from gradreport.results import Backend, CaseResult, Results, Verdict
from gradspec.cli import app

pytestmark = pytest.mark.slow

REPORTS = ("badge.svg", "summary.md", "junit.xml", "index.html")
REFERENCE = ("run", "-b", "reference", "--import", "plugin", "-n1")


def gradspec(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir() if path.is_file()}


@pytest.fixture
def green(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    case, out = CaseResult("ops/abs/0", Verdict.PASS, ["abs"], None), tmp_path / "gradspec-results"
    results = Results(suite="a", complete=True, backend=Backend("jax", "1", "cpu"), cases=[case])
    results.write(out / "results.json")
    assert gradspec("report", out, "--out", out).exit_code == 0
    return out


@pytest.mark.parametrize(
    "arguments",
    [
        "run --size huge",
        "run --no-such-flag --out=gradspec-results",
        "run --timeout nan",
        "run --ops narow",
        "run --expect missing.txt",
        "run --resume",
        "fuzz -b torhc",
        "fuzz -b jax:nothing -n many",
        "check missing.py",
        "report missing --out gradspec-results",
    ],
)
def test_a_wrong_call_withdraws_the_reports_and_keeps_the_results(green, arguments):
    before = contents(green)
    assert gradspec(*arguments.split()).exit_code == 2
    after = contents(green)
    assert after["results.json"] == before["results.json"]
    assert all("no result" in after[name] or 'errors="1"' in after[name] for name in REPORTS)
    gradspec("report", green, "--out", green)
    assert contents(green) == before


@pytest.mark.parametrize(
    "arguments", ["run -h", "run --list --ops narow", "run --ops x --out other"]
)
def test_a_call_that_would_not_write_there_withdraws_nothing(green, arguments):
    before = contents(green)
    gradspec(*arguments.split())
    assert contents(green) == before
    assert [each.name for each in green.parent.iterdir()] == [green.name]


@pytest.mark.parametrize("command", ["run", "fuzz", "check mine.py", "report gradspec-results"])
def test_a_file_of_the_user_s_is_never_replaced(green, command):
    (green.parent / "mine.py").touch()
    for name in (*REPORTS, "results.json"):
        (out := green.parent / f"with-{name}").mkdir()
        (out / name).write_text("# gradspec: my notes")
        run = gradspec(*command.split(), "--out", out)
        assert run.exit_code == 2 and "gradspec did not write it" in run.output
        assert [path.read_text() for path in out.iterdir()] == ["# gradspec: my notes"]


HOSTILE = "\u2717 \x1b[2J [/bold] ##[error]forged\n::error::forged\r::stop-commands::x"


def assert_inert(run):
    text = run.stdout + run.stderr
    assert "forged" in text and "\x1b" not in text and "##[" not in text
    assert not any(line.strip().startswith("::") for line in text.splitlines())


def test_a_failed_restart_keeps_the_backend_s_words_inert(shell):
    (shell.folder / "plugin.py").write_text(
        "import os, refgrad\n"
        f"if os.path.exists('crashed'): raise RuntimeError({HOSTILE!r})\n"
        "refgrad.abs = lambda x: (open('crashed', 'w'), os._exit(3))\n"
    )
    run = shell.gradspec(*REFERENCE, "--case=ops/abs/t/*", PYTHONIOENCODING="ascii")
    assert run.returncode == 1 and "cannot import 'plugin'" in run.stderr
    assert_inert(run)


def test_a_console_that_is_not_utf_8_changes_no_verdict_and_no_status(shell):
    (shell.folder / "plugin.py").write_text(
        "import refgrad\n"
        "from gradspec.backends.pytorch import reference\n"
        f"reference.VERSION = {HOSTILE * 3!r}\n"
        "real = refgrad.abs\n"
        f"refgrad.abs = lambda x: print({HOSTILE!r}) or real(x)\n"
    )
    run = shell.gradspec(*REFERENCE, "--case=ops/abs/t/plain", PYTHONIOENCODING="ascii")
    assert run.returncode == 0 and "\\u2717" in run.stdout
    assert_inert(run)
