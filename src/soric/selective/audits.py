"""The simulations of the catalog entries for inference after selection."""

from typing import Any

from soric.core.catalog import Audit, Twin

_SIGMA = {"sigma": 1.0}
_FIXED = {"penalty": 0.2, "sigma": 1.0}
_NULL = {"signals": 0}
_MANY_NULL = {"signals": 0, "p": 25}
_WIDE = {"n": 30, "p": 60}


def _ordinary(scenario: str, options: dict[str, Any], p: int = 10) -> tuple[Audit, ...]:
    """A regression's audits on ordinary data. Where one column suffers most, it alone counts."""
    cases: dict[tuple[str, ...], dict[str, Any]] = {
        ("unequal spreads",): {"n": 200, "spread": "column", "watched": 1},
        ("skew", "unequal sizes"): {"n": 200, "columns": "rare", "law": "log-normal", "signals": 0},
        ("skew", "unequal spreads"): {"columns": "log-normal", "spread": "mean", "watched": 2},
        ("heavy tails", "small n"): {"n": 30, "law": "t3"},
        ("ties", "blocks"): {"columns": "blocks", "rho": 0.7, "law": "rounded"},
        ("nonlinearity",): {"curve": 0.5, "watched": 1},
        ("blocks", "small n"): {"run": 5},
        ("small n", "blocks"): {"n": 40, "p": min(p, 5), "run": 10, "signals": 0},
        ("blocks",): {"n": 300, "memory": 0.95},
    }
    return tuple(
        Audit(scenario, {"p": p, **case}, options, n_reps=0 if number else 40, ordinary=features)
        for number, (features, case) in enumerate(cases.items())
    )


def _one_population(scenario: str, options: dict[str, Any]) -> tuple[Audit, ...]:
    """A clustering's audits on ordinary data that have no clusters."""
    cases: dict[tuple[str, ...], dict[str, Any]] = {
        ("heavy tails", "unequal sizes"): {"n": 80, "d": 5, "law": "t5"},
        ("skew",): {"n": 80, "d": 5, "law": "log-normal"},
        ("skew", "small n"): {"n": 20, "d": 1, "law": "exponential"},
        ("ties",): {"n": 60, "d": 1, "law": "rounded"},
        ("unequal spreads", "blocks"): {"n": 60, "d": 4, "rho": 0.7, "scale": 5.0},
        ("nonlinearity",): {"n": 100, "d": 2, "curve": 1.0},
    }
    return tuple(
        Audit(scenario, case, options, n_reps=0 if number else 30, ordinary=features)
        for number, (features, case) in enumerate(cases.items())
    )


