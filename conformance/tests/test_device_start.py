"""What is learnt of a device and of the machine, and how a device says what it lacks."""

import os
import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from gradreport.results import Verdict
from gradspec import Framework, UsageError
from gradspec.backends.adapters.adapter import Translating
from gradspec.backends.adapters.frameworks import jax, mlx
from gradspec.backends.pytorch import hardware
from gradspec.backends.pytorch.eager import PyTorch
from gradspec.backends.pytorch.library import Library
from gradspec.eager.storage import footprint
from gradspec.model.program import DTYPES
from gradspec.runner import cores
from gradspec.triage.assess import assess

NO_FP64 = "Required aspect fp64 is not supported on the device"


class Refusing(TorchDispatchMode):
    def __init__(self, ops, dtypes, message=NO_FP64):
        super().__init__()
        self.ops, self.dtypes, self.message = ops.split(), dtypes, message

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        if op.overloadpacket.__name__ in self.ops and args[0].dtype in self.dtypes:
            raise RuntimeError(self.message)
        return op(*args, **kwargs or {})


@pytest.mark.parametrize(
    "start", [lambda: PyTorch("torch", "cpu"), lambda: Library("torch", "cpu", torch, "torch")]
)
@pytest.mark.parametrize(
    ("ops", "dtypes", "message", "lacked"),
    [
        ("add mul", [torch.float64], NO_FP64, {"float64"}),
        ("mul", [torch.float64], NO_FP64, set()),
        ("add mul", [torch.float64], "INTERNAL ASSERT FAILED", set()),
        ("add mul", [torch.int64, torch.bool], "no kernel", set()),
        ("add mul", [getattr(torch, each) for each in DTYPES], "no kernel", set()),
    ],
)
def test_a_float_in_which_nothing_computes_is_lacking(start, ops, dtypes, message, lacked):
    with Refusing(ops, dtypes, message):
        assert set(DTYPES) - set(start().backend.abilities.dtypes) == lacked


def test_a_dtype_that_is_replaced_is_lacking(monkeypatch):
    def narrowing(values, dtype, tensor=torch.tensor, **options):
        return tensor(values, dtype=torch.float32 if dtype is torch.float64 else dtype, **options)

    monkeypatch.setattr(torch, "tensor", narrowing)
    assert set(DTYPES) - set(PyTorch("torch", "cpu").backend.abilities.dtypes) == {"float64"}


def verdict_for(case, kind, message):
    adapter = PyTorch("torch", "cpu")
    adapter.kind = kind
    with Refusing("exp", [torch.float64], message):
        return assess(case, adapter.observe(case.subject), adapter.backend, 1).result.verdict


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        ("mps", "Non-divisible input sizes are not implemented on MPS device yet."),
        ("mps", "Adaptive pool MPS: Input height and width must both be greater than, or equal"),
        ("mps", "ConvTranspose 3D with BF16 or FP16 types is not supported on MPS"),
        ("mps", "MPS device does not support addr for non-float input"),
        ("mps", "cholesky_inverse: MPS only supports float type!"),
        ("mps", "linalg_qr: MPS currently supports float32 only"),
        ("mps", "linalg.lu_factor(): MPS doesn't allow pivot == False."),
        ("mps", "linalg.solve.triangular(); Only float is supported!"),
        ("mps", "histogram is only supported for float32"),
        ("xpu", "Long is not supported in oneDNN!"),
        ("xpu", "torch.linalg.lstsq: `driver` other than `gels` is not supported on XPU"),
        ("xpu", "linalg.lu_factor: LU without pivoting is not implemented on the XPU"),
        ("xpu", NO_FP64),
    ],
)
def test_a_devices_words_for_a_missing_kernel_count_on_that_device_only(cases, kind, message):
    (case,) = cases("ops/exp/t/plain")
    assert verdict_for(case, kind, message) is Verdict.UNSUPPORTED
    assert verdict_for(case, "cpu", message) is Verdict.FAIL


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        ("mps", "MPS backend out of memory"),
        ("mps", "Placeholder storage has not been allocated on MPS device!"),
        ("mps", "derivative for aten::mps_linear_backward is not implemented"),
        ("xpu", "could not create a primitive descriptor"),
        ("cuda", "HalfTensor came out where it is not supported"),
    ],
)
def test_its_other_errors_fail(cases, kind, message):
    assert verdict_for(*cases("ops/exp/t/plain"), kind, message) is Verdict.FAIL


def test_cudas_histc_may_lack_half_precision(cases):
    verdict = verdict_for(*cases("ops/exp/t/plain"), "cuda", "HalfTensor is not supported")
    assert verdict is Verdict.UNSUPPORTED


def test_the_named_device_is_waited_for():
    waited = []
    fake = SimpleNamespace(
        device=torch.device,
        cuda=SimpleNamespace(synchronize=lambda device=None: waited.append(device)),
        mps=SimpleNamespace(synchronize=lambda: waited.append("mps")),
    )
    for device in ("cuda:1", "cuda", "mps:0", "lazy"):
        hardware.synchronize(fake, device)
    assert waited == [torch.device("cuda", 1), None, "mps"]


