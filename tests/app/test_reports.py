import pytest

from samehand.models.evaluation.forecast import Evaluation, forecast
from samehand.models.evaluation.scoring import tally
from samehand.models.evaluation.trial import Trial
from samehand.models.schema.alerts import Alert
from samehand.reports.evaluation import sections
from samehand.reports.page import html
from samehand.reports.sections import Section, percent

TRIAL = Trial([], ["ann"], [], {"x": "ann"}, {name: name for name in "pqrs"}, None)
FIELDS = {"id": "", "revision": 1, "time": None, "first_seen": None, "post_count": 4}
CAUGHT = [Alert(kind="style", account="x", watched="ann", **FIELDS)]


def report(strict, loose):
    outcomes = [tally(TRIAL, 0.001, strict), tally(TRIAL, 0.05, loose)]
    found = forecast(TRIAL, outcomes, {}, None)
    evaluation = Evaluation(posts=0, accounts=0, seed=0, forecast=found, study=None)
    return " ".join(note for section in sections(evaluation) for note in section.notes)


def test_a_suggested_rate_that_catches_little_comes_with_a_warning():
    assert "silence means little. A rate of 0.05 caught 100%" in report([], CAUGHT)
    assert "silence means little" not in report(CAUGHT, CAUGHT)


def test_shares_are_neither_rounded_to_all_nor_given_exponents():
    shares = 0, 2e-7, 0.0123, 0.0999, 0.5, 0.996, 1
    shown = "0%", "0.00002%", "1.2%", "10%", "50%", "over 99%", "100%"
    assert tuple(map(percent, shares)) == shown


@pytest.mark.parametrize("text", ["<script>", "<img src=x>"])
def test_the_page_shows_text_as_text(text):
    page, _ = html(text, [Section(text, [text], [text], [[text]])])
    assert text not in page
    assert page.count("&lt;") == 6
