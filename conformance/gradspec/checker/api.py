"""`gradspec.check`, for a user's own tests. It runs in their process, with their plugins loaded."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from typing import Any

from gradspec.backends import modes_for, registration, start_adapter
from gradspec.backends.pytorch.eager import import_torch
from gradspec.checker.coverage import Coverage
from gradspec.checker.functions import conformance_error
from gradspec.checker.inspection import NO_ANSWER, Inspection
from gradspec.checker.modes import conclusion
from gradspec.checker.record import UserCode, record
from gradspec.checker.recording import own_errors_refused
from gradspec.model.errors import UsageError
from gradspec.triage.baseline import beside_cpu_eager, has_baseline
from gradspec.triage.examiner import Examiner


def check(
    fn: Callable[..., Any],
    *inputs: Any,
    backend: str = "torch",
    device: str | None = None,
    order: int | None = None,
    mode: str | Sequence[str] | None = None,
    strict: bool = False,
    surrogates: Sequence[Any] = (),
) -> Coverage:
    """Checks the values and gradients of `fn(*inputs)` on a backend against the reference.

    It also holds the whole to finite differences, which finds faults of `fn` itself.

    `fn` is a function or an `nn.Module`. `device` is by default that of the first tensor among
    the inputs. `order` is 0, 1 or 2, and by default as high as the backend goes. `mode` names other
    ways to differentiate than "vjp", such as "jvp", "vmap" or "all". `strict` also
    rejects valid choices that are not PyTorch's. `surrogates` lists the custom Functions and
    operators whose gradient is meant to be no derivative.

    Returns what was judged. Raises `ConformanceError` at the first step that is wrong, and
    `UsageError` if the code cannot be checked.
    """
    registered, modes = registration(backend), modes_for(backend, mode)
    torch = import_torch()
    device = str(device or next((each.device for each in inputs if torch.is_tensor(each)), "cpu"))
    adapter = start_adapter(backend, device)
    with own_errors_refused():
        code = UserCode(fn, inputs, order, surrogates=surrogates, modes=modes)
        program = record(code, torch, registered.torch_device(device), adapter.backend)
    for each in program.warnings:
        warnings.warn(each, stacklevel=2)
    examiner = Examiner(adapter.backend, adapter.observe, excuses_known=False)
    name = getattr(fn, "__name__", type(fn).__name__)
    with (
        warnings.catch_warnings(),
        torch.inference_mode(False),
        torch.enable_grad(),
        own_errors_refused(),
    ):
        warnings.simplefilter("ignore")
        inspection = Inspection(program, name, examiner, 0, strict)
        assessment, coverage = conclusion(inspection, program.modes)
        if has_baseline(adapter.backend):
            eager = start_adapter("torch", "cpu")
            assessment = beside_cpu_eager(assessment, eager.backend, eager.observe)
    result, evidence = assessment.result, assessment.evidence
    if result.verdict.breaks_conformance(strict=strict):
        assert evidence
        baseline = f" (CPU eager {evidence.cpu_eager})" if evidence.cpu_eager else ""
        raise conformance_error(
            f"{evidence.cause} {result.message}{baseline}", evidence.script or ""
        )
    if result.verdict in NO_ANSWER:
        raise UsageError(f"{result.verdict.value}: {result.message}")
    return coverage
