"""What the tests in an additive model rest on."""

from dataclasses import replace

from soric.core.guarantee import VALID_PVALUES, Guarantee
from soric.core.statements import Assumption

MEAN_NULL = Assumption(
    "null",
    "A feature is null if, given all the others, the response's mean (or each class's "
    "probability) does not depend on it.",
)
ADDITIVE_MODEL = Assumption(
    "additive_model",
    "The rows are independent, or alike only where they are neighbours. The mean is close to a "
    "smooth function of a sum of smooth effects, with any interactions among the strongest.",
)
STRAIGHT_EFFECTS = Assumption(
    "straight_effects", "Each number's effect is linear in it, on the scale as given."
)
SPARSE_MODEL = Assumption(
    "sparse_model", "Few features, for so few rows, predict the response or any one feature."
)


def on_additive_tests(adjusted: Guarantee, *, wide: bool) -> Guarantee:
    """The guarantee of an adjustment, when its p-values come from these tests."""
    rest = adjusted.replacing(VALID_PVALUES).assumptions
    stated = (MEAN_NULL, ADDITIVE_MODEL, *[SPARSE_MODEL] * wide, *rest)
    return replace(adjusted, assumptions=stated).assuming(kind="asymptotic")