FCR = (
    Audit("screened_estimates", min_power=0.9),
    Audit("screened_estimates", {"signals": 0}, twin=Twin()),
    Audit("screened_estimates", {"signals": 0}, {"threshold": 1.96}),
    Audit("screened_estimates", {"df": 4}, {"top": 5}, min_power=0.2),
    Audit("screened_estimates", {"rho": 0.3, "signals": 0}, {"top": 10}),
    Audit("screened_estimates", {"rho": 0.7}, {"dependence": "any"}, min_power=0.9),
    Audit("screened_estimates", {"rho": 0.7}, n_reps=0, ordinary=("blocks",)),
    Audit("screened_estimates", {"rho": 0.7, "effect": 1.5}, {"threshold": 1.96}, n_reps=0),
    Audit("naive_winners", covered=False),
)
SHRINK = (
    Audit("largest_effects", min_power=0.8, n_reps=20, twin=Twin()),
    Audit("largest_effects", {"share": 0.0}, n_reps=0),
    Audit("largest_effects", {"m": 30}, n_reps=0, ordinary=("small n",)),
    Audit("largest_effects", {"mean": 3.0, "sd": 0.0}, n_reps=20, ordinary=("skew",)),
    Audit("largest_effects", {"share": 1.0, "mean": 2.0, "sd": 0.5}, n_reps=0),
    Audit(
        "largest_effects",
        {"law": "t3", "uneven": 0.7},
        n_reps=0,
        ordinary=("heavy tails", "unequal spreads"),
    ),
    Audit(
        "largest_effects",
        {"m": 300, "law": "exponential", "share": 1.0, "mean": 1.0, "sd": 1.0},
        n_reps=0,
        ordinary=("skew",),
    ),
    Audit(
        "largest_effects", {"uneven": 0.7, "exponent": 1}, n_reps=0, ordinary=("unequal spreads",)
    ),
    Audit("largest_effects", {"rho": 0.6}, n_reps=0, ordinary=("blocks",)),
    Audit("largest_effects", {"df": 4}, n_reps=0, ordinary=("small n",)),
    Audit("largest_effects", {"df": 4, "uneven": 0.5}, n_reps=0),
    Audit(
        "largest_effects",
        {"m": 3000, "df": 4, "uneven": 0.5, "law": "t3", "sd": 0.6, "share": 0.5},
        n_reps=0,
        ordinary=("heavy tails", "small n"),
    ),
)
POSI = (
    Audit("hunted_model", {}, {"n_draws": 200, "sigma": 1.0}, n_reps=80, twin=Twin()),
    Audit("hunted_model", {"n": 10}, {"n_draws": 200}, n_reps=60),
    Audit("hunted_model", {"effect": 1.5}, {"n_draws": 200}, min_power=0.3, n_reps=30),
    *_ordinary("ordinary_hunt", {"n_draws": 100}, p=4),
)
POLYHEDRAL = (
    Audit("winner", twin=Twin()),
    Audit("winner", {"m": 2, "spread": 3.0}, n_reps=0, ordinary=("small n", "unequal spreads")),
    Audit("winner", {"rho": 0.7}, n_reps=0, ordinary=("blocks",)),
    Audit("winner", {"effect": 5.0}, min_power=0.7, n_reps=60),
)
LASSO = (
    Audit("selected_model", {}, _FIXED, min_power=0.6, n_reps=60),
    Audit("selected_model", _MANY_NULL, _FIXED, n_reps=60, twin=Twin()),
    Audit("selected_model", _WIDE, {**_FIXED, "penalty": 0.4, "condition": "signs"}, n_reps=60),
    Audit("selected_model", {"n": 16, "signals": 0}, {"penalty": 0.2}, n_reps=60),
    Audit("selected_model", {**_WIDE, **_NULL}, {"penalty": 0.35}, n_reps=0),
    Audit("selected_model", {}, {**_FIXED, "holdout": "carve"}, min_power=0.6, n_reps=30),
    Audit("selected_model", {}, _SIGMA, min_power=0.5, n_reps=0),
    Audit("selected_model", {}, {**_SIGMA, "holdout": "fission"}, min_power=0.4, n_reps=0),
    Audit("selected_model", {}, {}, min_power=0.3, n_reps=30),
    Audit("selected_glm", {}, {"penalty": 0.05}, min_power=0.5, n_reps=30),
    Audit("selected_glm", {"family": "poisson"}, {"penalty": 0.12}, min_power=0.5, n_reps=30),
    Audit("selected_glm", _MANY_NULL, {"penalty": 0.04}, n_reps=0),
    Audit("tuned_on_the_same_data", covered=False),
    Audit("selected_model", {"n": 30, "p": 5}, {"holdout": "none"}, min_power=0.3, n_reps=0),
    Audit("selected_model", {"n": 30, "p": 5, **_NULL}, {"holdout": "none"}, n_reps=0),
    Audit(
        "ordinary_selection",
        {"n": 30, "p": 5, "law": "log-normal"},
        {"holdout": "none"},
        n_reps=0,
        ordinary=("skew", "small n"),
    ),
    Audit(
        "ordinary_selection",
        {"n": 200, "family": "poisson", "effect": 0.3, "size": 1.0},
        n_reps=0,
    ),
    Audit(
        "ordinary_selection",
        {"n": 300, "family": "binomial", "memory": 0.8},
        n_reps=0,
        ordinary=("blocks",),
    ),
    *_ordinary("ordinary_selection", {}),
    *_ordinary("ordinary_selection", {"penalty": 0.15}),
)
FORWARD_STEPWISE = (
    Audit("selected_model", {}, {"n_steps": 2, **_SIGMA}, min_power=0.4, n_reps=60),
    Audit("selected_model", _NULL, {"n_steps": 2, "condition": "signs"}, n_reps=60, twin=Twin()),
    Audit("selected_model", _NULL, {"n_steps": 2, "condition": "model"}, n_reps=0),
    Audit("selected_model", _NULL, {"stop": "aic"}, n_reps=0),
    Audit("ordinary_selection", {"n": 15, "p": 4, **_NULL}, {"stop": "bic"}, n_reps=0),
    Audit("selected_model", {}, {"stop": "bic"}, min_power=0.4, n_reps=30),
    *_ordinary("ordinary_selection", {"n_steps": 2}),
)
CLUSTERS = (
    *(
        Audit("clustered_rows", {}, {"linkage": linkage, **_SIGMA}, n_reps=60)
        for linkage in ("average", "single", "centroid", "ward", "complete", "kmeans")
    ),
    Audit("clustered_rows", {"n": 10}, _SIGMA, n_reps=0, twin=Twin()),
    Audit("clustered_rows", {}, {"linkage": "ward"}, n_reps=60),
    Audit("clustered_rows", {"rho": 0.8}, {"linkage": "ward"}, n_reps=60),
    Audit("clustered_rows", {"gap": 7.0}, min_power=0.8, n_reps=30),
    Audit("clustered_rows", {"rho": 0.8}, {"linkage": "ward", **_SIGMA}, covered=False),
    *_one_population("clustered_rows", {}),
    *(Audit("clustered_rows", {"n": n, "d": 1, "law": "uniform"}, n_reps=0) for n in (30, 200)),
    *_one_population("clustered_rows", {"linkage": "average"}),
    Audit("clustered_rows", {"n": 200, "curve": 0.5}, {"linkage": "average"}, n_reps=0),
    Audit("clustered_rows", {"n": 60, "d": 30, "curve": 3.0}, n_reps=0),
)
GROUPS = (
    Audit("split_at_the_mean", {}, {"n_draws": 100, **_SIGMA}, n_reps=50, twin=Twin()),
    Audit("split_at_the_mean", {"gap": 6.0}, {"n_draws": 100}, min_power=0.7, n_reps=20),
    *_one_population("split_at_the_mean", {"n_draws": 40}),
)
_ORDINARY_SERIES: tuple[tuple[dict[str, Any], tuple[str, ...]], ...] = (
    ({"law": "log-normal"}, ("skew",)),
    ({"law": "t3", "n": 20}, ("heavy tails", "small n")),
    ({"scale": 3.0, "share": 0.2}, ("unequal spreads", "unequal sizes")),
    ({"law": "poisson"}, ("ties",)),
    ({"rho": 0.6}, ("blocks",)),
    ({"walk": 0.25}, ("blocks",)),
)
CHANGE_POINTS = (
    Audit("shifted_series", {}, {"n_draws": 100, **_SIGMA}, n_reps=80, twin=Twin()),
    Audit("shifted_series", {"gap": 2.0}, {"n_draws": 100}, min_power=0.4, n_reps=20),
    *(
        Audit("shifted_series", {"n": 100, **case}, {"n_draws": 60}, n_reps=0, ordinary=features)
        for case, features in _ORDINARY_SERIES
    ),
)
NETWORK_CHANGES = (
    Audit("scanned_series", {"n": 12}, _SIGMA, n_reps=40, twin=Twin()),
    Audit("scanned_series", {"n": 60, "scale": 5.0, "share": 0.1}, n_reps=0),
    Audit("scanned_series", {"gap": 4.0}, min_power=0.5, n_reps=20),
    *(
        Audit("scanned_series", {"n": 60, **case}, n_reps=0, ordinary=features)
        for case, features in _ORDINARY_SERIES
    ),
)
SALIENCY = (
    Audit("salient_signal", n_reps=40, twin=Twin(), ordinary=("small n", "unequal sizes")),
    Audit("salient_signal", {"gap": 6.0}, min_power=0.7, n_reps=20, ordinary=("nonlinearity",)),
    Audit("salient_signal", {"law": "log-normal"}, n_reps=0, ordinary=("skew",)),
    Audit("salient_signal", {"law": "exponential"}, n_reps=0, ordinary=("skew", "small n")),
    Audit("salient_signal", {"law": "t3", "n": 16}, n_reps=0, ordinary=("heavy tails",)),
    Audit("salient_signal", {"law": "poisson"}, n_reps=0, ordinary=("ties",)),
    Audit("salient_signal", {"law": "log-normal"}, {"robust": False}, covered=False),
)
