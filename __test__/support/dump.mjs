// All that a query can find in a durable store, as one text.
import { command, commands } from './resp.mjs';
import { isSqlite, query } from './tables.mjs';

const READ_BY_TYPE = { hash: ['HGETALL'], zset: ['ZRANGE', 0, -1], set: ['SMEMBERS'], string: ['GET'] };

async function dumpRedis(url) {
  const keys = (await command(url, 'KEYS', '*')).map((key) => Buffer.from(key, 'latin1'));
  if (keys.length === 0) return [];
  const types = await commands(
    url,
    keys.map((key) => ['TYPE', key]),
  );
  const read = (key, nth) => {
    const [name, ...rest] = READ_BY_TYPE[types[nth] === 'none' ? 'string' : types[nth]];
    return [name, key, ...rest];
  };
  return (await commands(url, keys.map(read))).map((value, nth) => `${keys[nth]} ${JSON.stringify(value)}`);
}

async function dumpTables(url) {
  const tables = await query(
    url,
    isSqlite(url)
      ? "SELECT name FROM sqlite_schema WHERE type = 'table'"
      : "SELECT tablename AS name FROM pg_tables WHERE schemaname = 'conveyor'",
  );
  const lines = [];
  for (const { name } of tables)
    for (const row of await query(url, `SELECT * FROM ${name}`)) lines.push(`${name} ${JSON.stringify(row)}`);
  return lines;
}

/** The rows or keys that contain `text`. */
export async function findStored(url, text) {
  const lines = await (url.startsWith('redis:') ? dumpRedis(url) : dumpTables(url));
  return lines.filter((line) => line.includes(text));
}

/** A job's `data` or `result` as it is stored. */
export async function storedPart(url, { queueName, id, column }) {
  if (!url.startsWith('redis:'))
    return (await query(url, `SELECT ${column} FROM jobs WHERE queue = '${queueName}' AND id = '${id}'`))[0][
      column
    ];
  const seq = await command(url, 'HGET', `{conveyor}:q:${queueName.length}:${queueName}:ids`, id);
  return command(url, 'HGET', `{conveyor}:jobs:${seq.slice(0, 13)}`, seq + column[0]);
}
