"""Bradley-Terry strengths and rank intervals from pairwise votes."""

import math
from typing import Any, ClassVar, Literal

import numpy as np
from scipy.special import chdtrc, expit, stdtr

from soric.core.arrays import Array, Data, Floats, Ints
from soric.core.checks import check_alpha, check_choice, check_length, refuse
from soric.core.display import counted
from soric.core.docstrings import documented
from soric.core.inputs import as_groups
from soric.core.labels import aligned, column_labels
from soric.core.results import result_type
from soric.core.statements import Assumption, Declined, InputError, Note
from soric.llm import entries
from soric.llm.joining import named
from soric.llm.ranking import Ranks, holm_order, rank_fields

MOST_MODELS = 2000
# What the left model gets for each word, in lower case and without spaces or punctuation.
_OUTCOMES = (
    dict.fromkeys(("left", "modela", "a", "first"), 1.0)
    | dict.fromkeys(("right", "modelb", "b", "second"), 0.0)
    | dict.fromkeys(("tie", "draw", "tiebothbad", "bothbad", "bothgood", "equal"), 0.5)
)
_FEW_CLUSTERS = 20
# How seldom sides that are dealt at random pass as lopsided, without and with an advantage of
# `_SHOWS` standard errors that would move a typical strength by `_MATTERS` of its own.
_CHANCE, _SHOWS, _MATTERS = (1e-3, 0.2), 2.0, 0.1
_ELO = 400 / math.log(10)


@result_type
class ArenaRanks(Ranks):
    """Ranks by strength. `mean` is each model's fitted win rate against all the others.

    Attributes:
        strength: Log-odds strengths, with mean 0.
        strength_se: Their standard errors, clustered if the votes are.
        left_advantage: The log odds that the left side adds; 0 unless it was fitted.
        n_votes: Each model's votes. `n_items` counts all votes.
        fixed: The groupings that the ranks do not go beyond, with each one's number of clusters.

    Examples:
        >>> from soric import llm
        >>> llm.arena(["x"] * 4, ["y"] * 4, ["left", "left", "left", "right"]).rating.round()
        array([1095.,  905.])
    """

    strength: Floats
    strength_se: Floats
    left_advantage: float
    n_votes: Ints
    fixed: dict[str, int]

    plots: ClassVar[tuple[str, ...]] = ("llm.rank_intervals", "llm.strengths")

    @property
    def rating(self) -> Floats:
        """The strengths on the Elo scale: mean 1,000, and 400 points for odds of 10 to 1."""
        return 1000 + _ELO * self.strength

    def claim(self) -> str:
        return f"For {_these(self.fixed)} alone, " * bool(self.fixed) + super().claim()

    def summary(self) -> dict[str, Any]:
        return super().summary() | {"fixed": self.fixed, "left_advantage": self.left_advantage}

    def columns(self) -> dict[str, Array]:
        names = ("strength", "strength_se", "rating", "n_votes")
        return {name: getattr(self, name) for name in names} | super().columns()


def _these(fixed: dict[str, int]) -> str:
    return " and ".join(f"the {counted(n, 'value')} of {name!r}" for name, n in fixed.items())


def _votes(left: Data, right: Data, winner: Data) -> tuple[Ints, Ints, Floats, Array]:
    """Each vote's two models and the left one's share of the point, and the models' names."""
    (first, lefts), (second, rights) = as_groups(left, "left"), as_groups(right, "right")
    said, words = as_groups(winner, "winner")
    check_length(second, "right", len(first), "left")
    check_length(said, "winner", len(first), "left")
    places, names = as_groups([*lefts.tolist(), *rights.tolist()], "left")
    if not 2 <= len(names) <= MOST_MODELS:
        raise InputError(
            "left", f"The votes name {len(names):,} models; give from 2 to {MOST_MODELS:,}."
        )
    first, second = places[first], places[len(lefts) + second]
    place_of = {name: place for place, name in enumerate(names.tolist())}
    keys = ("".join(filter(str.isalpha, str(word).casefold())) for word in words)
    points = np.array([_OUTCOMES.get(key, np.nan) for key in keys])[said]
    models = np.array([place_of.get(word, -1) for word in words.tolist()])
    if (models >= 0).any():  # The winner is given by name, unless only the words fit.
        won = models[said]
        by_name = np.select([won == first, won == second, won < 0], [1, 0, points], np.nan)
        points = points if np.isnan(by_name).any() and not np.isnan(points).any() else by_name
    if np.isnan(points).any():
        rule = "it must be 'left', 'right', 'tie' or the name of one of that vote's models."
        refuse(np.isnan(points), words[said], "winner", rule)
    return first, second, points, names


