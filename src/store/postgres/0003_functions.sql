-- The functions of format 3. The frequent writes are functions because a function keeps its query plans without a named
-- statement, which a pooler may not allow.
--
-- A batch is two arrays, with a row of numbers and a row of texts for each job. For a single job, the server would
-- otherwise spend more on a call's parameters and result columns than on its work.

-- Turns a batch into rows. This function has no settings of its own, so that the planner inlines it.
CREATE FUNCTION new_rows(seqs bigint[], numbers bigint[], texts text[]) RETURNS TABLE (
  seq bigint, version bigint, gone bigint, lane bigint, tier bigint, place bigint, token bigint, due_at bigint,
  created_at bigint, parent_key bigint, urgency bigint, by_name bigint,
  queue text, id text, name text, group_id text, dedup_key text, opts text, details text, children text, data text
) LANGUAGE sql STABLE AS $$
  SELECT seq, 0::bigint, 0::bigint,
    CASE WHEN lane < 2 AND (SELECT EXISTS (SELECT FROM name_pauses))
      AND EXISTS (SELECT FROM name_pauses p WHERE p.queue = new.queue AND p.name = new.name)
    THEN 2 ELSE lane END,
    tier, place, 0::bigint, due_at, created_at, parent_key, urgency,
    CASE WHEN (SELECT EXISTS (SELECT FROM records WHERE kind = 3))
    THEN (SELECT 1::bigint FROM records r WHERE r.kind = 3 AND r.queue = new.queue AND r.key = '') END,
    queue, id, name, group_id, dedup_key, opts, details, children, data
  FROM (
    SELECT seqs[n] seq, numbers[n][1] lane, numbers[n][2] tier, numbers[n][3] place, numbers[n][4] due_at,
      numbers[n][5] created_at, numbers[n][6] parent_key, numbers[n][7] urgency,
      texts[n][1] queue, texts[n][2] id, texts[n][3] AS name,
      texts[n][4] group_id, texts[n][5] dedup_key, texts[n][6] opts, texts[n][7] details, texts[n][8] children,
      texts[n][9] AS data
    FROM generate_subscripts(seqs, 1) n
  ) new
$$;

-- Moves the sequence past the highest row, as a restored table may need, and returns whether the sequence was behind.
-- The function runs as its owner, because the documented grants do not allow setval.
CREATE FUNCTION catch_up_sequence() RETURNS boolean LANGUAGE plpgsql SECURITY DEFINER AS $$
DECLARE
  highest bigint := (SELECT max(seq) FROM jobs);
BEGIN
  IF highest <= (SELECT last_value FROM jobs_seq) AND NOT EXISTS (SELECT FROM jobs WHERE seq = currval('jobs_seq')) THEN
    RETURN false;
  END IF;
  PERFORM setval('jobs_seq', greatest(highest, last_value)) FROM jobs_seq;
  RETURN true;
END $$;

-- Fails if the store is encrypted and `content` is not. That stops a process which connected before the store was encrypted.
CREATE FUNCTION refuse_clear_text(content text) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
  key_id text := (SELECT key FROM records WHERE kind = 17 LIMIT 1);
BEGIN
  IF key_id IS NOT NULL AND NOT starts_with(content, '~') THEN
    RAISE 'The store is encrypted with the key "%", which this process lacks. Add it to encryption.keys', key_id;
  END IF;
  RETURN true;
END $$;

-- Returns {"seqs": [one per row], "existing": [[row number, the row that has its id or key]]}. `event_lines` has
-- one item per row, for log_events.
CREATE FUNCTION add_jobs(
  numbers bigint[], texts text[], may_conflict boolean, all_or_none boolean, lock_timeout text,
  event_lines text[] DEFAULT NULL
) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
  seqs bigint[] := '{}';
  existing json;
  accounted bigint;
  duplicates bigint[];
  duplicate bigint;
  has_logs boolean;
  is_encrypted boolean;
