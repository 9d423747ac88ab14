"""What a shared library offers, and what it asks of the system."""

import re

import c_api
from pages import output_of

# The C and C++ standard libraries, and the loader.
STANDARD_LIBRARIES = {"libc", "libm", "libstdc++", "libgcc_s", "ld-linux-x86-64", "ld-linux-aarch64"}
# These were not yet part of libc in glibc 2.28.
STANDARD_LIBRARIES |= {"libdl", "libpthread", "librt"}


def exported_symbols(path):
    listing = output_of("llvm-nm-19", "--dynamic", "--defined-only", path)
    return set(re.findall(r"^\w+ [^A] ([^@\n]+)", listing, re.MULTILINE))


def needed_libraries(path):
    """Their names, up to the '.so'."""
    return set(re.findall(r"\(NEEDED\).*\[(.+?)\.so", output_of("llvm-readelf-19", "--dynamic", path)))


def assert_is_small_and_plain(library, folder):
    assert exported_symbols(library) == {f"kiln_{name}" for name in c_api.FUNCTIONS}
    assert {"libc"} <= needed_libraries(library) <= STANDARD_LIBRARIES
    output_of("llvm-strip-19", library, "-o", folder / "stripped")
    assert (folder / "stripped").stat().st_size < 1_000_000
