"""Tests by weighted least squares on every main term and on the curves that seem to matter."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack, null_space, solve_triangular
from scipy.special import chdtrc

from soric.core.additive.pilot import NO_NOISE, Pilot, chance_limit, forward
from soric.core.additive.robust import Noise, f_tail
from soric.core.additive.terms import Gram, Terms, Weighted, curves
from soric.core.arrays import Bools, Floats, Ints

TINY = 1e-300  # The least p-value; a 0 could be taken for a rounded one.
_COLLINEAR = 1e-10
_NEARLY_COLLINEAR = 1e-4  # As when one column is another, converted and rounded.
# A rival curve must fit about as well as a feature; where others are clear, a share will do.
_TIE, _RIVAL_SHARE = 3.0, 0.3
_LENIENT = 5.0  # The statistic with which a main term enters the sparse linear fit.
_DOUBTFUL = 2.0  # Below this statistic, backward elimination drops a term at once.
_AMONG_CURVES = 5
_CHANCE_SHARE = 0.01
_CURVE_SHARE = 0.05  # Of each test's level. The rest goes to the linear trend or the levels.
_BATCH_ENTRIES = 2**24

_Contrast = tuple[Floats, Floats]  # Orthonormal directions, as coefficients, and their scores.


@dataclass(frozen=True)
class Tested:
    """The tests of all features. Collinear ones share a test, and that of the first stands for it.

    Attributes:
        p: Each feature's p-value; NaN if it has no test.
        first: The first feature of its collinear set, which is usually itself.
    """

    p: Floats
    first: Ints


def merge(first: Ints, members: Ints) -> None:
    """Join the sets of these features."""
    first[np.isin(first, first[members])] = first[members].min()


def _entry_limit(count: int, df: int) -> float:
    """The statistic with which one of `count` curves enters the model.

    A curve left out biases its neighbours' tests, and one let in by chance adds noise to all. So
    the limit is the least at which chance entries take up a small share of the residual variance.
    """
    limits = np.linspace(4, max(chance_limit(0.05, count), 4), 40)
    taken = count * chdtrc(3, limits)  # The mean of a squared normal score beyond each limit.
    return float(limits[taken <= _CHANCE_SHARE * df].min(initial=limits[-1]))


def monotone_sets(terms: Terms, fixed: Bools) -> Ints:
    """The sets of features that are monotone functions of each other, such as x and log x."""
    seen: dict[float, int] = {}
    marks = np.where(fixed, np.nan, terms.rank_marks).tolist()
    return np.array(
        [j if np.isnan(mark) else seen.setdefault(mark, j) for j, mark in enumerate(marks)]
    )


class Model:
    """The weighted regression, held as inner products with the main terms partialled out."""

    def __init__(self, terms: Terms, pilot: Pilot) -> None:
        self.terms, self.pilot, d = terms, pilot, terms.n_main
        self.design = Weighted(terms.matrix, pilot.weights)
        main = self.design.products[:d, :d]
        self._sizes, scale = main.diagonal(), np.sqrt(main.diagonal())
        factor, pivots, rank, _ = lapack.dpstrf(main / scale / scale[:, None], tol=_COLLINEAR)
        kept, aliased = np.split(pivots.astype(np.intp) - 1, [rank])
        inverse = solve_triangular(factor[:rank, :rank], np.eye(rank), check_finite=False)
        # The main terms times `basis` are orthonormal, and times `null` are 0.
        self.basis, self.null = np.zeros((d, rank)), np.zeros((d, d - rank))
        self.basis[kept] = inverse / scale[kept, None]
        self.null[kept], self.null[aliased] = -inverse @ factor[:rank, rank:], np.eye(d - rank)
        self.null[np.abs(self.null) < 1e-6] = 0
        self.null /= scale[:, None]
        extras = np.hstack([pilot.extras, self._link()])
        self._first_link = len(terms.owner) - d + pilot.extras.shape[1]
        self.border = self.design.border(np.column_stack([extras, pilot.response]))
        self.owner = np.append(terms.owner[d:], np.full(extras.shape[1], -1))
        self._gram = gram = self.design.gram(self.border)
        gram[-1, -1] += pilot.shortfall * len(terms.matrix)
        self.total, along = float(gram[-1, -1]), self.basis.T @ gram[:d, d:]
        self.slopes, self.rest = self.basis @ along, gram[d:, d:] - along.T @ along
        self.df = len(terms.matrix) - 1 - int(rank)
        self._strict = chance_limit(0.01, len(self.owner))
        self._clear = self._select(self._strict)
        self.curved = bool(len(self._clear))
        self._limit = _entry_limit(len(self.owner), self.df * (_AMONG_CURVES if self.curved else 1))
        self.chosen = self._select(self._limit)

    def _link(self) -> Floats:
        """Curves of the linear predictor that backward elimination leaves, as in Ramsey's RESET.

        The first fit may take one column for the sum of several, as a total is. If the mean is a
        curve of that sum, only the column's own curves would then be there to explain it.
        """
        d, response = self.terms.n_main, self.design.border(self.pilot.response[:, None])
        shared, total = self.design.cross(response)[0, :d], float(np.vdot(response, response))
        scores = shared @ self.basis
        variance = max(total - float(scores @ scores), NO_NOISE * total) / (
            len(response) - 1 - len(scores)
        )
        pivots = np.einsum("ij,ij->i", self.basis, self.basis)
        kept = np.flatnonzero((self.basis @ scores) ** 2 > _DOUBTFUL * variance * pivots)
        inverse = np.linalg.inv(self.design.products[np.ix_(kept, kept)])
        coef, inside = inverse @ shared[kept], np.ones(len(kept), bool)
        while inside.any():
            losses = np.where(inside, coef**2, np.inf) / np.where(inside, inverse.diagonal(), 1)
            if losses[worst := losses.argmin()] > chance_limit(0.01, d) * variance:
                break
            pull = inverse[worst] / inverse[worst, worst]
            coef, inverse = coef - pull * coef[worst], inverse - np.outer(pull, inverse[worst])
            inside[worst] = False
        if len(np.unique(self.terms.owner[kept[inside]])) < 2:
            return response[:, :0]
        return curves(self.terms.matrix[:, kept[inside]] @ coef[inside])

    def _select(self, limit: float, allowed: Bools | None = None) -> Ints:
        if self.rest[-1, -1] < NO_NOISE * self.total:
            return np.empty(0, np.intp)
        return forward(Gram.of(self.rest), self.df, limit, allowed, most=len(self.owner))

    def collinear_sets(self, fixed: Bools, *, nearly: bool) -> Ints:
        """Each feature that the others determine joins those that do, unless they are `fixed`."""
        from_term = self.terms.owner[: self.terms.n_main]
        first = monotone_sets(self.terms, fixed) if nearly else np.arange(len(fixed))
        linked = np.arange(len(from_term))
        for involved in (self.null != 0).T:
            merge(linked, np.flatnonzero(involved))
        for j in np.unique(from_term[self.null.any(axis=1)]):
            own = np.flatnonzero(from_term == j)
            if not fixed[j] and not self._estimable(own).size:
                others = np.unique(from_term[np.isin(linked, linked[own])])
                merge(first, others[~fixed[others]])
        alone = (np.bincount(from_term)[from_term] == 1) & ~self.null.any(axis=1)
        alone &= ~fixed[from_term]
        pivots = np.einsum("ij,ij->i", self.basis, self.basis)
        for term in np.flatnonzero(alone & (pivots * self._sizes > 1 / _NEARLY_COLLINEAR) & nearly):
            close = (self.basis @ self.basis[term]) ** 2 > 0.9 * pivots * pivots[term]
            merge(first, from_term[close & alone])
        return first

    def _estimable(self, own: Ints) -> Floats:
        tied = self.null[own][:, self.null[own].any(axis=0)]
        if not tied.size:
            return np.eye(len(own))
        return np.asarray(null_space((tied / np.abs(tied).max(axis=0)).T, rcond=1e-7))

    def _residual_of(self, columns: Ints, given: Ints) -> Floats:
        """Curves less their fit on the main terms and the `given` curves, as coefficients."""
        coef = np.zeros((len(self.rest), len(columns)))
        coef[columns, np.arange(len(columns))] = 1
        coef[given] = -np.linalg.solve(
            self.rest[np.ix_(given, given)], self.rest[np.ix_(given, columns)]
        )
        return coef

    def _with_main(self, coef: Floats) -> Floats:
        used = np.flatnonzero(coef.any(axis=1))
        return np.vstack([-self.slopes[:, used] @ coef[used], coef])

    def orthonormal_curves(self) -> Floats:
        """Coefficients for an orthonormal basis of what the chosen curves add to the main terms."""
        coef = np.zeros((len(self.rest), len(self.chosen)))
        coef[self.chosen] = _whitener(self.rest[np.ix_(self.chosen, self.chosen)], 0)
        return self._with_main(coef)

    def noise(self) -> tuple[Noise, float]:
        """The residuals of the whole fit, and the errors' standard deviation."""
        left = self._with_main(self._residual_of(np.array([len(self.rest) - 1]), self.chosen))
        residuals = self.design.times(self.border, left)[:, 0]
        # A curve that was picked for its fit takes more than one degree of freedom.
        df = max(self.df - 2 * len(self.chosen), 1)
        squares = float(residuals @ residuals) + self.pilot.shortfall * len(residuals)
        sd = float(np.sqrt(max(squares, NO_NOISE * self.total) / df))
        bases = np.hstack(
            [np.pad(self.basis, ((0, len(self.rest)), (0, 0))), self.orthonormal_curves()]
        )
        leverage = self.design.weights / len(residuals)
        for start in range(0, bases.shape[1], step := max(1, _BATCH_ENTRIES // len(residuals))):
            block = self.design.times(self.border, bases[:, start : start + step])
            leverage += np.einsum("ij,ij->i", block, block)
        return Noise(residuals / sd, leverage, df, self.pilot), sd

    @cached_property
    def _straight(self) -> Ints | None:
        """A sparse fit of main terms, if no curve improves it more than chance would.

        Curves show far better here than beside every main term, which between them absorb most.
        """
        main, df = np.arange(len(self._gram) - 1) < self.terms.n_main, len(self.border) - 1
        found = forward(Gram.of(self._gram), df, _LENIENT, main)
        main[found] = False
        bent = forward(Gram.of(self._gram), df, chance_limit(0.5, len(self.owner)), ~main, 1, found)
        room = len(found) < df // 4
        return found if room and len(bent) == len(found) and not self.curved else None

    def _deviance(self, gram: Floats, *parts: Ints) -> float:
        used = np.unique(np.concatenate(parts))
        shared = gram[-1, used]
        left = gram[-1, -1] - shared @ np.linalg.lstsq(gram[np.ix_(used, used)], shared)[0]
        return len(self.border) * float(np.log(max(left, NO_NOISE * self.total)))

    def _replaces(self, own: Ints, rivals: Ints) -> bool:
        """Whether some curves could be what these main terms stand for.

        Where the effects look straight, the curves and their features must fit as well as the
        terms do, which happens when one feature is nearly a curve of another.
        """
        if self._straight is None:
            return True
        d, rest = self.terms.n_main, np.setdiff1d(self._straight, own)
        lines = np.flatnonzero(np.isin(self.terms.owner[:d], self.owner[rivals]))
        replaced = self._deviance(self._gram, rest, lines, d + rivals)
        return replaced < self._deviance(self._gram, rest, own) + _TIE

    def _rivals(self, own: Ints, along: Floats, bent: Bools, given: Ints) -> Ints:
        """The `given` curves, and others' curves that explain most of what the `own` terms do.

        A null feature that is nearly the logarithm of a true one would otherwise take the credit
        for its curve. `along` holds each curve's and the response's scores on those main terms.
        """
        squares = float(along[-1] @ along[-1]) * self.df / max(self.rest[-1, -1], 1e-300)
        if squares < along.shape[1] + 2:
            return given
        statistic = self.df * float(np.log1p(squares / self.df))
        limit = max(self._limit, _RIVAL_SHARE * statistic if self.curved else statistic - _TIE)
        allowed = ~bent & (np.arange(len(bent)) < self._first_link)
        allowed[given] = True
        found = forward(Gram.of(self.rest).plus(along), self.df, limit, allowed, start=given)
        if len(found) <= len(given) or not self._replaces(own, found[len(given) :]):
            return given
        # A feature that is itself a curve of another, such as its square, has to keep the credit.
        least = np.linalg.eigvalsh(self.rest[np.ix_(found, found)]).min(initial=np.inf)
        return found if least > 1e-6 * self.df else given

    def _without(self, bent: Bools, found: Ints, limit: float) -> Ints:
        """The others' curves, chosen afresh where the `bent` ones may have stood in for them.

        Curves of the linear predictor hold the tested effect itself, and enough of them can copy
        it. So new ones count only if they explain the response about as simply.
        """
        if not bent[found].any():
            return found
        afresh, allowed = self._select(limit, ~bent), ~bent & (self.owner >= 0)
        allowed[found] = ~bent[found]
        if allowed[afresh].all():
            return afresh
        new, old = (self._deviance(self.rest, each) + limit * len(each) for each in (afresh, found))
        return afresh if new < old + self._strict else self._select(limit, allowed)

    def contrasts(self, members: Ints) -> list[_Contrast]:
        """The tests of some features: of their main terms, and then of any curves.

        Each is the weaker of two, given the others' clear curves and given their likely ones too.
        Leaving a true curve out can make a null feature look real, and so can a chance one let in.
        """
        own = np.flatnonzero(np.isin(self.terms.owner[: self.terms.n_main], members))
        if not len(own) or not (estimable := self._estimable(own)).size:
            return []
        bent = np.isin(self.owner, members)
        clear, likely = (
            self._without(bent, found, limit)
            for limit, found in ((self._strict, self._clear), (self._limit, self.chosen))
        )
        main, slopes = estimable.T @ self.basis[own], self.slopes[own].T @ estimable
        likely = self._rivals(own, slopes @ _whitener(main @ main.T, 0), bent, likely)
        models = [clear] if len(likely) == len(clear) else [clear, likely]
        # The curves from `_link` are there to prevent discoveries, so none may rest on them.
        unlinked = likely[likely < self._first_link]
        extra = [unlinked] * (len(unlinked) < len(likely))
        found = [_weakest([self._of_main(main, slopes, given) for given in models + extra])]
        if 0 < bent.sum() < (self.df - len(likely)) / 3:
            found.append(
                _weakest([self._of_curves(np.flatnonzero(bent), given) for given in models])
            )
        return [each for each in found if len(each[1])]

    def _of_main(self, main: Floats, slopes: Floats, given: Ints) -> _Contrast:
        coef = np.zeros(slopes.shape)
        coef[given] = -np.linalg.solve(self.rest[np.ix_(given, given)], slopes[given])
        turn = _whitener(main @ main.T - slopes.T @ coef, 0)
        direction = self._with_main(coef)
        direction[: len(self.basis)] += self.basis @ main.T
        return direction @ turn, (slopes[-1] + self.rest[-1] @ coef) @ turn

    def _of_curves(self, own: Ints, given: Ints) -> _Contrast:
        coef, used = self._residual_of(own, given), np.append(given, own)
        inner = coef[used].T @ self.rest[np.ix_(used, used)] @ coef[used]
        coef = coef @ _whitener(inner, 1e-6 * self.df)
        return self._with_main(coef), self.rest[-1] @ coef


def _weakest(contrasts: list[_Contrast]) -> _Contrast:
    return min(contrasts, key=lambda each: float(each[1] @ each[1]))


def _whitener(inner: Floats, least: float) -> Floats:
    values, vectors = np.linalg.eigh(inner)
    return np.asarray(vectors[:, values > least] / np.sqrt(values[values > least]))


_Job = tuple[int, float, Floats, Floats]  # A feature, a share of its level, directions and scores.


def _jobs(model: Model, sets: Sequence[Ints], df: float, sd: float) -> Iterator[list[_Job]]:
    """Batches of tests whose directions fit in memory together."""
    batch: list[_Job] = []
    for members in sets:
        found = model.contrasts(members)
        shares = (1.0,) if len(found) == 1 else (1 - _CURVE_SHARE, _CURVE_SHARE)
        for share, (coef, scores) in zip(shares, found, strict=False):
            # Robustness only raises a p-value, so a hopeless test of curves can stop here.
            if share > 0.5 or f_tail(float(scores @ scores) / sd**2, len(scores), df) < share:
                batch.append((int(members[0]), share, coef, scores / sd))
        if sum(len(job[3]) for job in batch) * len(model.border) > _BATCH_ENTRIES:
            yield batch
            batch = []
    if batch:
        yield batch


def least_squares_tests(model: Model, fixed: Bools, wanted: Bools, *, nearly: bool) -> Tested:
    """Test the `wanted` features. The `fixed` ones join no collinear set."""
    first, p = model.collinear_sets(fixed, nearly=nearly), np.full(len(fixed), np.nan)
    noise, sd = model.noise()
    sets = [np.flatnonzero(first == j) for j in np.unique(first[wanted])]
    for batch in _jobs(model, sets, noise.df, sd):
        directions = model.design.times(model.border, np.hstack([job[2] for job in batch]))
        ends = np.cumsum([len(job[3]) for job in batch])
        for (j, share, _, scores), own in zip(batch, np.hsplit(directions, ends), strict=False):
            p[j] = np.fmin(p[j], min(1.0, noise.pvalue(own, scores) / share))
    return Tested(p[first].clip(TINY), first)