BEGIN
  SELECT EXISTS (SELECT FROM records WHERE kind = 12), EXISTS (SELECT FROM records WHERE kind = 17) INTO has_logs, is_encrypted;
  IF is_encrypted THEN
    PERFORM refuse_clear_text(texts[1][9]);
  END IF;
  LOOP
    FOR nth IN 1 .. coalesce(array_length(numbers, 1), 0) LOOP
      seqs[nth] := nextval('jobs_seq');
    END LOOP;
    -- A row with a higher seq is usually another session's, but after a restore the sequence may be behind.
    EXIT WHEN NOT EXISTS (SELECT FROM jobs WHERE seq >= seqs[1]);
    EXIT WHEN NOT catch_up_sequence();
  END LOOP;

  IF lock_timeout IS NOT NULL THEN
    PERFORM set_config('lock_timeout', lock_timeout, true);
  END IF;
  IF NOT may_conflict THEN
    INSERT INTO jobs (
      seq, version, gone, lane, tier, place, token, due_at, created_at, parent_key, urgency, by_name,
      queue, id, name, group_id, dedup_key, opts, details, children, data
    ) SELECT * FROM new_rows(seqs, numbers, texts);
    IF has_logs THEN
      PERFORM log_events(texts[:][1:1], texts[:][1:1], event_lines);
    END IF;
    RETURN '{"seqs":' || array_to_json(seqs) || '}';
  END IF;

  -- The loop repeats only if a conflicting job has finished or been removed between the two statements.
  FOR round IN 1 .. 100 LOOP
    INSERT INTO jobs (
      seq, version, gone, lane, tier, place, token, due_at, created_at, parent_key, urgency, by_name,
      queue, id, name, group_id, dedup_key, opts, details, children, data
    ) SELECT * FROM new_rows(seqs, numbers, texts) ON CONFLICT DO NOTHING;
    SELECT count(*), json_agg(json_build_array(n - 1, json_build_array(
      j.seq, j.version, j.queue, j.id, j.name, j.lane, j.place, j.token, j.locked_by, j.lock_until, j.created_at,
      j.started_at, j.finished_at, j.opts, j.details, j.result, j.children, j.data
    ))) FILTER (WHERE j.seq <> seqs[n]), array_agg(n) FILTER (WHERE j.seq <> seqs[n])
    INTO accounted, existing, duplicates
    FROM generate_subscripts(seqs, 1) n, LATERAL (
      SELECT * FROM jobs WHERE id = texts[n][2] AND queue = texts[n][1] AND gone = 0
      UNION ALL SELECT * FROM jobs WHERE dedup_key = texts[n][5] AND queue = texts[n][1]
      LIMIT 1
    ) j;
    EXIT WHEN accounted = cardinality(seqs);
  END LOOP;
  IF accounted <> cardinality(seqs) THEN
    RAISE unique_violation USING MESSAGE = 'a row of jobs already has a number that jobs_seq gave';
  END IF;
  IF all_or_none AND existing IS NOT NULL THEN
    DELETE FROM jobs WHERE seq = ANY (seqs);
  ELSIF has_logs THEN
    IF event_lines IS NOT NULL AND duplicates IS NOT NULL THEN
      FOREACH duplicate IN ARRAY duplicates LOOP
        event_lines[duplicate] := NULL;
      END LOOP;
    END IF;
    PERFORM log_events(texts[:][1:1], texts[:][1:1], event_lines);
  END IF;
  RETURN json_build_object('seqs', seqs, 'existing', existing);
END $$;

