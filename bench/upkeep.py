"""What a long history costs a table that looks after itself, and what upkeep costs a load beside it."""

import argparse
import json
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from serving import Server

SHORT_HISTORY = 300
REPEATS = 60
COLUMNS = "(id int, note varchar, day date)"


def sql(firn: str, home: Path, script: str) -> str:
    command = [firn, "sql", "--home", str(home), "--format", "json"]
    return subprocess.run(command, input=script, check=True, capture_output=True, text=True).stdout


def copies(folder: Path, numbers: range, options: str = "purge = true") -> str:
    """Stages one small file for each number, and gives the statements that load them one by one."""
    for number in numbers:
        rows = (f"{number * 20 + n},note {(number + n) * 7919 % 5003},2024-01-{1 + n:02}\n" for n in range(20))
        (folder / "in" / f"{number}.csv").write_text("".join(rows))
    return "".join(f"copy into t from @s files = ('{number}.csv') {options};" for number in numbers)


def fill(firn: str, folder: Path, commits: int) -> None:
    """A folder that is there already is taken as it is."""
    if not folder.exists():
        (folder / "in").mkdir(parents=True)
        sql(firn, folder / "home", f"create table t {COLUMNS}; create stage s url = 'file://{folder}/in/'")
        for start in range(0, commits, 1000):
            sql(firn, folder / "home", copies(folder, range(start, min(start + 1000, commits))))


def history(firn: str, folders: list[Path]) -> dict[str, list[float]]:
    """Median milliseconds of a whole process, in each of the folders by turns."""
    seen: dict[str, list[list[float]]] = {}
    first = int(time.time())
    for number in range(first, first + REPEATS):
        for place, folder in enumerate(folders):
            one = range(number, number + 1)
            scripts = {
                "open": "describe table t",
                "look": copies(folder, one, "validation_mode = return_errors"),
                "copy": copies(folder, one),
            }
            for name, script in scripts.items():
                began = time.perf_counter()
                sql(firn, folder / "home", script)
                seen.setdefault(name, [[] for _ in folders])[place].append(time.perf_counter() - began)
    return {name: [round(1000 * statistics.median(own), 1) for own in times] for name, times in seen.items()}


def folder_bytes(firn: str, folder: Path) -> dict[str, dict[str, int]]:
    """Once upkeep has packed and expired all that it will, and after OPTIMIZE FULL and VACUUM."""
    home, sizes = folder / "home", {}
    [table] = (home / "tables").iterdir()
    sql(firn, home, "alter table t set data_retention_time_in_days = 0 upkeep_delay_seconds = 0")
    for _ in range(2):
        subprocess.run([firn, "upkeep", "--home", home], check=True)
    for name, script in [("upkeep", "select 1"), ("optimize", "optimize t full; vacuum t; vacuum t")]:
        sql(firn, home, script)
        sizes[name] = {part.name: sum(file.stat().st_size for file in part.iterdir()) for part in table.iterdir()}
    return sizes


def load_beside_upkeep(firn: str, folder: Path) -> dict[str, float]:
    """Median seconds of one large COPY, while another table is being packed and while none is."""
    (folder / "in").mkdir(parents=True)
    block = "".join(f"{n * 7919 % 1000003},note {n % 5003},2024-01-{1 + n % 28:02}\n" for n in range(10_000))
    (folder / "in/large.csv").write_text(block * 800)
    rows = "select seq8() as id, md5(seq8()) as note, random() as noise from table(generator(rowcount => 12000000))"
    sql(firn, folder / "home", f"create table t {COLUMNS}; create stage s url = 'file://{folder}/in/'")
    sql(firn, folder / "home", f"create table cold as {rows}")
    server, seconds = Server(firn, folder, "--allow-location", f"file://{folder}/in/"), {}
    try:
        cursor = server.cursor()
        for name, delay in [("alone", 3600), ("beside", 0)]:
            cursor.execute(f"alter table cold set upkeep_delay_seconds = {delay}")
            time.sleep(1.5)
            times = []
            for _ in range(9):
                began = time.perf_counter()
                cursor.execute("copy into t from @s force = true")
                times.append(time.perf_counter() - began)
            seconds[name] = round(statistics.median(times), 3)
        packed = cursor.execute("select count(*) from table(information_schema.upkeep_history('cold'))").fetchone()
        assert packed == (0,), "the pack ended before the loads did"
    finally:
        server.stop()
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("firn")
    parser.add_argument("--commits", type=int, default=100_000)
    parser.add_argument("--folder", type=Path, help="where the histories are, or are to be written")
    arguments = parser.parse_args()
    root = arguments.folder or Path(tempfile.mkdtemp())
    folders = {root / str(commits): commits for commits in (SHORT_HISTORY, arguments.commits)}
    for folder, commits in folders.items():
        fill(arguments.firn, folder, commits)
    print(json.dumps({"commits": list(folders.values())} | history(arguments.firn, list(folders))), flush=True)
    print(json.dumps(load_beside_upkeep(arguments.firn, root / "beside")), flush=True)
    print(json.dumps(folder_bytes(arguments.firn, root / str(arguments.commits))))
    shutil.rmtree(root)


if __name__ == "__main__":
    main()
