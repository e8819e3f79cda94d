//! What an event log with `details` adds to a job's events: enough to follow the job without reading it.

use serde::Serialize;

use super::event::on_one_line;
use super::{Change, Event, EventType, Job, Json, State, Transition};
use crate::clock::Ms;
use crate::input::Instant;

/// A log without details keeps only what comes before the first such mark in a line, and drops a line that begins with
/// the mark. PostgreSQL does that in `log_events`.
pub(super) const DETAILS_MARK: char = '\u{1f}';
/// A reader gets thousands of events at once, so a larger result is left to be read from the job.
const MAX_RESULT_BYTES: usize = 16 << 10;

/// What an event says beyond the job as the change has left it.
#[derive(Clone, Copy, Debug)]
pub struct Occurrence {
    pub event_type: EventType,
    /// `None` for an add.
    previous_state: Option<State>,
    is_stall: bool,
    is_progress: bool,
}

#[derive(Serialize)]
struct Details<'a> {
    previous_state: Option<State>,
    attempts_made: u32,
    attempts: u32,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    stalled: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    delay_until: Option<Instant>,
    #[serde(skip_serializing_if = "Option::is_none")]
    result: Option<&'a Json>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    progress: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    progress_details: Option<Json>,
}

impl Occurrence {
    pub fn of(transition: &Transition) -> Option<Self> {
        let (before, job) = (transition.before.as_deref(), &transition.job);
        let (previous_state, is_progress) = (before.map(|job| job.state), transition.change == Change::Progress);
        let has_begun_to_wait = job.state == State::WaitingChildren && previous_state != Some(job.state);
        Some(Self {
            event_type: transition.event_type().or((is_progress || has_begun_to_wait).then_some(EventType::Updated))?,
            previous_state,
            is_stall: before.is_some_and(|before| job.details().stalls > before.details().stalls),
            is_progress,
        })
    }

    pub fn of_add(job: &Job) -> Option<Self> {
        let event_type =
            EventType::of_added(job).or((job.state == State::WaitingChildren).then_some(EventType::Updated))?;
        Some(Self { event_type, previous_state: None, is_stall: false, is_progress: false })
    }

    pub const CLAIM: Self = Self {
        event_type: EventType::Leased,
        previous_state: Some(State::Waiting),
        is_stall: false,
        is_progress: false,
    };

    pub fn needs_details(self) -> bool {
        self.event_type == EventType::Updated
    }

    pub fn write_line(self, out: &mut String, job: &Job, now: Ms, has_details: bool) {
        out.extend(self.needs_details().then_some(DETAILS_MARK));
        Event::write_line(out, self.event_type, job, now);
        // Two stores write a claim's line themselves, so no store gives a claim details.
        if has_details && self.event_type != EventType::Leased {
            out.push(DETAILS_MARK);
            out.push_str(&on_one_line(&Json::string_of(&self.details_of(job))));
        }
    }

    fn details_of(self, job: &Job) -> Details<'_> {
        let (details, progress) = (job.details(), job.progress().filter(|_| self.is_progress));
        let is_failure = matches!(self.event_type, EventType::Retried | EventType::Archived | EventType::Canceled);
        let result = job.result.as_ref().filter(|_| self.event_type == EventType::Completed);
        Details {
            previous_state: self.previous_state,
            attempts_made: details.attempts_made,
            attempts: job.opts.attempts.map_or(1, |attempts| attempts.0),
            stalled: self.is_stall,
            delay_until: details.delay_until.filter(|_| job.state == State::Delayed).map(Instant),
            result: result.filter(|result| result.as_str().len() <= MAX_RESULT_BYTES),
            error: details.failure.as_ref().filter(|_| is_failure).map(|failure| &*failure.reason),
            progress: progress.map(|progress| progress.percent),
            progress_details: progress.and_then(|progress| progress.details_as_json()),
        }
    }
}
