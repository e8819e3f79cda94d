use std::sync::Arc;

use serde::Serialize;

use crate::clock::Clock;
use crate::store::postgres::Connection;
use crate::store::{MemoryStore, PgOptions, PgStore, SqliteOptions, SqliteStore, Store};
use crate::{Error, Result};

/// It serialises as the options of the JavaScript class for its kind.
#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum StoreUrl {
    Memory,
    Sqlite { filename: String },
    Postgres { connection: String },
}

impl StoreUrl {
    pub fn parse(url: &str) -> Result<Self> {
        let (scheme, rest) = url.trim().split_once(':').unwrap_or_default();
        match (scheme.to_lowercase().as_str(), rest.strip_prefix("//").unwrap_or(rest)) {
            ("memory", "") => Ok(Self::Memory),
            ("sqlite", filename) if !filename.is_empty() => Ok(Self::Sqlite { filename: filename.into() }),
            (scheme @ ("postgres" | "postgresql"), _) => Ok(Self::Postgres { connection: format!("{scheme}:{rest}") }),
            _ => Err(Error::Type(
                "Invalid store URL: expected memory:, sqlite:PATH or postgres://USER@HOST/DATABASE".into(),
            )),
        }
    }

    /// The store with its default options.
    pub fn into_store(self, clock: Arc<dyn Clock>) -> Result<Arc<dyn Store>> {
        Ok(match self {
            Self::Memory => Arc::new(MemoryStore::new(clock)),
            Self::Sqlite { filename } => Arc::new(SqliteStore::new(
                SqliteOptions { filename, synchronous: Default::default(), auto_migrate: true },
                clock,
            )),
            Self::Postgres { connection } => {
                Arc::new(PgStore::new(PgOptions::new(Connection::Url(connection)), clock)?)
            }
        })
    }
}
