"""Runs a script as if it were alone, but forked from a process that has its framework loaded.

That process only imports, so JAX and its like have started no threads when it forks.
"""

import importlib
import json
import os
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress

SECONDS = 300


@contextmanager
def after_importing(*modules):
    """Gives a function from a script to its error or its signal, or to "" if it passes."""
    command = [sys.executable, __file__, *modules]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:

        def failure_of(script):
            parent.stdin.write(json.dumps(script).encode() + b"\n")
            parent.stdin.flush()
            return json.loads(parent.stdout.readline())

        yield failure_of


def _forked(script):
    with tempfile.TemporaryFile() as failure:
        if not (child := os.fork()):
            os.setpgid(0, 0)
            signal.alarm(SECONDS)
            try:
                exec(compile(script, "<script>", "exec"), {"__name__": "__main__"})
            except BaseException as error:
                os.write(failure.fileno(), f"{type(error).__name__}: {error}".encode())
            os._exit(0)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        with suppress(ProcessLookupError):  # A framework may have left a pool of workers.
            os.killpg(child, signal.SIGKILL)
        failure.seek(0)
        return signal.Signals(-status).name if status < 0 else failure.read().decode()


if __name__ == "__main__":
    del sys.path[0]  # A script must not find the tests' modules.
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    for module in sys.argv[1:]:
        importlib.import_module(module)
    for line in sys.stdin:
        print(json.dumps(_forked(json.loads(line))), file=replies, flush=True)
