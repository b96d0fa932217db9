"""Catalog entries of the conformal procedures."""

from soric.conformal import sources, task_entries
from soric.conformal.assumptions import (
    ALL_EXCHANGEABLE,
    EXCHANGEABLE,
    FIXED_ALPHA,
    HELD_OUT,
    LISTED_CLASSES,
    MARGINAL,
    SYMMETRIC,
)
from soric.conformal.declaring import (
    SPLIT,
    WITH_TEST_ROWS,
    audit,
    failure,
    in_both_steps,
    on_series,
    ordinary,
    prediction,
    sharp,
    weak_bound,
)
from soric.core.calls import Given, call
from soric.core.statements import Assumption

INTERVALS = prediction(
    name="conformal.intervals",
    title="split conformal prediction",
    purpose="Prediction intervals from the held-out predictions of any model.",
    assumptions=SPLIT,
    source="Papadopoulos et al. 2002; Lei et al. 2018",
    references=(
        sources.SPLIT,
        sources.SHIFT,
        sources.DRIFT,
    ),
    call=call("predictions", "y", "test_predictions"),
    passes=WITH_TEST_ROWS,
    evidence="scores",
    accepts=("groups", "weights"),
    audits=(
        audit("residuals", 0.8),
        audit("residuals", 0.7, {"n": 9}),
        audit("residuals", 0.7, {"n": 39}, symmetric=False),
        audit("residuals", 0.7, {"step": 1.1}),
        audit("residuals", 0.7, {"n": 14, "step": 1.1}, randomize=True),
        audit("noisy_group", 0.7),
        audit("covariate_shift", 0.4),
        audit("drifting_noise", 0.7, {"growth": 1}, drift=0.95),
        failure("noisy_group", {"grouped": False}),
        failure("covariate_shift", {"weighted": False}),
        on_series("drifting_noise"),
        failure("drifting_noise", robust=False),
        failure("drifting_noise", drift=0.95),
        sharp("residuals"),
        *ordinary("messy_residuals", 0.9),
        on_series("daily_errors"),
        failure("daily_errors", robust=False),
        on_series("swelling_errors"),
        failure("swelling_errors", robust=False),
        on_series("short_forecasts"),
        on_series("short_forecasts", {"n": 60, "growth": 1, "bias": 1}),
        on_series("short_forecasts", {"growth": 1, "walk": 1}),
        on_series("short_forecasts", {"n": 15, "growth": 1, "walk": 4}),
        failure("short_forecasts", robust=False),
        on_series("wandering_errors"),
        failure("wandering_errors", robust=False),
    ),
)
SETS = prediction(
    name="conformal.sets",
    title="split conformal classification",
    purpose="Prediction sets from the held-out class probabilities of any model.",
    assumptions=(*SPLIT, LISTED_CLASSES),
    source="Sadinle et al. 2019; Romano, Sesia and Candès 2020; Angelopoulos et al. 2021",
    references=(
        sources.LAC,
        sources.APS,
        sources.RAPS,
        sources.SHIFT,
    ),
    call=call("probabilities", "y", "test_probabilities"),
    passes=WITH_TEST_ROWS,
    evidence="scores",
    accepts=("groups", "weights"),
    audits=(
        audit("class_probabilities", 0.3),
        audit("class_probabilities", 0.2, score="aps"),
        audit("class_probabilities", 0.1, score="aps", randomize=False),
        audit("class_probabilities", 0.2, score="raps"),
        audit("class_probabilities", 0.1, {"n": 150, "only_rare": True}, by_class=True),
        failure("class_probabilities", {"n": 150, "only_rare": True}),
        audit("label_shift", 0.3, n_reps=60, label_shift=True),
        audit("label_shift", 0.3, {"known": True}, 60),
        failure("label_shift"),
        sharp("class_probabilities"),
        *ordinary("messy_classes", 0.1),
    ),
)
SPLIT_REGRESSOR = prediction(
    name="conformal.SplitRegressor",
    title="split conformal regression",
    purpose="The usual choice for intervals around a scikit-learn regressor.",
    assumptions=SPLIT,
    source=INTERVALS.source,
    rank="usual",
    references=(
        sources.SPLIT,
        sources.SHIFT,
    ),
    call=call("model").then("calibrate", "X", "y").then("predict_interval", "X_new"),
    passes=in_both_steps("predict_interval"),
    evidence="data",
    accepts=("groups", "weights"),
    audits=(
        audit("split_regression", 0.7, n_reps=60),
        audit("split_regression", 0.6, n_reps=0, conformity_score="normalized"),
        audit("estimated_shift", 0.4, n_reps=0),
        sharp("split_regression"),
        *ordinary("messy_regression", 0.9, 20),
    ),
)
QUANTILE_REGRESSOR = prediction(
    name="conformal.QuantileRegressor",
    title="conformalised quantile regression",
    purpose="Prediction intervals whose width follows the noise.",
    assumptions=SPLIT,
    source="Romano, Patterson and Candès 2019",
    references=(sources.CQR,),
    call=call("pair").then("calibrate", "X", "y").then("predict_interval", "X_new"),
    passes=in_both_steps("predict_interval"),
    evidence="data",
    accepts=("groups", "weights"),
    audits=(
        audit("crossing_quantiles", 0.6),
        audit("crossing_quantiles", 0.5, symmetric=False),
        sharp("crossing_quantiles"),
        *ordinary("messy_regression", 0.9, 20, model="pair"),
    ),
)
SPLIT_CLASSIFIER = prediction(
    name="conformal.SplitClassifier",
    title="split conformal classification",
    purpose="The usual choice for prediction sets around a scikit-learn classifier.",
    assumptions=SETS.assumptions,
    source=SETS.source,
    rank="usual",
    references=(
        sources.LAC,
        sources.APS,
        sources.RAPS,
    ),
    call=call("model").then("calibrate", "X", "y").then("predict_set", "X_new"),
    passes=in_both_steps("predict_set"),
    evidence="data",
    accepts=("groups", "weights"),
    audits=(
        audit("split_classification", 0.5, n_reps=60),
        audit("split_classification", 0.3, n_reps=0, conformity_score="aps"),
        sharp("split_classification"),
        *ordinary("messy_classification", 0.1, 20),
    ),
)
JACKKNIFE_PLUS = prediction(
    name="conformal.JackknifePlus",
    title="the jackknife+",
    purpose="Intervals without a split for small data, proven to cover at 1 - 2 alpha.",
    assumptions=(ALL_EXCHANGEABLE, SYMMETRIC, MARGINAL),
    source="Barber, Candès, Ramdas and Tibshirani 2021",
    references=(sources.PLUS,),
    call=call("model").then("fit", "X", "y").then("predict_interval", "X_new"),
    evidence="data",
    audits=(
        audit("refitted_regression", 0.7, n_reps=60),
        audit("refitted_regression", 0.05, {"features": 17}, n_reps=0),
        weak_bound("refitted_regression"),
        *ordinary("messy_regression", 0.9, 20),
        on_series("daily_regression"),
    ),
)
CV_PLUS = prediction(
    name="conformal.CVPlus",
    title="CV+",
    purpose="Intervals without a split from a few fits, proven to cover at nearly 1 - 2 alpha.",
    assumptions=(
        *JACKKNIFE_PLUS.assumptions,
        Assumption("fixed_folds", "The folds were chosen without looking at the data."),
    ),
    source=f"{JACKKNIFE_PLUS.source} for equal folds",
    references=(sources.PLUS,),
    call=call("model").then("fit", "X", "y").then("predict_interval", "X_new"),
    evidence="data",
    audits=(
        audit("refitted_regression", 0.6, {"n": 49}, n_reps=60),
        audit("new_groups_of_rows", 0.9, n_reps=20),
        weak_bound("refitted_regression", {"n": 200}),
        *ordinary("messy_regression", 0.9, 20),
        on_series("daily_regression"),
    ),
)
FULL_REGRESSOR = prediction(
    name="conformal.FullRegressor",
    title="full conformal regression",
    purpose="Intervals without a split at the full level; fast for least squares and ridge.",
    assumptions=JACKKNIFE_PLUS.assumptions,
    source="Vovk, Gammerman and Shafer 2005; Chen, Chun and Barber 2018",
    references=(
        sources.BOOK,
        sources.GRID,
    ),
    call=call("model").then("fit", "X", "y").then("predict_interval", "X_new"),
    evidence="data",
    audits=(
        audit("refitted_regression", 0.6, n_reps=100),
        audit("refitted_regression", 0.0, {"features": 12}, n_reps=0),
        audit("refitted_regression", 0.1, {"model": "mean", "n_test": 2}, 0, grid=(-3, 0, 3)),
        audit("refitted_regression", 0.1, {"model": "tree", "n": 9, "n_test": 1}, 0, grid=4),
        sharp("refitted_regression"),
        *ordinary("messy_regression", 0.9, 20),
        on_series("daily_regression"),
        on_series("weekly_regression"),
    ),
)
E_INTERVALS = prediction(
    name="conformal.e_intervals",
    title="conformal e-prediction",
    purpose="Wider intervals whose level or width may be chosen after looking.",
    assumptions=(*SPLIT, FIXED_ALPHA),
    source="Vovk 2020; Gauthier, Bach and Jordan 2025",
    references=(sources.E_PREDICTION,),
    call=call("calibration", "predictions", width=10),
    passes={"groups": {"groups": Given("test_groups")}},
    evidence="scores",
    accepts=("groups",),
    audits=(
        audit("rare_errors", 0.2),
        audit("chosen_width", 0.2),
        sharp("rare_errors", {"n": 199, "rate": 0.5}),
        *ordinary("messy_residuals", 0.9, calibrated=True),
    ),
)
E_SETS = prediction(
    name="conformal.e_sets",
    title="conformal e-prediction",
    purpose="Prediction sets whose level or size may be chosen after looking.",
    assumptions=(*SETS.assumptions, FIXED_ALPHA),
    source=E_INTERVALS.source,
    references=(sources.E_PREDICTION,),
    call=call("calibration", "probabilities", size=2),
    passes={"groups": {"groups": Given("test_groups")}},
    evidence="scores",
    accepts=("groups",),
    audits=(
        audit("confident_classes", 0.2),
        audit("chosen_size", 0.5),
        sharp("sure_but_wrong"),
        *ordinary("messy_classes", 0.0, calibrated=True),
    ),
)
OUTLIERS = task_entries.OUTLIERS
RISK_CONTROL = task_entries.RISK_CONTROL
LEARN_THEN_TEST = task_entries.LEARN_THEN_TEST
COVERAGE = task_entries.COVERAGE
CV_PLUS_QUANTILE = prediction(
    name="conformal.CVPlusQuantile",
    title="CV+ for conformalised quantile regression",
    purpose="Intervals without a split whose width follows the noise.",
    assumptions=CV_PLUS.assumptions,
    source="Barber, Candès, Ramdas and Tibshirani 2021; Romano, Patterson and Candès 2019",
    references=(sources.PLUS, sources.CQR),
    call=call("pair").then("fit", "X", "y").then("predict_interval", "X_new"),
    evidence="data",
    audits=(
        weak_bound("messy_regression", {"n": 200, "model": "pair"}),
        *ordinary("messy_regression", 0.9, 10, model="pair"),
    ),
)
AFTER_BOOTSTRAP = prediction(
    name="conformal.JackknifeAfterBootstrap",
    title="the jackknife+-after-bootstrap",
    purpose="Intervals for a bagged model from its own fits, proven to cover at 1 - 2 alpha.",
    assumptions=JACKKNIFE_PLUS.assumptions,
    source="Kim, Xu and Barber 2020",
    references=(sources.BOOTSTRAP,),
    call=call("model").then("fit", "X", "y").then("predict_interval", "X_new"),
    evidence="data",
    audits=(
        weak_bound("messy_regression", {"model": "mean"}),
        *ordinary("messy_regression", 0.9, 10, model="mean"),
    ),
)
CV_PLUS_CLASSIFIER = prediction(
    name="conformal.CVPlusClassifier",
    title="CV+ for classification",
    purpose="Prediction sets without a split, proven to cover at nearly 1 - 2 alpha.",
    assumptions=(*CV_PLUS.assumptions, LISTED_CLASSES),
    source="Romano, Sesia and Candès 2020",
    references=(sources.APS, sources.PLUS),
    call=call("model").then("fit", "X", "y").then("predict_set", "X_new"),
    evidence="data",
    audits=(
        weak_bound("messy_classification", {"n": 200}),
        audit("messy_classification", 0.1, n_reps=0, conformity_score="aps"),
        *ordinary("messy_classification", 0.1, 10),
    ),
)
ADAPTIVE = task_entries.ADAPTIVE
SELECT = task_entries.SELECT
DISTRIBUTION = prediction(
    name="conformal.PredictiveDistribution",
    title="a split conformal predictive system",
    purpose="A calibrated distribution for each new response: any quantile or tail chance.",
    assumptions=SPLIT,
    source="Vovk, Petej, Nouretdinov, Manokhin and Gammerman 2020",
    references=(sources.DISTRIBUTIONS,),
    call=call("predictions", "y").then("predict_interval", "test_predictions"),
    evidence="scores",
    audits=(
        sharp("predictive_system"),
        *ordinary("predictive_system", 0.9),
        on_series("daily_system"),
    ),
)
VENN_ABERS = prediction(
    name="conformal.VennAbers",
    title="the Venn-Abers predictor",
    purpose="Calibrated probabilities from any classifier, with bounds, and the sets they give.",
    assumptions=(*SPLIT, LISTED_CLASSES),
    source="Vovk, Petej and Fedorova 2015",
    references=(sources.VENN_ABERS,),
    call=call("probabilities", "y").then("predict_set", "test_probabilities"),
    rank="narrow",
    evidence="scores",
    audits=(
        sharp("overconfident_scores", {"n": 300, "signal": 0}, alpha=0.2),
        *ordinary("overconfident_scores", 0.1),
    ),
)
BOXES = prediction(
    name="conformal.boxes",
    title="split conformal prediction of several responses",
    purpose="Intervals that hold all the responses of a new point at once.",
    assumptions=(*SPLIT, Assumption("whole_box", "A miss is any response outside its interval.")),
    source=INTERVALS.source,
    references=(sources.SPLIT,),
    call=call("predictions", "Y", "test_predictions"),
    evidence="scores",
    audits=(
        sharp("several_responses"),
        *ordinary("several_responses", 0.9),
        on_series("daily_responses"),
        failure("daily_responses", robust=False),
    ),
)
CONDITIONAL = prediction(
    name="conformal.conditional_intervals",
    title="conformal prediction with conditional guarantees",
    purpose="Intervals that keep their level in each of several overlapping groups.",
    assumptions=(
        EXCHANGEABLE,
        HELD_OUT,
        Assumption(
            "within_features",
            "Coverage is an average under any nonnegative reweighting that is linear in the "
            "features, such as a group that one of them marks.",
        ),
    ),
    source="Gibbs, Cherian and Candès 2025",
    references=(sources.CONDITIONAL,),
    call=call(
        "predictions",
        "y",
        "test_predictions",
        features=Given("groups"),
        test_features=Given("test_groups"),
    ),
    evidence="scores",
    audits=(
        sharp("overlapping_groups"),
        *ordinary("overlapping_groups", 0.9, 20),
        on_series("daily_groups"),
        failure("daily_groups", robust=False),
    ),
)
MULTILABEL = task_entries.MULTILABEL
EXCHANGEABILITY = task_entries.EXCHANGEABILITY
ANYTIME = task_entries.ANYTIME
