-- Roles. Ids 3 to 8 are ACCOUNTADMIN, SECURITYADMIN, USERADMIN, SYSADMIN, PUBLIC and EXISTING_USERS.
ALTER TABLE objects ADD COLUMN owner TEXT NOT NULL DEFAULT '00000000-0000-0000-0000-000000000003';
CREATE TABLE grants (
    object TEXT NOT NULL, -- the nil id is the account
    future TEXT NOT NULL, -- empty, or the kind of objects that will be made inside it
    privilege TEXT NOT NULL, -- MEMBER is the grant of a role
    grantee TEXT NOT NULL,
    grantor TEXT NOT NULL, -- the nil id is firn itself
    has_option INTEGER NOT NULL,
    created_on INTEGER NOT NULL,
    PRIMARY KEY (object, future, privilege, grantee, grantor)
) STRICT, WITHOUT ROWID;
CREATE INDEX grants_by_grantee ON grants (grantee, privilege);
CREATE TABLE tags (
    object TEXT NOT NULL,
    field INTEGER NOT NULL, -- a column's id, or -1 for the whole object
    tag TEXT NOT NULL,
    value TEXT NOT NULL,
    PRIMARY KEY (object, field, tag)
) STRICT, WITHOUT ROWID;
CREATE INDEX outside_tables ON objects (kind) WHERE kind = 'table'
    AND coalesce(definition -> '$.storage.volume', definition -> '$.storage.located') IS NOT NULL;

-- It has a row until the keys that an earlier firn stored are encrypted.
CREATE TABLE plain_keys (pending INTEGER NOT NULL) STRICT;
INSERT INTO plain_keys SELECT 1 FROM objects WHERE kind = 'database' LIMIT 1;

CREATE TEMP TABLE ids AS SELECT column1 AS name, '00000000-0000-0000-0000-00000000000' || column2 AS id FROM (VALUES
    ('ACCOUNT', 0), ('ADMIN', 1), ('COMPUTE_WH', 2), ('ACCOUNTADMIN', 3), ('SECURITYADMIN', 4), ('USERADMIN', 5),
    ('SYSADMIN', 6), ('PUBLIC', 7), ('EXISTING_USERS', 8));
CREATE TEMP TABLE earlier_users AS
    SELECT id FROM objects WHERE kind = 'user' AND dropped_on IS NULL AND id != (SELECT id FROM ids WHERE name = 'ADMIN');

-- Every user could use, change and drop every object. One role stands for that, if the home has users besides ADMIN.
UPDATE objects SET owner = (SELECT id FROM ids WHERE name = 'SYSADMIN')
WHERE id = (SELECT id FROM ids WHERE name = 'COMPUTE_WH');
UPDATE objects SET owner = (SELECT id FROM ids WHERE name = 'EXISTING_USERS')
WHERE kind != 'user' AND EXISTS (SELECT 1 FROM earlier_users);

INSERT INTO objects (id, parent, kind, name, created_on, comment, transient, definition, owner)
SELECT (SELECT id FROM ids WHERE name = column1), '00000000-0000-0000-0000-000000000000', 'role', column1,
    unixepoch() * 1000, column3, 0, '{"kind":"role"}', (SELECT id FROM ids WHERE name = column2)
FROM (VALUES
    ('ACCOUNTADMIN', 'ACCOUNT', 'Manages the whole account.'),
    ('SECURITYADMIN', 'ACCOUNT', 'Manages every grant.'),
    ('USERADMIN', 'ACCOUNT', 'Makes users and roles.'),
    ('SYSADMIN', 'ACCOUNT', 'Makes databases and warehouses.'),
    ('PUBLIC', 'ACCOUNT', 'Every user and role has it.'),
    ('EXISTING_USERS', 'USERADMIN', 'The access that every user had before the home had roles.'))
WHERE column1 != 'EXISTING_USERS' OR EXISTS (SELECT 1 FROM earlier_users);

INSERT INTO grants
SELECT (SELECT id FROM ids WHERE name = column1), '', column2, (SELECT id FROM ids WHERE name = column3),
    (SELECT id FROM ids WHERE name = iif(column3 = 'EXISTING_USERS' OR column1 = 'EXISTING_USERS', 'ACCOUNTADMIN', 'ACCOUNT')),
    0, unixepoch() * 1000
