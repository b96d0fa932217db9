import gzip
import math
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from bed_reader import to_bed
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import soric
from soric import audit
from soric.audit.scoring import score_rejections
from soric.genomics import gwas, inflation
from soric.plots.genomics import manhattan_plot, qq_plot
from soric.tables import read_bed, read_plink
from tests.cli.runner import refusal, run_soric
from tests.support import CONFIDENCE

P = np.array([1e-9, 1e-7, 0.4, 0.6, 1e-5, 0.9, np.nan, 0.2])
CHROMOSOME = ["1", "1", "1", "2", "X", "X", "2", "10"]
POSITION = [100, 1000, 1001, 5, 50, 2500, 7, 1]
BED = "track name=genes\n# comment\nchr1\t99\t500\tA\nchr1\t400\t1000\tB\nchrX\t0\t40\tC\n"


@pytest.mark.parametrize("n", [1, 2, 501, 1000])
def test_inflation_against_its_definition(n):
    squares = 1.3 * np.random.default_rng(n).chisquare(1, n)
    p = np.append(stats.chi2.sf(squares, 1), np.nan)
    kept = p.copy()
    expected = np.median(squares) / stats.chi2.median(1)
    assert inflation(p) == pytest.approx(expected)
    assert inflation(p[:-1]) == pytest.approx(expected)
    assert inflation(-np.log10(p), scale="neglog10") == pytest.approx(expected)
    tenth = np.quantile(squares, 0.9) / stats.chi2.ppf(0.9, 1)
    assert inflation(np.log(p), scale="log", quantile=0.1) == pytest.approx(tenth)
    np.testing.assert_array_equal(p, kept)


def test_inflation_at_the_ends():
    assert math.isnan(inflation([]))
    assert (inflation([1, 1]), inflation([0, 0])) == (0, math.inf)
    assert inflation([1000], scale="neglog10") == pytest.approx(4596.28 / 0.454936, rel=1e-4)


def test_windows_and_their_table():
    found = gwas(P, CHROMOSOME, POSITION, window=1000, ids=list("abcdefgh"))
    assert found.layers[0].labels.tolist() == [
        *("1:1-1000", "1:1001-2000", "2:1-1000", "10:1-1000", "X:1-1000", "X:2001-3000")
    ]
    assert found.to_frame(layer="region").drop("p").rows() == [
        ("1:1-1000", "1", 1, 1000, 2, 2, "a", 100, 1e-9),
        ("X:1-1000", "X", 1, 1000, 1, 1, "e", 50, 1e-5),
    ]
    assert (found.m, found.n_missing, found.n_rejected) == (7, 1, 3)
    assert found.to_frame()["region_selected"].sum() == 3


def test_it_is_the_p_filter_on_regions():
    p, chromosome, position = (
        audit.scenarios["association_scan"].sample(np.random.default_rng(1)).args
    )
    found = gwas(p, chromosome, position, window=1000, region_alpha=0.2, dependence="any")
    labels = [f"{c}:{(x - 1) // 1000}" for c, x in zip(chromosome, position, strict=True)]
    expected = soric.structured.p_filter(p, [labels], alpha=[0.2, 0.05], dependence="any")
    np.testing.assert_array_equal(found.rejected, expected.rejected)
    assert found.n_regions_rejected == expected.layers[0].n_selected > 0


@pytest.mark.parametrize("kind", [list, np.array, pd.Series, pl.Series])
def test_spellings_of_chromosomes(kind):
    spelled = kind(["chr1", "Chr01", " 1", "2.0", "chrx", "X", "NA", "10"])
    found = gwas(P, spelled, POSITION, window=1000)
    assert found.loci.chromosomes.tolist() == ["1", "1", "1", "2", "X", "X", None, "10"]


