"""The protocol's own cost, on a backend that computes nothing and has its replies at hand."""

from __future__ import annotations

import shlex
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path

import msgspec

from gradspec.backends.adapters.sources import NoEquivalent
from gradspec.backends.protocol.adapter import Speaking
from gradspec.backends.protocol.declaring import everything
from gradspec.backends.protocol.encoding import encoded
from gradspec.backends.protocol.messages import Reply
from gradspec.backends.protocol.requests import Asking
from gradspec.cases.case import Case
from gradspec.model.facts import Aspect, Fact
from gradspec.model.observation import Observation
from gradspec.model.program import Program

# It reads and writes JSON with a compiled library, as an engine in another language would.
_BACKEND = """
import sys
from msgspec.json import decode, encode
for line, reply in zip(sys.stdin.buffer, decode(open(sys.argv[1]).read())):
    decode(line)
    sys.stdout.buffer.write(encode(reply) + b"\\n")
    sys.stdout.flush()
"""


def cost_of_the_protocol(cases: Sequence[Case]) -> tuple[int, float]:
    """How many cases were asked, and the seconds from their programs to their observations."""
    programs, replies = list[Program](), list[object]([everything()])
    for case in cases:
        if isinstance(program := case.subject, Program) and case.answer and not case.answer.refusal:
            with suppress(NoEquivalent):
                exchange, facts = Asking(program, everything()).exchange(0), case.answer.facts
                values = [encoded(facts[Fact(Aspect.VALUE, name)]) for name in exchange.read]
                passes = [[encoded(facts[fact]) for fact in e.facts] for e in exchange.passes]
                replies.append(
                    msgspec.structs.replace(Reply(len(replies)), values=values, passes=passes)
                )
                programs.append(program)
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "replies.json")).write_bytes(msgspec.json.encode(replies))
        command = shlex.join([sys.executable, "-c", _BACKEND, str(file)])
        with closing(Speaking(f"exec:{command}", "cpu")) as adapter:
            start = time.perf_counter()
            outcomes = [adapter.observe(each) for each in programs]
            seconds = time.perf_counter() - start
    assert all(isinstance(each, Observation) and not each.raised for each in outcomes)
    return len(programs), seconds
