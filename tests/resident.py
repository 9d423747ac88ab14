"""How much memory this process takes."""

import re
from pathlib import Path


def _status(field):
    return 1024 * int(re.search(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())[1])


def peak_growth(action):
    """The most bytes that are resident during the call, beyond those that were before it."""
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak, VmHWM.
    before = _status("VmRSS")
    action()
    return _status("VmHWM") - before
