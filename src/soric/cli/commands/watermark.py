"""Generate watermarked text, and test text for a watermark."""

import os
import re
import sys
from collections.abc import Callable
from dataclasses import replace
from typing import Annotated, Any, Literal

import numpy as np
import polars as pl
from cyclopts import App, Parameter

from soric.cli import terminal
from soric.cli.emit import emit
from soric.cli.options import TERMINAL, Alpha, Json, Output, Seed, Sheet
from soric.core.randomness import resolve_seed
from soric.llm import watermark
from soric.llm.watermark.detection import Correction
from soric.llm.watermark.schemes import Scheme
from soric.tables import read_text, replacing, write_frame
from soric.tables.evaluations.examples import TABLE, read_lines, read_texts, token_ids
from soric.tables.source import source_name
from soric.tables.writing import same_file

command = App(help="Generate watermarked text, and test text for a watermark.")

FLAGS = {"n_draws": "draws"}

_VARIABLE = "SORIC_WATERMARK_SECRET"
# The parser's own error would repeat a stray word, which may be the secret.
_ONE_FILE = f"Give one file. The secret comes from --secret-file or {_VARIABLE}."
SecretFile = Annotated[
    str | None,
    Parameter(help=f"The file that holds the secret. Without it, {_VARIABLE} must hold it."),
]
# Accepted only to be refused, because the parser's own error would repeat the value.
TypedSecret = Annotated[
    str | None, Parameter(name=["--secret", "--key", "--hashing-key"], show=False)
]
Context = Annotated[
    int | None,
    Parameter(help="How many preceding tokens choose a key: by default 3, or 1 for transformers."),
]
GreenShare = Annotated[float, Parameter(help="The share of tokens on a green list.")]
KeyLength = Annotated[int, Parameter(help="For the position scheme, the rows of the key.")]


def _secret(path: str | None, typed: str | None, text_file: str | None) -> str:
    if typed is not None:
        raise ValueError(
            "A secret on the command line is kept in the shell's history and shown to other "
            f"users. Use --secret-file or {_VARIABLE}."
        )
    if path is None:
        if _VARIABLE not in os.environ:
            raise ValueError(
                f"Give --secret-file or set {_VARIABLE}. `soric watermark secret FILE` makes one."
            )
        return os.environ[_VARIABLE].strip()
    if text_file is not None and (
        path == text_file or same_file(path, text_file) or same_file(text_file, path)
    ):
        raise ValueError("The secret and the text must come from different files.")
    try:
        return read_text(path).strip()
    except (OSError, ValueError):  # The name is not repeated: it may be the secret itself.
        raise ValueError("--secret-file must name a readable text file.") from None


def _mark(held: str, scheme: Scheme, context: int | None, **green: float) -> watermark.Watermark:
    width = 3 if context is None else context
    return watermark.Watermark(held, scheme=scheme, context=width, **green)


@command.command
def secret(file: str, /) -> None:
    """Write a new secret to a file that only you can read. No file is ever replaced.

    Args:
        file: The file to make.
    """
    with open(file, "x", opener=lambda name, flags: os.open(name, flags, 0o600)) as stream:
        stream.write(watermark.new_secret() + "\n")
    terminal.say(f"Wrote a new secret to {file}. Without it, marked text cannot be detected.")


