//! The Rust side of one JavaScript thread: its mailbox, and the engines, workers, servers and streams that the thread
//! has open.

use std::sync::{Arc, Weak};
use std::time::Duration;

use futures::future::join_all;
use hashbrown::HashMap;
use napi::bindgen_prelude::{External, Float64Array, Function};
use napi::{Env, JsValue};
use napi_derive::napi;
use parking_lot::Mutex;

use super::direct;
use super::finished::{self, RunReport};
use super::mailbox::Mailbox;
use super::output::OpenReader;
use super::reply::{Reply, reply};
use super::runner::ListenedEvents;
use super::wire::{self, Handle};
use super::{RUNTIME, host};
use crate::engine::{Engine, Prepared};
use crate::events::Watch;
use crate::http::Server;
use crate::input;
use crate::job::steps::{Answer, Replay};
use crate::job::view::Journal;
use crate::job::{Job, Json, Seq};
use crate::store::Lease;
use crate::task::catch_panic;
use crate::worker::{RunId, Worker};
use crate::{Error, Few, Result};

/// How long an exiting thread waits for its jobs to be released, and then again for its engines to send their last
/// signals and close.
const EXIT_GRACE: Duration = Duration::from_secs(1);

pub struct Shared {
    pub mailbox: Arc<Mailbox>,
    pub open: Mutex<Open>,
}

#[derive(Default)]
pub struct Open {
    pub engines: Vec<Weak<Engine>>,
    pub workers: HashMap<Handle, (Arc<Worker>, ListenedEvents)>,
    pub watches: HashMap<Handle, Arc<Watch>>,
    pub readers: HashMap<Handle, OpenReader>,
    pub servers: HashMap<Handle, Server>,
    pub handlers: HashMap<Handle, crate::http::Handler>,
    pub bodies: HashMap<Handle, super::admin::OpenBody>,
    /// The calls that JavaScript may abandon, such as a claim that waits for a job.
    pub waits: HashMap<Handle, tokio_util::sync::CancellationToken>,
    /// Rows that a caller's own transaction is inserting.
    pub inserts: HashMap<Handle, Prepared>,
    /// The replays of the `checkReplay` calls that are under way.
    pub checks: HashMap<Handle, (Arc<Engine>, Replay)>,
    pub passwords: super::password::Questions,
}

impl Shared {
    pub fn worker(&self, handle: Handle) -> Option<Arc<Worker>> {
        self.open.lock().workers.get(&handle).map(|(worker, _)| worker.clone())
    }

    /// Runs `call`, and posts its result or its error to the mailbox under `ticket`.
    pub fn answer(&self, ticket: Handle, call: impl Future<Output = Result<Reply>> + Send + 'static) {
        let mailbox = self.mailbox.clone();
        let answering = async move {
            match catch_panic(call).await.flatten() {
                Ok(mut reply) => mailbox.post(|out| wire::resolution(out, ticket, &mut reply)),
                Err(error) => mailbox.post(|out| wire::rejection(out, ticket, &error)),
            }
        };
        crate::task::run_in_place(RUNTIME.handle(), Box::pin(answering));
    }

    /// Passes the results of the runs that have ended to their workers, and returns the messages that are waiting for
    /// JavaScript, if there are any.
    fn pull(&self, ended: &[RunReport], text: &str) -> Result<Option<String>> {
        let (mut lines, mut outcome) = (text.split('\n'), Ok(()));
        let messages = self.mailbox.pull(|| {
            outcome = ended.chunk_by(|a, b| finished::worker_of(a) == finished::worker_of(b)).try_for_each(|runs| {
                let worker = self.worker(finished::worker_of(&runs[0]));
                let runs = runs.iter().map(|run| finished::read(run, &mut lines)).collect::<Result<Few<_>>>()?;
                if let Some(worker) = worker {
                    worker.finish(runs);
                }
                Ok(())
            });
        });
        outcome.map(|()| messages).and_then(|messages| messages.map(wire::into_string).transpose())
    }

