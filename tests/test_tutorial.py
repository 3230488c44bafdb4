"""docs/tutorial.md, as a reader would type it. A `text` block that follows an `sh` block is what that one prints."""

import contextlib
import os
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

from harness import BINARY, PATIENCE_SECONDS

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
    transcript = folder / "transcript"
    with transcript.open("w") as output:
        shell = subprocess.Popen(
            ["bash", "-euc", f"echo '{END_OF_STEP}'\n".join(commands)],
            cwd=folder,
            env={"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}", "HOME": str(folder)},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    # A step that fails or hangs leaves the server behind, in the shell's process group.
    with contextlib.suppress(subprocess.TimeoutExpired):
        shell.wait(PATIENCE_SECONDS)
    with contextlib.suppress(ProcessLookupError):
        os.killpg(shell.pid, signal.SIGKILL)

    printed = transcript.read_text().replace(str(folder), "...")
    assert shell.wait() == 0, printed
    assert printed.split(f"{END_OF_STEP}\n") == list(shown)
    assert printed.endswith("Inner Isles 23 460.00\nLong Firth 48 720.50\nNorth Sound 308 3696.00\n")