-- Like add_jobs, but with one text parameter, which any driver or query builder can bind in a caller's transaction.
CREATE FUNCTION add_jobs_json(request text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
  RETURN (
    SELECT add_jobs(
      array_agg(ARRAY[lane, tier, place, due_at, created_at, parent_key, urgency]),
      array_agg(ARRAY[queue, id, name, group_id, dedup_key, opts, details, children, data]),
      true, (request::json ->> 'all_or_none')::boolean, NULL, ARRAY(SELECT json_array_elements_text(request::json -> 'events'))
    )
    FROM json_populate_recordset(NULL::jobs, request::json -> 'rows')
  );
END $$;

-- Each row of `numbers` is a job, a kind and a range of entries. A row with a body appends the range's first entry, and
-- a row without one deletes the range. `written` lists the jobs whose rows were written, and is null if all were.
CREATE FUNCTION write_entries(numbers bigint[], bodies text[], written bigint[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  n bigint;
BEGIN
  INSERT INTO entries
  SELECT numbers[i][1], numbers[i][2], numbers[i][3], body FROM unnest(bodies) WITH ORDINALITY each (body, i)
  WHERE body IS NOT NULL AND (written IS NULL OR numbers[i][1] = ANY (written))
  -- Only a row whose details were damaged can use a number again.
  ON CONFLICT (job, kind, seq) DO UPDATE SET body = excluded.body;
  FOR n IN SELECT i FROM unnest(bodies) WITH ORDINALITY each (body, i) WHERE body IS NULL LOOP
    DELETE FROM entries WHERE job = numbers[n][1] AND kind = numbers[n][2] AND seq >= numbers[n][3] AND seq < numbers[n][4]
      AND (written IS NULL OR numbers[n][1] = ANY (written));
  END LOOP;
END $$;

-- Locks the first waiting jobs that have one of `only_names`. The names' fronts are merged before any row is locked,
-- and the search goes deeper if other workers have locked too many of those rows.
CREATE FUNCTION pick_by_name(from_queue text, only_names text[], paused_names text[], wanted bigint, now bigint)
RETURNS tid[] LANGUAGE plpgsql AS $$
DECLARE
  depth bigint := wanted;
  fronts tid[];
  picked tid[];
BEGIN
  LOOP
    fronts := ARRAY(
      SELECT front.ctid FROM unnest(only_names) one, LATERAL (
        SELECT ctid, tier, place, seq FROM jobs
        WHERE queue = from_queue AND by_name = 1 AND lane <= 1 AND lane = 0 AND name = one
          AND (due_at IS NULL OR due_at > now)
        ORDER BY tier, place, seq LIMIT depth
      ) front
      WHERE one <> ALL (paused_names) ORDER BY tier, place, seq LIMIT depth
    );
    picked := ARRAY(
      SELECT free.ctid FROM unnest(fronts) one, LATERAL (
        SELECT ctid FROM jobs WHERE ctid = one AND lane + 0 = 0 FOR UPDATE SKIP LOCKED
      ) free
      LIMIT wanted
    );
    EXIT WHEN cardinality(picked) = wanted OR cardinality(fronts) < depth;
    depth := depth * 4;
  END LOOP;
  RETURN picked;
END $$;

-- Makes the writes whose rows are at the expected version, then claims up to `wanted` jobs. It returns binary
-- records: (seq) for each write that was refused, then a row for each job, or else () if grouped jobs are waiting.
-- With `only_names` but not `is_indexed`, a claim that meets a job of another name takes nothing, and returns a pair of nulls.
--
-- Each row of `event_seqs` and `event_texts` is one event of a write: the job, its queue and the event's line.
--
-- Claimed rows leave dead entries at the front of the index until the next vacuum. So a caller may say
-- where its last claim ended, (gap_tier, gap_place), and while nothing more urgent waits, this one starts there.
CREATE FUNCTION write_and_claim(
  numbers bigint[], texts text[],
  from_queue text, worker text, wanted bigint, now bigint, duration bigint, gap_tier bigint, gap_place bigint,
  entry_numbers bigint[] DEFAULT NULL, entry_bodies text[] DEFAULT NULL, only_names text[] DEFAULT NULL,
  event_seqs bigint[] DEFAULT NULL, event_texts text[] DEFAULT NULL, is_indexed boolean DEFAULT false
) RETURNS SETOF bytea LANGUAGE plpgsql AS $$
DECLARE
  paused_names text[];
  grouped bigint;
  written bigint[];
  written_queues text[];
  picked tid[] := '{}';
  has_logs boolean := EXISTS (SELECT FROM records WHERE kind = 12);
BEGIN
  IF cardinality(numbers) > 0 THEN
    WITH updated AS (UPDATE jobs j SET
      version = c.version, gone = CASE WHEN c.tier IS NULL THEN j.seq ELSE 0 END,
      lane = CASE WHEN c.lane < 2
        AND EXISTS (SELECT FROM name_pauses p WHERE p.queue = j.queue AND p.name = j.name)
      THEN 2 ELSE c.lane END,
      tier = c.tier, place = c.place, token = c.token, locked_by = c.locked_by,
      lock_until = CASE WHEN c.lock_until IS NOT NULL THEN greatest(c.lock_until, j.lock_until) END,
      due_at = c.due_at, started_at = c.started_at, finished_at = c.finished_at, dedup_key = c.dedup_key,
      by_name = CASE WHEN c.lane < 2
        THEN (SELECT 1 FROM records r WHERE r.kind = 3 AND r.queue = j.queue AND r.key = '') END,
      urgency = c.urgency, cancelled = c.cancelled, details = c.details,
      result = CASE c.result WHEN '' THEN j.result ELSE c.result END,
      opts = coalesce(c.opts, j.opts), data = coalesce(c.data, j.data)
    FROM (
      SELECT numbers[n][1] seq, numbers[n][2] expected, numbers[n][3] AS version, numbers[n][4] lane,
        numbers[n][5] tier, numbers[n][6] place, numbers[n][7] token, numbers[n][8] lock_until, numbers[n][9] due_at,
        numbers[n][10] started_at, numbers[n][11] finished_at, numbers[n][12] urgency, numbers[n][13] cancelled,
        texts[n][1] locked_by, texts[n][2] dedup_key,
        texts[n][3] details, texts[n][4] result, texts[n][5] opts, texts[n][6] AS data
      FROM generate_subscripts(numbers, 1) n
    ) c
    WHERE j.seq = c.seq AND j.version = c.expected
    RETURNING j.seq, j.queue)
    SELECT coalesce(array_agg(seq), '{}'), array_agg(queue) FILTER (WHERE has_logs) INTO written, written_queues
    FROM updated;
    IF cardinality(written) = array_length(numbers, 1) THEN
      written := NULL;
    ELSE
      RETURN QUERY SELECT record_send(ROW(seq)) FROM unnest(numbers[:][1:1]) seq WHERE seq <> ALL (written);
    END IF;
    IF has_logs THEN
      PERFORM log_events(written_queues, event_texts[:][1:1], CASE WHEN written IS NULL OR event_texts IS NULL
        THEN event_texts[:][2:2]
        ELSE ARRAY(SELECT CASE WHEN seq = ANY (written) THEN line END FROM unnest(event_seqs, event_texts[:][2:2]) each (seq, line))
      END);
    END IF;
  END IF;
  IF entry_numbers IS NOT NULL THEN
    PERFORM write_entries(entry_numbers, entry_bodies, written);
  END IF;
  IF wanted = 0 THEN
    RETURN;
  END IF;

  SELECT ARRAY(SELECT name FROM name_pauses WHERE queue = from_queue),
    (SELECT lane FROM jobs WHERE queue = from_queue AND lane = 1 AND tier >= 0 ORDER BY tier, place LIMIT 1)
  INTO paused_names, grouped;
  IF grouped IS NOT NULL THEN
    RETURN NEXT record_send(ROW());
  END IF;
  IF grouped IS NOT NULL OR '' = ANY (paused_names) THEN
    RETURN;
  END IF;

  -- A paused name is checked for too: a row that was in another transaction at the time escaped parking.
  IF is_indexed THEN
    picked := pick_by_name(from_queue, only_names, paused_names, wanted, now);
  ELSIF gap_tier IS NOT NULL THEN
    picked := ARRAY(
      SELECT ctid FROM jobs
      WHERE queue = from_queue AND lane = 0 AND tier = gap_tier AND place >= gap_place
        AND (due_at IS NULL OR due_at > now) AND name <> ALL (paused_names)
        AND (gap_tier = 0 OR NOT EXISTS (SELECT FROM jobs WHERE queue = from_queue AND lane = 0 AND tier < gap_tier))
        AND NOT EXISTS (SELECT FROM jobs WHERE queue = from_queue AND lane = 0 AND tier = gap_tier AND place < 0)
      ORDER BY place, seq LIMIT wanted FOR UPDATE SKIP LOCKED
    );
  END IF;
  IF cardinality(picked) < wanted AND NOT is_indexed THEN
    picked := ARRAY(
      SELECT ctid FROM jobs
      WHERE queue = from_queue AND lane = 0 AND tier >= 0
        AND (due_at IS NULL OR due_at > now) AND name <> ALL (paused_names)
      ORDER BY tier, place, seq LIMIT wanted FOR UPDATE SKIP LOCKED
    );
  END IF;
  IF only_names IS NOT NULL AND NOT is_indexed THEN
    IF EXISTS (SELECT FROM jobs WHERE ctid = ANY (picked) AND name <> ALL (only_names)) THEN
      RETURN NEXT record_send(ROW(NULL::bigint, NULL::bigint));
      RETURN;
    END IF;
  END IF;
  IF cardinality(picked) > 0 THEN
    -- A reserved job has its event only when it starts.
    IF has_logs AND NOT starts_with(worker, 'reserved by ') THEN
      IF EXISTS (SELECT FROM records WHERE kind = 12 AND queue = from_queue AND key = '') THEN
        PERFORM log_claim(from_queue, picked, now);
      END IF;
    END IF;
    RETURN QUERY
    UPDATE jobs SET
      -- The version keeps up with the time in microseconds, so that one lost in a failover is never used again.
      version = greatest(version + 1, now * 1000), token = token + 1, lane = 3, tier = 0, place = abs(place), due_at = NULL,
      locked_by = worker, lock_until = now + duration, started_at = now
    WHERE ctid = ANY (picked)
    RETURNING record_send(ROW(
      seq, version, queue, id, name, lane, place, token, locked_by, lock_until, created_at, started_at, finished_at,
      opts, details, result, children, data
    ));
  END IF;
END $$;

CREATE FUNCTION renew_leases(seqs bigint[], tokens bigint[], until bigint) RETURNS TABLE (held bigint, at_version bigint)
LANGUAGE plpgsql AS $$
BEGIN
  RETURN QUERY
  UPDATE jobs j SET lock_until = until FROM unnest(seqs, tokens) l (seq, token)
  WHERE j.seq = l.seq AND j.token = l.token AND j.lock_until IS NOT NULL
  RETURNING j.seq, j.version;
END $$;

CREATE FUNCTION purge_tombstones(now bigint, before_place bigint, most bigint) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
  parked record;
  tombstones tid[];
  with_details bigint[];
  done bigint;
  unparked bigint := 0;
BEGIN
  -- A resume misses the rows that another transaction has locked, and those of an insert that saw the name paused but
  -- commits later. This loop unparks such rows. It visits each name that has parked rows, with one index probe each.
  SELECT name, queue INTO parked FROM jobs WHERE lane = 2 ORDER BY name, queue LIMIT 1;
  WHILE parked.name IS NOT NULL AND unparked < most LOOP
    IF NOT EXISTS (SELECT FROM name_pauses WHERE queue = parked.queue AND name = parked.name)
      -- A paused group's rows are parked too. Searching among those is slow, so only one purge in ten does.
      AND (random() < 0.1
        OR NOT EXISTS (SELECT FROM records WHERE kind = 5 AND queue = parked.queue AND starts_with(key, 'group ')))
    THEN
      UPDATE jobs SET lane = (group_id IS NOT NULL)::int WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM jobs WHERE queue = parked.queue AND name = parked.name AND lane = 2
          AND (group_id IS NULL
            OR NOT EXISTS (SELECT FROM records WHERE kind = 5 AND queue = parked.queue AND key = 'group ' || group_id))
        LIMIT most FOR UPDATE SKIP LOCKED
      ));
      GET DIAGNOSTICS done = ROW_COUNT;
      unparked := unparked + done;
    END IF;
    SELECT name, queue INTO parked FROM jobs WHERE lane = 2 AND (name, queue) > (parked.name, parked.queue)
    ORDER BY name, queue LIMIT 1;
  END LOOP;
  DELETE FROM records WHERE ctid = ANY (ARRAY(
    SELECT ctid FROM records WHERE kind = 2 AND due_at <= now LIMIT most FOR UPDATE SKIP LOCKED
  ));
  DELETE FROM telemetry WHERE ctid = ANY (ARRAY(
    SELECT ctid FROM telemetry WHERE due_at <= now LIMIT most FOR UPDATE SKIP LOCKED
  ));

  SELECT array_agg(ctid), array_agg(seq) FILTER (WHERE has_details) INTO tombstones, with_details FROM (
    SELECT ctid, seq, details IS NOT NULL AS has_details FROM jobs
    WHERE lane = 9 AND place < before_place ORDER BY place LIMIT most FOR UPDATE SKIP LOCKED
  ) oldest;
  DELETE FROM entries WHERE ctid = ANY (ARRAY(SELECT ctid FROM entries WHERE job = ANY (with_details) LIMIT most));
  GET DIAGNOSTICS done = ROW_COUNT;
  -- A row is deleted only once all its entries have been.
  IF done < most THEN
    DELETE FROM jobs WHERE ctid = ANY (tombstones);
    GET DIAGNOSTICS done = ROW_COUNT;
  END IF;
  RETURN done + unparked + number_all_events(most);
END $$;

-- These settings pin the plans to the indexes. The other functions are called only by these, and inherit the settings.
DO $$
DECLARE
  routine text;
BEGIN
  FOREACH routine IN ARRAY ARRAY[
    'catch_up_sequence', 'add_jobs', 'add_jobs_json', 'write_and_claim', 'renew_leases', 'purge_tombstones', 'read_events',
    'refuse_clear_text'
  ] LOOP
    EXECUTE format(
      'ALTER FUNCTION %I SET search_path FROM CURRENT SET plan_cache_mode = force_generic_plan SET jit = off '
      'SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off '
      'SET enable_hashjoin = off SET enable_mergejoin = off',
      routine
    );
  END LOOP;
END $$;
