"""The store saves time, and changes no verdict whatever state it is in."""

import shutil
import subprocess
import sys
from contextlib import closing
from dataclasses import replace

import msgspec
import numpy as np
import pytest
from pins import digest

from gradspec.cases.case import Filter
from gradspec.cases.suite import Selection
from gradspec.model.program import DTYPES, Program
from gradspec.oracle.answers import Oracle
from gradspec.runner.selecting import fill_store
from gradspec.store import batch_file, folder
from gradspec.store.batch_file import BatchFile
from gradspec.store.format import decode_answer, decode_program, encode_answer, encode_program
from gradspec.store.records import Records

PLUGIN = """
import refgrad
from refgrad.ops import transcendental
transcendental.cos.derivatives["input"] = lambda grad, ctx: grad * ctx.input.sin()
def __getattr__(name):
    return getattr(refgrad, name)
"""
RUN = ("run", "-b", "wrong_cos", "-n1", "--case", "ops/sin/t2x3/x=*", "--case", "ops/cos/t/plain")


def as_data(answer):
    facts = {
        fact: each if isinstance(each, bool) else (each.dtype, each.shape, each.tobytes())
        for fact, each in answer.facts.items()
    }
    return replace(answer, facts=facts)


def test_an_answer_is_the_same_from_the_builder_the_oracle_and_the_store():
    selection, count = Selection(dtype=DTYPES, shard=(7, 100)), 0
    for batch in selection.batches():
        for case in selection.cases(batch, with_answers=True):
            if isinstance(case.subject, Program):
                program = decode_program(encode_program(case.subject))
                assert digest(program) == digest(case.subject), case.id
                stored, fresh = decode_answer(encode_answer(case.answer)), Oracle(program).answer
                assert as_data(case.answer) == as_data(stored) == as_data(fresh), case.id
                count += 1
    assert count > 1500


def test_the_format_has_only_types_that_any_library_reads(cases):
    def is_plain(data):
        if isinstance(data, dict):
            return all(isinstance(key, str) and is_plain(each) for key, each in data.items())
        is_leaf = isinstance(data, str | bytes | int | float | None)
        return all(map(is_plain, data)) if isinstance(data, list) else is_leaf

    (case,) = cases("ops/getitem.advanced/t3x4,(:,i3)/overwrite=y")
    answer = Oracle(case.subject).with_spread()
    assert decode_answer(encode_answer(answer)).moves == answer.moves != {}
    for data in (encode_program(case.subject), encode_answer(answer)):
        assert is_plain(msgspec.msgpack.decode(data))


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("GRADSPEC_CACHE", str(tmp_path / "cache"))
    return folder.folder()


def test_a_stored_case_is_not_built_again_and_others_are_not_built_at_all(store):
    selection, built = Selection(case=("ops/sin/t2x3/x=strided",)), []
    (batch,) = selection.batches()

    def answers():
        def counted(candidate):
            return candidate._replace(build=lambda: built.append(1) or candidate.build())

        file = BatchFile(batch.prefix)
        found = list(
            selection.cases(batch, adapt=lambda e: file.stored(counted(e)), with_answers=True)
        )
        file.close()
        return [as_data(each.answer) for each in found]

    assert answers() == answers() and len(built) == 1 < len(list(batch.candidates(Filter())))


@pytest.fixture
def verdicts(shell, store):
    (shell.folder / "wrong_cos.py").write_text(PLUGIN)

    def run(**variables):
        done = shell.gradspec(*RUN, **variables)
        assert done.returncode == 1 and not done.stderr, done.stdout + done.stderr
        return {case["id"]: case["verdict"] for case in shell.results()["cases"]}

    return run


@pytest.mark.slow
def test_a_damaged_stale_or_unwritable_store_changes_no_verdict(verdicts, store):
    right = verdicts(GRADSPEC_CACHE="off")
    assert set(right.values()) == {"pass", "fail"} and not store.parent.exists()
    assert verdicts() == right
    first, second = sorted(store.iterdir())
    whole = first.read_bytes()
    flipped = whole[:10] + bytes([whole[10] ^ 1]) + whole[11:]
    for one, other in [(flipped, b""), (second.read_bytes(), whole[:50]), (b"?", whole)]:
        first.write_bytes(one)
        second.write_bytes(other)
        assert verdicts() == right
        assert whole[:50] in first.read_bytes()
    shutil.rmtree(store.parent)
    store.parent.write_text("Even root can make no folder here.")
    assert verdicts() == right


