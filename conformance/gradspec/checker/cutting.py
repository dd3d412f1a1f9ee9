"""Cuts a call that is no step out of the recording.

Its tracked operands become outputs of the program, and its results become inputs. What lies between
is kept as a black box.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from gradspec.blackbox.plan import Request
from gradspec.blackbox.subclasses import is_subclass
from gradspec.blackbox.tensors import bits_of, flipped, is_unchanged, storage_of, tensors_in, torch
from gradspec.checker.boxes import Box
from gradspec.checker.sources import source_line
from refgrad.geometry import Geometry

if TYPE_CHECKING:
    from gradspec.checker.recorder import Recorder

# They are called all the time, and write nothing.
_QUESTIONS = (
    "__get__", "size", "dim", "numel", "stride", "__len__", "is_floating_point", "is_complex",
)  # fmt: skip
_DROPOUTS = ("dropout", "dropout_", "feature_dropout", "feature_dropout_")


class Cutter:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        # One for each call in the source, and each kind of its arguments.
        self.boxes: dict[Hashable, Box] = {}
        self.operands: list[str] = []

    def run(
        self,
        function: Any,
        args: tuple[Any, ...],
        kwargs: Mapping[str, Any],
        name: str,
        *,
        is_users: bool,
    ) -> Any:
        """The arguments hold stand-ins, and so does the result."""
        recorder, operands = self._recorder, _tensors((args, kwargs))
        if name in _DROPOUTS and not is_users and len(args) == 3:
            return self._dropout(name, *args)
        is_question = getattr(function, "__name__", "") in _QUESTIONS and not is_users
        before = {id(each): each if is_question else self._copy(each) for each in operands}
        versions = [_version(each) for each in operands]
        result = function(*args, **kwargs)
        written = [
            each
            for each, version in zip(operands, versions, strict=True)
            if _version(each) != version or self._is_updated(each, before[id(each)])
        ]
        made = [each for each in _tensors(result) if id(each) not in before]
        if not (made or written):
            return result
        recorder.lookout.require_ordinary_context()
        recorder.tensors.require_writable(map(recorder.tensors.name_of, written))
        has_gradient = torch.is_grad_enabled() and any(e.requires_grad for e in made + written)
        copies = {key: self._copy(each) for key, each in before.items()} if is_question else before
        mutates = [at for at, e in enumerate(args) if {*map(id, _tensors(e))} & {*map(id, written)}]
        request = Request(
            function, _swapped(args, copies), mutates=mutates, kwargs=_swapped(kwargs, copies)
        )
        self._keep(Box(name, source_line(), request, is_users, has_gradient))
        recorder.lookout.accept(operands)
        if has_gradient:
            tracked = (recorder.tensors.name_of(e) for e in operands if before[id(e)].requires_grad)
            self.operands += [e for e in tracked if e not in recorder.tensors.program.inputs]
        for each in written:
            self._overwrite(each, before[id(each)], name)
        return _swapped(result, {id(each): self._as_input(each, operands, name) for each in made})

    def _overwrite(self, target: Any, old: Any, name: str) -> None:
        recorder = self._recorder
        if old.requires_grad and torch.is_grad_enabled():  # Its old value is an output too.
            kept = recorder.handle(torch.Tensor.clone, (target,), {})
            self.operands.append(recorder.tensors.name_of(kept))
        recorder.handle(torch.Tensor.copy_, (target, self.input(target, name)), {})

    def _dropout(self, name: str, input: Any, p: float, is_on: bool) -> Any:
        """It is recorded as the product with what it drew, and checked as a black box too."""
        if not (is_on and p):
            return input
        recorder, function = self._recorder, getattr(torch, name.rstrip("_"))
        has_gradient = torch.is_grad_enabled() and input.requires_grad
        request = Request(function, (self._copy(input), p, True))
        self._keep(Box(name, source_line(), request, False, has_gradient))
        mask = self.input(function(torch.ones_like(input), p, True), "mask")
        product = torch.Tensor.mul_ if name.endswith("_") else torch.Tensor.mul
        return recorder.handle(product, (input, mask), {})

    def _keep(self, box: Box) -> None:
        def kind(each: Any) -> Any:
            return (each.shape, each.stride(), each.dtype, each.requires_grad, bits_of(each))

        arguments = box.request.inputs, box.request.kwargs
        kinds = repr(_swapped(arguments, {id(each): kind(each) for each in _tensors(arguments)}))
        switches = self._recorder.lookout.switches()
        key = box.name, id(box.owner) * box.is_users, box.source, kinds, switches
        request = replace(box.request, wrapping=self._recorder.tensors.wrapping)
        self.boxes.setdefault(key, replace(box, switches=switches, request=request))

    def _copy(self, tensor: Any) -> Any:
        wrapping = self._recorder.tensors.wrapping
        if not (wrapping and is_subclass(tensor)):
            return _copy(tensor)
        made = wrapping.wrap(wrapping.held(tensor).detach().clone())
        return made.requires_grad_(tensor.requires_grad)

    def _is_updated(self, tensor: Any, old: Any) -> bool:
        """As a running statistic is, whose version does not rise."""
        held = self._recorder.tensors.held
        return not (tensor is old or tensor.requires_grad or is_unchanged(held(tensor), held(old)))

    def input(self, tensor: Any, label: str) -> Any:
        self._recorder.lookout.require_plain(tensor)
        leaf = tensor.detach().clone().requires_grad_(tensor.requires_grad)
        self._recorder.tensors.labels[id(leaf)] = label.strip("_")
        self._recorder.admit(leaf)
        return self._recorder.tensors.stand_in(leaf)

    def _as_input(self, result: Any, operands: list[Any], name: str) -> Any:
        """It is cloned, since the code may write to it."""
        recorder = self._recorder
        with torch.enable_grad():
            made = recorder.handle(torch.Tensor.clone, (self.input(result, name),), {})
        if storage_of(result) in map(storage_of, operands):
            recorder.tensors.aliased |= {storage_of(result), storage_of(made)}
        return made


def _tensors(value: Any) -> list[Any]:
    return list({id(each): each for _, each in tensors_in(value)}.values())


def _swapped(value: Any, by_id: Mapping[int, Any]) -> Any:
    return torch.utils._pytree.tree_map(lambda each: by_id.get(id(each), each), value)


def _version(tensor: Any) -> int:
    return 0 if tensor.is_inference() else int(tensor._version)


def _copy(tensor: Any) -> Any:
    """A leaf with the same strides and lazy bits."""
    shape, strides, bits = tensor.shape, tensor.stride(), bits_of(tensor)
    extent = Geometry(tuple(shape), strides).extent
    cells = flipped(flipped(tensor.detach(), bits).as_strided((extent,), (1,)).clone(), bits)
    return cells.as_strided(shape, strides).detach().requires_grad_(tensor.requires_grad)
