"""Catalog entries of the procedures for inference after selection."""

from dataclasses import replace

from soric.core.calls import call
from soric.core.catalog import UNDER_ANY_DEPENDENCE, Audit, Procedure, Twin
from soric.core.guarantee import POSITIVE_DEPENDENCE
from soric.core.statements import Assumption, Note
from soric.selective import audits

NORMAL_ESTIMATES = Assumption(
    "normal_estimates",
    "Each estimate is normal around its target, with the stated standard error.",
)
INDEPENDENT_ESTIMATES = Assumption("independent_estimates", "The estimates are independent.")
MIN_SELECTED = Assumption("min_selected", "The rule never selects fewer than min_selected says.")
NOTHING_SELECTED = Note("empty", "Nothing was selected, so there are no intervals.")

FCR = Procedure(
    name="selective.fcr",
    title="the Benjamini-Yekutieli adjustment of selected intervals",
    purpose="Intervals for the estimates that a screen picked out.",
    error_rate="FCR",
    assumptions=(
        NORMAL_ESTIMATES,
        INDEPENDENT_ESTIMATES,
    ),
    source="Benjamini and Yekutieli 2005",
    references=(
        "Benjamini and Yekutieli (2005). False discovery rate-adjusted multiple confidence "
        "intervals for selected parameters. JASA 100, 71-81. doi:10.1198/016214504000001907.",
    ),
    call=call("estimates", "se", top=10),
    variants=(UNDER_ANY_DEPENDENCE,),
    claim="intervals",
    evidence="estimates",
    dependence="independent",
    rank="usual",
    audits=audits.FCR,
)
SHRINK = Procedure(
    name="selective.shrink",
    title="empirical-Bayes adaptive shrinkage",
    purpose="Estimates, intervals and false sign rates that are free of the winner's curse.",
    error_rate="conditional coverage",
    kind="model-based",
    assumptions=(
        NORMAL_ESTIMATES,
        Assumption(
            "all_estimates", "Every estimate is given, and most pairs are nearly independent."
        ),
        Assumption(
            "fitted_prior",
            "The effects follow the fitted mixture, scaled by a power of their standard errors.",
        ),
    ),
    source="Stephens 2017; Efron 2011",
    references=(
        "Stephens (2017). False discovery rates: a new deal. Biostatistics 18, 275-294.",
        "Efron (2011). Tweedie's formula and selection bias. JASA 106, 1602-1614.",
    ),
    call=call("estimates", "se"),
    claim="intervals",
    evidence="estimates",
    dependence="independent",
    audits=audits.SHRINK,
)

NORMAL_NOISE = Assumption(
    "normal_noise", "The noise is normal and independent between rows, with one variance."
)
PROJECTION = Assumption(
    "projection",
    "The targets are the coefficients of the mean's projection on the selected columns.",
)
NORMAL_ROWS = Assumption("normal_rows", "The rows are independent and normal, with one covariance.")
HELD_OUT_PROJECTION = Assumption(
    "projection", "The targets project the held-out rows' mean on the selected columns."
)
MANY_ROWS = Assumption(
    "many_rows", "The rows are independent, follow the family, and are many per selected column."
)
MANY_IN_SERIES = Assumption(
    "many_rows", "The rows follow the family, and are many per selected column."
)
LARGE_EFFECTS = Assumption("large_effects", "The selected model holds every large effect.")
FIXED_PENALTY = Assumption("fixed_penalty", "The penalty was fixed before seeing y.")
FIXED_TUNING = Assumption(
    "fixed_tuning", "The tuning procedure and the seed were chosen without looking at y."
)
FIXED_STEPS = Assumption("fixed_steps", "The number of steps was fixed before seeing y.")
FIXED_STOP = Assumption("fixed_stop", "The stopping rule was chosen before seeing y.")
KNOWN_SIGMA = Assumption("known_sigma", "The given sigma is the true one.")
CLOSE_SIGMA = Assumption("close_sigma", "The estimate of sigma is close.")
FULL_MODEL = Assumption("full_model", "The mean is linear in the columns of X, taken all together.")
SPARSE_MODEL = Assumption(
    "sparse", "The mean is linear in few columns, so that the scaled lasso estimates sigma."
)
SPHERICAL = Assumption("spherical", "The features' noise is independent, with one variance.")
KNOWN_COVARIANCE = Assumption(
    "known_covariance", "The given covariance is that of each row's noise."
)
TOTAL_SPREAD = Assumption(
    "total_spread", "The noise is estimated from the total spread, which is conservative."
)

