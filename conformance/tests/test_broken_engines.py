"""For each chapter, a realistic fault in the engine. The rule cases must name the broken rule."""

import contextlib
import time

import pytest

import refgrad
from gradspec import spec
from gradspec.backends.pytorch.global_state import GlobalState
from gradspec.eager.examples import run_example
from gradspec.model.example import Level
from gradspec.model.modes import Mode
from refgrad import engine, flags, functions, graph, inplace, refusals, saved, tensors, views
from refgrad.ops import elementwise, reduce

pytestmark = pytest.mark.filterwarnings("ignore")


def is_broken(example):
    # Threads that share their modes race, and may leave grad mode off for the next example.
    with GlobalState(refgrad, "cpu").kept():
        return run_example(example, refgrad).raised


def broken_rules():
    """Of plain backward, on which the other modes build."""
    examples = [e for rule in spec.rules().values() for e in rule.examples if e.mode is Mode.VJP]
    with refgrad.device("accelerator"):
        return {e.rule for e in examples if e.level is not Level.UNDEFINED and is_broken(e)}


def test_the_whole_engine_breaks_no_rule():
    assert broken_rules() == set()


def modes_are_shared_by_all_threads(patch):
    modes = {name: getattr(flags.modes, name) for name in flags._Modes.__dict__ if name[0] != "_"}
    shared = type("Modes", (), modes)()
    for module in (flags, engine, saved):
        patch.setattr(module, "modes", shared)


def inference_tensors_are_writable(patch):
    patch.setattr(inplace, "_check_writable", lambda target: None)


def each_use_of_a_leaf_has_its_own_accumulator(patch):
    real = tensors.Tensor.gradient_edge

    def gradient_edge(tensor):
        tensor.accumulator = None
        return real(tensor)

    patch.setattr(tensors.Tensor, "gradient_edge", gradient_edge)


def nothing_is_freed(patch):
    patch.setattr(saved.SavingNode, "release", lambda node: None)


def hooks_run_in_reverse(patch):
    real = graph.Hook.__init__

    def prepend(hook, function, among):
        real(hook, function, among)
        among.insert(0, among.pop())

    patch.setattr(graph.Hook, "__init__", prepend)


def a_sparse_gradient_is_added_to_as_it_comes(patch):
    for module in (graph, engine):
        patch.setattr(module, "summed", lambda first, second: first + second)


def gradients_stay_where_they_were_computed(patch):
    real = engine._conform
    patch.setattr(engine, "_conform", lambda grad, edge: real(grad, edge).to(grad.device))
    patch.setattr(tensors.Tensor, "blank", lambda tensor: refgrad.zeros(tensor.shape, device="cpu"))


def accumulation_is_not_locked(patch):
    real = tensors.Tensor.blank
    patch.setattr(graph, "_accumulating", contextlib.nullcontext())
    # The pause makes the race certain.
    patch.setattr(tensors.Tensor, "blank", lambda tensor: time.sleep(0.01) or real(tensor))


def mark_dirty_is_ignored(patch):
    patch.setattr(functions.FunctionCtx, "mark_dirty", lambda ctx, *tensors: None)


def unused_results_arrive_as_none(patch):
    real = functions.FunctionNode.apply

    def apply(node, grads, wanted):
        node.materializes = False
        return real(node, grads, wanted)

    patch.setattr(functions.FunctionNode, "apply", apply)


def retain_grad_stays_with_the_old_value(patch):
    real = tensors.Tensor.rebase

    def rebase(tensor, history):
        real(tensor, history) if history == tensor.history else vars(tensor).update(history=history)

    patch.setattr(tensors.Tensor, "rebase", rebase)


def views_never_catch_up(patch):
    patch.setattr(views.Origin, "refresh", lambda origin, view: None)


def the_version_is_read_at_backward(patch):
    real = saved.SavedTensor.unpack

    def unpack(saved_tensor, needed_by):
        saved_tensor.version = saved_tensor.counter.writes
        return real(saved_tensor, needed_by)

    patch.setattr(saved.SavedTensor, "unpack", unpack)


def backward_is_not_recorded(patch):
    patch.setattr(engine, "Switch", lambda grad: flags.Switch(grad=False))


def exceptions_are_wrapped(patch):
    def propagate(*args, **options):
        try:
            return engine.propagate(*args, **options)
        except Exception as error:
            raise RuntimeError(str(error)) from None

    patch.setattr("refgrad.autograd.passes.propagate", propagate)


def a_missing_derivative_is_zero(patch):
    patch.setattr(refusals, "refuse_unless_watched", lambda *args: None)
    patch.setattr("refgrad.refusals.Checkpoint.apply", lambda node, grads, wanted: [grads[0] * 0])


def every_tied_element_gets_the_whole_gradient(patch):
    def whole(grad, ctx):
        return elementwise.where(ctx.input.eq(ctx.result), grad, 0)

    patch.setitem(reduce.amax.derivatives, "input", whole)


@pytest.mark.parametrize(
    ("fault", "rule", "most_rules"),
    [
        (modes_are_shared_by_all_threads, "FLAG-6", 3),
        (inference_tensors_are_writable, "FLAG-8", 1),
        (each_use_of_a_leaf_has_its_own_accumulator, "GRAPH-1", None),
        (nothing_is_freed, "GRAPH-8", 3),
        (hooks_run_in_reverse, "GRAPH-11", 1),
        (a_sparse_gradient_is_added_to_as_it_comes, "GRAPH-15", 1),
        (gradients_stay_where_they_were_computed, "GRAPH-16", None),
        (accumulation_is_not_locked, "GRAPH-17", 1),
        (mark_dirty_is_ignored, "FUNC-4", 1),
        (unused_results_arrive_as_none, "FUNC-5", 1),
        (retain_grad_stays_with_the_old_value, "INPL-13", 1),
        (views_never_catch_up, "VIEW-3", None),
        (the_version_is_read_at_backward, "SAVE-1", None),
        (backward_is_not_recorded, "OP-4", None),
        (exceptions_are_wrapped, "ERR-5", 1),
        (a_missing_derivative_is_zero, "ERR-1", None),
        (every_tied_element_gets_the_whole_gradient, "KINK-3", 1),
    ],
    ids=lambda each: getattr(each, "__name__", ""),
)
def test_the_broken_rule_is_named(monkeypatch, fault, rule, most_rules):
    """A narrow fault must not be blamed on many rules. Others rightly break several."""
    fault(monkeypatch)
    broken = broken_rules()
    assert rule in broken
    assert most_rules is None or len(broken) <= most_rules, broken
