import pg from 'pg';

/** Runs SQL on a connection of its own, and resolves with the rows. */
export async function sql(url, text, values) {
  const client = new pg.Client(url);
  await client.connect();
  try {
    return (await client.query(text, values)).rows;
  } finally {
    await client.end();
  }
}
