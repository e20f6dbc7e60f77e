-- Evidence is kept apart from the columns that the queue scans.
CREATE TABLE alerts (
    number INTEGER PRIMARY KEY,
    id TEXT UNIQUE,
    digest TEXT UNIQUE,
    revision INTEGER,
    kind TEXT,
    account TEXT,
    handle TEXT,
    watched TEXT,
    strength TEXT,
    score REAL,
    false_alert_rate REAL,
    rarity REAL, -- minus that rate, so that a descending order puts copied text's null last
    extrapolated INTEGER,
    post_count INTEGER,
    likelihood_ratio REAL,
    time REAL,
    first_seen REAL,
    state TEXT,
    assignee TEXT,
    change INTEGER,
    words TEXT,
    received REAL -- null once retention has taken the evidence
);
-- It holds all that a search tests, so that none reads the table.
CREATE INDEX alerts_by_state ON alerts (state, watched, rarity DESC, kind, strength, assignee, words);
CREATE INDEX alerts_by_change ON alerts (change);
CREATE INDEX alerts_by_account ON alerts (account);
CREATE INDEX alerts_by_typed_name ON alerts (ltrim(account, '@') COLLATE NOCASE);
CREATE INDEX alerts_by_handle ON alerts (handle COLLATE NOCASE);

CREATE TABLE evidence (
    alert INTEGER PRIMARY KEY REFERENCES alerts ON DELETE CASCADE,
    removed INTEGER DEFAULT 0,
    -- Pushes the body out to overflow pages. When SQLite moves a row between the table's own pages,
    -- it can leave a copy that secure_delete never reaches.
    padding BLOB DEFAULT (zeroblob(1024)),
    body BLOB
);

-- Whom each alert quotes or names, by keyed hash.
CREATE TABLE mentions (
    digest TEXT,
    alert INTEGER REFERENCES alerts ON DELETE CASCADE,
    PRIMARY KEY (digest, alert)
) WITHOUT ROWID;
CREATE INDEX mentions_by_alert ON mentions (alert);

-- Recent redactions: another worker's alert may still arrive with the text.
CREATE TABLE redactions (digest TEXT, post TEXT, received REAL, PRIMARY KEY (digest, post))
WITHOUT ROWID;

CREATE TABLE verdicts (
    alert TEXT REFERENCES alerts (id) ON DELETE CASCADE,
    time REAL,
    body BLOB,
    PRIMARY KEY (alert, time)
);

CREATE TABLE audit (
    number INTEGER PRIMARY KEY,
    time REAL,
    actor TEXT,
    action TEXT,
    subjects TEXT,
    alert TEXT,
    reason TEXT,
    detail TEXT,
    id TEXT UNIQUE
);
CREATE INDEX audit_assignments ON audit (alert, time) WHERE action = 'assign';
CREATE TABLE audit_subjects (digest TEXT, event INTEGER, PRIMARY KEY (digest, event)) WITHOUT ROWID;

-- What the audit log's hashes stand for. An erased account has no row.
CREATE TABLE names (digest TEXT PRIMARY KEY, name TEXT) WITHOUT ROWID;

CREATE TABLE progress (key TEXT PRIMARY KEY, value) WITHOUT ROWID
