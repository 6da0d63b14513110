-- One row. `server_time` is the latest time, in milliseconds, that any node has told of.
CREATE TABLE queuebridge_format (
    single boolean PRIMARY KEY DEFAULT true,
    version bigint NOT NULL DEFAULT 0,
    server_time bigint NOT NULL DEFAULT 0
);
INSERT INTO queuebridge_format (single) VALUES (true);

-- A node is alive for as long as it has a row. Any node may delete one that has expired.
CREATE TABLE queuebridge_nodes (
    number bigint PRIMARY KEY,
    id bigint NOT NULL UNIQUE,
    seat text NOT NULL,
    card text NOT NULL,
    format bigint NOT NULL,
    expires timestamptz NOT NULL
);

-- Each commit and each new epoch adds one to `commits`. A space is leased while its owner is alive.
CREATE TABLE queuebridge_spaces (
    space integer PRIMARY KEY,
    owner bigint,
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
