-- Dynamic tables and notifications. The step also keeps out an earlier firn, which would drop row ids as it rewrote files.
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
