//! A worker claims jobs, renews their leases, enforces their timeouts and stores their results. It does not call
//! handlers itself, but asks a [`Runner`] to do so.

mod idle;
mod kept;
mod leases;
mod listener;
mod names;
mod options;
mod record;
mod reserve;
mod round;
mod runner;
mod settle;
mod shutdown;
mod slots;
mod start;
mod steps;
mod timers;
mod upkeep;

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};

use futures::FutureExt;
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tokio_util::sync::CancellationToken;

pub use self::options::{Concurrency, WorkerOptions};
pub use self::runner::{AbortReason, HandlerResult, RunId, Runner, WorkerEvent};
pub use self::shutdown::DEFAULT_CLOSE_TIMEOUT;

use self::idle::Tally;
use self::kept::KeptRuns;
use self::leases::Leases;
use self::reserve::Reserve;
use self::slots::Slots;
use self::start::Linger;
use self::steps::Replays;
use crate::clock::Ms;
use crate::engine::Engine;
use crate::input::{Name, check_name};
use crate::job::claim::Policy;
use crate::job::{Edit, Job, Text, Thrown, WorkerEdit, check_payload};
use crate::store::{Lease, Names};
use crate::task::catch_panic;
use crate::{Error, Few, Result};

/// A worker reports failed store calls at most this often, so that one outage does not flood the `error` listeners.
const REPORT_EVERY: Ms = 30_000;

/// A hash map with a fixed seed. It iterates in the same order in every process, so that a simulation run can be
/// repeated exactly. The fixed seed is safe because users do not choose the keys.
type DeterministicMap<K, V> = hashbrown::HashMap<K, V, foldhash::fast::FixedState>;

pub struct Worker {
    pub id: Text,
    pub queue: Text,
    pub options: WorkerOptions,
    engine: Arc<Engine>,
    runner: Box<dyn Runner>,
    names: OnceLock<Names>,
    state: Mutex<State>,
    /// Wakes the timer loop (`run_timers`) when there is a deadline earlier than the time until which the loop is
    /// sleeping.
    wake_timers: Notify,
    /// Wakes the upkeep loop (`run_upkeep`) when something may fall due before its next planned sweep, which is at
    /// `upkeep_at`.
    wake_upkeep: Notify,
    upkeep_at: AtomicI64,
    /// Notified at every state change while the worker is closing or awaited, so that the waiter can check on it.
    progress: Notify,
    closing: CancellationToken,
    closed: CancellationToken,
    next_error_report_at: AtomicI64,
    me: Weak<Self>,
}

#[derive(Default)]
struct State {
    slots: Slots,
    leases: Leases,
    replays: Replays,
    kept: KeptRuns,
    reserve: Reserve,
    linger: Option<Linger>,
    concurrency: usize,
    /// The limits in the worker's options, combined with the limits in the queue's stored settings.
    policy: Policy,
    /// The number of the poll that `policy` came from.
    policy_poll: u64,
    phase: Phase,
    /// When the worker connected, by the store's clock.
    connected_at: Option<Ms>,
    is_paused: bool,
    in_round: bool,
    /// The queue may have a job to claim. Wake-ups, polls and full claims set this, and it is cleared before each
    /// claim.
    may_have_work: bool,
    /// The last round needed a transaction, and so took several trips to the store.
    takes_several_trips: bool,
    name_index: names::NameIndex,
    last_claim: LastClaim,
    last_poll: LastPoll,
    /// Jobs have run since the last `drained` event.
    owes_drained: bool,
    /// The groups whose jobs have ended on this worker since its last claim. They may now have room under their limits,
    /// so the next claim checks them.
    vacated: Vec<Text>,
    tally: Tally,
    /// Someone waits for the worker to be idle.
    is_awaited: bool,
    /// The uptime until which the timer loop is sleeping.
    alarm: Ms,
}

/// The stages of a worker's life, in order. A worker never returns to an earlier phase. Pausing is separate
/// (`State::is_paused`), because a worker can be paused in any phase.
#[derive(Clone, Copy, Default, PartialEq)]
enum Phase {
    #[default]
    NotStarted,
    /// The worker is connecting, or reading the stored limits, and may not claim yet.
    Starting,
    Running,
    Closing,
}

#[derive(Default)]
struct LastClaim {
    /// A concurrency or rate limit left the claim with fewer jobs than it asked for.
    was_held_back: bool,
    /// The uptime at which to claim again, because a limit may then have room or a blocked runner may have recovered.
    held_back_until: Option<Ms>,
    saw_groups: bool,
    /// The group that was served last. Groups take turns, so the next claim continues from this group.
    turn: Text,
    /// The reply was lost, so the store may have leased jobs that this worker never saw.
    is_lost: bool,
}

