"""pip installs the wheel, the sdist and a git URL, each into a new virtual environment."""

import re
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.timeout(900)

COMPILED_OP = """
import numpy as np, ophost
with ophost.connect(plugins=["twice"]) as host:
    print(host.ops.twice(np.array([1, 2], "f4")).tolist())
"""

# Prints the result, and then which of our dependencies come from outside the environment.
BUNDLED_OP = """
import glob, os, re, sys, numpy as np, ophost
host = ophost.connect(plugins=["none"])
print(host.ops.softmax(np.zeros(2, "f4")).tolist())

def read_link(path):
    try:
        return os.readlink(path)
    except OSError:
        return ""

ours = [exe[:-4] for exe in glob.glob("/proc/[0-9]*/exe") if read_link(exe).startswith(sys.prefix)]
maps = "".join(open(process + "/maps").read() for process in ours)
libraries = set(re.findall(r"/.*/lib(?:uv|ffi|yaml|sodium|jansson|msgpack).*", maps))
print(len(libraries) > 1, [path for path in libraries if not path.startswith(sys.prefix)])
"""

# Only libexec's ophost-device can tell.
OPENCL_DEVICES = """
import ophost
names = [row["device"] for row in ophost.connect(plugins=["none"]).devices()]
print(next(name for name in names if name.startswith("opencl")))
"""


def install(user, requirement):
    """Returns the environment's bin folder."""
    programs = user.folder / "an environment" / "bin"
    user.run(sys.executable, "-m", "venv", "--without-pip", programs.parent)
    user.run(sys.executable, "-m", "pip", "--python", programs / "python", "install", requirement)
    return programs


def assert_works(user, programs):
    assert user.run(programs / "python", "-c", COMPILED_OP) == "[2.0, 4.0]\n"
    assert "twice" in user.run(programs / "ophost", "check", "twice")
    with user.serving(programs) as status:
        assert status["gateway"]["state"] == "listening"


def test_the_wheel_needs_nothing_else(user, package):
    programs = install(user, package("ophost-*manylinux*.whl"))
    (user.folder / "none").mkdir()
    no_compiler = {"PATH": programs, "CC": "/nonexistent"}
    assert user.run(programs / "python", "-c", BUNDLED_OP, **no_compiler) == "[0.5, 0.5]\nTrue []\n"
    assert_works(user, programs)
    [folder] = programs.parent.glob("lib/*/site-packages/ophost")
    for name in ("py.typed", "_native.pyi", "include/ophost/op.h", "include/ophost/ophost.h"):
        assert (folder / name).is_file()
    assert user.run(programs / "python", "-c", OPENCL_DEVICES) == "opencl:0\n"


def test_the_wheels_daemon_has_a_gateway_and_a_sandbox_of_its_own(user, package):
    programs = install(user, package("ophost-*manylinux*.whl"))
    with user.serving(programs) as status:
        assert "seccomp" in status["sandbox"]["in_force"]
        processes = [status, status["gateway"], *status["workers"]]
        maps = "".join(Path(f"/proc/{process['pid']}/maps").read_text() for process in processes)
    libraries = [Path(path) for path in re.findall(r"/.*\.so\..*", maps)]
    carried = {path for path in libraries if path.is_relative_to(programs.parent)}
    assert any(path.name.startswith("libnanomsg") for path in carried)
    of_glibc = re.compile(r"ld-linux|lib(c|m|dl|rt|anl|pthread)\.so")
    assert [path for path in set(libraries) - carried if not of_glibc.match(path.name)] == []


def test_the_sdist_builds(user, package):
    assert_works(user, install(user, package("ophost-*.tar.gz")))


def test_a_git_url_builds(user, package):
    """The repository is made from the sdist, so that uncommitted work is what gets tested."""
    repository = user.folder / "repository"
    repository.mkdir()
    source = package("ophost-*.tar.gz")
    user.run("tar", "-xf", source, "-C", repository, "--strip-components=1", "--exclude=PKG-INFO")
    git = ["git", "-C", repository, "-c", "user.name=test", "-c", "user.email=test@localhost"]
    user.run(*git, "init")
    user.run(*git, "add", ".")
    user.run(*git, "commit", "--no-gpg-sign", "--message", "Test")
    assert_works(user, install(user, f"git+{repository.as_uri()}"))
