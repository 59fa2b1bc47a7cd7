"""The examples on each page, run in order as one program."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_the_examples_run(monkeypatch, page):
    monkeypatch.chdir(ROOT)
    examples = re.findall(r"^```python\n(.*?)^```", Path(page).read_text(), re.M | re.S)
    names = {}
    exec("\n".join(examples), names)
    assert names["host"].closed
