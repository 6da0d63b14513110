CREATE TABLE queuebridge_format (version bigint NOT NULL);
INSERT INTO queuebridge_format VALUES (0);

-- Each commit and each change of owner adds one to `commits`.
CREATE TABLE queuebridge_spaces (
    space integer PRIMARY KEY,
    epoch bigint NOT NULL DEFAULT 0,
    commits bigint NOT NULL DEFAULT 0
) WITH (fillfactor = 10);

-- Nearly every row is soon deleted, so vacuum must run often and at full speed.
CREATE TABLE queuebridge_records (
    space integer NOT NULL,
    key bytea NOT NULL,
    value bytea NOT NULL,
    PRIMARY KEY (space, key)
) WITH (
    autovacuum_vacuum_cost_delay = 0,
    autovacuum_vacuum_scale_factor = 0.05,
    toast.autovacuum_vacuum_cost_delay = 0,
    toast.autovacuum_vacuum_scale_factor = 0.05
);

-- Compressing a value that lives for milliseconds costs more than writing it.
ALTER TABLE queuebridge_records ALTER value SET STORAGE EXTERNAL;
