"""`gradspec.check`, for a user's own tests. It runs in their process, with their plugins loaded."""

from __future__ import annotations

import pkgutil
import warnings
from collections.abc import Callable
from typing import Any

from gradreport.results import Backend, Verdict

from ..backends import REGISTRY, Adapter, check_registered
from ..backends.pytorch import import_torch
from ..errors import ConformanceError, UsageError
from ..judging.examiner import Examiner
from .parting import Inspection
from .recording import UserCode, record


def check(
    fn: Callable[..., Any],
    *inputs: Any,
    backend: str = "torch",
    device: str | None = None,
    order: int = 2,
    strict: bool = False,
) -> None:
    """Checks the values and gradients of `fn(*inputs)` on a backend against the reference.

    `fn` is a function or an `nn.Module`. `device` is by default that of the first tensor among
    the inputs. `order` is 1 or 2. `strict` also rejects valid choices that are not PyTorch's.

    Raises `ConformanceError` at the first step that is wrong, and `UsageError` if the code cannot
    be checked.
    """
    check_registered(backend)
    torch = import_torch()
    device = str(device or next((each.device for each in inputs if torch.is_tensor(each)), "cpu"))
    registration = REGISTRY[backend]
    adapter: Adapter = pkgutil.resolve_name(registration.adapter)(device)
    program = record(UserCode(fn, inputs, order), torch, registration.torch_device(device))
    described = Backend(backend, adapter.version, device, [])
    examiner = Examiner(described, adapter.observe, excuses_known=False)
    name = getattr(fn, "__name__", type(fn).__name__)
    with warnings.catch_warnings(), torch.inference_mode(False), torch.enable_grad():
        warnings.simplefilter("ignore")
        assessment = Inspection(program, name, examiner, timeout=0).assessment()
    result, evidence = assessment.result, assessment.evidence
    if result.verdict.breaks_conformance(strict=strict):
        assert evidence
        raise ConformanceError(f"{evidence.cause} {result.message}\n\n{evidence.script}")
    if result.verdict in (Verdict.ERROR, Verdict.UNSUPPORTED):
        raise UsageError(f"{result.verdict.value} {result.message}")
