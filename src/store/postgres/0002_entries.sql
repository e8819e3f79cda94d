-- Format 2. It only adds, so a process of format 1 that is still running can go on. Only cancelled jobs are
-- written here, to mark them. Logs and attempts that are in a row's details move to entries with its next write.
ALTER TABLE jobs ADD COLUMN urgency bigint,
  ADD COLUMN by_name bigint, -- 1 in a queue that has a record of kind 3, which says that it is claimed by name
  ADD COLUMN cancelled bigint,
  SET (vacuum_index_cleanup = on);
CREATE INDEX jobs_by_name ON jobs (queue, lane, name, tier, place, seq) WHERE by_name = 1 AND lane <= 1;
CREATE INDEX jobs_due_by_urgency ON jobs (queue, urgency, due_at, seq) WHERE lane = 5 AND urgency IS NOT NULL;
UPDATE jobs SET cancelled = 1 WHERE lane = 7 AND details LIKE '%"cancelled!_at":%' ESCAPE '!';
CREATE INDEX jobs_cancelled ON jobs (queue, place, seq) WHERE lane = 7 AND cancelled = 1;
DROP INDEX jobs_by_parent;
CREATE INDEX jobs_by_parent ON jobs (parent_key, seq) WHERE parent_key IS NOT NULL;

ALTER TABLE migrations ADD COLUMN oldest integer; -- the oldest format that may use the store
INSERT INTO migrations (version, oldest) VALUES (2, 1);

CREATE TABLE entries (
  job bigint,
  kind bigint, -- 0 log line, 1 attempt, 2 step, 3 message, 4 output, 5 withdrawal of output
  seq bigint,
  body text NOT NULL,
  PRIMARY KEY (job, kind, seq)
) WITH (autovacuum_vacuum_scale_factor = 0.05, autovacuum_vacuum_cost_delay = 0);

-- Like records, for what only operators read. Kinds: 7 minute, 8 hour, 9 failures, 10 a node's workers.
CREATE TABLE telemetry (
  kind bigint,
  queue text COLLATE "C",
  key text COLLATE "C",
  due_at bigint,
  value text NOT NULL,
  PRIMARY KEY (kind, queue, key)
);
CREATE INDEX telemetry_due ON telemetry (due_at);

-- Whoever may do something to jobs may do the same to these. That includes an owner who is not migrating.
DO $$
DECLARE
  granted record;
BEGIN
  FOR granted IN
    SELECT acl.* FROM pg_class, aclexplode(coalesce(relacl, acldefault('r', relowner))) acl WHERE oid = 'jobs'::regclass
  LOOP
    EXECUTE format(
      'GRANT %s ON entries, telemetry TO %s %s', granted.privilege_type,
      CASE granted.grantee WHEN 0 THEN 'PUBLIC' ELSE granted.grantee::regrole::text END,
      CASE WHEN granted.is_grantable THEN 'WITH GRANT OPTION' END
    );
  END LOOP;
END $$;

-- Format 1's functions stay for its processes. They learn of the new columns, and leave alone the rows
-- that only format 2 can keep whole.
DO $$
DECLARE
  is_format_1 text := $sql$ AND (details IS NULL OR details NOT LIKE '{"history":"entries"%')$sql$;
  patch text[];
BEGIN
  FOREACH patch SLICE 1 IN ARRAY ARRAY[
    ['new_rows', 'NULL, children, data', ', NULL::bigint, NULL::bigint, NULL::bigint'],
    ['exchange', 'name <> ALL (paused_names)', is_format_1],
    ['purge', 'place < before_place', is_format_1]
  ] LOOP
    EXECUTE replace(pg_get_functiondef(patch[1]::regproc), patch[2], patch[2] || patch[3]);
  END LOOP;
END $$;

-- The hot paths are functions, and a batch is two arrays, for the reasons given in the first migration.

-- It has no settings of its own, so that the planner inlines it.
CREATE FUNCTION new_rows_v2(seqs bigint[], numbers bigint[], texts text[]) RETURNS TABLE (
  seq bigint, version bigint, gone bigint, lane bigint, tier bigint, place bigint, token bigint, due_at bigint,
  created_at bigint, parent_key bigint, urgency bigint, by_name bigint,
  queue text, id text, name text, group_id text, dedup_key text, opts text, details text, children text, data text
) LANGUAGE sql STABLE AS $$
  SELECT seq, 0::bigint, 0::bigint,
    CASE WHEN lane < 2 AND (SELECT EXISTS (SELECT FROM pauses WHERE paused))
      AND EXISTS (SELECT FROM pauses p WHERE p.queue = new.queue AND p.name = new.name AND p.paused)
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

