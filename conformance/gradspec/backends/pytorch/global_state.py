"""The settings that outlive a call, such as grad mode, in anything with PyTorch's API."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from gradspec.backends import Outcome
from gradspec.backends.pytorch import precision
from gradspec.model.observation import ChangedState, ExampleOutcome, Observation


class _Setting(NamedTuple):
    name: str
    # An expression that gives a plain value, and a statement that brings `value` back.
    read: str
    write: str


def _attribute(path: str) -> _Setting:
    return _Setting(path, path, f"{path} = value")


def _precision(path: str) -> _Setting:
    """It inherits again if that gives the value."""
    return _Setting(path, path, f"{path} = 'none'\nif {path} != value: {path} = value")


def _autocast(kind: str) -> list[_Setting]:
    return [
        _Setting(
            f"autocast on {kind}",
            f"torch.is_autocast_enabled({kind!r})",
            f"torch.set_autocast_enabled({kind!r}, value)",
        ),
        _Setting(
            f"the dtype of autocast on {kind}",
            f"str(torch.get_autocast_dtype({kind!r}))",
            f"torch.set_autocast_dtype({kind!r}, eval(value))",
        ),
    ]


# A guard of inference mode undoes its work when it is freed.
_GUARDS: list[Any] = []
GRAD_MODES = ("inference mode", "grad mode")
FUNCTION_MODES = "the function modes"
DEFAULT_DEVICE = "the default device"
SAVED_TENSOR_HOOKS = "the saved-tensor hooks"
_GENERIC, *_PRECISIONS = precision.SETTINGS.values()
# `torch.backends.cudnn.flags` sets these, whatever it is used for.
_OF_CUDNN = [path for path in _PRECISIONS if ".cudnn." in path]
KERNEL_SWITCHES = (
    *map(_precision, _OF_CUDNN),
    *map(_attribute, ["torch.backends.mkldnn.enabled", "torch.backends.cudnn.enabled"]),
    *(
        _Setting(
            f"the {kernel} kernel of attention",
            f"torch.backends.cuda.{kernel}_sdp_enabled()",
            f"torch.backends.cuda.enable_{kernel}_sdp(value)",
        )
        for kernel in ("flash", "mem_efficient", "math", "cudnn")
    ),
)
_SETTINGS = (
    # It has no setter, so its guard is entered for good. That sets grad mode, which comes next.
    _Setting(
        GRAD_MODES[0],
        "torch.is_inference_mode_enabled()",
        "guards.append(torch.inference_mode(value)); guards[-1].__enter__()",
    ),
    _Setting(GRAD_MODES[1], "torch.is_grad_enabled()", "torch.set_grad_enabled(value)"),
    _Setting(
        "the default dtype",
        "str(torch.get_default_dtype())",
        "torch.set_default_dtype(getattr(torch, value.rpartition('.')[2]))",
    ),
    _Setting(
        DEFAULT_DEVICE,
        "str(torch.get_default_device())",
        "torch.set_default_device(None if value == 'cpu' else value)",
    ),
    _Setting(
        "anomaly mode", "torch.is_anomaly_enabled()", "torch.autograd.set_detect_anomaly(value)"
    ),
    _Setting(
        "the choice of deterministic algorithms",
        "torch.are_deterministic_algorithms_enabled()",
        "torch.use_deterministic_algorithms(value)",
    ),
    # It cannot be read while the newer settings disagree with it, and writing it changes them.
    _Setting(
        "the precision of float32 products",
        "torch.get_float32_matmul_precision()",
        "torch.set_float32_matmul_precision(value)",
    ),
    _precision(_GENERIC),
    *KERNEL_SWITCHES,
    *(_precision(path) for path in _PRECISIONS if path not in _OF_CUDNN),
    _Setting(
        "the level of forward mode",
        "torch.autograd.forward_ad._current_level",
        "while torch.autograd.forward_ad._current_level > value:\n"
        "    torch.autograd.forward_ad.exit_dual_level()",
    ),
    # A compiled `func.jvp` that raises leaves these behind. The first can be read only by trying.
    _Setting(
        "the engine's level of forward mode",
        "torch._C._exit_dual_level(level=torch._C._enter_dual_level()) is None",
        "torch._C._exit_dual_level(level=0)",
    ),
    _attribute("torch._functorch.eager_transforms.JVP_NESTING"),
    _Setting(
        "the depth of torch.func's transforms",
        "torch._C._functorch.get_dynamic_layer_stack_depth()",
        "torch._C._functorch.pop_dynamic_layer_stack_and_undo_to_depth(value)",
    ),
    _Setting(
        SAVED_TENSOR_HOOKS,
        "torch._C._autograd._top_saved_tensors_default_hooks(True) is not None",
        "while not value and torch._C._autograd._top_saved_tensors_default_hooks(True):\n"
        "    torch._C._autograd._pop_saved_tensors_default_hooks()",
    ),
    _Setting(
        "the dispatch modes",
        "torch._C._len_torch_dispatch_stack()",
        "for mode in torch.utils._python_dispatch._get_current_dispatch_mode_stack()[value:]:\n"
        "    mode.__exit__(None, None, None)",
    ),
    _Setting(
        FUNCTION_MODES,
        "torch._C._len_torch_function_stack()",
        "while torch._C._len_torch_function_stack() > value:\n"
        "    torch._C._pop_torch_function_stack()",
    ),
)


class GlobalState:
    """The settings that the library shows. Each release and each library has only some."""

    def __init__(self, torch: Any, device: str) -> None:
        self._names = {"torch": torch, "guards": _GUARDS}
        kinds = dict.fromkeys(["cpu", device.partition(":")[0]])
        settings = [*_SETTINGS, *(s for kind in kinds for s in _autocast(kind))]
        self._readers = {each: eval(f"lambda: {each.read}", self._names) for each in settings}
        self._readers = {each: self._readers[each] for each in self._each_alone()}
        reads = "".join(f"({each.read}), " for each in self._readers)
        self._read_all = eval(f"lambda: ({reads})", self._names)

    def snapshot(self) -> dict[_Setting, object]:
        try:
            return dict(zip(self._readers, self._read_all(), strict=True))
        except Exception:  # Some cannot be read in every state.
            return self._each_alone()

    def _each_alone(self) -> dict[_Setting, object]:
        found = {}
        for setting, reader in self._readers.items():
            with contextlib.suppress(Exception):
                found[setting] = reader()
        return found

    def changes(self, before: dict[_Setting, object]) -> list[ChangedState]:
        if (now := self.snapshot()) == before:
            return []
        return [
            ChangedState(each.name, each.read, value, now.get(each))
            for each, value in before.items()
            if now.get(each) != value
        ]

    @contextlib.contextmanager
    def kept(self) -> Iterator[list[ChangedState]]:
        """Afterwards the list holds what had been changed."""
        before = self.snapshot()
        changes: list[ChangedState] = []
        try:
            yield changes
        finally:
            changes += self.changes(before)
            for setting, value in before.items() if changes else ():
                if self.snapshot().get(setting) != value:
                    exec(setting.write, self._names | {"value": value})

    def watched(self, observe: Callable[[], Outcome]) -> Outcome:
        """Restores the state after a case, whose outcome then names what it changed."""
        with self.kept() as changes:
            outcome = observe()
        if changes and isinstance(outcome, Observation | ExampleOutcome):
            return replace(outcome, left_changed=changes[0])
        return outcome
