"""Catalog entries of the conformal procedures whose promise is not plain coverage."""

from soric.conformal import sources
from soric.conformal.assumptions import (
    BOUNDED,
    EXCHANGEABLE,
    HELD_OUT,
    INDEPENDENT_CALIBRATION,
    INDEPENDENT_CANDIDATES,
    INDEPENDENT_CHECKS,
    INDEPENDENT_POINTS,
)
from soric.conformal.declaring import (
    WITH_TEST_ROWS,
    audit,
    failure,
    on_series,
    ordinary,
    sharp,
)
from soric.core.calls import call
from soric.core.catalog import Audit, Procedure, Twin
from soric.core.statements import Assumption

OUTLIERS = Procedure(
    name="conformal.outliers",
    title="the Benjamini-Hochberg procedure on conformal p-values",
    purpose="Flag anomalies with any detector, with few false alarms among those flagged.",
    error_rate="FDR",
    assumptions=(
        INDEPENDENT_POINTS,
        Assumption(
            "held_out_detector", "The detector was chosen without the calibration and test points."
        ),
    ),
    source="Bates, Candès, Lei, Romano and Sesia 2023",
    references=(sources.OUTLIERS,),
    call=call("normal_scores", "test_scores"),
    claim="discoveries",
    evidence="scores",
    dependence="exchangeable",
    audits=(
        audit("anomaly_scores", 0.5),
        audit("anomaly_scores", 0.0, {"signals": 0, "m": 5}),
        audit("anomaly_scores", 0.3, {"step": 0.5}),
        sharp("anomaly_scores", {"signals": 0.1}),
        *ordinary("messy_anomalies", 0.5),
        on_series("daily_anomalies"),
        failure("daily_anomalies", robust=False),
    ),
)
RISK_CONTROL = Procedure(
    name="conformal.risk_control",
    title="conformal risk control",
    purpose="Set a threshold so that a bounded, monotone loss is small on average.",
    error_rate="expected loss",
    assumptions=(
        EXCHANGEABLE,
        BOUNDED,
        Assumption("monotone_loss", "No point's loss can rise from one setting to the next."),
        Assumption(
            "mean_over_calibrations",
            "The mean is over calibration sets too; when no setting qualifies, you abstain "
            "at no loss.",
        ),
    ),
    source="Angelopoulos, Bates, Fisch, Lei and Schuster 2024",
    references=(sources.RISK,),
    call=call("losses", "thresholds", alpha=0.1),
    claim="bound",
    evidence="scores",
    dependence="exchangeable",
    audits=(
        audit("missed_positives", 0.7),
        audit("missed_positives", 0.7, {"parts": 1}),
        sharp("missed_positives"),
        *ordinary("messy_losses", 0.5),
        on_series("daily_losses"),
        failure("daily_losses", robust=False),
    ),
)
LEARN_THEN_TEST = Procedure(
    name="conformal.learn_then_test",
    title="Learn-then-Test",
    purpose="Certify settings whose risk is below a target, for any bounded loss.",
    error_rate="FWER",
    assumptions=(
        INDEPENDENT_CALIBRATION,
        BOUNDED,
    ),
    source="Angelopoulos, Bates, Candès, Jordan and Lei 2025",
    references=(
        sources.LTT,
        sources.BETTING,
    ),
    call=call("losses", "settings", target=0.1),
    passes={"order": {"correction": "fixed_sequence"}},
    claim="bound",
    evidence="scores",
    dependence="any",
    accepts=("order",),
    audits=(
        audit("borderline_settings", 0.8),
        audit("borderline_settings", 0.9, pvalue="binomial"),
        audit("borderline_settings", 0.9, pvalue="binomial", correction="fixed_sequence"),
        audit("borderline_settings", 0.05, pvalue="hoeffding", correction="bonferroni"),
        failure("borderline_settings", pvalue="binomial", correction="bh", error_rate="FWER"),
        audit("borderline_settings", 0.8, n_reps=60, pvalue="betting"),
        sharp("borderline_settings", {"m": 1, "n": 2000, "risk": 0.1001}, pvalue="binomial"),
        *ordinary("messy_settings", 0.3, n=300),
    ),
)
COVERAGE = Procedure(
    name="conformal.coverage",
    title="a check of coverage on labelled points",
    purpose="Measure the coverage of intervals or sets, overall, by group and by size.",
    error_rate="confidence interval coverage",
    assumptions=(
        INDEPENDENT_CHECKS,
        Assumption(
            "one_calibration",
            "Each interval is for this one calibration, with no correction across rows.",
        ),
    ),
    source="Clopper and Pearson 1934",
    references=(sources.BINOMIAL,),
    call=call("result", "y"),
    rank="narrow",
    claim="bound",
    evidence="data",
    dependence="independent",
    accepts=("groups",),
    audits=(
        Audit("known_coverage", min_power=0.9, n_reps=200),
        sharp("known_coverage", {"n": 1000}),
        *ordinary("messy_coverage", 0.9),
        Audit("coverage_in_spells", n_reps=0, ordinary=("blocks",)),
    ),
)
ADAPTIVE = Procedure(
    name="conformal.adaptive",
    title="adaptive conformal inference",
    purpose="Intervals for a time series, which keep their long-run coverage under any drift.",
    error_rate="long-run coverage",
    kind="asymptotic",
    assumptions=(
        Assumption(
            "long_run",
            "Coverage is the share of all times so far, not a promise for any one time. A "
            "sudden change brings a burst of misses, and the shortfall then shrinks as 1 / time.",
        ),
        Assumption("bounded_errors", "The errors may follow any pattern, but stay bounded."),
        Assumption("out_of_sample", "Each prediction was made before its outcome was seen."),
    ),
    source="Gibbs and Candès 2021; Angelopoulos, Candès and Tibshirani 2023",
    references=(sources.ACI, sources.TRACKING),
    call=call("predictions", "y"),
    claim="prediction",
    evidence="scores",
    dependence="any",
    over_time=True,
    audits=(
        audit("messy_series", 0.9, n_reps=0, method="aci"),
        audit("messy_series", 0.9, n_reps=0, delay=10),
        sharp("messy_series"),
        audit("messy_series", 0.9, n_reps=20),
        *ordinary("messy_series", 0.9, 20, change=1),
        Audit("growing_series", {}, {"alpha": 0.1}, n_reps=0, ordinary=("unequal spreads",)),
        Audit(
            "growing_series",
            {"n": 100, "growth": 1000},
            {"alpha": 0.1},
            n_reps=0,
            ordinary=("unequal spreads", "small n"),
        ),
    ),
)
SELECT = Procedure(
    name="conformal.select",
    title="conformal selection",
    purpose="Shortlist the candidates whose outcome exceeds a value, with few that do not.",
    error_rate="FDR",
    assumptions=(INDEPENDENT_CANDIDATES, HELD_OUT),
    source="Jin and Candès 2023",
    references=(sources.SELECTION, sources.WEIGHTED_SELECTION),
    call=call("predictions", "y", "test_predictions", above=0),
    passes=WITH_TEST_ROWS,
    accepts=("weights",),
    claim="discoveries",
    evidence="scores",
    dependence="exchangeable",
    audits=(
        audit("shifted_candidates", 0.1),
        failure("shifted_candidates", {"weighted": False}),
        sharp("messy_candidates", {"n": 300, "above": 3}),
        *ordinary("messy_candidates", 0.2, n=300),
        on_series("daily_candidates"),
        failure("daily_candidates", robust=False),
    ),
)
MULTILABEL = Procedure(
    name="conformal.multilabel_sets",
    title="conformal risk control of missed labels",
    purpose="Sets of labels, or masks, that miss few of the true ones.",
    error_rate="expected share of labels missed",
    assumptions=(EXCHANGEABLE, HELD_OUT),
    source=RISK_CONTROL.source,
    references=(sources.RISK,),
    call=call("probabilities", "Y", "test_probabilities"),
    claim="prediction",
    evidence="scores",
    dependence="exchangeable",
    audits=(sharp("several_labels"), *ordinary("several_labels", 0.3)),
)
EXCHANGEABILITY = Procedure(
    name="conformal.exchangeability",
    title="a conformal test martingale",
    purpose="Raise an alarm when a model's errors drift, however often you look.",
    error_rate="type I error",
    assumptions=(Assumption("exchangeable_null", "With no drift, the scores are exchangeable."),),
    source="Vovk 2021",
    references=(sources.MARTINGALES,),
    call=call("y"),
    rank="narrow",
    claim="test",
    evidence="scores",
    dependence="exchangeable",
    over_time=True,
    audits=(
        audit("changing_scores", 0.8, {"change": 3}, 30),
        Audit(
            "changing_scores",
            options={"alpha": 0.15},
            n_reps=0,
            twin=Twin(factor=5, reason="Part of its stake is kept for changes still to come."),
        ),
        *ordinary("changing_scores", 0.0),
    ),
)
ANYTIME = Procedure(
    name="conformal.Anytime",
    title="anytime-valid conformal prediction",
    purpose="Intervals or sets for batch after batch, with a bound on the chance of any miss.",
    error_rate="simultaneous coverage",
    assumptions=(
        Assumption(
            "exchangeable_batches",
            "Each new point is exchangeable with its own batch's calibration points, whose scores "
            "did not decide the batches' sizes.",
        ),
        HELD_OUT,
    ),
    source="alpha spending; Gauthier, Bach and Jordan 2025",
    references=(sources.E_PREDICTION,),
    call=call().then("predict_interval", "calibration", "predictions"),
    rank="narrow",
    claim="prediction",
    evidence="scores",
    dependence="exchangeable",
    over_time=True,
    audits=(
        audit("rare_errors_in_batches", 0.9, {"rate": 0.08}, 40),
        audit("messy_batches", 0.9, {"batches": 10, "n": 99}, 0, horizon=10),
        audit("rare_errors_in_batches", 0.1, {"rate": 0.08}, 0, stake=1),
        audit("rare_errors_in_batches", 0.3, {"rate": 0.03, "points": 2, "n": 499}, 0),
        sharp("rare_errors_in_batches", {"batches": 8, "rate": 0.27}, stake=0.3),
        *ordinary("messy_batches", 0.8, 20),
    ),
)