-- Moves the sequence past the rows, and returns whether it had to. It runs as its owner, since the documented
-- grants allow no setval.
CREATE FUNCTION catch_up_sequence_v2() RETURNS boolean LANGUAGE plpgsql SECURITY DEFINER AS $$
DECLARE
  highest bigint := (SELECT max(seq) FROM jobs);
BEGIN
  IF highest <= (SELECT last_value FROM jobs_seq) AND NOT EXISTS (SELECT FROM jobs WHERE seq = currval('jobs_seq')) THEN
    RETURN false;
  END IF;
  PERFORM setval('jobs_seq', greatest(highest, last_value)) FROM jobs_seq;
  RETURN true;
END $$;

-- Returns {"seqs": [one per row], "existing": [[row number, the row that has its id or key]]}.
CREATE FUNCTION insert_jobs_v2(
  numbers bigint[], texts text[], may_conflict boolean, all_or_none boolean, lock_timeout text
) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
  seqs bigint[] := '{}';
  existing json;
  accounted bigint;
BEGIN
  LOOP
    FOR nth IN 1 .. coalesce(array_length(numbers, 1), 0) LOOP
      seqs[nth] := nextval('jobs_seq');
    END LOOP;
    -- A later row is mostly another session's. After a restore it may mean that the sequence is behind.
    EXIT WHEN NOT EXISTS (SELECT FROM jobs WHERE seq >= seqs[1]);
    EXIT WHEN NOT catch_up_sequence_v2();
  END LOOP;

  IF lock_timeout IS NOT NULL THEN
    PERFORM set_config('lock_timeout', lock_timeout, true);
  END IF;
  IF NOT may_conflict THEN
    INSERT INTO jobs (
      seq, version, gone, lane, tier, place, token, due_at, created_at, parent_key, urgency, by_name,
      queue, id, name, group_id, dedup_key, opts, details, children, data
    ) SELECT * FROM new_rows_v2(seqs, numbers, texts);
    RETURN '{"seqs":' || array_to_json(seqs) || '}';
  END IF;

  -- Goes round again only if a row that was in the way has finished or gone in between.
  FOR round IN 1 .. 100 LOOP
    INSERT INTO jobs (
      seq, version, gone, lane, tier, place, token, due_at, created_at, parent_key, urgency, by_name,
      queue, id, name, group_id, dedup_key, opts, details, children, data
    ) SELECT * FROM new_rows_v2(seqs, numbers, texts) ON CONFLICT DO NOTHING;
    SELECT count(*), json_agg(json_build_array(n - 1, json_build_array(
      j.seq, j.version, j.queue, j.id, j.name, j.lane, j.place, j.token, j.locked_by, j.lock_until, j.created_at,
      j.started_at, j.finished_at, j.opts, j.details, j.result, j.children, j.data
    ))) FILTER (WHERE j.seq <> seqs[n]) INTO accounted, existing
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
  END IF;
  RETURN json_build_object('seqs', seqs, 'existing', existing);
END $$;

