//! The [`Runner`] for JavaScript handlers. It turns a worker's events into mailbox messages.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use parking_lot::Mutex;

use super::mailbox::Mailbox;
use super::wire::{self, Handle, Kind, Out, put};
use crate::clock::Ms;
use crate::error::ForJavaScript;
use crate::job::{Change, EventType, Job, JobOptions, Text, Transition};
use crate::worker::{RunId, Runner, WorkerEvent};

/// These events carry a whole job, so they are sent only while JavaScript has a listener for them. An event's index
/// here is its bit in [`ListenedEvents`].
const EVENTS_WITH_JOB: [&str; 5] = ["progress", "completed", "failed", "cancelled", "attemptFailed"];

/// A journal with more entries than this is not sent with its job, and the handler fetches it on demand. That way a
/// job's thousandth attempt costs no more than its first.
const MOST_JOURNAL_ENTRIES_SENT: i64 = 16;

/// The most step answers in one message. Each answer may hold a result of the maximum payload size, and the message
/// must fit in a V8 string.
const MOST_ANSWERS_AT_ONCE: usize = 16;

#[derive(Clone, Default)]
pub struct ListenedEvents(Arc<AtomicU32>);

impl ListenedEvents {
    pub fn set(&self, events: &[String]) {
        self.0.store(events.iter().map(|name| bit(name)).fold(0, |all, one| all | one), Relaxed);
    }
}

fn bit(event: &str) -> u32 {
    EVENTS_WITH_JOB.iter().position(|name| *name == event).map_or(0, |nth| 1 << nth)
}

pub struct JsRunner {
    pub mailbox: Arc<Mailbox>,
    pub handle: Handle,
    pub interest: ListenedEvents,
    /// The shared fields that were last sent to JavaScript.
    pub kind: Mutex<Option<JobKind>>,
}

/// The fields that consecutive plain jobs usually share. They are sent only when they change, and are left out of each
/// job's own message.
pub struct JobKind {
    name: Text,
    opts: Arc<JobOptions>,
    lease: Ms,
    /// The base time. A job's message gives its times as offsets from this.
    epoch: Ms,
}

impl JobKind {
    fn of(job: &Job) -> Self {
        Self { name: job.name.clone(), opts: job.opts.clone(), lease: lease_of(job), epoch: job.created_at }
    }

    fn covers(&self, job: &Job) -> bool {
        let has_options = Arc::ptr_eq(&job.opts, &self.opts) || job.opts.text == self.opts.text;
        has_options && job.name == self.name && lease_of(job) == self.lease && job.is_plain()
    }
}

fn lease_of(job: &Job) -> Ms {
    job.lock_until.unwrap_or_default() - job.started_at.unwrap_or_default()
}

impl JsRunner {
    fn notify(&self, name: &str, value: impl FnOnce(&mut Out)) {
        self.mailbox.post(|out| wire::notice(out, self.handle, name, value));
    }

    fn run(&self, run: RunId, jobs: &[Arc<Job>]) {
        let mut kind = self.kind.lock();
        let is_new_kind = |job: &&Arc<Job>| job.is_plain() && !kind.as_ref().is_some_and(|kind| kind.covers(job));
        if let Some(job) = jobs.first().filter(is_new_kind) {
            let JobKind { name, opts, lease, epoch } = kind.insert(JobKind::of(job));
            self.notify("kind", |out| put(out, &(name, opts.text.as_str(), lease, epoch)));
        }
        let row = |out: &mut Out, job: &Job| match kind.as_ref().filter(|kind| kind.covers(job)) {
            Some(kind) => wire::slim_row(out, job, kind.epoch),
            None if job.journal_len() > MOST_JOURNAL_ENTRIES_SENT => wire::row_without_journal(out, job),
            None => wire::row(out, job),
        };
        let Some((last, others)) = jobs.split_last() else { return };
        for job in others {
            self.mailbox.post(|out| wire::message(out, Kind::Member, self.handle, |out| row(out, job)));
        }
        self.mailbox.post(|out| {
            wire::message(out, Kind::Run, self.handle, |out| {
                put(out, &run);
                out.extend(if jobs.iter().any(|job| job.opts.timeout.is_some()) { b",1," } else { b",0," });
                row(out, last);
            });
        });
    }

    fn changed(&self, transition @ Transition { job, change, .. }: &Transition) {
        if transition.was(|before| before.details().attempts_made < job.details().attempts_made) {
            // The event decides this, not the state: a job with steps to undo is unfinished after its last attempt, but
            // it will not be retried.
            let will_retry = transition.event_type() == Some(EventType::Retried);
            if self.interest.0.load(Relaxed) & bit("attemptFailed") != 0 {
                self.notify(if will_retry { "attemptFailed" } else { "lastAttemptFailed" }, |out| wire::row(out, job));
            }
        }
        let name = match change {
            Change::Progress => "progress",
            Change::Lifecycle(EventType::Completed) => "completed",
            Change::Lifecycle(EventType::Archived) if job.is_cancelled() => "cancelled",
            Change::Lifecycle(EventType::Archived) => "failed",
            _ => return,
        };
        self.notify_if_heard(name, job);
    }

    fn notify_if_heard(&self, name: &str, job: &Job) {
        if self.interest.0.load(Relaxed) & bit(name) != 0 {
            self.notify(name, |out| wire::row(out, job));
        }
    }
}

impl Runner for JsRunner {
    fn send(&self, event: WorkerEvent) {
        match event {
            WorkerEvent::Run { run, jobs } => self.run(run, jobs),
            WorkerEvent::Abort { run, reason } => self.notify("abort", |out| put(out, &(run, reason))),
            WorkerEvent::Changed(transition) => self.changed(transition),
            WorkerEvent::FailureSettled(seq) => self.notify("settled", |out| put(out, &seq)),
            WorkerEvent::Answers(lease, answers) => {
                for answers in answers.chunks(MOST_ANSWERS_AT_ONCE) {
                    self.notify("answers", |out| put(out, &(lease.seq, lease.token, answers)));
                }
            }
            WorkerEvent::Stalled(id) => self.notify("stalled", |out| put(out, id)),
            WorkerEvent::Drained => self.notify("drained", |out| put(out, &())),
            WorkerEvent::Error(error) => self.notify("error", |out| put(out, &ForJavaScript::of(error))),
        }
    }

    fn probe(&self) {
        self.mailbox.probe();
    }

    fn blocked_for(&self) -> Ms {
        self.mailbox.blocked_for()
    }
}