@given(
    st.lists(
        st.tuples(st.integers(1, 2), st.integers(0, 30), st.integers(1, 8)), min_size=1, max_size=5
    ),
    st.integers(0, 4),
)
def test_intervals_against_a_search_base_by_base(intervals, flank):
    regions = pl.DataFrame(
        [(c, a, a + n) for c, a, n in intervals], ["chrom", "start", "end"], orient="row"
    )
    places = [(c, x) for c in (1, 2) for x in range(1, 45)]
    found = gwas(np.full(88, 0.5), *zip(*places, strict=True), regions=regions, flank=flank).regions
    for (c, x), code in zip(places, found.codes, strict=True):
        own = [(a + 1, b) for name, a, b in regions.rows() if name == c]
        distance = min((max(a - x, x - b, 0) for a, b in own), default=math.inf)
        assert (code >= 0) == (distance <= flank)
        if code >= 0:
            assert found.chromosomes[code] == str(c)
            assert max(found.starts[code] - x, x - found.ends[code], 0) == distance


def test_genes_from_a_bed_file(tmp_path):
    (tmp_path / "genes.bed").write_text(BED)
    genes = read_bed(tmp_path / "genes.bed")
    plink = [23 if name == "X" else int(name) for name in CHROMOSOME]
    found = gwas(P, plink, POSITION, regions=genes)
    assert found.to_frame(layer="region")["region"].to_list() == ["A+B"]
    assert (found.m, found.n_outside, found.n_missing, found.layers[0].m) == (2, 5, 1, 1)
    assert gwas(P, plink, POSITION, regions=genes, flank=10).n_regions_rejected == 2
    both = gwas(P, CHROMOSOME, POSITION, regions=genes, window=1000)
    assert both.to_frame(layer="region")["region"].to_list() == ["A+B", "X:1-1000"]
    assert (both.m, both.n_outside) == (7, 0)


@pytest.mark.parametrize(
    "content",
    [
        b"1\t99\t500\n",
        b"chr1 99 500\r\n\r\n",
        b"#chrom\tstart\tend\n1\t99\t500\n",
        b"End;Chrom;Start\n500;chr1;99\n",
        gzip.compress(b"browser hide all\nchr1\t99\t500\n"),
    ],
)
def test_bed_as_people_save_it(tmp_path, content):
    (tmp_path / "a.bed").write_bytes(content)
    assert [row[1:] for row in read_bed(tmp_path / "a.bed").rows()] == [(99, 500)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"\x6c\x1b\x01\xff", "PLINK genotypes"),
        (b"track x\nchr1\t1\t5\nchr1\t9\t5\n", "line 3: .*before the start"),
        (b"chr1\t1\t5\nchr1\t1.5\t5\n", "line 2: .*whole base pairs"),
        (b"chr1\tabout 1\t5\tA\nchr1\t7\t9\tB\nchr2\t7\t9\tC\n", "line 1: "),
        (b"chr1\t1\nchr2\t2\n", "three columns"),
    ],
)
def test_bad_bed(tmp_path, content, message):
    (tmp_path / "a.bed").write_bytes(content)
    with pytest.raises(ValueError, match=message):
        read_bed(tmp_path / "a.bed")


def test_names_with_spaces_and_grouped_positions(tmp_path):
    (tmp_path / "a.bed").write_text("chr1\t0\t5\tHLA class I\nchr1\t1,500\t2.500.000\tB\n")
    assert read_bed(tmp_path / "a.bed").rows() == [
        ("chr1", 0, 5, "HLA class I"),
        ("chr1", 1500, 2_500_000, "B"),
    ]


def test_genomic_control():
    p = stats.chi2.sf(2 * np.random.default_rng(0).chisquare(1, 5000), 1)
    places = np.ones(5000, int), np.arange(5000) * 10**5
    plain, corrected = gwas(p, *places), gwas(p, *places, genomic_control=True)
    assert plain.n_rejected > 20
    assert "inflation is" in plain.notes[1]
    assert (corrected.n_rejected, corrected.guarantee.kind) == (0, "model-based")
    assert inflation(corrected.p) == pytest.approx(1)


