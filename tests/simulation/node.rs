//! One simulated process: the real engine and workers, with handlers that behave randomly.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use conveyor::clock::{Clock, Ms};
use conveyor::engine::{Engine, EngineOptions, Host};
use conveyor::job::{Job, Json, Target, Text, Thrown, UserEdit};
use conveyor::store::Lease;
use conveyor::worker::{RunId, Runner, Worker, WorkerEvent};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use crate::audit::{LIMITED, MOST_ACTIVE, MOST_ACTIVE_IN_GROUP, MOST_STARTS, ORDERED, OUTCOMES, WINDOW};
use crate::network::{Link, World};
use crate::workflow::{Handler, STEPPED, read_live};

pub const PLAIN: &str = "plain";
pub const BATCHED: &str = "batched";
pub const PREFETCHED: &str = "prefetched";
const SLOTS: usize = 3;
pub const LEASE: Ms = 600;
const FOREVER: Ms = 1 << 32;

pub struct Node {
    number: usize,
    pub engine: Arc<Engine>,
    link: Arc<Link>,
    workers: Vec<Arc<Worker>>,
    observed: Mutex<BTreeSet<Text>>,
    world: Arc<World>,
}

enum Order {
    Run(RunId, Vec<Arc<Job>>),
    Abort(RunId),
    Answers(Lease, Vec<Value>),
}

struct Orders(mpsc::UnboundedSender<Order>);

impl Runner for Orders {
    fn send(&self, event: WorkerEvent) {
        let _ = match event {
            WorkerEvent::Run { run, jobs } => self.0.send(Order::Run(run, jobs.to_vec())),
            WorkerEvent::Abort { run, .. } => self.0.send(Order::Abort(run)),
            WorkerEvent::Answers(lease, answers) => {
                self.0.send(Order::Answers(lease, answers.iter().map(|it| json!(it)).collect()))
            }
            _ => Ok(()),
        };
    }

    fn probe(&self) {}

    fn blocked_for(&self) -> Ms {
        0
    }
}

impl Node {
    pub async fn start(world: &Arc<World>, number: usize) -> Arc<Self> {
        let (link, seed) = (Link::new(world), world.below(Ms::MAX) as u64);
        let host = Host {
            runtime: tokio::runtime::Handle::current(),
            clock: world.clock.clone(),
            seed,
            warn: Arc::new(|_| {}),
            error: Arc::new(|_| {}),
        };
        let engine = Engine::new(link.clone(), EngineOptions::default(), host).unwrap();
        while engine.connect().await.is_err() {}
        *world.newest_engine.lock() = Some(engine.clone());
        let limits = json!({
            "maxGlobalConcurrency": MOST_ACTIVE,
            "limiter": { "max": MOST_STARTS, "duration": WINDOW },
            "group": { "concurrency": MOST_ACTIVE_IN_GROUP },
        });
        let kinds = [
            (PLAIN, json!({})),
            (BATCHED, json!({ "batch": { "size": 3 } })),
            (PREFETCHED, json!({ "prefetch": 4 })),
            (LIMITED, limits),
            (STEPPED, json!({})),
            (ORDERED, json!({})),
            (OUTCOMES, json!({})),
        ];
        let workers = kinds.map(|(queue, options)| start_worker(world, &engine, queue, options)).into();
        tokio::spawn(crate::by_hand::consume(world.clone(), engine.clone()));
        Arc::new(Self { number, engine, link, workers, observed: Mutex::default(), world: world.clone() })
    }

    pub fn observe(&self, job: &Job) {
        let (world, key) = (self.world.clone(), (self.number, job.seq, job.id.clone()));
        let is_dead = self.link.cut_until.load(Relaxed) == FOREVER;
        // A deduplicated add returns an existing job, which this node may already be observing.
        if !is_dead && self.observed.lock().insert(job.id.clone()) {
            world.audit.lock().observers.insert(key.clone(), Vec::new());
            let record = move |update, _: Option<&Arc<Job>>| {
                world.audit.lock().observers.get_mut(&key).into_iter().for_each(|told| told.push(update))
            };
            self.engine.observe(target_of(job), Box::new(record));
            if job.queue == STEPPED {
                tokio::spawn(read_live(self.world.clone(), self.engine.clone(), target_of(job)));
            }
        }
    }

    pub fn freeze(&self, duration: Ms) {
        self.link.cut_until.fetch_max(self.world.clock.uptime() + duration, Relaxed);
    }

    pub fn crash(&self) {
        self.link.cut_until.store(FOREVER, Relaxed);
        self.workers.iter().for_each(|worker| worker.halt());
        self.world.audit.lock().observers.retain(|(node, ..), _| *node != self.number);
    }

