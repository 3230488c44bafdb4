"""Runs cases on both engines, and sorts and counts what differs."""

import re
from collections import Counter, defaultdict
from random import Random
from typing import NamedTuple

from .engines import DuckDB, StatementError
from .generator import generate

# A server sends more than this in several chunks.
MAX_ROWS = 500
REFUSED, SKIPPED, WRONG = "refused", "skipped", "wrong answer"
# Of all cases. firn may refuse a correlated subquery by name, and a case is skipped if DuckDB has no sure answer.
MAX_SHARES = {REFUSED: 0.03, SKIPPED: 0.01}


class Finding(NamedTuple):
    # REFUSED, SKIPPED, WRONG, or an error's text without what varies.
    kind: str
    mode: str
    detail: str

    @property
    def is_failure(self):
        return self.kind not in (REFUSED, SKIPPED)


def error_kind(message):
    words = re.sub(r"""\S*[\d'"({\[]\S*""", "", message.replace("SQL compilation error:", "")).split()
    place = re.search(r"\w+\.rs:\d+", message)
    return " ".join(words[:12] + ([place[0]] if place else []))


class Runner:
    def __init__(self, firn):
        self.firn, self.duckdb, self.second_opinion = firn, DuckDB(is_optimized=False), DuckDB(is_optimized=True)

    def check(self, case, modes):
        """What is amiss with a case, or None. Every mode must give DuckDB's answer, and so the same as the others."""
        try:
            expected = self.duckdb.answer(case)
        except StatementError as error:
            return Finding(SKIPPED, "duckdb", str(error))
        if len(expected.rows) > MAX_ROWS:
            return Finding(SKIPPED, "duckdb", "too many rows")
        findings = [finding for mode in modes if (finding := self.check_mode(case, mode, expected))]
        return max(findings, key=lambda finding: finding.is_failure, default=None)

    def check_mode(self, case, mode, expected):
        self.firn.mode = mode
        try:
            found = self.firn.answer(case)
        except StatementError as error:
            message = str(error)
            is_named = re.search("Unsupported subquery|not supported", message)
            is_refusal = is_named and case.is_correlated and not re.search("Internal error|panicked", message)
            return Finding(REFUSED if is_refusal else error_kind(message), mode, message)
        if found == expected:
            return None
        if self.is_disputed(case, found):
            return Finding(SKIPPED, mode, "DuckDB disagrees with itself")
        return Finding(WRONG, mode, f"expected {expected}\nfound    {found}")

    def is_disputed(self, case, found):
        """Whether DuckDB gives firn's answer once its optimiser is on."""
        try:
            return self.second_opinion.answer(case) == found
        except StatementError:
            return False

    def run(self, seeds, modes, every_mode=False):
        """Yields each seed with its finding. A mode after the first gets a quarter of the seeds, unless `every_mode`."""
        for seed in seeds:
            turn = Random(f"mode {seed}").randrange(4)
            yield seed, self.check(generate(seed), modes if every_mode else [modes[0], *modes[1:][turn : turn + 1]])


class Totals:
    def __init__(self):
        self.counts, self.failures = Counter(), defaultdict(list)

    def add(self, seed, finding):
        self.counts["cases"] += 1
        if finding and finding.is_failure:
            self.failures[finding.kind].append(seed)
        elif finding:
            self.counts[finding.kind] += 1

    @property
    def is_passing(self):
        return not self.failures and all(
            self.counts[kind] <= share * self.counts["cases"] for kind, share in MAX_SHARES.items()
        )

    def __str__(self):
        counts, failed = self.counts, sum(map(len, self.failures.values()))
        allowed = (f"{counts[kind]} {kind} (at most {share:.0%})" for kind, share in MAX_SHARES.items())
        lines = [f"{counts['cases']} cases, {failed} failed, {', '.join(allowed)}"]
        lines += [f"{len(seeds):7} {kind} (seeds {str(seeds[:5])[1:-1]})" for kind, seeds in self.failures.items()]
        return "\n".join(lines)
