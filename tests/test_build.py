"""What keeps the builds short."""

import subprocess
from pathlib import Path


def features(*arguments):
    command = ["cargo", "tree", "--locked", "--offline", "--prefix", "none", "--format", "{p}|{f}", *arguments]
    tree = subprocess.run(command, cwd=Path(__file__).parent, check=True, capture_output=True, text=True).stdout
    return {tuple(line.removesuffix(" (*)").split("|")) for line in tree.splitlines() if line}


def test_the_tests_use_the_crates_that_a_plain_build_compiled():
    built = features("--package", "firn", "--edges", "normal,build")
    tested = features("--workspace", "--edges", "normal,build,dev")
    names = {name for name, _ in built}
    assert {crate for crate in tested if crate[0] in names} == built
