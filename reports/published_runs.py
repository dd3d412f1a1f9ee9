"""The flags of each published run. A shard is taken as a sample."""

from gradspec.model.modes import Mode

FRAMEWORKS = ("jax", "mlx", "tinygrad", "paddle")
_OTHER_MODES = ",".join(each.value for each in Mode if each is not Mode.VJP)

RUNS = {
    "torch": "",
    "torch-dtypes": "--case *float16* --case *mixed-half* --case *complex*",
    "torch-modes": f"--mode {_OTHER_MODES} --size standard",
    "jax": "-b jax --size standard --shard 1/3",
    "mlx": "-b mlx --size standard",
    **{name: f"-b {name} --size smoke --timeout 30" for name in ("paddle", "tfjs", "jax-js")},
}
