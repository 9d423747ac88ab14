"""`python -m kiln` is the `kiln` command, with the front ends that need Python."""

import sys

from kiln._command import main

sys.exit(main())