@command.command
def generate(
    *prompts: str,
    model: str,
    prompt_file: str | None = None,
    secret_file: SecretFile = None,
    scheme: Scheme | Literal["position"] = "exponential",
    key_length: KeyLength = 256,
    context: Context = None,
    green_share: GreenShare = 0.25,
    bias: float = 2.0,
    max_new_tokens: int = 200,
    min_new_tokens: int = 0,
    temperature: float = 1.0,
    top_k: int | None = None,
    top_p: float | None = None,
    batch_size: int = 8,
    device: str | None = None,
    seed: Seed = None,
    output: Annotated[str | None, Parameter(name=["--output", "-o"])] = None,
    json: Json = False,
    typed: TypedSecret = None,
) -> None:
    """Continue prompts with watermarked text.

    Args:
        prompts: The prompts.
        model: A Hugging Face causal language model, by name or folder.
        prompt_file: A text file with one more prompt on each line.
        scheme: exponential, inverse and position leave the law of the text unchanged; green does
            not. position is for text that will be heavily edited.
        bias: What the green scheme adds to the logits of its list.
        max_new_tokens: The most tokens in a continuation.
        min_new_tokens: The fewest.
        temperature: Divides the logits.
        top_k: Sample from this many of the likeliest tokens.
        top_p: Sample from the likeliest tokens that hold this much probability.
        batch_size: Prompts run at once.
        device: Where to run the model, such as cuda.
        output: Write here: to a .csv, .tsv, .xlsx or .parquet file, a row of prompt and text for
            each; to any other, the texts exactly as generated, parted by blank lines.
    """
    held = _secret(secret_file, typed, prompt_file)
    mark = (
        watermark.PositionKeyed(held, key_length=key_length)
        if scheme == "position"
        else _mark(held, scheme, context, green_share=green_share, bias=bias)
    )
    listed = [*prompts, *(read_lines(prompt_file) if prompt_file else ())]
    if prompt_file and len(listed) == len(prompts):
        raise ValueError(f"{source_name(prompt_file)} is empty.")
    if not listed:
        raise ValueError("Give a prompt, or --prompt-file.")
    inputs = [path for path in (secret_file, prompt_file) if path]
    if output is not None:
        Output(path=output, json=json).checked((), inputs)
    seed = resolve_seed(seed)
    texts = watermark.generate(
        model,
        listed,
        mark,
        max_new_tokens=max_new_tokens,
        min_new_tokens=min_new_tokens,
        temperature=temperature,
        top_k=top_k,
        top_p=top_p,
        batch_size=batch_size,
        device=device,
        rng=seed,
    )
    if output is not None and TABLE.fullmatch(output):
        write_frame(pl.DataFrame({"prompt": listed, "text": texts}), output)
    elif output is not None and not (output == "-" and sys.stdout.isatty()):
        with replacing(output, inputs=inputs) as stream:
            stream.write("\n\n".join(texts).encode())
    elif not json:
        terminal.say("\n\n".join(texts))
    if json:
        terminal.print_json({**mark.settings, "seed": seed, "prompts": listed, "texts": texts})
    else:
        terminal.say(f"Seed {seed}", style="dim", stderr=True)


