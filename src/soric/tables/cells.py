"""What the text of a cell means, as Polars expressions that also run on lazy scans."""

import math
import re
import sys

import polars as pl

MISSING = frozenset(
    {"", ".", "-", "--", "\u2013", "\u2014", "\\n", "missing", "none", "null"}
    | {"na", "n/a", "n.a.", "#na", "#n/a", "<na>", "nan", "-nan"}
)
# Below this a float loses digits, and then becomes 0.
SMALLEST_NORMAL = sys.float_info.min

_SUPERSCRIPTS = "\u2070\u00b9\u00b2\u00b3\u2074\u2075\u2076\u2077\u2078\u2079\u207b"
_DASHES = "\u2212\u2013\u2010\u2011"
_TIMES_TEN = r"\s*[x*\u00d7\u00b7]\s*10\s*(?:\^|\*\*)?\s*\(?([-+]?\d+)\)?$"
GROUPED_WITH_COMMAS = r"^[-+]?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d*)?%?$"
GROUPED_WITH_POINTS = r"^[-+]?[1-9]\d{0,2}(?:\.\d{3})+(?:,\d*)?%?$"
_SURELY_GROUPED = r"^[-+]?[1-9]\d{0,2}(?:(?:\.\d{3})+,\d*|(?:\.\d{3}){2,})%?$"
_GROUPED_WITH_SPACES = r"^[-+]?[1-9]\d{0,2}(?:[\s'\u2019]\d{3})+(?:[.,]\d*)?%?$"
UPPER_BOUND = r"^(?:[pP]\s*)?[<\u2264]=?\s*"
LOWER_BOUND = r"^(?:[pP]\s*)?[>\u2265]=?\s*"
_NUMBER_LIKE = re.compile(
    rf"(?:p\s*)?[<>=\u2264\u2265]*\s*[-+{_DASHES}]?"
    r"(?:inf|[1-9]\d{0,2}(?:[.,\u00a0\u202f']\d{3})+(?:[.,]\d+)?"
    rf"|(?:\d+(?:[.,\uff0e]\d*)?|[.,]\d+)(?:[ed][-+{_DASHES}]?\d+)?"
    rf"(?:\s*[x*\u00d7\u00b7]\s*10\S+|[\^{_SUPERSCRIPTS}]\S+)?)\s*(?:%|\**)",
    re.IGNORECASE,
)
COMMENT = r"^\s*(?:#(?:[#\s]|!\{|$)|```)"
FOOTNOTE = (
    r"(?i)^\s*(?:[*\u2020\u2021\u00a7].*\s\S|(?:notes?|sources?|abbreviations?|legend)\s*[:.]\s"
    r"|signif\. codes|\(\d+ rows?\b)"
)


def looks_numeric(cell: str) -> bool:
    """Whether one cell reads as a number or a bound. It serves to find a table's layout."""
    return len(cell) < 1000 and _NUMBER_LIKE.fullmatch(cell.strip()) is not None


def looks_grouped(cell: str) -> bool:
    """Whether one cell is a number like `12 345`, which could also be two fields."""
    return re.match(_GROUPED_WITH_SPACES, cell.strip()) is not None


def looks_missing(cell: str) -> bool:
    """Whether one cell is empty or a usual spelling of missing."""
    return cell.strip().lower() in MISSING


def is_word(cell: str) -> bool:
    """Whether one cell is neither a number nor missing."""
    return not looks_missing(cell) and not looks_numeric(cell)


def starts_footnote(cell: str) -> bool:
    """Whether a row's first cell opens as footnotes do: `Note:`, `* p < 0.05`."""
    return re.match(FOOTNOTE, cell) is not None


def is_missing(text: pl.Expr) -> pl.Expr:
    """Whether each cell is empty or a usual spelling of missing."""
    return text.fill_null("").str.strip_chars().str.to_lowercase().is_in(sorted(MISSING))


def matches(text: pl.Expr, pattern: str) -> pl.Expr:
    """Whether each cell, less its padding, fits the pattern."""
    return text.str.strip_chars().str.contains(pattern)


