"""The operators that front ends need beyond the public `kiln.ops`. The headers in src/ops/ describe them."""

import sys

from kiln import _core

_core.add_library(sys.modules[__name__])
