// Migrating a large store of an older format. The store is one of the tests' fixtures, with copies of its jobs added.
import { command, commands } from '../../__test__/support/resp.mjs';
import { openConveyor } from '../conveyor.mjs';
import { milliseconds, range, scaled } from '../measures.mjs';

/** The tests' helpers are imported on use, so that they add nothing to the memory figures of other scenarios. */
const support = (name) => import(`../../__test__/support/${name}.mjs`);

const FORMAT_1_COLUMNS = `version, gone, lane, tier, place, token, lock_until, due_at, created_at, started_at,
  finished_at, parent_key, queue, name, locked_by, group_id, opts, details, result, children, data`;
const COPIED_COLUMNS = { 1: FORMAT_1_COLUMNS, 2: `${FORMAT_1_COLUMNS}, urgency, by_name, cancelled` };

async function copySqlJobs(url, format, count) {
  const { query, scalar } = await support('tables');
  const models = `jobs WHERE lane < 8 AND dedup_key IS NULL AND id <> 'large'`;
  const copies = Math.ceil(count / (await scalar(url, `SELECT count(*) FROM ${models}`)));
  const same = COPIED_COLUMNS[format];
  await query(
    url,
    `WITH RECURSIVE copies (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copies WHERE n < ${copies})
     INSERT INTO jobs (seq, id, ${same})
     SELECT (SELECT max(seq) FROM jobs) + row_number() OVER (), n || ' ' || id, ${same} FROM copies, ${models}`,
  );
  if (!url.startsWith('sqlite:'))
    await query(url, `SELECT setval('jobs_seq', max(seq)) FROM jobs`, 'CHECKPOINT');
}

/** Format 2 has one hash for each part of a job, in which a field's name is the job's number. */
const REDIS_PARTS = ['rows', 'renewals', 'results', 'children', 'data'].map((part) => `{conveyor}:${part}`);

/** The migration moves the parts of jobs and reads no index, so the copies are not added to any index. */
async function copyRedisJobs(url, count) {
  const models = await command(url, 'HKEYS', REDIS_PARTS[0]);
  for (const key of REDIS_PARTS) {
    const texts = await command(url, 'HMGET', key, ...models);
    const values = texts.map((text) => (text === null ? null : Buffer.from(text, 'latin1')));
    for (let first = 0; first < count; first += 10_000) {
      const fields = range(first, Math.min(10_000, count - first)).flatMap((n) => {
        const value = values[n % values.length];
        return value === null ? [] : [(n + 1).toString(16).padStart(14, '0'), value];
      });
      if (fields.length > 0) await commands(url, [['HSET', key, ...fields]]);
    }
  }
}

const upgradeFrom = (format, stores) => ({
  about: `Connecting to a format ${format} store of a million jobs, which migrates it, and connecting again.`,
  stores,
  trials: [
    async (place) => {
      const [url, count] = [place.url ?? `sqlite:${place.file}`, scaled(place, 1e6)];
      await (await support(`format-${format}`)).restore(url);
      await (place.store === 'redis' ? copyRedisJobs(url, count) : copySqlJobs(url, format, count));
      const connect = () => milliseconds(() => openConveyor(place));
      return { 'migrating, ms': await connect(), 'connecting again, ms': await connect() };
    },
  ],
});

export const fromFormat1 = upgradeFrom(1, ['sqlite', 'postgres']);
export const fromFormat2 = upgradeFrom(2, ['sqlite', 'postgres', 'redis']);
