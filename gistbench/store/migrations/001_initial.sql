-- A dataset is its digest. It can have been run under several names and paths.
CREATE TABLE datasets (
    id          INTEGER PRIMARY KEY,
    digest      TEXT NOT NULL UNIQUE,
    users       INTEGER,
    objects     INTEGER,
    engagements INTEGER
);

-- The distinct objects of each evaluated user, newest first, with the one signal that counts.
CREATE TABLE histories (
    dataset_id INTEGER NOT NULL REFERENCES datasets,
    user_id    TEXT NOT NULL,
    position   INTEGER NOT NULL,
    object_id  TEXT NOT NULL,
    signal     TEXT NOT NULL,
    text       TEXT NOT NULL,
    PRIMARY KEY (dataset_id, user_id, position)
) WITHOUT ROWID;

CREATE TABLE boards (
    id         INTEGER PRIMARY KEY,
    dataset_id INTEGER NOT NULL REFERENCES datasets,
    signature  TEXT NOT NULL UNIQUE,
    settings   TEXT NOT NULL,  -- JSON
    oracle     TEXT            -- JSON: the oracle file given to the board's runs, if any
);

CREATE TABLE categories (
    board_id    INTEGER NOT NULL REFERENCES boards,
    category_id INTEGER NOT NULL,
    name        TEXT NOT NULL,
    domain      TEXT,
    PRIMARY KEY (board_id, category_id)
) WITHOUT ROWID;

-- The objects that distractors are drawn from.
CREATE TABLE pool (
    board_id  INTEGER NOT NULL REFERENCES boards,
    object_id TEXT NOT NULL,
    text      TEXT NOT NULL,
    PRIMARY KEY (board_id, object_id)
) WITHOUT ROWID;

-- A name that is mapped for a user keeps its category for every later model.
CREATE TABLE mappings (
    board_id    INTEGER NOT NULL REFERENCES boards,
    user_id     TEXT NOT NULL,
    name_key    TEXT NOT NULL,
    category_id INTEGER NOT NULL,
    PRIMARY KEY (board_id, user_id, name_key)
) WITHOUT ROWID;

CREATE TABLE entries (
    id       INTEGER PRIMARY KEY,
    board_id INTEGER NOT NULL REFERENCES boards,
    label    TEXT NOT NULL,
    model    TEXT NOT NULL,
    settings TEXT NOT NULL,  -- JSON
    UNIQUE (board_id, label)
);

CREATE TABLE runs (
    id       INTEGER PRIMARY KEY,
    uid      TEXT NOT NULL UNIQUE,  -- the same in every store that the run is merged into
    board_id INTEGER NOT NULL REFERENCES boards,
    started  TEXT NOT NULL,
    status   TEXT NOT NULL,  -- running (or killed), done, incomplete or failed
    details  TEXT NOT NULL   -- JSON: names, URLs, adaptations and warnings; never a key
);

-- What each run paid for.
CREATE TABLE spending (
    run_id        INTEGER NOT NULL REFERENCES runs,
    stage         TEXT NOT NULL,
    model         TEXT NOT NULL,
    calls         INTEGER NOT NULL,
    input_tokens  INTEGER NOT NULL,
    cached_tokens INTEGER NOT NULL,
    output_tokens INTEGER NOT NULL,
    unmetered     INTEGER NOT NULL,  -- calls whose tokens are unknown, and not in the sums
    dollars       REAL NOT NULL,
    unpriced      INTEGER NOT NULL,  -- calls whose cost is unknown, and not in the sum
    PRIMARY KEY (run_id, stage, model)
) WITHOUT ROWID;

-- One entry's profile of one user. Every table below hangs on it, and goes when it is replaced.
CREATE TABLE results (
    id               INTEGER PRIMARY KEY,
    entry_id         INTEGER NOT NULL REFERENCES entries,
    user_id          TEXT NOT NULL,
    run_id           INTEGER NOT NULL REFERENCES runs,
    finished         INTEGER NOT NULL,
    fingerprint      TEXT NOT NULL,
    history_length   INTEGER,
    chunks           INTEGER NOT NULL,
    failed_chunks    INTEGER NOT NULL,
    truncated_chunks INTEGER NOT NULL,
    questions        INTEGER NOT NULL,
    unjudged         INTEGER NOT NULL,
    pool_shown       INTEGER NOT NULL,
    pool_removed     INTEGER NOT NULL,
    UNIQUE (entry_id, user_id)
);

