//! Deletes expired tombstones and records, and removes empty queues from the list of queues.

use futures::future::try_join_all;

use super::RedisStore;
use super::builder::Builder;
use super::keys::{self, Part, SEPARATOR};
use super::link::Traffic;
use super::rows::command;
use super::script::{PAGE, parse};
use super::session::{Fetch, Range, Session};
use super::write_call::{Mismatch, Verb};
use crate::Result;
use crate::job::LONGEST_OUTCOME_LIFETIME;
use crate::job::Position;
use crate::store::{MOST_TOMBSTONES, Record, RecordKind};

const QUEUES_PER_PASS: usize = 16;

impl RedisStore {
    /// Returns how many tombstones it tried to delete, or `limit` if more expired records may remain. Anything that
    /// another node changes meanwhile is left for the next pass.
    pub(super) async fn purge_up_to(&self, limit: usize) -> Result<usize> {
        let (session, now, keys) = (Session::reading(self, Traffic::Writes), self.clock.now(), &self.keys);
        let (tombstones, before) = (keys.of_store("tombstones"), keys::ordered(Position::first_of(now).0));
        // A tombstone that ends later is kept for a key's window, and does not count towards `MOST_TOMBSTONES`.
        let ordinary = keys::ordered(Position::first_of(now + LONGEST_OUTCOME_LIFETIME + 1).0);
        let asked = session.commands(vec![
            command!["ZLEXCOUNT", tombstones, "-", format!("({ordinary}")],
            command!["ZLEXCOUNT", tombstones, "-", format!("({before}")],
            command!["ZRANGEBYSCORE", keys.of_store("expiring"), "-inf", now, "WITHSCORES", "LIMIT", 0, PAGE],
            command!["HRANDFIELD", keys.of_store("queues"), QUEUES_PER_PASS, "WITHVALUES"],
        ]);
        let (all, over, spent, queues): (usize, usize, Vec<(String, f64)>, _) =
            parse(redis::Value::Array(asked.await?))?;
        let doomed = over.max(all.saturating_sub(MOST_TOMBSTONES)).min(limit);
        let pages = (0..doomed)
            .step_by(PAGE)
            .map(|skip| Range { skip, ..Range::of(tombstones.clone(), "", PAGE.min(doomed - skip)) });
        let mut all = try_join_all(Vec::from_iter(pages.map(|page| delete_rows(&session, page)))).await?;
        all.push(forget_queues(&session, queues).await?);
        let mut records = Builder::new(self);
        spent.iter().for_each(|(member, due_at)| _ = delete_record(&mut records, member, *due_at as i64));
        let changes = all.iter().chain([&records]).map(|builder| &builder.request).filter(|change| !change.is_empty());
        try_join_all(Vec::from_iter(changes.map(|change| self.send(change, "", None)))).await?;
        Ok(if spent.len() == PAGE { limit } else { doomed })
    }
}

async fn delete_rows<'a>(session: &Session<'a>, oldest: Range) -> Result<Builder<'a>> {
    let (mut builder, keys, index) = (Builder::new(session.store), &session.store.keys, oldest.key.clone());
    let found = session.ranges(vec![oldest], Fetch::WithoutResult).await?;
    let ids = Vec::from_iter(found.jobs.iter().map(|job| keys::within(&job.queue, &job.id)));
    let lasts = session.fields(&keys.of_store("removed"), &ids).await?;
    for ((job, id), last) in found.jobs.iter().zip(ids).zip(lasts) {
        let seq = keys::seq(job.seq);
        // A later job with the same id may have been removed since. The entry in `removed` then belongs to that job.
        if last.as_ref() == Some(&seq) {
            builder.request.expect(keys.of_store("removed"), id.clone(), seq.clone(), Mismatch::Conflict);
            builder.set(keys.of_store("removed"), id, None);
        }
        Part::ALL.into_iter().for_each(|part| builder.set_part(job.seq, part, None));
        if job.details.is_some() {
            builder.request.run(Verb::Unlink, keys.entries(job.seq), []);
        }
        if job.parent().is_some() {
            builder.relist(job, &keys::IndexFields::of(job), None);
        }
    }
    found.members.into_iter().for_each(|member| builder.request.run(Verb::Zrem, index.clone(), [member]));
    Ok(builder)
}

fn delete_record(builder: &mut Builder<'_>, member: &str, due_at: i64) -> Option<()> {
    let mut parts = member.splitn(3, SEPARATOR);
    let (kind, queue, key) = (parts.next()?.parse::<u8>().ok()?, parts.next()?, parts.next()?);
    let kind = RecordKind::expiring().find(|known| *known as u8 == kind)?;
    let [values, ..] = builder.keys.records(queue, kind);
    builder.request.expect(values, key.into(), due_at.to_string(), Mismatch::Conflict);
    builder.put_record(&Record { queue: queue.into(), kind, key: key.into(), value: None, due_at: None });
    Some(())
}

/// Removes the unused queues from the list of queues. Each name comes with its stamp, which must have been read before
/// this call, so that the removal fails if a job is added to the queue meanwhile.
async fn forget_queues<'a>(session: &Session<'a>, queues: Vec<(String, String)>) -> Result<Builder<'a>> {
    let mut builder = Builder::new(session.store);
    let are_in_use = session.are_in_use(&Vec::from_iter(queues.iter().map(|(name, _)| name.clone()))).await?;
    for ((name, stamp), _) in queues.into_iter().zip(are_in_use).filter(|(_, is_in_use)| !is_in_use) {
        builder.request.expect(builder.keys.of_store("queues"), name.clone(), stamp, Mismatch::Conflict);
        builder.set(builder.keys.of_store("queues"), name, None);
    }
    Ok(builder)
}
