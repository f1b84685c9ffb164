"""W&B's and MLflow's stores. The plan is a line from 1e-3 to 0 over 100 updates."""

import random
import shutil
import sqlite3
import time
from contextlib import closing, suppress
from pathlib import Path

import pytest
from helpers import CASES, seeds, write
from tracker_stores import EXIT, SETS_STEP, Database, FileStore, config, framed, history, run_record, wandb_run

from lrsched_cli import LrschedError, audit, fit
from lrsched_cli.errors import MissingFacts, NoVerdict

PLAN = {"peak": 1e-3, "warmup": 0, "total": 100, "decay": "linear"}
FLAGS = "--peak 1e-3 --warmup 0 --total 100 --decay linear"
ARGUMENTS = {
    **{"learning_rate": 1e-3, "lr_scheduler_type": "linear", "warmup_steps": 0, "max_steps": 100, "deepspeed": None},
    **{"num_train_epochs": 4.0, "per_device_train_batch_size": 8, "gradient_accumulation_steps": 1},
    **{"logging_strategy": "steps", "eval_strategy": "no"},
}
stores = pytest.mark.parametrize("kind", [FileStore, Database])


def line(t, total=100):
    return 1e-3 * (total - t) / total


def points(steps=range(100), factor=1, total=100):
    return [("train/lr", factor * line(t, total), t) for t in steps]


def counted(steps=range(100), factor=1, total=100):
    return [history(row, {"iter": t, "lr": factor * line(t, total)}) for row, t in enumerate(steps)]


def trainer_rows(steps, epoch=lambda step: step / 25):
    values = ({"train/global_step": s, "train/learning_rate": line(s - 1), "train/epoch": epoch(s)} for s in steps)
    return [history(row, each) for row, each in enumerate(values)]


def everything_here():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.fixture
def follow(monkeypatch):
    def run(path, writes, plan=PLAN, **keywords):
        left = iter(writes)
        monkeypatch.setattr("lrsched_cli.analysis.running.follow.sleep", lambda _: next(left)())
        return audit(path, plan, follow=True, **keywords)

    return run


def test_a_recorded_trainer_run_needs_no_config():
    (folder,) = (CASES / "logs/wandb_run_hf_ok").glob("offline-*")
    result = audit(folder)
    assert (result.ok, result.rows, result.plan_source.schedule.total) == (True, 100, 200)


def test_several_wandb_runs_are_listed_and_one_is_picked(lrsched):
    wandb_run(counted(), "abc", "good")
    newest = wandb_run(counted(factor=2), "xyz", "[bold]twice", minute=1)
    Path("wandb/latest-run").symlink_to(newest.parent.name)
    assert lrsched(f"audit wandb {FLAGS}").refused("2 runs", "--run latest", "abc", "good", "[bold]twice")
    assert lrsched(f"audit wandb {FLAGS} --run nope").refused("'nope'", "abc")
    assert [lrsched(f"audit wandb {FLAGS} --run {name}").code for name in ("good", "ab", "xyz", "latest")] == [
        0,
        0,
        1,
        1,
    ]
    assert lrsched("fit . --run xyz --json").json["peak"] == pytest.approx(2e-3)
    assert audit("wandb/latest-run", PLAN).cause == "peak_mismatch"
    with pytest.raises(LrschedError, match="run='latest'"):
        fit("wandb")


@stores
def test_several_mlflow_runs_are_listed_and_one_is_picked(lrsched, kind):
    store = kind()
    for letter, name, factor, stage in [
        ("a", "same", 1, "active"),
        ("b", "same", 2, "active"),
        ("c", "x", 3, "deleted"),
    ]:
        store.start(letter, name, stage=stage)
        store.log(letter, points(factor=factor))
    assert lrsched(f"audit {store.path} {FLAGS}").refused("2 runs", "a" * 32, "b" * 32)
    assert lrsched(f"audit {store.path} {FLAGS} --run same").refused("2 runs that fit 'same'")
    peaks = [fit(".", run=name).peak for name in ("aaa", "latest", "c" * 32)]
    assert peaks == pytest.approx([1e-3, 2e-3, 3e-3])


def test_a_folders_own_log_comes_before_its_tracker(lrsched):
    wandb_run(counted(factor=2))
    write("metrics.csv", "step,lr\n" + "".join(f"{t},{line(t)}\n" for t in range(100)))
    assert (audit(".", PLAN).ok, audit(".", PLAN, run="abc").ok) == (True, False)
    assert lrsched(f"audit metrics.csv {FLAGS} --run abc").refused("no runs of W&B or MLflow")


