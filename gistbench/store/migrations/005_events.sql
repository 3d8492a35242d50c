-- What each run warned of, in order. `store/old_warnings.py` fills it from `runs.details`.
CREATE TABLE events (
    id      INTEGER PRIMARY KEY,
    run_id  INTEGER NOT NULL REFERENCES runs,
    kind    TEXT NOT NULL,
    entry   TEXT,  -- a label, or NULL for the whole run
    user_id TEXT,
    message TEXT NOT NULL  -- for people: nothing is learned from it
);

CREATE UNIQUE INDEX events_once ON events (
    run_id, kind, IFNULL(entry, ''), IFNULL(user_id, ''), message
);
