//! `job.throttle`: a rate limit that is shared by name.
//!
//! A job *passes* only while it is running, and only if the window has room at that moment, so the limit holds however
//! late jobs are woken. A job that cannot pass takes a numbered place in the throttle's line, and is suspended. As room
//! comes, upkeep *invites* the jobs at the front, which wakes them to ask again. An invitation holds its room for a
//! while, so that no more jobs are woken than can pass.

use serde::{Deserialize, Serialize};

use super::claim::Window;
use super::lineage::next_version;
use super::settings::Limiter;
use super::{EntryKind, Job, Seq, Text};
use crate::clock::Ms;
use crate::input::{Interval, Positive, Whole, from_json};
use crate::{Error, Result};

/// An invitation holds its room for the limit's duration, but at least for this long, since waking a job takes time.
const SHORTEST_HOLD: Ms = 1_000;
/// Nothing tells the line that a job in it has been cancelled, so a job with a high cost is looked at this often. Cheaper
/// jobs behind it might otherwise wait for room that it no longer needs.
const CHECK_COSTLY_EVERY: Ms = 5_000;

/// The options of `job.throttle`. The field names are stored.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with a max and a duration")]
pub struct Demand {
    max: Positive,
    duration: Interval,
    cost: Option<Whole<0, { i32::MAX as u32 }>>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Invitation {
    /// The place that the job had, and returns to if it comes too late for its room.
    pub place: i64,
    /// When room was set aside for the job, if any was.
    at: Option<Ms>,
}

/// A running job's request to pass.
#[derive(Clone, Debug)]
pub struct Ask {
    pub name: Text,
    pub demand: Demand,
    pub invitation: Option<Invitation>,
}

/// A job in a throttle's line. The field names are stored.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Waiter {
    pub seq: Seq,
    /// The number of the step record with which the job asked.
    pub record: i64,
    epoch: u32,
    pub demand: Demand,
}

/// The field names are stored.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Throttle {
    passed: Window,
    invited: Window,
    last_place: i64,
}

impl Demand {
    pub(super) fn parse(text: &str) -> Result<Self> {
        let demand: Self = from_json(text)?;
        match demand.cost() {
            cost if cost > demand.max.0 => Err(Error::Range(format!(
                "Invalid cost: {cost} is more than the throttle's max of {}, so the job could never pass",
                demand.max.0
            ))),
            _ => Ok(demand),
        }
    }

    fn cost(self) -> u32 {
        self.cost.map_or(1, |cost| cost.0)
    }

    fn limit(self) -> Limiter {
        Limiter { max: self.max, duration: self.duration }
    }

    fn hold(self) -> Limiter {
        Limiter { max: self.max, duration: Interval(self.duration.0.max(SHORTEST_HOLD)) }
    }
}

impl Invitation {
    /// For a job that is unlikely to come soon. If it comes, it passes or takes its old place again.
    pub fn without_room(place: i64) -> Self {
        Self { place, at: None }
    }
}

impl Job {
    /// Whether the job is suspended on something other than a throttle, as it is once its throttle has lost a race.
    pub fn is_suspended_on_other_waits(&self) -> bool {
        self.details().workflow.suspension.as_ref().is_some_and(|suspension| !suspension.is_at_throttle)
    }
}

impl Waiter {
    pub fn new(job: &Job, record: i64, demand: Demand) -> Self {
        Self { seq: job.seq, record, epoch: job.epoch(), demand }
    }

    /// A job that has ended, begun another attempt or started over asks anew, if it asks at all.
    pub fn is_still_waiting(self, job: &Job) -> bool {
        let has_record = self.record >= job.details().entries.of(EntryKind::Step).first;
        !job.state.is_finished() && !job.is_cancelled() && !job.is_undoing() && job.epoch() == self.epoch && has_record
    }
}

impl Throttle {
    /// Lets the job pass if it may. A job with no invitation must leave room for the invited, and may not pass the line.
    pub fn try_pass(&mut self, Ask { demand, invitation, .. }: &Ask, has_line: bool, now: Ms) -> bool {
        let has_room = match invitation {
            Some(invitation) => {
                invitation.at.inspect(|at| self.invited.withdraw(demand.cost(), *at, now));
                self.passed.room(demand.limit(), now).starts >= demand.cost() as usize
            }
            None => !has_line && self.room_at(*demand, now) <= now,
        };
        if has_room {
            self.passed.record(demand.limit(), demand.cost() as usize, now);
        }
        has_room
    }

    /// Places keep up with the clock, so they stay in order even after the throttle's record has expired.
    pub fn next_place(&mut self, now: Ms) -> i64 {
        self.last_place = next_version(self.last_place, now);
        self.last_place
    }

    pub fn try_invite(&mut self, demand: Demand, place: i64, now: Ms) -> Option<Invitation> {
        (self.room_at(demand, now) <= now).then(|| {
            self.invited.record(demand.hold(), demand.cost() as usize, now);
            Invitation { place, at: Some(now) }
        })
    }

    /// When to look again at a line that starts with this demand. Room comes sooner than the invitations run out if
    /// their jobs pass at once.
    pub fn next_look(&self, front: Demand, now: Ms) -> Ms {
        let longest = if front.cost() > 1 { front.duration.0.min(CHECK_COSTLY_EVERY) } else { front.duration.0 };
        self.room_at(front, now).min(now + longest + 1)
    }

    fn room_at(&self, demand: Demand, now: Ms) -> Ms {
        let held = self.invited.counted(demand.hold().duration.0, now);
        let mut counted = Vec::from_iter(self.passed.counted(demand.duration.0, now).chain(held));
        counted.sort_unstable();
        let mut needed = u64::from(demand.cost());
        let in_the_way = counted.iter().rev().find(|(_, cost)| {
            needed += u64::from(*cost);
            needed > u64::from(demand.max.0)
        });
        in_the_way.map_or(now, |(until, _)| *until)
    }

    pub fn expires_at(&self, now: Ms) -> Ms {
        self.passed.expires_at().max(self.invited.expires_at()).max(now + SHORTEST_HOLD)
    }
}
