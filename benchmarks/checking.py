"""What `gradspec.check` costs on a large convolution. It needs a process of its own."""

from __future__ import annotations

import resource
import statistics
import time
from collections.abc import Callable
from typing import NamedTuple

import torch

import gradspec


class Cost(NamedTuple):
    # All times are the processor's, summed over the threads.
    seconds: float
    megabytes: float
    # PyTorch alone.
    to_first_order: float
    to_second_order: float


def cost_of_a_convolution(is_image_tracked: bool) -> Cost:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    layer = torch.nn.Conv2d(16, 16, 7)
    image = torch.randn(1, 16, 224, 224, requires_grad=is_image_tracked)
    tracked = [each for each in (image, *layer.parameters()) if each.requires_grad]
    cotangent = torch.randn_like(layer(image)).requires_grad_()
    directions = [torch.randn_like(each) for each in tracked]

    def once() -> torch.Tensor:
        result: torch.Tensor = layer(image)
        torch.autograd.grad(result, tracked, cotangent, retain_graph=True)
        return result

    def twice() -> None:
        """The passes that `check` asks for."""
        grads = torch.autograd.grad(once(), tracked, cotangent, create_graph=True)
        torch.autograd.grad(grads, [*tracked, cotangent], directions, allow_unused=True)

    first, second = (statistics.median(_seconds(run) for _ in range(5)) for run in (once, twice))
    ours = _seconds(lambda: gradspec.check(layer, image))
    return Cost(
        ours, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6, first, second
    )


def _seconds(run: Callable[[], object]) -> float:
    start = time.process_time()
    run()
    return time.process_time() - start
