"""Catalog entries of watermarks, contamination and factuality."""

from soric.core.calls import Given, call
from soric.core.catalog import Audit, Procedure, Twin
from soric.core.statements import Assumption

MANY_SHARDS = Assumption("many_shards", "There are many shards.")
_KUDITIPUDI = (
    "Kuditipudi, Thickstun, Hashimoto and Liang (2024). Robust distortion-free watermarks for "
    "language models. Transactions on Machine Learning Research."
)
_KIRCHENBAUER = (
    "Kirchenbauer, Geiping, Wen, Katz, Miers and Goldstein (2023). A watermark for large language "
    "models. ICML, PMLR 202, 17061-17084."
)
_UNMARKED = (
    Assumption(
        "independent_of_secret",
        "An unmarked text was written without the secret and without seeing text marked with it.",
    ),
    Assumption(
        "pseudorandom_draws", "The keyed draws cannot be told from independent random numbers."
    ),
)
EXCHANGEABLE_ANSWERS = Assumption(
    "exchangeable_answers",
    "New answers are exchangeable with the calibration answers: like prompts, one model, one "
    "way of scoring.",
)
_LIKE_ANSWERS = (
    EXCHANGEABLE_ANSWERS,
    Assumption(
        "average_over_answers",
        "The guarantee is an average over answers, and truth means what the labels meant.",
    ),
)

