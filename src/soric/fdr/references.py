"""The papers behind this family's procedures."""

BH = (
    "Benjamini and Hochberg (1995). Controlling the false discovery rate: a practical and "
    "powerful approach to multiple testing. JRSS B 57, 289-300."
)
BY = (
    "Benjamini and Yekutieli (2001). The control of the false discovery rate in multiple "
    "testing under dependency. Annals of Statistics 29, 1165-1188."
)
RESHAPING = (
    "Blanchard and Roquain (2008). Two simple sufficient conditions for FDR control. "
    "Electronic Journal of Statistics 2, 963-992."
)
BKY = (
    "Benjamini, Krieger and Yekutieli (2006). Adaptive linear step-up procedures that "
    "control the false discovery rate. Biometrika 93, 491-507. doi:10.1093/biomet/93.3.491."
)
STOREY = (
    "Storey, Taylor and Siegmund (2004). Strong control, conservative point estimation and "
    "simultaneous conservative consistency of false discovery rates. JRSS B 66, 187-205. "
    "doi:10.1111/j.1467-9868.2004.00439.x."
)
QVALUE = (
    "Storey and Tibshirani (2003). Statistical significance for genomewide studies. PNAS "
    "100, 9440-9445."
)
PFDR = "Storey (2002). A direct approach to false discovery rates. JRSS B 64, 479-498."
MIRROR = (
    "Barber and Candès (2015). Controlling the false discovery rate via knockoffs. Annals "
    "of Statistics 43, 2055-2085."
)
EMPIRICAL_NULL = (
    "Efron (2004). Large-scale simultaneous hypothesis testing: the choice of a null "
    "hypothesis. JASA 99, 96-104. doi:10.1198/016214504000000089."
)
LARGE_SCALE = "Efron (2010). Large-Scale Inference. Cambridge University Press."
SUN_CAI = (
    "Sun and Cai (2007). Oracle and adaptive compound decision rules for false discovery "
    "rate control. JASA 102, 901-912."
)
FDR_REGRESSION = (
    "Scott, Kelly, Smith, Zhou and Kass (2015). False discovery rate regression. JASA 110, 459-471."
)
IHW = (
    "Ignatiadis, Klaus, Zaugg and Huber (2016). Data-driven hypothesis weighting increases "
    "detection power in genome-scale multiple testing. Nature Methods 13, 577-580. "
    "doi:10.1038/nmeth.3885."
)
CROSS_WEIGHTING = (
    "Ignatiadis and Huber (2021). Covariate powered cross-weighted multiple testing. JRSS B"
    " 83, 720-751."
)
ADAPT = (
    "Lei and Fithian (2018). AdaPT: an interactive procedure for multiple testing with side"
    " information. JRSS B 80, 649-679. doi:10.1111/rssb.12274."
)
MASKING = (
    "Chao and Fithian (2021). AdaPT-GMM: powerful and robust covariate-assisted multiple testing."
)
DBH = (
    "Fithian and Lei (2022). Conditional calibration for false discovery rate control under"
    " dependence. Annals of Statistics 50, 3091-3118. doi:10.1214/21-AOS2137."
)
DISCRETE = (
    "Döhler, Durand and Roquain (2018). New FDR bounds for discrete and heterogeneous "
    "tests. Electronic Journal of Statistics 12, 1867-1900."
)
DISCRETE_BY = (
    "Döhler (2018). A discrete modification of the Benjamini-Yekutieli procedure. "
    "Econometrics and Statistics 5, 137-147."
)


PRIVATE = (
    "Dwork, Su and Zhang (2021). Differentially private false discovery rate control. "
    "Journal of Privacy and Confidentiality 11. arXiv:1807.04209."
)
HIDDEN_MARKOV = (
    "Sun and Cai (2009). Large-scale multiple testing under dependence. JRSS B 71, 393-424."
)
LEVEL_LAMBDA = (
    "Blanchard and Roquain (2009). Adaptive false discovery rate control under independence and "
    "dependence. Journal of Machine Learning Research 10, 2837-2871."
)
