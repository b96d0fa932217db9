"""The limits that docs/formats.md states are those of the code."""

import re
from pkgutil import resolve_name

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import Ridge

import soric
import soric.tables
from soric import conformal, fdr, fwer, global_tests, knockoffs, llm, selective, structured
from tests.support import EXAMPLES, ROOT

PAGE = (ROOT / "docs" / "formats.md").read_text(encoding="utf-8")
NUMBER = r"(\d[\d,]*(?:\.\d+)?)(?: x (?=10\^))?(?:(10)?\^(\d+))?( million| MiB)?"
UNITS = {"": 1, " million": 10**6, " MiB": 2**20}
P, Z = np.linspace(0.01, 0.99, 12), np.linspace(-2, 2, 12)
X = np.random.default_rng(0).standard_normal((12, 3))
GOLUB = EXAMPLES / "golub.csv"
MARK = llm.watermark.Watermark("ab" * 32)


def numbers(text):
    """The numbers in a cell, written as 20,000, 1.2 million, 64 MiB, 2^28 or 2 x 10^8."""
    for lead, ten, power, unit in re.findall(NUMBER, text):
        value = float(lead.replace(",", ""))
        if power:
            value = value * 10 ** int(power) if ten else value ** int(power)
        yield round(value * UNITS[unit])


def stated():
    area = ""
    for line in PAGE.partition("## Limits")[2].splitlines():
        if line.startswith("| ") and not line.startswith("| Area"):
            first, what, most = (cell.strip() for cell in line[1:-1].split("|"))
            area = re.sub(r"\(.*|[][`]", "", first) or area
            yield f"{area}: {what}", list(numbers(most))


def ring(size):
    return fwer.Graph(np.full(size, 1 / size), np.roll(np.eye(size), 1, axis=1))


def wide(columns):
    return np.random.default_rng(0).standard_normal((12, columns))


