//! A worker's events, as messages for the JavaScript that runs its handlers.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use parking_lot::Mutex;

use super::mailbox::Mailbox;
use super::wire::{self, Handle, Kind, Out, Thrown, put};
use crate::clock::Ms;
use crate::job::view::Story;
use crate::job::{Change, EventType, Job, Json, Text, Transition};
use crate::worker::{RunId, Runner, WorkerEvent};

/// The events that carry a whole job, and so are sent only when they have a listener. Each has one bit.
const COSTLY: [&str; 4] = ["progress", "completed", "failed", "cancelled"];

#[derive(Clone, Default)]
pub struct Interest(Arc<AtomicU32>);

impl Interest {
    pub fn set(&self, events: &[String]) {
        self.0.store(events.iter().map(|name| bit(name)).fold(0, |all, one| all | one), Relaxed);
    }
}

fn bit(event: &str) -> u32 {
    COSTLY.iter().position(|name| *name == event).map_or(0, |nth| 1 << nth)
}

pub struct JsRunner {
    pub mailbox: Arc<Mailbox>,
    pub handle: Handle,
    pub interest: Interest,
    /// The name and options that JavaScript was last told of.
    pub kind: Mutex<Option<(Text, Json)>>,
}

impl JsRunner {
    fn notify(&self, name: &str, value: impl FnOnce(&mut Out)) {
        self.mailbox.post(|out| wire::notice(out, self.handle, name, value));
    }

    /// Plain jobs mostly share their name and options, so those are sent only when they change.
    fn run(&self, run: RunId, jobs: &[Arc<Job>]) {
        let is_kind = |job: &Job, (name, opts): &(Text, Json)| job.name == *name && job.opts.text == *opts;
        let mut kind = self.kind.lock();
        if let Some(job) =
            jobs.first().filter(|job| !Story::is_needed(job) && !kind.as_ref().is_some_and(|kind| is_kind(job, kind)))
        {
            *kind = Some((job.name.clone(), job.opts.text.clone()));
            self.notify("kind", |out| put(out, &(&job.name, job.opts.text.as_str())));
        }
        self.mailbox.post(|out| {
            wire::message(out, Kind::Run, self.handle, |out| {
                put(out, &run);
                out.extend(if jobs.iter().any(|job| job.opts.timeout.is_some()) { b",1," } else { b",0," });
                wire::list(out, jobs, |out, job| match &*kind {
                    Some(kind) if is_kind(job, kind) && !Story::is_needed(job) => wire::slim_row(out, job),
                    _ => wire::row(out, job),
                });
            });
        });
    }

    fn changed(&self, Transition { job, change, .. }: &Transition) {
        let name = match change {
            Change::Progress => "progress",
            Change::Lifecycle(EventType::Completed) => "completed",
            Change::Lifecycle(EventType::Archived) if job.is_cancelled() => "cancelled",
            Change::Lifecycle(EventType::Archived) => "failed",
            _ => return,
        };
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
            WorkerEvent::Stalled(id) => self.notify("stalled", |out| put(out, id)),
            WorkerEvent::Drained => self.notify("drained", |out| put(out, &())),
            WorkerEvent::Error(error) => self.notify("error", |out| put(out, &Thrown::of(error))),
        }
    }

    fn probe(&self) {
        self.mailbox.probe();
    }

    fn blocked_for(&self) -> Ms {
        self.mailbox.blocked_for()
    }
}