-- The same with one text parameter, which any driver or query builder can bind.
CREATE FUNCTION insert_json_v2(request text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
  RETURN (
    SELECT insert_jobs_v2(
      array_agg(ARRAY[lane, tier, place, due_at, created_at, parent_key, urgency]),
      array_agg(ARRAY[queue, id, name, group_id, dedup_key, opts, details, children, data]),
      true, (request::json ->> 'all_or_none')::boolean, NULL
    )
    FROM json_populate_recordset(NULL::jobs, request::json -> 'rows')
  );
END $$;

-- Each row of numbers is a job, a kind and a range. With a body it appends the first of the range, and without
-- one it deletes the range. `written` are the jobs whose rows were written, or null for all.
CREATE FUNCTION write_entries_v2(numbers bigint[], bodies text[], written bigint[]) RETURNS void LANGUAGE plpgsql AS $$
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

-- Locks the first jobs of some names. It merges the names' fronts before it locks any row, and looks further
-- if other workers have too many of those.
CREATE FUNCTION pick_by_name_v2(from_queue text, only_names text[], paused_names text[], wanted bigint, now bigint)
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
--
-- Claimed rows leave dead entries at the front of the index until the next vacuum. So a caller may say
-- where its last claim ended, (gap_tier, gap_place), and while nothing more urgent waits, this one starts there.
CREATE FUNCTION exchange_v2(
  numbers bigint[], texts text[],
  from_queue text, worker text, wanted bigint, now bigint, duration bigint, gap_tier bigint, gap_place bigint,
  entry_numbers bigint[] DEFAULT NULL, entry_bodies text[] DEFAULT NULL, only_names text[] DEFAULT NULL
) RETURNS SETOF bytea LANGUAGE plpgsql AS $$
DECLARE
  paused_names text[];
  grouped bigint;
  written bigint[];
  picked tid[] := '{}';
BEGIN
  IF cardinality(numbers) > 0 THEN
    WITH updated AS (UPDATE jobs j SET
      version = c.version, gone = CASE WHEN c.tier IS NULL THEN j.seq ELSE 0 END,
      lane = CASE WHEN c.lane < 2
        AND EXISTS (SELECT FROM pauses p WHERE p.queue = j.queue AND p.name = j.name AND p.paused)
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
    RETURNING j.seq)
    SELECT coalesce(array_agg(seq), '{}') INTO written FROM updated;
    IF cardinality(written) = array_length(numbers, 1) THEN
      written := NULL;
    ELSE
      RETURN QUERY SELECT record_send(ROW(seq)) FROM unnest(numbers[:][1:1]) seq WHERE seq <> ALL (written);
    END IF;
  END IF;
  IF entry_numbers IS NOT NULL THEN
    PERFORM write_entries_v2(entry_numbers, entry_bodies, written);
  END IF;
  IF wanted = 0 THEN
    RETURN;
  END IF;

  SELECT ARRAY(SELECT name FROM pauses WHERE queue = from_queue AND paused),
    (SELECT lane FROM jobs WHERE queue = from_queue AND lane = 1 AND tier >= 0 ORDER BY tier, place LIMIT 1)
  INTO paused_names, grouped;
  IF grouped IS NOT NULL THEN
    RETURN NEXT record_send(ROW());
  END IF;
  IF grouped IS NOT NULL OR '' = ANY (paused_names) THEN
    RETURN;
  END IF;

  -- A paused name is checked for too: a row that was in another transaction at the time escaped parking.
  IF only_names IS NOT NULL THEN
    picked := pick_by_name_v2(from_queue, only_names, paused_names, wanted, now);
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
  IF cardinality(picked) < wanted AND only_names IS NULL THEN
    picked := ARRAY(
      SELECT ctid FROM jobs
      WHERE queue = from_queue AND lane = 0 AND tier >= 0
        AND (due_at IS NULL OR due_at > now) AND name <> ALL (paused_names)
      ORDER BY tier, place, seq LIMIT wanted FOR UPDATE SKIP LOCKED
    );
  END IF;
  IF cardinality(picked) > 0 THEN
    RETURN QUERY
    UPDATE jobs SET
      version = version + 1, token = token + 1, lane = 3, tier = 0, place = abs(place), due_at = NULL,
      locked_by = worker, lock_until = now + duration, started_at = now
    WHERE ctid = ANY (picked)
    RETURNING record_send(ROW(
      seq, version, queue, id, name, lane, place, token, locked_by, lock_until, created_at, started_at, finished_at,
      opts, details, result, children, data
    ));
  END IF;
END $$;

CREATE FUNCTION renew_v2(seqs bigint[], tokens bigint[], until bigint) RETURNS TABLE (held bigint, at_version bigint)
LANGUAGE plpgsql AS $$
BEGIN
  RETURN QUERY
  UPDATE jobs j SET lock_until = until FROM unnest(seqs, tokens) l (seq, token)
  WHERE j.seq = l.seq AND j.token = l.token AND j.lock_until IS NOT NULL
  RETURNING j.seq, j.version;
END $$;

CREATE FUNCTION purge_v2(now bigint, before_place bigint, most bigint) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
  parked record;
  tombstones tid[];
  with_details bigint[];
  done bigint;
  unparked bigint := 0;
BEGIN
  -- A resume misses rows if its process dies, or if an insert that saw the name paused commits after it.
  -- This hops over the names that have parked rows, one index probe each.
  SELECT name, queue INTO parked FROM jobs WHERE lane = 2 ORDER BY name, queue LIMIT 1;
  WHILE parked.name IS NOT NULL AND unparked < most LOOP
    IF NOT EXISTS (SELECT FROM pauses WHERE queue = parked.queue AND name = parked.name AND paused)
      -- The rows of a paused group are parked too. Looking for strays among them is slow, and so done seldom.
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
  -- Rows go only once their entries have.
  IF done < most THEN
    DELETE FROM jobs WHERE ctid = ANY (tombstones);
    GET DIAGNOSTICS done = ROW_COUNT;
  END IF;
  RETURN done + unparked;
END $$;

-- Format 1 kept a row for each pause that was over.
DELETE FROM pauses WHERE NOT paused;

-- A function that only these call has their settings already, and setting them again would cost each call.
DO $$
DECLARE
  routine text;
BEGIN
  FOREACH routine IN ARRAY ARRAY[
    'catch_up_sequence_v2', 'insert_jobs_v2', 'insert_json_v2', 'exchange_v2', 'renew_v2', 'purge_v2'
  ] LOOP
    EXECUTE format(
      'ALTER FUNCTION %I SET search_path FROM CURRENT SET plan_cache_mode = force_generic_plan SET jit = off '
      'SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off '
      'SET enable_hashjoin = off SET enable_mergejoin = off',
      routine
    );
  END LOOP;
END $$;
