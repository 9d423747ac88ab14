"""What a shared library offers, and what it asks of the system."""

import re

from manual import output_of

# The C and C++ standard libraries, and the loader.
STANDARD_LIBRARIES = {"libc", "libm", "libstdc++", "libgcc_s", "ld-linux-x86-64"}


def exported_symbols(path):
    listing = output_of("llvm-nm-19", "--dynamic", "--defined-only", path)
    return set(re.findall(r"^\w+ [^A] ([^@\n]+)", listing, re.MULTILINE))


def needed_libraries(path):
    """Their names, up to the '.so'."""
    return set(re.findall(r"\(NEEDED\).*\[(.+?)\.so", output_of("llvm-readelf-19", "--dynamic", path)))
