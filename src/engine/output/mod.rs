//! Reading a job's output. The consumer pulls from a reader, which keeps only its position, so a slow consumer causes
//! no buffering.

mod feed;
mod part;

use std::sync::Arc;

use tokio::sync::watch;

pub(super) use self::feed::Feeds;
pub use self::part::Part;

use self::feed::Feed;
use super::Engine;
use crate::clock::{doubling, duration};
use crate::input::check_name;
use crate::job::output::Cursor;
use crate::job::{EntryKind, Extent, Job, Target};
use crate::{Error, Result};

pub struct Reader {
    feed: Arc<Feed>,
    latest: watch::Receiver<Option<Arc<Job>>>,
    /// The job version that `latest` held when the reader last checked it.
    latest_version: i64,
    job: Arc<Job>,
    /// Whether the cursor must be checked against the store again, because the store may have lost writes since the
    /// last check.
    is_unchecked: bool,
    /// The version of the job whose state and progress the reader last reported.
    told: Option<Arc<Job>>,
    cursor: Cursor,
    /// The number of the next entry to read. It is ahead of the cursor when the entries in between have been withdrawn.
    next_entry: i64,
    owes_reset: bool,
    has_ended: bool,
    /// Whether the reader was opened with the cursor of the job's outcome, so that its consumer has seen everything.
    pub has_had_all: bool,
}

impl Engine {
    pub async fn read_output(&self, target: Target, after: Option<&str>) -> Result<Reader> {
        let after = after.map(Cursor::parse).transpose()?;
        check_name("queue name", &target.queue)?;
        check_name("id", &target.id).map_err(|_| target.not_found())?;
        let job = self.find_for_output(target.clone()).await?.ok_or_else(|| target.not_found())?;
        let cursor = after.filter(|after| after.fits(&job)).unwrap_or_else(|| Cursor::start_of(&job));
        let feed = self.feed_of(&job);
        Ok(Reader {
            latest: feed.latest.clone(),
            latest_version: -1,
            is_unchecked: true,
            next_entry: cursor.entry,
            owes_reset: after.is_some_and(|after| after != cursor),
            has_had_all: after.is_some() && after == Cursor::end_of(&job),
            told: None,
            has_ended: false,
            feed,
            job,
            cursor,
        })
    }
}

impl Reader {
    /// Waits for the next parts of the output, retrying while the store is unavailable. Returns `None` once the outcome
    /// has been returned.
    ///
    /// Do not run this future with `run_in_place`: an observer wakes it while holding a lock, so it would run under
    /// that lock.
    pub async fn next(&mut self) -> Result<Option<Vec<Part>>> {
        let (mut parts, mut failures) = (Vec::new(), 0);
        while !self.has_ended {
            let newest = self.latest.borrow_and_update().clone();
            let newest = newest.ok_or_else(|| self.not_found())?;
            let before = std::mem::replace(&mut self.latest_version, newest.version);
            if newest.version < before || newest.version > before.max(self.job.version) {
                self.switch_to_version(newest);
            }
            let is_caught_up = match self.read_next_page(&mut parts).await {
                Err(Error::Unavailable(_)) => {
                    failures += 1;
                    tokio::time::sleep(duration(doubling(50, 2_000, failures))).await;
                    continue;
                }
                other => other?,
            };
            self.has_ended = is_caught_up && self.job.state.is_finished();
            parts.extend(self.has_ended.then(|| Part::Outcome(self.job.clone())));
            if !parts.is_empty() {
                return Ok(Some(parts));
            }
            if is_caught_up {
                self.latest.changed().await.map_err(|_| Error::Closed)?;
            }
        }
        Ok(None)
    }

    fn switch_to_version(&mut self, job: Arc<Job>) {
        let length = |job: &Job, kind| job.details().entries.of(kind).next;
        let has_shrunk = |kind| length(&job, kind) < length(&self.job, kind);
        self.is_unchecked |=
            !job.is_same_run(&self.job) || has_shrunk(EntryKind::Chunk) || has_shrunk(EntryKind::Withdrawal);
        self.job = job;
    }

    /// Appends the next page of this job version's output to `parts`. Returns whether the reader has now caught up.
    async fn read_next_page(&mut self, parts: &mut Vec<Part>) -> Result<bool> {
        let job = self.job.clone();
        let (chunks, count) =
            (job.details().entries.of(EntryKind::Chunk), job.details().entries.of(EntryKind::Withdrawal).next);
        let withdrawals = self.feed.withdrawals(&job).await?;
        let Some(withdrawals) = withdrawals.get(..count as usize) else {
            return self.reload_job().await.map(|()| false);
        };
        if std::mem::take(&mut self.is_unchecked) {
            // The last entry that the reader returned is read again, to check that the store still has the same entry
            // under that number.
            self.next_entry = self.cursor.entry;
            if self.cursor.is_lost(&job, withdrawals) {
                self.owes_reset |= self.cursor.taken > 0;
                (self.cursor, self.next_entry) = (Cursor::start_of(&job), 0);
            }
        }
        if self.cursor.catch_up(withdrawals) | std::mem::take(&mut self.owes_reset) {
            self.next_entry = 0;
            parts.push(Part::Reset(self.cursor));
        }
        self.tell_state(parts);
        let wanted = Extent { first: self.next_entry.max(chunks.first), next: chunks.next };
        if wanted.is_empty() {
            return Ok(true);
        }
        let page = self.feed.page(&job, wanted).await?;
        if page.is_empty() || page.iter().any(|pack| pack.is_newer_than(&job)) {
            return self.reload_job().await.map(|()| false);
        }
        for (number, pack) in (wanted.first..).zip(page) {
            let Some(had) = self.cursor.has_had(number, &pack) else {
                self.cursor.rewind();
                self.owes_reset = true;
                return Ok(false);
            };
            self.next_entry = number + 1;
            if had < pack.1.len() && !pack.is_withdrawn(number, withdrawals) {
                self.cursor.move_to(number, &pack, had);
                parts.push(Part::Chunks(self.cursor, pack.clone()));
                self.cursor.taken = pack.1.len();
            }
        }
        Ok(self.next_entry >= chunks.next)
    }

    /// Reads the job again, because entries that the reader's version refers to are gone or have been replaced. The job
    /// has been purged or restarted, or the store has lost writes.
    async fn reload_job(&mut self) -> Result<()> {
        let (engine, version) = (self.feed.engine.clone(), self.job.version);
        let found = engine.find_for_output(Target::of(&self.job)).await?;
        self.switch_to_version(found.filter(|job| job.version != version).ok_or_else(|| self.not_found())?);
        let feed = engine.feed_of(&self.job);
        if !Arc::ptr_eq(&feed, &self.feed) {
            (self.latest, self.latest_version, self.feed) = (feed.latest.clone(), -1, feed);
        }
        Ok(())
    }

    fn tell_state(&mut self, parts: &mut Vec<Part>) {
        let (told, job) = (self.told.replace(self.job.clone()), &self.job);
        let run = |job: &Job| job.is_running().then_some(job.token);
        if !job.state.is_finished() && told.as_deref().map(run) != Some(run(job)) {
            parts.push(if run(job).is_some() { Part::Active } else { Part::Waiting });
        }
        let report = |job: &Job| job.progress().map(|progress| progress.version);
        if told.as_deref().map_or(!job.state.is_finished(), |told| report(told) != report(job)) {
            parts.extend(job.progress().cloned().map(Part::Progress));
        }
    }

    fn not_found(&self) -> Error {
        Error::not_found(&self.job.queue, &self.job.id)
    }
}
