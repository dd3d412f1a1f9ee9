"""Steps that are no operators: hooks, `retain_grad`, and custom Functions."""

from __future__ import annotations

HOOK, RETAIN_GRAD = "register_hook", "retain_grad"
# By the step's `op`: the code, with a place for each argument.
CODE = {
    HOOK: "{}.register_hook(lambda grad: None if grad is None else grad * {})",
    RETAIN_GRAD: "{}.retain_grad()",
}
_TEMPLATE = """\
class {name}(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(x):
        return {forward}

    @staticmethod
    def setup_context(ctx, inputs, output):
        {context}

    @staticmethod
    def backward(ctx, grad):
        return {backward}
"""
_OF_TANH = "grad * (1 - ctx.saved_tensors[0] ** 2)"
_METHODS = {
    "SavesInput": (
        "x.sin()",
        "ctx.save_for_backward(*inputs)",
        "grad * ctx.saved_tensors[0].cos()",
    ),
    "SavesResult": ("x.tanh()", "ctx.save_for_backward(output)", _OF_TANH),
    "MarksDirty": ("x.mul_(-1.5)", "ctx.mark_dirty(*inputs)", "grad * -1.5"),
    "ReturnsView": ("x.unsqueeze(0)", "pass", "grad.squeeze(0)"),
}
FUNCTIONS = {
    name: _TEMPLATE.format(name=name, forward=forward, context=context, backward=backward)
    for name, (forward, context, backward) in _METHODS.items()
}
CODE |= {name: f"{name}.apply({{}})" for name in FUNCTIONS}