    fn shut(&self) {
        self.mailbox.shut();
        let open = std::mem::take(&mut *self.open.lock());
        let engines: Vec<_> = open.engines.iter().filter_map(Weak::upgrade).collect();
        crate::task::block_on(RUNTIME.handle(), async {
            let _ =
                tokio::time::timeout(EXIT_GRACE, join_all(open.workers.values().map(|(worker, _)| worker.abandon())))
                    .await;
            open.workers.values().for_each(|(worker, _)| worker.halt());
            let closing = engines.into_iter().map(|engine| RUNTIME.spawn(async move { engine.close().await }));
            let _ = tokio::time::timeout(EXIT_GRACE, join_all(closing)).await;
        });
    }
}

#[napi]
pub struct Bridge(Arc<Shared>);

#[napi]
impl Bridge {
    #[napi(constructor, catch_unwind)]
    pub fn new(env: &Env, on_ring: Function<(), ()>) -> napi::Result<Self> {
        let shared = Arc::new(Shared { mailbox: Mailbox::new(env, on_ring.raw())?, open: Mutex::default() });
        // Node runs cleanup hooks in reverse order of registration, so this hook runs before the hooks that free the
        // doorbells.
        env.add_env_cleanup_hook(shared.clone(), |shared| shared.shut())?;
        Ok(Self(shared))
    }

