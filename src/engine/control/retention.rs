//! Removing the finished jobs that a queue's retention no longer keeps, a page at a time, oldest first.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use parking_lot::Mutex;

use crate::Result;
use crate::clock::Ms;
use crate::engine::transaction::selects_by_id;
use crate::engine::{Chore, Engine};
use crate::job::settings::Keep;
use crate::job::{Job, Position, State, Text, UserEdit};
use crate::store::{Cursor, Depth, Page, Rows, Select};

const PASS_EVERY: Ms = 1_000;
/// How often retention makes a full pass. A full pass also covers the queues that have no worker on this node, and
/// looks again at the jobs that earlier passes had to keep.
const FULL_PASS_EVERY: Ms = 60_000;
/// Finding the cutoff for a large `count` is slow, so between passes the node waits at least this many times as long as
/// that search took.
const REST_FACTOR: Ms = 20;

/// For each queue and state, the last job that the passes have examined since the latest full pass began.
type Reached = HashMap<(Text, State), Option<Cursor>>;

/// What the jobs with a `removeOnComplete` or `removeOnFail` of a count or an age have left for retention to remove: for
/// each queue and state, the newest job that is beyond the limit.
#[derive(Default)]
pub struct Trims(Mutex<BTreeMap<(Text, u8), (State, Cursor)>>);

impl Engine {
    pub(in crate::engine) fn trim_later(&self, queue: &Text, state: State, last: Cursor) {
        let mut trims = self.trims.0.lock();
        let (_, known) = trims.entry((queue.clone(), state as u8)).or_insert((state, last));
        *known = last.max(*known);
        drop(trims);
        self.start_retaining();
    }

    /// A trim is kept until a full pass, which looks again at the children whose parents were unfinished.
    async fn finish_trims(&self, is_full: bool, reached: &mut Reached) -> Result<()> {
        let trims = self.trims.0.lock().clone();
        for (key, (state, last)) in trims {
            self.remove_up_to(&key.0, state, last, reached).await?;
            self.trims.0.lock().retain(|other, trim| !(is_full && *other == key && trim.1 == last));
        }
        Ok(())
    }

    pub(in crate::engine) fn start_retaining(&self) {
        if !self.life.is_retaining.swap(true, SeqCst) {
            self.run_until_closed(|engine| async move { engine.keep_retaining().await });
        }
    }

    async fn keep_retaining(&self) {
        let (clock, mut reached, mut full_at, mut rest) = (&self.host.clock, Reached::new(), Ms::MIN, 0);
        loop {
            clock.sleep_at_least(self.ids.jitter(PASS_EVERY.max(rest))).await;
            let is_full = self.life.was_configured.swap(false, SeqCst) || clock.uptime() >= full_at;
            if is_full {
                (reached, full_at) = (Reached::new(), clock.uptime() + FULL_PASS_EVERY);
            }
            let searching = self.retain_all(is_full, &mut reached).await;
            rest = self.note_chore(Chore::Retention, searching).unwrap_or(0) * REST_FACTOR;
        }
    }

    /// Makes one retention pass, and returns how long it spent finding the cutoffs.
    async fn retain_all(&self, is_full: bool, reached: &mut Reached) -> Result<Ms> {
        self.finish_trims(is_full, reached).await?;
        let queues =
            if is_full || self.listeners.is_empty() { self.queue_names().await? } else { self.listeners.queues() };
        let (asked, mut searching) = (queues.clone(), 0);
        let queue_statuses = self.read(move |rows| Box::pin(async move { rows.queue_statuses(&asked).await })).await?;
        for (queue, status) in queues.into_iter().zip(queue_statuses) {
            let retention = status.settings.retention.unwrap_or_default();
            for (state, keep) in [(State::Completed, retention.completed), (State::Failed, retention.failed)] {
                let Some(keep) = keep else { continue };
                let began = self.host.clock.uptime();
                let last = self.retention_cutoff(Page::first(queue.clone(), state, 1), keep).await?;
                searching += self.host.clock.uptime() - began;
                if let Some(last) = last {
                    self.remove_up_to(&queue, state, last, reached).await?;
                }
            }
        }
        Ok(searching)
    }