_LEE = (
    "Lee, Sun, Sun and Taylor (2016). Exact post-selection inference, with application to the "
    "lasso. Annals of Statistics 44, 907-927."
)
_GAO = (
    "Gao, Bien and Witten (2024). Selective inference for hierarchical clustering. JASA 119, "
    "332-342. doi:10.1080/01621459.2022.2116331."
)

POSI = Procedure(
    name="selective.posi",
    title="simultaneous post-selection inference (PoSI)",
    purpose="Intervals for a regression model that was chosen in any way at all.",
    error_rate="simultaneous coverage",
    assumptions=(
        NORMAL_NOISE,
        PROJECTION,
        Assumption("all_candidates", "X holds every column that could have been chosen."),
    ),
    source="Berk et al. 2013",
    references=(
        "Berk, Brown, Buja, Zhang and Zhao (2013). Valid post-selection inference. Annals of "
        "Statistics 41, 802-837. doi:10.1214/12-AOS1077.",
    ),
    call=call("X", "y", "[0, 3]"),
    claim="intervals",
    evidence="data",
    dependence="any",
    audits=audits.POSI,
)
POLYHEDRAL = Procedure(
    name="selective.polyhedral",
    title="polyhedral selective inference",
    purpose="Intervals after any selection that is a set of linear inequalities in the data.",
    error_rate="conditional coverage",
    assumptions=(
        Assumption("normal_data", "The data are normal, with the stated covariance."),
        Assumption(
            "whole_selection",
            "The inequalities describe the whole selection, which alone decided the contrasts.",
        ),
    ),
    source="Lee et al. 2016",
    references=(_LEE,),
    call=call("y", "A", "b", "contrast", sigma=1),
    rank="narrow",
    claim="intervals",
    evidence="data",
    dependence="known",
    not_ordinary=dict.fromkeys(
        ("skew", "heavy tails", "unequal sizes", "ties", "nonlinearity"),
        "It takes one vector of normal estimates with a known covariance, whose law cannot be "
        "checked from it.",
    ),
    audits=audits.POLYHEDRAL,
)
LASSO = Procedure(
    name="selective.lasso",
    title="selective inference for the lasso",
    purpose="Intervals for the variables that the lasso picked, at a fixed or tuned penalty.",
    error_rate="conditional coverage",
    assumptions=(
        NORMAL_NOISE,
        PROJECTION,
        FIXED_PENALTY,
    ),
    source="Lee et al. 2016; Fithian, Sun and Taylor 2014; Taylor and Tibshirani 2018",
    references=(
        _LEE,
        "Fithian, Sun and Taylor (2014). Optimal inference after model selection. Preprint.",
        "Taylor and Tibshirani (2018). Post-selection inference for l1-penalized likelihood "
        "models. Canadian Journal of Statistics 46, 41-61. doi:10.1002/cjs.11313.",
        "Le Duy and Takeuchi (2021). Parametric programming approach for more powerful and general "
        "lasso selective inference. AISTATS 24.",
    ),
    call=call("X", "y"),
    claim="intervals",
    evidence="data",
    dependence="any",
    rank="usual",
    audits=audits.LASSO,
)
FORWARD_STEPWISE = Procedure(
    name="selective.forward_stepwise",
    title="selective inference for forward stepwise regression",
    purpose="Intervals for the variables that forward steps picked, by count, AIC or BIC.",
    error_rate="conditional coverage",
    assumptions=(
        NORMAL_NOISE,
        PROJECTION,
        FIXED_STEPS,
    ),
    source="Tibshirani et al. 2016",
    references=(
        "Tibshirani, Taylor, Lockhart and Tibshirani (2016). Exact post-selection inference for "
        "sequential regression procedures. JASA 111, 600-620. doi:10.1080/01621459.2015.1108848.",
    ),
    call=call("X", "y", n_steps=3),
    claim="intervals",
    evidence="data",
    dependence="any",
    audits=audits.FORWARD_STEPWISE,
)
CLUSTERS = Procedure(
    name="selective.clusters",
    title="the selective test of a difference between clusters",
    purpose="Whether two clusters found in the data really differ in mean.",
    error_rate="type I error",
    assumptions=(
        NORMAL_ROWS,
        Assumption(
            "fixed_clustering", "The method and number of clusters were fixed before seeing X."
        ),
    ),
    source="Gao, Bien and Witten 2024; Chen and Witten 2023",
    references=(
        _GAO,
        "Chen and Witten (2023). Selective inference for k-means clustering. JMLR 24(152), 1-41.",
    ),
    call=call("X", n_clusters=3, pair=(0, 1)),
    rank="narrow",
    claim="test",
    evidence="data",
    dependence="independent",
    audits=audits.CLUSTERS,
)
GROUPS = Procedure(
    name="selective.groups",
    title="the Monte Carlo selective test of a difference between groups",
    purpose="Whether two groups differ in mean, when any function of the data found them.",
    error_rate="type I error",
    assumptions=(
        NORMAL_ROWS,
        Assumption("whole_selection", "The selection function holds every step that saw the data."),
    ),
    source="Gao, Bien and Witten 2024",
    references=(_GAO,),
    call=call("x", "lambda x: x > x.mean()"),
    rank="narrow",
    claim="test",
    evidence="data",
    dependence="independent",
    audits=audits.GROUPS,
)
_SLOW_DRIFT = Assumption(
    "slow_drift",
    "Any drift in the noise is near an autoregression or a random walk. Under drift, the level "
    "holds over the search, not given its result.",
)
CHANGE_POINTS = Procedure(
    name="selective.change_points",
    title="the selective test of change-points from binary segmentation",
    purpose="Whether the mean of a series really shifts where a search says that it does.",
    error_rate="type I error",
    assumptions=(
        NORMAL_ROWS,
        Assumption("fixed_changes", "The number of changes was fixed before seeing the series."),
        _SLOW_DRIFT,
    ),
    source="Hyun et al. 2021; Jewell, Fearnhead and Witten 2022",
    references=(
        "Hyun, Lin, G'Sell and Tibshirani (2021). Post-selection inference for changepoint "
        "detection algorithms with application to copy number variation data. Biometrics 77, "
        "1037-1049.",
        "Jewell, Fearnhead and Witten (2022). Testing for a change in mean after changepoint "
        "detection. JRSS B 84, 1082-1104.",
    ),
    call=call("x", n_changes=1),
    not_ordinary={"nonlinearity": "A trend is a real difference between the segments' means."},
    rank="narrow",
    claim="test",
    evidence="data",
    dependence="independent",
    audits=audits.CHANGE_POINTS,
)
_OTHER_DATA = Assumption(
    "other_data", "The network was trained, and the settings fixed, without these data."
)
NETWORK_CHANGES = replace(
    CHANGE_POINTS,
    name="selective.network_change_points",
    title="the selective test of change-points from a ReLU network",
    purpose="Whether the mean of a series really shifts where a neural network says that it does.",
    assumptions=(NORMAL_ROWS, _OTHER_DATA, _SLOW_DRIFT),
    source="Shiraishi et al. 2025",
    references=(
        "Shiraishi, Miwa, Le Duy and Takeuchi (2025). Selective inference for change point "
        "detection by recurrent neural network. Neural Computation 37. arXiv:2311.14964.",
    ),
    call=call("x", "network", window=8),
    audits=audits.NETWORK_CHANGES,
)
NORMAL_ENTRIES = Assumption("normal_entries", "The entries' noise is normal.")
FITTED_NOISE = Assumption(
    "fitted_noise",
    "The entries' noise is near a normal, Laplace, Student or log-normal law.",
)
SALIENCY = replace(
    NETWORK_CHANGES,
    name="selective.saliency",
    title="the selective test of a ReLU network's salient region",
    purpose="Whether the region that a neural network points to really differs from the rest.",
    assumptions=(NORMAL_ENTRIES, _OTHER_DATA),
    source="Miwa, Le Duy and Takeuchi 2023",
    references=(
        "Miwa, Le Duy and Takeuchi (2023). Valid p-value for deep learning-driven salient region. "
        "ICLR. arXiv:2301.02437.",
    ),
    call=call("x", "network", sigma=1, top=10),
    not_ordinary=dict.fromkeys(
        ("unequal spreads", "blocks"),
        "One image cannot tell a noisy or correlated patch from signal.",
    ),
    audits=audits.SALIENCY,
)
CLUSTER_MARKERS = Procedure(
    name="selective.cluster_markers",
    title="clustering and marker tests on thinned counts",
    purpose="Cluster a count matrix and find the features that really differ between clusters.",
    error_rate="FDR",
    kind="asymptotic",
    assumptions=(
        Assumption(
            "count_model",
            "Given a row's cluster and depth, its counts are independent, and near negative "
            "binomial or Poisson but for random dropout.",
        ),
        Assumption(
            "independent_rows",
            "The rows are independent, and each cluster has enough of them, and enough counts, for "
            "the dispersions to be close and the t tests to be accurate.",
        ),
        Assumption(
            "positive_dependence",
            f"{POSITIVE_DEPENDENCE} BH needs this; tests that share rows or depths meet it only "
            "approximately.",
        ),
    ),
    source="Neufeld et al. 2024; Benjamini and Heller 2008",
    references=(
        "Neufeld, Gao, Popp, Battle and Witten (2024). Inference after latent variable estimation "
        "for single-cell RNA sequencing data. Biostatistics 25, 270-287. arXiv:2207.00554.",
        "Benjamini and Heller (2008). Screening for partial conjunction hypotheses. Biometrics 64, "
        "1215-1222.",
    ),
    call=call("counts", n_clusters=2),
    rank="narrow",
    claim="discoveries",
    evidence="data",
    dependence="positive",
    audits=(
        Audit(
            "count_noise",
            n_reps=30,
            twin=Twin(
                factor=1,
                options={"size": float("inf")},
                reason=(
                    "Its tests are conservative where there are no clusters, so the twin thins "
                    "overdispersed counts as if they were Poisson."
                ),
            ),
        ),
        Audit("single_cells", {"dropout": 0.3}, n_reps=30, ordinary=("ties", "skew")),
        Audit(
            "single_cells", {"n": 600, "genes": 400, "dropout": 0.1}, {"n_clusters": 3}, n_reps=0
        ),
        Audit("single_cells", {"tails": 1.0}, n_reps=0, ordinary=("heavy tails",)),
        Audit("single_cells", {"n": 30}, n_reps=0, ordinary=("small n",)),
        Audit(
            "single_cells",
            {"n": 400, "genes": 200, "markers": 30, "share": 0.15},
            min_power=0.7,
            n_reps=0,
            ordinary=("unequal sizes", "unequal spreads"),
        ),
        Audit("count_noise", {"size": None}, n_reps=30),
        Audit("count_noise", {"depth": 0.4}, n_reps=0),
        Audit("count_clusters", min_power=0.8, n_reps=30),
        Audit("count_clusters", {"markers": 0}, n_reps=0),
        Audit("count_clusters", {"features": 5, "markers": 0, "depth": 0.5}, n_reps=60),
        Audit(
            "count_clusters",
            {"n": 400, "features": 8, "markers": 3, "fold": 6.0, "depth": 0.5},
            min_power=0.8,
            n_reps=30,
        ),
        Audit("count_clusters", {"n": 400, "features": 20, "markers": 9, "fold": 2.0}, n_reps=0),
        Audit("oversplit_counts", n_reps=60),
        Audit("count_noise", {}, {"size": float("inf")}, covered=False),
    ),
    not_ordinary={
        "blocks": "Features that vary together are structure, which is found as markers.",
        "nonlinearity": "It compares groups' means, and fits no curve.",
    },
)
