"""Packed layouts in NumPy."""

import re

import numpy as np


def packed(x, layout, filler=np.nan):
    """NumPy's version of `ops.pack`."""
    letters = [letter for letter in "NCOIDHW" if letter in layout]
    for block, letter in re.findall(r"(\d+)([a-z])", layout):
        axis, block = letters.index(letter.upper()), int(block)
        pads = [(0, -extent % block if i == axis else 0) for i, extent in enumerate(x.shape)]
        x = np.pad(x, pads, constant_values=filler)
        x = x.reshape(*x.shape[:axis], -1, block, *x.shape[axis + 1 :])
        letters.insert(axis + 1, letter)
    return x.transpose([letters.index(letter) for letter in layout if letter.isalpha()])
