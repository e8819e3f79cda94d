//! Commits a plan in one script call. If one of the script's checks fails, nothing has been written, and the call is
//! rebuilt from the values that the script found and sent again.

use std::collections::BTreeMap;
use std::sync::Arc;

use hashbrown::{HashMap, HashSet};
use redis::Value;

use super::builder::{Builder, entry_field, uniques};
use super::link::Traffic;
use super::replicas::Replicas;
use super::script::{ADD, PAGE, WRITE, items, parse, status_of};
use super::session::{ReadSet, Session};
use super::write_call::{Mismatch, Unique, Verb, WriteCall};
use super::{RedisStore, keys, pause_briefly, row};
use crate::job::{Entry, Job, Seq, Text};
use crate::store::encryption::{is_ciphertext, missing_key};
use crate::store::event_lines::NewEvent;
use crate::store::{Claim, Depth, Exchanged, Inserted, OnDuplicate, Plan, Select};
use crate::{Error, Result};

/// Each failed try corrects some outdated value, so this limit is reached only if the store changes before every try.
const MOST_TRIES: usize = 100;

pub enum Sent {
    /// The call was committed. Holds the seq of the first new row, and the claim's reply.
    Done(Seq, Value),
    /// Nothing was written, because the transaction that has the gate holds one of the rows or locks.
    Busy,
    /// Nothing was written, because these checks failed. Each comes with the value that the script found. Outdated
    /// layouts are not listed, since the layout cache has already been updated with them.
    Differs(Vec<(Mismatch, Option<String>)>),
}

/// What becomes of one of a plan's inserts.
#[derive(Clone)]
enum InsertResult {
    /// The job is inserted, and has this index among the call's new rows.
    New(usize),
    DuplicateOfEarlier(usize),
    Existing(Arc<Job>),
}

/// For each id or deduplication key, the job that is known to hold it, or `None` if the plan's own writes release it.
type UniqueOwners = HashMap<Unique, Option<Arc<Job>>>;

/// The stored text of each row that could not be fully decoded.
type Damaged = HashMap<Seq, String>;

pub struct Committed {
    pub inserted: Vec<Inserted>,
    pub exchanged: Exchanged,
    /// The claim has not been made yet, because the transaction that has the gate holds one of its rows.
    pub is_claim_pending: bool,
}

impl RedisStore {
    pub(super) async fn send(
        &self,
        request: &WriteCall,
        owner: &str,
        claim: Option<(&Claim, &super::Layout)>,
    ) -> Result<Sent> {
        if request.is_adding {
            self.links.check_eviction()?;
        }
        let mut call =
            if request.is_adding { &ADD } else { &WRITE }[usize::from(claim.is_some())].call(&self.keys.root);
        let now = self.clock.now();
        request.write(call.put(owner), now.saturating_mul(1_000));
        if let Some((claim, layout)) = claim {
            call.put(self.keys.of_queue(&claim.queue, "")).put(claim.limit.min(PAGE)).put(now);
            call.put(claim.holder.as_stored().as_str()).put(row::claim(now, claim.duration)).put(layout.is_by_name);
            call.put(layout.event_log.filter(|_| !claim.holder.is_reserving()).map_or(0, |log| log.count));
            call.put(claim.indexed_names().is_some())
                .list(claim.names.as_deref().unwrap_or_default())
                .list(&layout.paused);
        }
        let (link, reply) = self.links.call_on(Traffic::Writes, call).await?;
        let (status, first, second) = status_of(reply)?;
        Ok(match status.as_str() {
            "done" => self.links.confirm(&link).await.and(Ok(Sent::Done(parse(first)?, second)))?,
            "busy" => Sent::Busy,
            _ => {
                let (mismatches, mut found) = (request.mismatches(), Vec::new());
                for difference in items(first) {
                    let (nth, value): (usize, Option<Vec<u8>>) = parse(difference)?;
                    let value = value.map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
                    match mismatches.get(nth).copied().cloned().unwrap_or(Mismatch::Conflict) {
                        Mismatch::Layout(queue) => self.layouts.learn(&queue, value.as_deref()),
                        other => found.push((other, value)),
                    }
                }
                Sent::Differs(found)
            }
        })
    }

    /// A call that finds its work done already, as a retry does, must not be acknowledged before a replica has that
    /// work. `WAIT` covers only its own connection's last write, so such a call makes a write that means nothing.
    pub(super) fn vouch_for_earlier_writes(&self, request: &mut WriteCall) {
        if self.links.replicas() != Replicas::None {
            request.run(Verb::Hset, self.keys.of_store(keys::STORE), ["vouched".into(), "1".into()]);
        }
    }

