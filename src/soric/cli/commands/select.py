"""Select the columns that matter to a response, given all the others."""

from typing import Any, Literal

import numpy as np
import polars as pl

from soric.cli.emit import emit
from soric.cli.options import TERMINAL, Alpha, InputFile, Output, Seed, Sheet
from soric.core.discoveries import Discoveries
from soric.core.statements import InputError, option
from soric.tables import read_plink, read_table
from soric.tables.columns import listed
from soric.tables.features import named_columns, read_features, read_response

FLAGS = {"n_draws": "draws", "n_copies": "copies", "n_jobs": "jobs"}


def _sampler(name: str, X: pl.DataFrame) -> Any:
    from soric import knockoffs

    if name in ("markov", "hmm"):
        return (knockoffs.MarkovChain if name == "markov" else knockoffs.HiddenMarkov).fit(X)
    plain = {"fixed": knockoffs.FixedX, "gaussian": knockoffs.Gaussian, "copula": knockoffs.Copula}
    return plain[name]()


_TAKES = {
    "additive": ("keep", "categorical", "family", "correction"),
    "knockoffs": ("sampler", "statistic", "n_draws", "n_copies"),
    "crt": ("sampler", "statistic", "n_draws", "correction"),
}


def command(
    file: InputFile,
    /,
    *,
    response: str,
    features: list[str] | None = None,
    exclude: list[str] | None = None,
    keep: list[str] | None = None,
    categorical: list[str] | None = None,
    family: Literal["gaussian", "binomial", "multinomial", "poisson"] | None = None,
    correction: str | None = None,
    method: Literal["additive", "knockoffs", "crt"] | None = None,
    sampler: Literal["fixed", "gaussian", "copula", "markov", "hmm"] | None = None,
    statistic: str | None = None,
    draws: int | None = None,
    copies: int | None = None,
    alpha: Alpha = 0.1,
    seed: Seed = None,
    jobs: int | None = None,
    sheet: Sheet = None,
    out: Output = TERMINAL,
) -> None:
    """Select the columns that matter to a response, given all the others.

    Args:
        response: The response's column: numbers, counts or classes. For a .bed file, phenotype.
        features: The candidate columns, joined by commas. By default all but ids and dates.
        exclude: Columns to leave out, joined by commas.
        keep: Covariates to adjust for and not test, joined by commas.
        categorical: Columns whose numbers are labels of levels, joined by commas.
        family: The kind of response. By default its values tell.
        correction: The adjustment of the p-values: bh, by, holm and so on.
        method: By default additive, which takes text and empty cells. Knockoffs, which the next
            four options imply, and the conditional randomisation test need complete numbers.
        sampler: Fixed-X, or a law fitted to the features. By default the data decide.
        statistic: For knockoffs: reweighted, lasso, lasso_cv, logistic, poisson, entry or
            marginal. For crt: distilled or marginal.
        draws: Draws of knockoffs to combine, or of each column for crt.
        copies: Knockoffs of each feature. As few as 1 / (alpha copies) can be selected.
        jobs: Parallel workers for knockoffs and crt; -1 is every core.
    """
    asked = {"keep": keep, "categorical": categorical, "family": family, "correction": correction}
    asked |= {"sampler": sampler, "statistic": statistic}
    given: dict[str, Any] = {**asked, "n_draws": draws, "n_copies": copies}
    given = {name: value for name, value in given.items() if value is not None}
    method = method or ("knockoffs" if given.keys() & _TAKES["knockoffs"] else "additive")
    if stray := [name for name in given if name not in _TAKES[method]]:
        raise InputError(stray[0], f"{option(stray[0])} does not apply to --method {method}.")
    source = read_plink(file).to_frame() if file.endswith(".bed") else file
    table, mixed = read_table(source, sheet=sheet), method == "additive"
    if not len(table):
        raise InputError("file", f"{table.name} has no rows.")
    target = table.column(response)
    dropped, held = {target, *named_columns(table, exclude)}, named_columns(table, keep)
    named, levelled = (named_columns(table, n) for n in (features, given.pop("categorical", [])))
    X, notes = read_features(table, dropped, named, held, levelled, mixed=mixed)
    names, y = X.columns, read_response(table, target, complete=not mixed)
    result: Discoveries
    if mixed:
        from soric.features import select

        given["keep"] = held
        result = select(X, y, alpha=alpha, **given)
        facts = {"Model": f"{result.options['family']}, by {result.options['fit']}"}
    else:
        from soric import knockoffs

        given |= {"sampler": sampler and _sampler(sampler, X), "rng": seed, "n_jobs": jobs}
        result = (knockoffs.crt if method == "crt" else knockoffs.select)(
            X, y, alpha=alpha, **given
        )
        facts = {}
    rows = result.to_frame("polars").rename({"label": "feature"})
    facts = {
        "Input": f"{len(table):,} rows, response {target!r}",
        "Features": listed(names),
        **facts,
    }
    emit(
        result,
        out,
        facts=facts | ({"Kept": listed(held)} if held else {}),
        notes=[*table.notes, *notes],
        columns=rows,
        top=rows[result.leading_rows(out.n_rows)],
        extra={"response": target, "selected": np.array(names)[result.rejected].tolist()},
    )
