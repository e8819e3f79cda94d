//! A job's journal: its log lines and its ended runs. The journal is stored as entries, and the row has only the range
//! of their numbers. Code that needs to show the journal reads the entries and attaches them to the job.

mod entry;
mod recent;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use self::entry::{Entry, EntryKind, Extent, Extents};
pub use self::recent::Recent;

use self::recent::ByteSized;
use super::{Details, Job, Json, Text};
use crate::clock::Ms;
use crate::input::cut;

/// A limit on one part of the journal. Users get the whole journal with every job, so its size must be bounded. Beyond
/// the limit, the oldest entries are dropped.
struct Cap {
    entries: i64,
    bytes: usize,
}

const LOGS: Cap = Cap { entries: 10_000, bytes: 1 << 20 };
const ATTEMPTS: Cap = Cap { entries: 1_000, bytes: 4 << 20 };

/// The token of the claim during which the line was written, or 0 if the job was not active; and the line's text.
pub type LogLine = (i64, Text);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    pub token: i64,
    pub number: u32,
    pub started_at: Ms,
    pub ended_at: Ms,
    pub status: AttemptStatus,
    pub error: Option<Text>,
    pub stack: Option<Text>,
    #[serde(default)]
    pub worker: Option<Text>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum AttemptStatus {
    Completed,
    Failed,
    Cancelled,
    Stalled,
    Released,
    Postponed,
}

impl ByteSized for LogLine {
    fn bytes(&self) -> usize {
        self.1.len()
    }
}

impl ByteSized for Attempt {
    fn bytes(&self) -> usize {
        self.error.iter().chain(&self.stack).map(|text| text.len()).sum()
    }
}

impl Details {
    pub(super) fn log(&mut self, token: i64, text: &str) {
        self.add(EntryKind::Log, (token, Text::from(cut(text, LOGS.bytes))), |details| &mut details.logs, LOGS);
    }

    pub(super) fn record(&mut self, attempt: Attempt) {
        self.add(EntryKind::Attempt, attempt, |details| &mut details.attempts, ATTEMPTS);
    }

    pub(super) fn clear_logs(&mut self, keep: u32) {
        let Extent { first, next } = self.entries.of(EntryKind::Log);
        match keep {
            0 => self.drop_entries(EntryKind::Log),
            _ if first < next => self.entries.of_mut(EntryKind::Log).first = first.max(next - i64::from(keep)),
            _ => {}
        }
        self.logs.fit(self.entries.of(EntryKind::Log));
    }

    fn add<T: ByteSized + Serialize>(
        &mut self,
        kind: EntryKind,
        item: T,
        list: fn(&mut Self) -> &mut Recent<T>,
        cap: Cap,
    ) {
        let before = self.entries.of(kind);
        let number = self.append(kind, Json::of(&item));
        let mut first = before.first.max(number + 1 - cap.entries);
        let known = list(self);
        // The limit on bytes can be applied only when the journal is attached. A sweep does not read the journal, so it
        // leaves that limit to the next edit that has the journal.
        if known.fit(before).is_empty() {
            known.push(number, item);
            known.drop_oldest_while(|oldest, bytes| oldest < first || bytes > cap.bytes);
            first = first.max(known.extent().first);
        }
        self.entries.of_mut(kind).first = first;
    }
}

impl Job {
    pub fn has_journal_attached(&self) -> bool {
        let Some(details) = &self.details else { return true };
        [(EntryKind::Log, details.logs.extent()), (EntryKind::Attempt, details.attempts.extent())]
            .into_iter()
            .all(|(kind, known)| details.entries.of(kind).is_empty() || details.entries.of(kind) == known)
    }

    pub fn journal_len(&self) -> i64 {
        let entries = &self.details().entries;
        entries.of(EntryKind::Log).len() + entries.of(EntryKind::Attempt).len()
    }

    /// Roughly how much memory the attached journal takes.
    pub fn journal_bytes(&self) -> usize {
        self.details().logs.bytes() + self.details().attempts.bytes() + self.journal_len() as usize * 64
    }

    /// Copies the journal entries that still apply from `other`, the details of another version of the same job.
    /// Returns the ranges of entries that must still be read from the store.
    pub fn reuse_journal(&mut self, other: &Details) -> [(EntryKind, Extent); 2] {
        let details = self.details_mut();
        let (mut logs, mut attempts) = (other.logs.clone(), other.attempts.clone());
        let missing = [
            (EntryKind::Log, reuse(&mut logs, EntryKind::Log, details, other)),
            (EntryKind::Attempt, reuse(&mut attempts, EntryKind::Attempt, details, other)),
        ];
        (details.logs, details.attempts) = (logs, attempts);
        missing
    }

    /// Attaches the entries that [`reuse_journal`](Self::reuse_journal) asked for, which must be in order. Returns
    /// false if they do not continue the entries copied from `reused`, which means that the store has lost some of the
    /// copied entries.
    pub fn complete_journal(&mut self, entries: &[Entry], reused: &Details) -> bool {
        let details = self.details_mut();
        let follows = |kind, known: Extent| {
            let new = entries.iter().filter(|entry| entry.kind == kind && entry.number >= known.next);
            known.is_empty() || details.checksums.follows(reused.checksums, kind, new)
        };
        let is_whole =
            follows(EntryKind::Log, details.logs.extent()) && follows(EntryKind::Attempt, details.attempts.extent());
        fill(&mut details.logs, EntryKind::Log, &details.entries, entries);
        fill(&mut details.attempts, EntryKind::Attempt, &details.entries, entries);
        is_whole
    }
}

/// Trims `list`, which was copied from `other`, to the entries that `details` has. Returns the range of entries that
/// the list still lacks.
fn reuse<T: ByteSized>(list: &mut Recent<T>, kind: EntryKind, details: &Details, other: &Details) -> Extent {
    let wanted = details.entries.of(kind);
    if list.fit(wanted).is_empty() && !details.checksums.follows(other.checksums, kind, []) {
        *list = Recent::default();
    }
    list.fit(wanted)
}

/// Adds the entries of one kind to `list`. An entry that cannot be parsed is skipped, because the journal is only shown
/// to users and one bad entry should not make the job unreadable.
fn fill<T: ByteSized + DeserializeOwned>(list: &mut Recent<T>, kind: EntryKind, extents: &Extents, entries: &[Entry]) {
    for entry in entries.iter().filter(|entry| entry.kind == kind) {
        // If one read asked for the same job twice, the job's entries are listed twice. The repeats are skipped.
        if entry.number >= list.extent().next
            && let Ok(item) = serde_json::from_str(entry.body.as_str())
        {
            list.push(entry.number, item);
        }
    }
    list.mark_read(extents.of(kind));
}
