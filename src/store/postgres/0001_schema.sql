-- Lanes: 0 ready, 1 grouped, 2 parked, 3 active, 4 waiting for children, 5 delayed, 6 completed, 7 failed,
-- 8 removed and kept for a parent, 9 removed and lapsing. Times are milliseconds since the epoch.
-- JSON is stored as text: jsonb refuses NULs and lone surrogates, and parsing it would be wasted work.
CREATE TABLE jobs (
  seq bigint PRIMARY KEY WITH (fillfactor = 45),
  version bigint NOT NULL,
  gone bigint NOT NULL, -- seq once removed, which frees the id
  lane bigint NOT NULL,
  tier bigint,
  place bigint NOT NULL,
  token bigint NOT NULL,
  lock_until bigint,
  due_at bigint,
  created_at bigint NOT NULL,
  started_at bigint,
  finished_at bigint,
  parent_key bigint,
  queue text COLLATE "C" NOT NULL,
  id text COLLATE "C" NOT NULL,
  name text COLLATE "C" NOT NULL,
  locked_by text COLLATE "C",
  group_id text COLLATE "C",
  dedup_key text COLLATE "C",
  opts text NOT NULL,
  details text,
  result text,
  children text,
  data text NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_cost_delay = 0);
CREATE SEQUENCE jobs_seq OWNED BY jobs.seq;

-- Each update adds an entry to the two unique indexes, and their fill factor leaves room for that.
-- A plain job is in the first index and one of the next two. The rest hold only jobs that use a feature.
CREATE UNIQUE INDEX jobs_by_id ON jobs (id, queue, gone) WITH (fillfactor = 45);
CREATE INDEX jobs_in_order ON jobs (queue, lane, tier, place, seq) WHERE tier IS NOT NULL;
CREATE INDEX jobs_lapsing ON jobs (place) WHERE lane = 9;
CREATE INDEX jobs_aside ON jobs (queue, (CASE WHEN place < 0 THEN -place ELSE place END), seq)
  WHERE lane <= 2 AND (lane <> 0 OR tier <> 0 OR place < 0);
CREATE INDEX jobs_parked ON jobs (name, queue) WHERE lane = 2;
CREATE INDEX jobs_due ON jobs (queue, due_at, seq) WHERE due_at IS NOT NULL;
CREATE INDEX jobs_by_group ON jobs (queue, lane, group_id, tier, place, seq) WHERE group_id IS NOT NULL AND lane <= 3;
CREATE UNIQUE INDEX jobs_by_key ON jobs (dedup_key, queue) WHERE dedup_key IS NOT NULL;
CREATE INDEX jobs_by_parent ON jobs (parent_key) WHERE parent_key IS NOT NULL;

CREATE TABLE records (
  kind bigint, -- 0 queue, 1 schedule, 2 rate limit window
  queue text COLLATE "C",
  key text COLLATE "C",
  due_at bigint,
  value text NOT NULL,
  PRIMARY KEY (kind, queue, key)
);
CREATE INDEX records_due ON records (kind, queue, due_at) WHERE due_at IS NOT NULL;

CREATE TABLE pauses (
  queue text COLLATE "C",
  name text COLLATE "C", -- empty for the whole queue
  paused boolean NOT NULL, -- a resumed name keeps its row: see purge
  PRIMARY KEY (queue, name)
);

-- The hot paths are functions because a function keeps its plans without a named statement, which a
-- pooler may not allow. Their settings, at the end of this file, pin those plans to the indexes.
-- A batch is two arrays, with a row of numbers and a row of texts for each job. For a single job, the server
-- spends more on a call's parameters and result columns than on its work.

