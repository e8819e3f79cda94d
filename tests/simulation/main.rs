//! A deterministic simulation. It runs the real rules, engine and workers on three nodes under a virtual clock, with
//! slow, failed and lost store calls, frozen and crashed nodes, racing cancels, and a database that loses its last
//! writes. The seed decides everything, so any run can be repeated exactly.
//!
//! `SIM_SEED=n` repeats one run. `SIM_RUNS=n` makes n runs, starting from the seed `SIM_FIRST`. The "steps" that the
//! test prints count the requests, replies and signals that crossed the simulated network.

mod audit;
mod by_hand;
mod database;
mod event_log;
mod graphs;
mod network;
mod node;
mod workflow;

use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use conveyor::clock::Clock;
use conveyor::engine::Scope;
use conveyor::job::flow::FlowNode;
use conveyor::job::{AttemptStatus, Edit, FailureCode, Job, JobOptions, Json, NewJob, State, UserEdit};
use serde_json::json;
use tokio::runtime::Builder;

use crate::audit::{Audit, LIMITED, ORDERED, OUTCOMES, RETAINED};
use crate::by_hand::BY_HAND;
use crate::network::World;
use crate::node::{BATCHED, LEASE, Node, PLAIN, PREFETCHED, target_of};
use crate::workflow::STEPPED;

const RUNS: u64 = 16;
const STEPS: usize = 150;
static STEPS_TAKEN: AtomicU64 = AtomicU64::new(0);

fn some_job(world: &World) -> NewJob {
    let mut opts = json!({ "attempts": 1 + world.below(3), "priority": world.below(2) });
    let features = [
        ("backoff", json!({ "type": "exponential", "delay": 50 })),
        ("removeOnComplete", json!(world.one_in(2))),
        ("delay", json!(world.below(500))),
        ("timeout", json!(300)),
        ("expiresIn", json!(800)),
        ("group", json!({ "id": format!("g{}", world.below(2)) })),
        ("onOutcome", json!({ "queueName": OUTCOMES })),
        ("failParentOnChildFailure", json!(["ignore", "remove"][world.below(2) as usize])),
    ];
    for (name, value) in features.into_iter().filter(|_| world.one_in(5)) {
        opts[name] = value;
    }
    let queue = [PLAIN, PLAIN, BATCHED, LIMITED, PREFETCHED, BY_HAND][world.below(6) as usize];
    NewJob {
        queue: queue.into(),
        name: "job".into(),
        data: Json::null(),
        opts: JobOptions::parse(&opts.to_string()).unwrap(),
    }
}

/// A job of a kind that is never put in a flow here: one with steps, in an ordered group, or with a replacing key.
fn special_job(world: &World) -> NewJob {
    let backoff = json!({ "type": "fixed", "delay": 70 });
    let (queue, opts) = match world.below(3) {
        0 => (STEPPED, json!({ "attempts": 4 })),
        1 => (ORDERED, json!({ "attempts": 3, "backoff": backoff, "group": { "id": format!("g{}", world.below(2)) } })),
        _ if world.one_in(2) => (PLAIN, json!({ "attempts": 2, "deduplication": { "key": "k", "replace": true } })),
        _ => (PLAIN, json!({ "deduplication": { "key": "k", "debounce": 60, "maxWait": 200 } })),
    };
    let (data, opts) = (Json::of(&world.below(1 << 30)), JobOptions::parse(&opts.to_string()).unwrap());
    NewJob { queue: queue.into(), name: "job".into(), data, opts }
}

async fn add(world: Arc<World>, node: Arc<Node>, observers: Vec<Arc<Node>>) {
    let losses = world.audit.lock().losses;
    let added = if world.one_in(4) {
        let parent_of = |nth| (nth > 0).then(|| world.below(nth) as usize);
        node.engine
            .add_flow(
                (0..2 + world.below(4)).map(|nth| FlowNode { job: some_job(&world), parent: parent_of(nth) }).collect(),
            )
            .await
    } else if world.one_in(4) {
        let mut jobs = Vec::from_iter((0..if world.one_in(5) { 8 } else { 1 }).map(|_| some_job(&world)));
        graphs::make_dependants(&world, &mut jobs);
        node.engine.add(jobs).await
    } else if world.one_in(10) {
        node.engine.add((0..8).map(|_| NewJob { queue: PREFETCHED.into(), ..some_job(&world) }).collect()).await
    } else {
        node.engine.add(vec![if world.one_in(2) { special_job(&world) } else { some_job(&world) }]).await
    };
    for row in added.map(|added| added.rows).unwrap_or_default() {
        // If the database lost writes during the add, the row may have been lost while its reply was in flight, so the
        // add does not count as acknowledged.
        if world.audit.lock().losses == losses {
            world.audit.lock().acknowledged.insert(row.job.seq);
        }
        observers.iter().filter(|_| world.one_in(2)).for_each(|node| node.observe(&row.job));
    }
}

