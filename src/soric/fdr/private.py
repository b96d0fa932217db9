"""BH under differential privacy."""

import math
from typing import Literal

import numpy as np

from soric.core import steps, stepwise
from soric.core.arrays import Data
from soric.core.checks import check_alpha, check_choice, check_count, check_number, refuse
from soric.core.docstrings import documented
from soric.core.guarantee import ANY_DEPENDENCE, INDEPENDENCE
from soric.core.inputs import as_floats, pvalues_of
from soric.core.labels import row_labels
from soric.core.privacy import (
    PrivateDiscoveries,
    concentrated_budget,
    gaussian_mechanism,
    noisy_smallest,
)
from soric.core.statements import Assumption, InputError
from soric.fdr import entries


@documented(entries.PRIVATE_BH)
def private_bh(
    p: Data,
    *,
    sensitivity: float,
    epsilon: float,
    delta: float,
    floor: float = 1e-12,
    most: int = 100,
    alpha: float = 0.05,
    dependence: Literal["independent", "any"] = "independent",
) -> PrivateDiscoveries:
    """Control the false discovery rate, and release only a differentially private list.

    As in Dwork, Su and Zhang's private BH, the `most` smallest log p-values are picked with noise,
    and then get fresh noise. Here that noise is normal with variance v, and v / 2 is added, which
    leaves each a valid p-value. BH runs on them with the family size of all tests.

    The FDR is then at most `alpha` itself: lowering a rejected test's p-value changes neither the
    picks nor the count of rejections, so BH's leave-one-out proof applies. The two steps are
    rho-zCDP together, with rho + 2 sqrt(rho log(1 / delta)) = `epsilon`.

    Each call spends the budget again. There is no seed, since one would undo the privacy.

    Args:
        p: P-values. A missing one counts as 1, and is not reported. Their labels and their
            order are released, so neither may follow the data: do not sort by p first.
        sensitivity: The most that one person's data can move log max(p, `floor`) of any test.
            It follows from the test, and cannot be read from the p-values.
        epsilon: The privacy budget.
        delta: The chance allowed beyond it; well below one over the number of people.
        floor: The least p-value that counts.
        most: The most discoveries. The noise grows with its square root.
        dependence: "any" uses BY's cut-offs.

    Returns:
        The decisions in `rejected`, and nothing else of the data.

    Examples:
        >>> import soric
        >>> p = [1e-9, 1e-7, 0.3, 0.8]
        >>> soric.fdr.private_bh(p, sensitivity=1e-3, epsilon=1, delta=1e-6).rejected
        array([ True,  True, False, False])
    """
    alpha, delta, floor = map(check_alpha, (alpha, delta, floor), ("alpha", "delta", "floor"))
    sensitivity = check_number(sensitivity, "sensitivity", positive=True)
    epsilon = check_number(epsilon, "epsilon", positive=True)
    reshaped = check_choice(dependence, "dependence", ("independent", "any")) == "any"
    # No check that looks at the list as a whole: its outcome would be a release.
    values = as_floats(pvalues_of(p), "p", allow_missing=True)
    refuse((values < 0) | (values > 1), values, "p", "p-values lie in [0, 1].")
    if not (m := len(values)):
        raise InputError("p", "p is empty.")
    k, half = min(check_count(most, "most", most=10**5), m), concentrated_budget(epsilon, delta) / 2
    select = noisy_smallest(k, sensitivity, half)
    blur, sd = gaussian_mechanism(sensitivity * math.sqrt(k), half)
    logs = np.log(np.maximum(np.nan_to_num(values, nan=1.0), floor))
    picked = np.array(select(logs.tolist()))
    noisy = np.array(blur(logs[picked].tolist())) + sd**2 / 2
    rejected = np.zeros(m, dtype=bool)
    rule = steps.BY if reshaped else steps.BH
    rejected[picked] = stepwise.decide_values(noisy, rule, m, math.log(alpha), log=True)
    budget = Assumption(
        "privacy_budget",
        f"This release spends epsilon = {epsilon:g} and delta = {delta:g}, if one person moves no "
        f"log p-value above {floor:g} by more than {sensitivity:g}, and the tests' labels and "
        "order were fixed without the data.",
    )
    guarantee = entries.PRIVATE_BH.guarantee(alpha).assuming(budget)
    return PrivateDiscoveries(
        procedure=entries.PRIVATE_BH,
        guarantee=guarantee.replacing(INDEPENDENCE, ANY_DEPENDENCE)
        if reshaped
        else guarantee.if_independent(),
        alpha=alpha,
        options={"epsilon": epsilon, "delta": delta, "sensitivity": sensitivity, "most": k},
        labels=row_labels(p),
        rejected=rejected,
        m=m,
        epsilon=epsilon,
        delta=delta,
    )