    pub async fn shut_down(&self) {
        futures::future::join_all(self.workers.iter().map(|worker| worker.close(100))).await;
        self.crash();
    }
}

pub fn target_of(job: &Job) -> Target {
    Target { queue: job.queue.clone(), id: job.id.clone(), seq: Some(job.seq) }
}

fn start_worker(world: &Arc<World>, engine: &Arc<Engine>, queue: &str, mut options: Value) -> Arc<Worker> {
    let shared = json!({ "concurrency": SLOTS, "lockDuration": LEASE, "stalledInterval": 200, "cancelTimeout": 150, "maxStalledCount": 2 });
    options.as_object_mut().unwrap().extend(shared.as_object().unwrap().clone());
    let (sender, mut orders) = mpsc::unbounded_channel();
    let worker =
        Worker::new(engine.clone(), queue.into(), serde_json::from_value(options).unwrap(), Box::new(Orders(sender)))
            .unwrap();
    let (world, running) = (world.clone(), worker.clone());
    tokio::spawn(async move {
        let mut signals = BTreeMap::<RunId, CancellationToken>::new();
        let mut inboxes = BTreeMap::new();
        while let Some(order) = orders.recv().await {
            match order {
                Order::Run(run, jobs) if running.queue == STEPPED => {
                    let (lease, (inbox, answers)) =
                        (Lease { seq: jobs[0].seq, token: jobs[0].token }, mpsc::unbounded_channel());
                    inboxes.insert((lease.seq, lease.token), inbox);
                    let (worker, signal) = (running.clone(), signals.entry(run).or_default().clone());
                    let handler =
                        Handler { world: world.clone(), worker: worker.clone(), lease, answers, early: Vec::new() };
                    tokio::spawn(async move {
                        worker.begin(run);
                        let outcome =
                            signal.run_until_cancelled(handler.run()).await.unwrap_or(Some(Err(Thrown::default())));
                        worker.finish(outcome.map(|outcome| (run, [outcome].into_iter().collect())));
                    });
                }
                Order::Answers(lease, answers) => {
                    answers.into_iter().for_each(|it| _ = inboxes[&(lease.seq, lease.token)].send(it))
                }
                Order::Run(run, jobs) => drop(tokio::spawn(handle(
                    world.clone(),
                    running.clone(),
                    run,
                    jobs,
                    signals.entry(run).or_default().clone(),
                ))),
                Order::Abort(run) => signals[&run].cancel(),
            }
        }
    });
    worker.start();
    worker
}

async fn handle(world: Arc<World>, worker: Arc<Worker>, run: RunId, jobs: Vec<Arc<Job>>, signal: CancellationToken) {
    worker.begin(run);
    if worker.runs().len() > SLOTS {
        world.audit.lock().violations.push(format!("a worker has more runs than slots: {jobs:?}"));
    }
    let edit = |job: &Job, edit| worker.edit(Lease { seq: job.seq, token: job.token }, &job.id, edit, false);
    let work = async {
        // Half of the prefetched jobs end at once, because a reserved job can start only while its claim is still
        // fresh.
        for _ in 0..if worker.queue == PREFETCHED && world.one_in(2) { 0 } else { world.below(4) } {
            world.clock.sleep(world.below(if world.one_in(5) { 900 } else { 60 })).await;
            let progress = edit(
                &jobs[0],
                UserEdit::Progress { percent: 50.0, message: Some(jobs[0].token.to_string().into()), details: None }
                    .into(),
            );
            if world.one_in(2) {
                let _ = progress.await;
            }
        }
        if world.one_in(15) {
            let _ = edit(&jobs[0], UserEdit::Postpone(world.below(200)).into()).await;
        }
    };
    // Some handlers ignore their abort signal.
    if world.one_in(3) {
        work.await
    } else {
        signal.run_until_cancelled(work).await.unwrap_or(())
    }
    let has_crashed = !worker.runs().contains(&run);
    let is_gone = |job: &&Arc<Job>| worker.job_of(Lease { seq: job.seq, token: job.token }).is_none();
    if let Some(job) = jobs.iter().filter(|job| !has_crashed && job.journal_len() > 0).find(is_gone) {
        world.audit.lock().violations.push(format!("a handler cannot fetch its job's history: {job:?}"));
    }
    // An `onOutcome` job backs off for minutes, so it would outlast the simulation if it kept failing after the faults
    // have stopped.
    let may_fail = worker.queue != OUTCOMES || world.is_faulty.load(Relaxed);
    let outcome =
        |job: &Arc<Job>| if may_fail && world.one_in(4) { Err(Thrown::default()) } else { Ok(Json::of(&job.token)) };
    worker.finish([(run, jobs.iter().map(outcome).collect())]);
}
