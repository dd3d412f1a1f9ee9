"""The flags of each published run. A shard is taken as a sample."""

from gradspec.model.modes import Mode

FRAMEWORKS = ("jax", "mlx", "tinygrad", "paddle")
_OTHER_MODES = ",".join(each.value for each in Mode if each is not Mode.VJP)
# Some of these hang in a few cases.
_BRIEFLY = "--size standard --timeout 20"

RUNS = {
    "torch": "",
    "torch-dtypes": "--case *float16* --case *mixed-half* --case *complex*",
    "torch-modes": f"--mode {_OTHER_MODES} --size standard",
    "jax": "-b jax --size standard --shard 1/3",
    "mlx": "-b mlx --size standard",
    "tinygrad": f"-b tinygrad {_BRIEFLY} --shard 1/6",
    "paddle": f"-b paddle {_BRIEFLY} --shard 1/3",
    "tfjs": f"-b tfjs {_BRIEFLY}",
    "jax-js": f"-b jax-js {_BRIEFLY} --shard 1/2",
}
