"""Choosing columns by their names. Nothing here reads a cell."""

import difflib
import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Literal

from soric.core.statements import InputError, option

FileScale = Literal["p", "log", "log10", "neglog10"]

_P = r"(?:p|pv|pvals?|pvalues?)"
_RAW = r"(?:raw|nominal|nom|unadjusted|unadj|uncorrected|uncorr|unc)"
_PLAIN_NAME = re.compile(
    rf"{_RAW}?{_P}{_RAW}?|pr[tzf]|prchisq|prchi|p[tz]|probf|probt|probchisq"
    r"|sig(?:[12]tailed)?|pwert|valorp|valeurp|pvalor|unadj"
)
_LOG_NAME = re.compile(rf"(neg|negative|minus|m|n)?(log10|log|ln|l){_P}|{_P}(neg|m)?(log10|log|ln)")
_P_WORD = re.compile(rf"{_P}|.+pval(?:ue)?s?|pval(?:ue)?.+")
_ADJUSTED_WORD = re.compile(
    rf"{_P}?(?:adj|adjust|adjusted|corr|corrected|fdr|fwer?|bh|bonf|bonferroni|holm){_P}?"
    r"|q|qvals?|qvalues?|by|sidak|hochberg|hommel|benjamini|tukey|lfdr|gc"
)
# These test something other than the row's own hypothesis, or are no results at all.
_SIDE_WORDS = frozenset(
    {"het", "heterogeneity", "hwe", "hw", "levene", "format", "signif", "threshold", "cutoff"}
)
_LOG_WORD = re.compile(rf"(?:{_P})?(?:neg|negative|minus|m|n)?(?:log\d*|ln|lg)(?:adj)?(?:{_P})?")
# In "P-value (log-rank)" or "logFC p", the logarithm is not that of p.
_OTHER_LOGS = re.compile(
    r"log\d*[\W_]*(?:rank|f[cp]\b|fc|fold|ratio|odds|lik|linear|normal|cpm|[oh]r(?![a-z]))", re.I
)
# What else is done to p-values: 1 - p, a sign, a factor, a root.
_TRANSFORMED = re.compile(
    r"(?:^x|(?<![a-z\d]))(?:1|one)[\s_.]*(?:[-\u2212\u2013/]|minus|m(?=p))[\s_.(]*(?:p|sig)"
    r"|^x1\.+p|^[-\u2212]\s*p|signed(?![\W_]*rank)|sign\s*[(*]|phred|sqrt|percent|%|complement"
    r"|(?<![a-z\d])10[\s*x\u00d7]*l[og]|(?:[*\u00d7]|\bx)\s*1[0e]"
    r"|^(?:neg|negative|minus|inv|inverse|logit|probit)[\s_.]*p(?:[\W_]*val(?:ue)?s?)?$"
    r"|^(?:logit|probit|exp|z|qnorm)\s*\(\s*p|p\s*(?:\^|\*\*)\s*2|posterior"
)
_MAX_LISTED = 25


@lru_cache(2**16)
def name_key(name: str) -> str:
    """`name` without letter case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", name.casefold())


def spelling_key(name: str) -> str:
    """`name` without its letter case, spacing and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def header_key(cells: Iterable[str]) -> str:
    """What a header has in common with its repeats, as in files that were joined end to end."""
    return re.sub(r'[\s"\ufeff]', "", "".join(cells)).lower()


