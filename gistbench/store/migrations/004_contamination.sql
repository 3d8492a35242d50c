-- A finding of `audit contamination`. It belongs to a model and a dataset, whatever the board, and
-- can come before any run. It has figures alone: no id or text of the log.
CREATE TABLE contamination (
    digest   TEXT NOT NULL,
    model    TEXT NOT NULL,
    settings TEXT NOT NULL,
    audited  TEXT NOT NULL,
    finding  TEXT NOT NULL,  -- JSON
    PRIMARY KEY (digest, model, settings)
) WITHOUT ROWID;
