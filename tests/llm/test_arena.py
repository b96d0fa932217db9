from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, stats
from scipy.special import expit

import soric
from soric import audit, cli, llm
from tests.cli.runner import refusal, run_soric
from tests.support import CONFIDENCE

BOARD = Path(__file__).parent / "cases" / "leaderboard.csv"


def votes(seed=0, **settings):
    scene = audit.scenarios["arena_votes"].using(
        **{"models": 4, "votes": 400, "step": 0.5} | settings
    )
    sample = scene.sample(np.random.default_rng(seed))
    return pd.DataFrame(
        dict(zip(("left", "right", "winner"), sample.args, strict=True), **sample.options)
    )


def test_strengths_and_clustered_errors_match_their_definition():
    table = votes(prompts=30, votes=1500)
    X = (np.eye(4)[table.left] - np.eye(4)[table.right])[:, 1:]
    y = table.winner.map({"left": 1, "tie": 0.5, "right": 0}).to_numpy(float)
    beta = optimize.root(lambda b: X.T @ (y - expit(X @ b)), np.zeros(3), tol=1e-12).x
    found = llm.arena(table.left, table.right, table.winner, cluster=table.cluster)
    centring = (np.eye(4) - 1 / 4)[:, 1:]
    assert found.strength == pytest.approx(centring @ beta)
    fitted = expit(X @ beta)
    bread = centring @ np.linalg.inv(X.T * (fitted * (1 - fitted)) @ X)
    scores = pd.DataFrame(X * (y - fitted)[:, None]).groupby(table.cluster).sum().to_numpy()
    se = np.sqrt(np.diag(bread @ scores.T @ scores @ bread.T) * 30 / 29)
    assert found.strength_se == pytest.approx(se, rel=0.005)  # Clusters differ a little in size.


def test_strengths_match_choix():  # choix 0.4.1: ilsr_pairwise(3, pairs)
    pairs = [(0, 1)] * 3 + [(1, 0), (1, 2), (1, 2), (2, 1), (2, 0), (0, 2), (0, 2)]
    found = llm.arena(*np.transpose(pairs), ["left"] * 10)
    assert found.strength == pytest.approx([0.6302847, -0.1510853, -0.4791994], abs=1e-6)


@settings(max_examples=15, deadline=None)
@given(st.integers(0, 1000), st.integers(8, 200))
def test_sides_order_and_spelling_change_nothing(seed, count):
    table = votes(seed, votes=count, models=2 + seed % 2)
    expected, back = llm.arena(table.left, table.right, table.winner), table[::-1]
    swapped = back.winner.map({"left": "Model B", "right": "model_a", "tie": "tie (bothbad)"})
    by_name = [getattr(row, row.winner, "draw") for row in table.itertuples()]
    for found in (
        llm.arena(back.right, back.left, swapped),
        llm.arena(table.left, table.right, by_name),
    ):
        assert found.strength == pytest.approx(expected.strength, abs=1e-8)
        assert found.adjusted == pytest.approx(expected.adjusted)
    assert ((expected.lower <= expected.estimate) & (expected.estimate <= expected.upper)).all()


def test_awkward_graphs():
    with pytest.raises(soric.Declined, match=r"disconnected.*2 groups.*x, y with a, b, c"):
        llm.arena(list("abx"), list("bcy"), ["left"] * 3)
    unbeaten = llm.arena(list("aabbb"), list("bbccb"), ["left"] * 3 + ["right"] * 2)
    assert unbeaten.strength[0] - unbeaten.strength[1] == pytest.approx(np.log(2.5 / 0.5))
    assert {note.key for note in unbeaten.notes} == {"separated", "self_votes"}
    assert llm.arena(["a"] * 50, ["b"] * 50, ["tie"] * 50).upper.tolist() == [2, 2]
    one = llm.arena(["a"] * 50, ["b"] * 50, ["left"] * 49 + ["right"], cluster=[0] * 50)
    assert one.upper.tolist() == [2, 2]
    with pytest.raises(soric.InputError, match=r"winner\[1\] is 'c'"):
        llm.arena(list("aa"), list("bb"), ["left", "c"])