def _words(name: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return re.findall(r"[^\W_]+", spaced.casefold())


def quoted(text: object, limit: int = 60) -> str:
    """A user's text, shortened and quoted for a message."""
    shown = str(text)
    return repr(shown if len(shown) <= limit else shown[:limit] + "...")


def listed(names: Sequence[str]) -> str:
    """Names for a message, cut short when they are many."""
    more = f" and {len(names) - _MAX_LISTED} more" if len(names) > _MAX_LISTED else ""
    return ", ".join(map(quoted, names[:_MAX_LISTED])) + more


def unique_names(header: Sequence[str]) -> list[str]:
    """Distinct names for a header: a blank becomes `column_3`, a second `p` `p (2)`."""
    names: dict[str, None] = {}
    for position, typed in enumerate(header, 1):
        name = typed.strip() or f"column_{position}"
        # Polars would take a name like "*" or "^a$" for a selection of columns.
        if name == "*" or (name.startswith("^") and name.endswith("$")):
            name = f"({name})"
        while name in names:
            name = f"{name} ({position})"
        names[name] = None
    return list(names)


def spelled_like(names: Sequence[str], like: Sequence[str]) -> list[str]:
    """`names` in the letter case of `like`, if that is all that tells them apart."""
    spelling = {name.casefold(): name for name in like}
    respelled = [spelling.get(name.casefold(), name) for name in names]
    return respelled if sorted(respelled) == sorted(like) else list(names)


def _matches(names: Sequence[str], wanted: str) -> list[str]:
    wanted = wanted.strip()
    twins = re.compile(re.escape(wanted) + r" \(\d+\)")
    if wanted in names:
        return [name for name in names if name == wanted or twins.fullmatch(name)]
    return [name for name in names if name.casefold() == wanted.casefold()] or [
        name for name in names if name_key(name) == name_key(wanted) != ""
    ]


def match_column(names: Sequence[str], wanted: str, source: str) -> str:
    """The column that the user means by `wanted`: a name in any case, or a position from 1."""
    found = _matches(names, wanted)
    if len(found) == 1:
        return found[0]
    if found:
        positions = " or ".join(str(names.index(name) + 1) for name in found)
        raise InputError(
            "column",
            f"{source} has more than one column named {quoted(wanted)}. "
            f"Give its position instead: {positions}.",
        )
    if wanted.isdecimal() and 1 <= int(wanted) <= len(names):
        return names[int(wanted) - 1]
    close = difflib.get_close_matches(wanted, names, n=1)
    hint = f" Did you mean {quoted(close[0])}?" if close else ""
    raise InputError(
        "column", f"{source} has no column {quoted(wanted)}.{hint} Its columns are {listed(names)}."
    )


def first_usual(names: Sequence[str], usual: Iterable[str], source: str) -> str | None:
    """The column that has the earliest of the `usual` names, if any has one."""
    keys = set(map(name_key, names))
    present = (each for each in usual if name_key(each) in keys and _matches(names, each))
    return next((match_column(names, wanted, source) for wanted in present), None)


def is_adjusted_name(name: str) -> bool:
    """Whether the name says that the column is already adjusted for multiplicity."""
    bare = re.sub(r"^(?:neg|minus|m|n)?log(?:10)?", "", name_key(name))
    words = [*_words(name), bare]
    return not _PLAIN_NAME.fullmatch(bare) and any(map(_ADJUSTED_WORD.fullmatch, words))


def is_pvalue_name(name: str) -> bool:
    """Whether this is a usual name of raw p-values, on any scale."""
    key = name_key(name)
    if re.fullmatch("p[tz]", key):
        return ">" in name
    # "Sig." is SPSS's p-value; elsewhere "sig" flags rows.
    if key == "sig":
        return name.strip().casefold() == "sig."
    return bool(_PLAIN_NAME.fullmatch(key) or _LOG_NAME.fullmatch(key))


def _mentions_pvalue(name: str) -> bool:
    words = _words(name)
    return not _SIDE_WORDS.intersection(words) and any(
        _P_WORD.fullmatch(word) or (len(word) > 3 and _LOG_NAME.fullmatch(word)) for word in words
    )


def is_pvalue_column(name: str) -> bool:
    """Whether the name speaks of p-values, raw or not."""
    return is_pvalue_name(re.sub(r" \(\d+\)$", "", name)) or _mentions_pvalue(name)


def _subject(name: str) -> set[str]:
    """The words of a name that say what was tested."""
    plain = rf"{_P}|{_RAW}|value|val|neg|negative|minus|10|1|x|signed"
    return {w for w in _words(name) if not re.fullmatch(plain, w) and not _LOG_WORD.fullmatch(w)}


def pvalue_candidates(names: Sequence[str]) -> list[str]:
    """The columns whose names could be those of raw p-values."""
    found = [n for n in names if ("p" in n.lower() or "sig" in n.lower()) and is_pvalue_column(n)]
    found = [name for name in found if not is_adjusted_name(name)]
    # A log column beside the plain one of the same test is derived from it.
    plain = [_subject(name) for name in found if scale_of_name(name) == "p"]
    return [name for name in found if scale_of_name(name) == "p" or _subject(name) not in plain]


def one_pvalue_column(found: Sequence[str], names: Sequence[str], source: str) -> str:
    """The only one of the candidates `found` among `names`, or an error that asks for it."""
    if len(found) == 1:
        return found[0]
    if found:
        raise InputError(
            "several_columns",
            f"{source} has several columns that could be the p-values: {listed(found)}. "
            f"Choose one with {option('column')}.",
        )
    if adjusted := [name for name in names if is_adjusted_name(name)]:
        raise InputError(
            "column",
            f"{source} has no column of raw p-values, only {listed(adjusted)}, already adjusted. "
            f"Export the raw p-values, or name their column with {option('column')}.",
        )
    raise InputError(
        "column",
        f"{source} has no column named like p-values. Its columns are {listed(names)}. "
        f"Choose one with {option('column')}.",
    )


def scale_of_name(name: str) -> FileScale | Literal["either log10", "some log", "transformed"]:
    """The scale that a column's name states.

    "either log10" leaves the sign to the values (REGENIE's `LOG10P` is positive), and "some log"
    leaves the base open too. "transformed" is none of the scales that can be read.
    """
    name = _OTHER_LOGS.sub(" ", name)
    key = name_key(name)
    if _TRANSFORMED.search(name.casefold()):
        return "transformed"
    if key == "lp":
        return "neglog10"
    if not _LOG_NAME.fullmatch(key) and not any(map(_LOG_WORD.fullmatch, _words(name))):
        return "p"
    minus = r"(?:(?<![a-z])[-\u2212\u2013]\s*|neg\w*?\W*|minus[\W_]*|(?<![a-z])[mn])l"
    negated = re.search(minus, name.casefold())
    natural = "log" not in key and "ln" in key
    if re.search(r"log(?!10)\d", key) or (negated and natural):
        return "some log"
    if natural:
        return "log"
    if negated or not re.search("lo?g", key):
        return "neglog10"
    return "either log10" if re.search("log10|lg", key) else "some log"
