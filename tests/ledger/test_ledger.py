import json
import shutil
import sqlite3
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from soric import Declined, InputError, online, sequential
from soric.ledger import Ledger, LedgerError
from soric.ledger.store import Store
from soric.ledger.streams import RULES

HERE = Path(__file__).parent
P = [1e-5, 0.3, 0.8, 0.001, 0.4]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a ledger?#%.db"


def edit(path, script):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(
            f"DROP TRIGGER events_never_change; DROP TRIGGER events_never_go; {script}"
        )


def assert_refused_untouched(path, message):
    before = {file: file.read_bytes() for file in path.parent.iterdir()}
    for subject in (None, online.LORD()):
        with pytest.raises(LedgerError, match=message):
            Ledger(path, subject)
    assert {file: file.read_bytes() for file in path.parent.iterdir()} == before


@pytest.mark.parametrize("rule", RULES.values())
def test_reopening_equals_never_stopping(path, rule):
    values = [1 / p for p in P] if rule is online.ELOND else P
    expected = rule(alpha=0.1, gamma=[0.1] * 10).test_many(values)
    for turn, value in enumerate(values):
        ledger = Ledger(path, rule(alpha=0.1, gamma=[0.1] * 10))
        assert ledger.level == expected.levels[turn]
        assert bool(ledger.test(turn, value)) == expected.rejected[turn]
    assert Ledger(path).result().levels.tolist() == expected.levels.tolist()
    assert list(path.parent.iterdir()) == [path]


def test_a_repeat_gives_the_stored_decision_and_a_change_is_refused(path):
    ledger = Ledger(path, online.LORD())
    first = ledger.test("x'); DROP TABLE events; --", 1e-5)
    ledger.test(7, -0.0)
    before = path.read_bytes()
    assert Ledger(path).test(first.id, 1e-5) == first
    assert ledger.test(" 7 ", 0).turn == 2
    for bad in ([first.id, 0.2], ["new", 1.5], ["new", np.nan], ["", 0.1], ["\ud800", 0.1]):
        with pytest.raises(ValueError):
            ledger.test(*bad)
    with pytest.raises(ValueError, match="never changes"):
        ledger.test_many(["new", "new"], [0.1, 0.2])
    assert path.read_bytes() == before
    assert [each.id for each in ledger.decisions()] == [first.id, "7"]


def test_a_failed_write_is_forgotten(path, monkeypatch):
    ledger = Ledger(path, online.LORD())

    def full(*_):
        raise OSError("No space left on device")

    with monkeypatch.context() as patched:
        patched.setattr(Store, "append", full)
        with pytest.raises(OSError, match="No space"):
            ledger.test("a", 0.0)
    assert ledger.test("b", 0.5).level == online.LORD().level


def test_overlap_scales_and_infinity_survive(path):
    ledger = Ledger(path, online.ELOND(gamma=[0.25] * 4))
    assert ledger.start("a") == ledger.start("a") == 0.0125
    assert ledger.test("b", np.inf)
    assert Ledger(path).test("c", 900, scale="log").level == 0.025
    late = Ledger(path).test("a", 50)
    assert (late.turn, late.level, late.rejected) == (1, 0.0125, False)
    assert ledger.to_frame()["value"].to_list() == [50, np.inf, 900]


def test_settings_are_fixed_and_files_never_replaced(path):
    with pytest.raises(FileNotFoundError):
        Ledger(path)
    used = online.LORD()
    used.test(0.5)
    for subject in (used, online.LORD, online.LORD(gamma=lambda j: 0.5**j), {}, {"a": used}):
        with pytest.raises(ValueError):
            Ledger(path, subject)
    assert not path.exists()
    ledger = Ledger.create(path, online.LORD())
    with pytest.raises(FileExistsError):
        Ledger.create(path, online.LORD())
    with pytest.raises(ValueError, match="other settings"):
        Ledger(path, online.LORD(alpha=0.1))
    with pytest.raises(ValueError, match="Only LOND"):
        ledger.start("a")
    with pytest.raises(ValueError, match="holds an online rule"):
        ledger.update("a", 1, 0.5)


def fresh_processes():
    return {
        "rates": sequential.TwoProportions(),
        "time": sequential.TTest(effect=0.5),
        "stars": sequential.BoundedMean(bounds=(1, 5)),
        "weight": sequential.GaussianMean(sigma=2),
        "spend": sequential.BoundedMean(bounds=(0, 50)),
    }


BATCHES = [
    ("rates", "update_counts", (90, 500, 40, 500)),
    ("time", "update_summary", (20, 1.0, 2.0, 25, 0.8, 2.1)),
    ("stars", "update", ([5, 4, 2],)),
    ("weight", "update", ([0.1234567, -1.0], [0.3])),
    ("spend", "update_summary", (40, 6.0, 9.0, 60, 5.0, 8.0)),
]


