//! Schedules. A schedule is a stored record that owns one *pending run*, a delayed job for its next tick. At each tick
//! the schedule starts that job, and creates the pending run for the following tick.

mod cron;
mod recurrence;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use self::recurrence::Recurrence;
use super::details::is_default;
use super::{
    Edit, EngineEdit, Job, JobOptions, Json, Moment, NewJob, Repeat, State, Text, Tick, UserEdit, fingerprint,
};
use crate::clock::Ms;
use crate::input::{Instant, check_name};
use crate::{Error, Result};

/// A schedule as it is stored. The field names are part of the storage format.
#[derive(Serialize, Deserialize)]
struct Stored {
    name: Text,
    data: Json,
    opts: Json,
    progress: ScheduleState,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct ScheduleState {
    /// The tick that the pending run is for. `None` once the schedule has no ticks left.
    next: Option<Ms>,
    /// The id of the newest run. As long as there is a next tick, the newest run is the pending run.
    newest: Option<Text>,
    /// The id of the last run that the schedule started. Ticks are skipped until that run has ended.
    previous: Option<Text>,
    runs: u32,
    /// The last tick, if it was handled before its time had come. That happens when a schedule is registered again
    /// after its pending run has gone.
    skipped: Option<Ms>,
    #[serde(default, skip_serializing_if = "is_default")]
    is_paused: bool,
    /// Fields that a later release has written. They are written back unchanged.
    #[serde(flatten)]
    unknown: serde_json::Map<String, serde_json::Value>,
}

pub struct Schedule {
    pub key: Text,
    template: NewJob,
    repeat: Repeat,
    recurrence: Recurrence,
    state: ScheduleState,
}

/// What a tick does to jobs: an edit to the pending run, and the new pending run to add.
#[derive(Default)]
pub struct Step {
    pub edit_pending: Option<Edit>,
    pub add: Option<Job>,
}

impl Schedule {
    /// Makes a schedule from the `repeat` option of `template`, and validates that option. The schedule has no run
    /// until [`begin`](Self::begin) is called.
    pub fn define(template: NewJob) -> Result<Self> {
        let opts = &template.opts;
        let repeat =
            opts.repeat.as_deref().cloned().ok_or_else(|| Error::Type("Invalid repeat: it is missing".into()))?;
        if opts.job_id.is_some() || opts.deduplication.is_some() {
            let fault = "it cannot be combined with jobId or deduplication; repeat.key is what identifies a schedule";
            return Err(Error::Type(format!("Invalid repeat: {fault}")));
        }
        if let (Some(start), Some(end)) = (repeat.start_date, repeat.end_date)
            && end.0 <= start.0
        {
            return Err(Error::Range(format!("endDate ({}) must be after startDate ({})", end.iso(), start.iso())));
        }
        if opts.start_at.is_some() {
            return Err(Error::Type("Invalid repeat: it cannot be combined with startAt; give a startDate".into()));
        }
        if repeat.limit.is_some() && repeat.times.is_some() {
            return Err(Error::Type("Invalid repeat: give a limit or times, not both".into()));
        }
        if let Some(prefix) = &repeat.id_prefix {
            check_name("id of a run", &format!("{}{}", prefix.0, "9".repeat(15)))?;
        }
        let key = Self::key_of(&template).unwrap_or(&template.name).clone();
        Ok(Self { key, recurrence: Recurrence::of(&repeat)?, repeat, template, state: ScheduleState::default() })
    }

    /// The key of the schedule that `template` defines, or `None` if the job has no `repeat` option.
    pub fn key_of(template: &NewJob) -> Option<&Text> {
        Some(template.opts.repeat.as_ref()?.key.as_ref().map_or(&template.name, |key| &key.0))
    }

    pub fn decode(queue: &Text, text: &str) -> Result<Self> {
        let Stored { name, data, opts, progress } = serde_json::from_str(text)
            .map_err(|error| Error::Store(format!("A stored schedule is damaged: {error}")))?;
        let template = NewJob { queue: queue.clone(), name, data, opts: JobOptions::parse_stored(opts.as_str())? };
        Ok(Self { state: progress, ..Self::define(template)? })
    }

    pub fn encode(&self) -> Json {
        let NewJob { name, data, opts, .. } = self.template.clone();
        Json::of(&Stored { name, data, opts: opts.text.clone(), progress: self.state.clone() })
    }

