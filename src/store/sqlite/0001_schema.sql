-- Lanes: 0 ready, 1 grouped, 2 parked, 3 active, 4 waiting for children, 5 delayed, 6 completed, 7 failed,
-- 8 removed and kept for a parent, 9 removed and lapsing. Times are milliseconds since the epoch.
CREATE TABLE jobs (
  seq INTEGER PRIMARY KEY,
  version INTEGER NOT NULL DEFAULT 0,
  gone INTEGER NOT NULL DEFAULT 0, -- seq once it is removed and another job has taken its id
  lane INTEGER NOT NULL,
  tier INTEGER,
  place INTEGER NOT NULL,
  token INTEGER NOT NULL DEFAULT 0,
  lock_until INTEGER,
  due_at INTEGER,
  created_at INTEGER NOT NULL,
  started_at INTEGER,
  finished_at INTEGER,
  parent_key INTEGER,
  queue TEXT NOT NULL,
  id TEXT NOT NULL,
  name TEXT NOT NULL,
  locked_by TEXT,
  group_id TEXT,
  dedup_key TEXT,
  opts TEXT NOT NULL,
  details TEXT,
  result TEXT,
  children TEXT,
  data TEXT NOT NULL
);

-- A plain job is in the first index and one of the next two. The rest hold only jobs that use a feature.
CREATE UNIQUE INDEX jobs_by_id ON jobs (id, queue, gone);
CREATE INDEX jobs_in_order ON jobs (queue, lane, tier, place) WHERE tier IS NOT NULL;
CREATE INDEX jobs_lapsing ON jobs (place) WHERE lane = 9;
CREATE INDEX jobs_aside ON jobs (queue, (CASE WHEN place < 0 THEN -place ELSE place END))
  WHERE lane <= 2 AND (lane <> 0 OR tier <> 0 OR place < 0);
CREATE INDEX jobs_due ON jobs (queue, due_at) WHERE due_at IS NOT NULL;
CREATE INDEX jobs_by_group ON jobs (queue, lane, group_id, tier, place) WHERE group_id IS NOT NULL AND lane <= 3;
CREATE UNIQUE INDEX jobs_by_key ON jobs (dedup_key, queue) WHERE dedup_key IS NOT NULL;
CREATE INDEX jobs_by_parent ON jobs (parent_key) WHERE parent_key IS NOT NULL;

CREATE TABLE records (
  kind INTEGER NOT NULL, -- 0 queue, 1 schedule, 2 rate limit window
  queue TEXT NOT NULL,
  key TEXT NOT NULL,
  due_at INTEGER,
  value TEXT NOT NULL,
  PRIMARY KEY (kind, queue, key)
);
CREATE INDEX records_due ON records (kind, queue, due_at) WHERE due_at IS NOT NULL;

CREATE TABLE pauses (
  queue TEXT NOT NULL,
  name TEXT NOT NULL, -- empty for the whole queue
  paused INTEGER NOT NULL,
  PRIMARY KEY (queue, name)
) WITHOUT ROWID;

CREATE TABLE signals (seq INTEGER PRIMARY KEY, message TEXT NOT NULL);