    async fn remove_up_to(&self, queue: &Text, state: State, last: Cursor, reached: &mut Reached) -> Result<()> {
        let page = Page { newest_first: false, ..Page::first(queue.clone(), state, self.store.rows_per_step()) };
        let after = reached.entry((queue.clone(), state)).or_default();
        while self.remove_page(page.clone(), after, last).await? {
            self.move_to_runtime_thread().await;
        }
        Ok(())
    }

    async fn retention_cutoff(&self, newest: Page, keep: Keep) -> Result<Option<Cursor>> {
        let by_age = keep.age.map(|age| Cursor { position: Position::first_of(self.store.now() - age.0 + 1), seq: 0 });
        let Some(count) = keep.count else { return Ok(by_age) };
        let beyond = Page { skip: count.0 as usize, limit: 1, ..newest };
        Ok(self.read(move |rows| rows.page(beyond)).await?.pop().max(by_age))
    }

    /// Removes what retention may remove from one page of jobs, and advances `after`. Returns whether more pages may
    /// follow.
    async fn remove_page(&self, page: Page, after: &mut Option<Cursor>, last: Cursor) -> Result<bool> {
        let page = Page { after: *after, ..page };
        let (mut found, chosen) = self.read(move |rows| Box::pin(choose(rows, page, last))).await?;
        if !chosen.is_empty() {
            let removing = self.change(move |draft| {
                Box::pin(async move {
                    let mut jobs = draft.load(Select::Seqs(chosen.keys().copied().collect()), Depth::Outline).await?;
                    let is_as_chosen =
                        |job: &Job| job.is_same_job(&chosen[&job.seq]) && job.version == chosen[&job.seq].version;
                    jobs.retain(|job| is_as_chosen(job) && job.is_visible());
                    // A parent may be unfinished again by now, after a retry or after a failover that has lost its end.
                    let jobs = not_needed(draft.rows, jobs).await?;
                    jobs.iter().try_for_each(|job| draft.apply(job, &UserEdit::Remove.into()).map(drop))
                })
            });
            removing.await?;
        }
        let is_full = found.len() == self.store.rows_per_step();
        *after = found.pop().or(*after);
        Ok(is_full)
    }
}

/// Returns the page's cursors up to `last`, and those of its jobs that may be removed.
async fn choose(rows: &dyn Rows, page: Page, last: Cursor) -> Result<(Vec<Cursor>, BTreeMap<i64, Arc<Job>>)> {
    let (queue, state) = (page.queue.clone(), page.state);
    let mut found = rows.page(page).await?;
    found.retain(|at| *at <= last);
    let mut jobs = rows.jobs(Select::Unlocked(found.iter().map(|at| at.seq).collect()), Depth::Outline).await?;
    // Between the two reads a job may have moved, or a failover may have given its seq to another job.
    jobs.retain(|job| {
        job.queue == queue && job.state == state && Cursor { position: job.position, seq: job.seq } <= last
    });
    Ok((found, not_needed(rows, jobs).await?.into_iter().map(|job| (job.seq, job)).collect()))
}

/// Leaves out the jobs that have a rule of their own, or whose parents still need them.
async fn not_needed(rows: &dyn Rows, mut jobs: Vec<Arc<Job>>) -> Result<Vec<Arc<Job>>> {
    let links = Vec::from_iter(jobs.iter().filter_map(|job| job.parent()));
    let mut parents = HashMap::new();
    for select in selects_by_id(links.iter().map(|link| (&link.queue, &link.id)), false) {
        let found = rows.jobs(select, Depth::Outline).await?;
        parents.extend(found.into_iter().filter_map(|parent| Some((parent.flow_key()?, parent))));
    }
    jobs.retain(|job| {
        job.is_left_to_retention(job.parent().and_then(|link| parents.get(&link.key)).map(|parent| &**parent))
    });
    Ok(jobs)
}
