import anndata
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

from soric import audit, genomics, selective
from soric.selective import markers
from soric.selective.marker_tests import log_scaled
from tests.cli.runner import refusal, run_soric
from tests.support import CONFIDENCE

SHEET = "run,dex,pair\n" + "".join(f"s-{j},{'ab'[j // 3]},{j % 3 + 1}\n" for j in range(5, -1, -1))


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    mean = np.full((120, 6), 200.0)
    mean[:10, 3:] *= 5
    counts = np.random.default_rng(0).negative_binomial(50, 50 / (50 + mean))
    (tmp_path / "samples.csv").write_text(SHEET)
    return pd.DataFrame(counts, [f"g{i}" for i in range(120)], [f"s-{j}" for j in range(6)])


@pytest.mark.parametrize("layout", ["plain", "featureCounts", "R", "HTSeq"])
def test_count_tables_as_their_producers_write_them(study, layout):
    expected = genomics.differential_expression(study, list("aaabbb"), adjust_for=[1, 2, 3] * 2)
    text = study.to_csv()
    if layout == "featureCounts":
        places = pd.DataFrame(
            {"Chr": "1;1", "Start": "1;9", "End": "5;20", "Strand": "+;+", "Length": 17},
            study.index,
        )
        paths = study.add_prefix("/data/bam/").add_suffix("_Aligned.sortedByCoord.out.bam")
        text = '# Program:featureCounts v2.0.6; Command:"featureCounts" "-a" "genes.gtf"\n'
        text += places.join(paths).to_csv(sep="\t", index_label="Geneid")
    elif layout == "R":
        text = study.rename(columns=lambda name: name.replace("-", ".")).to_csv(
            index_label=False, sep="\t"
        )
    elif layout == "HTSeq":
        text += "__no_feature,9,9,9,9000,9000,9000\n"
    words = "expression - samples.csv --group dex --adjust-for pair -o out.csv --volcano v.png"
    done = run_soric(*words.split(), stdin=text)
    assert done.status == 0, done.err
    written = pl.read_csv("out.csv")
    np.testing.assert_allclose(written["p"][:120], expected.p, rtol=1e-6)
    assert written["rejected"].sum() == expected.n_rejected >= 10


def test_contrasts_and_faults_in_the_sample_sheet(study, tmp_path):
    study.to_csv("counts.csv")
    words = ["expression", "counts.csv", "samples.csv", "--group"]
    assert run_soric(*words, "pair", "--contrast", "all", "-o", "all.csv").status == 0
    assert "p (3 - 2)" in pl.read_csv("all.csv").columns
    assert "a - b" in run_soric(*words, "dex", "--contrast", "a vs b").out
    assert "confounded" in refusal(*words, "dex", "--adjust-for", "dex")
    (tmp_path / "samples.csv").write_text(SHEET.replace("s-2", "s-9"))
    assert "line 5" in refusal(*words, "dex")


@pytest.fixture
def cells():
    scene = audit.scenarios["single_cells"].using(markers=8)
    counts = sparse.csr_matrix(scene.sample(np.random.default_rng(0)).args[0].astype("f4"))
    found = anndata.AnnData(counts.log1p(), layers={"counts": counts}, obsm={"X_pca": np.eye(200)})
    found.var_names = [f"G{j}" for j in range(60)]
    return found


def test_anndata_in_and_the_users_own_type_to_the_callback(cells):
    def cluster(fold):
        assert type(fold.X) is sparse.csr_matrix
        assert not fold.layers and not fold.obsm  # They saw the held-out counts.
        high = fold.X[:, :8].sum(axis=1).A1 / fold.X.sum(axis=1).A1
        fold.X.data[:] = 0
        return pd.Series(np.where(high > np.median(high), "B", "T"), fold.obs_names)

    found = selective.cluster_markers(cells, cluster=cluster, layer="counts", rng=0)
    assert {f"G{j}" for j in range(8)} <= set(found.labels[found.rejected])
    assert found.cluster_names.tolist() == ["B", "T"]
    seen = []
    selective.cluster_markers(
        cells.layers["counts"], cluster=lambda fold: seen.append(type(fold)) or np.arange(200) % 2
    )
    assert seen == [sparse.csr_matrix]
    first, second = selective.thin(cells[:50], family="poisson", layer="counts", rng=0)
    assert (cells.layers["counts"][:50] != first.X + second.X).nnz == 0
    assert first.var_names.equals(cells.var_names)
    with pytest.raises(ValueError, match="layer="):
        selective.cluster_markers(cells)
    with pytest.raises(ValueError, match="ready-made"):
        selective.cluster_markers(cells, cluster=np.arange(200) % 2, layer="counts")


