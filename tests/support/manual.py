"""Finds the code samples of the README and the manual. CONTRIBUTING.md has the rules."""

import re
import textwrap
from dataclasses import dataclass
from pathlib import Path

from paths import ROOT

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/**/*.md"))]


@dataclass(frozen=True)
class Sample:
    page: Path
    line: int
    language: str
    code: str

    @property
    def excused(self):
        return self.code.startswith("# Not run by the tests: ")

    @property
    def promised(self):
        return re.findall(r"(?:#|//) prints (.+)", self.code)

    def assert_printed(self, output):
        promised = self.promised
        assert [line for line in output.splitlines() if line in promised] == promised, output


def samples(*pages):
    for page in pages:
        text = page.read_text("utf-8")
        for block in re.finditer(r"(?ms)^ *```(\w*)\n(.*?)^ *```$", text):
            line = text.count("\n", 0, block.start(2))
            yield Sample(page, line, block[1], textwrap.dedent(block[2]))