async fn keep_losing_writes(world: Arc<World>, is_wanted: bool) {
    while is_wanted && world.is_faulty.load(Relaxed) {
        world.clock.sleep(world.below(1_500)).await;
        world.lose_writes().await;
    }
}

async fn run(seed: u64) -> Vec<Arc<Job>> {
    let world = World::new(seed);
    let mut nodes = futures::future::join_all((0..3).map(|number| Node::start(&world, number))).await;
    while nodes[0].engine.configure(Some(ORDERED.into()), json!({ "group": { "ordered": true } })).await.is_err() {}
    let retention = json!({ "retention": { "completed": { "count": 1 }, "failed": { "age": 500 } } });
    while nodes[0].engine.configure(Some(RETAINED.into()), retention.clone()).await.is_err() {}
    for queue in event_log::LOGGED {
        while nodes[0].engine.configure(Some(queue.into()), json!({ "eventLog": { "count": 100_000 } })).await.is_err()
        {
        }
        tokio::spawn(event_log::follow(world.clone(), queue));
    }
    // Wait until every worker has read the new settings.
    world.clock.sleep(10_000).await;
    let mut messaged = std::collections::BTreeSet::new();
    let mut send_messages = || {
        let Audit { jobs, losses, .. } = &*world.audit.lock();
        for job in jobs.values().filter(|job| job.queue == STEPPED && messaged.insert((job.seq, *losses))) {
            tokio::spawn(workflow::send_messages(world.clone(), job.clone()));
        }
    };
    // Half of the runs lose no writes, because some guarantees cannot be checked after a loss.
    let losing = tokio::spawn(keep_losing_writes(world.clone(), seed % 2 == 1));
    for step in 0..STEPS {
        send_messages();
        world.clock.sleep(world.below(100)).await;
        let chosen = world.below(3) as usize;
        let node = nodes[chosen].clone();
        let recent = world.audit.lock().jobs.values().nth_back(world.below(12) as usize).cloned();
        match (world.below(100), recent) {
            (0..3, _) => std::mem::replace(&mut nodes[chosen], Node::start(&world, 3 + step).await).crash(),
            (3..6, _) => {
                nodes[chosen] = Node::start(&world, 3 + step).await;
                tokio::spawn(async move { node.shut_down().await });
            }
            (6..13, _) => node.freeze(world.below(3 * LEASE)),
            (13..33, Some(job)) => {
                let edit = if world.one_in(5) { UserEdit::Remove.into() } else { UserEdit::Cancel.into() };
                world
                    .audit
                    .lock()
                    .removed_by_hand
                    .extend(matches!(edit, Edit::User(UserEdit::Remove)).then_some(job.seq));
                tokio::spawn(async move { node.engine.edit(target_of(&job), edit).await });
            }
            (33..37, Some(job)) if job.group().is_some() => {
                let (scope, duration) = (Scope::Group(job.group().unwrap().clone()), world.below(900));
                tokio::spawn(async move { node.engine.pause(job.queue.clone(), scope, Some(duration)).await });
            }
            _ => drop(tokio::spawn(add(world.clone(), node, nodes.clone()))),
        }
    }
    world.is_faulty.store(false, Relaxed);
    losing.await.unwrap();
    for _ in 0..30 {
        world.clock.sleep(3 * LEASE).await;
        send_messages();
        if world.audit.lock().unsettled().is_empty() {
            break;
        }
    }
    let is_readable = |job: &&Arc<Job>| job.queue == STEPPED && job.is_visible() && job.state.is_finished();
    let stepped = Vec::from_iter(world.audit.lock().jobs.values().filter(is_readable).cloned());
    for job in stepped {
        let broken = workflow::audit(&world, &nodes[0].engine, &job).await;
        world.audit.lock().violations.extend(broken);
    }
    // The readers of the event logs need a moment to catch up.
    world.clock.sleep(5_000).await;
    let broken = [graphs::audit(&world, &nodes[0].engine).await, event_log::audit(&world, &nodes[0].engine).await];
    world.audit.lock().violations.extend(broken.concat());
    let audit = world.audit.lock();
    let broken = audit.violations.iter().cloned().chain(audit.unsettled()).next();
    assert_eq!(broken, None, "a promise was broken; replay it with SIM_SEED={seed}");
    STEPS_TAKEN.fetch_add(world.steps.load(Relaxed), Relaxed);
    audit.jobs.values().cloned().collect()
}

