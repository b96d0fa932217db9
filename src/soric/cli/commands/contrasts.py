"""Compare the means of a trial's arms, with a control or in all pairs."""

from typing import Any

from soric import fwer
from soric.cli import pictures
from soric.cli.emit import emit
from soric.cli.options import TERMINAL, Alpha, InputFile, Output, Sheet
from soric.core.checks import Alternative
from soric.fwer.comparisons import Method
from soric.tables import read_table
from soric.tables.columns import listed, quoted


def _control(wanted: str, labels: list[str], column: str) -> str:
    if wanted in labels:
        return wanted
    alike = [label for label in labels if label.casefold() == wanted.strip().casefold()]
    if len(alike) != 1:
        raise ValueError(f"--control is {wanted!r}, but {quoted(column)} holds {listed(labels)}.")
    return alike[0]


def command(
    file: InputFile,
    /,
    *,
    value: str | None = None,
    group: str | None = None,
    control: str | None = None,
    method: Method = "single-step",
    equal_var: bool = False,
    normal: bool = False,
    alternative: Alternative = "two-sided",
    margin: float = 0.0,
    alpha: Alpha = 0.05,
    plot: str | None = None,
    sheet: Sheet = None,
    out: Output = TERMINAL,
) -> None:
    """Compare group means by Dunnett's test against --control, or else Tukey's of all pairs.

    The table has one row per patient or unit.

    Args:
        value: The column of observations. By default its name tells.
        group: The column of arms. By default its name tells.
        control: The arm with which each other one is compared.
        method: single-step gives simultaneous intervals too; step-down rejects at least as much.
        equal_var: Pool the variances, as the classical tests do.
        normal: Take the groups to be normal, and make no allowance for skew.
        alternative: Whether each difference is tested for being greater, less or either.
        margin: The difference under the null hypotheses, as for non-inferiority.
        plot: Draw a forest plot here: .png, .svg or .pdf.
    """
    pictures.check_outputs({"--plot": plot}, {}, [file], out)
    table = read_table(file, sheet=sheet)
    value = table.choose(value, "response", option="--value")
    group = table.choose(group, "arm", option="--group")
    if value == group:
        raise ValueError(f"The column {quoted(group)} cannot be both --value and --group.")
    y, arms = table.numbers(value, finite=True), table.labels(group, missing="raise")
    labels = sorted(set(arms))
    if len({label.casefold() for label in labels}) < len(labels):
        raise ValueError(f"Arms in {quoted(group)} differ only in letter case: {listed(labels)}.")
    settings: dict[str, Any] = {
        "equal_var": equal_var,
        "normal": normal,
        "method": method,
        "alternative": alternative,
    }
    settings |= {"margin": margin, "alpha": alpha}
    if control is None:
        result = fwer.tukey(y, arms, **settings)
    else:
        result = fwer.dunnett(y, arms, control=_control(control, labels, group), **settings)
    if plot:
        pictures.draw(result, "forest", plot)
    columns = {"comparison": result.labels, **result.columns()}
    columns = {"p_adjusted" if name == "adjusted" else name: v for name, v in columns.items()}
    top = {name: v for name, v in columns.items() if name not in ("se", "statistic", "df", "p")}
    facts = {
        "Input": f"{table.name}, {quoted(value)} by {quoted(group)}",
        "Groups": result.design[0],
    }
    emit(result, out, facts=facts, columns=columns, top=top)
