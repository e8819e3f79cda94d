//! The store that encrypts what it passes down to another store, and decrypts what comes back.

use std::sync::{Arc, Weak};

use async_trait::async_trait;
use hashbrown::HashMap;
use parking_lot::Mutex;

use super::rows::DecryptedRows;
use super::{Encryption, missing_key};
use crate::clock::Ms;
use crate::job::event_log::StoredEvents;
use crate::job::{Edit, IdSource, Job, Seq, Text, WorkerEdit};
use crate::store::{
    Claim, Exchanged, Inbox, Inserted, Lease, OnDuplicate, Plan, Reach, RecordKind, Records, Rows, Rule, Store, Write,
};
use crate::{Error, Result};

/// How long a process claims nothing from a queue after it has met only jobs whose key it lacks. Without the pause it
/// would keep taking those jobs from the processes that can run them.
const CLAIM_PAUSE: Ms = 2_000;

pub struct EncryptedStore {
    store: Arc<dyn Store>,
    encryption: Arc<Encryption>,
    claims_paused_until: Mutex<HashMap<Text, Ms>>,
}

impl Encryption {
    fn encrypt_writes(&self, writes: &mut [Write]) {
        if self.is_on() {
            let mut codec = self.codec();
            for write in writes {
                codec.encrypt_write(write);
                write.events.iter_mut().for_each(|event| event.keys = Some(self.keys.clone()));
            }
        }
    }

    /// Encrypts the jobs in place, and returns them as they were. Returns nothing if the process has no keys.
    fn encrypt_inserts(&self, jobs: &mut Vec<Job>) -> Vec<Job> {
        if !self.is_on() {
            return Vec::new();
        }
        let mut codec = self.codec();
        let encrypted = jobs.iter().map(|job| codec.encrypt_new(job)).collect();
        std::mem::replace(jobs, encrypted)
    }

    fn decrypt_inserted(&self, mut rows: Vec<Inserted>, clear: Vec<Job>) -> Vec<Inserted> {
        for (row, job) in rows.iter_mut().zip(clear).filter(|(row, _)| row.is_new) {
            row.job = Arc::new(Job { seq: row.job.seq, ..job });
        }
        self.codec().decrypt_existing(&mut rows);
        rows
    }

    /// Returns the plan's new jobs as they were.
    async fn encrypt_plan(&self, plan: &mut Plan, rows: &dyn Rows) -> Result<Vec<Job>> {
        // Each store itself refuses new jobs in clear. Any other content is for a job, which a process without keys
        // cannot read in the first place.
        if !self.is_on() {
            if plan.published.is_some()
                && let Some(used) = rows.records(&Text::new(), RecordKind::Key, Records::All).await?.pop()
            {
                return Err(missing_key(&used.key));
            }
            return Ok(Vec::new());
        }
        let mut codec = self.codec();
        self.encrypt_writes(&mut plan.writes);
        for (nth, entry) in &mut plan.first_entries {
            codec.encrypt_entry(&plan.inserts[*nth].identity(), entry);
        }
        plan.records.iter_mut().for_each(|record| codec.encrypt_record(record));
        plan.published.iter_mut().for_each(|event| event.line = codec.encrypt_line(&event.queue, &event.line));
        Ok(self.encrypt_inserts(&mut plan.inserts))
    }
}

impl EncryptedStore {
    pub fn new(store: Arc<dyn Store>, encryption: Arc<Encryption>) -> Self {
        Self { store, encryption, claims_paused_until: Mutex::default() }
    }

    fn may_claim(&self, claim: &Claim) -> bool {
        let paused = self.claims_paused_until.lock();
        paused.is_empty() || paused.get(&claim.queue).is_none_or(|until| *until <= self.now())
    }

    /// A job whose key this process lacks goes back to its place. If the claim has no other job, it fails.
    async fn decrypt_claimed(&self, mut exchanged: Exchanged) -> Result<Exchanged> {
        let (mut codec, mut missing) = (self.encryption.codec(), None);
        let lacks_key = |job: &mut Arc<Job>| codec.decrypt_job(job).map_err(|error| missing = Some(error)).is_err();
        let unreadable = Vec::from_iter(exchanged.claimed.extract_if(.., lacks_key));
        match missing {
            Some(error) => Box::pin(self.hand_back(unreadable, exchanged, error)).await,
            None => Ok(exchanged),
        }
    }

    async fn hand_back(&self, unreadable: Vec<Arc<Job>>, rest: Exchanged, error: Error) -> Result<Exchanged> {
        let (ids, edit, mut writes) = (IdSource::seeded(0), Edit::from(WorkerEdit::HandBack), Vec::new());
        for job in &unreadable {
            writes.extend(Write::of(edit.apply(job, ids.at(self.now()))?.as_slice()));
        }
        self.store.exchange(writes, None).await?;
        if !rest.claimed.is_empty() {
            return Ok(rest);
        }
        self.claims_paused_until.lock().insert(unreadable[0].queue.clone(), self.now() + CLAIM_PAUSE);
        Err(error)
    }
}