def test_the_audit_catches_ignored_prompts():
    scene = audit.scenarios["arena_votes"].using(prompts=15, labelled=False)
    assert not audit.simulate("llm.arena", scene, n_reps=30, confidence=CONFIDENCE, rng=0).holds


def test_the_command_knows_tables_of_votes(tmp_path):
    table = (
        votes(prompts=30).rename(columns={"cluster": "prompt"}).assign(worker=np.arange(400) % 40)
    )
    expected = llm.arena(table.left, table.right, table.winner, cluster=table[["prompt", "worker"]])
    flags = pd.get_dummies(table.winner).astype(int)
    flags.columns = ["winner_model_a", "winner_model_b", "winner_tie"]
    renamed = table.rename(columns={"left": "Model A", "right": "Model B"})
    path = tmp_path / "votes.csv"
    for layout in renamed.drop(columns="winner").join(flags), table.assign(model_x=7, model_y=8):
        layout.to_csv(path, index_label="id")
        found = run_soric("compare", path, "--json").json
        assert found["strength_se"] == pytest.approx(expected.strength_se)
    plain = run_soric("compare", path, "--cluster", "none", "--ranks", "--json").json
    assert (np.array(plain["strength_se"]) < expected.strength_se).all()
    assert "does not go with a table of votes" in refusal("compare", path, "--baseline", "1")
    with pytest.raises(soric.InputError, match=r"llm\.arena"):
        llm.ranks(path)


def test_standard_errors_give_the_z_test():
    found = llm.compare_from_summary({"a": 7.9, "b": 7.3}, se={"b": 0.2, "a": 0.15})
    assert found.p[0] == pytest.approx(2 * stats.norm.sf(0.6 / 0.25))
    assert (found.lower[0], found.upper[0]) == pytest.approx(stats.norm.interval(0.95, 0.6, 0.25))
    assert found.notes[0].key == "unpaired"


@pytest.mark.parametrize("top", [1, 100])
def test_pass_rates_give_newcombes_interval_with_jeffreys_limits(top):
    ours, theirs = stats.beta(56.5, 14.5), stats.beta(48.5, 32.5)
    lower = 0.2 - np.hypot(0.8 - ours.ppf(0.025), theirs.ppf(0.975) - 0.6)
    board = {"scores": [0.8 * top, 0.6 * top], "n": [70, 80]}
    found = llm.compare_from_summary(**board)
    assert found.lower[0] / top == pytest.approx(lower, abs=1e-4)
    assert 0 < llm.compare_from_summary(**board, alpha=1.001 * found.p[0]).lower[0] < 1e-4 * top
    assert llm.ranks_from_summary(**board, lower_is_better=True).could_be_best == ("1",)


def test_a_rating_is_not_taken_for_a_percentage():
    with pytest.raises(soric.InputError, match="bounds="):
        llm.ranks_from_summary([8.9, 7.9], n=80)


def test_the_command_knows_leaderboards(tmp_path):
    found = run_soric("compare", BOARD, "--ranks", "--json").json
    assert (found["labels"], found["upper"]) == (["m1", "m2", "m3", "m4"], [1, 2, 3, 4])
    assert run_soric("compare", BOARD, "--baseline", "m3", "--json").json["m"] == 3
    path = tmp_path / "board.csv"
    path.write_text(
        "Model,mmlu,arc,arc_stderr,drop,drop_stderr\na,.7,.5,.1,.9,.01\nb,.6,.4,.1,.8,.01\n"
    )
    assert "--metric" in refusal("compare", path)
    for metric, real in (("arc", False), ("drop", True)):
        assert run_soric("compare", path, "--metric", metric, "--json").json["rejected"] == [real]
    assert run_soric("compare", path, "--metric", "mmlu", "--n", 900, "--json").json["better"] == [
        "a"
    ]


