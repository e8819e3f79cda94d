-- Format 3. Its new fields are inside JSON columns, so no row is rewritten. A process of an older format would drop
-- those fields when it writes a row, so any such process that is still connected must fail before it writes.
INSERT INTO migrations VALUES (3, 3);

CREATE TABLE name_pauses (
  queue TEXT NOT NULL,
  name TEXT NOT NULL, -- empty for the whole queue
  PRIMARY KEY (queue, name)
) WITHOUT ROWID;
INSERT INTO name_pauses SELECT queue, name FROM pauses WHERE paused;
-- A name that is listed but not paused was being resumed, and may still have parked jobs.
UPDATE jobs SET lane = group_id IS NOT NULL WHERE seq IN (
  SELECT seq FROM pauses CROSS JOIN jobs INDEXED BY jobs_in_order
  WHERE NOT paused AND jobs.queue = pauses.queue AND lane = 2 AND tier >= 0 AND jobs.name = pauses.name
);
DROP TABLE pauses;

-- Every insert and claim of an older process reads `pauses`, so that name becomes a view that fails. A view cannot use
-- RAISE, but an invalid JSON path causes an error whose message quotes the path.
CREATE VIEW pauses (queue, name, paused) AS SELECT NULL, NULL, NULL
LIMIT json_extract('{}', 'This store has been upgraded to format 3. Stop this process, and upgrade @conveyor/core');

-- Every update by an older process sets `opts` and `data` along with `version`, even if they have not changed. These
-- triggers abort such an update. They do not fire for format 3, or for a repair by hand, because both set those
-- columns only to change them.
CREATE TRIGGER jobs_same_opts BEFORE UPDATE OF opts ON jobs WHEN new.version <> old.version AND new.opts IS old.opts
BEGIN
  SELECT RAISE(ABORT, 'This store has been upgraded to format 3. Stop this process, and upgrade @conveyor/core');
END;
CREATE TRIGGER jobs_same_data BEFORE UPDATE OF data ON jobs WHEN new.version <> old.version AND new.data IS old.data
BEGIN
  SELECT RAISE(ABORT, 'This store has been upgraded to format 3. Stop this process, and upgrade @conveyor/core');
END;
-- A queue's event log. Each row is a batch of lines, under the number of its last event.
CREATE TABLE events (
  queue TEXT NOT NULL,
  last INTEGER NOT NULL,
  lines TEXT NOT NULL,
  PRIMARY KEY (queue, last)
) WITHOUT ROWID;