@command.command
def detect(
    file: str,
    /,
    *stray: Annotated[str, Parameter(show=False)],
    tokenizer: str | None = None,
    ids: bool = False,
    column: str | None = None,
    correction: Correction = "holm",
    secret_file: SecretFile = None,
    scheme: Scheme | Literal["position", "lefthash", "selfhash"] = "exponential",
    key_length: KeyLength = 256,
    context: Context = None,
    green_share: GreenShare = 0.25,
    vocab_size: int | None = None,
    device: str = "cpu",
    prompt: str | None = None,
    scan: bool = False,
    method: Literal["exact", "keys", "simulate", "bonferroni"] | None = None,
    draws: int | None = None,
    alpha: Alpha = 0.05,
    seed: Seed = None,
    sheet: Sheet = None,
    out: Output = TERMINAL,
    typed: TypedSecret = None,
) -> None:
    """Test a text, or a table of many, for a watermark.

    Args:
        file: The text, or a .csv, .tsv, .xlsx or .parquet table of texts; - is standard input.
        tokenizer: The generating model's name or folder. Only its tokenizer is loaded.
        ids: The file holds token ids, parted by spaces or commas. No tokenizer is then needed.
        column: The column of texts, if its name does not tell. With it, any file is a table.
        correction: Across texts: holm for the FWER, by or bh for the FDR.
        scheme: As in generation. lefthash and selfhash are transformers' own green lists, whose
            hashing key is then the secret.
        vocab_size: For transformers' schemes, the model's vocab_size.
        device: For transformers' schemes, the kind of device that generated the text.
        prompt: A start of the text to leave out.
        scan: Search for a marked passage, and say where it lies.
        method: exact (the default) or keys; with --scan, simulate (the default), keys or
            bonferroni.
        draws: How many random keys, or simulated texts, calibrate the test.
    """
    if stray:
        raise ValueError(_ONE_FILE)
    held = _secret(secret_file, typed, file)
    mark: watermark.Watermark | watermark.TransformersGreenList | watermark.PositionKeyed
    test: Callable[..., Any] = watermark.scan if scan else watermark.detect
    if scheme == "position":
        if scan or method is not None:
            raise ValueError(
                "The position scheme always searches passages and resamples keys; leave out "
                "--scan and --method."
            )
        mark, test = watermark.PositionKeyed(held, key_length=key_length), watermark.align
    elif scheme == "lefthash" or scheme == "selfhash":
        if vocab_size is None or not re.fullmatch(r"[0-9]{1,19}", held):
            raise ValueError(f"{scheme} needs --vocab-size, and a whole number as the secret.")
        mark = watermark.TransformersGreenList(
            vocab_size,
            hashing_key=int(held),
            greenlist_ratio=green_share,
            seeding_scheme=scheme,
            context_width=1 if context is None else context,
            device=device,
        )
    else:
        mark = _mark(held, scheme, context, green_share=green_share)
    if tokenizer is None and not ids:
        raise ValueError("Give --tokenizer MODEL, or --ids if the file holds token ids.")
    if tokenizer is None and prompt is not None:
        raise ValueError("--prompt is text, so it needs --tokenizer.")
    texts, table, column = read_texts(file, column, sheet, ids=ids)
    given: list[Any] = list(map(token_ids, texts)) if ids else texts
    options: dict[str, Any] = {} if method is None else {"method": method}
    result = test(
        given[0] if len(given) == 1 else given,
        mark,
        tokenizer=tokenizer,
        prompt=prompt,
        n_draws=draws,
        correction=correction,
        alpha=alpha,
        rng=seed,
        **options,
    )
    facts = {"Settings": ", ".join(f"{name} {value}" for name, value in mark.settings.items())}
    if passage := getattr(result, "text", None):
        brief = " ".join(passage.split())
        facts["Passage"] = brief if len(brief) < 90 else f"{brief[:40]} ... {brief[-40:]}"
    # A report records its inputs' digests, against which guesses at the secret could be checked.
    out = replace(out, inputs=(file,))
    if table is None:
        emit(result, out, facts=facts, top={})
        return
    columns = {"p_adjusted" if k == "adjusted" else k: v for k, v in result.columns().items()}
    if scan:
        tests = getattr(result, "tests", [result])
        columns["passage"] = np.array([each.text for each in tests], dtype=object)
    emit(result, out, facts={"Input": f"column {column!r}", **facts}, table=table, columns=columns)


@command.command
def contamination(
    file: str,
    /,
    *stray: Annotated[str, Parameter(show=False)],
    model: str,
    tokenizer: str | None = None,
    column: str | None = None,
    secret_file: SecretFile = None,
    scheme: Scheme = "exponential",
    context: Context = None,
    green_share: GreenShare = 0.25,
    device: str | None = None,
    alpha: Alpha = 0.05,
    sheet: Sheet = None,
    out: Output = TERMINAL,
    typed: TypedSecret = None,
) -> None:
    """Test whether a model was trained on a benchmark that was watermarked before its release.

    Args:
        file: A table of the marked examples, as `generate -o FILE.csv` writes.
        model: The Hugging Face causal language model to test, by name or folder.
        tokenizer: The name or folder of the model that wrote the examples, if its tokens differ.
        column: The column of examples, if its name does not tell. With it, any file is a table.
        scheme: As in generation.
        device: Where to run the model, such as cuda.
    """
    if stray:
        raise ValueError(_ONE_FILE)
    mark = _mark(_secret(secret_file, typed, file), scheme, context, green_share=green_share)
    texts, table, column = read_texts(file, column, sheet)
    if table is None:  # Read as one text, the joins between examples would count as contexts.
        raise ValueError("Give a table with an example in each row, or name its --column.")
    result = watermark.contamination(
        texts, model, mark, tokenizer=tokenizer, device=device, alpha=alpha
    )
    facts = {"Input": f"column {column!r}", "Model": model}
    emit(result, replace(out, inputs=(file,)), facts=facts, top={})