def test_a_few_prompts_give_ranks_for_just_those(tmp_path):
    table, path = votes(prompts=8).rename(columns={"cluster": "prompt"}), tmp_path / "votes.csv"
    table.to_csv(path, index=False)
    cast = table.left, table.right, table.winner
    found = run_soric("compare", path, "--json").json
    assert found["fixed"] == {"prompt": 8}
    assert found["strength_se"] == pytest.approx(llm.arena(*cast).strength_se)
    shown = " ".join(run_soric("compare", path).out.split())
    assert shown.startswith("For the 8 values of 'prompt' alone")
    assert "give --cluster prompt" in shown
    wider = run_soric("compare", path, "--cluster", "prompt", "--json").json
    assert wider["strength_se"] == pytest.approx(llm.arena(*cast, cluster=table.prompt).strength_se)


def test_ranks_for_fixed_prompts_hold_though_the_prompts_differ():
    rng, prompt = np.random.default_rng(0), np.arange(300) % 3
    chance, sides = np.array([0.9, 0.3, 0.3])[prompt], (["a"] * 300, ["b"] * 300)  # Even overall.
    drawn = (np.where(rng.random(300) < chance, "left", "right") for _ in range(200))
    found = [llm.arena(*sides, won, cluster=prompt, few_clusters="fixed") for won in drawn]
    assert np.mean([each.beats.any() for each in found]) < 0.05 + 0.03  # Two standard errors.
    assert "fixed_clusters" in [each.key for each in found[0].guarantee.assumptions]


def lopsided_votes():
    scene = audit.scenarios["arena_votes"].using(models=4, left_bias=0.6, step=0.1)
    return scene.sample(np.random.default_rng(0)).args


@pytest.mark.parametrize("clustered", [False, True])
def test_the_left_sides_advantage_is_the_intercept_of_a_logistic_regression(clustered):
    left, right, winner = lopsided_votes()
    cluster = np.arange(len(left)) // 4
    left, right, winner, cluster = (np.tile(each, 3) for each in (left, right, winner, cluster))
    found = llm.arena(left, right, winner, cluster=cluster if clustered else None)
    X = np.c_[np.eye(4)[left] - np.eye(4)[right], np.ones(len(left))]
    y, coef = (winner == "left") + (winner == "tie") / 2, np.zeros(5)
    for _ in range(8):
        chance = 1 / (1 + np.exp(-X @ coef))
        bread = np.linalg.pinv(X.T * (chance * (1 - chance)) @ X, rcond=1e-10)
        coef += bread @ X.T @ (y - chance)
    np.testing.assert_allclose([*found.strength, found.left_advantage], coef, atol=1e-3)
    units = cluster if clustered else np.arange(len(y))
    scores = np.array([np.bincount(units, column * (y - chance)) for column in X.T])
    se = np.sqrt(np.diag(bread @ scores @ scores.T @ bread))[:4]
    np.testing.assert_allclose(found.strength_se, se, rtol=0.01)


def test_no_advantage_is_fitted_to_fair_sides_or_a_list_of_winners():
    left, right, winner = lopsided_votes()
    assert llm.arena(left, right, winner, position_bias=False).left_advantage == 0
    turned = np.arange(len(left)) % 2 == 0
    assert llm.arena(*np.where(turned, [right, left], [left, right]), winner).left_advantage == 0
    winners = np.where(winner == "right", [right, left], [left, right])
    assert llm.arena(*winners, ["left"] * len(left)).left_advantage == 0


@pytest.mark.parametrize("flags", [[], ["--no-position-bias"]])
def test_the_command_allows_for_position_bias_unless_told_not_to(flags, tmp_path, capsys):
    rows = (f"m{a},m{b},{won}" for a, b, won in zip(*lopsided_votes(), strict=True))
    (path := tmp_path / "votes.csv").write_text("\n".join(["left,right,winner", *rows]))
    assert not cli.run(["compare", str(path), *flags])
    assert ("The strengths allow" in "".join(capsys.readouterr())) == (not flags)


def test_a_clear_advantage_is_fitted_where_the_sides_are_slightly_uneven():
    # Each model wins 70% from the left, and x is there in 61% of the votes.
    left, right = ["x"] * 110 + ["y"] * 70, ["y"] * 110 + ["x"] * 70
    found = llm.arena(left, right, (["left"] * 7 + ["right"] * 3) * 18)
    assert found.left_advantage == pytest.approx(np.log(7 / 3), abs=0.03)
    assert found.strength == pytest.approx(0, abs=0.01)
