"""Test whether a model was trained on a benchmark."""

from typing import Annotated, Any

from cyclopts import Parameter

from soric import llm
from soric.cli.emit import emit
from soric.cli.options import TERMINAL, Alpha, Output, Seed, Sheet
from soric.llm.canonical_order import Correction
from soric.llm.shard_scores import Method
from soric.tables import read_table
from soric.tables.evaluations.examples import read_examples, read_likelihoods

FLAGS = {"n_shuffles": "shuffles", "n_permutations": "permutations"}


def command(
    files: list[str],
    /,
    *,
    model: str | None = None,
    scores: bool = False,
    fields: Annotated[list[str] | None, Parameter(name="--field")] = None,
    strata: str | None = None,
    reverse: Annotated[bool, Parameter(negative="--no-reverse")] = True,
    join: str = "\\n",
    method: Method = "permutation",
    correction: Correction = "holm",
    shard_size: int | None = None,
    shuffles: int | None = None,
    permutations: int | None = None,
    batch_size: int = 4,
    device: str | None = None,
    alpha: Alpha = 0.05,
    seed: Seed = None,
    sheet: Sheet = None,
    out: Output = TERMINAL,
) -> None:
    r"""Test whether a model prefers a benchmark's published order to shuffles of it.

    Args:
        files: One file per benchmark, in its published order: .txt, .jsonl, .json or a table.
        model: A Hugging Face causal language model, by name or folder.
        scores: Instead, the file holds log-likelihoods: a row per shard, a column named
            published, and a column named shuffle... for each shuffle.
        fields: The field or column of an example's text; repeat it to join several. By default,
            the whole line.
        strata: The field or column of topics, for a benchmark that is ordered by them.
        reverse: Without --strata, weigh each order against its reverse, so that topics do not
            pass for memory. Turn it off for a benchmark that was published shuffled.
        join: What joins examples; \n is a new line.
        method: permutation is exact; t is asymptotic.
        correction: Across benchmarks: holm for the FWER, by or bh for the FDR.
        shard_size: Examples per shard: by default 10, or as many as fit the context.
        shuffles: Scored shuffles per shard, with --strata or --no-reverse.
        permutations: Combinations of the scored orders.
        batch_size: Sequences scored at once.
        device: Where to run the model, such as cuda.
    """
    if scores == (model is not None):
        raise ValueError("Give either --model, or --scores if the file holds log-likelihoods.")
    shared: dict[str, Any] = {"method": method, "n_permutations": permutations}
    shared |= {"alpha": alpha, "rng": seed}
    if scores:
        if len(files) > 1:
            raise ValueError("--scores takes one file. `soric adjust` corrects several p-values.")
        given = {"field": fields, "strata": strata, "shard-size": shard_size, "shuffles": shuffles}
        if unused := [name for name, value in given.items() if value is not None]:
            raise ValueError(f"--{unused[0]} needs --model; with --scores the shuffles are made.")
        table = read_table(files[0], sheet=sheet)
        test = llm.contamination_from_scores(*read_likelihoods(table), **shared)
        emit(test, out, notes=table.notes, top={})
        return
    read = {path: read_examples(path, fields=fields, strata=strata, sheet=sheet) for path in files}
    examples: Any = {path: texts for path, (texts, _) in read.items()}
    labels: Any = {path: topics for path, (_, topics) in read.items()}
    if len(read) == 1:
        examples, labels = examples[files[0]], labels[files[0]]
    scorer = llm.ModelScorer(
        model, separator=join.replace("\\n", "\n"), batch_size=batch_size, device=device
    )
    result = llm.contamination(
        examples,
        scorer,
        strata=labels,
        reverse=reverse,
        shard_size=shard_size,
        n_shuffles=shuffles,
        correction=correction,
        **shared,
    )
    emit(result, out, facts={"Model": str(model)}, top={} if len(read) == 1 else None)