def test_a_wrong_stored_answer_causes_no_failure(verdicts, store):
    right = verdicts()
    with closing(BatchFile("ops/sin/")) as file:
        for key in (f"answer {case_id}" for case_id in right if case_id.startswith("ops/sin/")):
            answer = decode_answer(file.records.get(key))
            facts = {
                f: e if isinstance(e, bool) else np.asarray(e + 1) for f, e in answer.facts.items()
            }
            file.records.put(key, encode_answer(replace(answer, facts=facts)))
    assert verdicts() == right


def test_damage_to_any_byte_of_a_file_can_only_lose_records(tmp_path):
    path, kept = tmp_path / "file", {"a": b"first", "b": b"", "c": b"third"}
    with closing(Records(path, "name")) as records:
        for key, data in kept.items():
            records.put(key, data)
    whole = path.read_bytes()
    cut = [whole[:at] for at in range(len(whole))]
    flipped = [
        e + bytes([whole[len(e)] ^ bit]) + whole[len(e) + 1 :] for e in cut for bit in (1, 128)
    ]
    for damaged in cut + flipped:
        path.write_bytes(damaged)
        with closing(Records(path, "name")) as records:
            assert all(records.get(key) in (data, None) for key, data in kept.items())


def test_a_file_keeps_what_another_run_wrote_meanwhile(tmp_path):
    path = tmp_path / "file"
    with closing(Records(path, "name")) as ours:
        ours.put("both", b"ours")
        with closing(Records(path, "name")) as theirs:
            theirs.put("both", b"theirs")
            theirs.put("other", b"theirs")
        assert ours.get("both") == b"ours"
        ours.put("later", b"ours")
    with closing(Records(path, "name")) as found, closing(Records(path, "other")) as foreign:
        assert [*map(found.get, ["both", "other", "later"])] == [b"ours", b"theirs", b"ours"]
        assert foreign.get("both") is None
    assert list(tmp_path.iterdir()) == [path]


def test_filling_a_filled_store_decodes_nothing(store, monkeypatch):
    selection = Selection(case=("ops/sin/t2x3/x=*",))
    fill_store(selection)
    assert list(store.iterdir())
    monkeypatch.setattr(batch_file, "decode_program", None)
    fill_store(selection)


@pytest.mark.slow
def test_runs_can_share_a_store(shell, verdicts):
    command = [sys.executable, "-m", "gradspec", *RUN, "--out"]
    options = {"cwd": shell.folder, "stdout": subprocess.DEVNULL}
    runs = [subprocess.Popen([*command, f"out{n}"], **options) for n in range(3)]
    assert [each.wait() for each in runs] == [1] * 3
    assert len({(shell.folder / f"out{n}/results.json").read_text() for n in range(3)}) == 1
    assert verdicts() == verdicts(GRADSPEC_CACHE="off")


def test_the_key_follows_the_source_and_the_libraries(tmp_path, monkeypatch):
    keys, source = {folder.key()}, tmp_path / "refgrad" / "ops.py"
    source.parent.mkdir()
    monkeypatch.setattr(folder.refgrad, "__file__", str(source))
    for text in ("a = 1", "a = 2"):
        source.write_text(text)
        keys.add(folder.key.__wrapped__())
    monkeypatch.setattr(folder.importlib.metadata, "version", lambda name: "0")
    assert len(keys | {folder.key.__wrapped__()}) == 4


def test_only_old_stores_are_removed(store):
    for name in [f"store-{digit * 24}" for digit in "1234"] + ["store-of-mine", "notes"]:
        (store.parent / name).mkdir(parents=True)
    folder.remove_old_folders()
    left = {each.name for each in store.parent.iterdir()}
    assert len(left) == 5 and left > {store.name, "store-of-mine", "notes"}