    pub fn queue(&self) -> &Text {
        &self.template.queue
    }

    /// The job that each run is made from.
    pub fn template(&self) -> &NewJob {
        &self.template
    }

    /// A job like the schedule's next run, which is not to be added.
    pub fn sample_run(&self, at: Moment) -> Job {
        Job { id: Text::new(), state: State::Delayed, ..self.template.clone().into_job(at) }
    }

    pub fn next_tick(&self) -> Option<Ms> {
        self.state.next
    }

    /// When the queue's upkeep must next tick this schedule.
    pub fn due_at(&self) -> Option<Ms> {
        self.state.next.filter(|_| !self.state.is_paused)
    }

    pub fn pause(&mut self) {
        self.state.is_paused = true;
    }

    /// Ends a pause, and returns the edit that moves the pending run past the ticks that the pause has missed.
    pub fn resume(&mut self, pending: Option<&Job>, now: Ms) -> Option<Edit> {
        let was_paused = std::mem::take(&mut self.state.is_paused);
        // If the pending run has been started or removed, the ordinary tick accounts for it and adds the next run.
        let missed =
            self.state.next.filter(|tick| was_paused && *tick < now && pending.is_some_and(Job::awaits_tick))?;
        Some(self.skip_to(self.recurrence.after(missed, now)))
    }

    /// Makes `next` the pending run's tick, and returns the edit for that run.
    fn skip_to(&mut self, next: Option<Ms>) -> Edit {
        self.state.next = next.filter(|next| self.allows(*next));
        self.state.next.map_or(UserEdit::Remove.into(), |tick| EngineEdit::Reschedule(tick).into())
    }

    fn may_overlap(&self) -> bool {
        self.repeat.overlap == Some(true)
    }

    pub fn newest_id(&self) -> Option<&Text> {
        self.state.newest.as_ref()
    }

    pub fn previous_id(&self) -> Option<&Text> {
        self.state.previous.as_ref()
    }

    /// Whether registering `self` replaces `stored`, which has the same key.
    pub fn replaces(&self, stored: &Self) -> Result<bool> {
        let (new, old) = (&self.template, &stored.template);
        let same_data =
            fingerprint::fingerprint("", new.data.as_str()) == fingerprint::fingerprint("", old.data.as_str());
        if !same_data && self.repeat.key.is_none() {
            return Err(Error::Conflict(format!(
                "A schedule named {:?} already exists with different data; give each its own repeat.key, or set \
                 repeat.key to that name to replace it",
                self.key
            )));
        }
        let meaning = |job: &NewJob| JobOptions { text: Json::null(), meta: None, ..JobOptions::clone(&job.opts) };
        Ok(!same_data || new.name != old.name || meaning(new) != meaning(old))
    }

    /// Refuses a different timing for a name that the caller may have registered already. The caller could mean either a
    /// second schedule or a replacement, and must say which with `repeat.key`.
    pub fn refuse_second_timing(&self, stored: &Self) -> Result<()> {
        let (new, old) = (&self.repeat, &stored.repeat);
        if (&new.cron, new.every, &new.tz) == (&old.cron, old.every, &old.tz) {
            return Ok(());
        }
        Err(Error::Conflict(format!(
            "A schedule named {:?} is already registered, with another timing; give each its own repeat.key, or set \
             repeat.key to that name to replace it",
            self.key
        )))
    }

    /// Continues with the ticks of `stored`, the schedule that this one replaces. Returns false, and leaves this
    /// schedule in its initial state, if the timing differs or if a new `limit` or `endDate` leaves no next tick.
    pub fn continue_from(&mut self, stored: &Self) -> bool {
        let timing = |it: &Repeat| (it.cron.clone(), it.every, it.tz.clone(), it.start_date);
        self.state = stored.state.clone();
        if self.later_runs() != stored.later_runs() {
            self.state.runs = self.state.runs.min(1);
        }
        // With the same bounds, even a schedule that has no ticks left is continued. Otherwise a handler that registers
        // its own schedule with new data would restart the count, and never reach the limit.
        let has_same_bounds =
            (self.later_runs(), self.repeat.end_date) == (stored.later_runs(), stored.repeat.end_date);
        let goes_on = timing(&self.repeat) == timing(&stored.repeat)
            && (has_same_bounds || self.state.next.is_some_and(|it| self.allows(it)));
        if !goes_on {
            self.state = ScheduleState { is_paused: stored.state.is_paused, ..ScheduleState::default() };
        }
        goes_on
    }