-- All that scores are derived from. NULL is unjudged or untested.
CREATE TABLE interests (
    result_id INTEGER NOT NULL REFERENCES results ON DELETE CASCADE,
    position  INTEGER NOT NULL,
    name      TEXT NOT NULL,
    category,  -- a category_id, or the folded name on a board without a taxonomy
    verified  INTEGER,
    reason    TEXT,
    correct   INTEGER,
    selected  INTEGER,
    backing   INTEGER,
    PRIMARY KEY (result_id, position)
) WITHOUT ROWID;

CREATE TABLE evidence (
    result_id    INTEGER NOT NULL REFERENCES results ON DELETE CASCADE,
    position     INTEGER NOT NULL,
    excerpt      TEXT NOT NULL,
    rationale    TEXT NOT NULL,
    invented_ids TEXT NOT NULL,  -- JSON arrays of object ids, like the three below
    test_items   TEXT,
    test_answers TEXT,
    test_picks   TEXT,
    PRIMARY KEY (result_id, position)
);

CREATE TABLE citations (
    result_id INTEGER NOT NULL REFERENCES results ON DELETE CASCADE,
    position  INTEGER NOT NULL,
    rank      INTEGER NOT NULL,
    object_id TEXT NOT NULL,
    signal    TEXT NOT NULL,
    relevant  INTEGER,
    PRIMARY KEY (result_id, position, rank)
) WITHOUT ROWID;

CREATE TABLE failures (
    result_id INTEGER NOT NULL REFERENCES results ON DELETE CASCADE,
    chunk     INTEGER NOT NULL,
    reason    TEXT NOT NULL,
    reply     TEXT NOT NULL,
    PRIMARY KEY (result_id, chunk)
);

-- The replies behind a result, whichever run paid for them. Columns as in spending.
CREATE TABLE usage (
    result_id     INTEGER NOT NULL REFERENCES results ON DELETE CASCADE,
    stage         TEXT NOT NULL,
    model         TEXT NOT NULL,
    calls         INTEGER NOT NULL,
    input_tokens  INTEGER NOT NULL,
    cached_tokens INTEGER NOT NULL,
    output_tokens INTEGER NOT NULL,
    unmetered     INTEGER NOT NULL,
    dollars       REAL NOT NULL,
    unpriced      INTEGER NOT NULL,
    PRIMARY KEY (result_id, stage, model)
) WITHOUT ROWID;

-- A profile's citation quality, by `gistbench cite`. `rater` is JSON: judge, scenario and weights.
CREATE TABLE rated_profiles (
    result_id INTEGER NOT NULL REFERENCES results ON DELETE CASCADE,
    rater     TEXT NOT NULL,
    chosen    TEXT NOT NULL,  -- when this rater was last asked for; a board shows its latest
    rating    REAL,           -- NULL is unjudged
    unjudged  INTEGER NOT NULL,
    PRIMARY KEY (result_id, rater)
) WITHOUT ROWID;

-- An interest that is unjudged or not applicable has no row.
CREATE TABLE rated_interests (
    result_id INTEGER NOT NULL REFERENCES results ON DELETE CASCADE,
    rater     TEXT NOT NULL,
    position  INTEGER NOT NULL,
    iter_coe  REAL NOT NULL,
    edit_dist REAL NOT NULL,
    PRIMARY KEY (result_id, rater, position)
) WITHOUT ROWID;

CREATE TABLE citation_edits (
    result_id INTEGER NOT NULL REFERENCES results ON DELETE CASCADE,
    rater     TEXT NOT NULL,
    position  INTEGER NOT NULL,
    rank      INTEGER NOT NULL,
    kind      TEXT NOT NULL,
    object_id TEXT,  -- NULL where the evidence that was missed is nowhere in the history
    PRIMARY KEY (result_id, rater, position, rank)
) WITHOUT ROWID;
