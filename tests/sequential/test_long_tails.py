"""The default t-test under peeking, on laws whose first observations hide their tail."""

import numpy as np
import pytest

from soric import audit
from soric.audit.scenes.peeking import watch
from soric.ledger import Ledger
from soric.sequential import PoissonRate, TTest, monitor

RUNS, SIZE = 400, 400
LIMIT = 0.05 + 2 * (0.05 * 0.95 / RUNS) ** 0.5  # Two Monte Carlo standard errors.
CASES = {
    "log-normal": (np.exp(1.125), "less", lambda rng: [rng.lognormal(0, 1.5, SIZE)]),
    "Pareto": (1 / 1.5, "less", lambda rng: [rng.pareto(2.5, SIZE)]),
    "arms": (
        3 * np.exp(2),
        "two-sided",
        lambda rng: rng.lognormal(0, 2, (2, SIZE)) * [[4], [1]],
    ),
}


def ever_rejected(test):
    if test.rejected or not test.state["log_withdrawn"]:  # A result costs a search for its limits.
        return test.rejected
    return any(note.key == "withdrawn" for note in test.result().notes)


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("method", ["robust", "normal"])
def test_the_default_holds_its_level_where_the_normal_process_does_not(case, method):
    (null, side, draw), rng = CASES[case], np.random.default_rng(0)
    tests = (TTest(null=null, alternative=side, method=method) for _ in range(RUNS))
    rate = np.mean([ever_rejected(test.update(*draw(rng))) for test in tests])
    assert (rate <= LIMIT) == (method == "robust")


def test_small_normal_samples_keep_most_of_their_power():
    rows = np.random.default_rng(0).normal(1, 1, (RUNS, 20))
    assert np.mean([TTest().update(row).rejected for row in rows]) > 0.62  # 0.68, less 2.5 errors.


def test_a_plain_effect_does_not_wait_on_a_mild_skew():
    x = np.random.default_rng(0).gamma(4, 1, 20) + 100
    test = TTest(null=80).update(np.sort(x)[::-1]), TTest(null=130).update(np.sort(x)[::-1])
    assert all(each.rejected and np.isfinite(each.limits).all() for each in test)
    for end in test[0].limits:
        assert TTest(null=end).update(x).evalue == pytest.approx(20)


@pytest.mark.parametrize(("share", "height"), [(0.01, 50), (0.1, 6)])
def test_once_a_rare_value_has_come_the_level_holds(share, height):
    rng, errors = np.random.default_rng(0), []
    for rare in rng.random((150, 600)) < share:
        x, first = rng.standard_normal(600) + height * (rare - share), rare.argmax() + 1
        test = TTest().update(x[:first])
        errors.append(test.restore(test.state | {"log_peak": 0.0}).update(x[first:]).rejected)
    assert np.mean(errors) <= 0.05


@pytest.mark.parametrize("arms", [1, 2])
def test_a_claim_is_withdrawn_when_the_huge_value_comes(arms):
    rng, early = np.random.default_rng(0), 0
    for _ in range(20):
        data = rng.standard_normal((arms, 300))
        data[0] += 50 * (np.arange(300) % 100 == 99) - 0.5
        single = TTest()
        for values in data.T[:99].tolist():
            single.update(*values)
        early += (claimed := single.rejected)
        for values in data.T[99:].tolist():
            assert not single.update(*values).rejected
        whole = TTest().update(*data)
        assert whole.pvalue == pytest.approx(single.pvalue)
        assert ever_rejected(whole) == ever_rejected(single) == claimed
        assert whole.interval[0] <= 0 <= whole.interval[1]
    assert early >= 10


@pytest.mark.parametrize(
    ("shift", "outlier", "method"), [(1, 50, "robust"), (50, -50, "robust"), (1, -99, "normal")]
)
def test_a_claim_stands_if_the_value_agrees_or_the_effect_is_plain(shift, outlier, method):
    x = np.random.default_rng(0).normal(shift, 1, 100)
    assert TTest(method=method).update(np.append(x, outlier)).rejected


