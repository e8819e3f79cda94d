-- Format 2. It only adds, so a process of format 1 that is still running can go on. Only cancelled jobs are
-- written here, to mark them. Logs and attempts that are in a row's details move to entries with its next write.
CREATE TABLE migrations (
  version INTEGER PRIMARY KEY,
  oldest INTEGER -- the oldest format that may use the store
);
INSERT INTO migrations VALUES (2, 1);

-- Kinds: 0 log line, 1 attempt, 2 step, 3 message, 4 output, 5 withdrawal of output.
-- It keeps its rowid, since a search of an index reads the whole of each large row that it meets.
CREATE TABLE entries (
  job INTEGER NOT NULL,
  kind INTEGER NOT NULL,
  seq INTEGER NOT NULL,
  body TEXT NOT NULL,
  UNIQUE (job, kind, seq)
);

-- SQLite rewrites the whole of a row that changes. So a large value is kept here, and its column holds an empty blob.
CREATE TABLE payloads (
  job INTEGER NOT NULL,
  part TEXT NOT NULL, -- the column: data, result or children
  body TEXT NOT NULL,
  UNIQUE (job, part)
);

-- The purge deletes entries in bounded steps before it deletes a row. Format 1's does not know of them.
CREATE TRIGGER jobs_deleted AFTER DELETE ON jobs
WHEN old.details IS NOT NULL OR typeof(old.data) = 'blob' OR typeof(old.result) = 'blob'
BEGIN
  DELETE FROM entries WHERE job = old.seq;
  DELETE FROM payloads WHERE job = old.seq;
END;

ALTER TABLE jobs ADD COLUMN urgency INTEGER;
CREATE INDEX jobs_due_by_urgency ON jobs (queue, urgency, due_at) WHERE lane = 5 AND urgency IS NOT NULL;

-- 1 for the rows of a queue that has a record of kind 3, which says that it is claimed by name.
ALTER TABLE jobs ADD COLUMN by_name INTEGER;
CREATE INDEX jobs_by_name ON jobs (queue, lane, name, tier, place) WHERE by_name = 1 AND lane <= 1;

ALTER TABLE jobs ADD COLUMN cancelled INTEGER;
UPDATE jobs SET cancelled = 1 WHERE lane = 7 AND details LIKE '%"cancelled!_at":%' ESCAPE '!';
CREATE INDEX jobs_cancelled ON jobs (queue, place) WHERE lane = 7 AND cancelled = 1;

-- Like records, for what only operators read. Kinds: 7 minute, 8 hour, 9 failures, 10 a node's workers.
CREATE TABLE telemetry (
  kind INTEGER NOT NULL,
  queue TEXT NOT NULL,
  key TEXT NOT NULL,
  due_at INTEGER,
  value TEXT NOT NULL,
  PRIMARY KEY (kind, queue, key)
);
CREATE INDEX telemetry_due ON telemetry (due_at);
