"""The rows of the table, in a module for each family. Importing one registers its rows."""

from kiln.pytorch._operators import (  # noqa: F401
    attention,
    complex_numbers,
    convolution,
    creation,
    elementwise,
    indexing,
    normalization,
    pooling,
    products,
    reductions,
    scattering,
    views,
)
