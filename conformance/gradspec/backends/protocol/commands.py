"""The command that starts a backend: a user's own, or our runner for an engine from npm."""

from __future__ import annotations

import json
import shlex
import shutil
from pathlib import Path

from gradspec.model.errors import UsageError

EXEC = "exec:"
# By the name of the backend.
NPM_PACKAGES = {"tfjs": "@tensorflow/tfjs", "jax-js": "@jax-js/jax"}
_RUNNER = Path(__file__).with_name("engines") / "runner.mjs"


def command_of(backend: str) -> list[str]:
    if backend in NPM_PACKAGES:
        return ["node", str(_RUNNER), backend]
    try:
        words = shlex.split(backend.removeprefix(EXEC))
    except ValueError as error:
        raise UsageError(f"cannot read the command of {backend}: {error}") from None
    if not words:
        raise UsageError(f"{EXEC} needs a command, as in -b '{EXEC}node backend.mjs'")
    return words


def installed_version(backend: str) -> str | None:
    """Node looks in the `node_modules` of the current folder, and then of those above it."""
    for folder in (Path.cwd(), *Path.cwd().parents):
        if (manifest := folder / "node_modules" / NPM_PACKAGES[backend] / "package.json").is_file():
            return str(json.loads(manifest.read_bytes())["version"])
    return None


def what_is_missing(backend: str) -> str | None:
    package = NPM_PACKAGES[backend]
    if not shutil.which("node"):
        return f"{backend} needs Node.js 20 or later on the PATH, and then: npm install {package}"
    if not installed_version(backend):
        return f"{package} is not in this folder's node_modules; install it: npm install {package}"
    return None
