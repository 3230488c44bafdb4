-- Dynamic tables, notifications and constraints. The step also keeps out an earlier firn, which would drop row ids.
CREATE TABLE refresh_states (object TEXT PRIMARY KEY, details TEXT NOT NULL) STRICT, WITHOUT ROWID; -- JSON
CREATE TABLE refreshes (object TEXT NOT NULL, details TEXT NOT NULL) STRICT; -- JSON
CREATE INDEX refreshes_of_object ON refreshes (object);
CREATE TABLE notifications (
    id TEXT PRIMARY KEY,
    created INTEGER NOT NULL,
    due INTEGER, -- when it is next tried, unless it is sent or given up
    details TEXT NOT NULL -- JSON
) STRICT;
CREATE INDEX due_notifications ON notifications (due) WHERE due IS NOT NULL;
CREATE INDEX notifications_by_time ON notifications (created);

-- A table's primary and unique columns become constraints with names.
UPDATE objects SET definition = json_set(json_remove(definition, '$.keys'), '$.constraints', json((
    SELECT json_group_array(json_object(
        'name', 'SYS_CONSTRAINT_' || lower(hex(randomblob(16))), 'key', old.key, 'columns', json(old.value)
    )) FROM json_each(objects.definition, '$.keys') AS old WHERE json_array_length(old.value) > 0
))) WHERE kind = 'table' AND json_valid(definition);

-- Upkeep.
ALTER TABLE objects ADD COLUMN settings TEXT NOT NULL DEFAULT 'null'; -- JSON
CREATE TABLE policy_runs (object TEXT PRIMARY KEY, time INTEGER NOT NULL) STRICT, WITHOUT ROWID;
CREATE TABLE publications (object TEXT PRIMARY KEY, details TEXT NOT NULL) STRICT, WITHOUT ROWID; -- JSON
