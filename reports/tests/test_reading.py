import json
import lzma
import re
from importlib.resources import files

import jsonschema
import pytest

from gradreport.files import FileError
from gradreport.reading import read_results
from gradreport.results import Results
from gradreport.schema import schema

SMALLEST = {
    "schema": 1,
    "suite": "digest",
    "complete": True,
    "backend": {"name": "torch", "version": "2.13.0+cpu", "device": "cpu"},
    "summary": dict.fromkeys(
        ["pass", "fail", "differs", "crash", "known", "unsupported", "error", "not_run"], 0
    ),
    "cases": [{"id": "ops/abs/0", "verdict": "pass", "ops": ["abs"], "rule": None}],
}
CASE = SMALLEST["cases"][0]


def test_the_published_schema_is_current():
    assert json.loads(files("gradreport").joinpath("results.schema.json").read_text()) == schema()
    jsonschema.Draft202012Validator.check_schema(schema())


def test_what_is_written_fits_the_schema_and_reads_back(results_of, tmp_path):
    results = results_of("pass", "raises", "known")
    results.write(tmp_path / "results.json")
    jsonschema.validate(json.loads((tmp_path / "results.json").read_text()), schema())
    assert read_results(tmp_path) == results


def test_only_the_contracts_fields_are_needed_and_unknown_ones_are_passed_over(tmp_path):
    document = SMALLEST | {"added_later": 1, "cases": [CASE | {"seconds": 0.1}]}
    jsonschema.validate(document, schema())
    (tmp_path / "a.json").write_text(json.dumps(document, indent=2), "utf-8-sig", newline="\r\n")
    assert [case.id for case in read_results(tmp_path / "a.json").cases] == ["ops/abs/0"]


def test_a_compressed_file_reads_as_the_plain_one_unless_it_is_cut_or_huge(tmp_path, monkeypatch):
    plain, packed = tmp_path / "a.json", tmp_path / "a.json.xz"
    plain.write_text(json.dumps(SMALLEST))
    data = lzma.compress(plain.read_bytes())
    for wrong in (data[:-20], plain.read_bytes()):
        packed.write_bytes(wrong)
        with pytest.raises(FileError, match=r"a\.json\.xz: it is cut off, or not compressed"):
            read_results(packed)
    packed.write_bytes(data)
    assert read_results(packed) == read_results(plain)
    monkeypatch.setattr("gradreport.files._MOST_DECOMPRESSED", 100)
    with pytest.raises(FileError, match="unpack it first"):
        read_results(packed)


@pytest.mark.parametrize(
    "content, cause",
    [
        (json.dumps(SMALLEST)[:-20], "cut off"),
        ("", "cut off"),
        ("<testsuites/>", "not JSON"),
        ("[" * 100_000, "not JSON"),
        (b"\xff\xfe{", "not UTF-8"),
        ([], "not a results file"),
        ({"tests": []}, "not a results file"),
        (SMALLEST | {"schema": 2}, "newer schema 2"),
        ({"schema": 1}, "missing required field `suite`"),
        (SMALLEST | {"complete": "yes"}, "`bool`, got `str` - at `$.complete`"),
        (SMALLEST | {"cases": [CASE, CASE | {"verdict": "ok"}]}, "'ok' - at `$.cases[1].verdict`"),
        (SMALLEST | {"cases": [CASE | {"ops": [1]}]}, "`str`, got `int` - at `$.cases[0].ops[0]`"),
        (SMALLEST | {"cases": [CASE | {"failure": 0}]}, "names a failure that is not there"),
        (SMALLEST | {"cases": [CASE, CASE]}, "more than once"),
        (SMALLEST | {"shard": {"numbers": [3], "of": 2}}, "no shard [3] of 2"),
    ],
    ids=range(15),
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, content, cause):
    text = content if isinstance(content, str | bytes) else json.dumps(content)
    (path := tmp_path / "bad.json").write_bytes(text if isinstance(text, bytes) else text.encode())
    with pytest.raises(FileError, match=f"bad.json: .*{re.escape(cause)}"):
        read_results(path)


def test_an_interrupted_write_leaves_the_old_results(results_of, tmp_path, monkeypatch):
    (old := results_of("pass")).write(path := tmp_path / "results.json")

    def half_written(self, text, **options):
        self.write_bytes(text[:10].encode())
        raise KeyboardInterrupt

    monkeypatch.setattr(type(path), "write_text", half_written)
    with pytest.raises(KeyboardInterrupt):
        Results.write(results_of("fail"), path)
    assert read_results(path) == old and list(tmp_path.iterdir()) == [path]
