-- A result is stale once its entry has moved on: to another predictions file, or to a --fresh run.
-- Its evidence is kept, but it is no longer finished, so its user counts as missing.
ALTER TABLE results ADD COLUMN stale INTEGER NOT NULL DEFAULT 0;
