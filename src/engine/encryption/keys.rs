//! The store lists every key that has encrypted something since the last `reencrypt`, and a node that lacks one of them
//! does not connect. So a key that is dropped too early stops a deploy, and not one job some days later.

use std::sync::atomic::Ordering::Relaxed;

use futures::future::try_join;
use serde::{Deserialize, Serialize};

use crate::clock::Ms;
use crate::engine::{Chore, Draft, Engine};
use crate::job::{Json, Text, hex};
use crate::store::encryption::random_bytes;
use crate::store::{Record, RecordKind, Records, Rows};
use crate::{Error, Result};

const CHECK_EVERY: Ms = 5_000;
const LOCK: &str = "encryption";

/// The value of the [`RecordKind::Encryption`] record, which is itself encrypted. The field names are stored.
#[derive(Serialize, Deserialize)]
struct Shared {
    /// A rotation does not change this secret, so a `hash: true` key stays the same.
    hash_secret: Text,
    /// The store was in use before it was encrypted, and has not been reencrypted since.
    has_clear_text: bool,
    has_plain_hashes: bool,
}

fn record(kind: RecordKind, key: Text, value: &impl Serialize) -> Record {
    Record { queue: Text::new(), kind, key, value: Some(Json::of(value)), due_at: None }
}

async fn used_keys(rows: &dyn Rows) -> Result<Vec<Record>> {
    rows.records(&Text::new(), RecordKind::Key, Records::All).await
}

/// Returns `None` too if the record is damaged, or its key is lost.
async fn read_shared(rows: &dyn Rows) -> Result<Option<Shared>> {
    let found = rows.records(&Text::new(), RecordKind::Encryption, Records::Keys(vec![Text::new()])).await?.pop();
    Ok(found.and_then(|record| record.value_as()))
}

impl Engine {
    /// Whether the store is encrypted, and may still have `hash: true` keys from before that.
    pub fn has_plain_hashes(&self) -> bool {
        self.life.has_plain_hashes.load(Relaxed)
    }

    /// Fails unless this node has all of the store's keys. Then lists the node's first key, which makes the store an
    /// encrypted one.
    pub(in crate::engine) async fn check_keys(&self) -> Result<()> {
        if !self.is_shared() {
            return Ok(());
        }
        let used = self.read(|rows| Box::pin(used_keys(rows))).await?;
        self.require_keys(&used)?;
        self.list_own_key(&used).await
    }

    /// A node that still encrypts with an old key after a `reencrypt` lists that key again.
    pub(in crate::engine) async fn keep_checking_keys(&self) {
        loop {
            self.host.clock.sleep_at_least(CHECK_EVERY).await;
            let checking = async {
                let used = self.read(|rows| Box::pin(used_keys(rows))).await?;
                self.list_own_key(&used).await.and(self.require_keys(&used))
            };
            self.note_chore(Chore::Keys, checking.await);
        }
    }

    fn require_keys(&self, used: &[Record]) -> Result<()> {
        used.iter().try_for_each(|Record { key, value, .. }| {
            let check = value.as_ref().map_or("", |check| check.as_str().trim_matches('"'));
            self.encryption.keys.find(key, check).map(drop)
        })
    }

    async fn list_own_key(&self, used: &[Record]) -> Result<()> {
        let Some(own) = self.encryption.keys.first().map(|key| record(RecordKind::Key, key.id.clone(), &key.check))
        else {
            return Ok(());
        };
        // The key is committed by itself first. No job can be added in clear after that, so the next step can tell
        // whether there is any clear text.
        if !used.iter().any(|key| key.key == own.key) {
            if self.options.refuses_new_key {
                return Err(Error::Store(format!(
                    "The store is not encrypted with the key {:?}, and using that key would shut out every process that \
                     lacks it. Give the keys that your application has, or begin with `conveyor reencrypt`",
                    own.key
                )));
            }
            let is_connecting = !self.life.is_ready.load(Relaxed);
            self.change(move |draft| Box::pin(list_key(draft, own, is_connecting))).await?;
        }
        let shared = match self.read(|rows| Box::pin(read_shared(rows))).await? {
            Some(shared) => shared,
            None => self.change(|draft| Box::pin(create_shared(draft))).await?,
        };
        self.adopt(shared);
        Ok(())
    }

    fn adopt(&self, Shared { hash_secret, has_clear_text, has_plain_hashes }: Shared) {
        *self.ids.hash_secret.lock() = Some(hash_secret);
        self.encryption.set_has_clear_text(has_clear_text);
        self.life.has_plain_hashes.store(has_plain_hashes, Relaxed);
    }

    /// Notes that everything is now under this node's first key, and returns the ids of the keys that are no longer needed.
    pub(super) async fn retire_other_keys(&self, has_plain_hashes: bool) -> Result<Vec<Text>> {
        self.change(move |draft| {
            Box::pin(async move {
                let shared = create_shared(draft).await?;
                let (own, mut others) = (draft.engine.encryption.keys.first(), used_keys(draft.rows).await?);
                // A key that this node lacks was listed after the node connected, and so has not been dealt with.
                draft.engine.require_keys(&others)?;
                others.retain(|key| own.is_some_and(|own| own.id != key.key));
                let shared = Shared { has_clear_text: false, has_plain_hashes, ..shared };
                draft.plan.records = vec![record(RecordKind::Encryption, Text::new(), &shared)];
                draft.plan.records.extend(others.iter().cloned().map(Record::deletion));
                Ok(others.into_iter().map(|key| key.key).collect())
            })
        })
        .await
    }
}

async fn list_key(draft: &mut Draft<'_>, own: Record, is_connecting: bool) -> Result<()> {
    draft.lock(LOCK, "").await?;
    // Two nodes with different keys may connect to a new store at once.
    if is_connecting {
        draft.engine.require_keys(&used_keys(draft.rows).await?)?;
    }
    draft.plan.records.push(own);
    Ok(())
}

async fn create_shared(draft: &mut Draft<'_>) -> Result<Shared> {
    draft.lock(LOCK, "").await?;
    let (stored, queues) = try_join(read_shared(draft.rows), draft.rows.queues()).await?;
    if let Some(stored) = stored {
        return Ok(stored);
    }
    let is_in_use = queues.iter().any(|queue| !queue.is_empty());
    // A node that has outlived its store's record still has jobs in hand whose keys were made with its secret.
    let hash_secret = draft.engine.ids.hash_secret.lock().clone().unwrap_or_else(|| hex(&random_bytes::<32>()).into());
    let shared = Shared { hash_secret, has_clear_text: is_in_use, has_plain_hashes: is_in_use };
    draft.plan.records.push(record(RecordKind::Encryption, Text::new(), &shared));
    Ok(shared)
}