#[derive(Default)]
struct LastPoll {
    /// No job was active, so no lease can have run out.
    found_no_active: bool,
    /// A job was waiting, whether or not this worker handles its name.
    found_waiting: bool,
}

fn to_names(names: &[Name]) -> Result<Names> {
    if names.is_empty() {
        return Err(Error::Type("Invalid handlers: the map must have at least one".into()));
    }
    Ok(names.iter().map(|name| name.0.clone()).collect())
}

impl Worker {
    pub fn new(engine: Arc<Engine>, queue: Text, options: WorkerOptions, runner: Box<dyn Runner>) -> Result<Arc<Self>> {
        check_name("queue name", &queue)?;
        options.check()?;
        let names = options.names.as_deref().map(to_names).transpose()?;
        Ok(Arc::new_cyclic(|me| Self {
            names: names.map_or_else(OnceLock::new, OnceLock::from),
            id: engine.new_worker_id(options.name.as_ref().map_or("worker", |name| &name.0)),
            state: Mutex::new(State { concurrency: options.concurrency.0 as usize, ..State::default() }),
            wake_timers: Notify::new(),
            wake_upkeep: Notify::new(),
            upkeep_at: Ms::MAX.into(),
            progress: Notify::new(),
            closing: CancellationToken::new(),
            closed: CancellationToken::new(),
            next_error_report_at: 0.into(),
            me: me.clone(),
            queue,
            options,
            engine,
            runner,
        }))
    }

    /// Sets the job names that the worker claims, for a map of handlers that is known only once its module has loaded.
    /// Call this before `start`.
    pub fn set_names(&self, names: &[Name]) -> Result<()> {
        to_names(names).map(|names| _ = self.names.set(names))
    }

    /// Connects and starts claiming in the background, and keeps trying for as long as the store is unreachable. Does
    /// nothing if the worker has already been started.
    pub fn start(self: &Arc<Self>) {
        if self.state.lock().advance(Phase::NotStarted, Phase::Starting) {
            self.engine.run_in_place(self.guarded(self.clone().connect_and_run()));
        }
    }

    /// Jobs that are already running continue, even if there are more of them than the new concurrency allows.
    pub fn set_concurrency(&self, concurrency: Concurrency) {
        self.update(|state| state.concurrency = concurrency.0 as usize);
    }

    pub fn set_paused(&self, paused: bool) {
        self.update(|state| (state.is_paused, state.may_have_work) = (paused, true));
    }

    /// Starts the timeouts of a run's jobs. The runner calls this as it calls the handler, so that time spent waiting
    /// for a busy runner does not count towards a timeout.
    pub fn begin(&self, run: RunId) {
        // The real clock rounds down to whole milliseconds. Adding one makes sure that a timeout never fires early.
        let now = self.uptime() + Ms::from(!self.engine.clock().is_manual());
        self.update(|state| state.slots.begin(run, now));
    }

    /// Accepts the results of handlers that have ended, and queues them for the next round. Each run has one result for
    /// each of its jobs.
    pub fn finish(&self, runs: impl IntoIterator<Item = (RunId, Few<HandlerResult>)>) {
        self.update(|State { slots, leases, reserve, replays, .. }| {
            self.note_run_ended(reserve);
            for (run, outcomes) in runs {
                slots.finish(
                    run,
                    |jobs| self.edits_for(jobs, outcomes),
                    |lease, outcome| {
                        leases.push(lease, replays.conclude(lease, outcome, leases), None);
                    },
                );
            }
        });
    }

    fn edits_for(&self, jobs: usize, outcomes: Few<HandlerResult>) -> Few<Edit> {
        let fail =
            |message, unrecoverable| WorkerEdit::Fail(Thrown { message, unrecoverable, ..Thrown::default() }).into();
        if outcomes.len() != jobs {
            return smallvec::smallvec![
                fail(format!("The batch handler returned {} results for {jobs} jobs", outcomes.len()), false);
                jobs
            ];
        }
        let edit = |outcome| match outcome {
            Err(thrown) => WorkerEdit::Fail(thrown).into(),
            Ok(result) => match check_payload("result", &result, self.engine.max_payload_bytes()) {
                Ok(()) => WorkerEdit::Complete(result).into(),
                Err(error) => fail(error.to_string(), true),
            },
        };
        outcomes.into_iter().map(edit).collect()
    }

