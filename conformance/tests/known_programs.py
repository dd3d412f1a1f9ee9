"""For each known failure that no case of the suite shows, a program that does."""

import numpy as np
from written import parse

from gradspec.cases.values.domains import ordinary
from gradspec.model.extensions import HOOK, RETAIN_GRAD
from gradspec.model.modes import Mode
from gradspec.model.program import Form, Ref, Step

# The steps, the tracked inputs and the constant ones.
PROGRAMS = {
    "tangent-reshaped-with-a-constant-base": (
        [
            *parse("base = y.clone()").steps,
            Step("view", Form.METHOD, (Ref("base"), 2), result="result"),
            Step("mul", Form.INPLACE, (Ref("result"), Ref("x"))),
            Step("unsqueeze", Form.INPLACE, (Ref("base"), 0)),
        ],
        {"x": ordinary("x", (2,))},
        {"y": ordinary("y", (2,))},
        Mode.JVP,
    ),
    "write-after-retain-grad-of-a-later-result": (
        [
            Step("unbind_copy", Form.FUNCTION, (Ref("x"),), result=("first", "result")),
            Step(RETAIN_GRAD, Form.METHOD, (Ref("result"),)),
            *[Step("mul", Form.INPLACE, (Ref("result"), 2))] * 2,
        ],
        {"x": ordinary("x", (2,))},
        {},
    ),
    "detach-in-place-keeps-an-outer-tangent": (
        [
            *parse("y = x.clone()").steps,
            Step("detach", Form.INPLACE, (Ref("y"),)),
            *parse("result = x.mul(y)").steps,
        ],
        {"x": ordinary("x", (2,))},
        {},
        Mode.JVP_JVP,
    ),
    "shared-tangent-is-saved": (
        [
            *parse("y = x.clone()").steps,
            Step("alias_copy", Form.FUNCTION, (Ref("y"),), result="result"),
            Step("exp", Form.INPLACE, (Ref("result"),)),
            Step("mul", Form.INPLACE, (Ref("y"), 2)),
        ],
        {"x": ordinary("x", (2,))},
        {},
        Mode.JVP_VJP,
    ),
    "shared-tangent-changes-its-shape": (
        [
            *parse("y = x.clone()").steps,
            Step("alias_copy", Form.FUNCTION, (Ref("y"),), result="result"),
            Step("unsqueeze", Form.INPLACE, (Ref("y"), 0)),
        ],
        {"x": ordinary("x", (2,))},
        {},
        Mode.JVP,
    ),
    "tanh-gelu-third-gradient": (
        [Step("gelu", Form.FUNCTION, (Ref("x"),), {"approximate": "tanh"}, result="result")],
        {"x": np.array([0.5, 58.0])},
        {},
        Mode.THIRD,
    ),
    "product-second-derivative-precision": (
        parse("result = x.cumprod(0)").steps,
        {"x": np.array([3e-5, 0.7])},
        {},
    ),
    "i0-third-gradient-precision": (
        parse("result = x.i0()").steps,
        {"x": np.array([3e-5, 7e-4])},
        {},
        Mode.THIRD,
    ),
    "write-after-retain-grad-and-a-new-shape": (
        [
            *parse("result = x.clone()").steps,
            Step(RETAIN_GRAD, Form.METHOD, (Ref("result"),)),
            Step("t", Form.INPLACE, (Ref("result"),)),
            Step("mul", Form.INPLACE, (Ref("result"), 2)),
        ],
        {"x": ordinary("x", (2, 2))},
        {},
    ),
    "detach-of-a-hidden-view": (
        [
            *parse("product = x.inner(x)").steps,
            Step("detach", Form.INPLACE, (Ref("product"),)),
            *parse("result = x.mul(product)").steps,
        ],
        {"x": ordinary("x", (2,))},
        {},
    ),
    "tangent-of-a-reshaped-view-of-a-constant": (
        [
            *parse("result = y.clone()").steps,
            Step("view", Form.METHOD, (Ref("result"), 2, 3), result="view"),
            Step("add", Form.INPLACE, (Ref("view"), Ref("x"))),
            Step("t", Form.INPLACE, (Ref("view"),)),
            Step("mul", Form.INPLACE, (Ref("result"), 2)),
        ],
        {"x": ordinary("x", (2, 3))},
        {"y": ordinary("y", (2, 3))},
        Mode.JVP,
    ),
    "ctc-loss-under-func-jvp": (
        [
            Step("ctc_loss", Form.FUNCTION, (Ref("y"), Ref("labels"), (1,), (1,)), result="loss"),
            *parse("result = x.mul(loss)").steps,
        ],
        {"x": ordinary("x", (2,))},
        {"y": ordinary("y", (1, 1, 2)), "labels": np.array([[1]])},
        Mode.JVP_JVP,
    ),
    "digamma-near-its-zero": (
        parse("result = y.digamma()").steps,
        {},
        {"y": np.array(1.5)},
    ),
    "hook-on-a-written-hidden-view": (
        [
            Step("avg_pool1d", Form.FUNCTION, (Ref("x"), 2), result="result"),
            Step("unsqueeze", Form.METHOD, (Ref("result"), 0), result="view"),
            Step("mul", Form.INPLACE, (Ref("view"), 2)),
            Step(HOOK, Form.METHOD, (Ref("result"), 3)),
        ],
        {"x": ordinary("x", (1, 1, 2))},
        {},
    ),
    "tangent-shared-with-the-source": (
        [
            Step("clone", Form.METHOD, (Ref("c"),), result="row"),
            Step("copy_", Form.INPLACE, (Ref("row"), Ref("x"))),
            Step("mul", Form.INPLACE, (Ref("row"), 2)),
            Step("mul", Form.METHOD, (Ref("x"), 1), result="result"),
        ],
        {"x": ordinary("x", (2,))},
        {"c": ordinary("c", (1, 2))},
        Mode.JVP,
    ),
    "cov-zeroes-its-input": (
        [Step("cov", Form.FUNCTION, (Ref("x"),), {"fweights": Ref("counts")}, "result")],
        {},
        {"x": np.array([[3.0], [2.0]]), "counts": np.array([2])},
    ),
    "isfinite-of-a-stale-view": (
        [
            Step("clone", Form.METHOD, (Ref("x"),), result="result"),
            Step("split", Form.METHOD, (Ref("result"), 1), result="part", item=0),
            Step("mul", Form.INPLACE, (Ref("result"), 2)),
            Step("isfinite", Form.METHOD, (Ref("part"),), result="flags"),
        ],
        {"x": ordinary("x", (2,))},
        {},
    ),
    "transposed-convolution-third-backward": (
        [
            Step(
                "conv_transpose1d",
                Form.FUNCTION,
                (Ref("x"), Ref("w")),
                {"dilation": 2, "output_padding": 1},
                "y",
            ),
            Step("sin", Form.METHOD, (Ref("y"),), result="result"),
        ],
        {"x": ordinary("x", (1, 1, 2)), "w": ordinary("w", (1, 1, 2))},
        {},
        Mode.THIRD,
    ),
    "hook-of-a-hidden-view": (
        [
            Step("conv2d", Form.FUNCTION, (Ref("x"), Ref("w")), result="result"),
            Step(HOOK, Form.METHOD, (Ref("result"), -2)),
            Step("mul", Form.INPLACE, (Ref("result"), 2)),
        ],
        {"x": ordinary("x", (1, 2, 2))},
        {"w": ordinary("w", (1, 1, 1, 1))},
    ),
    "retained-gradient-of-a-hidden-view": (
        [
            Step("conv2d", Form.FUNCTION, (Ref("x"), Ref("w")), result="y"),
            *parse("view = y[0]").steps,
            Step(RETAIN_GRAD, Form.METHOD, (Ref("y"),)),
            Step("mul", Form.INPLACE, (Ref("view"), 2), no_grad=True),
        ],
        {"x": ordinary("x", (1, 2, 2))},
        {"w": ordinary("w", (1, 1, 1, 1))},
        Mode.PARTIAL,
        ["y", "view"],
    ),
    "second-tangent-reshaped-with-the-base": (
        [
            *parse("base = x.clone()\nresult = base.squeeze()").steps,
            Step("mul", Form.INPLACE, (Ref("result"), 1.5)),
            Step("unsqueeze", Form.INPLACE, (Ref("base"), 0)),
        ],
        {"x": ordinary("x", (3,))},
        {},
        Mode.JVP_JVP,
    ),
    "tangent-in-a-numbers-dtype": (
        [Step("mul", Form.FUNCTION, (Ref("x"), 2.5), result="result")],
        {"x": np.array(1.5, np.float32)},
        {},
        Mode.JVP_JVP,
    ),
    "retained-gradient-of-the-old-shape": (
        [
            *parse("result = x.sin()").steps,
            Step(RETAIN_GRAD, Form.METHOD, (Ref("result"),)),
            Step("t", Form.INPLACE, (Ref("result"),)),
        ],
        {"x": ordinary("x", (2, 2))},
        {},
        Mode.PARTIAL,
    ),
    "write-after-retain-grad-and-detach": (
        [
            *parse("result = x.clone()").steps,
            Step(RETAIN_GRAD, Form.METHOD, (Ref("result"),)),
            Step("detach", Form.INPLACE, (Ref("result"),)),
            Step("add", Form.INPLACE, (Ref("result"), Ref("x"))),
        ],
        {"x": ordinary("x", (3,))},
        {},
    ),
    "cross-entropy-third-backward": (
        [
            *parse("scores = x.movedim(-1, 0)").steps,
            Step("cross_entropy", Form.FUNCTION, (Ref("scores"), Ref("labels")), result="result"),
        ],
        {"x": ordinary("x", (2, 2, 2))},
        {"labels": np.zeros((2, 2), np.int64)},
        Mode.THIRD,
    ),
    "householder-product-third-gradient-precision": (
        [
            Step("linalg.householder_product", Form.FUNCTION, (Ref("A"), Ref("x")), result="Q"),
            *parse("result = Q.sin()").steps,
        ],
        {"x": np.array([1.03])},
        {"A": np.ones((1, 1))},
        Mode.THIRD,
    ),
    "tangent-shared-with-the-input": (
        [
            *parse("part = x.frac()").steps,
            Step("mul", Form.INPLACE, (Ref("part"), 2)),
            *parse("result = x.sin()").steps,
        ],
        {"x": ordinary("x", (3,))},
        {},
        Mode.JVP,
    ),
    "grad-skips-a-hook": (
        [*parse("result = x.sin()").steps, Step(HOOK, Form.METHOD, (Ref("result"), -2))],
        {"x": ordinary("x", (3,))},
        {},
        Mode.PARTIAL,
    ),
    "scatter-into-overlapping-windows": (
        parse("result = torch.select_scatter(row.unfold(0, 2, 1), x, 0, 0)").steps,
        {"x": ordinary("x", (2,))},
        {"row": ordinary("row", (4,))},
    ),
    "lu-solve-misreads-its-pivots": (
        [
            *parse("pivots = columns.transpose(1, 2)").steps,
            Step(
                "linalg.lu_solve",
                Form.FUNCTION,
                (Ref("LU"), Ref("pivots"), Ref("x")),
                result="result",
            ),
        ],
        {"x": ordinary("x", (3, 1))},
        {
            "LU": np.tile(np.eye(3), (2, 1, 1, 1)),
            "columns": np.array([[[1], [2], [3]]] * 2, np.int32),
        },
    ),
    "batch-norm-of-an-empty-batch": (
        [Step("batch_norm", Form.FUNCTION, (Ref("batch"), Ref("mean"), Ref("x")), result="result")],
        {"x": np.ones(2)},
        {"batch": np.ones((0, 2)), "mean": np.zeros(2)},
    ),
    "logsigmoid-second-derivative-precision": (
        [Step("logsigmoid", Form.FUNCTION, (Ref("x"),), result="result")],
        {"x": np.array([20.0, 21.0, 22.0])},
        {},
    ),
    "no-grad-result-is-a-hidden-view": (
        [
            Step("conv2d", Form.FUNCTION, (Ref("image"), Ref("w")), result="result", no_grad=True),
            Step("mul", Form.INPLACE, (Ref("result"), Ref("x"))),
        ],
        {"x": ordinary("x", (1,))},
        {"image": ordinary("image", (1, 2, 2)), "w": ordinary("w", (1, 1, 1, 1))},
    ),
    "as-strided-scatter-out-of-bounds": (
        parse("result = torch.as_strided_scatter(row[::2], x, (2,), (2,))").steps,
        {"x": ordinary("x", (2,))},
        {"row": ordinary("row", (3,))},
    ),
}
