"""PyTorch's compilers and transforms, each as the source code that applies it to a program.

The adapter executes that code and a reproduction prints it, so the two cannot differ. It finds
`program`, `inputs` and `device` defined, and leaves the transformed function in `transformed`.
"""

from __future__ import annotations

COMPILE = "compile:"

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


def source_of(backend: str) -> str | None:
    """`None` for a backend that runs the steps one by one."""
    if not backend.startswith(COMPILE):
        return _SOURCES.get(backend)
    name = backend.removeprefix(COMPILE)
    compiler = f"pkgutil.resolve_name({name!r})" if ":" in name else repr(name)
    # Without `fullgraph`, Dynamo silently runs in eager mode what it cannot compile.
    options = f"backend={compiler}, fullgraph=True, dynamic=False"
    return f"transformed = torch.compile(program, {options})"
