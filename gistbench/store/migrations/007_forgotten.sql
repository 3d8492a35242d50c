-- Salted hashes of the ids of forgotten users, and of the items that only they had.
CREATE TABLE forgotten (
    hash BLOB NOT NULL UNIQUE,
    salt BLOB NOT NULL
);

-- The user whose likes and dislikes `control:shuffled` gave to this one.
ALTER TABLE taste_results ADD COLUMN lender TEXT;
