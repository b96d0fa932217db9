"""Tests of the global null: is there any effect at all?"""

from typing import TYPE_CHECKING

from soric.core.lazy import on_first_use

if TYPE_CHECKING:
    from soric.global_tests.combining import (
        bonferroni,
        cauchy,
        fisher,
        harmonic_mean,
        merge,
        pearson,
        simes,
        stouffer,
        tippett,
    )
    from soric.global_tests.dependent import brown, calibrate
    from soric.global_tests.driver import GlobalTest
    from soric.global_tests.gaussian import innovated_hc, l2, maximum, precision_maximum
    from soric.global_tests.planning import detectable_mean, detection_boundary, l2_power
    from soric.global_tests.two_sample import two_sample_maximum
    from soric.global_tests.uniformity import (
        anderson_darling,
        average_likelihood_ratio,
        berk_jones,
        cramer_von_mises,
        higher_criticism,
        ks,
    )
else:
    __getattr__, __dir__ = on_first_use(__name__)

__all__ = [
    "GlobalTest",
    "anderson_darling",
    "average_likelihood_ratio",
    "berk_jones",
    "bonferroni",
    "brown",
    "calibrate",
    "cauchy",
    "cramer_von_mises",
    "detectable_mean",
    "detection_boundary",
    "fisher",
    "harmonic_mean",
    "higher_criticism",
    "innovated_hc",
    "ks",
    "l2",
    "l2_power",
    "maximum",
    "merge",
    "pearson",
    "precision_maximum",
    "simes",
    "stouffer",
    "tippett",
    "two_sample_maximum",
]
