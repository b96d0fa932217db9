"""Tests of many texts for one watermark, corrected together."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from soric.core.adjust import adjust
from soric.core.arrays import Array, Labels
from soric.core.checks import check_choice
from soric.core.discoveries import Discoveries
from soric.core.display import counted
from soric.core.progress import track
from soric.core.randomness import Seed, resolve_seed, stream
from soric.core.results import result_type
from soric.core.statements import Note
from soric.llm.models import load_tokenizer


@result_type
class MarkedTexts(Discoveries):
    """Which of many texts carry the watermark.

    Attributes:
        tests: Each text's own, uncorrected `Detection` or `Passage`.

    Examples:
        >>> from soric.llm import watermark
        >>> mark = watermark.Watermark("an example; use new_secret()")
        >>> watermark.detect([range(50), range(50, 90)], mark).rejected.tolist()
        [False, False]
    """

    tests: tuple[Any, ...]

    def claim(self) -> str:
        return (
            f"The watermark is detected in {self.n_rejected:,} of {counted(self.m, 'text')}, "
            f"with {self.guarantee.headline}."
        )

    def columns(self) -> dict[str, Array]:
        return {"n_scored": np.array([test.n_scored for test in self.tests])} | super().columns()


def across_texts(
    test: Callable[..., Any],
    texts: list[Any],
    labels: Labels,
    tokenizer: Any,
    correction: str,
    alpha: float,
    rng: Seed,
) -> MarkedTexts:
    """Run `test` on each text. Texts that share phrases have dependent p-values."""
    check_choice(correction, "correction", ("holm", "by", "bh"))
    tokenizer, seed = None if tokenizer is None else load_tokenizer(tokenizer), resolve_seed(rng)
    draws = stream(seed)
    tests = tuple(
        replace(test(text, tokenizer=tokenizer, alpha=alpha, rng=draws), null_statistics=None)
        for text in track(texts, "Testing texts")
    )
    # A p-value that underflows must not be taken for a rounded zero.
    found = adjust(
        [max(each.pvalue, 1e-300) for each in tests], correction, alpha=alpha, m=len(tests)
    )
    short = sum(any(note.key == "few_tokens" for note in each.notes) for each in tests)
    text = f"A mark is easily missed in {counted(short, 'text')} with few tokens to score."
    return MarkedTexts(
        procedure=tests[0].procedure,
        guarantee=found.guarantee.assuming(*tests[0].guarantee.assumptions),
        alpha=alpha,
        notes=(Note("few_tokens", text),) if short else (),
        seed=seed if any(each.seed is not None for each in tests) else None,
        options={**tests[0].options, "correction": correction},
        labels=labels,
        rejected=found.rejected,
        adjusted_source=found.adjusted,
        p=found.p,
        m=found.m,
        tests=tests,
    )