    /// Creates the JavaScript function that calls [`Shared::pull`]. Its arguments are the number of runs in `ended`,
    /// and those runs' lines of JSON.
    #[napi(catch_unwind)]
    pub fn puller<'env>(&self, env: &'env Env, ended: Float64Array) -> napi::Result<Function<'env>> {
        let shared = self.shared();
        direct::function(env, move |call| {
            let ended = &ended.as_chunks().0[..call.get::<u32>(0)? as usize];
            call.returns(call.with_text(1, |lines| shared.pull(ended, lines))??)
        })
    }

    #[napi(catch_unwind)]
    pub fn ring(&self) {
        self.0.mailbox.ring();
    }

    #[napi(catch_unwind)]
    pub fn keep_alive(&self, env: &Env, is_held: bool) -> napi::Result<()> {
        self.0.mailbox.keep_alive(env, is_held)
    }

    #[napi(catch_unwind)]
    pub fn start_worker(&self, worker: Handle, names: Option<Vec<String>>) -> napi::Result<()> {
        let Some(worker) = self.0.worker(worker) else { return Ok(()) };
        if let Some(names) = names {
            names.iter().try_for_each(|name| input::check_name("job name", name))?;
            worker.set_names(&Vec::from_iter(names.into_iter().map(|name| input::Name(name.into()))))?;
        }
        worker.start();
        Ok(())
    }

    /// `options` is a worker options object with only `concurrency`, so that the value is validated exactly as it is
    /// when a worker is created.
    #[napi(catch_unwind)]
    pub fn set_concurrency(&self, worker: Handle, options: String) -> napi::Result<()> {
        let crate::worker::WorkerOptions { concurrency, .. } = input::from_json(&options)?;
        self.0.worker(worker).inspect(|worker| worker.set_concurrency(concurrency));
        Ok(())
    }

    #[napi(catch_unwind)]
    pub fn pause_worker(&self, worker: Handle, paused: bool) {
        self.0.worker(worker).inspect(|worker| worker.set_paused(paused));
    }

    #[napi(catch_unwind)]
    pub fn begin_run(&self, worker: Handle, run: i64) {
        self.0.worker(worker).inspect(|worker| worker.begin(run as RunId));
    }

    /// Takes a handler's step commands, which include its output, and returns the answers that are ready at once. Both
    /// are JSON.
    #[napi(catch_unwind)]
    pub fn request(&self, worker: Handle, seq: Seq, token: i64, requests: String) -> napi::Result<String> {
        let requests = serde_json::from_str(&requests).map_err(|error| Error::Internal(error.to_string()))?;
        let answers = self.0.worker(worker).map(|worker| worker.request(Lease { seq, token }, requests));
        Ok(Json::string_of(&answers.unwrap_or_else(|| vec![Answer::Gone(())])))
    }

    /// Returns whether the run that was suspended under `earlier_token` may go on under this lease.
    #[napi(catch_unwind)]
    pub fn resume(&self, worker: Handle, seq: Seq, token: i64, earlier_token: i64) -> bool {
        self.0.worker(worker).is_some_and(|worker| worker.resume(Lease { seq, token }, earlier_token))
    }

    #[napi(catch_unwind)]
    pub fn wake(&self, worker: Handle, seq: Seq, token: i64) {
        self.0.worker(worker).inspect(|worker| worker.wake_suspended(Lease { seq, token }));
    }

    /// Like [`request`](Self::request), but for the replay of a `checkReplay`. The replay is freed when it ends.
    #[napi(catch_unwind)]
    pub fn check(&self, check: Handle, requests: String) -> napi::Result<String> {
        let requests = serde_json::from_str(&requests).map_err(|error| Error::Internal(error.to_string()))?;
        let checks = &mut self.0.open.lock().checks;
        let Some((engine, replay)) = checks.get_mut(&check) else { return Ok("[]".into()) };
        replay.take(requests, engine.at());
        let effects = replay.advance(engine.at());
        if effects.has_left {
            checks.remove(&check);
        }
        Ok(Json::string_of(&effects.answers))
    }

    /// `text` is the password or, if `has_failed` is set, the error message of the `password` function.
    #[napi(catch_unwind)]
    pub fn answer_password(&self, question: u32, text: String, has_failed: bool) {
        let asker = self.0.open.lock().passwords.take(question);
        asker.map(|asker| asker.send(if has_failed { Err(text) } else { Ok(text) }));
    }

    #[napi(catch_unwind)]
    pub fn close_output(&self, reader: Handle) {
        let reader = self.0.open.lock().readers.remove(&reader);
        reader.inspect(OpenReader::close);
    }

    #[napi(catch_unwind)]
    pub fn close_body(&self, stream: Handle) {
        let body = self.0.open.lock().bodies.remove(&stream);
        body.inspect(|body| body.closed.cancel());
    }

    #[napi(catch_unwind)]
    pub fn abandon(&self, call: Handle) {
        let abandoned = self.0.open.lock().waits.remove(&call);
        abandoned.inspect(|abandoned| abandoned.cancel());
    }

    /// Replies after this much real time. The mailbox keeps its order, so the reply also shows JavaScript that every
    /// earlier message has been delivered.
    #[napi(catch_unwind)]
    pub fn ping(&self, ticket: Handle, milliseconds: u32) {
        self.0.answer(ticket, async move {
            if milliseconds > 0 {
                tokio::time::sleep(Duration::from_millis(milliseconds.into())).await;
            }
            Ok(reply(()))
        });
    }

    /// Returns a reference to a running job, to be passed to [`read_journal`](Self::read_journal). A long journal is
    /// not sent with its job, because few handlers ever read it.
    #[napi(catch_unwind)]
    pub fn keep_journal(&self, worker: Handle, seq: Seq, token: i64) -> Option<External<Arc<Job>>> {
        self.0.worker(worker)?.job_of(Lease { seq, token }).map(External::new)
    }

    #[napi(catch_unwind)]
    pub fn read_journal(&self, job: &External<Arc<Job>>) -> String {
        Json::string_of(&Journal::of(job))
    }

    #[napi(catch_unwind)]
    pub fn set_interest(&self, worker: Handle, events: Vec<String>) {
        self.0.open.lock().workers.get(&worker).inspect(|(_, interest)| interest.set(&events));
    }

    #[napi(catch_unwind)]
    pub fn dropped_events(&self, watch: Handle) -> Option<i64> {
        self.0.open.lock().watches.get(&watch).map(|watch| watch.dropped() as i64)
    }

    #[napi(catch_unwind)]
    pub fn close_watch(&self, watch: Handle) {
        let watch = self.0.open.lock().watches.remove(&watch);
        watch.inspect(|watch| watch.close());
    }

    #[napi(catch_unwind)]
    pub fn run_cli(&self, ticket: Handle, argv: Vec<String>, env: crate::config::Variables) {
        let note = Arc::new(|message: String| crate::cli::note(&message));
        let host = host(note.clone(), note);
        // The command gets a thread of its own, because it blocks whenever its output is read slowly.
        let running =
            RUNTIME.spawn_blocking(|| crate::task::block_on(RUNTIME.handle(), crate::cli::run(argv, env, host)));
        self.0.answer(ticket, async { running.await.map(reply).map_err(|error| Error::Internal(error.to_string())) });
    }
}

impl Bridge {
    pub fn shared(&self) -> Arc<Shared> {
        self.0.clone()
    }
}
