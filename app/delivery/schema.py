"""The outbox's tables, and the migrations that made them.

| Table     | Holds                                                                       |
|-----------|-----------------------------------------------------------------------------|
| positions | How far each sink has read each log. The sink "" marks where new ones start |
| queue     | Messages that wait, each with its position in its log                       |
| named     | The names in each of those                                                  |
| sent      | The alerts that each sink has; revision 0 if it only may have               |
| told      | The names and posts that each sink has, and in which alert                  |
| health    | Each sink's last delivery and failure                                       |

A subject is the keyed hash of an account's name, of its name and a post's id, or of a note's word.
"""

from samehand.streams.sqlite import Schema

_FIRST = """
CREATE TABLE positions (log TEXT PRIMARY KEY, position INTEGER NOT NULL);
CREATE TABLE queue (
    number INTEGER PRIMARY KEY AUTOINCREMENT, sink TEXT NOT NULL, alert TEXT, time REAL NOT NULL,
    due REAL NOT NULL DEFAULT 0, held INTEGER NOT NULL DEFAULT 0, content BLOB NOT NULL
);
CREATE INDEX queue_in_order ON queue (sink, held, number);
CREATE INDEX queue_by_alert ON queue (sink, alert, held, number);
CREATE TABLE named (
    number INTEGER REFERENCES queue ON DELETE CASCADE, subject TEXT, PRIMARY KEY (number, subject)
) WITHOUT ROWID;
CREATE INDEX named_by_subject ON named (subject);
CREATE TABLE sent (
    sink TEXT, alert TEXT, revision INTEGER NOT NULL, time REAL NOT NULL, kind TEXT NOT NULL,
    account TEXT NOT NULL, watched TEXT NOT NULL, PRIMARY KEY (sink, alert)
);
CREATE INDEX sent_by_time ON sent (sink, time);
CREATE TABLE told (
    subject TEXT, sink TEXT, alert TEXT, PRIMARY KEY (subject, sink, alert)
) WITHOUT ROWID;
CREATE INDEX told_by_alert ON told (alert);
CREATE TABLE health (sink TEXT PRIMARY KEY, delivered REAL, failure TEXT NOT NULL)
"""

_POSITIONS_BY_SINK = """
ALTER TABLE positions RENAME TO shared;
CREATE TABLE positions (
    sink TEXT, log TEXT, position INTEGER NOT NULL, since INTEGER NOT NULL, begun INTEGER NOT NULL,
    PRIMARY KEY (sink, log)
);
INSERT INTO positions SELECT sink, log, position, 0, position FROM shared,
    (SELECT '' AS sink UNION SELECT sink FROM queue UNION SELECT sink FROM health);
DROP TABLE shared;
ALTER TABLE queue ADD log TEXT NOT NULL DEFAULT '';
ALTER TABLE queue ADD position INTEGER NOT NULL DEFAULT 0;
CREATE INDEX queue_by_position ON queue (sink, log, position);
ALTER TABLE health ADD standby INTEGER NOT NULL DEFAULT 0
"""

SCHEMA = Schema(
    [_FIRST, _POSITIONS_BY_SINK],
    if_lost="embedded, sinks then get again the alerts that are still within retention",
)
