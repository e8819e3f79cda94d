//! Which store to open, and how.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::access::TicketSecret;
use crate::clock::{Clock, Ms};
use crate::engine::{DEFAULT_AUDIT_RETENTION, DEFAULT_MAX_PAYLOAD_BYTES, EngineOptions};
use crate::events::EventOptions;
use crate::input::{Period, Secret, Whole, given};
use crate::job::MAX_BYTES_PER_CALL;
use crate::store::encryption::EncryptionOptions;
use crate::store::postgres::{Connection, Listen};
use crate::store::{
    MemoryStore, Migrating, PgOptions, PgStore, RedisOptions, RedisStore, SqliteOptions, SqliteStore, Store,
    Synchronous, redis,
};
use crate::{Error, Result};

/// A parsed store URL. It serialises to its kind and the options of the matching JavaScript store class.
#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum StoreUrl {
    Memory,
    Sqlite { filename: String },
    Postgres { connection: String },
    Redis { connection: String },
}

impl StoreUrl {
    pub fn parse(url: &str) -> Result<Self> {
        let (scheme, rest) = url.trim().split_once(':').unwrap_or_default();
        match (scheme.to_lowercase().as_str(), rest.strip_prefix("//").unwrap_or(rest)) {
            ("memory", "") => Ok(Self::Memory),
            ("sqlite", path) if !path.is_empty() => Ok(Self::Sqlite { filename: native_path(path).into() }),
            (scheme @ ("postgres" | "postgresql"), _) => Ok(Self::Postgres { connection: format!("{scheme}:{rest}") }),
            (scheme @ ("redis" | "rediss"), rest) => Ok(Self::Redis { connection: format!("{scheme}://{rest}") }),
            _ => Err(Error::Type(
                "Invalid store URL: expected memory:, sqlite:PATH or postgres://USER@HOST/DATABASE, or else redis://HOST".into(),
            )),
        }
    }
}

/// In `sqlite:///C:/jobs.db`, the slash before the drive belongs to the URL and not to the path.
fn native_path(path: &str) -> &str {
    match path.as_bytes() {
        [b'/', drive, b':', ..] if cfg!(windows) && drive.is_ascii_alphabetic() => &path[1..],
        _ => path,
    }
}

pub type PayloadBytes = Whole<1, { MAX_BYTES_PER_CALL as u32 }>;

/// How long the audit log keeps an entry. A bare `90` would mean milliseconds, so less than a day is refused.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
#[serde(try_from = "Period", into = "String")]
pub struct AuditRetention(Ms);

impl TryFrom<Period> for AuditRetention {
    type Error = &'static str;

    fn try_from(Period(age): Period) -> Result<Self, Self::Error> {
        if age >= 86_400_000 { Ok(Self(age)) } else { Err("it must be at least a day, such as \"90d\"") }
    }
}

impl From<AuditRetention> for String {
    fn from(AuditRetention(age): AuditRetention) -> Self {
        format!("{age}ms")
    }
}

/// The `store` section of the configuration. Apart from `url`, its fields are the options of the JavaScript store
/// classes.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields, expecting = "a map with a url")]
pub struct StoreConfig {
    pub url: Option<Secret>,
    #[serde(alias = "auto_migrate", skip_serializing_if = "Option::is_none")]
    pub auto_migrate: Option<bool>,
    #[serde(alias = "max_payload_bytes", skip_serializing_if = "Option::is_none")]
    pub max_payload_bytes: Option<PayloadBytes>,
    #[serde(alias = "audit_retention", skip_serializing_if = "Option::is_none")]
    pub audit_retention: Option<AuditRetention>,
    #[serde(alias = "ticket_secret", skip_serializing_if = "Option::is_none")]
    pub ticket_secret: Option<TicketSecret>,
    #[serde(default, deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    pub encryption: Option<EncryptionOptions>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub synchronous: Option<Synchronous>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schema: Option<String>,
    #[serde(alias = "pool_size", skip_serializing_if = "Option::is_none")]
    pub pool_size: Option<Whole<1, 1_000>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub listen: Option<Listen>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prefix: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub durability: Option<redis::Durability>,
    /// Refuses a store in an older format instead of migrating it. The CLI's client commands set this, because a
    /// migration cannot be undone and must not be a side effect of inspecting a queue.
    #[serde(skip)]
    pub refuses_older_format: bool,
}

