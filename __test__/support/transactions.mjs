import { sql as template } from 'drizzle-orm';
import { drizzle } from 'drizzle-orm/node-postgres';
import knex from 'knex';
import { CompiledQuery, Kysely, PostgresDialect } from 'kysely';
import pg from 'pg';

/** Each runs `body(tx, execute)` in a transaction, which it rolls back if `body` throws. */
export const libraries = {
  async pg(url, body) {
    const client = new pg.Client(url);
    await client.connect();
    try {
      await client.query('BEGIN');
      await body(client, (text) => client.query(text));
      await client.query('COMMIT');
    } catch (error) {
      await client.query('ROLLBACK');
      throw error;
    } finally {
      await client.end();
    }
  },

  async Knex(url, body) {
    const db = knex({ client: 'pg', connection: url });
    await db
      .transaction((trx) =>
        body(
          (text, params) => trx.raw(text.replace('$1', '?'), params),
          (text) => trx.raw(text),
        ),
      )
      .finally(() => db.destroy());
  },

  async Drizzle(url, body) {
    const db = drizzle(url);
    const bind = (text, [value]) => {
      const [head, tail] = text.split('$1');
      return template`${template.raw(head)}${value}${template.raw(tail)}`;
    };
    await db
      .transaction((trx) =>
        body(
          (text, params) => trx.execute(bind(text, params)),
          (text) => trx.execute(text),
        ),
      )
      .finally(() => db.$client.end());
  },

  async Kysely(url, body) {
    const db = new Kysely({ dialect: new PostgresDialect({ pool: new pg.Pool({ connectionString: url }) }) });
    await db
      .transaction()
      .execute((trx) =>
        body(
          (text, params) => trx.executeQuery(CompiledQuery.raw(text, params)),
          (text) => trx.executeQuery(CompiledQuery.raw(text)),
        ),
      )
      .finally(() => db.destroy());
  },
};
