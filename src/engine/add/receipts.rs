//! Adds that a client may send again after a lost reply. The add's own commit stores a *receipt* under the client's key,
//! so a repeat finds the same jobs on any node, even if those have run and been removed meanwhile.

use std::collections::HashMap;
use std::sync::Arc;

use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{Added, Planned};
use crate::clock::Ms;
use crate::engine::transaction::{Committed, selects_by_id};
use crate::engine::{Draft, Engine, FlowLocks, RECEIPTS};
use crate::input::check_name;
use crate::job::{Job, Json, NewJob, Text};
use crate::store::{Depth, Inserted, Record, RecordKind, Records, Select};
use crate::{Error, Result};

const RECEIPT_LIFETIME: Ms = 600_000;
/// Redis keeps a counter for every lock's name, so the keys share a fixed number of locks.
const LOCKS: u16 = 1_024;

/// A client's key for one request, and a hash of that request.
#[derive(Clone)]
pub struct IdempotencyKey {
    key: Text,
    request: u64,
}

/// The field names are stored.
#[derive(Serialize, Deserialize)]
struct Receipt {
    request: u64,
    /// Each job's queue and id, and its time of creation if this request was to make it.
    jobs: Vec<(Text, Text, Option<Ms>)>,
}

fn hash_of(parts: &[&[u8]]) -> u64 {
    let hash = parts.iter().fold(Sha256::new(), |hash, part| hash.chain_update(part)).finalize();
    hash.iter().take(8).fold(0, |start, byte| start << 8 | u64::from(*byte))
}

impl IdempotencyKey {
    pub fn new(key: &str, path: &str, body: &[u8]) -> Result<Self> {
        check_name("Idempotency-Key", key)?;
        Ok(Self { key: arcstr::format!("{}{key}", Record::RECEIPT), request: hash_of(&[path.as_bytes(), b"\n", body]) })
    }

    async fn refuse_repeat(&self, draft: &mut Draft<'_>) -> Result<()> {
        draft.lock(RECEIPTS, &(hash_of(&[self.key.as_bytes()]) % u64::from(LOCKS)).to_string()).await?;
        let keys = Records::Keys(vec![self.key.clone()]);
        let stored = draft.rows.records(&Text::default(), RecordKind::Window, keys).await?.pop();
        let receipt = stored.filter(|record| record.due_at > Some(draft.at().now)).and_then(|record| record.value);
        receipt.map_or(Ok(()), |receipt| Err(Error::Repeated(receipt.as_str().into())))
    }

    fn store_receipt(&self, draft: &mut Draft<'_>, planned: &[Planned]) {
        let jobs = planned.iter().map(|planned| match planned {
            Planned::Stored(job) => (job.queue.clone(), job.id.clone(), None),
            Planned::New(nth, is_maker) => {
                let job = &draft.plan.inserts[*nth];
                (job.queue.clone(), job.id.clone(), is_maker.then_some(job.created_at))
            }
        });
        let value = Some(Json::of(&Receipt { request: self.request, jobs: jobs.collect() }));
        let (key, due_at) = (self.key.clone(), Some(draft.at().now + RECEIPT_LIFETIME));
        draft.plan.records.push(Record { queue: Text::default(), kind: RecordKind::Window, key, value, due_at });
    }
}

impl Engine {
    /// Commits an add's rule, which returns the job for each input. If `key` has been used already, nothing is
    /// committed, and the call fails with [`Error::Repeated`].
    pub(in crate::engine) async fn commit_add<R>(
        &self,
        key: Option<&IdempotencyKey>,
        rule: R,
    ) -> Result<Committed<Vec<Planned>>>
    where
        R: for<'a> FnOnce(&'a mut Draft<'_>) -> BoxFuture<'a, Result<Vec<Planned>>> + Clone + Send + 'static,
    {
        let Some(key) = key.cloned() else { return self.commit(FlowLocks::NONE, rule).await };
        self.start_purging();
        self.commit(FlowLocks::NONE, move |draft| {
            Box::pin(async move {
                key.refuse_repeat(draft).await?;
                rule(draft).await.inspect(|planned| key.store_receipt(draft, planned))
            })
        })
        .await
    }

    /// Answers a repeated add with the jobs that its receipt names, as they are now.
    pub(super) async fn answer_again(&self, key: &IdempotencyKey, receipt: &str, jobs: Vec<NewJob>) -> Result<Added> {
        let receipt = serde_json::from_str::<Receipt>(receipt).ok().filter(|receipt| receipt.request == key.request);
        let receipt =
            receipt.ok_or_else(|| Error::Conflict("The Idempotency-Key has been used for another request".into()))?;
        let names = Vec::from_iter(receipt.jobs.iter().map(|(queue, id, _)| (queue, id)));
        let found = self.select(selects_by_id(names, true), Depth::Whole).await?;
        let found = HashMap::<_, _>::from_iter(found.into_iter().map(|job| ((job.queue.clone(), job.id.clone()), job)));
        let mut rows = Vec::with_capacity(jobs.len());
        for (new, (queue, id, created_at)) in jobs.into_iter().zip(receipt.jobs) {
            // A job that is newer than the one which this request made has only taken that job's id.
            let is_not_newer = |job: &&Arc<Job>| created_at.is_none_or(|at| job.created_at <= at);
            let job = match found.get(&(queue, id.clone())).filter(is_not_newer) {
                Some(job) => job.clone(),
                None => self.holder_of_key(new).await?.filter(|job| is_not_newer(&job)).ok_or_else(|| {
                    Error::Gone(format!("This request has added job {id:?} already, which has since been removed"))
                })?,
            };
            rows.push(Inserted { is_new: created_at == Some(job.created_at) && job.id == id, job });
        }
        Ok(Added::holding(rows, self.in_flight.guard(std::iter::empty())))
    }

    /// A receipt names a job that was never inserted if the store found the job's deduplication key taken.
    async fn holder_of_key(&self, new: NewJob) -> Result<Option<Arc<Job>>> {
        let job = new.into_job(self.at());
        let Some(key) = job.held_key() else { return Ok(None) };
        let select = Select::Keys { queue: job.queue.clone(), keys: vec![key.clone()] };
        Ok(self.select(vec![select], Depth::Whole).await?.pop())
    }
}
