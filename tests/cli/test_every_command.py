"""Every command as a new user meets it: help, a wrong column, an empty file, a closed pipe."""

import os
import re
import shutil
from contextlib import redirect_stdout, suppress
from importlib import import_module
from pathlib import Path

import pytest
from cyclopts import App

from soric import online
from soric.cli import run
from soric.cli.app import command_modules
from soric.ledger import Ledger
from tests.cli.runner import refusal, run_soric
from tests.support import EXAMPLES

# For each command, arguments that work, with its input in braces, and an option for a column.
USES = {
    "adjust": ("{p.csv}", "--column"),
    "audit": ("westfall_young --data {arms2.csv} --group arm --reps 2", "--value"),
    "choose": ("", None),
    "combine": ("{p.csv}", "--column"),
    "compare": ("{models.csv} --draws 99", "--metric"),
    "conformal": ("{numbers.csv} numbers.csv --prediction estimate", "--truth"),
    "contamination": ("{shards.csv} --scores --permutations 99", None),
    "contrasts": ("{arms.csv} --value y", "--group"),
    "example": ("", None),
    "expression": ("{genes.csv} samples.csv --group arm", "--gene"),
    "factuality calibrate": ("{claims.csv} --save new.json", "--confidence"),
    "factuality filter": ("{claims.csv} --calibration saved.json", "--confidence"),
    "graph draw": ("two_doses.toml {two_doses.csv} -o graph.svg", "--column"),
    "graph power": ("{two_doses.toml} --draws 100", None),
    "graph test": ("two_doses.toml {two_doses.csv}", "--column"),
    "gwas": ("{p.csv}", "--position"),
    "intervals": ("{numbers.csv}", "--estimate"),
    "judges": ("{numbers.csv} --bounds 0 40 --family a=y --family b=estimate", "--truth"),
    "markers": ("{cells.csv}", None),
    "methods": ("", None),
    "monitor": ("{counts.csv}", "--successes"),
    "online check": ("{tests.db}", None),
    "online export": ("{tests.db}", None),
    "online init": ("new.db", None),
    "online start": ("{tests.db} first", None),
    "online status": ("{tests.db}", None),
    "online test": ("tests.db --file {p.csv}", "--column"),
    "replicate": ("{p.csv} again.csv --key id", "--column"),
    "select": ("{numbers.csv} --method crt --response y", "--features"),
    "watermark contamination": ("{texts.csv} --model none --secret-file my.secret", None),
    "sets": ("{p.csv} sets.gmt", "--key"),
    "watermark detect": ("{ids.txt} --ids --secret-file my.secret", None),
    "watermark generate": ("--prompt-file {ids.txt} --model none --secret-file my.secret", None),
    "watermark secret": ("new.secret", None),
}
# These look something up, make a file or keep a ledger, whose report `online status` writes.
NO_ANALYSIS = {
    *("choose", "example", "methods", "graph draw", "watermark generate", "watermark secret"),
    *("online check", "online export", "online init", "online start", "online test"),
}
NEEDS_A_MODEL = {"watermark contamination", "watermark generate"}
READS_TWO_TABLES = {"expression", "replicate"}
PRINTS_NO_RESULT = {"graph draw"}


def table(header, row, count=12):
    return "\n".join([header, *map(row, range(1, count + 1)), ""])


TEXTS = {
    "p.csv": table("id,chr,pos,p", lambda i: f"v{i},1,{i}00,{(i * 5 % 13) ** 3 / 2000}"),
    "again.csv": table("id,p", lambda i: f"v{i},{i**3 / 2000}"),
    "numbers.csv": table("y,estimate,se", lambda i: f"{i},{i + i % 3},{1 + i % 4}", 30),
    "models.csv": table("item,model,score", lambda i: f"{(i + 1) // 2},m{i % 2},{i % 3 % 2}"),
    "shards.csv": table("published,shuffle1,shuffle2", lambda i: f"-{i},-{i + 1},-{i % 5}"),
    "claims.csv": table("answer_id,confidence,correct", lambda i: f"{i},{i / 20},{int(i > 3)}"),
    "counts.csv": "experiment,day,arm,users,conversions\na,1,control,100,9\na,1,new,100,14\n",
    "genes.csv": table("gene,a,b,c,d", lambda i: f"g{i},{40 + i},{50 + i % 5},{60 - i},{9 * i}"),
    "samples.csv": "sample,arm\na,old\nb,old\nc,new\nd,new\n",
    "cells.csv": table("cell,A,B,C,D", lambda i: f"c{i},{i % 2 * 9},{i % 5},{i % 3},{i % 7}", 30),
    "arms.csv": table("arm,y", lambda i: f"a{i % 3},{i * 7 % 11}"),
    "sets.gmt": "first\tna\tv1\tv2\nsecond\tna\tv2\tv3\n",
    "arms2.csv": table("arm,y,x", lambda i: f"a{i % 2},{i * 7 % 11},{i * 5 % 13}", 30),
    "ids.txt": " ".join(map(str, range(40))),
    "texts.csv": table("id,text", lambda i: f"{i},Example number {i} of this benchmark."),
    "my.secret": "0123456789abcdef" * 4,
}


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    for name, text in TEXTS.items():
        (folder / name).write_text(text)
    for name in ("two_doses.toml", "two_doses.csv"):
        shutil.copy(EXAMPLES / name, folder)
    Ledger.create(folder / "tests.db", online.LOND())
    saved = run_soric(
        "factuality", "calibrate", folder / "claims.csv", "--save", folder / "saved.json"
    )
    assert saved.status == 0, saved.err
    return folder


