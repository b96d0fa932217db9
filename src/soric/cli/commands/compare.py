"""Compare or rank language models from their logs or score tables."""

import os
import shlex
from collections.abc import Iterable
from typing import Annotated, Any, Literal

import numpy as np
from cyclopts import Parameter

from soric import llm
from soric.cli.emit import emit
from soric.cli.options import TERMINAL, Alpha, Output, Seed, Sheet
from soric.core.display import counted
from soric.llm.comparison import Correction
from soric.llm.decisions import PairedTest
from soric.llm.joining import named
from soric.llm.runs import read_cluster
from soric.tables import Table, read_table
from soric.tables.evaluations import contests
from soric.tables.evaluations.examples import read_domains
from soric.tables.evaluations.finding import is_log

FLAGS = {"models": "model", "n_draws": "draws"}


def command(
    paths: list[str],
    /,
    *,
    baseline: str | None = None,
    correction: Correction | None = None,
    test: PairedTest | None = None,
    bounds: tuple[float, float] | None = None,
    lower_is_better: bool = False,
    ranks: bool = False,
    task: str | None = None,
    gap: float | None = None,
    alpha: Alpha = 0.05,
    models: Annotated[list[str] | None, Parameter(name="--model")] = None,
    metric: str | None = None,
    filter: str | None = None,
    cluster: list[str] | None = None,
    position_bias: Annotated[bool | None, Parameter(negative="--no-position-bias")] = None,
    match: Literal["content", "id"] | None = None,
    n: int | None = None,
    domains: str | None = None,
    item: str | None = None,
    sheet: Sheet = None,
    draws: int | None = None,
    seed: Seed = None,
    out: Output = TERMINAL,
) -> None:
    """Compare or rank language models from their logs, scores, votes or leaderboard.

    Args:
        paths: lm-evaluation-harness samples, Inspect logs, folders of them, or score tables.
            NAME=PATH names the model in PATH. One table may instead hold pairwise votes (left,
            right, winner), or a score for each model with its standard error or n.
        baseline: Compare each model with this one. By default all pairs are compared.
        correction: max-t (the default), single-step or holm for the FWER; bh, by or tree for
            the FDR.
        test: bounded (the default), which allows for rare items, sign-flip or t. For 0/1 scores
            the first two are McNemar's.
        bounds: The least and greatest possible score, such as 1 7.
        lower_is_better: The scores are losses. The harness's results files say so themselves.
        ranks: Give rank intervals and the models that could be best.
        task: With --ranks, rank on this task alone.
        gap: Also give the number of items needed to detect this difference, with power 0.8.
        models: Keep this model. Repeat it for each one.
        metric: The metric, scorer or score column.
        filter: The harness's answer filter.
        cluster: The column, or field of doc or metadata, that marks items sharing a passage.
            For votes, a column of prompts or voters; repeat it for both. none says that the items
            or votes are independent.
        position_bias: For votes, fit an advantage for the left side. By default that is done where
            some models had that side more than by chance.
        match: id pairs the items of logs even where their questions differ in wording.
        n: For a leaderboard that does not say, the number of items behind each score.
        domains: A table with columns task and domain, for --correction tree.
        item: A table's column of item ids.
        draws: The number of sign flips.
    """
    sources: dict[str | None, list[str]] = {}
    for typed in paths:
        name, _, path = typed.partition("=")
        plain = os.path.exists(typed) or not (name and path)
        sources.setdefault(None if plain else name, []).append(typed if plain else path)
    files = [path for group in sources.values() for path in group]
    out = out.checked(out.arguments, list(dict.fromkeys([*out.inputs, *files])))
    alone = len(files) == 1 and None in sources and not is_log(files[0])
    table = read_table(files[0], sheet=sheet) if alone else None
    paired = {"test": test, "gap": gap, "model": models, "filter": filter, "match": match}
    paired |= {"domains": domains, "item": item, "draws": draws}
    if table is not None and contests.vote_columns(table):
        scored = {"bounds": bounds, "lower-is-better": lower_is_better or None, "n": n}
        compared = {"baseline": baseline, "correction": correction, "task": task, "metric": metric}
        _refuse("a table of votes", **paired, **scored, **compared)
        independent = cluster is not None and len(cluster) == 1 and read_cluster(cluster[0])[1]
        _arena(table, [] if independent else cluster, position_bias, alpha, out)
        return
    _refuse("scores", **{"position-bias": position_bias})
    if ranks:
        _refuse("--ranks", baseline=baseline, gap=gap, domains=domains)
    if table is not None and (n is not None or (item is None and contests.is_leaderboard(table))):
        _refuse("a leaderboard", **paired, cluster=cluster)
        board = contests.read_leaderboard(table, metric, task)
        facts = {"Input": ", ".join(f"{role} in {name!r}" for role, name in board.columns.items())}
        given: dict[str, Any] = {"se": board.se, "n": board.n if n is None else n, "alpha": alpha}
        given |= {"bounds": bounds, "lower_is_better": lower_is_better}
        if ranks:
            _refuse("the ranks of a leaderboard", correction=correction)
            _show_ranks(llm.ranks_from_summary(board.scores, **given), out, facts, table.notes)
            return
        given["correction"] = "bonferroni" if correction == "single-step" else correction or "holm"
        found = llm.compare_from_summary(board.scores, baseline=baseline, **given)
        _show_differences(found, out, facts, table.notes)
        return
    _refuse("scores of single items", n=n)
    if task is not None and not ranks:
        raise ValueError("--task needs --ranks.")
    if cluster and len(cluster) > 1:
        raise ValueError("Scores of single items take one --cluster.")
    scores = llm.load_scores(
        sources if table is None else table,
        models=models,
        metric=metric,
        filter=filter,
        cluster=cluster[0] if cluster else None,
        domains=None if domains is None else read_domains(domains),
        bounds=bounds,
        lower_is_better=lower_is_better,
        match=match or "content",
        item=item,
        sheet=sheet,
    )
    facts = {"Models": named(scores.models), "Tasks": named(each.name for each in scores.tasks)}
    given = {"test": test or "bounded", "n_draws": draws, "alpha": alpha, "rng": seed}
    given |= {} if correction is None else {"correction": correction}
    if ranks:
        _show_ranks(llm.ranks(scores, task=task, **given), out, facts)
        return
    result = llm.compare(scores, baseline=baseline, **given)
    extra = {}
    if gap is not None:
        extra["items_needed"] = result.items_needed(gap)
        median = np.median(extra["items_needed"])
        count = counted(int(median), "item") if np.isfinite(median) else "an unknown number"
        facts["Needed"] = f"{count} per task to detect {gap:g} in the median comparison"
    _show_differences(result, out, facts, (), **extra)


