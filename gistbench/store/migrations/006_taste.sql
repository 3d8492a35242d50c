-- The taste test. A board's groups never change. Whoever has none (NULL) is tested alone.
CREATE TABLE taste_users (
    board_id    INTEGER NOT NULL REFERENCES boards,
    user_id     TEXT NOT NULL,
    taste_group INTEGER,
    PRIMARY KEY (board_id, user_id)
) WITHOUT ROWID;

-- Each user's tested items, newest first, which are the same for every entry.
CREATE TABLE taste_items (
    board_id  INTEGER NOT NULL REFERENCES boards,
    user_id   TEXT NOT NULL,
    position  INTEGER NOT NULL,
    object_id TEXT NOT NULL,
    text      TEXT NOT NULL,
    signal    TEXT NOT NULL,
    seen_by   TEXT NOT NULL,  -- JSON: the group mates for whom the object is visible
    PRIMARY KEY (board_id, user_id, position)
) WITHOUT ROWID;

-- The users whom an entry is measured on. It has no standing until it has a result for each.
CREATE TABLE taste_due (
    entry_id INTEGER NOT NULL REFERENCES entries ON DELETE CASCADE,
    user_id  TEXT NOT NULL,
    PRIMARY KEY (entry_id, user_id)
) WITHOUT ROWID;

-- One entry's likes and dislikes for one user, and the group's items that each list covers.
CREATE TABLE taste_results (
    entry_id       INTEGER NOT NULL REFERENCES entries ON DELETE CASCADE,
    user_id        TEXT NOT NULL,
    run_id         INTEGER NOT NULL REFERENCES runs,
    stale          INTEGER NOT NULL,
    fingerprint    TEXT NOT NULL,
    likes          TEXT NOT NULL,  -- JSON arrays of names
    dislikes       TEXT NOT NULL,
    failure        TEXT,           -- why the reply was unusable
    reply          TEXT NOT NULL,
    truncated      INTEGER NOT NULL,
    row_limit      INTEGER,        -- the most rows that a language model could be shown
    about_likes    TEXT NOT NULL,  -- JSON arrays of object ids
    about_dislikes TEXT NOT NULL,
    questions      INTEGER NOT NULL,
    unjudged       INTEGER NOT NULL,
    usage          TEXT NOT NULL,  -- JSON: an array for each stage and model, as in `usage`
    PRIMARY KEY (entry_id, user_id)
);

CREATE VIEW all_results AS
SELECT 'evidence' AS test, entry_id, user_id, run_id, finished, stale, fingerprint FROM results
UNION ALL
SELECT 'taste', entry_id, user_id, run_id, NOT stale, stale, fingerprint FROM taste_results;
