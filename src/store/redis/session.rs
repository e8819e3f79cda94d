//! Runs a rule's reads, and records what they returned so that the commit can check that nothing has changed.
//!
//! Transactions are optimistic, and normally lock nothing. A named lock is an *epoch*: a counter that the commit checks
//! and increments. A transaction that has lost a race takes the store's single *gate* for its retry, and other writers
//! then wait before changing anything that the transaction has read. The commit still makes all its checks, so a gate
//! that expires costs only another retry.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::future::try_join_all;
use parking_lot::Mutex;
use redis::Value;
use sha2::{Digest, Sha256};

use super::builder::Builder;
use super::keys::{self, END, Part};
use super::link::Traffic;
use super::row;
use super::script::{Call, PAGE, READ, READ_AND_HOLD, items, parse, status_of};
use super::write_call::Mismatch;
use super::{RedisStore, pause_briefly};
use crate::job::{Job, Seq};
use crate::store::{Depth, Lock};
use crate::{Error, Result};

/// Lock names are hashed to this many epochs. Every flow has its own lock, so one epoch per name
/// would grow without limit.
const EPOCHS: u16 = 4_096;

pub struct Session<'a> {
    pub store: &'a RedisStore,
    traffic: Traffic,
    pub is_transaction: bool,
    pub seen: Mutex<ReadSet>,
}

#[derive(Default)]
pub struct ReadSet {
    /// The id under which the transaction holds the gate, or empty if the transaction does not take the gate.
    pub owner: String,
    /// The epochs that must not change before the commit, each with its value once that has been read.
    epochs: BTreeMap<String, Option<String>>,
    raised: Vec<String>,
    revisions: BTreeMap<Seq, String>,
    /// The stored renewal of each job whose lease had expired when it was read. A renewal does not change the row's
    /// version, so the commit checks these too. Otherwise a sweep could treat a just-renewed job as stalled.
    renewals: BTreeMap<Seq, String>,
}

/// The members of an index that sort strictly between `low` and `high`.
#[derive(Clone)]
pub struct Range {
    pub key: String,
    pub low: String,
    pub high: String,
    pub is_reversed: bool,
    pub skip: usize,
    pub limit: usize,
}

/// What to fetch for the members that are found.
#[derive(Clone, Copy)]
pub enum Fetch {
    Nothing,
    /// Job outlines without even their results, which can be large.
    WithoutResult,
    Unlocked(Depth),
    Locked(Depth),
}

#[derive(Default)]
pub struct Found {
    pub members: Vec<String>,
    pub jobs: Vec<Arc<Job>>,
}

impl Range {
    /// The first `limit` members that begin with `start`.
    pub fn of(key: String, start: &str, limit: usize) -> Self {
        Self { key, low: start.into(), high: [start, END].concat(), is_reversed: false, skip: 0, limit }
    }
}

impl Found {
    fn join(parts: impl IntoIterator<Item = Self>) -> Self {
        parts.into_iter().fold(Self::default(), |mut all, part| {
            all.members.extend(part.members);
            all.jobs.extend(part.jobs);
            all
        })
    }
}

impl ReadSet {
    pub fn expect(&self, builder: &mut Builder) {
        let keys = builder.keys;
        builder.request.locks = self.raised.clone();
        for (lock, epoch) in self.epochs.iter().filter_map(|(lock, epoch)| Some((lock, epoch.clone()?))) {
            builder.request.expect(keys.of_store("epochs"), lock.clone(), epoch, Mismatch::Conflict);
        }
        self.revisions.iter().for_each(|(seq, revision)| builder.expect_revision(*seq, revision.clone()));
        for (seq, until) in &self.renewals {
            let (bucket, field) = keys.part(*seq, Part::Renewal);
            builder.request.expect(bucket, field, until.clone(), Mismatch::Conflict);
        }
    }