def _refuse(what: str, **given: object) -> None:
    for name, value in given.items():
        if value is not None:
            raise ValueError(f"--{name} does not go with {what}.")


def _arena(
    table: Table, clusters: list[str] | None, sided: bool | None, alpha: float, out: Output
) -> None:
    votes = contests.read_votes(table, clusters)
    found = llm.arena(
        votes.left,
        votes.right,
        votes.winner,
        cluster=votes.clusters or None,
        few_clusters="fixed" if clusters is None else "random",
        position_bias=sided,
        alpha=alpha,
    )
    counts = zip(votes.clusters, found.options.get("n_clusters", ()), strict=True)
    facts = {
        "Votes": f"{found.n_items:,}, in {', '.join(map(repr, votes.columns))}",
        "Clusters": ", ".join(f"{count:,} in {name!r}" for name, count in counts) or "none",
    }
    if found.fixed:
        flags = " ".join(f"--cluster {shlex.quote(name)}" for name in votes.clusters)
        facts["Clusters"] += f". For ranks that hold beyond those, give {flags}"
    _show_ranks(found, out, facts, votes.notes)


def _show_ranks(
    order: llm.Ranks, out: Output, facts: dict[str, str], notes: Iterable[str] = ()
) -> None:
    best_first = order.leading_rows(len(order.mean))
    rows = {k: v[best_first] for k, v in {"model": order.labels, **order.columns()}.items()}
    shown = {k: v for k, v in rows.items() if not k.startswith("strength")}
    emit(order, out, facts=facts, notes=notes, columns=rows, top=shown)


def _show_differences(
    result: llm.PairwiseDifferences,
    out: Output,
    facts: dict[str, str],
    notes: Iterable[str] = (),
    **extra: Any,
) -> None:
    facts["Test"] = f"{result.options['test']}, {result.options['correction']}"
    facts["Intervals"] = str(result.interval_guarantee)
    columns = {"p_adjusted" if k == "adjusted" else k: v for k, v in result.columns().items()}
    strongest = np.lexsort((np.asarray(result.p), ~result.rejected))[: out.n_rows]
    shown = {k: v[strongest] for k, v in columns.items() if k not in ("se", "p", "rejected")}
    emit(result, out, facts=facts, notes=notes, columns=columns | extra, top=shown, extra=extra)
