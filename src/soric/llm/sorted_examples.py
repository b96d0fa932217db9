"""Examples that were numbered or sorted, an order that any model could prefer without memory."""

import math
import re
from collections.abc import Sequence

import numpy as np

from soric.core.statements import Declined, option

_NUMBER = re.compile(r"[0-9]{1,15}")
_SORTED = 4.5  # Standard errors of the rises among neighbours that chance does not explain.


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
