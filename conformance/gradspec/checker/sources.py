"""Where in a user's code the recording is."""

from __future__ import annotations

import contextlib
import traceback
import types
from collections.abc import Iterator
from pathlib import Path

from gradspec.blackbox.tensors import torch


def source_line(frames: Iterator[tuple[types.FrameType, int]] | None = None) -> str:
    """The innermost line outside PyTorch and gradspec, or else the module that is running."""
    own, pytorch = str(Path(__file__).parents[1]), str(Path(torch.__file__).parent)
    stack = traceback.StackSummary.extract(frames or traceback.walk_stack(None))
    lines = []
    for frame in stack:
        if frame.name == "record" and frame.filename.startswith(own):
            break
        if not frame.filename.startswith((own, "<step>", contextlib.__file__)):
            lines.append(frame)
    outside = [each for each in lines if not Path(each.filename).is_relative_to(pytorch)]
    found = outside or [each for each in lines if each.name == "forward"]
    found = found or [each for each in lines if each.name != "apply"]
    return f"{found[0].filename}:{found[0].lineno} `{found[0].line}`" if found else "the call"


def running_parameters() -> dict[int, str]:
    """By `id`, with the names that the outermost running module gives them."""
    labels: dict[int, str] = {}
    for frame, _ in traceback.walk_stack(None):
        module = frame.f_locals.get("self") if frame.f_code.co_name == "_call_impl" else None
        if isinstance(module, torch.nn.Module):
            labels |= {id(each): name for name, each in module.named_parameters()}
    return labels
