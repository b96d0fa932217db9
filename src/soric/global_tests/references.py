"""The sources of the global tests, in full."""

_SIMES = (
    "Simes (1986). An improved Bonferroni procedure for multiple tests of significance. "
    "Biometrika 73, 751-754. doi:10.1093/biomet/73.3.751."
)
REFERENCES: dict[str, tuple[str, ...]] = {
    "bonferroni": (
        "Bonferroni (1936). Teoria statistica delle classi e calcolo delle probabilità. "
        "Pubblicazioni del R. Istituto Superiore di Scienze Economiche e Commerciali di Firenze"
        " 8, 3-62.",
    ),
    "maximum": (
        "Bonferroni (1936). Teoria statistica delle classi e calcolo delle probabilità. "
        "Pubblicazioni del R. Istituto Superiore di Scienze Economiche e Commerciali di Firenze"
        " 8, 3-62.",
    ),
    "tippett": ("Tippett (1931). The Methods of Statistics. Williams and Norgate.",),
    "simes": (_SIMES,),
    "fisher": (
        "Fisher (1932). Statistical Methods for Research Workers, 4th edition. Oliver and Boyd.",
    ),
    "pearson": (
        "Pearson (1933). On a method of determining whether a sample of size n supposed to have"
        " been drawn from a parent population having a known probability integral has probably "
        "been drawn at random. Biometrika 25, 379-410.",
    ),
    "stouffer": (
        "Stouffer, Suchman, DeVinney, Star and Williams (1949). The American Soldier: "
        "Adjustment During Army Life. Princeton University Press.",
    ),
    "cauchy": (
        "Liu and Xie (2020). Cauchy combination test: a powerful test with analytic p-value "
        "calculation under arbitrary dependency structures. JASA 115, 393-402.",
        _SIMES,
    ),
    "harmonic_mean": (
        "Wilson (2019). The harmonic mean p-value for combining dependent tests. PNAS 116, "
        "1195-1200.",
        _SIMES,
    ),
    "merge": (
        "Vovk and Wang (2020). Combining p-values via averaging. Biometrika 107, 791-808.",
        "Hommel (1983). Tests of the overall hypothesis for arbitrary dependence structures. "
        "Biometrical Journal 25, 423-430.",
    ),
    "brown": (
        "Brown (1975). A method for combining non-independent, one-sided tests of significance."
        " Biometrics 31, 987-992.",
    ),
    "calibrate": (
        "Dwass (1957). Modified randomization tests for nonparametric hypotheses. Annals of "
        "Mathematical Statistics 28, 181-187.",
    ),
    "ks": (
        "Birnbaum and Tingey (1951). One-sided confidence contours for probability distribution"
        " functions. Annals of Mathematical Statistics 22, 592-596.",
    ),
    "cramer_von_mises": (
        "Csörgő and Faraway (1996). The exact and asymptotic distributions of Cramér-von Mises "
        "statistics. JRSS B 58, 221-234.",
    ),
    "anderson_darling": (
        "Anderson and Darling (1952). Asymptotic theory of certain goodness of fit criteria "
        "based on stochastic processes. Annals of Mathematical Statistics 23, 193-212.",
        "Marsaglia and Marsaglia (2004). Evaluating the Anderson-Darling distribution. Journal "
        "of Statistical Software 9(2).",
    ),
    "higher_criticism": (
        "Donoho and Jin (2004). Higher criticism for detecting sparse heterogeneous mixtures. "
        "Annals of Statistics 32, 962-994. doi:10.1214/009053604000000265.",
    ),
    "berk_jones": (
        "Berk and Jones (1979). Goodness-of-fit test statistics that dominate the Kolmogorov "
        "statistics. Zeitschrift für Wahrscheinlichkeitstheorie und Verwandte Gebiete 47, "
        "47-59. doi:10.1007/BF00533250.",
    ),
    "average_likelihood_ratio": (
        "Walther (2013). The average likelihood ratio for large-scale multiple testing and "
        "detecting sparse mixtures. IMS Collections 9, 317-326.",
    ),
    "l2": (
        "Pearson (1900). On the criterion that a given system of deviations from the probable "
        "in the case of a correlated system of variables is such that it can be reasonably "
        "supposed to have arisen from random sampling. Philosophical Magazine 50, 157-175.",
    ),
    "precision_maximum": (
        "Cai, Liu and Xia (2014). Two-sample test of high dimensional means under dependence. "
        "JRSS B 76, 349-372. doi:10.1111/rssb.12034.",
    ),
    "innovated_hc": (
        "Hall and Jin (2010). Innovated higher criticism for detecting sparse signals in "
        "correlated noise. Annals of Statistics 38, 1686-1732. doi:10.1214/09-AOS764.",
    ),
}
