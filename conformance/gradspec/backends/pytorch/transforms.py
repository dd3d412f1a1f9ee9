"""PyTorch's compilers and transforms, each as the source code that applies it to a program.

The adapter executes that code and a reproduction prints it, so the two cannot differ. It finds
`program`, `inputs` and `device` defined, and leaves the transformed function in `transformed`.
"""

from __future__ import annotations

import re

from gradspec.model.modes import DYNAMIC, SIZES, Mode, Way

COMPILE = "compile:"
# How a transform says that a program is beyond it.
BEYOND = re.compile(
    "Could not guard on data-dependent|Could not extract specialized integer"
    "|DynamicOutputShapeException|DataDependentOutputException"
    "|cannot be understood by the tracer|We only support functionalizing operators"
    r"|aot_autograd\(\) does not yet handle|being mutated that has internal overlap"
    "|is non-compositional|NYI: Functionalize rule|it must override the setup_context"
)
NO_GRAPH, NO_HOOKS = "Dynamo compiled nothing", "has no place for hooks"
_GRAPH_BREAK = "Unsupported: "

_SOURCES = {
    "functionalize": "transformed = torch.func.functionalize(program)",
    "export": """\
module = type("Program", (torch.nn.Module,), {"forward": staticmethod(program)})()
transformed = torch.export.export(module, inputs(device)).module()""",
    "trace": """\
transformed = torch.jit.trace(program, inputs(device), check_trace=False)
for _ in range(2):  # TorchScript optimises a function once it has seen it run.
    transformed(*inputs(device))""",
}


# By the variant of a second call. Otherwise sizes are static.
_DYNAMIC = {SIZES: None, DYNAMIC: True}
_ANY_SIZES = (
    "dynamic_shapes=[[torch.export.Dim.AUTO] * each.dim() for each in earlier(device)]).module()"
)


def source_of(backend: str, way: Way = Way()) -> str | None:  # noqa: B008
    """`None` for a backend that runs the steps one by one."""
    kind = way.variant.partition(" ")[0]
    if compiler := compiler_of(backend, dynamic=_DYNAMIC.get(kind, False)):
        return f"transformed = {compiler.format('program')}"
    source = _SOURCES.get(backend)
    if source and way.mode is Mode.SECOND_CALL:
        source = source.replace("inputs(device)", "earlier(device)")
        return source.replace(").module()", f", {_ANY_SIZES}") if kind in _DYNAMIC else source
    return source


def is_its_limit(backend: str, message: str) -> bool:
    """Whether the transform itself has stopped a case, so that no kernel or lowering would help."""
    is_said = message.startswith(_GRAPH_BREAK) or message.endswith((NO_GRAPH, NO_HOOKS))
    return bool(source_of(backend) and (is_said or BEYOND.search(message)))


def compiler_of(backend: str, *, dynamic: bool | None = False) -> str | None:
    """The code that compiles the function `{}`."""
    if not backend.startswith(COMPILE):
        return None
    name = backend.removeprefix(COMPILE)
    compiler = f"pkgutil.resolve_name({name!r})" if ":" in name else repr(name)
    # Without `fullgraph`, Dynamo silently runs in eager mode what it cannot compile.
    return f"torch.compile({{}}, backend={compiler}, fullgraph=True, dynamic={dynamic})"