fn simulate(seed: u64) -> Vec<Arc<Job>> {
    // The runtime is never shut down. A shutdown would wake the in-place tasks, and their timers would then panic.
    let runtime = ManuallyDrop::new(Builder::new_current_thread().enable_time().start_paused(true).build().unwrap());
    runtime.block_on(run(seed))
}

fn had_run(job: &Job, status: AttemptStatus) -> bool {
    job.details().attempts.iter().any(|attempt| attempt.status == status)
}

fn failed_with(job: &Job, code: FailureCode) -> bool {
    job.details().failure.as_ref().is_some_and(|failure| failure.code == code)
}

type Mishap = (&'static str, fn(&Job) -> bool);

const MISHAPS: [Mishap; 16] = [
    ("a dependant that ran", |job| job.details().dependencies.is_some() && job.state == State::Completed),
    ("a failed dependency", |job| job.details().dependencies.is_some() && failed_with(job, FailureCode::ChildFailed)),
    ("a lease by hand that ran out", |job| job.queue == BY_HAND && had_run(job, AttemptStatus::Stalled)),
    ("a lease by hand that completed", |job| job.queue == BY_HAND && job.state == State::Completed),
    ("a stall", |job| had_run(job, AttemptStatus::Stalled)),
    ("a release", |job| had_run(job, AttemptStatus::Released)),
    ("a postponement", |job| had_run(job, AttemptStatus::Postponed)),
    ("a cancelled run", |job| had_run(job, AttemptStatus::Cancelled)),
    ("a timeout", |job| failed_with(job, FailureCode::Timeout)),
    ("an expiry", |job| failed_with(job, FailureCode::Expired)),
    ("a failed child", |job| failed_with(job, FailureCode::ChildFailed)),
    ("a retried workflow", |job| job.queue == STEPPED && job.state == State::Completed && job.details().retries > 0),
    ("a follow-up", |job| job.details().is_followed),
    ("a lost reservation", |job| job.details().lost_reservation),
    ("a reserved job that started", |job| job.queue == PREFETCHED && job.state == State::Completed && job.token == 1),
    ("retention", |job| {
        job.queue == RETAINED
            && job.state == State::Completed
            && job.opts.remove_on_complete.is_none()
            && !job.is_visible()
    }),
];

#[test]
fn no_promise_is_broken() {
    let setting = |name| std::env::var(name).ok().map(|number| number.parse::<u64>().unwrap());
    if let Some(seed) = setting("SIM_SEED") {
        return drop(simulate(seed));
    }
    let (first, mut unseen) = (setting("SIM_FIRST").unwrap_or(0), Vec::from(MISHAPS));
    for job in (first..first + setting("SIM_RUNS").unwrap_or(RUNS)).flat_map(simulate) {
        unseen.retain(|(_, has_met)| !has_met(&job));
    }
    let unseen = Vec::from_iter(unseen.iter().map(|(name, _)| name));
    assert!(unseen.is_empty(), "the runs never led to {unseen:?}, so they prove too little");
    println!("{} steps", STEPS_TAKEN.load(Relaxed));
}

/// Seeds with rare orders of events, which the first few do not meet. A change to the nodes' calls may make them ordinary.
#[test]
fn a_failover_misleads_no_worker_and_no_retention() {
    [149, 925, 1_069].into_iter().for_each(|seed| drop(simulate(seed)));
}

#[test]
fn a_seed_replays_exactly() {
    assert_eq!(simulate(1_000), simulate(1_000));
}
