//! Where a reader stands in a job's output, and whether what it has had still holds.

use std::fmt;

use serde::Deserialize;
use sha2::{Digest, Sha256};

use super::{Owner, Withdrawal};
use crate::job::{EntryKind, Job, Json};
use crate::{Error, Result};

/// The chunks of one entry.
#[derive(Deserialize)]
pub struct Pack(Owner, pub Vec<Json>);

impl Pack {
    pub fn is_withdrawn(&self, number: i64, withdrawals: &[Withdrawal]) -> bool {
        withdrawals.iter().any(|withdrawal| withdrawal.takes(number, self.0))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cursor {
    /// Tells the job from any other, and from another that has had its id.
    tag: u64,
    /// How many withdrawals the reader has allowed for.
    pub withdrawals: usize,
    /// The entry of the last chunk that it was given, and how many of that entry's it has had. None, at the start.
    pub entry: i64,
    pub taken: usize,
}

impl Cursor {
    pub fn start_of(job: &Job) -> Self {
        let digest = Sha256::digest(Json::string_of(&(&job.queue, &job.id, job.seq, job.created_at)));
        let tag = digest.iter().take(6).fold(0, |bits, byte| bits << 8 | u64::from(*byte));
        Self { tag, withdrawals: 0, entry: 0, taken: 0 }
    }

    /// Stands for the job's outcome, if it has one. It lies beyond any output.
    pub fn end_of(job: &Job) -> Option<Self> {
        Some(Self { entry: job.finished_at?, taken: 1, ..Self::start_of(job) })
    }

    pub fn parse(text: &str) -> Result<Self> {
        let read = || {
            let [tag, withdrawals, entry, taken] = <[&str; 4]>::try_from(Vec::from_iter(text.splitn(4, '-'))).ok()?;
            let tag = u64::from_str_radix(tag, 16).ok()?;
            Some(Self {
                tag,
                withdrawals: withdrawals.parse().ok()?,
                entry: entry.parse().ok()?,
                taken: taken.parse().ok()?,
            })
        };
        read().ok_or_else(|| Error::Range("Invalid cursor: pass the cursor of a part of this job's output".into()))
    }

    /// Whether a reader of this job could have been given it.
    pub fn fits(self, job: &Job) -> bool {
        let entries = &job.details().entries;
        let is_within = if self.taken == 0 { self.entry == 0 } else { self.entry < entries.of(EntryKind::Chunk).next };
        self.tag == Self::start_of(job).tag
            && is_within
            && self.withdrawals as u64 <= entries.of(EntryKind::Withdrawal).next as u64
    }

    /// Allows for new withdrawals. If one takes back a chunk that the reader has had, it goes back to the start and returns true.
    pub fn catch_up(&mut self, withdrawals: &[Withdrawal]) -> bool {
        let new = withdrawals.iter().skip(self.withdrawals);
        let is_spoilt = self.taken > 0 && new.into_iter().any(|withdrawal| withdrawal.first <= self.entry);
        self.withdrawals = withdrawals.len();
        if is_spoilt {
            self.rewind();
        }
        is_spoilt
    }

    pub fn rewind(&mut self) {
        (self.entry, self.taken) = (0, 0);
    }

    /// All of its text but the number `taken`, which is all that differs between the chunks of an entry.
    pub fn prefix(self) -> String {
        format!("{:x}-{}-{}-", self.tag, self.withdrawals, self.entry)
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}{}", self.prefix(), self.taken)
    }
}
