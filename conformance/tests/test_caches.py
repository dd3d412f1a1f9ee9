"""A compiled graph on disk says nothing of the lowerings that are in force."""

import pytest
import torch

import gradspec

RUN = ("run", "-b", "compile:inductor", "-n1", "--case=ops/sin/t/plain")
FORCED_ON = {"TORCHINDUCTOR_FX_GRAPH_CACHE": "1", "TORCHINDUCTOR_AUTOGRAD_CACHE": "1"}


@pytest.mark.slow
def test_a_lowering_changed_after_a_clean_run_fails_and_so_does_its_reproduction(shell):
    assert shell.gradspec(*RUN, **FORCED_ON).returncode == 0
    assert shell.gradspec(*RUN, "--import", "faulty_lowering", **FORCED_ON).returncode == 1
    script = shell.out / shell.results()["failures"][0]["reproduction"]
    (shell.folder / "mended.py").write_text(script.read_text().replace("import faulty_low", "#"))
    assert shell.python("mended.py").returncode == 0
    assert "AssertionError" in shell.python(script).stderr


def test_check_compiles_without_the_graph_caches_and_puts_them_back(monkeypatch):
    def caches():
        return (
            torch._inductor.config.fx_graph_cache,
            torch._functorch.config.enable_autograd_cache,
            torch.compiler.config.cache_key_tag,
        )

    def compiler(graph, inputs):
        seen.append(caches())
        return graph.forward

    monkeypatch.setattr(gradspec, "noting", compiler, raising=False)
    seen, before = [], caches()
    gradspec.check(torch.sin, torch.ones(2, requires_grad=True), backend="compile:gradspec:noting")
    assert seen and all(not fx and not aot and tag for fx, aot, tag in seen)
    assert caches() == before
