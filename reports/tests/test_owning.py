"""Which files of a folder are gradspec's to replace."""

import pytest

from gradreport.files import FileError
from gradreport.folder import withdraw_reports
from gradreport.owning import require_ours

# As release 0.1.0 wrote them, cut short.
UNSIGNED = {
    "badge.svg": '<svg xmlns="http://www.w3.org/2000/svg" width="298" height="20" role="img" '
    'aria-label="reference: 100% correct, 100% judged, filtered" '
    'font-family="Verdana,DejaVu Sans,sans-serif" font-size="11">',
    "junit.xml": '<?xml version="1.0" encoding="utf-8"?>\n<testsuites name="gradspec" tests="1">',
    "summary.md": "# gradspec: reference 0.1.0 on cpu\n\n**Conforms on the selected cases.**\n\n"
    "## Correct, and judged, by chapter\n\n",
    "index.html": '<!doctype html>\n<html lang="en">\n<head>\n<title>gradspec report</title>\n',
    "results.json": '{"schema": 1, "gradspec": "0.1.0", "suite": "a", "complete": true, ',
}
FOREIGN = {
    "badge.svg": '<svg xmlns="http://www.w3.org/2000/svg" role="img" aria-label="gradspec: ok">',
    "junit.xml": '<?xml version="1.0" encoding="utf-8"?><testsuites name="pytest tests">',
    "summary.md": "# gradspec: what we found\n",
    "index.html": "<!doctype html>\n<title>Our gradspec report</title>\n",
    "results.json": '{"schema": 1, "accuracy": 0.9}',
}


def test_the_files_of_the_first_release_are_ours(tmp_path):
    for name, text in UNSIGNED.items():
        (tmp_path / name).write_text(text)
    require_ours(tmp_path)
    withdraw_reports(tmp_path)
    require_ours(tmp_path)
    unchanged = [name for name, text in UNSIGNED.items() if (tmp_path / name).read_text() == text]
    assert unchanged == ["results.json"]


@pytest.mark.parametrize("name", FOREIGN)
def test_a_file_that_only_looks_like_ours_is_left_alone(tmp_path, name):
    (tmp_path / name).write_text(FOREIGN[name])
    withdraw_reports(tmp_path)
    with pytest.raises(FileError, match=f"{name}: gradspec did not write it"):
        require_ours(tmp_path)
    assert (tmp_path / name).read_text() == FOREIGN[name]
