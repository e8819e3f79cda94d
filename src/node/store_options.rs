//! The options of the store classes.

use std::sync::Arc;

use serde::Deserialize;

use crate::access::TicketSecret;
use crate::clock::Clock;
use crate::config::{AuditRetention, PayloadBytes, StoreConfig};
use crate::engine::EngineOptions;
use crate::events::EventOptions;
use crate::input::{Whole, from_json, given};
use crate::store::encryption::EncryptionOptions;
use crate::store::postgres::{Connection, Listen};
use crate::store::{
    MemoryStore, PasswordSource, PgOptions, PgStore, RedisOptions, RedisStore, SqliteStore, Store, Synchronous, redis,
};
use crate::{Error, Result};

/// Declares the options of one store class, together with the options that all stores have. This is a macro because
/// serde cannot combine `flatten` with `deny_unknown_fields`.
macro_rules! store_options {
    ($name:ident { $($field:ident: $kind:ty),* }) => {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase", deny_unknown_fields)]
        struct $name {
            $($field: $kind,)*
            events: Option<EventOptions>,
            auto_migrate: Option<bool>,
            max_payload_bytes: Option<PayloadBytes>,
            audit_retention: Option<AuditRetention>,
            ticket_secret: Option<TicketSecret>,
            #[serde(default, deserialize_with = "given")]
            encryption: Option<EncryptionOptions>,
            /// JavaScript handles this option. It is listed here so that the error for a misspelling can suggest it.
            #[expect(dead_code)]
            logger: Option<serde::de::IgnoredAny>,
        }

        impl $name {
            fn shared(&mut self) -> (EngineOptions, StoreConfig) {
                let Self { auto_migrate, max_payload_bytes, audit_retention, .. } = *self;
                let (ticket_secret, encryption) = (self.ticket_secret.take(), self.encryption.take());
                let secrets = StoreConfig { ticket_secret, encryption, ..StoreConfig::default() };
                let config = StoreConfig { auto_migrate, max_payload_bytes, audit_retention, ..secrets };
                (config.for_engine(self.events.take().unwrap_or_default()), config)
            }
        }
    };
}

store_options!(Memory {});
store_options!(Sqlite { filename: String, synchronous: Option<Synchronous> });
store_options!(Postgres { connection: Connection, schema: Option<String>, pool_size: Option<Whole<1, 1_000>>, listen: Option<Listen> });
store_options!(Redis { connection: redis::Connection, prefix: Option<String>, durability: Option<redis::Durability> });

#[derive(Clone)]
pub enum Backend {
    Memory(Arc<MemoryStore>),
    Sqlite(Arc<SqliteStore>),
    Postgres(Arc<PgStore>),
    Redis(Arc<RedisStore>),
}

impl Backend {
    pub fn new(
        kind: &str,
        options: &str,
        password_source: Option<PasswordSource>,
        clock: Arc<dyn Clock>,
    ) -> Result<(Self, EngineOptions)> {
        match kind {
            "memory" => Ok((Self::Memory(Arc::new(MemoryStore::new(clock))), from_json::<Memory>(options)?.shared().0)),
            "sqlite" => {
                let mut given: Sqlite = from_json(options)?;
                if given.filename.is_empty() || given.filename.contains('\0') {
                    return Err(Error::Range("Invalid filename: it must be a path".into()));
                }
                let (shared, config) = given.shared();
                let options = StoreConfig { synchronous: given.synchronous, ..config }.for_sqlite(given.filename);
                Ok((Self::Sqlite(Arc::new(SqliteStore::new(options, clock))), shared))
            }
            "redis" => {
                let mut given: Redis = from_json(options)?;
                let (shared, config) = given.shared();
                let config = StoreConfig { prefix: given.prefix, durability: given.durability, ..config };
                let options = RedisOptions { password_source, ..config.for_redis(given.connection) };
                Ok((Self::Redis(Arc::new(RedisStore::new(options, clock)?)), shared))
            }
            _ => {
                let mut given: Postgres = from_json(options)?;
                let ((shared, config), Postgres { connection, schema, pool_size, listen, .. }) =
                    (given.shared(), given);
                let options = StoreConfig { schema, pool_size, listen, ..config }.for_postgres(connection);
                let options = PgOptions { password_source, ..options };
                Ok((Self::Postgres(Arc::new(PgStore::new(options, clock)?)), shared))
            }
        }
    }

    pub fn store(&self) -> Arc<dyn Store> {
        match self {
            Self::Memory(store) => store.clone(),
            Self::Sqlite(store) => store.clone(),
            Self::Postgres(store) => store.clone(),
            Self::Redis(store) => store.clone(),
        }
    }
}
