import numpy as np

import soric
from tests.calls import N


def adapt(form, known, rng):
    X, y = known["X"], known["y"]
    known.update(scores=X, paths={"base": known["groups"], "new": (y > 0).astype(int)})
    known.update(families=list("aabb"), published=y, shuffled=X, versions=list("abcd"))
    known.update(confidence=X, correct=X > -1, new_confidence=X, safe=np.sort(X) > 0)
    known.update(text=list(range(N)), tokenizer=None, mark=soric.llm.watermark.Watermark("ab" * 32))
    known.update(examples=[f"Example {7 * number % 11}." for number in range(N)])
    known.update(judged=y + X[:, 1], labels=np.where(np.arange(N) % 3, y, np.nan))
    known.update(left=np.arange(N) % 3, right=(np.arange(N) + 1) % 3, accuracy=known["p"])
    known.update(winner=np.where(y > 0, "left", "right"))
    if form.name == "llm.watermark.align":
        known.update(mark=soric.llm.watermark.PositionKeyed("ab" * 32, key_length=8))
    if form.name == "llm.watermark.detect_oblivious":
        mark = soric.llm.watermark.ObliviousWatermark("ab" * 32)
        known.update(provider=mark.reply, public_key=mark.public_key)
    if form.name == "llm.watermark.contamination":
        known.update(examples=[range(N), range(N, 2 * N)], model=lambda ids: ids)