def test_bh_on_variants_alone_does_not_hold_the_level_among_regions():
    def regions_from_bh(p, chromosome, position, *, window, alpha):
        return soric.adjust(p, alpha=alpha).rejected.reshape(40, -1).any(axis=1)

    def score(found, truth):
        return score_rejections(found, truth[0].reshape(40, -1).any(axis=1), "FDR")

    scan = audit.scenarios["association_scan"]
    scenario = audit.Scenario("regions", scan.draw, score=score)
    options = {"n_reps": 100, "confidence": CONFIDENCE, "rng": 0, "alpha": 0.05}
    assert not audit.simulate(regions_from_bh, scenario, error_rate="FDR", **options).holds
    assert audit.simulate("gwas", scan.using(layer=0), **options).holds


def test_bad_input_and_nothing_to_find():
    with pytest.raises(ValueError, match=r"position\[1\] is 2.5"):
        gwas([0.1, 0.2], [1, 1], [1, 2.5])
    with pytest.raises(ValueError, match="No region lies on"):
        gwas([0.1], [1], [1], regions={"chromosome": ["NC_1"], "start": [0], "end": [9]})
    for p, places in (([], []), ([0.5], [1]), ([0.001], [np.nan])):
        found = gwas(p, places, places)
        assert (found.n_rejected, len(found.to_frame(layer="region"))) == (0, 0)


