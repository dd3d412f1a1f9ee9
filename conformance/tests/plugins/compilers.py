"""Dynamo backends of a user's own: one that keeps count, and one that gets `sin` wrong."""

from pathlib import Path

import torch


def counting(graph, inputs):
    with Path("compiled").open("a") as tally:
        tally.write(".")
    return graph.forward


@torch._dynamo.register_backend
def sin_is_cos(graph, inputs):
    for node in graph.graph.nodes:
        node.target = torch.cos if node.target is torch.sin else node.target
    graph.recompile()
    return graph.forward
