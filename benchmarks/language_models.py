"""Comparing models beside a NumPy script, and watermarks beside transformers.

`python -m benchmarks.language_models [SCHEME...]` prints watermarks' power on real generations.
"""

import sys
import time
from functools import partial

import numpy as np
import torch
from transformers import GPT2Config, WatermarkDetector, WatermarkingConfig

from benchmarks.harness import at_most, lead, process_megabytes, speedup, timed
from soric import llm
from soric.audit.simulation import mean_interval
from soric.llm import watermark
from soric.llm.models import load_model
from soric.llm.watermark.schemes import SCHEMES

TITLE = "Language models"
PEERS = ("transformers", "torch")
MODEL = "distilbert/distilgpt2"
SECRET = "a public secret, for measurements only"
RESAMPLES = 10_000
TABLE = """
import numpy as np
rng = np.random.default_rng(0)
shape = (50, 1000, 20)
scores = rng.normal(np.linspace(0, 0.3, 20), 1, shape) + rng.standard_normal((50, 1000, 1))
"""
SUBJECTS = ("The council", "My grandmother", "The engineers", "A new study", "The team", "Sarah")
VERBS = ("said that", "decided to", "explained why", "wanted", "found", "described how")
PROMPTS = [f"{subject} {verb}" for subject in SUBJECTS for verb in VERBS]


def compare(scores):
    return llm.compare(scores, n_draws=RESAMPLES, rng=0)


def script(scores):
    """Sign flips with one matrix product a task: raw and single-step max-t p-values, no limits."""
    rng, (first, second) = np.random.default_rng(0), np.triu_indices(scores.shape[2], 1)
    observed, raw, maxima = [], [], np.zeros(RESAMPLES)
    for task in scores:
        gaps = task[:, first] - task[:, second]
        norms = np.sqrt((gaps**2).sum(axis=0))
        sums = (2 * rng.integers(2, size=(RESAMPLES, len(task)), dtype=np.int8) - 1) @ task
        draws = np.abs(sums[:, first] - sums[:, second]) / norms
        observed.append(np.abs(gaps.sum(axis=0)) / norms * (1 - 1e-10))
        raw.append((draws >= observed[-1]).mean(axis=0))
        maxima = np.maximum(maxima, draws.max(axis=1))
    return np.ravel(raw), 1 - np.sort(maxima).searchsorted(np.ravel(observed)) / RESAMPLES


def comparisons(full):
    names = {}
    exec(TABLE, names)
    graded = names["scores"]
    for kind, scores, row in (
        ("0/1", (graded[:10, :, ::4] > 0) * 1.0, lead),
        ("0/1", (graded > 0) * 1.0, lead),
        ("graded", graded, lambda row: row),
    ):
        ours, result = timed(partial(compare, scores), repeats=2)
        theirs, (raw, adjusted) = timed(partial(script, scores), repeats=1, warm=False)
        tasks, _, models = scores.shape
        answers = (
            f"{result.n_rejected:,} differences against {np.sum(adjusted <= 0.05):,}; "
            f"p-values within {np.abs(result.p - raw).max():.2f}"
        )
        size = f"{models} models on {tasks} tasks of 1,000 {kind} items, 10,000 resamples"
        work = f"Comparing models: {size}"
        yield row(speedup(work, ours, {"a vectorised NumPy script": theirs}, 2, answers))
    code = f"{TABLE}\nfrom soric import llm\nllm.compare(scores, n_draws={RESAMPLES})"
    yield at_most("That table: peak memory of the process", process_megabytes(code), 2000, "MB")
    small = timed(partial(compare, graded[:5]), repeats=1)[0]
    more_items = timed(partial(compare, np.tile(graded[:5], (1, 10, 1))), repeats=1, warm=False)[0]
    yield at_most("Ten times the items: time", more_items / small, 12, "times")
    models = 2000 if full else 200
    wide = np.random.default_rng(1).normal(np.linspace(0, 1, models), 1, (100, models))
    spent = timed(partial(compare, wide), repeats=1, warm=False)[0]
    yield at_most(f"All pairs of {models:,} models on 100 items", spent, 60, "s")