FROM (VALUES
    ('ACCOUNTADMIN', 'MEMBER', 'ADMIN'),
    ('SECURITYADMIN', 'MEMBER', 'ACCOUNTADMIN'),
    ('SYSADMIN', 'MEMBER', 'ACCOUNTADMIN'),
    ('USERADMIN', 'MEMBER', 'SECURITYADMIN'),
    ('ACCOUNT', 'MANAGE GRANTS', 'SECURITYADMIN'),
    ('ACCOUNT', 'CREATE USER', 'USERADMIN'),
    ('ACCOUNT', 'CREATE ROLE', 'USERADMIN'),
    ('ACCOUNT', 'CREATE DATABASE', 'SYSADMIN'),
    ('ACCOUNT', 'CREATE WAREHOUSE', 'SYSADMIN'),
    ('EXISTING_USERS', 'MEMBER', 'SYSADMIN'),
    ('ACCOUNT', 'CREATE DATABASE', 'EXISTING_USERS'),
    ('ACCOUNT', 'CREATE WAREHOUSE', 'EXISTING_USERS'),
    ('ACCOUNT', 'CREATE INTEGRATION', 'EXISTING_USERS'),
    ('ACCOUNT', 'CREATE EXTERNAL VOLUME', 'EXISTING_USERS'),
    ('ACCOUNT', 'EXECUTE TASK', 'EXISTING_USERS'),
    ('ACCOUNT', 'EXECUTE MANAGED TASK', 'EXISTING_USERS'),
    ('ACCOUNT', 'MONITOR USAGE', 'EXISTING_USERS'))
WHERE 'EXISTING_USERS' NOT IN (column1, column3) OR EXISTS (SELECT 1 FROM earlier_users);

INSERT INTO grants
SELECT (SELECT id FROM ids WHERE name = 'EXISTING_USERS'), '', 'MEMBER', id,
    (SELECT id FROM ids WHERE name = 'USERADMIN'), 0, unixepoch() * 1000
FROM earlier_users;

-- A table that ADMIN replaces each night stays within their reach, and within that of the tasks.
INSERT INTO grants
SELECT objects.id, kinds.value, privileges.value, objects.owner, objects.owner, 0, unixepoch() * 1000
FROM objects, (VALUES
    ('["SCHEMA"]', '["USAGE", "CREATE TABLE", "CREATE ICEBERG TABLE", "CREATE EXTERNAL TABLE", "CREATE VIEW",
        "CREATE STAGE", "CREATE FILE FORMAT", "CREATE SEQUENCE", "CREATE FUNCTION", "CREATE PROCEDURE", "CREATE STREAM",
        "CREATE TASK", "CREATE PIPE"]'),
    ('["TABLE", "ICEBERG TABLE"]', '["SELECT", "INSERT", "UPDATE", "DELETE", "TRUNCATE", "EVOLVE SCHEMA"]'),
    ('["EXTERNAL TABLE", "VIEW", "STREAM"]', '["SELECT"]'),
    ('["STAGE"]', '["USAGE", "READ", "WRITE"]'),
    ('["FILE FORMAT", "SEQUENCE", "FUNCTION", "PROCEDURE"]', '["USAGE"]'),
    ('["TASK", "PIPE"]', '["MONITOR", "OPERATE"]')), json_each(column1) AS kinds, json_each(column2) AS privileges
WHERE objects.kind = 'database' AND EXISTS (SELECT 1 FROM earlier_users);

-- DEFAULT_ROLE and DEFAULT_SECONDARY_ROLES were labels, which named no role.
UPDATE objects SET definition = json_set(definition, '$.options', json((
    SELECT json_group_array(json(value)) FROM json_each(definition, '$.options')
    WHERE value ->> 'name' NOT IN ('DEFAULT_ROLE', 'DEFAULT_SECONDARY_ROLES'))))
WHERE kind = 'user';
UPDATE objects SET definition = json_insert(
    definition, '$.options[#]', json('{"name":"DEFAULT_ROLE","value":{"word":"EXISTING_USERS"}}'))
WHERE id IN earlier_users;
DROP TABLE ids;
DROP TABLE earlier_users;

-- Sessions keep what they know of roles, and of privileges, until its number here changes. Each is random, since a
-- count could recur after a rollback.
CREATE TABLE access_version (roles INTEGER NOT NULL, privileges INTEGER NOT NULL) STRICT;
INSERT INTO access_version VALUES (0, 0);
CREATE TRIGGER grant_made AFTER INSERT ON grants
BEGIN UPDATE access_version SET privileges = random(), roles = iif(new.privilege = 'MEMBER', random(), roles); END;
CREATE TRIGGER grant_changed AFTER UPDATE ON grants BEGIN UPDATE access_version SET privileges = random(); END;
CREATE TRIGGER grant_revoked AFTER DELETE ON grants
BEGIN UPDATE access_version SET privileges = random(), roles = iif(old.privilege = 'MEMBER', random(), roles); END;
CREATE TRIGGER grantee_stored AFTER INSERT ON objects WHEN new.kind IN ('user', 'role', 'database_role')
BEGIN UPDATE access_version SET roles = random(); END;
CREATE TRIGGER grantee_changed AFTER UPDATE ON objects WHEN new.kind IN ('user', 'role', 'database_role')
BEGIN UPDATE access_version SET roles = random(); END;