    /// Commits a plan, and then makes the claim. With `seen`, the reads of a transaction, the plan is committed
    /// entirely or not at all. Without `seen`, a write whose row has changed is left out and reported as stale.
    pub(super) async fn commit(
        &self,
        mut plan: Plan,
        seen: Option<&ReadSet>,
        claim: Option<&Claim>,
    ) -> Result<Committed> {
        let (mut stale, mut holders, mut tries) = (Vec::new(), unique_owners_after(&plan), 0);
        let damaged = self.read_damaged(&plan).await?;
        while tries < MOST_TRIES {
            let mut builder = Builder::new(self);
            let insert_results = describe(&mut builder, &plan, seen, &holders, &damaged)?;
            let layout = claim.map(|claim| builder.layout(&claim.queue));
            let claim = claim.zip(layout.as_deref()).filter(|(_, layout)| !layout.paused.contains(""));
            let (mut request, mut taken) = (builder.request, Vec::new());
            if request.is_empty() && request.new_rows.is_empty() && !plan.inserts.is_empty() {
                self.vouch_for_earlier_writes(&mut request);
            }
            match self.send(&request, seen.map_or("", |seen| &seen.owner), claim).await? {
                Sent::Done(first, claimed) => return finish(plan, insert_results, first, stale, claimed),
                Sent::Busy if seen.is_some() => return Err(Error::Contended),
                Sent::Busy => pause_briefly().await,
                Sent::Differs(mismatches) => {
                    tries += 1;
                    for mismatch in mismatches {
                        match mismatch {
                            (Mismatch::Row(seq), _) if seen.is_none() => stale.push(seq),
                            (Mismatch::Taken(unique), Some(seq)) => {
                                taken.extend(keys::seq_in(&seq).map(|seq| (unique, seq)))
                            }
                            _ => return Err(Error::Contended),
                        }
                    }
                }
            }
            let refused: HashSet<_> = stale.iter().collect();
            plan.writes.retain(|write| !refused.contains(&write.before.seq));
            if !taken.is_empty() {
                let seqs = Select::Unlocked(taken.iter().map(|(_, seq)| *seq).collect());
                let rows = Session::reading(self, Traffic::Writes).select(seqs, Depth::Whole).await?;
                let rows: HashMap<_, _> = rows.into_iter().map(|row| (row.seq, row)).collect();
                holders.extend(
                    taken.into_iter().filter_map(|(unique, seq)| Some((unique, Some(rows.get(&seq)?.clone())))),
                );
            }
        }
        Err(Error::Contended)
    }

    async fn read_damaged(&self, plan: &Plan) -> Result<Damaged> {
        let mut damaged = Damaged::new();
        for job in plan.writes.iter().map(|write| &write.before).filter(|job| job.damage().is_some()) {
            let (bucket, field) = self.keys.part(job.seq, keys::Part::Row);
            let row = Session::reading(self, Traffic::Writes).fields(&bucket, &[field]).await?.pop().flatten();
            damaged.extend(row.map(|row| (job.seq, row)));
        }
        Ok(damaged)
    }
}

fn unique_owners_after(plan: &Plan) -> UniqueOwners {
    if plan.inserts.is_empty() && !plan.writes.iter().any(|write| write.takes_a_key()) {
        return UniqueOwners::new();
    }
    let freed = plan.writes.iter().flat_map(|write| uniques(&write.before)).map(|unique| (unique, None));
    let kept =
        plan.writes.iter().flat_map(|write| uniques(&write.after).map(|unique| (unique, Some(write.after.clone()))));
    freed.chain(kept).collect()
}

