"""The flags of each published run. A shard is taken as a sample."""

from gradspec.model.modes import Mode

FRAMEWORKS = ("jax", "mlx", "tinygrad", "paddle")
_STANDARD = "--size standard"
_OTHER_MODES = ",".join(each.value for each in Mode if each is not Mode.VJP)

RUNS = {
    "torch": "",
    "torch-dtypes": "--case *float16* --case *mixed-half* --case *complex*",
    "torch-modes": f"--mode {_OTHER_MODES} {_STANDARD}",
    **{name: f"-b {name} {_STANDARD}" for name in (*FRAMEWORKS, "tfjs", "jax-js")},
}
