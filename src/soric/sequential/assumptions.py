"""What the guarantees of the sequential procedures need."""

from soric.core.statements import Assumption

ARRIVAL = Assumption(
    "arrival", "Observations enter in an order, and in batches, chosen without seeing their values."
)
KNOWN_SIGMA = Assumption(
    "known_sigma",
    "Observations are independent and normal (or sub-Gaussian) with the stated sigma.",
)
NORMAL_DATA = Assumption(
    "normal_data", "Observations are independent and normal, with one unknown variance."
)
THIRD_MOMENT = Assumption(
    "third_moment",
    "Observations are independent, with one law in each arm and a finite third moment. The mean "
    "does not rest on huge values too rare to have been seen yet; if it may, give BoundedMean "
    "their bounds. For normal data with one variance the level holds at every sample size.",
)
SEEN_BURSTS = Assumption(
    "seen_bursts",
    "Counts that vary more than Poisson's are allowed for approximately, as far as the blocks show "
    "it. Bursts yet to be seen are at most five times the usual rate, and fill a tenth of the "
    "blocks or more; unseen lulls fill a quarter. For rarer ones, give BoundedMean their bounds.",
)
BOUNDED_DATA = Assumption(
    "bounded_data",
    "Each observation lies within the bounds and, given the past, has the same mean.",
)
BOUNDED_ARMS = Assumption(
    "bounded_arms",
    "Observations are independent and lie within the bounds, and the arms' means always differ "
    "by the same amount.",
)
BOUNDED_BLOCKS = Assumption(
    "bounded_blocks",
    "Observations are independent and lie within the bounds, and within a block each arm has one "
    "mean. The means may drift between blocks, but their difference does not.",
)
RATES = Assumption(
    "rates",
    "Outcomes are independent, each unit is counted once, and within a block each arm has one "
    "rate. The rates may drift between blocks, but their difference does not.",
)
ALLOCATION = Assumption(
    "allocation",
    "Which arm an observation joins depends neither on its outcome nor on others in its block: "
    "adaptive allocation may use finished blocks only.",
)
FIXED_SIZES = Assumption("fixed_sizes", "The arms' lengths were set without regard to the data.")
TWO_NORMAL = Assumption(
    "two_normal",
    "The arms are normal with one variance and constant means, and their sizes were set without "
    "regard to the data.",
)
STOP_ON_ANYTHING = Assumption("stop_on_anything", "Stopping may depend on anything seen so far.")
STOP_ON_DIFFERENCE = Assumption(
    "stop_on_difference",
    "Stopping a two-sample GaussianMean may depend on the arms' difference, not on their level, "
    "unless the arms grow in a constant ratio.",
)
STOP_ON_T = Assumption(
    "stop_on_t",
    "Stopping a TTest may depend on its t statistics and e-values and on independent "
    "experiments, not on its raw mean, spread or interval, nor on experiments that share its data.",
)
MONITORING = (
    Assumption(
        "shared_past",
        "An experiment's new data meet its assumptions given the past of all experiments: they "
        "may share users at one look, but none sees another's later data early.",
    ),
    Assumption(
        "all_experiments",
        "The experiments were chosen without regard to their results, and none is left out.",
    ),
    Assumption(
        "fdr_at_stopping",
        "The FDR is that of the list at the moment of stopping, not of all lists seen before.",
    ),
)