def _connected(wins: Floats, names: Array) -> tuple[Floats, list[Note]]:
    """The wins, with ties added where the likelihood would otherwise have no maximum."""
    if np.count_nonzero((wins > 0) & (wins.T > 0), axis=1).min() >= len(wins) / 2:
        return wins, []  # Any two models then have a rival in common.
    from scipy.sparse.csgraph import connected_components

    count, group = connected_components(wins > 0, connection="weak")
    if count > 1:
        smallest = np.bincount(group).argmin()
        raise Declined(
            "disconnected",
            f"The votes are disconnected: the models fall into {count:,} groups that never met, so "
            f"no vote compares {named(names[group == smallest])} with "
            f"{named(names[group != smallest])}. Rank each group alone, or add votes between them.",
        )
    count, group = connected_components(wins > 0, connection="strong")
    if count == 1:
        return wins, []
    across = (wins + wins.T > 0) & (group[:, None] != group)
    rivals = np.bincount(group, across.sum(axis=1))[group]
    text = (
        f"Every vote between {named(names[group != np.bincount(group).argmax()])} and the rest "
        "went one way, so one imaginary tie keeps their strengths finite."
    )
    return wins + across / (2 * np.minimum.outer(rivals, rivals)), [Note("separated", text)]


def _products(weights: Floats, sided: bool) -> Floats:
    """The weighted cross-products of votes, by left and right model, in the parameters.

    Those are the strengths and, if `sided`, the left side's advantage.
    """
    lefts, rights = weights.sum(axis=1), weights.sum(axis=0)
    products: Floats = np.diag(lefts + rights) - weights - weights.T
    if not sided:
        return products
    edge = (lefts - rights)[:, None]
    return np.block([[products, edge], [edge.T, lefts.sum()]])


def _fit(won: Floats, games: Floats, sided: bool) -> tuple[Floats, Floats, Floats]:
    """Maximum likelihood by Newton's method: parameters, left's chances, inverse information."""
    size = len(won)
    fitted, centring = np.zeros(size + sided), np.zeros((size + sided, size + sided))
    centring[:size, :size] = 1 / size  # Fixes the mean at 0.
    prior = np.append(np.zeros(size), [1.0] * sided)  # A weak one keeps the advantage finite.

    def leads(at: Floats) -> Floats:
        found: Floats = at[:size, None] - at[:size] + at[size:].sum()
        return found

    def loss(at: Floats) -> float:
        lead = leads(at)
        return float(np.vdot(games, np.logaddexp(0, lead)) - np.vdot(won, lead) + prior @ at**2 / 2)

    for _ in range(200):
        chance = expit(leads(fitted))
        expected = games * chance
        information = _products(expected * (1 - chance), sided) + centring + np.diag(prior)
        excess = won - expected
        slope = np.append(excess.sum(axis=1) - excess.sum(axis=0), [excess.sum()] * sided)
        step = np.linalg.solve(information, slope - prior * fitted)
        while np.ptp(step) > 1 and loss(fitted + step) > loss(fitted):
            step /= 2
        fitted += step
        if np.abs(step).max() < 1e-6:  # The error that is left is about its square.
            break
    return fitted, expit(leads(fitted)), np.linalg.inv(information) - centring


def _lopsided(games: Floats, won: Floats, chance: Floats, inverse: Floats) -> bool:
    """Whether some models had one side more than by chance, and its advantage can still be fitted.

    Testing for the advantage alone would miss it just where it passes for strength. But where it
    does show, a slight imbalance is enough.
    """
    weights = games * chance * (1 - chance)
    lean, total = weights.sum(axis=1) - weights.sum(axis=0), weights.sum()
    confounded = lean @ inverse @ lean / total
    surprise = chdtrc(len(games) - 1, max(confounded, 0) * games.sum())
    square = np.sum(won - games * chance) ** 2 / total / max(1 - confounded, 1e-6)
    shows = square > _SHOWS**2 and square * confounded > _MATTERS**2 * (len(games) - 1)
    return bool(surprise < _CHANCE[bool(shows)] and confounded < 1 - 1e-6)


def _contrasts(covariance: Floats) -> Floats:
    """The variance of each strength, in the last column, after those of all differences."""
    own = np.diag(covariance)
    return np.column_stack([own[:, None] + own - 2 * covariance, own])