    /// Takes a named lock. Each lock has two epochs: shared holders increment one, and exclusive holders increment the
    /// other. A shared holder checks only the exclusive epoch, while an exclusive holder checks both.
    pub fn lock(&mut self, Lock { name, is_shared }: Lock) {
        let digest = Sha256::digest(name);
        let [alone, shared] =
            ["x", "s"].map(|mode| format!("{mode}{}", u16::from_be_bytes([digest[0], digest[1]]) % EPOCHS));
        self.epochs.entry(alone.clone()).or_default();
        if !is_shared {
            self.epochs.entry(shared.clone()).or_default();
        }
        self.raised.push(if is_shared { shared } else { alone });
    }
}

impl<'a> Session<'a> {
    pub fn reading(store: &'a RedisStore, traffic: Traffic) -> Self {
        Self { store, traffic, is_transaction: false, seen: Mutex::default() }
    }

    pub fn transaction(store: &'a RedisStore, owner: String) -> Self {
        Self {
            store,
            traffic: Traffic::Writes,
            is_transaction: true,
            seen: Mutex::new(ReadSet { owner, ..ReadSet::default() }),
        }
    }

    /// Runs one query with the read script. A lock's epoch is requested with every query until some reply has returned
    /// it, so no data that the rule reads under a lock is older than the epoch that the commit checks.
    async fn ask(&self, question: impl Fn(&mut Call)) -> Result<Value> {
        loop {
            let script = if self.seen.lock().owner.is_empty() { &READ } else { &READ_AND_HOLD };
            let (mut call, locks) = (script.call(&self.store.keys.root), self.unread_locks());
            question(call.put(&self.seen.lock().owner).list(&locks));
            let (status, epochs, answer) = status_of(self.store.links.call(self.traffic, call).await?)?;
            if status == "busy" {
                pause_briefly().await;
                continue;
            }
            let mut seen = self.seen.lock();
            for (lock, epoch) in locks.into_iter().zip(items(epochs)) {
                let epoch = parse::<Option<String>>(epoch)?.unwrap_or_default();
                if *seen.epochs.entry(lock).or_default().get_or_insert_with(|| epoch.clone()) != epoch {
                    return Err(Error::Contended);
                }
            }
            return Ok(answer);
        }
    }

    fn unread_locks(&self) -> Vec<String> {
        self.seen.lock().epochs.iter().filter(|(_, epoch)| epoch.is_none()).map(|(lock, _)| lock.clone()).collect()
    }

    /// Runs read commands, and returns one reply for each. No command may have more than a few hundred arguments.
    pub async fn commands(&self, commands: Vec<Vec<String>>) -> Result<Vec<Value>> {
        let parts = in_pages(&commands, |command| command.len().div_ceil(4)).into_iter().map(|commands| {
            self.ask(move |call| {
                call.put("commands").put(commands.len());
                commands.iter().for_each(|command| _ = call.list(command));
            })
        });
        Ok(try_join_all(Vec::from_iter(parts)).await?.into_iter().flat_map(items).collect())
    }

    /// For each distinct prefix after `after`, the first member with that prefix. A member's prefix is the text before
    /// its first separator, such as a group's name.
    pub async fn firsts(&self, key: &str, after: &str, limit: usize) -> Result<Vec<String>> {
        let (mut all, mut after) = (Vec::<String>::new(), after.to_owned());
        loop {
            let most = PAGE.min(limit - all.len());
            let page: Vec<String> =
                parse(self.ask(|call| _ = call.put("firsts").put(key).put(&after).put(most)).await?)?;
            let is_end = page.len() < most;
            all.extend(page);
            match all.last().and_then(|last| last.split(keys::SEPARATOR).next()) {
                Some(last) if !is_end && all.len() < limit => after = last.into(),
                _ => return Ok(all),
            }
        }
    }

    /// Reads ranges of indexes. The results are in the order of `ranges`.
    pub async fn ranges(&self, ranges: Vec<Range>, fetch: Fetch) -> Result<Found> {
        let parts = in_pages(&ranges, |range| range.limit).into_iter().map(|ranges| async move {
            match ranges {
                [long] if long.limit > PAGE => self.range_in_pages(long.clone(), fetch).await,
                _ => self.rows(ranges, &[], &[], fetch).await,
            }
        });
        try_join_all(Vec::from_iter(parts)).await.map(Found::join)
    }

