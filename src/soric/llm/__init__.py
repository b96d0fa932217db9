"""Evaluating and auditing language models. Only running a model needs the `llm` extra."""

from soric.llm import factuality, watermark
from soric.llm.bradley_terry import ArenaRanks, arena
from soric.llm.canonical_order import ContaminatedBenchmarks, contamination
from soric.llm.comparison import Comparison, compare
from soric.llm.joining import Scores
from soric.llm.leaderboards import compare_from_summary, ranks_from_summary
from soric.llm.likelihood import ModelScorer
from soric.llm.pairwise import PairwiseDifferences
from soric.llm.panel import JudgedScore, judges
from soric.llm.planning import items_needed
from soric.llm.prediction_powered import CorrectedMean, corrected_mean
from soric.llm.ranking import Ranks, ranks
from soric.llm.scores import load_scores
from soric.llm.shard_scores import Contamination, contamination_from_scores

__all__ = [
    "ArenaRanks",
    "Comparison",
    "ContaminatedBenchmarks",
    "Contamination",
    "CorrectedMean",
    "JudgedScore",
    "ModelScorer",
    "PairwiseDifferences",
    "Ranks",
    "Scores",
    "arena",
    "compare",
    "compare_from_summary",
    "contamination",
    "contamination_from_scores",
    "corrected_mean",
    "factuality",
    "items_needed",
    "judges",
    "load_scores",
    "ranks",
    "ranks_from_summary",
    "watermark",
]
