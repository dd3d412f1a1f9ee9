"""While the file `hang` exists, `x.tan()` starts two processes and hangs with the GIL held.

`pids` then lists all three. `calls` gets a character for each call of `x.acos()`.
"""

import ctypes
import os
import subprocess
import sys
from pathlib import Path

import refgrad

_acos, _tan = refgrad.Tensor.acos, refgrad.Tensor.tan


def hang():
    sleeper = [sys.executable, "-S", "-c", "import time; time.sleep(600)"]
    children = [subprocess.Popen(sleeper, start_new_session=each).pid for each in (False, True)]
    Path("pids.partial").write_text(" ".join(map(str, [os.getpid(), *children])))
    Path("pids.partial").rename("pids")
    ctypes.PyDLL(None).sleep(600)


def _counted(x):
    with Path("calls").open("a") as file:
        file.write(".")
    return _acos(x)


refgrad.Tensor.acos = _counted
refgrad.Tensor.tan = lambda x: hang() if Path("hang").exists() else _tan(x)
if Path("hang-on-import").exists():
    hang()
