//! Where a row sits in the one ordered index that every store keeps: `(queue, lane, tier, place)`.
//!
//! A claim reads the front of one lane, so no number of delayed, finished or paused jobs slows it.
//! And a plain job has a single entry at a time, where an index per question would give it several.

use crate::job::{Job, Position, Presence, State};

/// The numbers are stored, and the SQL schemas and functions spell them out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lane {
    Ready = 0,
    Grouped = 1,
    /// Waiting under a paused name, which a store sees to, or in a paused group, which claims do.
    Parked = 2,
    Active = 3,
    WaitingChildren = 4,
    Delayed = 5,
    Completed = 6,
    Failed = 7,
    Kept = 8,
    Tombstone = 9,
}

use Lane::*;

impl Lane {
    pub const ALL: [Self; 10] =
        [Ready, Grouped, Parked, Active, WaitingChildren, Delayed, Completed, Failed, Kept, Tombstone];

    /// The lanes that hold the visible jobs of a state. They are neighbours.
    pub fn of(state: State) -> &'static [Self] {
        match state {
            State::Waiting => &[Ready, Grouped, Parked],
            State::Active => &[Active],
            State::WaitingChildren => &[WaitingChildren],
            State::Delayed => &[Delayed],
            State::Completed => &[Completed],
            State::Failed => &[Failed],
        }
    }

    pub fn meaning(self, has_result: bool) -> (State, Presence) {
        let outcome = if has_result { State::Completed } else { State::Failed };
        match self {
            Ready | Grouped | Parked => (State::Waiting, Presence::Visible),
            Active => (State::Active, Presence::Visible),
            WaitingChildren => (State::WaitingChildren, Presence::Visible),
            Delayed => (State::Delayed, Presence::Visible),
            Completed | Failed => (outcome, Presence::Visible),
            Kept => (outcome, Presence::Kept),
            Tombstone => (outcome, Presence::Tombstone),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Placement {
    pub lane: Lane,
    /// The priority of a waiting job, 0 for any other.
    pub tier: i64,
    /// The job's position, negated for a waiting `lifo` job so that it sorts to the front.
    pub place: i64,
}

impl Placement {
    pub fn of(job: &Job) -> Self {
        let lane = match (job.presence, job.state) {
            (Presence::Kept, _) => Kept,
            (Presence::Tombstone, _) => Tombstone,
            (_, State::Waiting) if job.details().is_parked => Parked,
            (_, State::Waiting) if job.group().is_some() => Grouped,
            (_, state) => Lane::of(state)[0],
        };
        Self::within(lane, job.position, job.opts.priority(), job.opts.is_lifo())
    }

    pub fn within(lane: Lane, Position(position): Position, priority: u32, is_lifo: bool) -> Self {
        match lane {
            Ready | Grouped | Parked => {
                Self { lane, tier: priority.into(), place: if is_lifo { -position } else { position } }
            }
            _ => Self { lane, tier: 0, place: position },
        }
    }

    /// A waiting row whose claim order is not its listing order. It needs a second index entry.
    pub fn is_reordered(&self) -> bool {
        self.lane <= Parked && (self.lane != Ready || self.tier != 0 || self.place < 0)
    }
}
