//! Creates or migrates a store's schema, under a lock, so that several processes may connect at once.

use tokio_postgres::Client;
use tokio_postgres::types::Type;

use super::Names;
use crate::store::Migrating;
use crate::store::format::Format;
use crate::{Error, Result};

const MIGRATIONS: &[&str] = &[
    include_str!("0001_schema.sql"),
    include_str!("0002_entries.sql"),
    concat!(include_str!("0003_workflows.sql"), include_str!("0003_events.sql"), include_str!("0003_functions.sql")),
];

/// While a migration waits for a table lock, every later query on that table waits too. So a migration that is blocked
/// by a long transaction gives up after this time, and tries again.
const LOCK_TIMEOUT: &str = "1s";
const BETWEEN_TRIES: std::time::Duration = std::time::Duration::from_secs(1);

/// Applies the migrations that are due, and returns the store's creation time, as [`made_at`] does.
pub async fn run(client: &Client, names: &Names, migrating: Migrating) -> Result<Option<i64>> {
    check_server(client).await?;
    // An up-to-date schema needs no lock, and no right to create anything.
    if format_of(client, names).await?.migrations_due(MIGRATIONS, migrating)?.is_empty() {
        return made_at(client, names).await;
    }
    loop {
        let migrated = migrate(client, names).await;
        let ended = client.batch_execute(if migrated.is_ok() { "COMMIT" } else { "ROLLBACK" }).await;
        match migrated.and(ended.map_err(Error::from)) {
            Err(Error::Contended) => tokio::time::sleep(BETWEEN_TRIES).await,
            Err(error) => return Err(error),
            Ok(()) => return made_at(client, names).await,
        }
    }
}

/// When the first migration ran, in microseconds. `None` if there is no store.
pub async fn made_at(client: &Client, names: &Names) -> Result<Option<i64>> {
    if !exists(client, names).await? {
        return Ok(None);
    }
    let sql = format!("SELECT (extract(epoch FROM min(applied_at)) * 1e6)::bigint FROM {}.migrations", names.schema);
    Ok(client.query_typed_one(&sql, &[]).await?.try_get(0)?)
}

async fn check_server(client: &Client) -> Result<()> {
    let sql = "SELECT current_setting('server_version_num')::int, current_setting('server_encoding')";
    let row = client.query_typed_one(sql, &[]).await?;
    match (row.try_get::<_, i32>(0)? / 10_000, row.try_get(1)?) {
        (major @ ..13, _) => Err(Error::Store(format!("Conveyor needs PostgreSQL 13 or later, but this is {major}"))),
        (_, "UTF8" | "SQL_ASCII") => Ok(()),
        (_, encoding) => Err(Error::Store(format!("Conveyor needs a UTF8 database, but this one is {encoding}"))),
    }
}

async fn exists(client: &Client, names: &Names) -> Result<bool> {
    // Unlike to_regclass, a query on the catalog sees a table that was committed while this transaction waited
    // for the migration lock.
    let sql = "SELECT FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace \
               WHERE n.nspname = (parse_ident($1))[1] AND c.relname = 'migrations'";
    Ok(!client.query_typed(sql, &[(&names.schema, Type::TEXT)]).await?.is_empty())
}

async fn format_of(client: &Client, names: &Names) -> Result<Format> {
    if !exists(client, names).await? {
        return Ok(Format::default());
    }
    // Format 1 has no `oldest` column, so the column is read through `to_jsonb`, which gives null if it is missing.
    let columns = "version::bigint, (to_jsonb(migrations) ->> 'oldest')::bigint";
    let sql = format!("SELECT {columns} FROM {}.migrations ORDER BY version DESC LIMIT 1", names.schema);
    let Some(row) = client.query_typed(&sql, &[]).await?.pop() else { return Ok(Format::default()) };
    Ok(Format { version: row.try_get(0)?, oldest: row.try_get(1)? })
}

async fn migrate(client: &Client, names: &Names) -> Result<()> {
    let (schema, lock) = (&names.schema, names.number_for("migrate"));
    let begin = "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '30s'";
    client.batch_execute(&format!("{begin}; SELECT pg_advisory_xact_lock('{lock}'::bigint)")).await?;
    let format = format_of(client, names).await?;
    // CREATE SCHEMA IF NOT EXISTS would need the CREATE privilege on the database even if the schema already exists.
    let sql = "SELECT FROM pg_namespace WHERE nspname = (parse_ident($1))[1]";
    if client.query_typed(sql, &[(schema, Type::TEXT)]).await?.is_empty() {
        client.batch_execute(&format!("CREATE SCHEMA {schema}")).await?;
    }
    client
        .batch_execute(&format!("SET LOCAL search_path = {schema}, pg_temp; SET LOCAL lock_timeout = '{LOCK_TIMEOUT}'"))
        .await?;
    if format.version == 0 {
        let columns = "version integer PRIMARY KEY, applied_at timestamptz NOT NULL DEFAULT now()";
        client.batch_execute(&format!("CREATE TABLE IF NOT EXISTS {schema}.migrations ({columns})")).await?;
    }
    for (version, sql) in (format.version + 1..).zip(format.migrations_due(MIGRATIONS, Migrating::Always)?) {
        let record = format!("INSERT INTO migrations (version) VALUES ({version}) ON CONFLICT DO NOTHING");
        client.batch_execute(&format!("{sql}; {record}")).await?;
    }
    Ok(())
}
