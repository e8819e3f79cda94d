-- Format 3. Its new fields are in JSON, so no row is rewritten. An older process would drop those fields, so one
-- that is still connected must fail before it writes.
INSERT INTO migrations VALUES (3, 3);

-- Every insert and claim of an older process reads this name. A view cannot raise an error, but a bad path does,
-- and its message quotes the path.
ALTER TABLE pauses RENAME TO name_pauses;
CREATE VIEW pauses (queue, name, paused) AS SELECT NULL, NULL, NULL
LIMIT json_extract('{}', 'This store has been upgraded to format 3. Stop this process, and upgrade @conveyor/core');

-- Every update of an older process sets both of these columns along with the version. Format 3 sets them apart.
CREATE TRIGGER jobs_older_update BEFORE UPDATE OF opts, data ON jobs WHEN new.version <> old.version
BEGIN
  SELECT RAISE(ABORT, 'This store has been upgraded to format 3. Stop this process, and upgrade @conveyor/core');
END;
