"""Cross-conformal (CV+) sets around scikit-learn classifiers."""

from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from soric.conformal import entries
from soric.conformal.class_scores import SCORES, SET_OPTIONS, ClassScore, class_scores
from soric.conformal.folds import FOLD_OPTIONS, Folds
from soric.conformal.linear import refuse_frozen
from soric.conformal.ranks import rank
from soric.conformal.refitting import Wrapper, indexable, refit
from soric.conformal.results import PredictionSets
from soric.conformal.reuse import check_copies, copied_rows
from soric.conformal.serial import order_of
from soric.conformal.serial_checks import within_classes
from soric.conformal.weighting import batch_seed
from soric.core.arrays import Array, Data, Floats
from soric.core.checks import check_alpha, check_choice, check_count, check_number
from soric.core.dates import dates_of
from soric.core.docstrings import documented
from soric.core.labels import row_labels
from soric.core.randomness import Seed, resolve_seed, stream
from soric.core.statements import InputError


def _probabilities(classes: Array, model: Any, X: Data) -> Floats:
    """Rows by all the classes. One that the model's folds lacked gets probability 0."""
    own = model.predict_proba(X)
    found = np.zeros((len(own), len(classes)))
    found[:, np.searchsorted(classes, model.classes_)] = own
    return found


@documented(entries.CV_PLUS_CLASSIFIER, SET_OPTIONS | FOLD_OPTIONS)
class CVPlusClassifier(ClassifierMixin, Wrapper):  # type: ignore[misc]
    """Cross-conformal (CV+) prediction sets from K fits, with no split.

    Coverage is usually near 1 - alpha, and at least 1 - 2 alpha less a term below 2K / n.

    Args:
        estimator: A classifier or pipeline with `predict_proba`.
        conformity_score: "lac", "aps", "raps", "log" or a function; see `SetCalibration`.
        rng: The seed that deals rows into folds, and draws for APS and RAPS.

    Attributes:
        scores_: Each row's held-out score.
        folds_: Each row's fold.

    Examples:
        >>> from sklearn.datasets import load_iris
        >>> from sklearn.naive_bayes import GaussianNB
        >>> from soric import conformal
        >>> X, y = load_iris(return_X_y=True)
        >>> conformal.CVPlusClassifier(GaussianNB()).fit(X[1:], y[1:]).predict_set(X[:1]).to_lists()
        [[0]]
    """

    def __init__(
        self,
        estimator: Any,
        *,
        conformity_score: ClassScore = "lac",
        rank_penalty: float = 0.01,
        free_ranks: int = 1,
        cv: Any = 5,
        rng: Seed = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.conformity_score = conformity_score
        self.rank_penalty = rank_penalty
        self.free_ranks = free_ranks
        self.cv = cv
        self.rng = rng
        self.n_jobs = n_jobs

    def fit(self, X: Data, y: Data, *, groups: Data = None) -> Self:
        """Fit to `X` and `y` once without each fold. Rows alike in `groups` stay in one fold."""
        X, truth = self._training_rows(X, y, groups=groups)
        check_classification_targets(truth)
        if not hasattr(self.estimator, "predict_proba"):
            raise InputError(
                "estimator", "estimator has no predict_proba. Wrap it in CalibratedClassifierCV."
            )
        if not callable(score := self.conformity_score):
            check_choice(score, "conformity_score", SCORES)
        scorer = partial(
            class_scores,
            score=score,
            rank_penalty=check_number(self.rank_penalty, "rank_penalty"),
            free_ranks=check_count(self.free_ranks, "free_ranks", least=0),
        )
        seed, (classes, codes) = resolve_seed(self.rng), np.unique(truth, return_inverse=True)
        folds, fit = (
            Folds(self.cv, X, truth, groups, seed),
            partial(refit, refuse_frozen(self.estimator)),
        )
        models, held_out = folds.refits(
            fit, partial(_probabilities, classes), X, truth, self.n_jobs
        )
        scores = scorer(held_out, draws=stream(seed, 1).random(len(codes)))
        self._copied = copied_rows(X, codes) if groups is None else None
        self._models, self._folds, self._scorer = models, folds, scorer
        self.classes_, self.folds_, self.seed_ = classes, folds.of_rows, seed
        self.scores_ = scores[np.arange(len(codes)), codes]
        self._along_rows = within_classes(self.scores_, codes) if folds.groups is None else None
        self._dates, self._chances = dates_of(X, y), within_classes(held_out[:, 0].copy(), codes)
        return self

    def _each_fold(self, X: Data) -> Any:
        check_is_fitted(self, "scores_")
        return (_probabilities(self.classes_, model, indexable(X)) for model in self._models)

    def predict_proba(self, X: Data) -> Floats:
        """The probabilities for `X`, averaged over the folds' models."""
        return np.asarray(sum(self._each_fold(X)) / len(self._models))

    def predict(self, X: Data) -> Array:
        """The likeliest class of each row of `X`."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[likeliest])

    def predict_set(
        self, X: Data, *, alpha: float = 0.1, robust: bool = True, rng: Seed = None
    ) -> PredictionSets:
        """Sets for `X` that aim at 1 - `alpha`. `rng` seeds the draws of APS and RAPS.

        `robust` is as for `intervals`, on the training rows' errors.
        """
        alpha, seed, draws = check_alpha(alpha), None, None
        milder: Any = 0  # For each class, the training rows with a smaller score.
        for fold, chances in enumerate(self._each_fold(X)):
            if seed is None and self._scorer.keywords["score"] in ("aps", "raps"):
                seed = batch_seed(rng, self.seed_, chances)
                draws = stream(seed, 3).random(len(chances))
            held_out = np.sort(self.scores_[self.folds_ == fold])
            milder += np.searchsorted(held_out, self._scorer(chances, draws=draws))
        check_copies(self._copied, indexable(X))
        guarantee, note = self._folds.promise(entries.CV_PLUS_CLASSIFIER, alpha)
        score, n = self._scorer.keywords["score"], len(self.scores_)
        order = order_of(self._along_rows, robust, dates=self._dates, chances=self._chances)
        found = PredictionSets(
            procedure=entries.CV_PLUS_CLASSIFIER,
            guarantee=guarantee,
            alpha=alpha,
            notes=(note,),
            seed=self.seed_ if seed is None else seed,
            options={"score": "custom" if callable(score) else score, "folds": self._folds.count},
            labels=row_labels(X),
            members=milder < rank(n, alpha=alpha / order.weight_at(alpha)),
            classes=self.classes_.copy(),
            n_calibration=n,
        )
        return order.marked(found)