def test_a_count_of_calls_confirms_and_convicts_only_what_it_can():
    def rates(values, *last):
        return wandb_run([*(history(row, {"lr": rate}) for row, rate in enumerate(values)), *last])

    sparse = rates([line(t) for t in range(0, 100, 4)], EXIT)
    with pytest.raises(NoVerdict, match="step_key='_row'"):
        audit(sparse, PLAN)
    assert not audit(sparse, PLAN, step_key="_row").ok
    assert (fit(sparse).total_updates, "step_key='_row'" in fit(sparse).notes[-1]) == (None, True)
    assert fit(rates([line(t) for t in range(100)]), step_key="_row").peak == pytest.approx(1e-3)
    assert audit(rates([2 * line(t) for t in range(50)]), PLAN).cause == "peak_mismatch"
    slow = [line(t, 400) for t in range(100)]
    assert audit(rates(slow, EXIT), PLAN).cause == "total_mismatch"
    with pytest.raises(NoVerdict):  # so far, it may as well log each of four microbatches
        audit(rates(slow), PLAN)


def test_calls_that_log_no_rate_are_no_updates():
    rows = [each for t in range(100) for each in ({"lr": line(t)}, {"val_loss": 1.0})[: 1 + (t % 7 == 0)]]
    assert audit(wandb_run([history(row, each) for row, each in enumerate(rows)]), PLAN).ok


@pytest.mark.parametrize("records", [[SETS_STEP], []], ids=["stated", "shown by gaps"])
def test_a_step_that_the_loop_sets_is_trusted(records):
    rows = [history(t, {"lr": line(t, 400)}) for t in range(0, 60, 1 if records else 3)]
    assert audit(wandb_run([*records, *rows]), PLAN).cause == "total_mismatch"


def test_a_row_an_epoch_counts_epochs():
    path = wandb_run([history(e, {"epoch": e, "lr": line(10 * e)}) for e in range(10)])
    assert audit(path, PLAN, dataset_size=80, batch_size=8).ok


@pytest.mark.parametrize("nested", [lambda a, b, v: {(a, b): v}, lambda a, b, v: {a: {b: v}}], ids=["0.32", "0.17"])
def test_nested_keys_long_keys_and_media(nested):
    image = {("lr_plot", "width"): 640, ("lr_plot", "_type"): "image-file", "lr_bins": {"_type": "histogram", "n": 3}}
    rows = [
        {"iter": t, "k" * 200: 1, "text": "x" * 40_000 * (t == 5)} | nested("opt", "lr", line(t)) for t in range(100)
    ]
    result = audit(wandb_run([history(t, row | image) for t, row in enumerate(rows)]), PLAN)
    assert (result.ok, result.rows, len(result.groups)) == (True, 100, 1)


def test_a_torn_end_is_left_out_and_other_damage_is_refused(lrsched):
    data = framed([run_record("abc"), *counted()])
    assert audit(write("torn.wandb", data[:-3]), PLAN).rows == 99
    assert audit(write("any name", data + bytes(5000)), PLAN).rows == 100
    for damaged, words in [
        (data[:500] + b"?" + data[501:], "checksum"),
        (data + bytes(50) + data[7:], "zeros"),
        (data[:6] + b"\x07" + data[7:], "version 7"),
        (b"step,lr\n1,2\n", "does not start"),
        (b"", "no metrics yet"),
    ]:
        assert lrsched(f"audit {FLAGS}", write("run.wandb", damaged)).refused(words)


@pytest.mark.parametrize(
    ("steps", "epoch", "more", "total"),
    [
        (range(5, 40, 5), lambda s: s / 25, {}, 100),
        # 49 microbatches in twos make 25 updates an epoch from 4.52, and 24 before.
        (range(2, 20, 2), lambda s: 2 * s / 49, {"transformers_version": "4.57.1"}, 100),
        (range(2, 20, 2), lambda s: 2 * s / 49, {"transformers_version": "4.51.3"}, None),
        (range(25, 76, 25), lambda s: s / 25, {}, None),
    ],
)
def test_the_logged_epochs_give_trainers_total(steps, epoch, more, total):
    path = wandb_run([config(ARGUMENTS | {"max_steps": -1} | more), *trainer_rows(steps, epoch)])
    if total:
        assert (audit(path).ok, audit(path).plan_source.schedule.total) == (True, total)
    else:
        with pytest.raises(MissingFacts, match="dataset_size"):
            audit(path)


