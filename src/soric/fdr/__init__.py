"""Procedures that control the false discovery rate: the expected share of false findings."""

from typing import TYPE_CHECKING

from soric.core.lazy import on_first_use

if TYPE_CHECKING:
    from soric.core.privacy import PrivateDiscoveries
    from soric.core.weighting import WeightedDiscoveries
    from soric.fdr.adapt_procedure import MaskedDiscoveries, adapt
    from soric.fdr.barber_candes import mirror
    from soric.fdr.benjamini_hochberg import ZDiscoveries, bh, bh_z, by
    from soric.fdr.bky_two_stage import bky
    from soric.fdr.dbh_procedure import CalibratedDiscoveries, dbh, dby
    from soric.fdr.discrete_bh import DiscreteDiscoveries, discrete
    from soric.fdr.efron_lfdr import local_fdr
    from soric.fdr.exact_tests import DiscreteTests, binomial, fisher_exact
    from soric.fdr.fdr_regression import covariate_lfdr
    from soric.fdr.hidden_markov import ordered_lfdr
    from soric.fdr.ihw_bh import StratifiedDiscoveries, ihw
    from soric.fdr.lfdr import LocalDiscoveries, lfdr_step_up
    from soric.fdr.null_fraction import pi0
    from soric.fdr.private import private_bh
    from soric.fdr.regions import RegionFdr, bayes_fdr, pfdr
    from soric.fdr.reshaped import general_step_up, step_up
    from soric.fdr.storey_qvalue import AdaptiveDiscoveries, qvalue, storey
else:
    __getattr__, __dir__ = on_first_use(__name__)

__all__ = [
    "AdaptiveDiscoveries",
    "CalibratedDiscoveries",
    "DiscreteDiscoveries",
    "DiscreteTests",
    "LocalDiscoveries",
    "MaskedDiscoveries",
    "PrivateDiscoveries",
    "RegionFdr",
    "StratifiedDiscoveries",
    "WeightedDiscoveries",
    "ZDiscoveries",
    "adapt",
    "bayes_fdr",
    "bh",
    "bh_z",
    "binomial",
    "bky",
    "by",
    "covariate_lfdr",
    "dbh",
    "dby",
    "discrete",
    "fisher_exact",
    "general_step_up",
    "ihw",
    "lfdr_step_up",
    "local_fdr",
    "mirror",
    "ordered_lfdr",
    "pfdr",
    "pi0",
    "private_bh",
    "qvalue",
    "step_up",
    "storey",
]
