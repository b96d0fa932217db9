"""Catalog entries of the evaluation procedures, and through `text_entries` of the rest."""

from soric.core.calls import Given, call
from soric.core.catalog import Audit, Procedure, Twin, Variant
from soric.core.statements import Assumption
from soric.llm.text_entries import ALIGN as ALIGN
from soric.llm.text_entries import BACKOFF as BACKOFF
from soric.llm.text_entries import CONTAMINATION as CONTAMINATION
from soric.llm.text_entries import CONTAMINATION_FROM_SCORES as CONTAMINATION_FROM_SCORES
from soric.llm.text_entries import DETECT as DETECT
from soric.llm.text_entries import DETECT_OBLIVIOUS as DETECT_OBLIVIOUS
from soric.llm.text_entries import FACTUALITY as FACTUALITY
from soric.llm.text_entries import MANY_SHARDS as MANY_SHARDS
from soric.llm.text_entries import RADIOACTIVITY as RADIOACTIVITY
from soric.llm.text_entries import SCAN as SCAN

INDEPENDENT_ITEMS = Assumption(
    "independent_items", "The items of a task are independent draws from those of interest."
)
INDEPENDENT_CLUSTERS = Assumption(
    "independent_clusters", "The clusters of a task are independent draws from those of interest."
)
RELATED_NEIGHBOURS = Assumption(
    "related_neighbours",
    "Items are independent within a subject. The claim is for the benchmark's own subjects, in "
    "their shares. It extends to new subjects, approximately, where they are given as clusters, "
    "or each lies in one run of at most 40 items and at most a twelfth of its task.",
)
INDEPENDENT_TASKS = Assumption("independent_tasks", "Different tasks have independent items.")
SYMMETRY = Assumption(
    "symmetry",
    "Between equally good models, differences are symmetric about zero; if only their mean is "
    "zero, the level holds as the items grow many.",
)
MANY_UNITS = Assumption(
    "many_units", "Each interval rests on enough items for a normal approximation."
)
MISSING_AT_RANDOM = Assumption(
    "missing_at_random", "Whether a score is missing has nothing to do with its value."
)
SKEWED_LEANINGS = Assumption(
    "skewed_leanings",
    "The families' leanings are no more skewed than an exponential law; one that they all share "
    "is part of the score.",
)
NORMAL_LEANINGS = Assumption(
    "normal_leanings",
    "The families' leanings are roughly normal; one that they all share is part of the score.",
)
BOUNDED_SCALE = Assumption("scale", "No item, drawn or not, scores beyond the ends of the scale.")
INDEPENDENT_VOTES = Assumption(
    "independent_votes", "The votes are independent: no prompt or voter recurs and sways them."
)
CLUSTERED_VOTES = Assumption("clustered_votes", "Votes that share no cluster are independent.")
_UNPAIRED = (
    Assumption(
        "unpaired",
        "The models' scores are independent, or rise and fall together as on shared items.",
    ),
    Assumption("published_errors", "Items are independent, or the standard errors allow for it."),
)
_GAFFKE = (
    "Gaffke (2005). Three test statistics for a nonparametric one-sided hypothesis on the mean of "
    "a nonnegative variable. Mathematical Methods of Statistics 14, 451-467."
)
_MOGSTAD = (
    "Mogstad, Romano, Shaikh and Wilhelm (2024). Inference for ranks with applications to mobility "
    "across neighbourhoods and academic achievement across countries. Review of Economic Studies "
    "91, 476-518."
)
_NO_MODEL = "No regression is fitted."
_ROUGH = ("skew", "heavy tails", "unequal spreads")
_NULL = {"gap": 0.0}
_TWO = _NULL | {"models": 2, "tasks": 1, "labelled": False}
COMPARE = Procedure(
    name="llm.compare",
    title="paired comparisons of models, corrected for the whole table",
    purpose="Find which models really differ on which tasks.",
    error_rate="FWER",
    kind="asymptotic",
    assumptions=(RELATED_NEIGHBOURS, BOUNDED_SCALE, INDEPENDENT_TASKS),
    source="McNemar 1947; Westfall and Young 1993",
    references=(
        "McNemar (1947). Note on the sampling error of the difference between correlated "
        "proportions or percentages. Psychometrika 12, 153-157.",
        "Westfall and Young (1993). Resampling-Based Multiple Testing. Wiley.",
        _GAFFKE,
    ),
    call=call("paths", baseline="base"),
    variants=(Variant({"correction": "by"}, error_rate="FDR"),),
    claim="discoveries",
    evidence="scores",
    dependence="any",
    rank="usual",
    audits=(
        Audit("leaderboard", {}, {"n_draws": 199}, min_power=0.5, n_reps=100),
        Audit("leaderboard", _NULL, {"n_draws": 199}, n_reps=200),
        Audit("leaderboard", _NULL | {"items": 15, "spread": 0}, {"n_draws": 199}, n_reps=100),
        Audit("seldom_wrong", {}, {"n_draws": 199}, n_reps=100),
        Audit(
            "leaderboard", _NULL | {"tasks": 1, "models": 3}, {"n_draws": 99}, n_reps=0, twin=Twin()
        ),
        Audit("leaderboard", _NULL | {"graded": True}, {"n_draws": 199}, n_reps=100),
        Audit(
            "leaderboard",
            _NULL | {"passage": 10},
            {"n_draws": 199},
            n_reps=60,
            ordinary=("blocks",),
        ),
        Audit("rare_failures", {}, {"n_draws": 199}, n_reps=100, ordinary=("skew", "small n")),
        Audit(
            "rare_failures",
            {"items": 100, "models": 4},
            {"n_draws": 199},
            n_reps=0,
            ordinary=("skew",),
        ),
        Audit(
            "rough_scores",
            {},
            {"n_draws": 199},
            n_reps=60,
            ordinary=(*_ROUGH, "ties", "unequal sizes"),
        ),
        Audit("log_scores", {}, {"n_draws": 199}, n_reps=0, ordinary=("skew", "small n")),
        Audit("long_tail", {}, {"n_draws": 199}, n_reps=0, ordinary=("skew", "small n")),
        Audit("long_tail", {"shift": -0.3}, {"n_draws": 199}, n_reps=0, ordinary=("skew",)),
        Audit("rare_failures", {"items": 100, "failing": 0.025}, {"n_draws": 199}, n_reps=0),
        Audit("rare_failures", {}, {"n_draws": 199, "test": "sign-flip"}, covered=False),
        Audit("leaderboard", {}, {"correction": "holm"}, min_power=0.5, n_reps=100),
        Audit("leaderboard", {}, {"correction": "bh"}, min_power=0.6, n_reps=100),
        Audit("leaderboard_by_domain", {}, {"correction": "tree"}, min_power=0.5, n_reps=100),
        Audit("leaderboard_intervals", {}, {"correction": "holm"}, min_power=0.4, n_reps=100),
        Audit("leaderboard_intervals", {}, {"correction": "bh"}, min_power=0.5, n_reps=100),
        Audit(
            "leaderboard",
            _NULL | {"passage": 10, "labelled": False},
            {"n_draws": 199},
            n_reps=0,
            ordinary=("blocks",),
        ),
        Audit("leaderboard", _TWO | {"passage": 4}, n_reps=0, ordinary=("blocks",)),
        Audit("leaderboard", _TWO | {"passage": 30}, n_reps=0, ordinary=("blocks",)),
        Audit("faint_runs", {}, {"n_draws": 199}, n_reps=0, ordinary=("blocks",)),
        Audit("faint_runs", {"tasks": 10, "share": 0.04}, {"n_draws": 199}, n_reps=0),
        Audit("faint_runs", {"uneven": True, "share": 0.08}, {"n_draws": 199}, n_reps=0),
        Audit("faint_runs", {"passage": 48, "own": True}, {"n_draws": 199}, n_reps=0),
        Audit(
            "leaderboard",
            _NULL | {"passage": 10, "labelled": False},
            {"n_draws": 199, "cluster": "none"},
            covered=False,
        ),
    ),
    not_ordinary={"nonlinearity": _NO_MODEL},
)
_UNGUARDED = Twin(
    options={"test": "t"}, reason="The default is cautious enough to bear a doubled level."
)
RANKS = Procedure(
    name="llm.ranks",
    title="simultaneous rank intervals from paired tests",
    purpose="Say how sure a leaderboard's order is, and which models could be best.",
    error_rate="simultaneous coverage",
    kind="asymptotic",
    assumptions=(RELATED_NEIGHBOURS, BOUNDED_SCALE),
    source="Mogstad, Romano, Shaikh and Wilhelm 2024",
    references=(
        _MOGSTAD,
        _GAFFKE,
    ),
    call=call("paths"),
    claim="intervals",
    evidence="scores",
    dependence="any",
    audits=(
        Audit("near_ties", n_reps=200),
        Audit("near_ties", {"step": 0.0, "models": 3}, n_reps=0, twin=_UNGUARDED),
        Audit("near_ties", {"step": 0.0}, n_reps=200),
        Audit("near_ties", {"step": 0.0}, {"correction": "max-t", "n_draws": 199}, n_reps=100),
        Audit("near_ties", {"step": 0.05}, min_power=0.5, n_reps=50),
        Audit("ranked_scores", {}, {"n_draws": 199}, n_reps=100, ordinary=("skew", "small n")),
        Audit(
            "ranked_scores",
            {"rough": True},
            {"n_draws": 999},
            n_reps=60,
            ordinary=(*_ROUGH, "ties", "unequal sizes"),
        ),
        Audit(
            "near_ties",
            {"step": 0.0, "passage": 10},
            {"n_draws": 999},
            n_reps=0,
            ordinary=("blocks",),
        ),
        Audit(
            "near_ties",
            {"step": 0.0, "passage": 10, "labelled": False},
            n_reps=0,
            ordinary=("blocks",),
        ),
    ),
    not_ordinary={"nonlinearity": _NO_MODEL},
)
JUDGES = Procedure(
    name="llm.judges",
    title="an interval over items and families of judges",
    purpose="Score a system with model judges whose errors are entangled.",
    error_rate="coverage",
    kind="model-based",
    assumptions=(
        INDEPENDENT_ITEMS,
        Assumption(
            "independent_judges", "The families of judges lean independently of each other."
        ),
        SKEWED_LEANINGS,
        BOUNDED_SCALE,
    ),
    source="Ibragimov and Müller 2010; Gaffke 2005",
    references=(
        "Ibragimov and Müller (2010). t-statistic based correlation and heterogeneity robust "
        "inference. Journal of Business and Economic Statistics 28, 453-468.",
        _GAFFKE,
    ),
    call=call("scores", "families", bounds=(-5, 5)),
    claim="intervals",
    evidence="scores",
    dependence="known",
    needs=("groups",),
    audits=(
        Audit("entangled_judges", {"lead": 0.9}, min_power=0.6, n_reps=40, ordinary=("blocks",)),
        Audit("entangled_judges", {"families": 2, "items": 2000}, n_reps=0),
        Audit("entangled_judges", {"leaning": 0.0, "items": 10}, n_reps=40, ordinary=("small n",)),
        Audit("passing_judges", n_reps=40, ordinary=("ties",)),
        Audit(
            "entangled_judges",
            {"families": 20, "members": 1, "items": 200, "leaning": 2.0},
            n_reps=0,
            twin=Twin(),
        ),
        Audit("entangled_judges", {"leaning": 0.0, "passage": 10}, n_reps=0, ordinary=("blocks",)),
        Audit("rare_blunders", min_power=0.9, n_reps=40),
        Audit("entangled_judges", {"labelled": False}, covered=False),
        Audit(
            "entangled_judges",
            {"skewed": True, "leaning": 1.0, "families": 3},
            n_reps=60,
            ordinary=("skew",),
        ),
        Audit(
            "entangled_judges",
            {"skewed": True, "leaning": 1.0, "families": 6},
            n_reps=0,
            ordinary=("skew",),
        ),
        Audit(
            "entangled_judges",
            {"rough": True, "items": 30},
            n_reps=40,
            ordinary=(*_ROUGH, "unequal sizes"),
        ),
        Audit(
            "entangled_judges",
            {"skewed": True, "leaning": 1.0, "families": 3},
            {"leanings": "normal"},
            covered=False,
        ),
    ),
    not_ordinary={"nonlinearity": _NO_MODEL},
)
CORRECTED_MEAN = Procedure(
    name="llm.corrected_mean",
    title="prediction-powered inference with a tuned weight",
    purpose="Correct a judge's mean score with trusted labels for some of the items.",
    error_rate="coverage",
    kind="asymptotic",
    assumptions=(
        INDEPENDENT_ITEMS,
        Assumption("random_labels", "The labelled items are a random sample of the items."),
        BOUNDED_SCALE,
    ),
    source="Angelopoulos, Duchi and Zrnic 2023",
    references=(
        "Angelopoulos, Duchi and Zrnic (2023). PPI++: efficient prediction-powered inference. "
        "arXiv:2311.01453.",
        _GAFFKE,
    ),
    call=call("judged", "labels"),
    passes={"groups": {"cluster": Given("groups")}},
    claim="intervals",
    evidence="scores",
    dependence="independent",
    accepts=("groups",),
    audits=(
        Audit("biased_judge", min_power=0.8, n_reps=40, ordinary=("nonlinearity",)),
        Audit("biased_judge", {"labelled": 200}, n_reps=0, twin=Twin()),
        Audit(
            "biased_judge",
            {"labels": "pass", "labelled": 20},
            n_reps=40,
            ordinary=("ties", "small n"),
        ),
        Audit("biased_judge", {"labels": "log-normal"}, n_reps=0, ordinary=_ROUGH),
        Audit("biased_judge", {"passage": 8}, n_reps=0, ordinary=("blocks", "unequal sizes")),
        Audit("biased_judge", {"passage": 8, "marked": False}, n_reps=0, ordinary=("blocks",)),
    ),
)
ARENA = Procedure(
    name="llm.arena",
    title="Bradley-Terry strengths with simultaneous rank intervals",
    purpose="Rank models from pairwise votes.",
    error_rate="simultaneous coverage",
    kind="asymptotic",
    assumptions=(
        INDEPENDENT_VOTES,
        Assumption(
            "bradley_terry",
            "A rank is by the Bradley-Terry strength that best fits votes paired as these were.",
        ),
        Assumption(
            "sides",
            "Where the pairings cannot tell a side's advantage from strength, there is none.",
        ),
    ),
    source="Bradley and Terry 1952; Mogstad, Romano, Shaikh and Wilhelm 2024",
    references=(
        "Bradley and Terry (1952). Rank analysis of incomplete block designs: I. The method of "
        "paired comparisons. Biometrika 39, 324-345.",
        _MOGSTAD,
    ),
    call=call("left", "right", "winner"),
    passes={"groups": {"cluster": Given("groups")}},
    claim="intervals",
    evidence="scores",
    dependence="any",
    accepts=("groups",),
    audits=(
        Audit("arena_votes", {"step": 0.4}, min_power=0.6, n_reps=30),
        Audit("arena_votes", {"models": 2, "votes": 300}, n_reps=100, twin=Twin()),
        Audit(
            "arena_votes",
            {"votes": 60, "uneven": 1.0},
            n_reps=100,
            ordinary=("small n", "ties", "unequal sizes"),
        ),
        Audit(
            "arena_votes",
            {"prompts": 15, "uneven": 1.0},
            n_reps=100,
            ordinary=("blocks", "unequal spreads"),
        ),
        Audit("arena_votes", {"cycle": 1.0}, n_reps=100, ordinary=("nonlinearity",)),
        Audit("arena_votes", {"left_bias": 0.4}, n_reps=30, ordinary=("unequal sizes",)),
        Audit("arena_votes", {"left_bias": 0.4}, {"position_bias": False}, covered=False),
        Audit("arena_votes", {"prompts": 15, "labelled": False}, covered=False),
    ),
    not_ordinary=dict.fromkeys(("skew", "heavy tails"), "A vote is a win, a tie or a loss."),
)
_NEWCOMBE = (
    "Newcombe (1998). Interval estimation for the difference between independent proportions: "
    "comparison of eleven methods. Statistics in Medicine 17, 873-890."
)
_RARE = {"accuracy": 0.97, "items": 30, "uneven": 10}
COMPARE_FROM_SUMMARY = Procedure(
    name="llm.compare_from_summary",
    title="unpaired comparisons of published scores",
    purpose="Find which models of a published leaderboard really differ.",
    error_rate="FWER",
    kind="asymptotic",
    assumptions=_UNPAIRED,
    source="Newcombe 1998; Holm 1979",
    references=(_NEWCOMBE,),
    call=call("accuracy", n=500),
    claim="discoveries",
    evidence="estimates",
    dependence="any",
    rank="narrow",
    audits=(
        Audit("published_scores", {"step": 0.05}, min_power=0.5, n_reps=30),
        Audit("published_scores", {"models": 2}, n_reps=100, twin=Twin()),
        Audit("published_scores", _RARE, n_reps=100, ordinary=("skew", "small n", "unequal sizes")),
    ),
)
RANKS_FROM_SUMMARY = Procedure(
    name="llm.ranks_from_summary",
    title="simultaneous rank intervals from unpaired tests",
    purpose="Say how sure a published leaderboard's order is.",
    error_rate="simultaneous coverage",
    kind="asymptotic",
    assumptions=_UNPAIRED,
    source="Newcombe 1998; Mogstad, Romano, Shaikh and Wilhelm 2024",
    references=(_NEWCOMBE, _MOGSTAD),
    call=call("accuracy", n=500),
    claim="intervals",
    evidence="estimates",
    dependence="any",
    rank="narrow",
    audits=(
        Audit("published_ranks", {"step": 0.05}, min_power=0.5, n_reps=30),
        Audit("published_ranks", {"models": 2}, n_reps=100, twin=Twin()),
    ),
)