@pytest.fixture(autouse=True)
def inputs(originals, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(originals, tmp_path / "inputs"))


def functions():
    for name, file in command_modules().items():
        command = import_module(f"soric.cli.commands.{file.stem}").command
        if isinstance(command, App):
            subcommands = [each for each in command if not each.startswith("-")]
            yield from ((f"{name} {each}", command[each].default_command) for each in subcommands)
        else:
            yield name, command


def line(name):
    return [*name.split(), *re.sub("[{}]", "", USES[name][0]).split()]


def test_no_command_is_left_out():
    assert dict(functions()).keys() == USES.keys()


def test_every_argument_has_help():
    for name, function in functions():
        arguments = App(default_command=function).assemble_argument_collection(parse_docstring=True)
        shown = [each for each in arguments if each.parse and each.show and not each.children]
        assert not [each.name for each in shown if not each.parameter.help], name


@pytest.mark.parametrize("name", USES)
def test_help_alone(name):
    outcome = run_soric(*name.split(), "--help")
    assert (outcome.status, outcome.err) == (0, "")
    assert f"Usage: soric {name}" in outcome.out
    assert ("--report" in outcome.out) == (name not in NO_ANALYSIS)


@pytest.mark.parametrize(
    "name", [name for name, (_, option) in USES.items() if option] + ["contamination", "markers"]
)
def test_the_input_options_reach_the_table(name):
    file = re.search("{(.*)}", USES[name][0])[1]
    Path(file).write_text("skipped,0.5\n" + Path(file).read_text().replace(",", ":"), "utf-32")
    options = ("--separator", ":", "--skip-rows", 1, "--encoding", "utf-32")
    if name not in READS_TWO_TABLES:
        outcome = run_soric(*line(name), *options)
        assert outcome.status == 0, outcome.err
    assert "no encoding" in refusal(*line(name), "--encoding", "klingon")


@pytest.mark.parametrize("file", ["ids.txt", "ids.csv"])
def test_the_input_options_reach_a_watermarked_text(file):
    top, options = ("", ()) if file == "ids.txt" else ("title\ntext\n", ("--skip-rows", 1))
    Path(file).write_text(top + TEXTS["ids.txt"], "utf-16-be")
    words = ("watermark", "detect", file, "--ids", "--secret-file", "my.secret", *options)
    assert run_soric(*words).status == 2
    assert run_soric(*words, "--encoding", "utf-16-be").status == 0


def test_a_separator_does_not_join_examples():
    assert "--join" in refusal("contamination", "ids.txt", "--model", "none", "--separator", " ")


@pytest.mark.parametrize("name", [name for name, (_, option) in USES.items() if option])
def test_a_wrong_column_is_named(name):
    assert "'nonesuch'" in refusal(*line(name), USES[name][1], "nonesuch")


@pytest.mark.parametrize("name", [name for name, (words, _) in USES.items() if "{" in words])
@pytest.mark.parametrize(
    "spoil", [lambda file: file.write_text(""), Path.unlink], ids=["empty", "absent"]
)
def test_an_empty_or_absent_file_is_named(name, spoil):
    file = Path(re.search("{(.*)}", USES[name][0])[1])
    spoil(file)
    assert file.name in refusal(*line(name))


def test_a_scenario_that_does_not_fit_is_named():
    assert "does not fit the scenario 'stream'" in refusal("audit", "bh", "stream")


@pytest.mark.parametrize(
    "words",
    [
        *map(line, sorted(USES.keys() - NEEDS_A_MODEL - PRINTS_NO_RESULT)),
        *([*name.split(), "--help"] for name in ("", "adjust", "online test")),
    ],
    ids=" ".join,
)
def test_a_closed_pipe_is_quiet(words, capsys):
    reader, writer = os.pipe()
    os.close(reader)
    # Closing the pipe tries once more to write what is left.
    with suppress(BrokenPipeError), open(writer, "w") as pipe, redirect_stdout(pipe):
        status = run(words)
    assert status == 141
    assert "Error" not in capsys.readouterr().err


@pytest.mark.long
@pytest.mark.parametrize("name", sorted(USES.keys() - NO_ANALYSIS - NEEDS_A_MODEL))
def test_every_analysis_writes_a_report(name):
    outcome = run_soric(*line(name), "--report", "page.html")
    assert outcome.status == 0, outcome.err
    assert f"soric {name}" in Path("page.html").read_text(encoding="utf-8")
