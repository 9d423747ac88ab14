"""The `kiln` command of an installed wheel, which runs in the extension so that LLVM is shipped once."""

import os
import signal
import sys

from kiln import _core


def main() -> int:
    # Python catches or ignores these, and a command should end on them.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    return _core._run_command([os.fsencode(word) for word in sys.argv])
