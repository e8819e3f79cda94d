-- The queues' event logs. Each row is a batch of lines.
--
-- Transactions commit in no fixed order, so a writer cannot number its events: a reader could pass a number whose row is
-- yet to be committed. A batch is therefore inserted with no number, and number_events numbers the committed batches.
CREATE TABLE events (
  serial bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  size bigint NOT NULL,
  last bigint, -- the number of the batch's last event
  queue text COLLATE "C" NOT NULL,
  lines text NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_cost_delay = 0);
-- Compressing a batch would cost a worker more than storing it does.
ALTER TABLE events ALTER lines SET STORAGE EXTERNAL;
CREATE INDEX events_in_order ON events (queue, last) WHERE last IS NOT NULL;
CREATE INDEX events_unnumbered ON events (queue, serial) WHERE last IS NULL;

-- A role that was granted the use of the older tables must not lose the store to a table that is new.
DO $$
DECLARE
  given record;
BEGIN
  FOR given IN SELECT privilege_type, grantee FROM pg_class, aclexplode(relacl) WHERE oid = 'jobs'::regclass LOOP
    EXECUTE format(
      'GRANT %s ON events TO %s', given.privilege_type, coalesce(nullif(given.grantee, 0)::regrole::text, 'PUBLIC')
    );
  END LOOP;
END $$;

-- Appends those of `lines` whose queues have a log. A node sends no lines unless it knows of a log, so this function
-- fails the statement if one of `written_queues` turns out to have one. The lines come with their details, which
-- are dropped here unless the log keeps them: see job/event_details.rs.
CREATE FUNCTION log_events(written_queues text[], queues text[], lines text[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  IF lines IS NOT NULL THEN
    INSERT INTO events (queue, size, lines)
    SELECT queue, count(*), string_agg(line, E'\n' ORDER BY nth)
    FROM (
      SELECT queue, nth, CASE WHEN has_details THEN line ELSE split_part(line, chr(31), 1) END AS line
      FROM unnest(queues, lines) WITH ORDINALITY each (queue, line, nth)
      JOIN (
        SELECT queue, value LIKE '%"details":true%' AS has_details FROM records
        WHERE kind = 12 AND queue = ANY (ARRAY(SELECT DISTINCT unnest(queues))) AND key = '' OFFSET 0
      ) log USING (queue)
    ) wanted WHERE line <> ''
    GROUP BY queue, (nth - 1) / 100
    ORDER BY queue, (nth - 1) / 100;
  ELSIF EXISTS (SELECT FROM records WHERE kind = 12 AND queue = ANY (written_queues) AND key = '') THEN
    RAISE 'Conveyor will repeat this write with its events' USING ERRCODE = 'CV001';
  END IF;
END $$;

-- Logs the claim of the rows `picked`, before they are updated. See job/event.rs for the line.
CREATE FUNCTION log_claim(of_queue text, picked tid[], now bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  PERFORM log_events(NULL, array_fill(of_queue, ARRAY[cardinality(picked)]), ARRAY(
    SELECT concat_ws(E'\t', 'leased', 'active', now, coalesce(substring(details FROM '"retries":([0-9]+)'), '0'), id, name)
    FROM unnest(picked) one, LATERAL (SELECT id, name, details FROM jobs WHERE ctid = one OFFSET 0) job
  ));
END $$;

-- Numbers up to `most` committed batches, drops the oldest, and returns how many it numbered. A job's next event is
-- inserted only after its last has been committed, so the order of the serials keeps each job's events in order.
CREATE FUNCTION number_events(of_queue text, most bigint) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
  kept bigint;
  newest bigint;
  done bigint;
BEGIN
  IF NOT EXISTS (SELECT FROM events WHERE queue = of_queue AND last IS NULL) THEN
    RETURN 0;
  END IF;
  SELECT (value::json ->> 'count')::bigint INTO kept FROM records
  WHERE kind = 12 AND queue = of_queue AND key = '' FOR UPDATE;
  IF kept IS NULL THEN
    -- These batches were committed just after the log was turned off.
    DELETE FROM events WHERE queue = of_queue AND last IS NULL
      AND NOT EXISTS (SELECT FROM records WHERE kind = 12 AND queue = of_queue AND key = '');
    RETURN 0;
  END IF;
  SELECT coalesce(max(last), 0) INTO newest FROM events WHERE queue = of_queue AND last IS NOT NULL;
  WITH numbered AS (
    UPDATE events SET last = newest + new.total
    FROM (
      SELECT serial, sum(size) OVER (ORDER BY serial) AS total FROM events
      WHERE queue = of_queue AND last IS NULL ORDER BY serial LIMIT most
    ) new
    WHERE events.serial = new.serial RETURNING last
  ) SELECT count(*), max(last) INTO done, newest FROM numbered;
  DELETE FROM events WHERE queue = of_queue AND last < newest - kept;
  RETURN done;
END $$;

-- Keeps the logs that nobody reads from growing. It visits each queue that has new batches, with one index probe each.
CREATE FUNCTION number_all_events(most bigint) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
  visited text := '';
  done bigint := 0;
BEGIN
  LOOP
    SELECT queue INTO visited FROM events WHERE last IS NULL AND queue > visited ORDER BY queue LIMIT 1;
    EXIT WHEN visited IS NULL OR done >= most;
    done := done + number_events(visited, most - done);
  END LOOP;
  RETURN done;
END $$;

-- Returns a page of batches. One more row has the number of the newest event
-- and the log's record. There is no row if the queue has no log.
CREATE FUNCTION read_events(of_queue text, from_last bigint, most bigint)
RETURNS TABLE (is_batch boolean, number bigint, body text) LANGUAGE plpgsql AS $$
BEGIN
  WHILE number_events(of_queue, 5000) = 5000 LOOP END LOOP;
  RETURN QUERY
  SELECT false, (SELECT coalesce(max(last), 0) FROM events WHERE queue = of_queue AND last IS NOT NULL), value
  FROM records WHERE kind = 12 AND queue = of_queue AND key = ''
  UNION ALL (SELECT true, last, lines FROM events WHERE queue = of_queue AND last >= from_last ORDER BY last LIMIT most);
END $$;
