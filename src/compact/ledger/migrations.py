"""The schema, as numbered steps. The database's `user_version` is how many it has had. Released steps never change."""

MIGRATIONS = [
    """
    CREATE TABLE transcripts (
        path TEXT PRIMARY KEY,
        assistant TEXT NOT NULL,
        stamp TEXT NOT NULL,
        cursor BLOB NOT NULL,
        skipped_lines INTEGER NOT NULL
    );
    CREATE TABLE sessions (
        number INTEGER PRIMARY KEY,
        assistant TEXT NOT NULL,
        id TEXT NOT NULL,
        path TEXT NOT NULL,
        parent_id TEXT NOT NULL,
        cwd TEXT NOT NULL,
        title TEXT NOT NULL,
        branch TEXT NOT NULL,
        version TEXT NOT NULL,
        active_at REAL NOT NULL,
        window_tokens INTEGER NOT NULL,
        overhead_tokens INTEGER NOT NULL DEFAULT 0,
        overhead_since REAL NOT NULL DEFAULT 0,
        decision TEXT NOT NULL DEFAULT '',
        revision INTEGER NOT NULL DEFAULT 0,
        UNIQUE (id, assistant)
    );
    CREATE TABLE calls (
        key TEXT NOT NULL UNIQUE,
        session INTEGER NOT NULL REFERENCES sessions,
        at REAL NOT NULL,
        model TEXT NOT NULL,
        provider TEXT NOT NULL,
        copied INTEGER NOT NULL,
        changes_tools INTEGER NOT NULL,
        input_tokens INTEGER NOT NULL,
        output_tokens INTEGER NOT NULL,
        cache_read_tokens INTEGER NOT NULL,
        cache_write_tokens INTEGER NOT NULL,
        cache_write_1h_tokens INTEGER NOT NULL
    );
    CREATE INDEX calls_in_order ON calls (session, at);
    CREATE TABLE native_compactions (
        session INTEGER NOT NULL REFERENCES sessions,
        key TEXT NOT NULL,
        at REAL NOT NULL,
        tokens_before INTEGER NOT NULL,
        PRIMARY KEY (session, key)
    );
    CREATE TABLE cuts (
        id TEXT PRIMARY KEY,
        session INTEGER NOT NULL REFERENCES sessions,
        state TEXT NOT NULL,
        record TEXT NOT NULL,
        cut TEXT,
        summary TEXT
    );
    CREATE INDEX cuts_by_session ON cuts (session);
    CREATE TABLE stubs (
        ref TEXT NOT NULL,
        session INTEGER NOT NULL REFERENCES sessions,
        step_id TEXT NOT NULL,
        last_step_id TEXT NOT NULL,
        PRIMARY KEY (ref, session)
    ) WITHOUT ROWID;
    CREATE TABLE summariser_calls (
        session INTEGER NOT NULL REFERENCES sessions,
        call TEXT NOT NULL
    );
    CREATE INDEX summariser_calls_by_session ON summariser_calls (session);
    CREATE TABLE derived (
        kind TEXT NOT NULL,
        key TEXT NOT NULL,
        basis TEXT NOT NULL,
        value BLOB NOT NULL,
        PRIMARY KEY (kind, key)
    );
    CREATE TRIGGER call_changed AFTER UPDATE ON calls BEGIN
        UPDATE sessions SET revision = revision + 1 WHERE number = old.session;
    END;
    """,
    """
    ALTER TABLE sessions ADD COLUMN proxied_at REAL NOT NULL DEFAULT 0;
    ALTER TABLE calls ADD COLUMN aside INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE calls ADD COLUMN seen INTEGER NOT NULL DEFAULT 0;
    CREATE INDEX calls_seen_by_proxy ON calls (at) WHERE seen = 1;
    """,
    """
    CREATE TABLE errands (
        session INTEGER NOT NULL REFERENCES sessions,
        at REAL NOT NULL,
        tokens INTEGER NOT NULL,
        PRIMARY KEY (session, at)
    ) WITHOUT ROWID;
    """,
    # A long message id is now a key without its request id. Files are read again, for what was not kept of them.
    """
    ALTER TABLE calls ADD COLUMN terms TEXT NOT NULL DEFAULT '';
    ALTER TABLE calls ADD COLUMN change TEXT NOT NULL DEFAULT '';
    CREATE TEMPORARY TABLE renamed AS
        SELECT key, substr(key, 1, instr(key, ':') - 1) AS id,
            input_tokens + cache_read_tokens + cache_write_tokens AS prompt
        FROM calls WHERE instr(key, ':') > 20 AND NOT instr(key, '@');
    CREATE INDEX renamed_by_key ON renamed (key);
    UPDATE OR IGNORE calls SET key = renamed.id FROM renamed WHERE renamed.key = calls.key AND prompt;
    UPDATE OR IGNORE calls SET key = renamed.id FROM renamed WHERE renamed.key = calls.key;
    UPDATE OR IGNORE calls SET key = id || '/' || prompt FROM renamed WHERE renamed.key = calls.key AND prompt
        AND prompt != (SELECT input_tokens + cache_read_tokens + cache_write_tokens FROM calls WHERE key = id);
    DELETE FROM calls WHERE key IN (SELECT key FROM renamed);
    DROP TABLE renamed;
    UPDATE transcripts SET stamp = '', cursor = x'' WHERE assistant IN ('claude', 'codex', 'gemini', 'pi');
    DELETE FROM derived WHERE kind IN ('account', 'listing');
    """,
    """
    CREATE TABLE harm (
        session INTEGER PRIMARY KEY REFERENCES sessions,
        active_at REAL NOT NULL,
        harm TEXT NOT NULL
    );
    """,
    """
    CREATE TABLE limits (
        assistant TEXT NOT NULL,
        scope TEXT NOT NULL,
        period_seconds REAL NOT NULL,
        used_percent REAL NOT NULL,
        resets_at REAL NOT NULL,
        at REAL NOT NULL,
        plan TEXT NOT NULL,
        first_at REAL NOT NULL,
        period INTEGER NOT NULL,
        PRIMARY KEY (assistant, scope, period_seconds, period, used_percent)
    ) WITHOUT ROWID;
    CREATE TABLE misses (
        session INTEGER NOT NULL REFERENCES sessions,
        at REAL NOT NULL,
        change TEXT NOT NULL,
        PRIMARY KEY (session, at)
    ) WITHOUT ROWID;
    UPDATE transcripts SET stamp = '', cursor = x'' WHERE assistant IN ('claude', 'codex');
    DELETE FROM derived WHERE kind = 'account';
    """,
]
