"""Checks firn's answers to generated queries and DML against DuckDB's. Run `python -m oracle --help` in tests/.

A seed gives a case (`generator`): small `tables`, views over them, and one statement, which is a `tree` built from
`expressions` and `queries`. The `runner` gives it to both `engines`, and the `shrinker` reduces one that fails.
`pipelines` makes dynamic tables and streams of the same queries, and compares them with firn's own answers.

Only what has one right answer is generated. Where the dialects differ, a node spells out firn's meaning for DuckDB.
"""
