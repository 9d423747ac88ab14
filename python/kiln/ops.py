"""The operator library: functions from tensors to tensors, each written with `kiln.compute`.

Operands broadcast as in NumPy, but no type is promoted. A negative axis counts from the end. Images are
[batch, channels, spatial...] unless a `layout` such as "NHWC4c" says otherwise; `strides`, `dilations` and
`pads` have an entry for each spatial axis, and a pad is (before, after). Operators that add up float16
values work in float32.
"""

import sys

from kiln import _core

_core.add_operators(sys.modules[__name__])