-- It has no settings of its own, so that the planner inlines it.
CREATE FUNCTION new_rows(seqs bigint[], numbers bigint[], texts text[]) RETURNS SETOF jobs LANGUAGE sql STABLE AS $$
  SELECT seq, 0::bigint, 0::bigint,
    CASE WHEN lane < 2 AND (SELECT EXISTS (SELECT FROM pauses WHERE paused))
      AND EXISTS (SELECT FROM pauses p WHERE p.queue = new.queue AND p.name = new.name AND p.paused)
    THEN 2 ELSE lane END,
    tier, place, 0::bigint, NULL::bigint, due_at, created_at, NULL::bigint, NULL::bigint, parent_key, queue, id, name,
    NULL, group_id, dedup_key, opts, details, NULL, children, data
  FROM (
    SELECT seqs[n] seq, numbers[n][1] lane, numbers[n][2] tier, numbers[n][3] place, numbers[n][4] due_at,
      numbers[n][5] created_at, numbers[n][6] parent_key, texts[n][1] queue, texts[n][2] id, texts[n][3] AS name,
      texts[n][4] group_id, texts[n][5] dedup_key, texts[n][6] opts, texts[n][7] details, texts[n][8] children,
      texts[n][9] AS data
    FROM generate_subscripts(seqs, 1) n
  ) new
$$;

-- Returns {"seqs": [one per row], "existing": [[row number, the row that has its id or key]]}.
CREATE FUNCTION insert_jobs(
  numbers bigint[], texts text[], may_conflict boolean, all_or_none boolean, lock_timeout text
) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
  seqs bigint[] := '{}';
  existing json;
  accounted bigint;
BEGIN
  FOR nth IN 1 .. coalesce(array_length(numbers, 1), 0) LOOP
    seqs[nth] := nextval('jobs_seq');
  END LOOP;

  IF NOT may_conflict THEN
    INSERT INTO jobs SELECT * FROM new_rows(seqs, numbers, texts);
    RETURN '{"seqs":' || array_to_json(seqs) || '}';
  END IF;

  IF lock_timeout IS NOT NULL THEN
    PERFORM set_config('lock_timeout', lock_timeout, true);
  END IF;
  -- Goes round again only if a row that was in the way has finished or gone in between.
  LOOP
    INSERT INTO jobs SELECT * FROM new_rows(seqs, numbers, texts) ON CONFLICT DO NOTHING;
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
  IF all_or_none AND existing IS NOT NULL THEN
    DELETE FROM jobs WHERE seq = ANY (seqs);
  END IF;
  RETURN json_build_object('seqs', seqs, 'existing', existing);
END $$;

