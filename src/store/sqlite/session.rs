//! Runs the shared queries on a SQLite connection.

use async_trait::async_trait;
use rusqlite::types::Assign;
use rusqlite::{Connection, ToSql};

use crate::Result;
use crate::clock::Ms;
use crate::store::sql::row::{Cell, Cells, damaged};
use crate::store::sql::{Param, Query, RowReader, Session, SqlRows};
use crate::store::{Plan, Rule, plan_at_once};

pub fn plan(db: &mut Connection, now: Ms, rule: Rule) -> Result<Plan> {
    plan_at_once(rule, &mut SqlRows(SqliteSession { db, now }))
}

struct SqliteSession<'a> {
    db: &'a mut Connection,
    now: Ms,
}

#[async_trait]
impl Session for SqliteSession<'_> {
    const NAMES_INDEXES: bool = true;

    // A write transaction has the whole file to itself.
    fn locks_rows(&self) -> bool {
        false
    }

    fn now(&self) -> Ms {
        self.now
    }

    async fn lock(&mut self, _: Vec<String>) -> Result<()> {
        Ok(())
    }

    async fn fetch(&mut self, query: Query, each: RowReader<'_>) -> Result<()> {
        let mut statement =
            self.db.prepare_cached(&query.sql.replace(":key", &format!("?{}", query.params.len() + 1)))?;
        let mut run = |key: Option<&Param>| {
            let mut rows = statement.query(rusqlite::params_from_iter(query.params.iter().chain(key)))?;
            while let Some(row) = rows.next()? {
                each(row)?;
            }
            Ok(())
        };
        match &query.keys {
            Some(keys) => keys.iter().try_for_each(|key| run(Some(key))),
            None => run(None),
        }
    }
}

impl Cells for rusqlite::Row<'_> {
    fn int(&self, column: usize) -> Result<Option<i64>> {
        self.get_ref(column)?.as_i64_or_null().map_err(damaged)
    }

    fn text(&self, column: usize) -> Result<Option<&str>> {
        self.get_ref(column)?.as_str_or_null().map_err(damaged)
    }
}

impl ToSql for Param {
    fn to_sql(&self, slot: Assign) -> rusqlite::Result<()> {
        match self {
            Self::Int(number) => number.to_sql(slot),
            Self::Text(text) => text.to_sql(slot),
        }
    }
}

impl ToSql for Cell<'_> {
    fn to_sql(&self, slot: Assign) -> rusqlite::Result<()> {
        match self {
            Self::Int(number) => number.to_sql(slot),
            Self::Text(text) => text.to_sql(slot),
        }
    }
}
