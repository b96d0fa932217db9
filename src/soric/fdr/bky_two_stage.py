"""The two-stage procedure of Benjamini, Krieger and Yekutieli."""

from typing import Any, ClassVar

import numpy as np

from soric.core import steps, stepwise
from soric.core.arrays import Data, Floats
from soric.core.checks import check_alpha
from soric.core.discoveries import Discoveries
from soric.core.docstrings import documented
from soric.core.family import FamilySize, Missing, check_family
from soric.core.ranking import count_below
from soric.core.scales import Scale, log1mexp, multiply
from soric.fdr import entries


class _TwoStage:
    """With a = alpha / (1 + alpha) and BH values q, test i is rejected when some k >= 1 has
    q(k) <= a and q_i (m - k) / m <= a. The smallest such a is where the two sides cross.
    """

    prefix_decides: ClassVar[bool] = False

    def __call__(self, ascending: Floats, m: Any, log: bool) -> None:
        steps.BH(ascending, m, log)
        n = ascending.shape[1]
        q = np.minimum(ascending, 0.0 if log else 1.0)
        null_share = np.broadcast_to(1 - np.arange(1.0, n + 1) / m, q.shape)
        with np.errstate(divide="ignore", invalid="ignore"):
            reach = np.where(null_share > 0, multiply(q, 1 / null_share, log=log), np.inf)
            short = count_below(reach, q, inclusive=False)
            first_stage = np.take_along_axis(q, np.minimum(short, n - 1), 1)
            second_stage = multiply(q, 1 - short / m, log=log)
            level = np.minimum(first_stage, np.where(short > 0, second_stage, np.inf))
            ascending[:] = level - log1mexp(level) if log else level / (1 - level)


@documented(entries.BKY)
def bky(
    p: Data,
    *,
    alpha: float = 0.05,
    m: FamilySize = None,
    by: Data = None,
    scale: Scale = "p",
    missing: Missing = "omit",
    axis: int | None = None,
) -> Discoveries:
    """Control the false discovery rate by the two-stage Benjamini-Krieger-Yekutieli procedure.

    Run BH at a = alpha / (1 + alpha) to get r rejections, then again at a m / (m - r).

    `adjusted` is the smallest alpha at which the whole procedure rejects, so it does not depend
    on `alpha`.

    Returns:
        The decisions in `rejected`, and the adjusted p-values in `adjusted`.

    Examples:
        >>> import soric
        >>> soric.fdr.bky([0.001, 0.008, 0.02, 0.3, 0.8]).adjusted.round(3)
        array([0.005, 0.016, 0.02 , 0.176, 0.471])
    """
    family = check_family(p, m, by, scale, missing, axis)
    alpha = check_alpha(alpha)
    guarantee = entries.BKY.guarantee(alpha).if_independent()
    return stepwise.discover(entries.BKY, family, _TwoStage(), alpha, guarantee=guarantee)
