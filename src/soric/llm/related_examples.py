"""What a benchmark's text shows of its order, which any model could prefer without memory."""

import math
import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from soric.core.design import standardise
from soric.core.statements import Declined, option

_WORD = re.compile(r"[a-z0-9]+|\w")  # Other scripts may have no spaces.
_NUMBER = re.compile(r"[0-9]{1,15}")
_SORTED = 4.5  # Standard errors of the rises among neighbours that chance does not explain.
# Standard errors of neighbours' likeness. What could sway the test must be found, however faint.
_ALIKE = 2.0
_FEWEST_TEXTS, _MOST_TEXTS, _COLUMNS = 8, 500, 1024


def check_unsorted(texts: Sequence[str], name: str) -> None:
    """Decline examples that were numbered or sorted: any model may prefer one direction."""
    numbers = [_NUMBER.findall(text) or ["nan"] for text in texts]
    folded = [text.casefold() for text in texts]
    rank = {text: place for place, text in enumerate(sorted(folded))}
    keys: dict[str, Sequence[float]] = {
        "each one's first number": [float(each[0]) for each in numbers],
        "each one's last number": [float(each[-1]) for each in numbers],
        "their lengths": [len(text) for text in texts],
        "the alphabet": [rank[text] for text in folded],
    }
    for what, key in keys.items():
        steps = np.sign(np.nan_to_num(np.diff(key)))
        stretches = np.count_nonzero(np.diff(steps != 0, prepend=False) & (steps != 0))
        if abs(steps.sum()) > _SORTED * math.sqrt((steps @ steps + 2 * stretches) / 3):
            raise Declined(
                "sorted_examples",
                f"The order of {name} follows {what}, which a model may prefer without having "
                "seen them. Give them as published, without ids or running numbers in the text, "
                f"or give {option('strata')} within which the order is arbitrary.",
            )


def share_words(examples: Sequence[object]) -> bool:
    """Whether neighbours have more words in common than other examples do."""
    texts = [each for each in examples if isinstance(each, str)]
    words = [dict.fromkeys(_WORD.findall(text.casefold())) for text in texts[:_MOST_TEXTS]]
    counts = Counter(word for each in words for word in each)
    column = {word: i % _COLUMNS for i, word in enumerate(w for w in counts if counts[w] > 1)}
    if len(words) < _FEWEST_TEXTS or not column:
        return False
    used = np.zeros((len(words), min(len(column), _COLUMNS)))
    for row, each in zip(used, words, strict=True):
        row[[column[word] for word in each if word in column]] = 1
    columns = standardise(used)
    likeness, others = columns @ columns.T, ~np.eye(len(words), dtype=bool)
    usual = (likeness * others).sum(axis=0) / (len(words) - 2)
    likeness += usual.sum() / (len(words) - 1) - usual - usual[:, None]
    # Mantel's test: shuffles make neighbours of pairs drawn at random.
    spread = math.sqrt((len(words) - 1) * np.mean(likeness[others] ** 2))
    return bool(np.trace(likeness, 1) > _ALIKE * spread + 1e-6)
