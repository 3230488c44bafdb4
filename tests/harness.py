"""Runs the firn binary, which FIRN_BIN names, against a home of its own."""

import contextlib
import json
import os
import re
import signal
import subprocess
import time
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from urllib.parse import unquote, urlparse

BINARY = Path(os.environ.get("FIRN_BIN", Path(__file__).parent.parent / "target/debug/firn")).resolve()
PATIENCE_SECONDS = 120


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def literal(text):
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"


def run_in_shell(command, folder, environment):
    """Its exit status, and all that it printed."""
    transcript = folder / "transcript"
    with transcript.open("w") as output:
        shell = subprocess.Popen(
            command,
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    # A step that fails or hangs leaves its server behind, in the shell's process group.
    with contextlib.suppress(subprocess.TimeoutExpired):
        shell.wait(PATIENCE_SECONDS)
    with contextlib.suppress(ProcessLookupError):
        os.killpg(shell.pid, signal.SIGKILL)
    return shell.wait(), transcript.read_text()


@dataclass
class Run:
    status: int
    output: str
    errors: str

    @property
    def results(self):
        """The rows of each statement, with exact numbers."""
        return [json.loads(line, parse_int=Decimal, parse_float=Decimal) for line in self.output.split("\n") if line]


class Firn:
    def __init__(self, folder):
        self.home = folder / "home"
        self.inbox = folder / "inbox"
        self.environment = {}
        self.inbox.mkdir(parents=True)
        self.sql(f"create stage inbox url = {literal(f'file://{self.inbox}/')}")

    def spawn(self, *arguments, fault=None, threads=2, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE):
        """Starts any subcommand in the inbox. It gets no keys and no proxy from the machine."""
        is_private = re.compile(r"FIRN_|AWS_|AZURE_|GOOGLE_|\w+_PROXY", re.IGNORECASE).match
        environment = {key: value for key, value in os.environ.items() if not is_private(key)}
        environment |= {"AWS_CONFIG_FILE": os.devnull, "AWS_SHARED_CREDENTIALS_FILE": os.devnull} | self.environment
        return subprocess.Popen(
            [BINARY, *arguments, "--home", self.home, "--threads", str(threads)],
            env=environment | ({"FIRN_FAULT": fault} if fault else {}),
            cwd=self.inbox,
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=stderr,
            encoding="utf-8",
        )

    def start(self, script, **options):
        return self.spawn("sql", "--format", "json", "-q", script, **options)

    def command(self, *arguments, **options):
        """Runs a subcommand that must succeed, and returns all that it printed."""
        run = finish(self.spawn(*arguments, **options))
        assert run.status == 0, run.errors
        return run.output + run.errors

    def refusal(self, *arguments):
        """Runs a subcommand that must fail, and returns its error."""
        run = finish(self.spawn(*arguments))
        assert run.status == 1, run
        return run.errors

    def run(self, script, **options):
        return finish(self.start(script, **options))

    def sql(self, script):
        """Runs statements that must succeed without a warning, and returns the rows of the last."""
        run = self.run(script)
        assert (run.status, run.errors) == (0, ""), run.errors
        return run.results[-1]

    def rows(self, query):
        return [tuple(row.values()) for row in self.sql(query)]

    def error(self, script):
        return self.refusal("sql", "-q", script)

    def write(self, name, content):
        path = self.inbox / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def stage(self, name, rows):
        """Writes rows of text (None for NULL) as a file that `copy` loads."""
        lines = (",".join("\\N" if field is None else quoted(field) for field in row) + "\n" for row in rows)
        self.write(name, "".join(lines))

    def location(self, table="T"):
        [row] = [row for row in self.sql("show tables") if row["name"] == table]
        return Path(unquote(urlparse(row["location"]).path))


def finish(process):
    try:
        output, errors = process.communicate(timeout=PATIENCE_SECONDS)
    finally:
        process.kill()
    return Run(process.returncode, output, errors)


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def copy(prefix="", options=""):
    return f"copy into t from @inbox/{prefix} file_format = (field_optionally_enclosed_by = '\"') {options};"