@pytest.mark.strict
@pytest.mark.parametrize(
    ("size", "mean", "blocks", "arms"), [(20, 500, 60, 1), (0.1, 2, 300, 1), (0.5, 50, 60, 2)]
)
def test_counts_far_more_variable_than_poissons(size, mean, blocks, arms):
    counts = np.random.default_rng(0).negative_binomial(
        size, size / (size + mean), (300, 2, blocks)
    )
    null = mean if arms == 1 else 1
    tests = (PoissonRate(null=null).update(x, y=y if arms == 2 else None) for x, y in counts)
    assert np.mean([test.rejected for test in tests]) <= 0.08  # Two Monte Carlo standard errors.


MISLEADING = np.append(np.random.default_rng(0).normal(-1, 1, 99), 99)


def test_running_totals_withdraw_as_single_values_do():
    test = TTest()
    for seen, expected in ((MISLEADING[:99], True), (MISLEADING, False)):
        test.update_totals(len(seen), seen.mean(), seen.std(ddof=1))
        assert test.rejected == monitor([test]).rejected[0] == expected
    assert ever_rejected(test)
    assert test.interval[0] < 0 < test.interval[1]


def test_an_audit_counts_a_withdrawn_rejection():
    assert watch(TTest, audit.Sample((MISLEADING,), False), 0.05, None).rejected


def test_a_ledger_keeps_the_reading_that_was_later_withdrawn(tmp_path):
    ledger = Ledger(tmp_path / "a.db", {"spend": TTest()})
    ledger.update("spend", "monday", MISLEADING[:99])
    ledger.update("spend", "tuesday", MISLEADING[99:])
    again = Ledger(tmp_path / "a.db")
    assert again.update("spend", "monday", MISLEADING[:99]).rejected
    assert not again.update("spend", "tuesday", MISLEADING[99:]).rejected


@pytest.mark.parametrize(
    ("mean", "rates"),
    [
        (0.5, lambda rng: rng.gamma(0.1, 10, 150)),
        (1000, lambda rng: rng.lognormal(-0.5, 1, 60)),
    ],
)
def test_one_arm_of_skewed_counts_holds_on_the_low_side(mean, rates):
    rng = np.random.default_rng(0)
    tests = (PoissonRate(null=mean, alternative="less") for _ in range(RUNS))
    assert np.mean([t.update(rng.poisson(mean * rates(rng))).rejected for t in tests]) <= LIMIT


def test_small_blocks_show_a_plain_difference_and_one_block_says_why_it_cannot():
    assert PoissonRate().update([9] * 20, 1, [0] * 20).rejected
    assert [note.key for note in PoissonRate().update(500, 1, 40).result().notes] == ["few_blocks"]


def test_a_week_of_poisson_counts_keeps_most_of_its_power():
    weeks = np.random.default_rng(0).poisson([[55], [40]], (RUNS, 2, 7))
    power = np.mean([PoissonRate().update(x, y=y).rejected for x, y in weeks])
    assert power > 0.56  # 0.63, less three errors. A plain t-test's scale has 0.35.


@pytest.mark.parametrize("arms", [1, 2])
@pytest.mark.parametrize("quiet", [100, 9000])
def test_a_claim_about_a_rate_is_withdrawn_when_the_burst_comes(arms, quiet):
    x, y = np.random.default_rng(0).poisson([[50], [60]], (2, quiet + 20))
    x[quiet] = 10 * quiet + 60

    def after(test, part):
        return test.update(x[part], y=y[part] if arms == 2 else None)

    null = 60 if arms == 1 else 1
    pieces = after(PoissonRate(null=null), slice(quiet))
    assert pieces.rejected
    assert "seen_bursts" in [each.key for each in pieces.guarantee.assumptions]
    whole = after(PoissonRate(null=null), slice(None))
    for test in (after(pieces, slice(quiet, None)), whole):
        assert ever_rejected(test)
        assert not test.rejected
        assert test.interval[0] < null < test.interval[1]
    assert whole.state["log_withdrawn"] == pytest.approx(pieces.state["log_withdrawn"])
    assert after(PoissonRate(null=null, dispersion=1), slice(None)).rejected