def test_a_finished_run_gives_trainers_total():
    summary = history(4, {"train_runtime": 3.0, "train/global_step": 100, "train/epoch": 4.0})
    assert audit(wandb_run([config(ARGUMENTS | {"max_steps": -1}), *trainer_rows(range(25, 101, 25)), summary])).ok


def test_a_loop_that_borrows_trainers_names_carries_no_plan():
    borrowed = {key: value for key, value in ARGUMENTS.items() if key != "logging_strategy"}
    with pytest.raises(MissingFacts, match="carries no config"):
        audit(wandb_run([config(borrowed), *trainer_rows(range(1, 101))]))


def test_an_edit_between_launches_is_named():
    wandb_run([config(ARGUMENTS), *trainer_rows(range(2, 51, 2))])
    later = [history(s, {"train/global_step": s, "train/learning_rate": line(s - 1, 200)}) for s in range(52, 201, 2)]
    wandb_run([config(ARGUMENTS | {"max_steps": 200}), *later], minute=1)
    result = audit("wandb")
    assert result.cause == "total_mismatch"
    assert "max_steps from 100 to 200" in result.message


@stores
@pytest.mark.parametrize("floor", [{"lr_scheduler_kwargs": {"lr_end": 5e-4}}, {"lr_scheduler_kwargs.lr_end": 5e-4}])
def test_mlflows_params_are_trainers_arguments(kind, floor):
    store = kind()
    store.start("a", "run", ARGUMENTS | {"lr_scheduler_type": "polynomial", "output_dir": "1if"} | floor)
    for s in range(5, 101, 5):
        store.log(
            "a", [("learning_rate", line(s - 1, 200), s), ("epoch", s / 25, s), ("loss", 1, s), ("grad_norm", 1, s)]
        )
    assert audit(store.path).ok


@stores
def test_a_resume_and_a_nan_in_mlflow(kind):
    store = kind()
    store.start("a", "run")
    store.log(
        "a", [*points(range(40)), *points(range(40, 50), 2), ("train/lr", float("nan"), 60), *points(range(40, 100))]
    )
    result = audit(store.path, PLAN)
    assert (result.ok, result.rows) == (True, 100)
    assert any("NaN" in note for note in result.notes)


@stores
def test_rates_that_were_logged_without_a_step(lrsched, kind):
    store = kind()
    store.start("a", "run")
    store.log("a", [("lr", line(t), 0) for t in range(30)])
    assert lrsched(f"audit {store.path} {FLAGS}").refused("at step 0")


def test_lines_of_the_file_store(lrsched):
    FileStore().start("a", "run")
    path, text = f"mlruns/1/{'a' * 32}/metrics/lr", "".join(f"{t} {line(t)} {t} set abc\r\n" for t in range(50))
    write(path, text + "50 0.0005 5")
    assert (audit("mlruns/1", PLAN).rows, audit(Path(path).parent.parent, PLAN).ok) == (50, True)
    write(path, text + "50 0.0005\n")
    assert lrsched(f"audit mlruns {FLAGS}").refused("'50 0.0005'", "a step")


@pytest.mark.parametrize("mode", ["DELETE", "WAL"])
def test_the_database_is_left_as_it_was(mode):
    store = Database()
    store.run(f"PRAGMA journal_mode = {mode}")
    store.start("a", "run")
    store.log("a", points())
    path = store.path.rename("odd ?#%41.db")
    before = everything_here()
    assert audit(path, PLAN).rows == 100
    assert everything_here() == before


def test_rows_in_a_write_ahead_log_are_read():
    store = Database()
    store.run("PRAGMA journal_mode = WAL")
    with closing(sqlite3.connect(store.path)) as writer:
        writer.execute("SELECT * FROM runs").fetchall()  # while it is open, the log is not folded in
        store.start("a", "run")
        store.log("a", points())
        assert audit(store.path, PLAN).rows == 100
        for ending in ("", "-wal"):
            shutil.copy(f"mlflow.db{ending}", f"copy.db{ending}")
    before = everything_here()
    assert audit("copy.db", PLAN).rows == 100
    assert everything_here() == before