    /// Queues an edit that a handler makes to its own job. The handler's edits are stored in order, and only while the
    /// lease holds. Resolves with the stored job, or with `None` if a replay is repeating an edit that an earlier run
    /// has already made.
    pub fn edit(
        &self,
        lease: Lease,
        id: &str,
        edit: Edit,
        is_in_step: bool,
    ) -> impl Future<Output = Result<Option<Arc<Job>>>> + use<> {
        let (reply, replied) = oneshot::channel();
        let is_new = self.engine.check_edit(&edit).map(|()| {
            self.update(|state| {
                let is_new = is_in_step || self.is_new_edit(state, lease, &edit);
                if is_new && edit.is_note() && state.kept.is_quiet(lease) {
                    state.kept.edit(lease, edit);
                } else if is_new {
                    state.linger = None;
                    state.leases.push(lease, edit, Some(reply));
                }
                is_new
            })
        });
        let lost = Error::LockLost { id: id.into() };
        async { if is_new? { replied.await.unwrap_or(Err(lost)).map(Some) } else { Ok(None) } }
    }

    /// The handler calls that are under way.
    pub fn runs(&self) -> Vec<RunId> {
        self.state.lock().slots.ids().collect()
    }

    pub fn runs_begun(&self) -> RunId {
        self.state.lock().slots.last_run
    }

    /// The job that a handler is running, with its journal. A job that started with a journal is found even after its
    /// lease has been lost, because the handler may still read its logs and attempts.
    pub fn job_of(&self, lease: Lease) -> Option<Arc<Job>> {
        let state = self.state.lock();
        state.leases.job(lease).or_else(|| state.slots.started_under(lease)).cloned()
    }

    /// Wraps one of the worker's tasks to catch a panic. After a panic the worker's state cannot be trusted, so the
    /// worker reports the error and stops. Its leases then expire, and other workers take over its jobs.
    fn guarded<F: Future<Output = ()>>(self: &Arc<Self>, work: F) -> impl Future<Output = ()> + use<F> {
        let worker = self.clone();
        catch_panic(work).map(move |outcome| {
            let Err(error) = outcome else { return };
            worker.runner.send(WorkerEvent::Error(&error));
            worker.runner.send(WorkerEvent::Error(&Error::Internal("this worker has stopped".into())));
            worker.update(|state| {
                state.phase = Phase::Closing;
                state.slots.stop_all(Ms::MAX, &mut state.leases, &*worker.runner);
            });
            worker.halt();
        })
    }

    /// Applies `change` to the state under the lock, and then acts on the new state: it starts reserved jobs, starts a
    /// round if there is work, and wakes the timer loop or `close`. Tasks are woken only after the lock is released,
    /// because a woken task may run at once on this thread (see `task.rs`).
    fn update<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.lock();
        let output = change(&mut state);
        if state.reserve.len() > 0 {
            self.use_reserve(&mut state);
        }
        if state.linger.is_some_and(|linger| state.slots.len() <= linger.slots || state.is_closing()) {
            state.linger = None;
        }
        let starts_round = !state.in_round && self.has_work(&state);
        state.in_round |= starts_round;
        let must_rearm = state.next_deadline() < state.alarm;
        if must_rearm {
            state.alarm = Ms::MIN;
        }
        let (is_awaited, unanswered) = (state.is_closing() || state.is_awaited, state.leases.take_unanswered());
        drop(state);
        drop(unanswered);
        if must_rearm {
            self.wake_timers.notify_one();
        }
        if starts_round && let Some(worker) = self.me.upgrade() {
            self.engine.run_in_place(worker.guarded(worker.clone().run_rounds(None)));
        }
        if is_awaited {
            self.progress.notify_waiters();
        }
        output
    }

    fn report(&self, error: &Error) {
        let now = self.uptime();
        if !self.closed.is_cancelled() && now >= self.next_error_report_at.load(Relaxed) {
            self.next_error_report_at.store(now + REPORT_EVERY, Relaxed);
            self.runner.send(WorkerEvent::Error(error));
        }
    }

    fn uptime(&self) -> Ms {
        self.engine.clock().uptime()
    }
}

impl State {
    /// Moves from the phase `from` to the phase `to`. Returns false, and changes nothing, if the worker is in another
    /// phase, for example because it has been closed meanwhile.
    fn advance(&mut self, from: Phase, to: Phase) -> bool {
        let is_due = self.phase == from;
        if is_due {
            self.phase = to;
        }
        is_due
    }

    fn is_closing(&self) -> bool {
        self.phase == Phase::Closing
    }

    fn is_at_rest(&self) -> bool {
        self.slots.is_empty() && self.leases.is_empty() && !self.in_round
    }

    fn next_deadline(&self) -> Ms {
        let waits = self
            .last_claim
            .held_back_until
            .into_iter()
            .chain(self.linger.map(|linger| linger.until))
            .chain(self.reserve.deadline())
            .chain(self.kept.next_deadline());
        waits.fold(self.slots.next_deadline().min(self.replays.first_wake()), Ms::min)
    }
}