#[async_trait]
impl Store for EncryptedStore {
    async fn insert(&self, mut jobs: Vec<Job>, on_duplicate: OnDuplicate) -> Result<Vec<Inserted>> {
        let clear = self.encryption.encrypt_inserts(&mut jobs);
        Ok(self.encryption.decrypt_inserted(self.store.insert(jobs, on_duplicate).await?, clear))
    }

    async fn insert_and_claim(&self, mut jobs: Vec<Job>, claim: Claim) -> (Result<Vec<Inserted>>, Result<Exchanged>) {
        if !self.may_claim(&claim) {
            return (self.insert(jobs, OnDuplicate::InsertTheRest).await, Ok(Exchanged::default()));
        }
        let clear = self.encryption.encrypt_inserts(&mut jobs);
        let (inserted, exchanged) = self.store.insert_and_claim(jobs, claim).await;
        let exchanged = async { self.decrypt_claimed(exchanged?).await };
        (inserted.map(|rows| self.encryption.decrypt_inserted(rows, clear)), exchanged.await)
    }

    async fn exchange(&self, mut writes: Vec<Write>, claim: Option<Claim>) -> Result<Exchanged> {
        self.encryption.encrypt_writes(&mut writes);
        self.decrypt_claimed(self.store.exchange(writes, claim.filter(|claim| self.may_claim(claim))).await?).await
    }

    async fn transact(&self, rule: Rule, is_retry: bool) -> Result<Vec<Inserted>> {
        let (encryption, clear) = (self.encryption.clone(), Arc::new(Mutex::new(Vec::new())));
        let new_jobs = clear.clone();
        let encrypting: Rule = Box::new(move |stored| {
            Box::pin(async move {
                let mut plan = rule(&DecryptedRows { stored, encryption: &encryption }).await?;
                let jobs = encryption.encrypt_plan(&mut plan, stored).await?;
                *new_jobs.lock() = jobs;
                Ok(plan)
            })
        });
        let rows = self.store.transact(encrypting, is_retry).await?;
        Ok(self.encryption.decrypt_inserted(rows, std::mem::take(&mut clear.lock())))
    }

    async fn read(&self, rule: Rule) -> Result<()> {
        let encryption = self.encryption.clone();
        let decrypting: Rule = Box::new(move |stored| {
            Box::pin(async move { rule(&DecryptedRows { stored, encryption: &encryption }).await })
        });
        self.store.read(decrypting).await
    }

    /// The lines come as they are stored, because [`replace_events`](Store::replace_events) needs them so.
    async fn events(&self, queue: Text, from: i64) -> Result<StoredEvents> {
        self.store.events(queue, from).await
    }

    async fn replace_events(&self, queue: Text, last: i64, old: String, new: String) -> Result<bool> {
        self.store.replace_events(queue, last, old, new).await
    }

    fn name(&self) -> &'static str {
        self.store.name()
    }

    fn reach(&self) -> Reach {
        self.store.reach()
    }

    fn worthwhile_batch(&self) -> usize {
        self.store.worthwhile_batch()
    }

    fn rows_per_step(&self) -> usize {
        self.store.rows_per_step()
    }

    fn check_call_size(&self, jobs: usize, bytes: usize) -> Result<()> {
        self.store.check_call_size(jobs, bytes)
    }

    fn shares_commit_with_claim(&self, jobs: &[Job]) -> bool {
        self.store.shares_commit_with_claim(jobs)
    }

    fn takes_mail(&self) -> bool {
        self.store.takes_mail()
    }

    fn now(&self) -> Ms {
        self.store.now()
    }

    async fn open(&self, inbox: Weak<dyn Inbox>) -> Result<()> {
        self.store.open(inbox).await
    }

    async fn renew(&self, leases: Vec<Lease>, until: Ms) -> Result<Vec<(Seq, i64)>> {
        self.store.renew(leases, until).await
    }

    async fn set_paused(&self, queue: Text, name: Text, paused: bool) -> Result<()> {
        self.store.set_paused(queue, name, paused).await
    }

    async fn repark(&self, queue: Text, name: Text, rows: Vec<Seq>) -> Result<()> {
        self.store.repark(queue, name, rows).await
    }

    async fn index_by_name(&self, rows: Vec<Seq>) -> Result<()> {
        self.store.index_by_name(rows).await
    }

    async fn purge(&self, limit: usize) -> Result<usize> {
        self.store.purge(limit).await
    }

    async fn signal(&self, messages: Vec<String>) -> Result<()> {
        self.store.signal(messages).await
    }

    async fn forget_signals(&self, containing: &'static str) -> Result<()> {
        self.store.forget_signals(containing).await
    }

    async fn close(&self) {
        self.store.close().await;
    }
}