def test_processes_resume_repeat_and_conclude(path):
    ledger, expected = Ledger(path, fresh_processes(), alpha=0.1), fresh_processes()
    for day in range(2):
        for name, action, data in BATCHES:
            reading = getattr(Ledger(path), action)(name, day, *data)
            assert reading.log_evalue == getattr(expected[name], action)(*data).log_evalue
            assert getattr(ledger, action)(name, day, *data) == reading
    assert ledger.process("time").state == expected["time"].state
    assert b"0.1234567," not in path.read_bytes()
    with pytest.raises(ValueError, match="other data"):
        ledger.update("stars", 0, [5, 4, 3])
    with pytest.raises(ValueError, match="no experiment"):
        ledger.update("other", 0, [5])
    final = ledger.conclude()
    assert (final.alpha, final.labels[final.rejected].tolist()) == (0.1, ["rates"])
    with pytest.raises(ValueError, match="concluded"):
        Ledger(path).update("stars", 2, [5])
    assert len(ledger.to_frame()) == 10


def test_version_1_files_open(tmp_path):
    tests = Ledger(shutil.copy(HERE / "online-v1.db", tmp_path))
    assert [each.rejected for each in tests.decisions()] == [True, False, False, True]
    assert tests.test("e", 0.4).level == pytest.approx(0.0145452, rel=1e-5)
    running = Ledger(shutil.copy(HERE / "experiments-v1.db", tmp_path), fresh_processes())
    as_stored = fresh_processes() | {
        "rates": sequential.TwoProportions(method="plugin"),
        "time": sequential.TTest(effect=0.5, method="normal"),
        "weight": sequential.GaussianMean(sigma=2, method="normal"),
    }
    for (name, action, data), process in zip(BATCHES, as_stored.values(), strict=True):
        for day in range(2):
            expected = getattr(process, action)(*data).log_evalue
            assert getattr(running, action)(name, day, *data).log_evalue == pytest.approx(expected)
        resumed = getattr(running, action)(name, 2, *data)
        assert resumed.log_evalue == pytest.approx(getattr(process, action)(*data).log_evalue)


def test_the_checksum_is_as_documented(path):
    Ledger(path, online.LORD()).test_many("abcde", P)
    with closing(sqlite3.connect(path)) as db:
        *first, count, last = db.execute("SELECT * FROM ledger").fetchone()
        rows = [first, *(row[1:-1] for row in db.execute("SELECT * FROM events ORDER BY seq"))]
        with pytest.raises(sqlite3.IntegrityError, match="never changes"):
            db.execute("UPDATE events SET rejected = 1")
    text = "".join(json.dumps(row, separators=(",", ":")) for row in rows)
    assert (count, last) == (5, zlib.crc32(text.encode()))


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("PRAGMA user_version = 3", "format 3"),
        ("PRAGMA application_id = 0; PRAGMA journal_mode = WAL", "not a soric ledger"),
        ("UPDATE events SET value = 0.31 WHERE seq = 2", "event 2"),
        ("UPDATE events SET id = x'00' WHERE seq = 2", "event 2"),
        ("DELETE FROM events WHERE seq = 3", "event 3"),
        ("DELETE FROM events WHERE seq = 5", "checksum"),
        ("UPDATE ledger SET settings = replace(settings, '0.05', '0.5')", "damaged"),
        ("DROP TABLE events", "missing"),
        ("DELETE FROM ledger", "missing"),
    ],
)
def test_edited_files_are_refused(path, script, message):
    Ledger(path, online.LORD()).test_many("abcde", P)
    edit(path, script)
    assert_refused_untouched(path, message)


@pytest.mark.parametrize("content", [b"", b"id,p\n" * 100])
def test_foreign_files_are_refused(path, content):
    path.write_bytes(content)
    assert_refused_untouched(path, "not a soric ledger")


def test_cut_or_flipped_bytes_are_refused_or_harmless(path):
    Ledger(path, online.LORD()).test_many(range(100), P * 20)
    whole, expected = path.read_bytes(), Ledger(path).decisions()
    for size in (50, 4096, len(whole) - 4096, len(whole) - 100):
        path.write_bytes(whole[:size])
        assert_refused_untouched(path, "damaged|not a soric")
    refused = 0
    for place in [*range(16, 108, 3), *np.random.default_rng(0).integers(0, len(whole), 150)]:
        spoilt = bytearray(whole)
        spoilt[place] ^= 0x55
        path.write_bytes(spoilt)
        try:
            assert Ledger(path).decisions() == expected
        except LedgerError:
            refused += 1
        assert path.read_bytes() == spoilt
    assert refused > 40


def test_a_held_lock_times_out(path):
    ledger = Ledger(path, online.LORD(), timeout=0.05)
    with closing(sqlite3.connect(path)) as other:
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(TimeoutError, match="Nothing was recorded"):
            ledger.test("a", 0.1)
    assert ledger.test("a", 0.1).turn == 1


