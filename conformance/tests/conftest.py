import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from gradspec.cases.suite import Selection


@pytest.fixture(scope="session", autouse=True)
def own_store(tmp_path_factory):
    """One for all workers, and not the user's."""
    with pytest.MonkeyPatch.context() as patch:
        base = tmp_path_factory.getbasetemp()
        patch.setenv(
            "GRADSPEC_CACHE", str((base.parent if "popen" in base.name else base) / "store")
        )
        yield


class Shell:
    """Runs commands in an empty folder, with the modules under `plugins/` importable."""

    def __init__(self, folder):
        self.folder = folder
        self.out = folder / "gradspec-results"

    def environment(self, **variables):
        """A checkout that is tested through `PYTHONPATH` must not yield to an installed one."""
        given = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
        folders = [Path(__file__).parent / "plugins", *(Path(each).resolve() for each in given)]
        return os.environ | {"PYTHONPATH": os.pathsep.join(map(str, folders))} | variables

    def python(self, *arguments, **variables):
        return subprocess.run(
            [sys.executable, *map(str, arguments)],
            cwd=self.folder,
            env=self.environment(**variables),
            capture_output=True,
            text=True,
        )

    def gradspec(self, *arguments, **variables):
        return self.python("-m", "gradspec", *arguments, **variables)

    def results(self):
        return json.loads((self.out / "results.json").read_text())


@pytest.fixture
def shell(tmp_path):
    return Shell(tmp_path)


@pytest.fixture(scope="session")
def cases():
    def matching(*globs):
        selection = Selection(case=globs)
        found = [
            case
            for batch in selection.batches()
            for case in selection.cases(batch, with_answers=True)
        ]
        assert found
        return found

    return matching