def _plain(text: pl.Expr, decimal_comma: bool) -> pl.Expr:
    """Each number respelled with a decimal point, a plain minus and `e`."""
    text = (
        text.str.strip_chars()
        # The caret keeps a raised footnote mark from becoming one more digit.
        .str.replace(f"([{_SUPERSCRIPTS}]+)", "^${1}")
        .str.normalize("NFKC")
        .str.replace_all(f"[{_DASHES}]", "-")
        .str.replace(r"^10\^", "1x10^")
        .str.replace(_TIMES_TEN, "e${1}")
        .str.replace(r"(\d)[dD]([-+]\d+)$", "${1}e${2}")
    )
    spaced = text.str.contains(_GROUPED_WITH_SPACES)
    text = pl.when(spaced).then(text.str.replace_all(r"[\s'\u2019]", "")).otherwise(text)
    mark, pattern = (".", _SURELY_GROUPED) if decimal_comma else (",", GROUPED_WITH_COMMAS)
    ungrouped = text.str.replace_all(mark, "", literal=True)
    text = pl.when(text.str.contains(pattern)).then(ungrouped).otherwise(text)
    return text.str.replace(",", ".", literal=True) if decimal_comma else text


def tidy_number(text: pl.Expr, *, decimal_comma: bool = True) -> pl.Expr:
    """Each cell as a float if padding or a decimal comma is all that is unusual, else null."""
    text = text.str.strip_chars()
    text = text.str.replace(",", ".", literal=True) if decimal_comma else text
    return text.cast(pl.Float64, strict=False)


def number(text: pl.Expr, *, decimal_comma: bool = True) -> pl.Expr:
    """Each cell as a float, or null where it is no number.

    This reads every spelling, at some cost: try `tidy_number` first, and apply this only to
    the cells that it leaves null.
    """
    plain = _plain(text, decimal_comma)
    return plain.str.replace(r"\s*%$", "e-2").cast(pl.Float64, strict=False)


def without_marks(text: pl.Expr) -> pl.Expr:
    """Each cell without the marks that papers put around a p-value: `p =`, `<`, stars."""
    leading = rf"{UPPER_BOUND}|{LOWER_BOUND}|^[pP]\s*=\s*"
    return text.str.strip_chars().str.replace(leading, "").str.replace(r"\s*\*+$|\s+\.$", "")


def pvalue(text: pl.Expr) -> pl.Expr:
    """Each cell as a p-value. A bound gives the largest p-value that it allows."""
    value = number(without_marks(text))
    return pl.when(matches(text, LOWER_BOUND) & value.is_between(0, 1)).then(1.0).otherwise(value)


def neglog10_pvalue(text: pl.Expr) -> pl.Expr:
    """Each cell's -log10(p), read from its digits so that `1e-400` gives 400.

    A negative cell gives NaN and a true zero gives infinity.
    """
    plain = _plain(without_marks(text), decimal_comma=True).str.replace(r"\s*%$", "e-2")
    parts = plain.str.extract_groups(r"^([^eE]+)(?:[eE]([-+]?\d+))?$")
    digits, exponent = parts.struct.field("1"), parts.struct.field("2")
    # A fixed-point number can underflow through its leading zeros alone.
    zeros = digits.str.extract(r"^0?\.(0*)").str.len_bytes().fill_null(0)
    mantissa = digits.str.replace(r"^0?\.0*", "0.").cast(pl.Float64, strict=False)
    from_digits = zeros - mantissa.log10() - exponent.cast(pl.Float64).fill_null(0)
    value = pvalue(text)
    return pl.when(value.abs() < SMALLEST_NORMAL).then(from_digits).otherwise(0.0 - value.log10())


def pvalue_text(neglog10: pl.Expr) -> pl.Expr:
    """Each -log10(p) as the text of p, such as `3e-400`, however small p is."""
    exponent = (-neglog10).floor()
    # The logarithm's own rounding leaves about ten digits of the mantissa.
    mantissa = (10.0 ** (-neglog10 - exponent)).round(9)
    carry = mantissa >= 10
    digits = pl.when(carry).then(1.0).otherwise(mantissa).cast(pl.String).str.strip_suffix(".0")
    tiny = pl.concat_str(digits, pl.lit("e"), (exponent + carry).cast(pl.Int64, strict=False))
    ordinary = (10.0**-neglog10).round_sig_figs(13).fill_nan(None).cast(pl.String)
    is_tiny = neglog10.is_finite() & (neglog10 > -math.log10(SMALLEST_NORMAL) - 30)
    return pl.when(is_tiny).then(tiny).otherwise(ordinary)


def typed_bound(text: pl.Expr) -> pl.Expr:
    """The most that rounds to each zero like `0.000`; 0 for `0`, `0.0` and `0.0e+00`."""
    decimals = text.str.extract(r"^[\sp=]*0?[.,](00+)[\s*]*$").str.len_bytes().cast(pl.String)
    return ("0.5e-" + decimals).cast(pl.Float64).fill_null(0)