def test_threads_share_one_handle(path):
    ledger = Ledger(path, online.LORD())
    with ThreadPoolExecutor(4) as pool:
        turns = [each.turn for each in pool.map(ledger.test, range(20), P * 4)]
    assert sorted(turns) == list(range(1, 21))


def long_stream(n, seed=0):
    rng = np.random.default_rng(seed)
    p = rng.random(n) * np.where(rng.random(n) < 0.1, 1e-5, 1)
    return np.where(p > 0.5, p.round(1), p)


@pytest.mark.parametrize("rule", RULES.values())
def test_checkpoints_give_the_very_levels_of_one_long_run(path, rule):
    values = 1 / long_stream(9000) if rule is online.ELOND else long_stream(9000)
    Ledger.create(path, rule())
    kept, levels = Ledger(path), []
    for number, rows in enumerate(
        np.split(np.arange(9000), [1, 1023, 1024, 1025, 4200, 4201, 8500])
    ):
        ledger = kept if number % 2 else Ledger(path)
        levels += [each.level for each in ledger.test_many(rows, values[rows])]
    assert levels == rule().test_many(values).levels.tolist()
    assert kept.check() == 9000


def test_a_test_reads_few_events_and_the_check_reads_all(path):
    Ledger(path, online.LORD()).test_many(range(1000), P * 200)
    edit(path, "UPDATE events SET value = 0.31 WHERE seq = 500")
    ledger = Ledger(path)
    assert ledger.test("new", 0.5).turn == 1001
    for reads_it in (ledger.check, ledger.result, lambda: ledger.test(499, 0.31)):
        with pytest.raises(LedgerError, match="event 500"):
            reads_it()


@pytest.mark.parametrize(
    "script",
    [
        "UPDATE checkpoint SET counters = replace(counters, '1000', '999')",
        "UPDATE checkpoint SET due = zeroblob(8192)",
        "DELETE FROM rewards",
        "UPDATE tests SET seq = 9 WHERE id = '7'",
        "DROP TABLE tests",
    ],
)
def test_spoilt_shortcuts_decide_nothing(path, script):
    Ledger(path, online.LORD()).test_many(range(1000), P * 200)
    edit(path, script)
    before = path.read_bytes()
    for use in (Ledger.check, lambda ledger: ledger.test_many(range(1100), P * 220)):
        with pytest.raises(LedgerError, match="damaged"):
            use(Ledger(path))
    assert path.read_bytes() == before


def test_version_1_is_upgraded_by_the_first_new_test_alone(tmp_path):
    path = Path(shutil.copy(HERE / "addis-v1.db", tmp_path))
    before, ledger = path.read_bytes(), Ledger(path, online.ADDIS())
    old = ledger.decisions()
    assert ledger.test(old[0].id, old[0].value) == old[0]
    assert (ledger.check(), path.read_bytes()) == (len(old), before)
    p = [each.value for each in old] + [1.0, 1e-3, 0.4]
    found = [Ledger(path).test(f"t{turn}", value) for turn, value in enumerate(p)]
    assert found[: len(old)] == old
    levels = [each.level for each in found]
    assert levels == pytest.approx(online.ADDIS(ties="largest").test_many(p).levels)
    assert levels != pytest.approx(online.ADDIS().test_many(p).levels)
    with closing(sqlite3.connect(path)) as db:
        assert db.execute("PRAGMA user_version").fetchone() == (2,)
    assert ledger.check() == len(p)


def test_version_2_files_open(tmp_path):
    ledger = Ledger(shutil.copy(HERE / "online-v2.db", tmp_path))
    assert ledger.test("e", 0.4).level == pytest.approx(0.0145452, rel=1e-5)
    assert ledger.check() == 5


def test_labels_order_and_rounded_zeros(path):
    ledger, p = Ledger(path, online.SAFFRON()), pd.Series(P, index=list("abcde"))
    for ids in (pd.Series(list("vwxyz"), index=list("edcba")), list("edcba")):
        with pytest.raises(InputError, match="order"):
            ledger.test_many(ids, p)
    with pytest.raises(Declined, match="sorted"):
        ledger.test_many(range(20), np.linspace(0.01, 1, 20))
    with pytest.raises(Declined, match="rounded"):
        ledger.test_many(range(15), np.round(P * 3, 3))
    assert [each.turn for each in ledger.test_many(p.index, p)] == [1, 2, 3, 4, 5]
    assert [each.id for each in ledger.decisions(["d", "absent", "a"])] == ["a", "d"]


def test_addis_resumes_its_count_of_censored_tests(tmp_path):
    rng = np.random.default_rng(0)
    p = np.where(rng.random(20) < 0.6, 1.0, rng.random(20))
    Ledger(path := tmp_path / "tests.db", online.ADDIS())
    levels = [Ledger(path).test(f"t{turn}", value).level for turn, value in enumerate(p)]
    assert levels == online.ADDIS().test_many(p).levels.tolist()
    assert levels != online.ADDIS(piles=False).test_many(p).levels.tolist()
    assert Ledger(path).check() == len(p)