fn describe(
    builder: &mut Builder,
    plan: &Plan,
    seen: Option<&ReadSet>,
    holders: &UniqueOwners,
    damaged: &Damaged,
) -> Result<Vec<InsertResult>> {
    seen.inspect(|seen| seen.expect(builder));
    let given_up: HashSet<_> = match plan.writes.iter().any(|write| write.takes_a_key()) {
        true => plan.writes.iter().flat_map(|write| uniques(&write.before)).collect(),
        false => HashSet::new(),
    };
    for write in &plan.writes {
        if seen.is_none() {
            builder.expect_revision(write.before.seq, row::revision(&write.before));
        }
        for key in uniques(&write.after).filter(|unique| write.takes_a_key() && !given_up.contains(unique)) {
            builder.expect_free(key, Mismatch::Conflict);
        }
        builder.write(write, damaged.get(&write.before.seq).map(String::as_str));
    }
    // If the plan has two records with the same key, the later record wins.
    let records: BTreeMap<_, _> = plan.records.iter().map(|it| ((&it.queue, it.kind, &it.key), it)).collect();
    records.into_values().for_each(|record| builder.put_record(record));

    if plan.inserts.first().is_some_and(|job| !is_ciphertext(job.data.as_str()))
        && let Some(key) = &builder.layout(&Text::new()).key
    {
        return Err(missing_key(key));
    }
    let insert_results = insert_results_of(&plan.inserts, holders);
    let has_duplicate = insert_results.iter().any(|result| !matches!(result, InsertResult::New(_)));
    if has_duplicate && plan.on_duplicate == OnDuplicate::TryAgain {
        return Err(Error::Contended);
    }
    let mut events = NewEvent::of_writes(&plan.writes);
    for (job, result) in plan.inserts.iter().zip(&insert_results) {
        for unique in uniques(job).filter(|unique| job.may_be_duplicate() && !holders.contains_key(unique)) {
            builder.expect_free(unique.clone(), Mismatch::Taken(unique));
        }
        if matches!(result, InsertResult::New(_)) && !(has_duplicate && plan.on_duplicate == OnDuplicate::InsertNothing)
        {
            builder.insert(job);
            events.extend(NewEvent::of_insert(job));
        }
    }
    let new_entry =
        |(nth, entry): &(usize, Entry)| (nth + 1, entry_field(entry.kind, entry.number), entry.body.as_str().into());
    builder.request.new_parts.extend(plan.first_entries.iter().map(new_entry));
    events.extend(plan.published.iter().map(NewEvent::Published));
    builder.log_events(events);
    // New rows that come with writes, such as an `onOutcome` job, are part of finishing a job. They do not count as an
    // add, so a server that is out of memory still accepts them.
    builder.request.is_adding = plan.is_adding || (!builder.request.new_rows.is_empty() && plan.writes.is_empty());
    Ok(insert_results)
}

fn insert_results_of(jobs: &[Job], holders: &UniqueOwners) -> Vec<InsertResult> {
    let (mut earlier, mut count) = (HashMap::new(), 0..);
    let insert_result_of = |(nth, job): (usize, &Job)| {
        let own = || uniques(job).filter(|_| job.may_be_duplicate());
        let holder = |unique| match holders.get(&unique) {
            Some(Some(row)) => Some(InsertResult::Existing(row.clone())),
            _ => earlier.get(&unique).copied().map(InsertResult::DuplicateOfEarlier),
        };
        own().find_map(holder).unwrap_or_else(|| {
            earlier.extend(own().map(|unique| (unique, nth)));
            InsertResult::New(count.next().unwrap_or_default())
        })
    };
    jobs.iter().enumerate().map(insert_result_of).collect()
}

fn finish(
    plan: Plan,
    insert_results: Vec<InsertResult>,
    first: Seq,
    stale: Vec<Seq>,
    claimed: Value,
) -> Result<Committed> {
    let mut inserted: Vec<Inserted> = Vec::with_capacity(insert_results.len());
    for (job, result) in plan.inserts.into_iter().zip(insert_results) {
        inserted.push(match result {
            InsertResult::New(nth) => Inserted { job: Arc::new(Job { seq: first + nth as Seq, ..job }), is_new: true },
            InsertResult::DuplicateOfEarlier(nth) => Inserted { job: inserted[nth].job.clone(), is_new: false },
            InsertResult::Existing(job) => Inserted { job, is_new: false },
        });
    }
    let (status, found, _) = if claimed == Value::Nil { Default::default() } else { status_of(claimed)? };
    let (mut found, mut seqs, mut parts) = (items(found).into_iter(), Vec::new(), Vec::new());
    while let Some(seq) = found.next() {
        let mut next = || found.next().unwrap_or_default();
        seqs.push(parse::<String>(seq)?);
        // A job that was waiting until now has no renewal and no result, so the script does not return those parts.
        parts.push([next(), Value::Nil, Value::Nil, next(), next()]);
    }
    let claimed = row::decode(seqs.iter().zip(parts), Depth::Whole)?;
    let exchanged =
        Exchanged { stale, claimed, has_groups: status == "groups", has_other_names: status == "other names" };
    Ok(Committed { inserted, exchanged, is_claim_pending: status == "busy" })
}
