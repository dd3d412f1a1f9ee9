"""The adapter for a program that speaks the protocol."""

from __future__ import annotations

import itertools
from collections.abc import Callable

import msgspec

from gradreport.results import Abilities, Backend
from gradspec.backends import Outcome
from gradspec.backends.adapters.declaration import operators_in, writes_in
from gradspec.backends.adapters.sources import NoEquivalent
from gradspec.backends.asking import asked_of
from gradspec.backends.protocol import commands
from gradspec.backends.protocol.conversation import Conversation, Ended
from gradspec.backends.protocol.declaring import checked
from gradspec.backends.protocol.messages import VERSION, Declaration, Greeting, Malformed, Reply
from gradspec.backends.protocol.replies import observation_of
from gradspec.backends.protocol.requests import Asking
from gradspec.model.errors import UsageError
from gradspec.model.example import Example
from gradspec.model.facts import Phase, Stage
from gradspec.model.observation import (
    Crash,
    ErrorKind,
    Exchange,
    Observation,
    Raised,
    Translation,
    Unsupported,
)
from gradspec.model.program import DTYPES, Program


class Speaking:
    def __init__(self, name: str, device: str) -> None:
        version = None
        if name in commands.NPM_PACKAGES:
            if missing := commands.what_is_missing(name):
                raise UsageError(missing)
            version = commands.installed_version(name)
        self._name, self._device, self._numbers = name, device, itertools.count(1)
        self._conversation: Conversation | None = None
        # Is told each request before it is sent, which is all that a hang leaves of it.
        self.announce: Callable[[Translation], None] = lambda translation: None
        self.declared = declared = self._start()
        version, abilities = version or declared.version, abilities_of(declared)
        self.backend = Backend(name, version, device, [], abilities, declared.javascript)

    def _start(self) -> Declaration:
        self._conversation = Conversation(commands.command_of(self._name))
        greeting = msgspec.json.encode(Greeting(VERSION, self._device))
        try:
            return checked(self._conversation.ask(greeting, dict))
        except (Ended, Malformed) as error:
            self.close()
            raise UsageError(f"{self._name} has not declared what it can do: {error}") from None

    def close(self) -> None:
        if self._conversation:
            self._conversation.close()
        self._conversation = None

    def lack(self, subject: Program | Example) -> Unsupported | None:
        asking = self._asking(subject)
        return asking if isinstance(asking, Unsupported) else None

    def _asking(self, subject: Program | Example) -> Asking | Unsupported:
        if isinstance(subject, Example):
            return Unsupported("the spec's examples need PyTorch's API")
        try:
            return Asking(asked_of(self.backend, subject), self.declared)
        except NoEquivalent as lack:
            return Unsupported(str(lack))

    def observe(self, subject: Program | Example) -> Outcome:
        if isinstance(asking := self._asking(subject), Unsupported):
            return asking
        exchange = asking.exchange(number := next(self._numbers))
        self.announce(exchange)
        try:
            return _outcome(self._reply(exchange.request, number), asking, exchange)
        except (Ended, UsageError) as error:
            self.close()
            return Crash(str(error), translation=exchange)
        except Malformed as error:
            self.close()  # What else it has written would be taken for the next reply.
            raised = Raised(Stage(Phase.SETUP), ("its reply",), str(error), ErrorKind.MISTAKE)
            return Observation(raised=raised)

    def _reply(self, request: bytes, number: int) -> Reply:
        if not self._conversation:
            self._start()
        assert self._conversation
        reply = self._conversation.ask(request, Reply)
        if reply.id != number:
            raise Malformed(f"`$.id` is {reply.id}, and that of the request is {number}")
        return reply

    def is_usable(self) -> bool:
        return True


def _outcome(reply: Reply, asking: Asking, exchange: Exchange) -> Outcome:
    if reply.unsupported is not None:
        return Unsupported(reply.unsupported)
    if reply.error and reply.error.kind == "mistake" and asking.followed.is_refused:
        return Unsupported("this invalid call cannot be spelt")
    return observation_of(reply, asking.program, exchange)


def abilities_of(declared: Declaration) -> Abilities:
    return Abilities(
        dtypes=[each for each in DTYPES if each in declared.dtypes],
        order=declared.order,
        rules=False,
        operators=operators_in(declared.operators),
        once_differentiable=sorted(declared.once_differentiable),
        mutable_views=bool(declared.mutable_views),
        version_checks=declared.version_checks,
        writes=writes_in(declared.operators),
    )