def overhead(model, tokenizer, scheme, batch, top_k, steps):
    """The processor's share is timed inside `generate`, since whole runs vary by more than it."""
    config = watermark.generation_config(watermark.Watermark(SECRET, scheme=scheme))
    processor, spent = config.construct_processor(model.config.vocab_size, "cpu"), []

    def timing(ids, scores):
        start = time.perf_counter()
        allowed = processor(ids, scores)
        spent.append(time.perf_counter() - start)
        return allowed

    config.construct_processor = lambda *_: timing
    inputs = tokenizer([f"{word} said that" for word in "ABCDEFGH"[:batch]], return_tensors="pt")
    run = partial(model.generate, **inputs, do_sample=True, top_k=top_k, pad_token_id=0)
    total = timed(
        partial(run, watermarking_config=config, min_new_tokens=steps, max_new_tokens=steps),
        repeats=1,
        warm=False,
    )[0]
    keyed = np.mean(spent[3:]) * steps  # The first steps use no key, and would flatter it.
    return 100 * keyed / (total - sum(spent))


def generation():
    model, tokenizer = load_model(MODEL)
    overhead(model, tokenizer, "green", 1, 50, 4)
    for batch, top_k, label in ((1, 50, "top 50"), (1, 0, "all tokens"), (8, 0, "all tokens")):
        added = {
            scheme: overhead(model, tokenizer, scheme, batch, top_k, 100) for scheme in SCHEMES
        }
        yield at_most(
            f"Watermarking distilgpt2, batch of {batch}, {label}: added time, slowest scheme",
            max(added.values()),
            10,
            "%",
            ", ".join(f"{scheme} {share:.1f}%" for scheme, share in added.items()),
        )


def detection():
    config, mark, model = WatermarkingConfig(), watermark.Watermark(SECRET), GPT2Config()
    same = watermark.TransformersGreenList(model.vocab_size, hashing_key=config.hashing_key)
    ids = np.random.default_rng(0).integers(1, 50_000, 100_000)
    for length in (200, 2000):
        text = ids[:length]
        detector = WatermarkDetector(model, "cpu", config, ignore_repeated_ngrams=True)
        theirs, found = timed(
            partial(detector, torch.tensor(text)[None], return_dict=True), repeats=1, warm=False
        )
        green = watermark.detect(text, same).statistic
        row = speedup(
            f"Watermark detection: {length:,} tokens",
            timed(partial(watermark.detect, text, mark), repeats=5)[0],
            {"transformers' WatermarkDetector": theirs},
            20,
            f"on its scheme, {green:.0f} green tokens against {found.num_green_tokens[0]:.0f}",
        )
        yield lead(row)
    for name, work, size in (
        ("Detection", watermark.detect, 10**4),
        ("Scan", watermark.scan, 10**3),
    ):
        short, long = (timed(partial(work, ids[:n], mark), repeats=2)[0] for n in (size, 10 * size))
        yield at_most(f"{name}, ten times {size:,} tokens: time", long / short, 20, "times")


def power(schemes=SCHEMES, alpha=0.01, lengths=(25, 50, 100), shares=(0, 0.1, 0.3)):
    """Rows of the share of generations detected after tokens are replaced at random."""
    model, tokenizer = load_model(MODEL)
    # Left alone, distilgpt2 often ends after a sentence and fills the rest with blank lines.
    model.generation_config.suppress_tokens = tokenizer.encode("\n") + tokenizer.encode("\n\n")
    for scheme in schemes:
        mark, rng = watermark.Watermark(SECRET, scheme=scheme), np.random.default_rng(0)
        texts = watermark.generate(
            model,
            PROMPTS,
            mark,
            tokenizer=tokenizer,
            min_new_tokens=max(lengths),
            max_new_tokens=max(lengths),
            temperature=0.8,
            top_k=50,
            batch_size=len(PROMPTS),
            rng=0,
        )
        encoded = tokenizer(texts)["input_ids"]
        for length in lengths:
            cells = []
            for share in shares:
                found = []
                for ids in (np.array(each[:length]) for each in encoded):
                    edits = rng.permutation(len(ids))[: round(share * len(ids))]
                    ids[edits] = rng.integers(50_000, size=len(edits))
                    found.append(watermark.detect(ids, mark, tokenizer=tokenizer, alpha=alpha))
                cells.append(_share(found))
            yield scheme, length, cells
        others = [watermark.detect(ids, mark.rekeyed(rng), alpha=alpha) for ids in encoded * 100]
        yield scheme, "wrong secrets", [_share(others, digits=3)]


def _share(tests, digits=2):
    figures = mean_interval(np.array([test.rejected for test in tests], float), 0.95)
    return "{} ({}-{})".format(*(f"{value:.{digits}f}" for value in figures))


def run(full):
    yield from comparisons(full)
    yield from detection()
    if full:
        yield from generation()


if __name__ == "__main__":
    torch.set_num_threads(1)
    for scheme, length, cells in power(sys.argv[1:] or SCHEMES):
        print("|", " | ".join([scheme, str(length), *cells]), "|", flush=True)