_NO_MODEL = "No regression is fitted."
DETECT = Procedure(
    name="llm.watermark.detect",
    title="a keyed test for a watermark",
    purpose="Test whether a text was generated with a secret.",
    error_rate="type I error",
    assumptions=_UNMARKED,
    source="Aaronson 2022; Kirchenbauer et al. 2023; Kuditipudi et al. 2024",
    references=(
        _KIRCHENBAUER,
        _KUDITIPUDI,
    ),
    call=call("text", "mark", tokenizer=Given("tokenizer")),
    claim="test",
    evidence="text",
    dependence="any",
    rank="usual",
    audits=(
        Audit("repeated_sentence", twin=Twin()),
        Audit("repeated_sentence", {"scheme": "inverse"}),
        Audit("repeated_sentence", {"texts": 5}, n_reps=100),
        Audit("repeated_sentence", {"scheme": "green"}),
        Audit("repeated_sentence", {"repeats": 3}, {"method": "keys", "n_draws": 19}, n_reps=100),
        Audit("marked_text", min_power=0.9, n_reps=30),
        Audit("marked_text", {"scheme": "inverse"}, min_power=0.7, n_reps=30),
        Audit("marked_text", {"scheme": "green"}, min_power=0.7, n_reps=30),
    ),
)
SCAN = Procedure(
    name="llm.watermark.scan",
    title="a scan for a watermarked passage, calibrated on its maximum",
    purpose="Find a marked passage inside a longer, edited text.",
    error_rate="type I error",
    assumptions=_UNMARKED,
    source="Kuditipudi et al. 2024; Kirchenbauer et al. 2024",
    references=(
        _KUDITIPUDI,
        "Kirchenbauer et al. (2024). On the reliability of watermarks for large language models. "
        "ICLR.",
    ),
    call=call("text", "mark", tokenizer=Given("tokenizer")),
    claim="test",
    evidence="text",
    dependence="any",
    audits=(
        Audit(
            "repeated_sentence",
            {"length": 150, "repeats": 2},
            {"n_draws": 99},
            n_reps=200,
            twin=Twin(),
        ),
        Audit("repeated_sentence", {"length": 150, "scheme": "green"}, {"n_draws": 99}, n_reps=100),
        Audit("marked_text", {"padding": 300}, {"n_draws": 99}, min_power=0.8, n_reps=30),
    ),
)
ALIGN = Procedure(
    name="llm.watermark.align",
    title="an edit-distance test for a position-keyed watermark",
    purpose="Test a heavily edited text for a watermark keyed by position.",
    error_rate="type I error",
    assumptions=_UNMARKED,
    source="Kuditipudi et al. 2024; Smith and Waterman 1981",
    references=(
        _KUDITIPUDI,
        "Smith and Waterman (1981). Identification of common molecular subsequences. Journal of "
        "Molecular Biology 147, 195-197.",
    ),
    call=DETECT.call,
    claim="test",
    evidence="text",
    dependence="any",
    audits=(
        Audit("position_keyed_text", {}, {"n_draws": 39}, n_reps=200, twin=Twin()),
        Audit(
            "position_keyed_text",
            {"edited": 0.4, "key_length": 64},
            {"n_draws": 39},
            min_power=0.8,
            n_reps=30,
        ),
    ),
)
DETECT_OBLIVIOUS = Procedure(
    name="llm.watermark.detect_oblivious",
    title="verifiable oblivious watermark detection",
    purpose="Test for a provider's watermark without showing it the text.",
    error_rate="type I error",
    assumptions=(
        *_UNMARKED,
        Assumption(
            "key_fixed_first",
            "The public key was chosen without knowledge of the text, and an unmarked text was "
            "written without the provider's replies.",
        ),
    ),
    source="Luan et al. 2026; RFC 9497",
    references=(
        "Luan et al. (2026). VOW: verifiable and oblivious watermark detection for large language "
        "models. arXiv:2604.27666.",
        "Davidson, Faz-Hernandez, Sullivan and Wood (2023). Oblivious pseudorandom functions "
        "(OPRFs) using prime-order groups. RFC 9497.",
    ),
    call=call("text", "provider", "public_key", tokenizer=Given("tokenizer")),
    claim="test",
    evidence="text",
    dependence="any",
    rank="narrow",
    audits=(
        Audit("oblivious_provider", {"length": 10}, n_reps=100, twin=Twin()),
        Audit("oblivious_provider", {"length": 30, "marked": True}, min_power=0.7, n_reps=15),
    ),
)
RADIOACTIVITY = Procedure(
    name="llm.watermark.contamination",
    title="the radioactivity test on a watermarked benchmark",
    purpose="Test whether a model was trained on a benchmark that was watermarked before release.",
    error_rate="type I error",
    kind="asymptotic",
    assumptions=(
        Assumption(
            "model_independent_of_secret",
            "An uncontaminated model met no text marked with the secret, and each prediction "
            "uses only the tokens before it.",
        ),
        Assumption(
            "examples_as_generated",
            "The examples have the tokens that were generated, from unmarked prompts, and were "
            "not chosen or ordered by their marked wording.",
        ),
        Assumption("many_contexts", "The benchmark has many distinct contexts."),
        _UNMARKED[1],
    ),
    source="Sander et al. 2024, 2025",
    references=(
        "Sander, Fernandez, Durmus, Douze and Furon (2024). Watermarking makes language models "
        "radioactive. NeurIPS. arXiv:2402.14904.",
        "Sander, Fernandez, Mahloujifar, Durmus and Guo (2025). Detecting benchmark contamination "
        "through watermarking. arXiv:2502.17259.",
    ),
    call=call("examples", "model", "mark"),
    claim="test",
    evidence="text",
    dependence="any",
    rank="narrow",
    audits=(
        Audit("marked_benchmark", n_reps=60),
        Audit("marked_benchmark", {"scheme": "exponential", "examples": 2}, n_reps=0, twin=Twin()),
        Audit("marked_benchmark", {"trained": True}, min_power=0.8, n_reps=20),
    ),
)
_TOPICS = {"topics": 12, "labelled": False}
_QUICK = {"n_permutations": 199, "n_shuffles": 9}
EXCHANGEABLE_ORDER = Assumption(
    "exchangeable_order",
    "The published order is as likely as any shuffle of it (within strata, where given).",
)
REVERSIBLE_ORDER = Assumption(
    "reversible_order",
    "Each shard is as likely as its reverse, independently of the others: the examples are not "
    "sorted, and none follows on from the one before.",
)
CONTAMINATION = Procedure(
    name="llm.contamination",
    title="the sharded canonical-order test",
    purpose="Test whether a model was trained on a benchmark.",
    error_rate="type I error",
    assumptions=(
        EXCHANGEABLE_ORDER,
        Assumption(
            "independent_of_order", "An uncontaminated model was made independently of that order."
        ),
    ),
    source="Oren et al. 2024",
    references=(
        "Oren, Meister, Chatterji, Ladhak and Hashimoto (2024). Proving test set contamination in "
        "black box language models. ICLR.",
    ),
    call=call("examples", "'distilbert/distilgpt2'"),
    passes={"groups": {"strata": Given("groups")}},
    claim="test",
    evidence="text",
    dependence="exchangeable",
    accepts=("groups",),
    audits=(
        Audit("ordered_benchmark", {}, _QUICK, n_reps=200),
        Audit("ordered_benchmark", {"examples": 30}, _QUICK, n_reps=0, twin=Twin()),
        Audit("ordered_benchmark", {"memory": 0.7}, _QUICK, min_power=0.8, n_reps=50),
        Audit("ordered_benchmark", {"topics": 12}, _QUICK, n_reps=100),
        Audit("ordered_benchmark", _TOPICS, _QUICK, n_reps=0, ordinary=("blocks",)),
        Audit("ordered_benchmark", _TOPICS, _QUICK | {"reverse": False}, covered=False),
        Audit("worded_benchmark", {}, _QUICK, n_reps=30, ordinary=("blocks", "unequal sizes")),
        Audit("worded_benchmark", {"topical": 0.1}, _QUICK, n_reps=0, ordinary=("blocks",)),
        Audit("worded_benchmark", {"examples": 20}, _QUICK, n_reps=0, ordinary=("small n",)),
        Audit("worded_benchmark", {"memory": 8.0}, _QUICK, min_power=0.7, n_reps=0),
    ),
)
CONTAMINATION_FROM_SCORES = Procedure(
    name="llm.contamination_from_scores",
    title=CONTAMINATION.title,
    purpose="The contamination test from log-likelihoods computed elsewhere.",
    error_rate=CONTAMINATION.error_rate,
    assumptions=CONTAMINATION.assumptions,
    source=CONTAMINATION.source,
    references=CONTAMINATION.references,
    call=call("published", "shuffled"),
    rank="narrow",
    claim="test",
    evidence="scores",
    dependence="exchangeable",
    audits=(
        Audit("skewed_shards", {}, {"n_permutations": 199}, twin=Twin()),
        Audit(
            "skewed_shards",
            {"shards": 4, "rough": True},
            {"n_permutations": 199},
            n_reps=100,
            ordinary=("skew", "heavy tails", "unequal spreads", "ties", "small n"),
        ),
        Audit("skewed_shards", {"gain": 1.0}, {"n_permutations": 199}, min_power=0.8, n_reps=100),
        Audit("skewed_shards", {}, {"method": "t"}, covered=False),
    ),
    not_ordinary={
        "unequal sizes": "Every shard has the same number of shuffles.",
        "blocks": "Shuffles are drawn independently in each shard.",
        "nonlinearity": _NO_MODEL,
    },
)
_BY_TOPIC = {"answers": 200, "growth": 0.0, "topics": 5}
FACTUALITY = Procedure(
    name="llm.factuality.calibrate",
    title="conformal factuality",
    purpose="Drop doubtful claims so that most answers contain nothing false.",
    error_rate="coverage",
    assumptions=_LIKE_ANSWERS,
    source="Mohri and Hashimoto 2024",
    references=(
        "Mohri and Hashimoto (2024). Language models with conformal factuality guarantees. ICML, "
        "PMLR 235, 36029-36047.",
    ),
    call=call("confidence", "correct").then("filter", "new_confidence"),
    claim="prediction",
    evidence="scores",
    dependence="exchangeable",
    audits=(
        Audit(
            "rated_claims",
            min_power=0.4,
            n_reps=200,
            ordinary=("blocks", "nonlinearity"),
            twin=Twin(),
        ),
        Audit("rated_claims", {"levels": 6}, min_power=0.2, n_reps=200, ordinary=("ties",)),
        Audit("rated_claims", {"answers": 9}, n_reps=200, ordinary=("small n",)),
        Audit(
            "rated_claims",
            {"rough": True},
            n_reps=100,
            ordinary=("skew", "heavy tails", "unequal spreads", "unequal sizes"),
        ),
        Audit("logged_claims", min_power=0.1, n_reps=0, ordinary=("blocks",)),
        Audit("logged_claims", {"answers": 200, "dated": True}, n_reps=0, ordinary=("blocks",)),
        Audit("logged_claims", _BY_TOPIC, min_power=0.2, n_reps=0, ordinary=("blocks",)),
        Audit("logged_claims", {}, {"robust": False}, covered=False),
        Audit("rated_claims", {"drift": 1.0}, covered=False),
    ),
)
_WORSENING = {"answers": 500, "levels": 100, "relapse": 0.0, "growth": 0.7}
BACKOFF = Procedure(
    name="llm.factuality.calibrate_backoff",
    title="conformal factuality over a back-off family",
    purpose="Choose how cautious a version of each answer to give.",
    error_rate="coverage",
    assumptions=_LIKE_ANSWERS,
    source=FACTUALITY.source,
    references=FACTUALITY.references,
    call=call("safe").then("choose", "versions"),
    claim="prediction",
    evidence="scores",
    dependence="exchangeable",
    audits=(
        Audit("backed_off_answers", min_power=0.8, ordinary=("ties", "nonlinearity")),
        Audit("backed_off_answers", {"answers": 9}, n_reps=100, ordinary=("small n",)),
        Audit("backed_off_answers", _WORSENING, min_power=0.8, n_reps=0, ordinary=("blocks",)),
        Audit("backed_off_answers", _WORSENING, {"robust": False}, covered=False),
        Audit(
            "backed_off_answers",
            {"answers": 19, "levels": 100, "relapse": 0.0},
            n_reps=0,
            twin=Twin(),
        ),
    ),
    not_ordinary=dict.fromkeys(
        ("skew", "heavy tails", "unequal spreads", "unequal sizes"),
        "Each answer is one row of true and false.",
    ),
)