def test_plots_draw_few_points_and_keep_the_peaks():
    rng = np.random.default_rng(0)
    p = np.append(rng.random(300_000), [1e-30, 0])
    axes = manhattan_plot(p, np.arange(len(p)) // 10**5, np.arange(len(p)) % 10**5).axes[0]
    heights = np.concatenate([line.get_ydata() for line in axes.lines])
    assert len(heights) < 150_000
    assert np.sort(heights)[-2:].tolist() == pytest.approx([30, 31.5])
    points = qq_plot(p).axes[0].lines[-1].get_xydata()
    assert len(points) <= 4000
    np.testing.assert_allclose(points[1], [-np.log10(2 / 300_003), 30])


@pytest.fixture
def scan(tmp_path):
    rows = zip(CHROMOSOME, POSITION, P, strict=True)
    body = "".join(
        f"{c} rs{i} {x} ADD {p}\n{c} rs{i} {x} AGE 1e-20\n" for i, (c, x, p) in enumerate(rows)
    )
    (tmp_path / "scan.txt").write_text("CHR SNP BP TEST P\n" + body)
    return tmp_path / "scan.txt"


def test_the_command(scan, tmp_path):
    names = {"-o": "all.csv", "--regions-output": "r.csv", "--manhattan": "m.png", "--qq": "q.svg"}
    outputs = [word for flag, name in names.items() for word in (flag, tmp_path / name)]
    record = run_soric("gwas", scan, "--window", "1kb", "--json", *outputs).json
    assert (record["n_rejected"], record["n_regions_rejected"], record["m"]) == (3, 2, 7)
    assert [region["lead"] for region in record["regions"]] == ["rs0", "rs4"]
    assert pl.read_csv(tmp_path / "r.csv")["lead"].to_list() == ["rs0", "rs4"]
    rows = pl.read_csv(tmp_path / "all.csv").select("region", "rejected").rows()
    assert rows[:2] == [("1:1-1000", True), (None, False)]
    assert (tmp_path / "m.png").read_bytes().startswith(b"\x89PNG")
    (tmp_path / "genes.bed").write_text(BED)
    assert "A+B" in run_soric("gwas", scan, "--bed", tmp_path / "genes.bed").out
    assert "is an input" in refusal("gwas", scan, "--regions-output", scan)
    assert "such as 50000" in refusal("gwas", scan, "--window", "wide")


def test_loci_inside_the_names_of_variants():
    text = "MarkerName\tP-value\nchr7:1500:A:G\t1e-400\n7_90_C_T\t0.5\nrs1\t0.5\n"
    record = run_soric("gwas", "-", "--window", "1,000", "--json", stdin=text).json
    assert [region["region"] for region in record["regions"]] == ["7:1001-2000"]
    assert record["n_outside"] == 1
    assert "--chromosome" in refusal("gwas", "-", stdin="SNP,P\nrs1,0.5\n")


def test_a_peak_is_one_locus_named_by_its_lead():
    position = np.arange(1, 401) * 250_000
    p = np.random.default_rng(0).uniform(0.01, 1, 400)
    p[100:124], p[110], p[300] = 1e-8, 1e-12, 1e-6
    ids = [f"rs{i}" for i in range(400)]
    assert gwas(p, [1] * 400, position, window=10**6).n_regions_rejected >= 7
    found = gwas(p, [1] * 400, position, ids=ids)
    assert found.to_frame(layer="locus").select("region", "start", "end").rows() == [
        ("rs110", position[100], position[123]),
        ("rs300", position[300], position[300]),
    ]
    assert found.claim().startswith("2 loci with locus FDR <= 0.05")
    assert found.plot().axes[0].texts[0].get_text() == "rs110"


@given(st.integers(0, 1000), st.sampled_from([3, 10]))
def test_loci_are_apart_and_meet_the_cut_off_for_their_number(seed, distance):
    rng = np.random.default_rng(seed)
    p, position = rng.random(120) ** rng.choice([1, 1, 1, 12], 120), rng.permutation(120) + 1
    found = gwas(p, [1] * 120, position, distance=distance, alpha=0.2)
    loci = found.to_frame(layer="locus").sort("start")
    assert (loci["start"].to_numpy()[1:] - loci["end"].to_numpy()[:-1] > distance).all()
    for window in np.unique((position[found.rejected] - 1) // distance):
        own = np.sort(p[(position - 1) // distance == window])
        simes = (own * distance / np.arange(1, distance + 1)).min()
        assert simes <= 0.2 * len(loci) / (120 / distance)
    assert (p[found.rejected] <= 0.2 * found.n_rejected / 120).all()


def test_windows_merged_afterwards_fail_the_audit_that_loci_pass():
    def merged(p, chromosome, position, *, distance, alpha):
        rejected = gwas(p, chromosome, position, window=distance, alpha=alpha).rejected
        codes = np.full(len(p), -1)
        codes[rejected] = np.cumsum(np.diff(position[rejected], prepend=0) > distance)
        return SimpleNamespace(rejected=rejected, regions=SimpleNamespace(codes=codes))

    options = {"n_reps": 60, "confidence": CONFIDENCE, "rng": 0, "alpha": 0.05}
    assert not audit.simulate(merged, "association_peaks", error_rate="FDR", **options).holds
    assert audit.simulate("gwas", "association_peaks", **options).holds


@pytest.fixture
def panel(tmp_path):
    counts = np.random.default_rng(0).binomial(2, 0.4, (200, 5)).astype(float)
    counts[:, 2], counts[:, 4], counts[0, 0] = counts[:, 0], 0, np.nan
    places = {"chromosome": ["1"] * 5, "bp_position": np.arange(1, 6) * 5_000_000}
    places["pheno"] = np.append(-9, counts[1:, 1] + np.sin(np.arange(199)))
    to_bed(tmp_path / "mice.bed", counts, places)
    return counts, places["bp_position"], tmp_path / "mice.bed"


def test_linkage_joins_distant_peaks(panel, tmp_path):
    counts, position, path = panel
    p = [1e-9, 1e-8, 1e-10, 0.5, 0.9]
    assert gwas(p, [1] * 5, position).n_regions_rejected == 3
    for genotypes in (counts, read_plink(path)):
        loci = gwas(p, [1] * 5, position, genotypes=genotypes).to_frame(layer="locus")
        assert loci.select("lead", "n_rejected").rows() == [(2, 2), (1, 1)]
    with pytest.raises(ValueError, match="genome build"):
        gwas(p, [1] * 5, position + 1, genotypes=read_plink(path))
    scan = pl.DataFrame({"CHR": 1, "SNP": list("abcde"), "BP": position, "P": p}).write_csv()
    record = run_soric("gwas", "-", "--genotypes", path, "--json", stdin=scan).json
    assert [locus["region"] for locus in record["regions"]] == ["c", "b"]


def test_genotypes_serve_knockoffs(panel):
    counts, _, path = panel
    genotypes = read_plink(path, min_maf=0.05).take([1, 2, 3])
    np.testing.assert_array_equal(genotypes, counts[:, 1:4])
    assert np.asarray(read_plink(path))[0, 0] == 1
    found = soric.knockoffs.select(genotypes, counts[:, 1] + np.sin(np.arange(200)), rng=0)
    assert list(found.labels) == ["sid2", "sid3", "sid4"]
    record = run_soric(
        "select", path, "--response", "phenotype", "--exclude", "sid3", "--json"
    ).json
    assert "sid2" in record["selected"]
    assert len(read_plink(path).to_frame()) == 199
    path.write_bytes(path.read_bytes()[:-3])
    with pytest.raises(soric.InputError, match="no PLINK set"):
        read_plink(path)


@pytest.mark.parametrize(
    ("header", "rows", "expected"),
    [
        ("CHR BP P", [(k, 1e-12 if k == 23 else 0.5) for k in range(1, 31)], []),
        ("CHR BP P", [(1, 0.5), (23, 1e-9), (25, 1e-12)], ["XGENE"]),
        ("CHR BP P", [(1, 0.5), ("XY", 1e-9), (26, 1e-12)], ["MTGENE", "XGENE"]),
        ("chromosome base_pair_location p_value", [(23, 1e-9), (25, 1e-12)], ["MTGENE", "XGENE"]),
    ],
)
def test_numbers_for_x_and_mt(tmp_path, header, rows, expected):
    (tmp_path / "g.bed").write_text("chr1\t0\t5000\tA\nchrX\t0\t9000\tXGENE\nchrM\t0\t9000\tMTGENE")
    text = "\n".join([header, *(f"{name} 3000 {p}" for name, p in rows)])
    record = run_soric("gwas", "-", "--bed", tmp_path / "g.bed", "--json", stdin=text).json
    assert [region["region"] for region in record["regions"]] == expected


def test_an_unmapped_variant_is_set_aside():
    text = "chr rs ps p_wald\n1 v1 310000 0.243\n1 v2 340000 8.3e-12\n1 v3 -9 0.568\n"
    record = run_soric("gwas", "-", "--json", stdin=text).json
    assert (record["n_outside"], record["m"], record["n_rejected"]) == (1, 2, 1)


def test_a_list_cut_by_p_value_needs_m():
    p = np.random.default_rng(0).random(5000)
    p[0] = 1e-9
    rows = np.flatnonzero(p < 0.05)
    text = pl.DataFrame({"CHR": 1, "BP": rows * 10**5 + 1, "P": p[rows]}).write_csv()
    assert "--m" in refusal("gwas", "-", stdin=text)
    for options in ([], ["--window", "1Mb"]):
        record = run_soric("gwas", "-", "--m", 5000, "--json", *options, stdin=text).json
        assert (record["m"], record["n_regions_rejected"]) == (5000, 1)
    found = gwas(p[rows], np.ones(len(rows)), rows + 1, m=5000)
    assert len(found.to_frame()) == len(found.layers[1].p) == len(rows)


@pytest.mark.parametrize("positions", [[9 * 10**6, 5 * 10**6, 10], [10, 20, 30]])
@pytest.mark.parametrize("row", range(3))
def test_any_row_of_a_partial_list_can_be_the_lead(positions, row):
    p = np.where(np.arange(3) == row, 1e-9, 0.01)
    found = gwas(p, [1, 1, 1], positions, m=10**6)
    assert (np.flatnonzero(found.rejected).tolist(), found.n_regions_rejected) == ([row], 1)
