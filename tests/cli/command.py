"""Runs the kiln command as a user would."""

import json
import subprocess
import sys
from pathlib import Path

KILN = Path(sys.executable).with_name("kiln")


class Shell:
    """A folder to work in."""

    def __init__(self, folder):
        self.folder = folder

    def __truediv__(self, name):
        return self.folder / name

    def call(self, *arguments):
        return subprocess.run([KILN, *arguments], cwd=self.folder, capture_output=True, text=True)

    def output(self, *arguments):
        result = self.call(*arguments)
        assert (result.returncode, result.stderr) == (0, "")
        return result.stdout

    def json(self, *arguments):
        return json.loads(self.output(*arguments, "--json"))

    def error(self, *arguments, status=1):
        """The message of a command that must fail with one error, print nothing else and change no file."""
        before = self.contents()
        result = self.call(*arguments)
        assert (result.returncode, result.stdout) == (status, "")
        assert result.stderr.startswith("error: ")
        assert result.stderr.count("error: ") == 1
        assert self.contents() == before
        return result.stderr

    def contents(self):
        return {path: path.read_bytes() for path in self.folder.rglob("*") if path.is_file()}