def test_a_jump_in_exposure_is_no_burst():
    exposure = np.append(np.ones(100), 1000)
    counts = np.random.default_rng(0).poisson(50 * exposure)
    test = PoissonRate(null=60).update(counts, exposure)
    assert test.rejected


@pytest.mark.parametrize(
    ("usual", "spread", "factor", "often"),
    [(10, 0, 5, 0.1), (500, 0, 5, 0.1), (500, 0.3, 5, 0.05), (500, 0, 0.3, 2 / 7)],
)
def test_one_arm_waits_for_bursts_and_lulls(usual, spread, factor, often, monkeypatch):
    rng = np.random.default_rng(0)
    rates = usual * rng.lognormal(-(spread**2) / 2, spread, (200, 70))
    runs = rng.poisson(rates * np.where(rng.random(rates.shape) < often, factor, 1))
    null = usual * (1 + often * (factor - 1))

    def share(runs):
        return np.mean([ever_rejected(PoissonRate(null=null).update(x)) for x in runs])

    assert share(runs) < 0.08  # Two standard errors.
    assert share(rng.poisson(usual, (30, 30))) > 0.85
    monkeypatch.setattr("soric.sequential.poisson._against_unseen", lambda *_: np.inf)
    assert share(runs[:100]) > 0.12


def test_weekdays_are_no_excess_over_the_whole_week():
    weeks = np.random.default_rng(0).poisson(([500] * 5 + [300] * 2) * 2, (20, 14))
    assert not any(ever_rejected(PoissonRate(null=3100 / 7).update(x)) for x in weeks)


def test_the_wait_is_bounded_and_a_note_explains_it():
    def wait(days, null):
        return next(n for n in range(70) if PoissonRate(null=null).update(days[:n]).rejected)

    steady, varying = [500] * 70, [400, 600] * 35
    assert [wait(steady, null) for null in (1000, 550, 450, 250)] == [15, 29, 11, 3]
    assert wait(varying, 600) == 59
    days = steady[:9]
    for null, cause in ((450, "Lulls"), (600, "Bursts")):
        waiting = PoissonRate(null=null).update(days)
        (note,) = waiting.result().notes
        assert note.key == "unseen_blocks" and cause in str(note)
    for limit in waiting.limits:
        assert PoissonRate(null=limit).update(days).evalue == pytest.approx(20)
    exact = PoissonRate(null=600, dispersion=1).update(days)
    assert exact.rejected
    assert (waiting.guarantee.kind, exact.guarantee.kind) == ("asymptotic", "finite-sample")


@pytest.mark.parametrize("method", ["robust", "normal"])
def test_revenue_from_few_buyers_needs_the_default(method):
    rng = np.random.default_rng(0)
    runs = (rng.random((60, 4000)) < 0.02) * rng.lognormal(0, 2, (60, 4000))
    rate = np.mean(
        [ever_rejected(TTest(null=0.02 * np.e**2, method=method).update(x)) for x in runs]
    )
    assert rate < 0.1 if method == "robust" else rate > 0.3  # An error of 0.03.


@pytest.mark.long
@pytest.mark.parametrize("spread", [1.2, 2, 3])
def test_a_varying_rate_over_uneven_exposures(spread, monkeypatch):
    rng = np.random.default_rng(0)
    exposures = rng.lognormal(0, spread, (2000, 60))

    def share(rates):
        blocks = zip(rng.poisson(rates * exposures[: len(rates)]), exposures, strict=False)
        return np.mean([ever_rejected(PoissonRate(null=20).update(*each)) for each in blocks])

    assert share(rng.gamma(20, 1, exposures.shape)) < 0.06  # Two standard errors.
    assert share(np.full((300, 60), 22.0)) > 0.83
    arms = zip(*rng.poisson(rng.gamma(20, 1, (2, 2000, 60)) * exposures), exposures, strict=True)
    assert np.mean([PoissonRate(null=1).update(x, e, y).rejected for x, y, e in arms]) < 0.06
    monkeypatch.setattr("soric.sequential.poisson._kish", lambda sums, arms: sums[0])
    assert spread < 2 or share(rng.gamma(20, 1, (500, 60))) > 0.08
