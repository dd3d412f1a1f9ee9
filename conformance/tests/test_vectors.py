"""`gradspec vectors`. Their verdicts are held to those of `run` in `javascript_tests`."""

import json

import pytest

SELECTION = ("--case=ops/amax/t2x3x4,dim=-1/values=*", "--case=ops/sin/t2x3/plain")


def files(folder):
    return {str(e.relative_to(folder)): e.read_bytes() for e in folder.rglob("*") if e.is_file()}


def test_the_same_selection_gives_the_same_bytes(shell):
    for seed, workers in (("1", "-n1"), ("2", "-n2")):
        run = shell.gradspec("vectors", *SELECTION, workers, "--out", seed, PYTHONHASHSEED=seed)
        assert run.returncode == 0, run.stderr
    first = files(shell.folder / "1")
    assert first == files(shell.folder / "2")
    counts = {name: len(text.splitlines()) for name, text in first.items() if name != "index.json"}
    assert json.loads(first["index.json"])["files"] == counts and len(counts) == 2


def test_an_export_replaces_the_files_of_an_earlier_one_and_no_others(shell):
    shell.gradspec("vectors", *SELECTION, "-n1", "--out=v")
    (notes := shell.folder / "v" / "notes.txt").write_text("mine")
    index = json.loads((path := notes.with_name("index.json")).read_text())
    path.write_text(json.dumps(index | {"files": index["files"] | {"notes.txt": 1}}))
    assert shell.gradspec("vectors", SELECTION[1], "--out=v").returncode == 0
    assert files(notes.parent).keys() == {"index.json", "notes.txt", "ops/sin.jsonl"}


@pytest.mark.parametrize("name", ["index.json", "ops/sin.jsonl"])
def test_a_file_of_the_user_is_not_replaced(shell, name):
    (own := shell.folder / "v" / name).parent.mkdir(parents=True)
    own.write_text("{}")
    run = shell.gradspec("vectors", SELECTION[1], "--out=v")
    assert run.returncode == 2 and "not replaced" in run.stderr
    assert files(shell.folder / "v") == {name: b"{}"}


def test_a_selection_without_a_vector_is_an_error_that_says_why(shell):
    run = shell.gradspec("vectors", "--case=rules/VIEW-1/*", "--out=v")
    assert run.returncode == 2 and "the spec's examples" in run.stderr


def test_float32_and_order_are_those_of_a_backend_that_has_no_more(shell):
    shell.gradspec("vectors", SELECTION[1], "--float32", "--order=1", "--out=v")
    request = json.loads((shell.folder / "v" / "ops" / "sin.jsonl").read_text())["request"]
    assert request["buffers"]["x"]["dtype"] == "float32" and len(request["passes"]) == 1
