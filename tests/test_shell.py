"""`firn sql` on a terminal."""

import os
import pty
import re
import select
import subprocess

import pytest
from harness import BINARY, PATIENCE_SECONDS
from serving import PASSWORD, Server

ESCAPES = re.compile(r"\r?\x1b\[[?\d;]*[a-zA-Z]")


class Terminal:
    def __init__(self, firn, *flags):
        self.line, other_end = pty.openpty()
        command, environment = (
            [BINARY, "sql", "--home", firn.home, *flags],
            {"TERM": "xterm", "FIRN_PASSWORD": PASSWORD},
        )
        self.process = subprocess.Popen(command, stdin=other_end, stdout=other_end, stderr=other_end, env=environment)
        os.close(other_end)
        self.type("", "FIRN.PUBLIC> ")

    def type(self, keys, awaited):
        """Types, and waits for the screen to show a match of `awaited`."""
        os.write(self.line, keys.encode())
        screen = b""
        while not re.search(awaited, ESCAPES.sub("", screen.decode(errors="replace")), re.DOTALL):
            assert select.select([self.line], [], [], PATIENCE_SECONDS)[0], screen
            screen += os.read(self.line, 4096)


@pytest.fixture(params=["local", "server"])
def terminal(firn, request):
    firn.sql('create table orders as select 41 as amount, 1 as "Unit price"')
    with Server(firn) as server:
        terminal = Terminal(firn, *(["--server", server.url] if request.param == "server" else []))
        yield terminal
        terminal.type("\x03", "PUBLIC> ")
        os.write(terminal.line, b"exit\r")
        assert terminal.process.wait(PATIENCE_SECONDS) == 0


def test_a_statement_goes_on_under_another_prompt_and_is_recalled_whole(terminal):
    terminal.type("select amount\r", r"\.\.\.> ")
    terminal.type("+ 1 from orders;\r", r" 42 .*PUBLIC> ")
    terminal.type("\x1b[A\r", r" 42 .*PUBLIC> ")
    terminal.type("delete from orders\r", r"\.\.\.> ")
    terminal.type("\x03", r"PUBLIC> ")
    terminal.type("select amount + 2 from orders;\r", r" 43 .*PUBLIC> ")


def test_tab_completes_and_leaves_the_last_query_alone(terminal):
    terminal.type("sele\t o.amount + 1 from orde\t o\r", r"select o.amount \+ 1 from orders o.*\.\.\.> ")
    terminal.type("where o.un\t = 1;\r", r'"Unit price" = 1;.* 42 .*PUBLIC> ')
    terminal.type("list @inb\t", "@inbox")
    terminal.type("\x03", "PUBLIC> ")
    terminal.type("select $1 + 1 from table(result_scan(last_query_i\t()));\r", r" 43 .*PUBLIC> ")
