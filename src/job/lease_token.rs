//! The tokens of leases that are taken by hand. Such a lease is stored like a worker's, under a holder and a fencing
//! token. The holder is the hash of a secret, so anyone may see the holder, and only the token proves the lease.

use std::fmt;

use sha2::{Digest, Sha256};
use uuid::Uuid;

use super::{Holder, Job, Seq, State};
use crate::clock::Ms;
use crate::{Error, Result};

/// What the leases of one claim share.
#[derive(Clone, Copy)]
pub struct LeaseSecret {
    random: u128,
    /// How long each renewal extends the lease.
    pub duration: Ms,
}

#[derive(Clone, Copy)]
pub struct LeaseToken {
    pub seq: Seq,
    pub fence: i64,
    pub secret: LeaseSecret,
}

impl LeaseSecret {
    /// The secret comes from the system, because the node's own random numbers are seeded and so predictable.
    pub fn new(duration: Ms) -> Self {
        Self::from_bits(Uuid::new_v4().as_u128(), duration)
    }

    pub fn from_bits(random: u128, duration: Ms) -> Self {
        Self { random, duration }
    }

    pub fn holder(self) -> Holder {
        let hash =
            Sha256::new().chain_update(self.random.to_be_bytes()).chain_update(self.duration.to_be_bytes()).finalize();
        let start = hash.iter().take(12).fold(0, |start, byte| start << 8 | u128::from(*byte));
        Holder::running(arcstr::format!("lease-{start:024x}"))
    }

    pub fn token_for(self, job: &Job) -> LeaseToken {
        LeaseToken { seq: job.seq, fence: job.token, secret: self }
    }
}

impl LeaseToken {
    pub fn parse(text: &str) -> Result<Self> {
        let read = || {
            let [seq, fence, duration, random] = Vec::from_iter(text.splitn(4, '-')).try_into().ok()?;
            let number = |hex| i64::from_str_radix(hex, 16).ok();
            let secret = LeaseSecret { random: u128::from_str_radix(random, 16).ok()?, duration: number(duration)? };
            Some(Self { seq: number(seq)?, fence: number(fence)?, secret })
        };
        read().ok_or_else(|| Error::Range("Invalid token: pass the token of a lease".into()))
    }

    pub fn holds(&self, job: &Job) -> bool {
        job.state == State::Active && self.was_last_to_hold(job)
    }

    /// A completed job keeps its holder, so a caller whose reply was lost can learn that its call took effect.
    pub fn has_completed(&self, job: &Job) -> bool {
        job.state == State::Completed && self.was_last_to_hold(job)
    }

    fn was_last_to_hold(&self, job: &Job) -> bool {
        job.token == self.fence && job.locked_by == Some(self.secret.holder())
    }
}

impl fmt::Display for LeaseToken {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{:x}-{:x}-{:x}-{:032x}", self.seq, self.fence, self.secret.duration, self.secret.random)
    }
}

impl Job {
    /// Whether the run under way has taken longer than the job's `timeout`.
    pub fn has_timed_out(&self, now: Ms) -> bool {
        self.times_out_at().is_some_and(|at| now > at)
    }

    pub fn times_out_at(&self) -> Option<Ms> {
        Some(self.started_at? + self.opts.timeout?.0)
    }
}
