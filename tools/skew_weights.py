"""Check the weights of `soric.fwer.leans`, or fit them anew: `python -m tools.skew_weights`.

It simulates designs drawn from the class of laws that the guarantee names, and prints the worst
errors at each level and a table of power. With `--steps` it first moves the weights to the most
power that keeps every error within its limit, and prints them. Check those with another `--seed`.
"""

import argparse
import json
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import optimize, special

from soric.audit.laws import LAWS as ORDINARY
from soric.fwer import leans
from soric.fwer.max_t import MaxLaw
from soric.fwer.welch import differences

LAWS = ORDINARY | {
    "gamma": lambda rng, size: (rng.gamma(4, size=size) - 4) / 2,
    "mild": lambda rng, size: (rng.lognormal(0, 0.5, size) - np.exp(0.125)) / 0.604,
    "mirrored": lambda rng, size: -ORDINARY["log-normal"](rng, size),
    # Measurement error softens the short end, which is the best sign of a missed tail.
    "blurred": lambda rng, size: ORDINARY["log-normal"](rng, size) + rng.normal(0, 0.115, size),
}
# By level, the most error over it: in the class, and where a log-normal group is too wide for that.
LIMITS = {
    0.3: (1.1, 1.8),
    0.2: (1.1, 1.6),
    0.1: (1.08, 1.4),
    0.05: (1.06, 1.38),
    0.01: (1.1, 1.9),
    0.001: (1.2, 3.5),
}
MOVES = {"rise": 1, "fall": -1}
MOST_DRAWS = 4_000_000  # For one design.
BLUR = 0.02  # The fit counts a statistic this near its critical value as partly rejected.
GIVE = 0.05  # The power that a design outside the table may lose to a fit.
PENALTY = 1.0  # On a squared relative excess, against the mean logarithm of power.


@dataclass(frozen=True)
class Design:
    """Groups, and how they are compared: with the first, in all pairs, or as the last step down.

    With a `shift` the last group is moved by it, and only its gap to the first counts. "rise" and
    "fall" find the shift at which Welch's test has a power of 0.8.
    """

    laws: tuple
    sizes: tuple
    spreads: tuple
    test: str = "dunnett"
    alpha: float = 0.05
    side: int = 0
    step_down: bool = False
    shift: float | str = 0

    @property
    def beyond(self):
        longest = {"log-normal", "blurred", "mirrored"} & set(self.laws)
        return (bool(longest) or min(self.sizes) < 3) and max(self.spreads) > 3 * min(self.spreads)

    @property
    def limit(self):
        return self.alpha * LIMITS[self.alpha][self.beyond]

    def __str__(self):
        groups = list(zip(self.sizes, self.laws, self.spreads, strict=True))
        kinds = ["{} of {} {} x {}".format(groups.count(g), *g) for g in dict.fromkeys(groups)]
        how = ", one-sided" * abs(self.side) + ", step-down" * self.step_down
        return f"{self.test} at {self.alpha}{how}: {', '.join(kinds)}"


# A null design takes one of each. Some groups are skewed, and the rest are plain.
CHOICES = {
    "count": (1, *[2] * 5, *[3] * 6, 4, 4, 4, 6, 8, 13),
    "alpha": (*[0.05] * 12, *[0.01] * 5, 0.1, 0.1, 0.2, 0.3, 0.001),
    "test": (*["dunnett"] * 4, "tukey", "tukey", "last"),
    "steps": (*[False] * 3, True),
    "one_sided": (*[False] * 5, True),
    "skewed": ("first", "last", "arms", "half"),
    "law": (*["log-normal", "blurred"] * 4, "exponential", "gamma", "mild", "normal"),
    "n": (2, 3, 3, 4, 5, 5, 7, 7, 10, 10, 15, 25, 60, 200),
    "spread": (0.34, 1, 1.7, 3, 3, 3, 3, 8),
    "plain_law": (*["normal"] * 9, "same", "same", "mirrored", "gamma", "uniform", "t5"),
    "plain_size": (0.3, 0.6, 1, 1, 1, 1, 1.5, 2, 3, 5, 15),
    "bystander": (*[None] * 6, (1, 1), (1, 3), (0.3, 1), (4, 1)),  # Its size and spread.
}


