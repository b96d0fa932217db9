"""What columns mean: the usual names of each role, and the programs that depart from them."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from soric.core import standard_errors
from soric.tables.columns import FileScale, name_key

_VARIANT = "rsid snp id variant_id markername markerid snpid rs variant marker"
_SCORE = "score correct is_correct value acc accuracy exact_match"
_JUDGE = "judge judge_model judge_name grader rater evaluator annotator"
_ESTIMATE = "estimate beta effect log2FoldChange logFC coef coefficient slope"
_RATIO = "or hr rr odds_ratio hazard_ratio risk_ratio exp_coef"
_ARM = "arm variant variation group bucket variant_id variation_id"
# Each role's names, the most telling first. Letter case, spaces and punctuation do not count.
_USUAL = {
    "label": f"gene symbol gene_name names name term phenotype_id {_VARIANT} gene_id test_id "
    "feature hypothesis label index",
    "feature": "gene gene_id symbol gene_name feature rsid snp variant_id id",
    "test_id": "id test_id test name experiment hypothesis",
    "estimate": _ESTIMATE,
    "ratio": _RATIO,
    "estimate or ratio": f"{_ESTIMATE} {_RATIO}",
    "se": standard_errors.NAMES,
    "statistic": "statistic t z stat t_stat z_stat t_value z_value",
    "df": "df df.total dof",
    "e": "e_value e evalues e_val",
    "log_e": "log_e log_e_value ln_e",
    # Genomes. GENPOS is in base pairs only where there is no BP beside it.
    "variant": _VARIANT,
    "chromosome": "chromosome chrom chr chr_name hm_chrom chr_id seqnames",
    "position": "position base_pair_location bp pos bpos chr_position chr_pos hm_pos ps genpos",
    "start": "start chromstart",
    "end": "end chromend stop",
    "interval": "name gene gene_name symbol",
    "genetic": "chr chrom snp a1 allele1 nmiss obs_ct genpos",
    "effect allele": "effect_allele ea tested_allele coded_allele a1 allele1 alt",
    "other allele": "other_allele non_effect_allele nea oa omitted a2 allele0 allele2 ref",
    # Trials
    "response": "value y response outcome",
    "arm": "arm group treatment trt dose",
    "look": "look analysis interim stage",
    "information": "information information_fraction info fraction",
    # A/B tests
    "experiment": "experiment experiment_id experiment_name test test_id name",
    "experiment metric": "metric metric_id metric_name",
    "day": "day date look period week time timestamp time_since_start",
    "experiment arm": _ARM,
    "user's arm": f"{_ARM} treatment",
    "n": "n users trials visitors units exposures count total",
    "mean": "mean average avg",
    "variance": "variance var",
    "sd": "sd std stddev stdev",
    "successes": "successes conversions converted events clicks x purchases signups buyers",
    "control": "control ctrl baseline original a 0 c",
    "treated": "treatment treated variant test b 1 t",
    # Predictions and features. R and pandas have their own names for a column of row names.
    "truth": "y y_true truth actual observed target response outcome",
    "prediction": "prediction predicted pred y_pred yhat y_hat forecast",
    "lower": "lower_quantile lower",
    "upper": "upper_quantile upper",
    "error_scale": "error_scale scale sigma",
    "group": "group",
    "weights": "weight weights density_ratio",
    "time": "date time timestamp datetime ds day",
    "row name": "unnamed_0 index_level_0 id idx index row sample_id subject_id patient_id",
    "counter": "no obs sample subject",
    # Language models
    "model": "model model_name model_id system",
    "task": "task task_name benchmark dataset subject",
    "item": "item item_id doc_id question_id sample_id example_id instance_id problem_id "
    "prompt_id task_id qid id idx index question prompt",
    "epoch": "epoch repeat trial run seed",
    "cluster": "cluster cluster_id passage_id passage",
    "domain": "domain",
    "metric": "metric scorer",
    "filter": "filter",
    "score": _SCORE,
    "item trait": "difficulty level length tokens n_tokens latency seconds cost weight year",
    "mean score": f"{_SCORE} win_rate pass_rate mean average rating elo arena_score",
    "n_items": "n n_total n_items n_samples num_samples n_questions sample_size",
    "winner": "winner outcome vote preference result",
    "prompt": "cluster cluster_id prompt_id question_id prompt question item",
    "voter": "voter voter_id worker worker_id user user_id annotator judge",
    "judge": _JUDGE,
    "judge or model": f"{_JUDGE} model",
    "judge's score": f"{_SCORE} rating grade",
    "family": "family judge_family model_family provider vendor",
    "answer": "answer_id response_id question_id prompt_id question prompt answer",
    "confidence": "confidence score probability",
    "correct": "correct is_correct true is_true factual supported label",
    "text": "text completion response output generation answer",
    "example": "text example question prompt",
}
ROLES = {role: tuple(names.split()) for role, names in _USUAL.items()}
# The two models of a vote, and its outcome where that takes a column each.
SIDES = (
    *(("left", "right"), ("model_a", "model_b"), ("model_1", "model_2")),
    *(("model_x", "model_y"), ("system_a", "system_b"), ("winner", "loser")),
)
OUTCOMES = ("winner_model_a", "winner_model_b", "winner_tie")


def has_role(name: str, role: str) -> bool:
    """Whether a column's name is a usual one of this role."""
    return name_key(name) in map(name_key, ROLES[role])


