"""A case after which the device is unusable is no pass, unless that is how it was refused."""

from gradspec.backends import start_adapter
from gradspec.backends.lost_device import with_lost_device
from gradspec.model.observation import Crash, Observation


def test_only_the_refusal_of_an_invalid_call_may_cost_the_device(cases):
    reference = start_adapter("reference", "cpu")
    (invalid,) = cases("ops/gather/*/invalid=index-out-of-range")
    refusal = reference.observe(invalid.subject)
    assert with_lost_device(invalid.subject, refusal) is refusal
    assert isinstance(with_lost_device(invalid.subject, Observation()), Crash)
    for glob in ("ops/abs/t/plain", "ops/abs/t/form=inplace-on-leaf", "rules/OP-3/*"):
        subject = cases(glob)[0].subject
        assert isinstance(with_lost_device(subject, reference.observe(subject)), Crash)
        assert isinstance(with_lost_device(subject, refusal), Crash)


def test_it_is_a_crash_of_that_case_alone(shell):
    (shell.folder / "plugin.py").write_text(
        "import refgrad\n"
        "from gradspec.backends.pytorch.reference import Reference\n"
        "real = refgrad.exp\n"
        "refgrad.exp = lambda x: setattr(Reference, 'is_usable', lambda _: False) or real(x)\n"
    )
    flags = ("--import=plugin", "--case=ops/exp/t/plain", "--case=ops/sin/t/plain", "-n1")
    run = shell.gradspec("run", "-b", "reference", *flags)
    assert [case["verdict"] for case in shell.results()["cases"]] == ["crash", "pass"]
    assert run.returncode == 1 and "left the device unusable" in run.stdout
