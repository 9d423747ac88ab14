"""Makes the checkout's package importable from this Python, with the entry points that the wheel has."""

import sysconfig
from pathlib import Path

import tomllib

ROOT = Path(__file__).resolve().parents[1]
PACKAGES = Path(sysconfig.get_path("purelib"))

(PACKAGES / "kiln.pth").write_text(f"{ROOT / 'python'}\n")

groups = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["entry-points"]
lines = [
    line for group, points in groups.items() for line in (f"[{group}]", *map(" = ".join, points.items()))
]
record = PACKAGES / "kiln_checkout-0.dist-info"
record.mkdir(exist_ok=True)
(record / "METADATA").write_text("Metadata-Version: 2.1\nName: kiln-checkout\nVersion: 0\n")
(record / "entry_points.txt").write_text("\n".join(lines) + "\n")