    /// Creates the newest run again from the new template. The new job takes the place of `replaced`, which has not
    /// started.
    pub fn remake_run(&mut self, replaced: &Job, at: Moment) -> Option<Job> {
        // After a schedule's last tick there is no next one, but that tick's run may still be waiting.
        let tick = self.state.next.or(replaced.details().tick.as_ref().map(|tick| tick.at))?;
        let mut job = self.new_run(tick, at);
        match replaced.details().delay_until {
            _ if replaced.awaits_tick() => {}
            Some(until) => job.delay(until, at),
            None => _ = job.enqueue(at),
        }
        Some(job)
    }

    /// Creates the first run. `running` is the id of an unfinished run of the schedule that this one replaces, if any.
    pub fn begin(&mut self, running: Option<Text>, at: Moment) -> Result<Job> {
        let earliest = at.now + self.template.opts.delay.map_or(0, |delay| delay.0);
        let start = self.repeat.start_date.map_or(earliest, |start| start.0);
        let first = match &self.recurrence {
            Recurrence::Every(_) => Some(start.max(earliest)),
            cron => cron.after(0, (start - 1).max(earliest)),
        };
        self.state.next = first.filter(|first| self.allows(*first));
        let Some(first) = self.state.next else {
            let fault =
                if first.is_some() { "its endDate comes before its first run" } else { "its pattern never fires" };
            return Err(Error::Range(format!("Invalid repeat: {fault}")));
        };
        let mut job = self.new_run(first, at);
        if first <= at.now && (running.is_none() || self.may_overlap()) && !self.state.is_paused {
            job.enqueue(at);
        }
        self.state.previous = running;
        Ok(job)
    }

    /// Goes on where another system's schedule has left off. Returns the pending run, if any runs are left.
    pub fn resume_at(&mut self, runs: u32, tick: Ms, at: Moment) -> Option<Job> {
        self.state.runs = runs;
        self.state.next = Some(tick).filter(|tick| self.allows(*tick));
        Some(self.new_run(self.state.next?, at))
    }

    /// For an interval, `moment` must itself be a tick.
    pub fn tick_after(&self, moment: Ms) -> Option<Ms> {
        self.recurrence.after(moment, moment)
    }

    /// Handles the tick that is due, and moves on to the first tick that is still in the future.
    pub fn tick(&mut self, pending: Option<&Job>, previous: Option<&Job>, at: Moment) -> Step {
        let Some(tick) = self.state.next else { return Step::default() };
        let next = self.recurrence.after(tick, tick.max(at.now));
        self.state.skipped = Some(tick).filter(|tick| *tick > at.now);
        let is_waiting = pending.is_some_and(Job::awaits_tick);
        // Even with `overlap`, a run that has yet to start holds the next one back, so that runs do not pile up.
        let is_in_the_way = |job: &Job| !(job.state.is_finished() || self.may_overlap() && job.started_at.is_some());
        let previous_is_running = previous.is_some_and(is_in_the_way);
        if is_waiting && previous_is_running {
            return Step { edit_pending: Some(self.skip_to(next)), add: None };
        }
        // If the pending run was cancelled or removed, its tick is skipped. If the pending run was promoted, it counts
        // as this tick's run.
        if pending.is_some_and(|job| !job.is_cancelled()) || (pending.is_none() && self.state.runs == 0) {
            self.state.runs += 1;
        }
        if !previous_is_running {
            self.state.previous = self.state.newest.clone();
        }
        self.state.next = next.filter(|next| self.allows(*next));
        Step {
            edit_pending: is_waiting.then_some(EngineEdit::Tick.into()),
            add: self.state.next.map(|next| self.new_run(next, at)),
        }
    }

    /// Creates the pending run again, for the same tick, if an earlier tick has already been skipped ahead of its time.
    /// Otherwise a program that drains the queue and registers the schedule at each start would push the schedule one
    /// tick further out every time.
    pub fn restore_pending(&mut self, at: Moment) -> Option<Job> {
        let tick = self.state.next.filter(|_| self.state.skipped > Some(at.now))?;
        Some(self.new_run(tick, at))
    }