def test_the_markers_command_and_a_plot_for_each_cluster(cells, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for frame in (cells.obs, cells.var):  # Older AnnData cannot write pandas' string type.
        frame.index = frame.index.astype(object)
    cells.write_h5ad("cells.h5ad")
    words = ["markers", "cells.h5ad", "--layer", "counts", "--seed", 0]
    record = run_soric(*words, "--json", "--cells-output", "c.csv", "--volcano", "v.png").json
    assert "G0" in {row["gene"] for row in record["markers"]}
    assert pl.read_csv("c.csv")["cluster"].to_list() == record["clusters"]
    assert "Ready-made" in refusal(*words, "--clusters", "leiden")
    assert "--layer" in refusal("markers", "cells.h5ad")
    (tmp_path / "cut.h5ad").write_bytes((tmp_path / "cells.h5ad").read_bytes()[:5000])
    assert "not a whole" in refusal("markers", "cut.h5ad")
    axes = selective.cluster_markers(cells, n_clusters=3, layer="counts", rng=0).plot().axes
    assert len(axes) == 3
    assert any(text.get_text().startswith("G") for ax in axes for text in ax.texts)


@pytest.mark.strict
def test_dropout_makes_markers_unless_a_features_own_fold_is_allowed_for(monkeypatch):
    # On the plain log scale, as users cluster, a few abundant genes' zeros form the clusters.
    monkeypatch.setattr(markers, "log_scaled", lambda X, by_depth, **_: log_scaled(X, by_depth))
    scene = audit.scenarios["single_cells"].using(n=600, dropout=0.3)
    options = {"n_reps": 20, "confidence": CONFIDENCE, "rng": 0, "n_clusters": 3}
    assert audit.simulate("cluster_markers", scene, **options).holds
    monkeypatch.setattr(markers, "own_share", lambda *_: np.zeros((3, 60)))
    assert not audit.simulate("cluster_markers", scene, **options).holds


def test_a_gene_that_a_cluster_lacks_is_its_marker():
    rng, own = np.random.default_rng(0), np.arange(600) < 300
    mean = rng.lognormal(1, 0.5, 100) * np.exp(np.outer(own, rng.normal(0, 0.25, 100)))
    mean[own, 0] = 0
    found = selective.cluster_markers(rng.poisson(mean), cluster=lambda _: own, rng=0)
    assert found.p[0] < 1e-15
    assert found.log2_fold_change[0] < -5


def test_labels_copied_from_obs_are_refused_but_may_be_found_again(cells):
    cells.obs["leiden"] = np.repeat(["B", "T"], 100)
    cells.var["highly_variable"] = cells.var["mt"] = True
    with pytest.raises(ValueError, match=r"ready-made labels in obs\['leiden'\]"):
        selective.cluster_markers(cells, cluster=lambda fold: fold.obs["leiden"], layer="counts")

    def cluster(fold):
        assert fold.var.columns.tolist() == ["mt"]
        return np.arange(200) // 100

    assert selective.cluster_markers(cells, cluster=cluster, layer="counts", rng=0).n_rejected
    assert "leiden" in cells.obs


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_clusters_are_found_under_heavy_dropout(form):
    rng, kind = np.random.default_rng(0), np.arange(600) % 3
    mean = rng.lognormal(0.5, 1, 400) * np.where(np.arange(400) // 15 == kind[:, None], 3, 1)
    counts = rng.poisson(rng.gamma(5, mean / 5)) * (rng.random(mean.shape) > 0.3)
    found = selective.cluster_markers(form(counts), n_clusters=3, rng=0)
    assert found.rejected.reshape(3, -1)[:, :45].any(axis=0).mean() > 0.7


@pytest.mark.parametrize(("typed", "message"), [("NA", "needs a label"), ("B", "letter case")])
def test_a_gap_or_a_stray_capital_is_no_group(study, tmp_path, typed, message):
    study.to_csv("counts.csv")
    (tmp_path / "samples.csv").write_text(SHEET.replace("s-4,b", f"s-4,{typed}"))
    assert message in refusal("expression", "counts.csv", "samples.csv", "--group", "dex")
