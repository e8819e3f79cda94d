//! The named consumers that have claimed by hand through this node, for the list of workers. A consumer counts as alive
//! while it is in a claim, and for one `lockDuration` after its last claim or renewal.

use std::collections::{BTreeMap, HashMap};

use parking_lot::Mutex;

use crate::clock::Ms;
use crate::engine::operations::WorkerReport;
use crate::job::{Seq, Text};

/// A client chooses its name, so only this many are listed. The others work all the same.
const MOST_LISTED: usize = 1_000;
/// A consumer that has been silent for this long leaves the list, however long its leases last.
pub(super) const LONGEST_LISTING: Ms = 3_600_000;

/// A consumer's queue and name.
type Key = (Text, Text);

#[derive(Default)]
pub struct Consumers(Mutex<Listed>);

#[derive(Default)]
struct Listed {
    by_name: BTreeMap<Key, Consumer>,
    /// Each lease's consumer, and when the lease runs out.
    leases: HashMap<Seq, (Key, Ms)>,
    tidied_at: Ms,
}

struct Consumer {
    report: WorkerReport,
    open_claims: usize,
    alive_until: Ms,
}

/// A claim that is under way. Dropping it counts the claim as over, however it ends.
pub struct OpenClaim<'a>(&'a Consumers, Key);

impl Consumers {
    /// Also returns whether the consumer is new. The report's `started_at` is the time of this claim.
    pub(super) fn begin_claim(&self, report: WorkerReport) -> Option<(OpenClaim<'_>, bool)> {
        let (mut listed, key, now) = (self.0.lock(), (report.queue.clone(), report.id.clone()), report.started_at);
        if now >= listed.tidied_at + report.lock_duration {
            listed.tidy(now);
        }
        let known = listed.by_name.remove(&key);
        if listed.by_name.len() >= MOST_LISTED {
            return None;
        }
        let (started_at, open_claims) = known.as_ref().map_or((now, 0), |it| (it.report.started_at, it.open_claims));
        let (alive_until, report) = (now + report.lock_duration, WorkerReport { started_at, ..report });
        listed.by_name.insert(key.clone(), Consumer { report, open_claims: open_claims + 1, alive_until });
        Some((OpenClaim(self, key), known.is_none()))
    }

    pub(super) fn note_renewed(&self, seq: Seq, until: Ms) {
        let Listed { by_name, leases, .. } = &mut *self.0.lock();
        if let Some((key, lease_until)) = leases.get_mut(&seq) {
            *lease_until = until;
            by_name.get_mut(key).into_iter().for_each(|it| it.alive_until = it.alive_until.max(until));
        }
    }

    pub(super) fn note_ended(&self, seqs: impl Iterator<Item = Seq>) {
        let mut listed = self.0.lock();
        seqs.for_each(|seq| _ = listed.leases.remove(&seq));
    }

    pub fn describe(&self, now: Ms) -> Vec<WorkerReport> {
        let mut listed = self.0.lock();
        listed.tidy(now);
        let mut active = HashMap::<&Key, usize>::new();
        listed.leases.values().for_each(|(key, _)| *active.entry(key).or_default() += 1);
        let report = |(key, consumer): (&Key, &Consumer)| {
            let active = active.get(key).copied().unwrap_or(0);
            WorkerReport { active, concurrency: consumer.report.concurrency.max(active), ..consumer.report.clone() }
        };
        listed.by_name.iter().map(report).collect()
    }
}

impl Listed {
    fn tidy(&mut self, now: Ms) {
        self.tidied_at = now;
        self.leases.retain(|_, (_, until)| *until > now);
        self.by_name.retain(|_, consumer| consumer.open_claims > 0 || consumer.alive_until > now);
    }
}

impl OpenClaim<'_> {
    pub(super) fn answered(self, seqs: impl Iterator<Item = Seq>, until: Ms) {
        let mut listed = self.0.0.lock();
        listed.leases.extend(seqs.map(|seq| (seq, (self.1.clone(), until))));
        listed.by_name.get_mut(&self.1).into_iter().for_each(|it| it.alive_until = it.alive_until.max(until));
        drop(listed);
    }
}

impl Drop for OpenClaim<'_> {
    fn drop(&mut self) {
        self.0.0.lock().by_name.get_mut(&self.1).into_iter().for_each(|consumer| consumer.open_claims -= 1);
    }
}
