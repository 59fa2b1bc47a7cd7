"""The examples of docs/other-systems.md, in order: its files, its commands and its Python."""

import re
import shlex
import subprocess
from pathlib import Path

import ophost

PAGE = Path(__file__).parents[2] / "docs/other-systems.md"
PROGRAM = Path(ophost.__file__).parent / "bin/ophost"


def run(command):
    program, *words = shlex.split(command)
    words = [PROGRAM if program == "ophost" else program, *words]
    return subprocess.run(words, stdout=subprocess.PIPE, text=True, check=True).stdout


def test_the_examples_work(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    names = {}
    for language, block in re.findall(r"^```(\S+)\n(.*?)^```", PAGE.read_text(), re.M | re.S):
        if language == "python":
            exec(block, names)
        elif language == "console":
            for command, shown in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", block, re.M):
                assert run(command) == shown
        elif name := re.match(r"(?:#|//|;) (\S+)\n", block):
            Path(name[1]).parent.mkdir(exist_ok=True)
            Path(name[1]).write_text(block)
    assert "shift" in names
    plugins = sorted(path.parent.name for path in tmp_path.glob("*/ophost.yaml"))
    assert plugins == ["aot", "leaky_relu", "row_sums", "shift"]
    run("ophost check .")
