//! The native object behind each of JavaScript's store classes. It owns one engine.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use napi::Env;
use napi::bindgen_prelude::{Float64Array, Function, Null};
use napi_derive::napi;

use super::bridge::{Bridge, Shared};
use super::calls::NativeStore;
use super::direct;
use super::reply::reply_with;
use super::runner::{JsRunner, ListenedEvents};
use super::store_options::Backend;
use super::test_clock::{ManualClock, Workers};
use super::wire::{self, Handle, put};
use super::{RUNTIME, host, password};
use crate::engine::{Added, Engine};
use crate::events::{ObserverId, Update, Warn};
use crate::input::{check_name, from_json};
use crate::job::{Job, JobOptions, Json, NewJob, Target, Text};
use crate::worker::{Worker, WorkerOptions};

#[napi]
pub struct Store {
    native: NativeStore,
    kind: Rc<RefCell<Option<Kind>>>,
    /// If the store uses a `TestClock`, that clock's list of workers, to which this store's workers are added.
    clock_workers: Option<Workers>,
}

/// A job's queue, name and options.
type Kind = (Text, Text, Arc<JobOptions>);

#[napi(object)]
pub struct WorkerInfo {
    pub id: String,
    pub auto_start: bool,
    pub is_batch: bool,
    pub cancel_timeout: i64,
}

#[napi]
impl Store {
    /// When a store reconnects after a disconnect, `earlier` is its previous native object. A memory store takes over
    /// that object's jobs.
    #[napi(constructor, catch_unwind)]
    pub fn new(
        bridge: &Bridge,
        handle: Handle,
        kind: String,
        options: String,
        asks_for_password: bool,
        earlier: Option<&Store>,
        clock: Option<&ManualClock>,
    ) -> napi::Result<Self> {
        let shared: Arc<Shared> = bridge.shared();
        let log = |level: &'static str| -> Warn {
            let mailbox = shared.mailbox.clone();
            Arc::new(move |text| mailbox.post(|out| wire::notice(out, handle, level, |out| put(out, &text))))
        };
        let mut host = host(log("warn"), log("error"));
        if let Some(manual) = clock {
            host.clock = Arc::new(manual.clock.clone());
        }
        let password = asks_for_password.then(|| password::source(Arc::downgrade(&shared), handle));
        let (fresh, options) = Backend::new(&kind, &options, password, host.clock.clone())?;
        let kept = earlier
            .map(|earlier| earlier.native.backend.clone())
            .filter(|backend| matches!(backend, Backend::Memory(_)));
        let backend = kept.unwrap_or(fresh);
        let engine = Engine::new(backend.store(), options, host)?;
        let engines = &mut shared.open.lock().engines;
        engines.retain(|engine| engine.strong_count() > 0);
        engines.push(Arc::downgrade(&engine));
        Ok(Self {
            native: NativeStore {
                engine,
                backend,
                shared: bridge.shared(),
                calls: Default::default(),
                disconnecting: Default::default(),
            },
            kind: Rc::default(),
            clock_workers: clock.map(|clock| clock.workers.clone()),
        })
    }

    /// Sets the queue, name and options for the adds that follow. Most adds repeat those of the previous add, so they
    /// are sent and parsed only when they change.
    #[napi(catch_unwind)]
    pub fn set_kind(&self, queue: String, name: String, opts: String) -> napi::Result<()> {
        let opts = JobOptions::parse_shared(&opts)?;
        self.kind.replace(Some((queue.into(), name.into(), opts)));
        Ok(())
    }

    /// Signs the token of `observable.ticket()`, which is unrelated to the tickets that replies are posted under. Both arguments are JSON.
    #[napi(catch_unwind)]
    pub fn issue_ticket(&self, job: String, options: String) -> napi::Result<String> {
        let (engine, job) = (&self.native.engine, crate::input::from_json::<crate::api::JobRef>(&job)?);
        let lacking = || crate::Error::Type("A ticket needs the store to have the option ticketSecret".into());
        Ok(engine.ticket_secret().ok_or_else(lacking)?.issue(
            job.into(),
            crate::input::from_json(&options)?,
            engine.now(),
        )?)
    }

    /// Creates the JavaScript function that adds one job. Its arguments are a ticket and the job's data. If the store
    /// answers at once, the function returns the reply, partly through `numbers`. Otherwise it returns null, and the
    /// reply is posted under the ticket.
    #[napi(catch_unwind)]
    pub fn adder<'env>(&self, env: &'env Env, numbers: Float64Array) -> napi::Result<Function<'env>> {
        let (native, kind, numbers) = (self.native.clone(), self.kind.clone(), RefCell::new(numbers));
        direct::function(env, move |call| {
            let (queue, name, opts) =
                kind.borrow().clone().ok_or_else(|| crate::Error::Internal("add came before its kind".into()))?;
            let job = NewJob { queue, name, data: call.with_text(1, Json::trusted)?, opts };
            let Some(added) = native.add_one(call.get(0)?, job)? else { return call.returns(Null) };
            let (text, seq, created_at) = wire::added_at_once(&added.rows[0])?;
            let answer = [seq as f64, created_at as f64, f64::from(!native.shared.mailbox.may_run())];
            // SAFETY: only this thread's JavaScript can reach the array, and it is blocked until this call returns.
            unsafe { numbers.borrow_mut().as_mut().copy_from_slice(&answer) };
            call.returns(&*text)
        })
    }

    /// Starts any other asynchronous call, whose reply is posted under `ticket`. `payload` is large text, such as a
    /// job's data, which is kept out of `args` so that it is not escaped twice.
    #[napi(catch_unwind)]
    pub fn call(&self, ticket: Handle, name: String, args: String, payload: Option<String>) {
        self.native.shared.answer(ticket, self.native.clone().call(name, args, payload));
    }

    #[napi(catch_unwind)]
    pub fn create_worker(&self, handle: Handle, queue: String, options: String) -> napi::Result<WorkerInfo> {
        let (NativeStore { engine, shared, .. }, options) = (&self.native, from_json::<WorkerOptions>(&options)?);
        let (auto_start, is_batch, interest) = (options.auto_start, options.batch.is_some(), ListenedEvents::default());
        let runner =
            JsRunner { mailbox: shared.mailbox.clone(), handle, interest: interest.clone(), kind: Default::default() };
        let worker = Worker::new(engine.clone(), queue.into(), options, Box::new(runner))?;
        let (id, cancel_timeout) = (worker.id.to_string(), worker.options.cancel_timeout.0);
        self.clock_workers.iter().for_each(|workers| workers.lock().push(Arc::downgrade(&worker)));
        shared.open.lock().workers.insert(handle, (worker, interest));
        Ok(WorkerInfo { id, auto_start, is_batch, cancel_timeout })
    }

    /// Creates the JavaScript function that starts an observer. Its arguments are a handle, the job's queue, id and
    /// `seq`, and whether only the job's outcome is wanted. It returns a number for [`Store::unobserve`], which need
    /// not be called once the observer has been told the outcome.
    #[napi(catch_unwind)]
    pub fn observer<'env>(&self, env: &'env Env) -> napi::Result<Function<'env>> {
        let native = self.native.clone();
        direct::function(env, move |call| {
            let text = |nth| call.with_text(nth, |text| Text::from(text));
            let target = Target { queue: text(1)?, id: text(2)?, seq: call.get(3)? };
            check_name("job id", &target.id)?;
            let observe = if call.get(4)? { NativeStore::observe_outcome } else { NativeStore::observe };
            call.returns(observe(&native, call.get(0)?, target).1 as i64)
        })
    }

    #[napi(catch_unwind)]
    pub fn unobserve(&self, id: String, number: i64) {
        self.native.engine.unobserve(&ObserverId(id.into(), number as u64));
    }

    #[napi(catch_unwind)]
    pub fn watch_events(&self, handle: Handle, filter: String) -> napi::Result<()> {
        let watch = self.native.engine.watch_events(from_json(&filter)?)?;
        self.native.shared.open.lock().watches.insert(handle, watch);
        Ok(())
    }

    /// The milliseconds from now until `moment`, by the store's clock, or 0 if the moment has passed.
    #[napi(catch_unwind)]
    pub fn time_until(&self, moment: i64) -> i64 {
        moment.saturating_sub(self.native.engine.now()).max(0)
    }

    /// Renders the metrics synchronously, and starts a refresh of the job counts. Unless the store answers at once, the
    /// counts that are returned come from the previous refresh.
    #[napi(catch_unwind)]
    pub fn metrics(&self) -> String {
        let engine = self.native.engine.clone();
        self.native.engine.run_in_place(async move { engine.refresh_gauges().await });
        self.native.engine.render_metrics(None)
    }
}

