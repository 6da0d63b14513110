-- Run on each new connection. Going through pg_settings skips the settings that an older server lacks.
SELECT set_config(name, wanted.value, false)
FROM pg_settings
JOIN (VALUES
    -- A frozen or vanished server must release its locks.
    ('statement_timeout', '30s'),
    ('idle_in_transaction_session_timeout', '10s'),
    ('tcp_keepalives_idle', '4'),
    ('tcp_keepalives_interval', '2'),
    ('tcp_keepalives_count', '3'),
    ('tcp_user_timeout', '10s'),
    -- An idle shard's next commit must not find its connection closed.
    ('idle_session_timeout', '0'),
    -- A takeover waits for the last owner's commit, and a backup is one long transaction.
    ('lock_timeout', '0'),
    ('transaction_timeout', '0'),
    -- Only a warning tells that a commit has not waited for its synchronous standby.
    ('client_min_messages', 'warning'),
    -- The fence must see a takeover that it waited for, not fail on it.
    ('default_transaction_isolation', 'read committed'),
    -- Every statement walks the primary key. A plan made while the table was empty must not scan it once it is full.
    ('enable_seqscan', 'off'),
    ('enable_bitmapscan', 'off'),
    ('plan_cache_mode', 'force_generic_plan'),
    ('jit', 'off')
) AS wanted (name, value) USING (name);

-- Every other level flushes the log before the reply, and is the administrator's choice. It is set even so,
-- or the session would follow a reload of the server's settings to `off`.
SELECT set_config('synchronous_commit', coalesce(nullif(current_setting('synchronous_commit'), 'off'), 'on'), false);
