"""Write W&B's files and MLflow's stores without those libraries. `live/test_live_trackers.py` reads real ones."""

import json
import sqlite3
import struct
import zlib
from contextlib import closing
from pathlib import Path

from helpers import field, varint, write

SETS_STEP = field(11, field(3, varint(61 << 3) + b"\x01"))
EXIT = field(18, b"")


def item(key, value):
    keys = b"".join(field(2, part.encode()) for part in key) if isinstance(key, tuple) else field(1, key.encode())
    return field(1, keys + field(16, json.dumps(value).encode()))


def history(step, values):
    items = b"".join(item(key, value) for key, value in values.items())
    return b"\x08" + varint(step + 1) + field(2, items + field(2, b"\x08" + varint(step) if step else b""))


def run_record(run_id, name="", started=1_700_000_000):
    return field(17, field(1, run_id.encode()) + field(8, name.encode()) + field(17, b"\x08" + varint(started)))


def config(values):
    return field(5, b"".join(item(key, value) for key, value in values.items()))


def framed(records):
    data = bytearray(b":W&B\xe1\xbe\x00")
    for rest in records:
        is_first = True
        while is_first or rest:
            data += bytes(room if (room := -len(data) % 32768) < 7 else 0)
            size = 32768 - len(data) % 32768 - 7
            chunk, rest = rest[:size], rest[size:]
            kind = (2 if rest else 1) if is_first else (3 if rest else 4)
            data += struct.pack("<IHB", zlib.crc32(bytes([kind]) + chunk), len(chunk), kind) + chunk
            is_first = False
    return bytes(data)


def wandb_run(records, run_id="abc", name="", minute=0):
    path = f"wandb/offline-run-20250101_00{minute:02}00-{run_id}/run-{run_id}.wandb"
    return write(path, framed([run_record(run_id, name, 1_700_000_000 + 60 * minute), *records]))


class FileStore:
    """Points are (key, value, step), and each comes a millisecond after the last."""

    path = Path("mlruns")

    def __init__(self):
        self.time = 1_700_000_000_000

    def start(self, letter, name, params=None, stage="active"):
        self.time += 60_000
        folder = self.path / "1" / (letter * 32)
        write(folder / "meta.yaml", f"lifecycle_stage: {stage}\nstart_time: {self.time}\n")
        write(folder / "tags/mlflow.runName", name)
        (folder / "metrics").mkdir()
        for key, value in (params or {}).items():
            write(folder / "params" / key, str(value))

    def log(self, letter, points):
        lines = {}
        for key, value, step in points:
            self.time += 1
            lines.setdefault(key, []).append(f"{self.time} {value} {step}\n")
        for key, new in lines.items():
            path = self.path / "1" / (letter * 32) / "metrics" / key
            write(path, (path.read_text() if path.exists() else "") + "".join(new))


class Database:
    path = Path("mlflow.db")

    def __init__(self):
        self.time = 1_700_000_000_000
        self.run("CREATE TABLE runs (run_uuid, name, start_time, lifecycle_stage)")
        self.run("CREATE TABLE metrics (key, value, timestamp, run_uuid, step, is_nan)")
        self.run("CREATE TABLE params (key, value, run_uuid)")

    def run(self, statement, rows=None):
        with closing(sqlite3.connect(self.path)) as database, database:
            database.execute("PRAGMA synchronous = OFF")
            database.execute(statement).fetchall() if rows is None else database.executemany(statement, rows)

    def start(self, letter, name, params=None, stage="active"):
        self.time += 60_000
        self.run("INSERT INTO runs VALUES (?, ?, ?, ?)", [(letter * 32, name, self.time, stage)])
        self.run("INSERT INTO params VALUES (?, ?, ?)", [(k, str(v), letter * 32) for k, v in (params or {}).items()])

    def log(self, letter, points):
        rows = []
        for key, value, step in points:
            self.time += 1
            rows.append((key, value if value == value else 0, self.time, letter * 32, step, value != value))
        self.run("INSERT INTO metrics VALUES (?, ?, ?, ?, ?, ?)", rows)