impl NativeStore {
    fn observe(&self, handle: Handle, target: Target) -> ObserverId {
        let (mailbox, mut last_data) = (self.shared.mailbox.clone(), None);
        let sink = move |update: Update, job: Option<&Arc<Job>>| {
            let has_data = std::mem::replace(&mut last_data, job.map(|job| job.data.clone())) != last_data;
            let value = |out: &mut _| match job {
                Some(job) => wire::row_with(out, job, has_data),
                None => put(out, &()),
            };
            mailbox.post(|out| wire::notice(out, handle, &update, value));
        };
        self.engine.observe(target, Box::new(sink))
    }

    fn observe_outcome(&self, handle: Handle, target: Target) -> ObserverId {
        let mailbox = self.shared.mailbox.clone();
        self.engine.observe_outcome(target, move |update, job| {
            mailbox.post(|out| wire::notice(out, handle, &update, |out| wire::outcome(out, job.map(Arc::as_ref))));
        })
    }

    /// Returns the added job if the store answers at once. Otherwise it returns `None`, and the reply is posted under
    /// `ticket` later.
    fn add_one(&self, ticket: Handle, job: NewJob) -> crate::Result<Option<Added>> {
        let (engine, _runtime) = (self.engine.clone(), RUNTIME.enter());
        let mut adding = Box::pin(async move { engine.add(vec![job]).await });
        if let Poll::Ready(added) = adding.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            return added.map(Some);
        }
        let in_flight = self.calls.token();
        self.shared.answer(ticket, async {
            Ok(reply_with((adding.await?, in_flight), |out, (added, _)| wire::added(out, &added.rows[0])))
        });
        Ok(None)
    }
}

/// Closes the engine of a store that was garbage collected without being disconnected.
impl Drop for Store {
    fn drop(&mut self) {
        let engine = self.native.engine.clone();
        RUNTIME.spawn(async move { engine.close().await });
    }
}
