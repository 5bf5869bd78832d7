"""What the summary and the report say first, and what they list as left out."""

import html
import re

import pytest

from semicot_jax.evaluation.statistics import paired
from semicot_jax.report.summary import summary
from tests.report.stages import page, stage_results


@pytest.fixture(scope="module")
def stages(tmp_path_factory):
    return stage_results(tmp_path_factory.mktemp("stages"))


def both(found, workflow="job"):
    return summary(found), html.unescape(page(workflow, found))


@pytest.mark.parametrize(
    ("workflow", "start"),
    [
        ("sample", "The pseudo-labels are not certified; 100% of the 1 that could be checked"),
        ("train", "The semicot student is trained, but not tested."),
        ("evaluate", "On 40 test questions, few_shot scores 25.0% (95% interval 14.2% to 40.2%), "),
        ("job", "The semicot student scores 75.0% (95% interval 59.8% to 85.8%) on 40 test"),
    ],
)
def test_each_stage_leads_with_its_result(stages, workflow, start):
    printed, report = both(stages[workflow], workflow)
    assert printed.startswith(start)
    assert f"<h1>{start}" in report
    assert ("<h2>The gate" in report) == (workflow != "evaluate")
    assert ("pass@k" in printed) == ("pass@k" in report) == (workflow == "evaluate")


def test_the_headline_states_a_null_result_as_one(stages):
    first = summary(stages["job"]).splitlines()[0]
    assert re.search(r": no clear difference from the labeled-only control \(\+5.0 points, ", first)
    assert re.search(r"better than the teacher's few_shot prompt \(\+50.0 points, \+3.* to", first)
    same = {"arm": "semicot", "baseline": "supervised", **paired([1, 0], [1, 0])}
    tied = summary(stages["job"] | {"comparisons": [same]})
    assert "from the labeled-only control (both get the same questions right)." in tied
    few = same | paired([0] * 7 + [1] * 5, [1] * 6 + [0] + [1] * 4 + [0])
    assert few["ci"][1] < 0 < 0.05 < few["p_value"]
    assert ", but p=0.12)." in summary(stages["job"] | {"comparisons": [few]})
    alone = stages["job"] | {"comparisons": stages["job"]["comparisons"][:1]}
    assert "No labeled-only control shows" in summary(alone)
    assert "No labeled-only control shows" not in summary(stages["job"])


def test_pass_at_k_has_a_row_for_each_k(stages):
    assert re.search(
        r"few_shot +1 +25.0% +10.0% to 40.0%\nfew_shot +4 +60.0%", summary(stages["evaluate"])
    )


def test_what_was_left_out_is_listed_and_a_veto_is_not_called_arithmetic(stages):
    audit = {"chains": 50, "unchecked": 49, "wrong_step": 0, "right_by_wrong_step": 0}
    gate = stages["sample"]["gate"] | {
        "questions": 3,
        "reasons": {"accepted": 1, "tie": 1, "vetoed": 1},
        "truncated": 0.5,
        "audit": audit | {"questions_kept": 0},
        "verifier": {"chains": 6, "vetoed": 2},
        "task_errors": {"chains": 1, "first": "{x} <b>"},
    }
    found = stages["sample"] | {"gate": gate, "left_out": ["Row 3 is a repeat."]}
    for text in both(found):
        assert "Row 3 is a repeat." in text
        assert "rejected 2 of 3 questions: 1 with a tie between answers and 1 whose every" in text
        assert "In 1 of the accepted questions no chain is kept" in text
        assert "verifier vetoed 2 of 6 chains" in text
        assert "error on 1 of the chains, which are left out. The first was in {x} <b>" in text
        assert not re.search("equation|arithmetic", text)
    assert "<b>" not in page("job", found)
    assert summary(found | {"left_out": ["It failed in {x} <b>."]}).count("{x}") == 1