@dataclass(frozen=True)
class Producer:
    """A program's table: how to know it, and what its columns mean.

    Attributes:
        marks: Columns that together identify it.
        p: Its columns of p-values. The first one present is taken.
        either: Columns of p-values between which the user must choose.
        scale: The scale of `p`, where its name would mislead. "either log10" goes by the sign.
        tested: A column, and its value in the rows that were tested.
        moderated: Whether the standard error is the estimate over the statistic.
        header: The names of its columns, if its files have none.
        first_row: What its rows then look like, with tabs between their cells.
        table: For a report, a pattern whose group is the table within it.
        note: What the user should know.
    """

    name: str
    marks: tuple[str, ...] = ()
    p: tuple[str, ...] = ()
    either: tuple[str, ...] = ()
    scale: FileScale | Literal["either log10"] | None = None
    tested: tuple[str, str] | None = None
    moderated: bool = False
    header: tuple[str, ...] = ()
    first_row: str = ""
    table: bytes = b""
    note: str = ""


_PEAK = ("chrom", "chromStart", "chromEnd", "name", "score", "strand", "signalValue")
_PEAK_ROW = r"[^\t]+\t\d+\t\d+\t[^\t]+\t\d+\t[-+.](?:\t[-+.\de]+){3}"

PRODUCERS = (
    # pval_nominal is the smallest of a gene's many, and no p-value for the gene.
    Producer("tensorQTL", ("pval_nominal", "pval_beta"), p=("pval_beta",)),
    Producer("tensorQTL", ("pval_nominal", "pval_perm"), p=("pval_perm",)),
    Producer("FastQTL", ("npval", "bpval"), p=("bpval",)),
    Producer("QTLtools", ("nom_pval", "adj_beta_pval"), p=("adj_beta_pval",)),
    # Here Sig. belongs to Levene's test of the variances.
    Producer("SPSS", ("Two-Sided p", "One-Sided p"), p=("Two-Sided p",)),
    Producer("SPSS", ("Sig.", "Sig. (2-tailed)"), p=("Sig. (2-tailed)",)),
    Producer("SAIGE", ("p.value", "p.value.NA"), p=("p.value",)),
    Producer("SAIGE", ("Pvalue", "Pvalue_Burden", "Pvalue_SKAT"), p=("Pvalue",)),
    Producer("BOLT-LMM", ("P_BOLT_LMM_INF",), p=("P_BOLT_LMM", "P_BOLT_LMM_INF")),
    Producer("METAL", ("MarkerName", "log(P)"), p=("log(P)",), scale="either log10"),
    Producer("Cuffdiff", ("test_id", "status", "p_value"), p=("p_value",), tested=("status", "OK")),
    Producer("ALDEx2", ("we.ep",), either=("we.ep", "wi.ep", "kw.ep", "glm.ep")),
    Producer("ALDEx2", ("kw.ep",), either=("kw.ep", "glm.ep")),
    Producer("limma", ("logFC", "t", "P.Value"), moderated=True),
    Producer(
        "PLINK",
        ("O(HET)", "E(HET)"),
        note="These p-values test Hardy-Weinberg equilibrium, not association.",
    ),
    Producer(
        "narrowPeak",
        ("signalValue", "pValue", "qValue"),
        p=("pValue",),
        scale="neglog10",
        header=(*_PEAK, "pValue", "qValue", "peak"),
        first_row=rf"{_PEAK_ROW}\t-?\d+",
    ),
    Producer("broadPeak", header=(*_PEAK, "pValue", "qValue"), first_row=_PEAK_ROW),
    Producer(
        "statsmodels",
        table=rb"\A\s*[^\n]* Results\s*\n(?:[^\n]*\n){1,30}?([^\n]*P>\|[tz]\|[^\n]*\n"
        rb"(?:(?!=====|Omnibus:|Notes:)[^\n]*\S[^\n]*(?:\n|\Z))+)",
    ),
)
# The labels that PLINK and REGENIE give to a variant's own effect, most usual first.
MAIN_EFFECTS = ("ADD", "ADD-CONDTL", "ADD-WGR-LR", "DOM", "REC", "HET")
# PLINK's --model and --hardy give each variant several tests, none of them the main one.
RIVAL_TESTS = ("ALLELIC", "UNAFF")
_ANY = Producer("")


def producer_of(names: Iterable[str]) -> Producer:
    """The program that writes these columns; one with no rules if none is known."""
    keys = set(map(name_key, names))
    known = (each for each in PRODUCERS if each.marks)
    return next((each for each in known if keys.issuperset(map(name_key, each.marks))), _ANY)
