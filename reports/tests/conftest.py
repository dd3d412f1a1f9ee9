import pytest

from gradreport.results import Backend, CaseResult, Harm, Results, Verdict


@pytest.fixture(scope="session")
def results_of():
    """From verdicts, or from one mapping of ids to verdicts. `raises` is a loud `fail`."""

    def case(case_id, verdict):
        harm = Harm.RAISES if verdict == "raises" else None
        verdict = Verdict.FAIL if verdict == "raises" else Verdict(verdict)
        return CaseResult(case_id, verdict, ["abs"], None, "Operators", harm=harm)

    def make(*verdicts, **fields):
        is_named = isinstance(verdicts[0], dict)
        named = verdicts[0] if is_named else {f"ops/abs/{n}": v for n, v in enumerate(verdicts)}
        usual = {"suite": "digest", "complete": True, "backend": Backend("toy", "2.0", "cpu")}
        return Results(**usual | fields, cases=[case(*each) for each in named.items()])

    return make
