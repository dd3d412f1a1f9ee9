"""Where PyTorch accepts a call that it must refuse."""

from __future__ import annotations

from .entry import KnownFailure

ENTRIES = [
    KnownFailure(
        "write-to-an-expanded-target",
        "addmv baddbmm threshold tril triu",
        "these in-place forms accept a target whose elements share memory",
        lambda seen: seen.args[0].geometry.is_expanded and seen.accepted("INPL-10"),
        """
row = torch.ones(2)
try:
    row.expand(2, 2).tril_()
except RuntimeError:
    pass
assert row.tolist() == [1, 1], row
""",
    ),
    KnownFailure(
        "addbmm-resizes-its-target",
        "addbmm",
        "addbmm_ gives its target another shape, where every other write refuses",
        lambda seen: seen.accepted("INPL-11"),
        """
target = torch.zeros(2)
try:
    target.addbmm_(torch.ones(1, 3, 2), torch.ones(1, 2, 2))
except RuntimeError:
    pass
assert target.shape == (2,), target.shape
""",
    ),
    KnownFailure(
        "solve-triangular-of-mixed-dtypes",
        "linalg.solve_triangular",
        "the right-hand side is silently cast to the matrix's dtype, where other solvers refuse",
        lambda seen: seen.args[0].dtype is not seen.args[1].dtype and seen.accepted("OP-6"),
        """
b = torch.tensor([[0.1]], dtype=torch.float64)
try:
    x = torch.linalg.solve_triangular(torch.eye(1), b, upper=True)
except RuntimeError:
    x = b
assert x.item() == 0.1, x.item()
""",
    ),
    KnownFailure(
        "out-accepts-tracked-arguments",
        "diag slice_scatter scatter norm",
        "out= takes an argument that requires grad, and gives the output a history",
        lambda seen: (
            seen.accepted("INPL-8")
            and (seen.step.op != "scatter" or "reduce" in seen.kwargs)
            and (seen.step.op != "norm" or seen.kwargs.get("p") == "nuc")
        ),
        """
out = torch.zeros(2)
try:
    torch.diag(torch.ones(2, 2, requires_grad=True), out=out)
except RuntimeError:
    pass
assert not out.requires_grad  # And its backward raises.
""",
    ),
]