def test_the_named_device_is_described_as_far_as_it_tells():
    module = SimpleNamespace(
        get_device_name=lambda device: f"Card {device.index}",
        get_device_capability=lambda device: (9, device.index),
        get_device_properties=lambda device: SimpleNamespace(
            driver_version="1.6", has_fp64=not device.index
        ),
    )
    fake = SimpleNamespace(
        **dict.fromkeys(["cuda", "xpu", "hpu"], module),
        device=torch.device,
        version=SimpleNamespace(cuda="13.0", hip=None),
        backends=SimpleNamespace(cudnn=SimpleNamespace(version=lambda: 91900)),
    )
    assert [hardware.described(fake, each) for each in ("cuda:1", "xpu:2", "hpu:3", "lazy")] == [
        "Card 1, compute capability 9.1, CUDA 13.0, cuDNN 91900",
        "Card 2, driver 1.6",
        "Card 3",
        None,
    ]
    lacking = [each for each in ("xpu:0", "xpu:1", "lazy") if hardware.lacks_float64(fake, each)]
    assert lacking == ["xpu:1"]
    assert torch.backends.cpu.get_cpu_capability() in PyTorch("torch", "cpu").backend.hardware


TOY = Framework(
    setup="",
    device="name = {device!r}",
    hardware="name.upper()",
    dtypes={"float64": "np.float64", "float32": "np.float32"},
    dtypes_lacked_on={"gpu": "float64"},
    tensor="np.array({array}, {dtype})",
    to_numpy="{tensor}",
    vjp="[{function}, {inputs}, {cotangents}]",
    operators={"exp": "np.exp({input})"},
)


@pytest.mark.parametrize(("device", "is_given"), [("cpu", True), ("slow:1", False)])
def test_a_device_that_is_too_slow_is_spared_only_the_large_cases(cases, device, is_given):
    adapter = Translating("toy", device, replace(TOY, too_slow_on="slow"))
    assert (adapter.lack(cases("ops/exp/*/size=large")[0].subject) is None) == is_given
    assert adapter.lack(cases("ops/exp/t/plain")[0].subject) is None


@pytest.mark.parametrize(("device", "has_it"), [("cpu", True), ("gpu", False), ("gpu:1", False)])
def test_an_adapters_dtypes_depend_on_the_device(cases, device, has_it):
    adapter = Translating("toy", device, TOY)
    assert adapter.backend.abilities.dtypes == ["float64"] * has_it + ["float32"]
    assert (adapter.lack(cases("ops/exp/t/plain")[0].subject) is None) == has_it
    assert adapter.backend.hardware == device.upper()


@pytest.mark.parametrize(
    ("lacked", "words"), [("flaot64", "did you mean float64"), ("float32 float64", "neither")]
)
def test_a_mistake_in_the_lacked_dtypes_is_named(lacked, words):
    with pytest.raises(UsageError, match=words):
        Translating("toy", "cpu", replace(TOY, dtypes_lacked_on={"gpu": lacked}))


@pytest.mark.parametrize(
    ("framework", "device", "variable", "given", "expected"),
    [
        (jax, "cuda:1", "XLA_PYTHON_CLIENT_PREALLOCATE", None, "false"),
        (jax, "cuda", "XLA_PYTHON_CLIENT_PREALLOCATE", "true", "true"),
        (mlx, "gpu", "MLX_ENABLE_TF32", "1", "0"),
    ],
)
def test_a_gpu_is_configured_before_its_framework_is_imported(
    monkeypatch, framework, device, variable, given, expected
):
    monkeypatch.setattr(os, "environ", {variable: given} if given else {})
    for name in ("jax", "mlx"):
        monkeypatch.setitem(sys.modules, name, None)
    with pytest.raises(ImportError):
        exec(framework.ADAPTER.device(device), {})
    assert os.environ[variable] == expected


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has cgroups")
@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/", {"cpu.max": "max 100000"}, 8),
        ("0::/", {"cpu.max": "5000000 100000"}, 8),
        ("0::/a/b", {"a/cpu.max": "200000 100000", "a/b/cpu.max": "400000 100000"}, 2),
        ("0::/a", {"other/cpu.max": "100000 100000"}, 8),
        ("2:cpu,cpuacct:/host", {"cpu/cpu.cfs_quota_us": "5", "cpu/cpu.cfs_period_us": "10"}, 1),
        ("2:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 8),
        ("nonsense", {}, 8),
    ],
)
def test_a_containers_quota_limits_the_cores(monkeypatch, tmp_path, membership, files, expected):
    for name, text in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(cores, "_MEMBERSHIPS", tmp_path / "membership")
    monkeypatch.setattr(cores, "_CGROUPS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(8)))
    assert cores.usable_cores() == expected


@pytest.mark.parametrize(("handle", "offset", "shares"), [(1640, 0, False), (1000, 160, True)])
def test_buffers_of_mps_share_memory_only_under_one_handle(handle, offset, shares):
    def placed(handle, offset):
        return footprint(
            SimpleNamespace(
                device="mps:0",
                shape=(300,),
                dtype="float32",
                data_ptr=lambda: handle + 4 * offset,
                storage_offset=lambda: offset,
                element_size=lambda: 4,
                stride=lambda: (1,),
            )
        )

    assert placed(1000, 0).overlaps(placed(handle, offset)) == shares
