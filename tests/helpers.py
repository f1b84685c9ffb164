import os
import struct
from pathlib import Path

import google_crc32c

ROOT = Path(__file__).parent.parent
CASES = ROOT / "tests" / "cases"
SAMPLES = ROOT / "sample_configs"
SPEC = "peak: 1e-3\nfloor: 1e-4\nwarmup: 20\ntotal: 200\nbatch_size: 8\naccumulation: 4\nworkers: 2\n"


def seeds(count):
    """Set LRSCHED_SEEDS=50 to run each property test on 50 times as many."""
    return range(count * int(os.environ.get("LRSCHED_SEEDS", "1")))


def write(name, content):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def random_spec(
    rng, decays=("cosine", "linear", "polynomial", "one_minus_sqrt", "step", "exponential", "inverse_sqrt")
):
    total = rng.choice([300, 1000, 2400, 20_000]) + rng.choice([0, 0, 37])
    peak = rng.choice([2e-5, 3e-4, 6.5e-4, 1e-2, 0.1])
    spec = {"peak": peak, "total": total, "warmup": rng.randint(total // 25, total // 8), "decay": rng.choice(decays)}
    if rng.random() < 0.5:
        spec["floor"] = "10%"
    if spec["decay"] in ("step", "exponential"):
        spec |= {"gamma": rng.choice([0.5, 0.8]), "every": total // rng.randint(4, 7)}
    elif spec["decay"] == "polynomial":
        spec["power"] = rng.choice([2, 3])
    if spec["decay"] in ("linear", "cosine", "one_minus_sqrt") and rng.random() < 0.3:
        spec["decay_start"] = total * 6 // 10
    return spec


def random_phases(rng):
    phases = [{"length": rng.randint(1, 200), "from": "1%", "to": "100%"}]
    for _ in range(rng.randint(1, 6)):
        phase = {"length": rng.choice([0, 1, 50, 133, 300])}
        if rng.random() < 0.2:
            phase["from"] = f"{rng.randint(1, 100)}%"
        if rng.random() < 0.6:
            shape = rng.choice(["linear", "cosine", "polynomial", "one_minus_sqrt", "exponential"])
            phase |= {"to": f"{rng.randint(1, 100)}%", "shape": shape} | ({"power": 2} if shape == "polynomial" else {})
        phases.append(phase)
    return {"peak": rng.choice([3e-4, 0.1]), "total": 2400, "phases": phases + [{"to": 0}] * rng.randint(0, 1)}


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, payload):
    return varint(number << 3 | 2) + varint(len(payload)) + payload


def record(data):
    def checksum(part):
        crc = google_crc32c.value(part)
        return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)

    length = struct.pack("<Q", len(data))
    return length + checksum(length) + data + checksum(data)


def scalar_event(tag, step, value, *, tensor=False):
    raw = struct.pack("<f", value)
    number = (
        field(8, b"\x08\x01" + field(5, raw)) + field(9, field(1, field(1, b"scalars"))) if tensor else b"\x15" + raw
    )
    summary = field(5, field(1, field(1, tag.encode()) + number))
    return record(b"\x09" + struct.pack("<d", 1.7e9 + step) + (b"\x10" + varint(step) if step else b"") + summary)
