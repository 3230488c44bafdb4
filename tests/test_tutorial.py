"""docs/tutorial.md, as a reader would type it. A `text` block that follows an `sh` block is what that one prints."""

import os
import re
import shlex
import sys
from pathlib import Path

from harness import BINARY, run_in_shell

TUTORIAL = Path(__file__).resolve().parent.parent / "docs/tutorial.md"
END_OF_STEP = "--- end of step ---"


def steps():
    """Each block of commands, with the output that the page shows for it."""
    blocks = re.findall(r"^```(\w+)\n(.*?)^```$", TUTORIAL.read_text(), re.DOTALL | re.MULTILINE)
    assert {kind for kind, _ in blocks} == {"sh", "text"}
    return [
        (commands, shown if next_kind == "text" else "")
        for (kind, commands), (next_kind, shown) in zip(blocks, [*blocks[1:], (None, "")], strict=True)
        if kind == "sh"
    ]


def test_the_tutorial_prints_what_it_shows(tmp_path):
    folder = tmp_path.resolve()
    programs = folder / "bin"
    programs.mkdir()
    # The server takes a free port, so that it meets no other.
    firn = f'[ "$1" != serve ] || set -- "$@" --listen 127.0.0.1:0\nexec {shlex.quote(str(BINARY))} "$@"'
    for name, body in {"firn": firn, "python3": f'exec {shlex.quote(sys.executable)} "$@"'}.items():
        (programs / name).write_text(f"#!/bin/sh\n{body}\n")
        (programs / name).chmod(0o755)

    commands, shown = zip(*steps(), strict=True)
    command = ["bash", "-euc", f"echo '{END_OF_STEP}'\n".join(commands)]
    environment = {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}", "HOME": str(folder)}
    status, printed = run_in_shell(command, folder, environment)
    printed = printed.replace(str(folder), "...")
    assert status == 0, printed
    assert printed.split(f"{END_OF_STEP}\n") == list(shown)
    assert printed.endswith("Inner Isles 23 460.00\nLong Firth 48 720.50\nNorth Sound 308 3696.00\n")