-- The same with one text parameter, which any driver or query builder can bind.
CREATE FUNCTION insert_json(request text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
  RETURN (
    SELECT insert_jobs(
      array_agg(ARRAY[lane, tier, place, due_at, created_at, parent_key]),
      array_agg(ARRAY[queue, id, name, group_id, dedup_key, opts, details, children, data]),
      true, (request::json ->> 'all_or_none')::boolean, NULL
    )
    FROM json_populate_recordset(NULL::jobs, request::json -> 'rows')
  );
END $$;

-- Makes the writes whose rows are at the expected version, then claims up to `wanted` jobs. It returns binary
-- records: (seq) for each write that was made, then a row for each job, or else () if grouped jobs are waiting.
--
-- Claimed rows leave dead entries at the front of the index until the next vacuum. So a caller may say
-- where its last claim ended, (gap_tier, gap_place), and while nothing more urgent waits, this one starts there.
CREATE FUNCTION exchange(
  numbers bigint[], texts text[],
  from_queue text, worker text, wanted bigint, now bigint, duration bigint, gap_tier bigint, gap_place bigint
) RETURNS SETOF bytea LANGUAGE plpgsql AS $$
DECLARE
  paused_names text[];
  grouped bigint;
  picked tid[] := '{}';
BEGIN
  IF cardinality(numbers) > 0 THEN
    RETURN QUERY
    UPDATE jobs j SET
      version = c.version, gone = CASE WHEN c.tier IS NULL THEN j.seq ELSE 0 END,
      lane = CASE WHEN c.lane < 2
        AND EXISTS (SELECT FROM pauses p WHERE p.queue = j.queue AND p.name = j.name AND p.paused)
      THEN 2 ELSE c.lane END,
      tier = c.tier, place = c.place, token = c.token, locked_by = c.locked_by,
      lock_until = CASE WHEN c.lock_until IS NOT NULL THEN greatest(c.lock_until, j.lock_until) END,
      due_at = c.due_at, started_at = c.started_at, finished_at = c.finished_at, dedup_key = c.dedup_key,
      details = c.details, result = c.result, opts = coalesce(c.opts, j.opts), data = coalesce(c.data, j.data)
    FROM (
      SELECT numbers[n][1] seq, numbers[n][2] expected, numbers[n][3] AS version, numbers[n][4] lane,
        numbers[n][5] tier, numbers[n][6] place, numbers[n][7] token, numbers[n][8] lock_until, numbers[n][9] due_at,
        numbers[n][10] started_at, numbers[n][11] finished_at, texts[n][1] locked_by, texts[n][2] dedup_key,
        texts[n][3] details, texts[n][4] result, texts[n][5] opts, texts[n][6] AS data
      FROM generate_subscripts(numbers, 1) n
    ) c
    WHERE j.seq = c.seq AND j.version = c.expected
    RETURNING record_send(ROW(j.seq));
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
  IF gap_tier IS NOT NULL THEN
    picked := ARRAY(
      SELECT ctid FROM jobs
      WHERE queue = from_queue AND lane = 0 AND tier = gap_tier AND place >= gap_place
        AND (due_at IS NULL OR due_at > now) AND name <> ALL (paused_names)
        AND (gap_tier = 0 OR NOT EXISTS (SELECT FROM jobs WHERE queue = from_queue AND lane = 0 AND tier < gap_tier))
        AND NOT EXISTS (SELECT FROM jobs WHERE queue = from_queue AND lane = 0 AND tier = gap_tier AND place < 0)
      ORDER BY place, seq LIMIT wanted FOR UPDATE SKIP LOCKED
    );
  END IF;
  IF cardinality(picked) < wanted THEN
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

CREATE FUNCTION renew(seqs bigint[], tokens bigint[], until bigint) RETURNS TABLE (held bigint, at_version bigint)
LANGUAGE plpgsql AS $$
BEGIN
  RETURN QUERY
  UPDATE jobs j SET lock_until = until FROM unnest(seqs, tokens) l (seq, token)
  WHERE j.seq = l.seq AND j.token = l.token AND j.lock_until IS NOT NULL
  RETURNING j.seq, j.version;
END $$;

CREATE FUNCTION purge(now bigint, before_place bigint, most bigint) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
  purged bigint;
BEGIN
  -- An insert that saw a name paused can commit after the resume has unparked the others.
  UPDATE jobs SET lane = (group_id IS NOT NULL)::int WHERE ctid = ANY (ARRAY(
    SELECT stray.ctid FROM pauses p, LATERAL (
      SELECT ctid FROM jobs WHERE queue = p.queue AND name = p.name AND lane = 2 LIMIT most FOR UPDATE SKIP LOCKED
    ) stray
    WHERE NOT p.paused
  ));
  DELETE FROM records WHERE ctid = ANY (ARRAY(
    SELECT ctid FROM records WHERE kind = 2 AND due_at <= now LIMIT most FOR UPDATE SKIP LOCKED
  ));
  DELETE FROM jobs WHERE ctid = ANY (ARRAY(
    SELECT ctid FROM jobs WHERE lane = 9 AND place < before_place ORDER BY place LIMIT most FOR UPDATE SKIP LOCKED
  ));
  GET DIAGNOSTICS purged = ROW_COUNT;
  RETURN purged;
END $$;

DO $$
DECLARE
  routine text;
BEGIN
  FOREACH routine IN ARRAY ARRAY['insert_jobs', 'insert_json', 'exchange', 'renew', 'purge'] LOOP
    EXECUTE format(
      'ALTER FUNCTION %I SET search_path FROM CURRENT SET plan_cache_mode = force_generic_plan SET jit = off '
      'SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off '
      'SET enable_hashjoin = off SET enable_mergejoin = off',
      routine
    );
  END LOOP;
END $$;
