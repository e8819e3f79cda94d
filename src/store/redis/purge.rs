//! Deleting what is over: tombstones, spent records, and the names of queues that have nothing left.

use super::RedisStore;
use super::change::{Surprise, Verb};
use super::commit::Sent;
use super::edits::Edits;
use super::keys::{self, SEPARATOR};
use super::link::Lane;
use super::row::PARTS;
use super::rows::command;
use super::script::{PAGE, parse};
use super::session::{Fetch, Range, Session};
use crate::Result;
use crate::job::Position;
use crate::store::{Depth, Record, RecordKind};

/// Past this many, the oldest outcomes go early, so that a fast queue does not fill the server's memory.
const MOST_OUTCOMES: usize = 100_000;
const QUEUES_PER_PASS: usize = 16;

impl RedisStore {
    /// Returns how many tombstones or records it has deleted. What another node changes meanwhile is left for the next pass.
    pub(super) async fn purge_page(&self) -> Result<usize> {
        let (session, now, keys) = (Session::reading(self, Lane::Writes), self.clock.now(), &self.keys);
        let (tombstones, before) = (keys.of_store("tombstones"), keys::ordered(Position::first_of(now).0));
        let asked = session.commands(vec![
            command!["ZCARD", tombstones],
            command!["ZLEXCOUNT", tombstones, "-", format!("({before}")],
            command!["ZRANGEBYSCORE", keys.of_store("expiring"), "-inf", now, "WITHSCORES", "LIMIT", 0, PAGE],
            command!["HRANDFIELD", keys.of_store("queues"), QUEUES_PER_PASS, "WITHVALUES"],
        ]);
        let (all, over, spent, queues): (usize, usize, Vec<(String, f64)>, Vec<(String, String)>) =
            parse(redis::Value::Array(asked.await?))?;
        let doomed = over.max(all.saturating_sub(MOST_OUTCOMES)).min(PAGE);
        let mut edits = [Edits::new(self), Edits::new(self), Edits::new(self)];
        delete_rows(&session, &mut edits[0], Range::of(tombstones, "", doomed)).await?;
        spent.iter().for_each(|(member, due_at)| _ = delete_record(&mut edits[1], member, *due_at as i64));
        forget_queues(&session, &mut edits[2], queues).await?;
        let mut done = 0;
        for (edits, count) in edits.iter().zip([doomed, spent.len(), 0]).filter(|(edits, _)| !edits.change.is_empty()) {
            if let Sent::Done(..) = self.send(&edits.change, "", None).await? {
                done = done.max(count);
            }
        }
        Ok(done)
    }
}

async fn delete_rows(session: &Session<'_>, edits: &mut Edits<'_>, oldest: Range) -> Result<()> {
    if oldest.limit == 0 {
        return Ok(());
    }
    let (keys, index) = (edits.keys, oldest.key.clone());
    let found = session.scan(vec![oldest], Fetch::Unlocked(Depth::Outline)).await?;
    let ids = Vec::from_iter(found.jobs.iter().map(|job| keys::within(&job.queue, &job.id)));
    let lasts = session.fields(&keys.of_store("removed"), &ids).await?;
    for ((job, id), last) in found.jobs.iter().zip(ids).zip(lasts) {
        let seq = keys::seq(job.seq);
        // A later job with its id may have been removed since.
        if last.as_ref() == Some(&seq) {
            edits.change.expect(keys.of_store("removed"), id.clone(), seq.clone(), Surprise::Conflict);
            edits.set(keys.of_store("removed"), id, None);
        }
        PARTS.iter().for_each(|part| edits.set(keys.of_store(part), seq.clone(), None));
        if job.details.is_some() {
            edits.change.run(Verb::Unlink, keys.entries(job.seq), []);
        }
        if job.parent().is_some() {
            edits.relist(job, &keys::Facts::of(job), None);
        }
    }
    found.members.into_iter().for_each(|member| edits.change.run(Verb::Zrem, index.clone(), [member]));
    Ok(())
}

fn delete_record(edits: &mut Edits<'_>, member: &str, due_at: i64) -> Option<()> {
    let mut parts = member.splitn(3, SEPARATOR);
    let (kind, queue, key) = (parts.next()?.parse::<u8>().ok()?, parts.next()?, parts.next()?);
    let kind = RecordKind::expiring().find(|known| *known as u8 == kind)?;
    let [values, ..] = edits.keys.records(queue, kind);
    edits.change.expect(values, key.into(), due_at.to_string(), Surprise::Conflict);
    edits.put_record(&Record { queue: queue.into(), kind, key: key.into(), value: None, due_at: None });
    Some(())
}

/// Takes names with their stamps, which were read first.
async fn forget_queues(session: &Session<'_>, edits: &mut Edits<'_>, queues: Vec<(String, String)>) -> Result<()> {
    let are_in_use = session.are_in_use(&Vec::from_iter(queues.iter().map(|(name, _)| name.clone()))).await?;
    for ((name, stamp), _) in queues.into_iter().zip(are_in_use).filter(|(_, is_in_use)| !is_in_use) {
        edits.change.expect(edits.keys.of_store("queues"), name.clone(), stamp, Surprise::Conflict);
        edits.set(edits.keys.of_store("queues"), name, None);
    }
    Ok(())
}
