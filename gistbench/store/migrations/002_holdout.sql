-- A held-out board has a row of its own in `datasets`, whose digest ends in @holdout=SHARE, so that
-- its `histories` hold only what its profilers saw.

-- Each user's held-out test, which is the same for every entry of the board.
CREATE TABLE holdout_items (
    board_id  INTEGER NOT NULL REFERENCES boards,
    user_id   TEXT NOT NULL,
    object_id TEXT NOT NULL,
    text      TEXT NOT NULL,
    kind      TEXT NOT NULL,  -- liked, passed_over or others
    PRIMARY KEY (board_id, user_id, object_id)
) WITHOUT ROWID;

-- How many items of each kind a profile was shown, and covered. NULL is unmeasured.
CREATE TABLE holdout_results (
    result_id            INTEGER PRIMARY KEY REFERENCES results ON DELETE CASCADE,
    liked                INTEGER,
    liked_selected       INTEGER,
    passed_over          INTEGER,
    passed_over_selected INTEGER,
    others               INTEGER,
    others_selected      INTEGER,
    selected_ids         TEXT NOT NULL,  -- JSON: the items that were about some interest
    hidden_cited         TEXT NOT NULL   -- JSON: the hidden objects that the profile cites
);