def _clustered(
    codes: Ints, first: Ints, second: Ints, residuals: Floats, weights: Floats, inverse: Floats
) -> tuple[Floats, Floats]:
    """Sandwich variances as in `_contrasts`, and each model's effective number of clusters."""
    from scipy.sparse import csr_array

    size = len(inverse)  # With a column more than rows, the last is the left side's advantage.

    def summed(*terms: Floats) -> Any:
        shape, rows = (int(codes.max()) + 1, size + len(terms) - 2), np.tile(codes, len(terms))
        columns = np.concatenate([first, second, np.broadcast_to(size, len(first))][: len(terms)])
        values = np.concatenate(terms)
        if math.prod(shape) > 8 * len(values):
            return csr_array((values, (rows, columns)), shape)
        return np.bincount(rows * shape[1] + columns, values, math.prod(shape)).reshape(shape)

    scores = summed(residuals, -residuals, *[residuals] * (inverse.shape[1] - size))
    sandwich = _contrasts(inverse @ (scores.T @ scores) @ inverse.T)
    del scores
    shares = summed(weights, weights)
    return sandwich, shares.sum(axis=0) ** 2 / (shares * shares).sum(axis=0)


def _groupings(cluster: Data, size: int) -> dict[str, Ints]:
    if cluster is None:
        return {}
    if isinstance(cluster, dict):
        columns = cluster
    elif (names := column_labels(cluster)) is not None:
        columns = {name: cluster[name] for name in names}
    elif np.ndim(cluster) == 2:
        columns = dict(enumerate(np.transpose(cluster)))
    else:
        columns = {"cluster": cluster}
    found = {str(name): as_groups(column, "cluster")[0] for name, column in columns.items()}
    for codes in found.values():
        check_length(codes, "cluster", size, "left")
    return found