impl StoreConfig {
    pub fn parse_url(&self) -> Result<StoreUrl> {
        let fix = "set store.url, pass --store URL, or try `conveyor serve --dev`";
        let url = StoreUrl::parse(
            &self.url.as_ref().ok_or_else(|| Error::Range(format!("No store is configured; {fix}")))?.0,
        )?;
        let is_for_postgres = self.schema.is_some() || self.pool_size.is_some() || self.listen.is_some();
        if is_for_postgres && !matches!(url, StoreUrl::Postgres { .. }) {
            return Err(Error::Range("Invalid store: schema, pool_size and listen are for PostgreSQL only".into()));
        }
        if self.synchronous.is_some() && !matches!(url, StoreUrl::Sqlite { .. }) {
            return Err(Error::Range("Invalid store: synchronous is for SQLite only".into()));
        }
        if self.prefix.is_some() && !matches!(url, StoreUrl::Redis { .. }) {
            return Err(Error::Range("Invalid store: prefix is for Redis only; PostgreSQL has a schema".into()));
        }
        if self.durability.is_some() && !matches!(url, StoreUrl::Redis { .. }) {
            return Err(Error::Range("Invalid store: durability is for Redis only".into()));
        }
        Ok(url)
    }

    pub fn into_store(self, clock: Arc<dyn Clock>) -> Result<Arc<dyn Store>> {
        Ok(match self.parse_url()? {
            StoreUrl::Memory => Arc::new(MemoryStore::new(clock)),
            StoreUrl::Sqlite { filename } => Arc::new(SqliteStore::new(self.for_sqlite(filename), clock)),
            StoreUrl::Postgres { connection } => {
                Arc::new(PgStore::new(self.for_postgres(Connection::Url(connection)), clock)?)
            }
            StoreUrl::Redis { connection } => {
                Arc::new(RedisStore::new(self.for_redis(redis::Connection::Url(connection)), clock)?)
            }
        })
    }

    pub fn for_engine(&self, events: EventOptions) -> EngineOptions {
        let max_payload_bytes = self.max_payload_bytes.map_or(DEFAULT_MAX_PAYLOAD_BYTES, |bytes| bytes.0 as usize);
        let audit_retention = self.audit_retention.map_or(DEFAULT_AUDIT_RETENTION, |age| age.0);
        let (ticket_secret, encryption) = (self.ticket_secret.clone(), self.encryption.clone());
        EngineOptions { events, max_payload_bytes, audit_retention, ticket_secret, encryption, refuses_new_key: false }
    }

    fn migrating(&self) -> Migrating {
        match self.auto_migrate {
            Some(false) => Migrating::Never,
            _ if self.refuses_older_format => Migrating::OnlyNew,
            _ => Migrating::Always,
        }
    }

    pub fn for_sqlite(self, filename: String) -> SqliteOptions {
        let migrating = self.migrating();
        SqliteOptions { filename, synchronous: self.synchronous.unwrap_or_default(), migrating }
    }

    pub fn for_redis(self, connection: redis::Connection) -> RedisOptions {
        let (defaults, migrating) = (RedisOptions::new(connection), self.migrating());
        RedisOptions {
            prefix: self.prefix.unwrap_or(defaults.prefix),
            durability: self.durability,
            migrating,
            ..defaults
        }
    }

    pub fn for_postgres(self, connection: Connection) -> PgOptions {
        let (defaults, migrating) = (PgOptions::new(connection), self.migrating());
        PgOptions {
            schema: self.schema.unwrap_or(defaults.schema),
            pool_size: self.pool_size.map_or(defaults.pool_size, |size| size.0 as usize),
            listen: self.listen.unwrap_or(defaults.listen),
            migrating,
            ..defaults
        }
    }
}
