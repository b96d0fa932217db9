"""A/B tests from users beside tea-tasting, and from the summaries of many experiments."""

import numpy as np
import polars as pl

from benchmarks.harness import at_most, lead, seconds, speedup, timed, traced_megabytes
from soric.experiments import Ratio, analyze, from_summaries

TITLE = "A/B tests"
PEERS = ("polars", "tea-tasting")


def beside_tea_tasting(work, frame, theirs, target, **options):
    import tea_tasting

    peer = tea_tasting.Experiment(theirs, variant="arm")
    repeats = 2 if len(frame) > 10**5 else 9
    slow, expected = timed(lambda: peer.analyze(frame), repeats)
    fast, found = timed(lambda: analyze(frame, **options), repeats)
    effects, t = np.transpose([(each.effect_size, each.statistic) for each in expected.values()])
    gap = max(
        np.abs((found.estimate - effects) / found.se).max(),
        np.ptp([found.se * t / effects, t**0], 0).max(),
    )
    answers = f"estimates and standard errors differ by at most {gap:.1g} standard errors"
    return speedup(work, fast, {"tea-tasting": slow}, target, answers)


def users(rng):
    try:
        from tea_tasting import Mean, RatioOfMeans
    except ModuleNotFoundError:
        raise SystemExit("This benchmark needs tea-tasting: pip install 'soric[bench]'.") from None

    names = [f"m{number}" for number in range(10)]
    arm = pl.Series(["control", "new"]).gather(rng.integers(2, size=10**7))
    frame = pl.DataFrame({"arm": arm, **{name: rng.exponential(1, len(arm)) for name in names}})
    means = {name: Mean(name) for name in names}
    for work, table, leads in (
        ("A/B test: 10^5 users by 10 metrics, Polars", frame.head(10**5), True),
        ("A/B test: 10^7 users by 10 metrics, Polars", frame, True),
        ("10^6 users by 10 metrics, pandas", frame.head(10**6).to_pandas(), False),
    ):
        row = beside_tea_tasting(work, table, means, 2, metrics=names)
        yield lead(row) if leads else row
    yield beside_tea_tasting(
        "10^7 users, a ratio with CUPED",
        frame,
        {"rate": RatioOfMeans(*names[:4])},
        2,
        metrics=Ratio(*names[:2]),
        covariates=Ratio(*names[2:4]),
    )
    memory = traced_megabytes(lambda: analyze(frame, metrics=names))
    yield at_most("10^7 users by 10 metrics, memory beyond the frame", memory, None, "MB")


def summaries(rng, experiments):
    experiment, day, arm = np.indices((experiments, 30, 2)).reshape(3, -1)
    table = {"experiment": experiment, "day": day, "arm": arm, "n": rng.poisson(1000, len(day))}
    return table | {"mean": rng.normal(5, 0.1, len(day)), "variance": np.full(len(day), 10.0)}


def run(full):
    rng = np.random.default_rng(0)
    yield from users(rng)
    small, large = summaries(rng, 1000), summaries(rng, 10_000)
    counts = {name: large[name] for name in ("experiment", "day", "arm", "n")}
    counts["successes"] = rng.binomial(large["n"], 0.05)
    for kind, work in (
        ("means", lambda: from_summaries(large)),
        ("means, with a planned size", lambda: from_summaries(large, planned_n=60_000)),
        ("counts", lambda: from_summaries(counts)),
    ):
        yield at_most(f"10,000 experiments by 30 days, {kind}", timed(work, 2)[0], None, "s")
    times = [timed(lambda table=table: from_summaries(table), 2)[0] for table in (small, large)]
    shown = " to ".join(map(seconds, times))
    yield at_most("Time from 1,000 to 10,000 experiments", times[1] / times[0], 15, "times", shown)
