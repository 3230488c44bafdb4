-- What ALTER ACCOUNT has set. The step also keeps out an earlier firn, which would drop companion columns as it rewrote files.
CREATE TABLE account_parameters (name TEXT PRIMARY KEY, setting TEXT NOT NULL) STRICT, WITHOUT ROWID; -- JSON
