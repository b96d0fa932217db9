"""Reading losses, settings and targets for the risk functions."""

from typing import Any

from soric.conformal.class_scores import label_array
from soric.core.arrays import Array, Data, Floats
from soric.core.checks import check_length, check_number, refuse
from soric.core.dates import dates_of
from soric.core.inputs import as_floats, as_numbers
from soric.core.labels import column_labels, row_labels, same_labels
from soric.core.statements import InputError

_UNBOUNDED = (
    "losses must lie between 0 and bound = {:g}. Give the true bound, or clip the loss and "
    "control that: neither risk_control nor learn_then_test can certify an unbounded loss."
)


def loss_table(
    losses: Any, settings: Array | None, bound: float, name: str
) -> tuple[Floats, float, Array | None]:
    """Rows by settings, within [0, bound]; the rounding that their type allows; their dates."""
    if callable(losses):
        if settings is None:
            raise InputError("settings", "A loss function needs the settings to call it with.")
        columns = [losses(each) for each in settings.tolist()]
        by_setting, precision = as_numbers(columns, name)
        table, losses = by_setting.T, columns[0]
    else:
        table, precision = as_numbers(losses, name)
    table = as_floats(table, name, ndim=None, allow_infinite=True)
    if table.ndim != 2 or not table.size:
        raise InputError(
            name,
            f"{name} has shape {table.shape}; give a row per calibration point and a column per "
            "setting.",
        )
    if settings is not None:
        check_length(settings, "settings", table.shape[1], f"a row of {name}")
    slack = 4 * precision * bound
    refuse((table < -slack) | (table > bound + slack), table, name, _UNBOUNDED.format(bound))
    return table, slack, dates_of(losses)


def as_settings(settings: Data, losses: Any) -> Array | None:
    """The settings, by default the columns of `losses`; None if nothing names them."""
    given = column_labels(losses) if settings is None else settings
    if given is None:
        return None
    listed = given.tolist() if hasattr(given, "tolist") else list(given)
    if not listed:
        raise InputError("settings", "settings is empty.")
    if (columns := column_labels(losses)) is not None:
        # Settings that carry the columns' names, as values or as an index, must keep their order.
        for names in (listed, row_labels(settings)):
            if names is not None and set(map(str, names)) == set(map(str, columns)):
                same_labels(
                    **{
                        "the columns of losses": [*map(str, columns)],
                        "settings": [*map(str, names)],
                    }
                )
    return label_array([tuple(each) if isinstance(each, list) else each for each in listed])


def check_target(value: Any, name: str, bound: float) -> float:
    """A limit on the risk, strictly between 0 and `bound`."""
    if not 0 < check_number(value, name) < bound:
        raise InputError(
            name, f"{name} is {value!r}; it must lie strictly between 0 and {bound:g}."
        )
    return float(value)
