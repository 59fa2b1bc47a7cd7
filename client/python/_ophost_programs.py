"""The commands `ophost` and `ophostd`: each becomes the program of its name in the package.

This lies outside the package, since importing that, and so NumPy, takes longer than most commands.
"""

import os
import signal
import sys
from typing import NoReturn


def _become(name: str) -> NoReturn:
    program = os.path.join(os.path.dirname(__file__), "ophost", "bin", name)
    # Python ignores these two, and exec would pass that on.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    os.execv(program, [program, *sys.argv[1:]])


def ophost() -> NoReturn:
    _become("ophost")


def ophostd() -> NoReturn:
    _become("ophostd")
