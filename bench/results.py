"""Measurements as JSON in build/bench/results, so that each part can be run on its own."""

import json
from pathlib import Path

FOLDER = Path(__file__).resolve().parent.parent / "build" / "bench" / "results"


def read(part: str) -> dict[str, dict]:
    path = FOLDER / f"{part}.json"
    return json.loads(path.read_text()) if path.exists() else {}


def write(part: str, key: str, record: dict) -> None:
    """Replaces one record, and leaves the part's others."""
    FOLDER.mkdir(parents=True, exist_ok=True)
    (FOLDER / f"{part}.json").write_text(json.dumps(read(part) | {key: record}, indent=1))
