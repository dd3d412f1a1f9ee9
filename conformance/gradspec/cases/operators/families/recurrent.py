"""Calls of the recurrent layers."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from gradspec.cases.operators.description import Call, Operand, call, describes, pairs, tensor
from gradspec.cases.values.domains import INSIDE_UNIT


def _layers(gates: int) -> Iterator[Call]:
    is_lstm = gates == 4

    def make(
        steps: int,
        batch: int,
        hidden: int,
        biased: bool,
        layers: int,
        both_ways: bool,
        batch_first: bool,
        trains: bool,
    ) -> Call:
        features, directions, parameters = 2, 1 + both_ways, []
        for layer in range(layers):
            widths = [hidden * directions if layer else features, hidden]
            shapes = [(gates * hidden, each) for each in widths] + [(gates * hidden,)] * 2 * biased
            parameters += [Operand(each, INSIDE_UNIT) for each in shapes * directions]
        states = [tensor(layers * directions, batch, hidden) for _ in range(1 + is_lstm)]
        sequences = tensor(*((batch, steps) if batch_first else (steps, batch)), features)
        options = biased, layers, 0.0 if trains else 0.25, trains, both_ways, batch_first
        return call(sequences, states if is_lstm else states[0], parameters, *options)

    flags = [False, True]
    calls = pairs(
        make,
        steps=[2, 1, 5],
        batch=[2, 1],
        hidden=[3, 17],
        biased=flags,
        layers=[1, 2],
        both_ways=flags,
        batch_first=flags,
        trains=[True, False],
    )
    # With this many operands, the covering array alone varies them in the other calls.
    return (each.but(departures=2) if each.departures else each for each in calls)


describes("lstm", ("zeros", "large"))(partial(_layers, 4))
describes("gru", ("zeros", "large"))(partial(_layers, 3))
