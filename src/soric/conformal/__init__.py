"""Conformal prediction and risk control, exact at every sample size."""

from typing import TYPE_CHECKING

from soric.core.lazy import on_first_use

if TYPE_CHECKING:
    from soric.conformal.allowance import DriftAllowance
    from soric.conformal.anytime import Anytime
    from soric.conformal.certification import CertifiedSettings, learn_then_test
    from soric.conformal.classification import SetCalibration, sets
    from soric.conformal.conditional import conditional_intervals, conditional_quantile
    from soric.conformal.cv_plus import (
        CVPlus,
        CVPlusQuantile,
        JackknifeAfterBootstrap,
        JackknifePlus,
    )
    from soric.conformal.cv_plus_sets import CVPlusClassifier
    from soric.conformal.density_ratio import DensityRatio
    from soric.conformal.diagnostics import (
        Coverage,
        CoverageSpread,
        coverage,
        coverage_spread,
        points_needed,
    )
    from soric.conformal.distributions import PredictiveDistribution
    from soric.conformal.e_prediction import e_intervals, e_sets, evalues
    from soric.conformal.full import FullRegressor
    from soric.conformal.label_shift import class_ratios
    from soric.conformal.martingales import exchangeability
    from soric.conformal.multioutput import boxes, multilabel_sets
    from soric.conformal.outlier_detection import outliers
    from soric.conformal.ranks import effective_size, pvalues, quantile, rank
    from soric.conformal.regression import IntervalCalibration, intervals
    from soric.conformal.results import PredictionIntervals, PredictionSets
    from soric.conformal.risk import RiskControl, risk_control
    from soric.conformal.saved import from_json, load
    from soric.conformal.selection import select
    from soric.conformal.split_intervals import QuantileRegressor, SplitRegressor
    from soric.conformal.split_sets import SplitClassifier
    from soric.conformal.time_series import Adaptive, AdaptiveIntervals, adaptive
    from soric.conformal.venn_abers import VennAbers
else:
    __getattr__, __dir__ = on_first_use(__name__)

__all__ = [
    "Adaptive",
    "AdaptiveIntervals",
    "Anytime",
    "CVPlus",
    "CVPlusClassifier",
    "CVPlusQuantile",
    "CertifiedSettings",
    "Coverage",
    "CoverageSpread",
    "DensityRatio",
    "DriftAllowance",
    "FullRegressor",
    "IntervalCalibration",
    "JackknifeAfterBootstrap",
    "JackknifePlus",
    "PredictionIntervals",
    "PredictionSets",
    "PredictiveDistribution",
    "QuantileRegressor",
    "RiskControl",
    "SetCalibration",
    "SplitClassifier",
    "SplitRegressor",
    "VennAbers",
    "adaptive",
    "boxes",
    "class_ratios",
    "conditional_intervals",
    "conditional_quantile",
    "coverage",
    "coverage_spread",
    "e_intervals",
    "e_sets",
    "effective_size",
    "evalues",
    "exchangeability",
    "from_json",
    "intervals",
    "learn_then_test",
    "load",
    "multilabel_sets",
    "outliers",
    "points_needed",
    "pvalues",
    "quantile",
    "rank",
    "risk_control",
    "select",
    "sets",
]
