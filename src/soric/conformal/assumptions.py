"""What the conformal guarantees assume."""

from dataclasses import replace

from soric.core.guarantee import Guarantee, is_coverage
from soric.core.statements import Assumption

EXCHANGEABLE = Assumption(
    "exchangeable",
    "The calibration points and the new point are exchangeable: nothing has shifted between them.",
)
HELD_OUT = Assumption(
    "held_out", "The model and the score were chosen without the calibration points."
)
MARGINAL = Assumption(
    "marginal",
    "Coverage is an average over calibration sets and new points, not a promise for each x.",
)
WITHIN_GROUPS = Assumption(
    "within_groups",
    "Coverage is an average within each group; the groups were defined without the calibration "
    "responses, and their shares may change.",
)
WITHIN_CLASSES = Assumption(
    "within_classes",
    "Coverage is an average within each true class; the classes' shares may change.",
)
LISTED_CLASSES = Assumption("listed_classes", "The true class is one of those listed.")
SHIFTED = Assumption(
    "shifted",
    "The points are independent, and the weights are proportional to the density of the new "
    "points over that of the calibration points.",
)
ESTIMATED_RATIO = Assumption(
    "estimated_ratio",
    "The density ratio is estimated, so coverage holds only as far as it is right.",
)
DRIFT = Assumption(
    "drift",
    "The weights were fixed in advance. The level holds for exchangeable points; under drift it "
    "falls by at most the weighted mean total variation distance between the scores and the "
    "scores with the new point swapped in.",
)
UNIMODAL_SCORE = Assumption(
    "unimodal_score", "The score never falls as y moves away from the prediction."
)
FIXED_ALPHA = Assumption(
    "fixed_alpha", "alpha was fixed in advance; if not, E[miss / alpha] <= 1 holds instead."
)
MANY_EXCHANGEABLE = Assumption(
    "many_exchangeable",
    "A whole fold of new points would be exchangeable too, as independent ones are.",
)
ALL_EXCHANGEABLE = Assumption(
    "all_exchangeable", "The training points and the new point are exchangeable."
)
SYMMETRIC = Assumption(
    "symmetric",
    "The fit treats its rows alike, and nothing was tuned on them outside the estimator.",
)
BOUNDED = Assumption(
    "bounded", "No loss can exceed its bound, and the settings were fixed without these points."
)

LABEL_SHIFT = Assumption(
    "label_shift",
    "The points are independent, only the classes' shares have changed, and the ratios are theirs.",
)
EXCHANGEABLE_GROUPS = Assumption(
    "exchangeable_groups",
    "The new point is from a new group. The groups are independent, and their sizes are unrelated "
    "to their rows.",
)
INDEPENDENT_CANDIDATES = Assumption(
    "independent_candidates",
    "The calibration points and the candidates are independent draws from one distribution.",
)
INDEPENDENT_CALIBRATION = Assumption(
    "independent_calibration",
    "The calibration points are independent draws from the population of use.",
)
BINARY_LOSS = Assumption("binary_loss", "A loss with binomial p-values can only be 0 or its bound.")
INDEPENDENT_POINTS = Assumption(
    "independent_points",
    "The calibration points and the normal test points are independent draws from one "
    "distribution, and independent of the outliers.",
)
INDEPENDENT_CHECKS = Assumption(
    "held_out_checks", "The checked points are independent, and were not used to fit or calibrate."
)
SHORT_SPELLS = Assumption(
    "short_spells",
    "Spells of misses are short beside an eighth of the checked points, which were not used to fit "
    "or calibrate.",
)
# What the order of the rows can contradict.
ORDER_FREE = (
    EXCHANGEABLE,
    ALL_EXCHANGEABLE,
    EXCHANGEABLE_GROUPS,
    INDEPENDENT_CALIBRATION,
    INDEPENDENT_CANDIDATES,
    INDEPENDENT_POINTS,
)
FRESH_CALIBRATION = Assumption(
    "fresh_calibration", "That holds given all earlier batches, so no two share calibration rows."
)


def series(weight: int) -> Assumption:
    """What an allowance for `weight` times as many misses covers."""
    return Assumption(
        "series",
        f"The drift term is 0 if no range of errors is more than {weight:,} times as common at the "
        "new point as in the calibration, and errors beyond its largest thin out at least at the "
        "exponential rate of its largest quarter.",
    )


def unless_drifting(guarantee: Guarantee) -> Guarantee:
    """`guarantee`, with a headline that says what no check of the rows can rule out."""
    return replace(guarantee, condition="the data do not drift")


def with_drift_term(guarantee: Guarantee) -> Guarantee:
    """`guarantee`, with a headline that says that drift can lower coverage, or raise errors."""
    rate = guarantee.error_rate
    stated = f"unknown drift term + {rate}" if is_coverage(rate) else f"{rate} - unknown drift term"
    return replace(guarantee, error_rate=stated, condition="")