    /// A completed placeholder job to return to the caller when the newest run has been removed and the schedule
    /// creates no more runs. The placeholder is not stored.
    pub fn spent_run(&self, at: Moment) -> Arc<Job> {
        let job = self.template.clone().into_job(at);
        let id = self.state.newest.clone().unwrap_or(job.id.clone());
        Arc::new(Job { id, state: State::Completed, result: Some(Json::null()), ..job })
    }

    fn allows(&self, tick: Ms) -> bool {
        self.repeat.end_date.is_none_or(|end| tick <= end.0)
            && self.later_runs().is_none_or(|limit| self.state.runs <= limit)
    }

    /// How many runs may follow the first.
    fn later_runs(&self) -> Option<u32> {
        self.repeat.limit.map(|limit| limit.0).or(self.repeat.times.map(|times| times.0 - 1))
    }

    fn new_run(&mut self, tick: Ms, at: Moment) -> Job {
        let mut job = Job { state: State::Delayed, ..self.template.clone().into_job(at) };
        if let Some(prefix) = &self.repeat.id_prefix {
            job.id = arcstr::format!("{}{tick}", prefix.0);
            // The option makes the store check that the id is free. The options were valid, so they stay valid.
            job.opts = job.opts.with("jobId", job.id.as_str().into()).unwrap_or(job.opts);
        }
        job.details_mut().tick = Some(Tick { schedule: self.key.clone(), at: tick, pending: true });
        job.await_tick(tick);
        self.state.newest = Some(job.id.clone());
        job
    }

    /// A one-off run of the schedule's job, which does not affect the ticks.
    pub fn extra_run(&self) -> Result<NewJob> {
        Ok(NewJob { opts: self.template.opts.without(&["repeat", "delay"])?, ..self.template.clone() })
    }

    pub fn view(&self, pending: Option<&Job>, now: Ms) -> ScheduleData {
        // If the pending run was cancelled or removed, its tick will be skipped, and if it was promoted, its tick is
        // used up. In both cases the next run is at the following tick.
        let next = match self.state.next {
            Some(tick) if pending.is_none_or(|job| job.is_cancelled() || (tick > now && !job.awaits_tick())) => {
                self.recurrence.after(tick, tick).filter(|next| self.allows(*next))
            }
            next => next,
        };
        ScheduleData {
            key: self.key.to_string(),
            name: self.template.name.to_string(),
            queue_name: self.template.queue.to_string(),
            data: self.template.data.clone(),
            opts: self.template.opts.text.clone(),
            cron: self.repeat.cron.clone(),
            every: self.repeat.every.map(|every| every.0),
            tz: self.repeat.tz.clone().unwrap_or_else(|| "UTC".into()),
            limit: self.repeat.limit.map(|limit| limit.0),
            start_date: self.repeat.start_date,
            end_date: self.repeat.end_date,
            runs: self.state.runs,
            paused: self.state.is_paused,
            next_run_at: next.filter(|_| !self.state.is_paused).map(Instant),
        }
    }
}

#[derive(Serialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct ScheduleData {
    pub key: String,
    name: String,
    queue_name: String,
    #[schema(value_type = Value)]
    pub data: Json,
    #[schema(value_type = Object)]
    opts: Json,
    cron: Option<String>,
    /// The interval between runs, in milliseconds.
    every: Option<i64>,
    tz: String,
    limit: Option<u32>,
    #[schema(value_type = Option<String>, format = DateTime)]
    start_date: Option<Instant>,
    #[schema(value_type = Option<String>, format = DateTime)]
    end_date: Option<Instant>,
    pub runs: u32,
    paused: bool,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub next_run_at: Option<Instant>,
}

impl Job {
    pub fn awaits_tick(&self) -> bool {
        self.details().tick.as_ref().is_some_and(|tick| tick.pending)
    }

    pub(super) fn await_tick(&mut self, at: Ms) {
        let expires_at = self.opts.expires_in.map(|expires_in| at + expires_in.0);
        let details = self.details_mut();
        (details.delay_until, details.expires_at) = (Some(at), expires_at);
        if let Some(tick) = &mut details.tick {
            tick.at = at;
        }
    }

    pub(super) fn stop_awaiting_tick(&mut self) {
        if self.awaits_tick()
            && let Some(tick) = &mut self.details_mut().tick
        {
            tick.pending = false;
        }
    }
}