@documented(entries.ARENA)
def arena(
    left: Data,
    right: Data,
    winner: Data,
    *,
    cluster: Data = None,
    few_clusters: Literal["random", "fixed"] = "random",
    position_bias: bool | None = None,
    alpha: float = 0.05,
) -> ArenaRanks:
    """Bradley-Terry strengths from pairwise votes, with simultaneous intervals for the ranks.

    A tie is half a win for each side. Every pair of strengths gets a Wald test with sandwich
    errors, and Holm's correction covers both directions of all pairs.

    Args:
        left: The first model of each vote.
        right: The second.
        winner: "left", "right" or "tie"; also "model_a" and "model_b", or the winner's name.
        cluster: Each vote's prompt or voter, where those recur. For both at once, a dict or a
            frame with a column for each.
        few_clusters: Fewer than 20 prompts or voters say little about new ones. "fixed" then
            ranks the models on just those, and says so; "random" still speaks for new ones.
        position_bias: Fit an advantage for the left side. By default that is done where some
            models had that side more than by chance, or slightly more and it clearly matters.
            Give False if voters saw a random order.
        alpha: The chance that any interval misses.

    Returns:
        For each model in `labels`, its `strength` and the `lower` and `upper` limit of its rank.

    Raises:
        Declined: If some models never met the others, even through third ones.

    Examples:
        >>> from soric import llm
        >>> winner = ["left"] * 40 + ["tie"] * 10 + ["right"] * 10
        >>> llm.arena(["new"] * 60, ["old"] * 60, winner).could_be_best
        ('new',)
    """
    alpha = check_alpha(alpha)
    check_choice(few_clusters, "few_clusters", ("random", "fixed"))
    check_choice(position_bias, "position_bias", (None, False, True))
    aligned(
        left=left,
        right=right,
        winner=winner,
        **{f"cluster[{k!r}]": v for k, v in cluster.items()}
        if isinstance(cluster, dict)
        else {"cluster": cluster},
    )
    first, second, points, names = _votes(left, right, winner)
    given, size, notes = _groupings(cluster, len(first)), len(names), []
    counts = {name: int(codes.max()) + 1 for name, codes in given.items()}
    fixed = {k: n for k, n in counts.items() if n < _FEW_CLUSTERS and few_clusters == "fixed"}
    groupings = [codes for name, codes in given.items() if name not in fixed]
    if not (met := first != second).all():
        first, second, points = first[met], second[met], points[met]
        groupings = [codes[met] for codes in groupings]
        text = f"Left out {counted(int((~met).sum()), 'vote')} between a model and itself."
        notes.append(Note("self_votes", text))
    cells = first * size + second

    # One count of each pair's losses, ties and wins serves all that is not clustered.
    outcomes = np.bincount(3 * cells + (2 * points).astype(np.intp), minlength=3 * size**2)
    outcomes, worth = outcomes.reshape(size, size, 3), np.array([0, 0.5, 1])
    games, won = outcomes.sum(axis=2), outcomes @ worth
    wins, said = _connected(seen := won + (games - won).T, names)
    padded = won + wins - seen, games + wins - seen
    fitted, chance, inverse = _fit(*padded, sided := bool(position_bias))
    # A list that always puts the winner first says nothing of the sides.
    both_win = outcomes[..., 0].any() and outcomes[..., 2].any()
    if position_bias is None and both_win and _lopsided(padded[1], padded[0], chance, inverse):
        fitted, chance, inverse = _fit(*padded, sided := True)
    strength, advantage, inverse = fitted[:size], float(fitted[size:].sum()), inverse[:size]
    if sided:
        text = f"The strengths allow for the left side's advantage, {advantage:+.2f} in log odds."
        notes.append(Note("position_bias", text))
    n_votes, weights = games.sum(axis=0) + games.sum(axis=1), chance * (1 - chance)
    squares = (outcomes * (worth - chance[..., None]) ** 2).sum(axis=2)
    # A sandwich collapses for a model with few votes, so the model's own variance is a floor.
    # Ties shrink that, and each fitted strength is counted as one more decisive vote.
    dispersion = min(1.0, (squares.sum() + size / 4) / np.vdot(games, weights))
    single = np.maximum(
        _contrasts(inverse @ _products(squares, sided) @ inverse.T),
        dispersion * _contrasts(inverse[:, :size]),
    )
    variance, clustered, df = single.copy(), [], np.full((size, size + 1), float(len(points)))
    for codes in groupings:
        by_vote = points - chance.ravel()[cells], weights.ravel()[cells]
        sandwich, effective = _clustered(codes, first, second, *by_vote, inverse)
        fewer = np.column_stack([np.minimum.outer(effective, effective), effective])
        clustered.append(sandwich * fewer / np.maximum(fewer - 1, 1e-12))
        df = np.minimum(df, fewer - 1)
        variance += np.maximum(clustered[-1] - single, 0)  # What each grouping adds.
    if groupings and (lone := df[:, -1] < 1e-6).any():
        text = f"All votes on {named(names[lone])} are in one cluster, which shows no rank."
        notes.append(Note("one_cluster", text))
    elif groupings and (fewest := float(np.median(df[:, -1])) + 1) < _FEW_CLUSTERS:
        text = (
            f"A typical model's votes rest on about {fewest:.0f} clusters, which says little about "
            "new ones. For ranks on just these prompts or voters, do not cluster by them."
        )
        notes.append(Note("few_clusters", text))
    variance[df < 1e-6] = np.inf
    pairs = np.triu_indices(size, 1)
    lead = strength[pairs[0]] - strength[pairs[1]]
    p = 2 * stdtr(np.maximum(df[pairs], 1e-6), -np.abs(lead) / np.sqrt(variance[pairs]))
    guarantee = entries.ARENA.guarantee(alpha)
    if groupings:
        guarantee = guarantee.replacing(entries.INDEPENDENT_VOTES, entries.CLUSTERED_VOTES)
    if fixed:
        text = f"The ranks are for {_these(fixed)}, in the shares voted on, and not for new ones."
        given_those = Assumption("independent_votes", "Given those, the votes are independent.")
        scope = Assumption("fixed_clusters", text)
        guarantee = guarantee.replacing(entries.INDEPENDENT_VOTES, scope, given_those)
        guarantee = guarantee.replacing(entries.CLUSTERED_VOTES, scope, entries.CLUSTERED_VOTES)
    return ArenaRanks(
        procedure=entries.ARENA,
        guarantee=guarantee,
        notes=(*notes, *said),
        options={"n_clusters": list(counts.values())} if counts else {},
        labels=names.astype(object),
        left_advantage=advantage,
        mean=(expit(strength[:, None] - strength).sum(axis=1) - 0.5) / (size - 1),
        n_items=len(points),
        strength=strength,
        strength_se=np.sqrt(variance[:, -1]),
        n_votes=n_votes.astype(np.intp),
        fixed=fixed,
        **rank_fields(strength, holm_order(p, lead), alpha),
    )
