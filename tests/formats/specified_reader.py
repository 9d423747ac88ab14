"""A second reader of .kiln files, which shows that docs/formats.md is complete."""

import re

from pages import ROOT


class SpecifiedReader:
    """Knows the records only from their table in the manual."""

    def __init__(self, data, version):
        page = (ROOT / "docs/formats.md").read_text()
        rows = re.findall(r"^\| `(\w+)` \| (`\S+ \w+`.*) \|$", page, re.MULTILINE)
        self.records = {name: re.findall(r"`(\S+) (\w+)`", fields) for name, fields in rows}
        for name, absent in re.findall(rf"^\| `(\w+)` .* Format {version} has no (.*)", page, re.MULTILINE):
            self.records[name] = [own for own in self.records[name] if f"`{own[1]}`" not in absent]
        self.instructions = dict(re.findall(r"(\d) `(\w+)`", re.search("then a record: (.*)", page)[1]))
        self.rest = data

    def read(self, kind):
        if kind == "text":
            return bytes(self.read("u8[]")).decode()
        if kind == "Instruction":
            name = self.instructions[str(self.read("u8"))]
            return name, self.read(name)
        if kind.endswith("?"):
            return self.read(kind[:-1]) if self.read("u8") else None
        if many := re.fullmatch(r"(\w+)\[(\d?)]", kind):
            return [self.read(many[1]) for _ in range(int(many[2] or self.read("u32")))]
        if kind in self.records:
            return {name: self.read(own) for own, name in self.records[kind]}
        width = 4 if kind in ("size", "slot", "dim") else int(kind[1:]) // 8
        number, self.rest = self.rest[:width], self.rest[width:]
        assert len(number) == width
        return int.from_bytes(number, "little", signed=kind == "i64")