# For each row, in order: a call that must refuse one more than the number, and say the number.
# Where such input is costly to make, or is not refused, the name of the constant instead.
CHECKS = [
    ("Tables: Columns", "tables.layout:MAX_COLUMNS"),
    ("Tables: Unpacked", "tables.source:ALWAYS_UNPACKED_BYTES", "tables.source:MAX_EXPANSION"),
    ("Tables: A sheet that is read", "tables.workbook:MAX_CELLS"),
    (
        "Tables: A sheet that is written",
        lambda n: soric.tables.write_frame(pl.DataFrame(np.zeros((n, 1))), "long.xlsx"),
        lambda n: soric.tables.write_frame(pl.DataFrame(np.zeros((1, n))), "wide.xlsx"),
        lambda n: soric.tables.write_frame(pl.DataFrame({"cell": ["x" * n]}), "cell.xlsx"),
    ),
    ("Large data: A line", "tables.source:MAX_LINE_BYTES"),
    ("Large data: `block_rows`", lambda n: soric.partitioned.adjust(GOLUB, block_rows=n)),
    (
        "Reports: What is shown",
        "core.display:REPORT_ROWS",
        *(f"report.page:_{name}" for name in ("MOST_COLUMNS", "LONGEST_CELL", "MOST_NOTES")),
    ),
    ("Reports: Files", "report.provenance:_MOST_FILES"),
    ("Any family: `m`", lambda n: soric.adjust(P, m=n)),
    ("fdr: Tests for `dbh`", lambda n: fdr.dbh(np.zeros(n), np.broadcast_to(1.0, (n, n)))),
    ("fdr: `m`", "fdr.reshaped:_LONGEST_SHAPE"),
    ("fdr: Covariates", lambda n: fdr.adapt(P, wide(n))),
    ("fdr: Categories", "fdr.covariates:MOST_CATEGORIES"),
    ("fdr: `ihw`", lambda n: fdr.ihw(P, Z, n_strata=n), lambda n: fdr.ihw(P, Z, folds=n)),
    (
        "fdr: `n_fits`",
        [lambda n: fdr.adapt(P, Z, n_fits=n), "fdr.null_fraction:_LONGEST_GRID"],
    ),
    ("fdr: `df`", lambda n: fdr.local_fdr(np.linspace(-3, 3, 500), df=n)),
    ("fwer: Hypotheses in a graph", ring),
    (
        "fwer: For its intersections",
        [
            lambda n: ring(n).test(np.full(n, 0.5), tests="simes"),
            lambda n: ring(n).power(np.full(n, 0.8)),
        ],
    ),
    (
        "fwer: For parametric",
        [
            lambda n: ring(n).test(np.full(n, 0.5), tests="parametric", corr=np.eye(n)),
            lambda n: ring(n).power(np.full(n, 0.8), tests="simes"),
        ],
    ),
    ("fwer: Hypotheses in `gatekeeping`", lambda n: fwer.gatekeeping(np.ones(n), np.ones(n))),
    ("fwer: Comparisons", lambda n: fwer.contrasts(np.ones(n), np.ones(n))),
    ("fwer: Looks", lambda n: ring(2).test_sequential([[1], [1]], information=n, alpha=0.025)),
    ("fwer: For a drawing", lambda n: ring(n).plot()),
    (
        "fwer: Hypotheses in `closed_test`",
        lambda n: fwer.closed_test(np.full(n, 0.5), local="fisher"),
        lambda n: fwer.closed_test(np.full(n, 0.5), local=min),
    ),
    ("fwer: Simulated trials", lambda n: ring(2).power([0.8, 0.8], n_draws=n)),
    (
        "fwer: Permutations",
        [
            lambda n: fwer.westfall_young(X, Z > 0, n_permutations=n),
            "fwer.permutation:MOST_HELD_LABELS",
        ],
    ),
    ("plans: Characters", "plans.reading:MOST_CHARACTERS", "fwer.success:_LONGEST"),
    ("global_tests: Ranks for", "global_tests.ecdf:MOST_EXACT_RANKS"),
    ("global_tests: Ranks simulated", "global_tests.driver:MOST_SIMULATED_RANKS"),
    ("global_tests: Absent", lambda n: global_tests.ks(P, m=len(P) + n)),
    ("global_tests: `n_draws`", lambda n: global_tests.fisher(P, n_draws=n)),
    ("structured: Layers", lambda n: structured.p_filter(P, [Z > 0] * n)),
    ("structured: Tables", "cli.commands.replicate:_MOST_STUDIES"),
    ("evalues: Tests", lambda n: soric.evalues.closed_ebh(np.ones(n))),
    ("sequential: A sample-size", "sequential.planning:_LONGEST", "sequential.planning:_MOST_RUNS"),
    ("experiments: Series", "core.monitoring:MOST_CELLS"),
    ("experiments: Covariates", "experiments.units:MOST_COVARIATES"),
    ("experiments: Looks", "experiments.process:MOST_LOOKS"),
    ("ledger: Characters", "ledger.records:_LONGEST_NAME"),
    ("features: Classes", "features.responses:MOST_CLASSES"),
    ("knockoffs: One block", "knockoffs.ghost:MOST_IN_BLOCK"),
    ("knockoffs: `n_copies`", lambda n: knockoffs.select(X, Z, n_copies=n)),
    ("knockoffs: Features", "knockoffs.cholesky:MOST_FEATURES"),
    ("knockoffs: Values", "knockoffs.discrete:MOST_VALUES"),
    ("knockoffs: Cells", "knockoffs.scip:MOST_CELLS"),
    ("knockoffs: Columns", lambda n: knockoffs.diagnose(*[np.tile(wide(n), (4, 1))] * 2)),
    (
        "knockoffs: `n_draws`",
        lambda n: knockoffs.select(X, Z, n_draws=n),
        lambda n: knockoffs.crt(X, Z, n_draws=n),
    ),
    ("conformal: Points", "conformal.full:_MOST_GRID_POINTS"),
    (
        "conformal: `n_resamples`",
        lambda n: conformal.JackknifeAfterBootstrap(Ridge(), n_resamples=n).fit(X, Z),
    ),
    (
        "conformal: `delay`",
        lambda n: conformal.adaptive(Z, Z, delay=n),
        "conformal.time_series:_MOST_HORIZONS",
    ),
    ("conformal: `n_test`", lambda n: conformal.coverage_spread(100, n_test=n)),
    ("debiased: `n_draws`", lambda n: soric.debiased.step_down(X, Z, n_draws=n)),
    (
        "selective: Rows",
        lambda n: selective.clusters(np.arange(2.0 * n).reshape(n, 2), n_clusters=2, sigma=1),
    ),
    (
        "selective: Contrasts",
        "selective.simultaneous:MOST_CONTRASTS",
        "selective.simultaneous:_MOST_WORK",
    ),
    ("selective: Folds", "selective.thinning:_MOST_FOLDS"),
    (
        "selective: `n_draws`",
        [
            lambda n: selective.posi(X, Z, [0], n_draws=n),
            lambda n: selective.change_points(Z, n_changes=1, n_draws=n),
        ],
    ),
    ("llm: Comparisons", "llm.comparison:MOST_CELLS"),
    ("llm: Pairs", "llm.paired:_MOST_ENTRIES"),
    (
        "llm: Resamples",
        [
            lambda n: llm.compare(X, n_draws=n),
            lambda n: llm.contamination_from_scores(Z, X, n_permutations=n),
            lambda n: llm.watermark.detect(list(range(30)), MARK, method="keys", n_draws=n),
        ],
    ),
    ("llm: `n_shuffles`", "llm.canonical_order:_MOST_SHUFFLES"),
    ("llm: A watermark's", lambda n: llm.watermark.Watermark("ab" * 32, context=n)),
    ("llm: `key_length`", lambda n: llm.watermark.PositionKeyed("ab" * 32, key_length=n)),
    ("llm: Tokens of a text", "llm.watermark.position_keyed:_MOST_PAIRS"),
    ("llm: `vocab_size`", lambda n: llm.watermark.TransformersGreenList(n, hashing_key=1)),
    (
        "genomics: Coefficients",
        lambda n: soric.genomics.differential_expression([[0.5] * 2 * n], [*range(n)] * 2),
    ),
    (
        "genomics: Positions",
        [
            lambda n: soric.genomics.gwas([0.1], [1], [5], window=n),
            lambda n: soric.genomics.gwas([0.1], [1], [5], flank=n),
        ],
    ),
    ("audit: `n_reps`", lambda n: soric.audit.simulate("bh", n_reps=n)),
]


def test_every_stated_limit_has_a_check():
    rows = [row for row, _ in stated()]
    assert len(rows) == len(CHECKS)
    assert all(sum(row.startswith(start) for start, *_ in CHECKS) == 1 for row in rows)


@pytest.mark.parametrize("row", CHECKS, ids=lambda row: row[0])
def test_the_code_has_the_stated_limit(row, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    start, *checks = row
    (limits,) = (limits for name, limits in stated() if name.startswith(start))
    for limit, ways in zip(limits, checks, strict=True):
        for way in ways if isinstance(ways, list) else [ways]:
            if isinstance(way, str):
                assert resolve_name(f"soric.{way}") == limit
            else:
                with pytest.raises(ValueError, match=rf"\b({limit:,}|{limit})\b"):
                    way(limit + 1)