    async fn range_in_pages(&self, mut rest: Range, fetch: Fetch) -> Result<Found> {
        let mut pages = Vec::new();
        while rest.limit > 0 {
            let page = self.rows(&[Range { limit: rest.limit.min(PAGE), ..rest.clone() }], &[], &[], fetch).await?;
            (rest.skip, rest.limit) = (0, if page.members.len() < PAGE { 0 } else { rest.limit - PAGE });
            *if rest.is_reversed { &mut rest.high } else { &mut rest.low } =
                page.members.last().cloned().unwrap_or_default();
            pages.push(page);
        }
        Ok(Found::join(pages))
    }

    /// Looks up each field in the hashes, and loads the job whose seq is in the first hash that has the field. `hashes`
    /// is a flat list of pairs: a hash's key, and then the prefix of that hash's field names. If `hashes` is empty, the
    /// fields are themselves seqs.
    pub async fn look_up(&self, hashes: &[String], fields: Vec<String>, fetch: Fetch) -> Result<Vec<Arc<Job>>> {
        let parts = Vec::from_iter(fields.chunks(PAGE).map(|fields| self.rows(&[], hashes, fields, fetch)));
        Ok(Found::join(try_join_all(parts).await?).jobs)
    }

    async fn rows(&self, ranges: &[Range], hashes: &[String], fields: &[String], fetch: Fetch) -> Result<Found> {
        let (is_locked, depth, parts) = match fetch {
            Fetch::Nothing => (false, None, &Part::ALL[..0]),
            Fetch::WithoutResult => (false, Some(Depth::Outline), &Part::ALL[..2]),
            Fetch::Unlocked(depth) => (false, Some(depth), row::parts_for(depth)),
            Fetch::Locked(depth) => (self.is_transaction, Some(depth), row::parts_for(depth)),
        };
        let question = |call: &mut Call| {
            call.put("rows").put(is_locked).put(ranges.len());
            for Range { key, low, high, is_reversed, skip, limit } in ranges {
                call.put(key).put(low).put(high).put(is_reversed).put(skip).put(limit);
            }
            call.list(hashes).list(fields).list(parts.iter().map(|part| part.letter()));
        };
        let mut answer = items(self.ask(question).await?).into_iter();
        let members: Vec<String> = answer.next().map_or(Ok(Vec::new()), parse)?;
        let Some(depth) = depth else { return Ok(Found { members, jobs: Vec::new() }) };
        let values = items(answer.next().unwrap_or_default());
        let found = || members.iter().zip(values.chunks(parts.len()));
        let renewal = |(member, parts): (&String, _)| Some((keys::seq_in(member)?, row::renewal(parts)));
        let mut renewals: BTreeMap<_, _> = found().filter(|_| is_locked).filter_map(renewal).collect();
        let (jobs, now) = (row::decode(found(), depth)?, self.store.clock.now());
        let mut seen = self.seen.lock();
        for job in jobs.iter().filter(|_| is_locked) {
            let revision = row::revision(job);
            if *seen.revisions.entry(job.seq).or_insert_with(|| revision.clone()) != revision {
                return Err(Error::Contended);
            }
            seen.renewals
                .extend(renewals.remove_entry(&job.seq).filter(|_| job.lock_until.is_some_and(|until| until < now)));
        }
        Ok(Found { members, jobs })
    }
}

/// Splits items into runs whose costs add up to at most [`PAGE`]. An item that costs more gets a run of its own.
fn in_pages<T>(items: &[T], cost: impl Fn(&T) -> usize) -> Vec<&[T]> {
    let (mut pages, mut start, mut spent) = (Vec::new(), 0, 0_usize);
    for (nth, item) in items.iter().enumerate() {
        spent = spent.saturating_add(cost(item));
        if spent > PAGE && nth > start {
            pages.push(&items[start..nth]);
            (start, spent) = (nth, cost(item));
        }
    }
    pages.extend((start < items.len()).then(|| &items[start..]));
    pages
}
