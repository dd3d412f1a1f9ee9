"""The flags of each published run. A shard is taken as a sample."""

from gradspec.model.modes import Mode

FRAMEWORKS = ("jax", "mlx", "tinygrad", "paddle")
_OTHER_MODES = ",".join(each.value for each in Mode if each is not Mode.VJP)

RUNS = {
    "torch": "",
    "torch-dtypes": "--case *float16* --case *mixed-half* --case *complex*",
    "torch-modes": f"--mode {_OTHER_MODES}",
    "jax": "-b jax --size standard --shard 1/3",
    "jax-jit": "-b jax:jit --size standard --shard 1/3 --order 1 --timeout 60",
    "mlx": "-b mlx --size standard",
    "paddle": "-b paddle --size standard --shard 1/4 --timeout 20",
    "tfjs": "-b tfjs --size standard --timeout 20",
    "jax-js": "-b jax-js --size standard --timeout 30",
    "tinygrad": "-b tinygrad --size standard --shard 1/2 --timeout 60",
    "compile-eager": "-b compile:eager --size standard --shard 1/5",
    "compile-aot_eager": "-b compile:aot_eager --size standard --shard 1/4",
    "compile-inductor": "-b compile:inductor --size standard --shard 1/5 --timeout 300",
    **{
        name: f"-b {name} --size standard"
        for name in ("export", "functionalize", "trace", "forward")
    },
    "lazy": "--device lazy --size standard --timeout 30",
}
