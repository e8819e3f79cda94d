-- Format 3. Its new fields are in JSON, so no row is rewritten. An older process would drop those fields, so one
-- that is still connected must fail before it writes.
INSERT INTO migrations VALUES (3, 3);

-- Every insert and claim of an older process reads this name. A view cannot raise an error, but a bad path does,
-- and its message quotes the path.
ALTER TABLE pauses RENAME TO name_pauses;
CREATE VIEW pauses (queue, name, paused) AS SELECT NULL, NULL, NULL
LIMIT json_extract('{}', 'This store has been upgraded to format 3. Stop this process, and upgrade @conveyor/core');

-- Every update of an older process sets both of these columns along with the version, changed or not. Format 3 sets
-- a column only to change it, and so does a repair by hand.
CREATE TRIGGER jobs_same_opts BEFORE UPDATE OF opts ON jobs WHEN new.version <> old.version AND new.opts IS old.opts
BEGIN
  SELECT RAISE(ABORT, 'This store has been upgraded to format 3. Stop this process, and upgrade @conveyor/core');
END;
CREATE TRIGGER jobs_same_data BEFORE UPDATE OF data ON jobs WHEN new.version <> old.version AND new.data IS old.data
BEGIN
  SELECT RAISE(ABORT, 'This store has been upgraded to format 3. Stop this process, and upgrade @conveyor/core');
END;