def test_a_locked_database(lrsched, monkeypatch, follow):
    monkeypatch.setattr("lrsched_cli.evidence.trackers.mlflow_database.LOCK_WAIT", 0.01)
    store = Database()
    store.start("a", "run")
    store.log("a", points(range(50)))
    with closing(sqlite3.connect(store.path)) as writer:
        writes = [
            lambda: writer.execute("BEGIN EXCLUSIVE"),
            writer.rollback,
            lambda: store.log("a", points(range(50, 100))),
        ]
        assert follow(store.path, writes).rows == 100
        writer.execute("BEGIN EXCLUSIVE")
        assert lrsched(f"audit mlflow.db {FLAGS}").refused("another process")


def test_another_database_says_what_it_has(lrsched):
    store = Database()
    store.run("DROP TABLE metrics")
    store.run("CREATE VIEW metrics AS SELECT 1")
    assert lrsched("fit mlflow.db").refused("SQLite database, but not MLflow's", "'runs', 'params'")


@stores
def test_following_mlflow_keeps_to_its_run(follow, kind):
    store = kind()
    writes = [
        lambda: store.start("a", "run"),
        lambda: store.log("a", points(range(7000), total=20_000)),
        lambda: (store.start("b", "other"), store.log("b", points(factor=5))),
        lambda: store.log("a", points(range(7000, 20_000), total=20_000)),
    ]
    result = follow(store.path, writes, PLAN | {"total": 20_000})
    assert (result.ok, result.rows) == (True, 20_000)


def test_following_wandb_waits_for_the_named_run_and_its_resume(follow):
    writes = [
        lambda: wandb_run(counted(factor=5), "old"),
        lambda: wandb_run(counted(range(6000), total=9000), name="mine", minute=1),
        lambda: wandb_run(counted(range(5900, 6100), factor=2, total=9000), name="mine", minute=2),
    ]
    result = follow("wandb", writes, PLAN | {"total": 9000}, run="mine")
    assert (result.cause, result.first_bad_update) == ("peak_mismatch", 5900)


def damaged(rng, data):
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(data) + 1)
        piece = rng.choice(
            [b"", rng.randbytes(1), b"\xff" * 9, b"9" * 25, b"-", b"\n", b"[", b'"', data[at // 2 :][:9]]
        )
        data = data[:at] + piece + data[at + rng.choice([0, len(piece), len(piece), 4]) :]
    return data


def answers_or_refuses(path):
    start = time.process_time()
    with suppress(LrschedError):
        assert audit(path, fallback=PLAN).cause
    assert time.process_time() - start < 10


@pytest.mark.parametrize("seed", seeds(2))
def test_damaged_wandb_records(seed):
    rng = random.Random(seed)
    for _ in range(100):
        records = [
            run_record("abc"),
            config(ARGUMENTS | {"max_steps": -1}),
            SETS_STEP,
            *trainer_rows(range(1, 6)),
            EXIT,
        ]
        # Damage inside a valid frame, or the checksum would stop everything before the decoder.
        at = rng.randrange(len(records))
        records[at] = damaged(rng, records[at])
        answers_or_refuses(write("a.wandb", damaged(rng, framed(records)) if rng.random() < 0.2 else framed(records)))


@stores
@pytest.mark.parametrize("seed", seeds(1))
def test_damaged_mlflow_stores(kind, seed):
    rng, store = random.Random(seed), kind()
    store.start("a", "run", ARGUMENTS)
    store.log("a", [point for s in range(1, 60) for point in [("learning_rate", line(s), s), ("epoch", s / 25, s)]])
    files = everything_here()
    for path in rng.choices(sorted(files), [len(files[path]) ** 0.5 for path in sorted(files)], k=100):
        path.write_bytes(damaged(rng, files[path]))
        answers_or_refuses(store.path)
        path.write_bytes(files[path])


@pytest.mark.parametrize("value", [None, "text", b"\xff", 1e300, -1, 2**63 - 1, float("inf")])
@pytest.mark.parametrize(
    "place", ["metrics key", "metrics value", "metrics step", "metrics timestamp", "runs start_time"]
)
def test_odd_values_in_the_database(place, value):
    store, (table, column) = Database(), place.split()
    store.start("a", "run")
    store.log("a", points())
    store.run(f"UPDATE {table} SET {column} = ? WHERE rowid = 1", [(value,)])
    answers_or_refuses(store.path)