def null_design(
    count, alpha, test, steps, one_sided, skewed, law, n, spread, plain_law, plain_size, bystander
):
    test = test if 2 < count < 13 else "dunnett"
    places = {"first": [0], "last": [count - 1], "arms": range(count > 1, count)}
    skewed = places.get("last" if test == "last" else skewed, range(count // 2, count))

    def plain(size=1, spread=1):
        size = min(max(round(n * plain_size * size), 2), 600 // count)
        return law if plain_law == "same" else plain_law, size, spread

    groups = [(law, n, spread) if k in skewed else plain() for k in range(count)]
    if bystander and count > 2 and spread >= 1:
        groups[1] = plain(*bystander)
    side = (1 if 0 in skewed and count > 1 else -1) * (one_sided and test != "tukey")
    return Design(
        *zip(*groups, strict=True), test, alpha, side, steps and count > 2 and test != "last"
    )


def shifted(sizes, shift="rise", law="normal", spreads=None, **how):
    return Design((law,) * len(sizes), sizes, spreads or (1,) * len(sizes), shift=shift, **how)


# The manual's figures, which a fit may not lower.
TABLE = [
    *(shifted((n,) * 3, shift) for n, shift in [(3, 3.25), (5, 2.2), (10, 1.45), (25, 0.9)]),
    *(shifted(sizes) for sizes in [(6, 6), (10, 10), (10,), (10, 50, 50)]),
    shifted((10, 50, 50), spreads=(1, 3, 3)),
]


def real_designs():
    """Those of the real-data page, which a fit may not lower either."""
    from benchmarks.real_data.trials import pools

    chicks, insects = pools("chickwts", "weight", "feed"), pools("InsectSprays", "count", "spray")
    sprays = [insects[k] for k in (2, 3, 0, 5)]
    for name, groups, sizes, test, shift in [
        ("chicks", chicks[2:], (24, 12, 12, 12), "dunnett", 60),
        ("insects", sprays, (24, 12, 12, 12), "dunnett", 6),
        ("ozone", pools("airquality", "Ozone", "Month"), (26, 9, 26, 26, 29), "tukey", 28),
        ("insects", sprays, (24, 24, 8, 8), "tukey", 7),
    ]:
        own = {f"{name} {k}": lambda rng, n, x=x: rng.choice(x, n) for k, x in enumerate(groups)}
        LAWS.update(own)
        yield Design(tuple(own), sizes, (1,) * len(sizes), test, shift=shift)


def power_designs():
    for n in (3, 5, 7, 10, 15, 25, 60):
        yield from map(shifted, [(n,), (n, n), (n,) * 3, (n,) * 6, (3 * n, n), (2 * n, n, n, n)])
        yield from (shifted((n, 3 * n, 3 * n)), shifted((n, n), spreads=(1, 2)))
        yield from (shifted((n,) * count, test="tukey") for count in (3, 5))
        yield from (shifted((n,) * count, side=1) for count in (2, 4))
        yield from (shifted((2 * n, *[n] * 7)), shifted((4 * n, *[n] * 7)))
        yield from (shifted((n, n), alpha=0.01), shifted((n,) * 3, alpha=0.01))
        yield from (shifted((n, n), alpha=0.001), shifted((n,) * 5, spreads=(1, 6, 1, 1, 1)))
    for n, law in [(n, law) for n in (8, 12, 25) for law in ("normal", "poisson")]:
        for spreads in [(1, 1.3, 2.4, 3), (1, 2, 2, 2), (3, 2, 1.3, 1)]:
            yield shifted((2 * n, n, n, n), "rise", law, spreads)
            yield shifted((n, n, n, n), "rise", law, spreads)
            yield shifted((3 * n, 3 * n, n, n), "rise", law, spreads, test="tukey")
    for n in (6, 12, 25, 100):
        for law, shift in [(law, shift) for law in ("gamma", "log-normal") for shift in MOVES]:
            yield from (shifted((n, n), shift, law), shifted((2 * n, n, n, n), shift, law))
    yield from (shifted((n, n), law=law) for n, law in [(200, "log-normal"), (600, "revenue")])


def _moments(parts, pairs):
    """Of the share that each pair's first group has in its variance, by run."""
    shares = parts[pairs[0]] / parts[pairs].sum(axis=0) - 0.5
    return np.vander(shares.ravel(), 5).reshape(*shares.shape, 5).mean(axis=0)


@cache
def _critical_scores(count, test, alpha, side):
    """The pairs, and their critical score as a regression on `_moments`, to spare the integrals."""
    pairs = np.array(np.triu_indices(count, 1))[:, : None if test == "tukey" else count - 1]
    rng, matrix = np.random.default_rng(0), np.eye(count)[pairs[1]] - np.eye(count)[pairs[0]]
    parts = np.exp(rng.normal(size=(count, 24)) * np.linspace(0, 2, 24))
    scores = [MaxLaw.of(matrix * v @ matrix.T, not side).critical(alpha, np.inf) for v in parts.T]
    return pairs, np.linalg.lstsq(_moments(parts, pairs), scores, rcond=1e-4)[0]


class Trial:
    """A design's simulated comparisons that Welch's test rejects, or nearly. No others can be."""

    def __init__(self, design, rng, effort):
        self.design, count, alpha, side = design, len(design.sizes), design.alpha, design.side
        runs = 3000 if design.shift else min(600 / alpha, MOST_DRAWS / sum(design.sizes))
        self.runs = round(effort * runs)
        kinds = zip(design.laws, design.sizes, design.spreads, strict=True)
        groups = [spread * LAWS[law](rng, (self.runs, n)) for law, n, spread in kinds]
        variances = np.array([each.var(axis=1, ddof=1) for each in groups])
        variances = np.where(variances > 1e-20, variances, variances.mean(axis=0))  # Ties.
        if count > 2 and design.test != "last":
            pairs, slopes = _critical_scores(count, design.test, alpha, side)
            tail = special.ndtr(-_moments(variances / np.c_[[*design.sizes]], pairs) @ slopes)
        else:
            pairs = np.array([[0] * (count - 1), range(1, count)] if count > 1 else [[1], [0]])
            tail = np.full(self.runs, alpha / (2 - abs(side)))
        gaps, se, df = differences(groups, variances, pairs)
        df, k = np.broadcast_to(df, gaps.shape), max(count - 2, 0)
        if design.shift:
            turn, needed = MOVES.get(design.shift), -special.stdtrit(df[k], tail) * se[k]
            gaps[k] += turn * np.quantile(needed - turn * gaps[k], 0.8) if turn else design.shift
        if design.shift or design.test == "last":
            gaps[np.arange(len(gaps)) != k] = 0
        t = (side * gaps if side else np.abs(gaps)) / se
        run, pair = np.nonzero((t > -0.93 * special.ndtri(tail)).T)
        near = special.stdtr(df[pair, run], -t[pair, run] / 0.93) < tail[run]
        run, pair = (np.repeat(each[near], 1 + design.step_down) for each in (run, pair))
        kept, self.run = np.unique(run, return_inverse=True)
        shown = leans.signs([each[kept] for each in groups], variances[:, kept], pairs)
        shown = leans.on_side(leans.alone(shown) if design.test == "last" else shown, gaps[:, kept])
        whole = (2, len(gaps), len(kept))
        self.shown = {k: np.broadcast_to(x, whole)[:, pair, self.run] for k, x in shown.items()}
        self.shown = {k: x.astype(np.float32, order="C") for k, x in self.shown.items()}
        if design.step_down:  # Its first step has two chances, with each comparison alone or not.
            for name, each in leans.alone({}).items():
                self.shown[name][:, ::2] = each
        tails = np.outer([1, 0.5 if side else 1], tail[run])
        rows = [t[pair, run], df[pair, run], *-special.stdtrit(df[pair, run], tails)]
        self.rows = np.array(rows, dtype=np.float32)

    def margins(self, shown, sums, rows):
        """The logarithm of each statistic over its critical value."""
        t, df, critical, at_half = rows
        allowed = leans.Leans.of(shown | {"ceiling": shown["ceiling"][0]}, sums)
        if self.design.side:
            critical = critical * (at_half / critical) ** np.log2(allowed.one_sided_factor())
        return np.log(t / allowed.stretched(critical, df))

    def largest(self, weights):
        """Each run's largest margin, and the row that has it."""
        margins = self.margins(self.shown, leans.weighed(self.shown, weights), self.rows)
        best = np.maximum.reduceat(margins, np.flatnonzero(np.diff(self.run, prepend=-1)))
        tied = np.flatnonzero(margins == best[self.run])
        return best, tied[np.diff(self.run[tied], prepend=-1) > 0]

    def rate(self, weights, blur=1e-9):
        return special.expit(self.largest(weights)[0] / blur).sum(dtype=float) / self.runs

    def slopes(self, weights):
        """The blurred rate's slope in each weight, and how the weights move the margins near 0."""
        margins, rows = self.largest(weights)
        near = np.abs(margins) < 4 * BLUR
        shown = {k: x[:, rows[near]].astype(float) for k, x in self.shown.items()}
        sums, rows = leans.weighed(shown, weights), self.rows[:, rows[near]].astype(float)
        margins, columns = self.margins(shown, sums, rows), []
        for term, row in weights.items():
            nudged = [sums | {term: sums[term] + step} for step in 1e-6 * np.eye(2)[..., None]]
            by_group = 1e6 * np.array([self.margins(shown, x, rows) - margins for x in nudged])
            columns += [(by_group * leans.product(shown, names)).sum(axis=0) for names in row]
        columns, share = np.array(columns), special.expit(margins / BLUR)
        slopes = columns @ (share * (1 - share)) / BLUR / self.runs
        return slopes, columns @ columns.T / (len(margins) + 10)

    @property
    def limit(self):
        """The most error that a fit allows, with one standard error for chance."""
        return self.design.limit + np.sqrt(self.design.alpha / self.runs)


def null_trials(rng, designs, effort, weights):
    """Designs drawn at random, and then more and more the neighbours of those that erred most."""
    yield from (Trial(Design(("revenue",) * 2, (n, 300), (1, 1)), rng, effort) for n in (300, 1200))
    tried = {}
    while len(tried) < designs:
        chosen = {name: each[rng.integers(len(each))] for name, each in CHOICES.items()}
        if rng.random() < min(len(tried) / 500, 0.8):
            worst = sorted(tried.values(), key=lambda each: -each[0])
            _, parent = worst[int(len(worst) / 5 * rng.random() ** 2)]
            chosen |= {name: each for name, each in parent.items() if rng.random() < 0.75}
        if (design := null_design(**chosen)) not in tried:
            trial = Trial(design, rng, effort / 10)
            if trial.rate(weights) > 0.85 * design.limit:  # Only then is it worth all its runs.
                trial = Trial(design, rng, effort)
            tried[design] = trial.rate(weights) / trial.limit, chosen
            yield trial


def moved(weights, step):
    steps = iter(step.tolist())
    return {term: {k: w + next(steps) for k, w in row.items()} for term, row in weights.items()}


def objective(trials, weights, table):
    """The loss and its slope, from the rates' logarithms; and which rates may soon matter."""
    power = np.array([bool(each.design.shift) for each in trials])
    listed = np.array([each.design in table for each in trials])
    worth, fine = (power + 4 * listed) / (power + 4 * listed).sum(), PENALTY * (1 + 9 * listed)
    now, limits = np.exp(log_rates(trials, weights)), np.array([each.limit for each in trials])
    # Beyond the class nothing is promised, but an error above its limit may not grow.
    limits = np.maximum(limits, now * [each.design.beyond for each in trials])
    bounds = np.log(np.where(power, np.maximum(now - GIVE * ~listed, 1e-9), limits))

    def loss(logs):
        excess = np.where(power, np.minimum(logs - bounds, 0), np.maximum(logs - bounds, 0))
        eased = np.exp(logs) + 0.1  # A power near 0 is not worth doubling at any price.
        value = fine * excess @ excess - worth @ np.log(eased)
        return value, 2 * fine * excess - worth * (1 - 0.1 / eased)

    return loss, lambda logs: power | (logs > bounds - 0.25)


def log_rates(trials, weights):
    return np.log([each.rate(weights, BLUR) + 1e-9 for each in trials])


def linearised(trials, weights, logs, active):
    """The slopes of `logs`, along axes that move the margins equally far; and those axes."""
    slopes, moves = zip(*(trials[k].slopes(weights) for k in np.flatnonzero(active)), strict=True)
    metric = np.mean(moves, axis=0)
    axes = np.linalg.inv(np.linalg.cholesky(metric + np.diag(0.003 * metric.diagonal() + 1e-4))).T
    jacobian = np.zeros((len(trials), len(axes)))
    jacobian[active] = slopes / np.exp(logs[active, None]) @ axes
    return jacobian, axes


def best_step(loss, logs, jacobian, damping):
    def model(step):
        value, slope = loss(logs + jacobian @ step)
        return value + damping * step @ step, slope @ jacobian + 2 * damping * step

    return optimize.minimize(model, 0 * jacobian[0], jac=True, method="L-BFGS-B").x


def fit(trials, weights, steps, table):
    """Levenberg and Marquardt's method, on the `objective`."""
    loss, matter = objective(trials, weights, table)
    logs, damping = log_rates(trials, weights), 10.0
    for _ in range(steps):
        jacobian, axes = linearised(trials, weights, logs, matter(logs))
        for _ in range(4):
            tried = moved(weights, axes @ best_step(loss, logs, jacobian, damping))
            found = log_rates(trials, tried)
            if loss(found)[0] < loss(logs)[0]:
                weights, logs, damping = tried, found, damping / 2
                break
            damping *= 4
        else:
            break
    return {term: {k: round(w, 2) for k, w in row.items()} for term, row in weights.items()}


def report(trials, weights, rng, effort):
    """The worst of many estimates is too high, so the five worst are simulated again."""
    nulls = sorted(
        trials, key=lambda each: (each.design.alpha - each.rate(weights)) * np.sqrt(each.runs)
    )
    for beyond, alpha in sorted({(each.design.beyond, each.design.alpha) for each in nulls}):
        alike = [x.design for x in nulls if (x.design.beyond, x.design.alpha) == (beyond, alpha)]
        again = [Trial(each, rng, 3 * effort) for each in alike[:5]]
        worst = max(again, key=lambda each: each.rate(weights))
        where = f"{len(alike)} designs {'beyond' if beyond else 'in'} the class"
        print(f"Error {worst.rate(weights):.4f} in {worst.runs} runs, of {where}. {worst.design}")
    for each in (Trial(design, rng, 3 * effort) for design in TABLE):
        print(f"Power {each.rate(weights):.3f} in {each.runs} runs. {each.design}")


def main(arguments=None):
    parser = argparse.ArgumentParser(prog="python -m tools.skew_weights", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--designs", type=int, default=2000, help="how many null designs to draw")
    parser.add_argument("--effort", type=float, default=1, help="multiplies the numbers of runs")
    parser.add_argument("--steps", type=int, default=0, help="of the fit, from today's weights")
    given = parser.parse_args(arguments)
    rng, weights = np.random.default_rng(given.seed), leans.WEIGHTS
    trials = list(null_trials(rng, given.designs, given.effort, weights))
    if given.steps:
        table = [*TABLE, *real_designs()]
        powers = [Trial(x, rng, given.effort) for x in dict.fromkeys([*table, *power_designs()])]
        weights = fit(powers + trials, weights, given.steps, table)
        print(json.dumps(weights, indent=4))
    report(trials, weights, rng, given.effort)


if __name__ == "__main__":
    main()
