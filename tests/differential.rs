//! The same random operations, on every store, must give the same answers and leave the same jobs.

mod support;

use conveyor::engine::{LogStart, Scope};
use conveyor::input::Whole;
use conveyor::job::event_log::LogCursor;
use conveyor::job::view::JobData;
use conveyor::job::{Edit, EngineEdit, Event, Holder, Job, Json, RetryFrom, State, Thrown, UserEdit, WorkerEdit};
use conveyor::store::{Claim, Depth, Line, Select};
use fastrand::Rng;
use serde_json::{Value, json};
use support::{LEASE, Node, QUEUE, TestDatabase, new_job, target};
use tokio_util::sync::CancellationToken;

const SEEDS: u64 = 4;
const STEPS: usize = 250;

fn pick<T>(random: &mut Rng, options: Vec<T>) -> T {
    random.choice(options).unwrap()
}

fn some_id(random: &mut Rng) -> String {
    format!("j{}", random.u8(..24))
}

fn some_options(random: &mut Rng) -> Value {
    let mut opts = json!({});
    let features = [
        ("attempts", json!(3)),
        ("backoff", json!({ "type": "fixed", "delay": 700 })),
        ("delay", json!(random.u32(..3_000))),
        ("priority", json!(random.u8(..3))),
        ("lifo", json!(true)),
        ("expiresIn", json!(random.u32(1..9_000))),
        ("deduplication", json!({ "key": format!("k{}", random.u8(..3)), "ttl": 4_000 })),
        ("removeOnComplete", pick(random, vec![json!(true), json!("2s")])),
        ("removeOnFail", pick(random, vec![json!(true), json!("2s")])),
        ("onOutcome", json!({ "queueName": "outcomes" })),
        ("failParentOnChildFailure", pick(random, vec![json!("ignore"), json!("remove")])),
        ("onFailure", pick(random, vec![json!("wait"), json!("continue")])),
    ];
    for (name, value) in features.into_iter().filter(|_| random.u8(..5) == 0) {
        opts[name] = value;
    }
    if random.u8(..30) == 0 {
        opts["group"] = json!({ "id": format!("g{}", random.u8(..3)), "maxSize": 2 });
    }
    opts
}

fn some_edit(random: &mut Rng) -> Edit {
    let (thrown, priority) = (Thrown { message: "no".into(), ..Thrown::default() }, Whole(random.u32(..3)));
    let by_users = [
        UserEdit::Cancel.into(),
        UserEdit::Retry(RetryFrom::Failure).into(),
        UserEdit::Remove.into(),
        UserEdit::Promote.into(),
        UserEdit::Detach.into(),
        UserEdit::ChangeDelay(900).into(),
        UserEdit::ChangePriority(priority).into(),
    ];
    let by_workers = [
        WorkerEdit::Complete(Json::null()).into(),
        WorkerEdit::Fail(thrown).into(),
        WorkerEdit::Release.into(),
        UserEdit::Postpone(500).into(),
        UserEdit::WaitForChildren.into(),
    ];
    let others = [
        UserEdit::Log("line".into()).into(),
        UserEdit::UpdateData(Json::of(&random.u8(..))).into(),
        EngineEdit::Claim { holder: Holder::running("w".into()), duration: LEASE }.into(),
    ];
    pick(random, by_users.into_iter().chain(by_workers).chain(others).collect())
}

/// Describes a job for comparison between stores. A generated id is random, so it is replaced with a placeholder.
fn describe(job: &Job) -> String {
    let id = if job.generated_id().is_some() { "generated".into() } else { job.id.clone() };
    Json::string_of(&JobData::of(&Job { id, ..job.clone() }))
}

async fn step(node: &Node, random: &mut Rng) -> String {
    let (engine, queue) = (&node.engine, || QUEUE.into());
    let name = pick(random, vec!["a", "b"]);
    match random.u8(..100) {
        0..22 => {
            let jobs = (0..random.usize(1..4)).rev().map(|later| {
                let mut opts = some_options(random);
                match random.u8(..8) {
                    0 => opts["deduplication"] = json!({ "key": format!("k{}", random.u8(..3)), "replace": true }),
                    1 => opts["deduplication"] = json!({ "key": "k0", "debounce": 800, "maxWait": 2_000 }),
                    2 | 3 => {
                        let other = json!({ "queueName": QUEUE, "id": some_id(random) });
                        let (name, link) =
                            if random.bool() { ("parent", other) } else { ("dependsOn", json!([other])) };
                        (opts[name], opts["jobId"]) = (link, some_id(random).into());
                    }
                    // This job gets no id. If its key were taken, and a later job of the same call had its id, a store
                    // could return either job as the duplicate.
                    _ if later > 0 && opts.get("deduplication").is_some() => {}
                    _ => opts["jobId"] = some_id(random).into(),
                }
                new_job(QUEUE, name, opts)
            });
            let added = engine.add(jobs.collect()).await;
            format!(
                "add {:?}",
                added.map(|added| added.rows.iter().map(|row| (row.is_new, describe(&row.job))).collect::<Vec<_>>())
            )
        }
        22..30 => {
            let ids: Vec<_> = (0..random.usize(2..6))
                .map(|nth| if nth == 1 { some_id(random) } else { format!("f{}", random.u32(..)) })
                .collect();
            let nodes = ids
                .iter()
                .enumerate()
                .map(|(nth, id)| (id.as_str(), some_options(random), (nth > 0).then(|| random.usize(..nth))));
            format!("flow {:?}", node.add_flow(nodes.collect()).await.map_err(|error| std::mem::discriminant(&error)))
        }
        30..45 => {
            let claim = Claim {
                queue: queue(),
                holder: Holder::running("w".into()),
                limit: random.usize(1..5),
                duration: 5_000,
                names: pick(random, vec![None, None, Some(["job".into()].into()), Some(["other".into()].into())]),
                is_indexed: false,
            };
            let exchanged = engine.exchange(Vec::new(), Some(claim)).await.unwrap();
            let claimed = engine.with_journal(exchanged.claimed).await.unwrap();
            let obstacles = (exchanged.has_groups, exchanged.has_other_names);
            format!("claim {obstacles:?} {:?}", claimed.iter().map(|job| describe(job)).collect::<Vec<_>>())
        }
        45..82 => {
            let states = vec![
                State::Active,
                State::Active,
                State::Waiting,
                State::WaitingChildren,
                State::Delayed,
                State::Failed,
            ];
            let state = pick(random, states);
            let jobs = node.list(state).await;
            let id = random
                .choice(&jobs)
                .filter(|job| job.details().tick.is_none())
                .map_or_else(|| "none".into(), |job| job.id.clone());
            let edit = if state == State::Active && random.bool() {
                WorkerEdit::Complete(Json::of(&1)).into()
            } else {
                some_edit(random)
            };
            // An edit to the logs or the progress returns the job without its payload, so that job is not compared.
            let is_note = edit.is_note();
            format!("edit {:?}", engine.edit(target(&id), edit).await.map(|job| (!is_note).then(|| describe(&job))))
                .replace(&*id, "it")
        }
        82..90 => format!("pass {:?}", node.pass(random.i64(1..3_000)).await),
        90..93 => {
            let scope = pick(random, vec![Scope::Name(name.into()), Scope::Group("g1".into())]);
            match random.u8(..3) {
                0 => format!("pause {:?}", engine.pause(queue(), scope, None).await),
                _ => {
                    engine.resume(queue(), scope).await.unwrap();
                    // Resuming a name may also unpark jobs whose group is still paused. The next claim would park those
                    // jobs again. Pausing the group again does that now, so that the stores can be compared.
                    let group = || Scope::Group("g1".into());
                    let is_paused = engine.is_paused(queue(), group()).await.unwrap();
                    format!("resume {:?}", if is_paused { engine.pause(queue(), group(), None).await } else { Ok(()) })
                }
            }
        }
        93 => format!(
            "retry {:?}",
            engine.bulk(queue(), conveyor::engine::BulkAction::Retry, Default::default(), None).await
        ),
        94 => format!("clean {:?}", engine.clean(queue(), pick(random, State::ALL.into()), 2_000).await),
        95 => format!("promote {:?}", engine.promote_jobs(queue()).await),
        96 => format!(
            "every {:?}",
            engine.add(vec![new_job(QUEUE, name, json!({ "repeat": { "every": "4s" } }))]).await.map(drop)
        ),
        _ => {
            let groups = engine
                .read(move |rows| {
                    Box::pin(
                        async move { rows.groups(&QUEUE.into(), conveyor::store::Lane::Grouped, &"".into(), 2).await },
                    )
                })
                .await
                .unwrap();
            let (limit, newest_first) = (random.usize(1..4), random.bool());
            let lines = [Line::Ungrouped, Line::AllGrouped, Line::Groups(groups.clone())];
            let heads = engine
                .select(
                    lines.map(|line| Select::Next { queue: queue(), line, limit, newest_first, names: None }).into(),
                    Depth::Whole,
                )
                .await;
            // A store may return these jobs in any order.
            let mut heads = Vec::from_iter(heads.unwrap().iter().map(|job| describe(job)));
            heads.sort();
            format!("heads {groups:?} {heads:?}")
        }
    }
}

async fn history(place: TestDatabase, seed: u64) -> Vec<String> {
    let (node, mut random, mut history) = (place.node().await, Rng::with_seed(seed), Vec::new());
    node.engine.configure(Some(QUEUE.into()), json!({ "eventLog": { "count": 40 } })).await.unwrap();
    for nth in 0..STEPS {
        history.push(step(&node, &mut random).await);
        let counts = node.engine.queue_info(QUEUE.into()).await.unwrap().counts;
        history.push(format!("{counts:?}, next due {:?}", node.engine.next_due(QUEUE.into()).await));
        history.push(format!("outcomes {:?}", node.engine.count("outcomes".into(), State::Waiting).await));
        if nth % 10 == 9 {
            let never = CancellationToken::new();
            let page = node.engine.read_events(&QUEUE.into(), LogStart::Oldest, 0, &never).await.unwrap();
            let brief =
                |(cursor, it): &(LogCursor, Event)| (cursor.number, it.event_type, it.state, it.attempt, it.reason);
            history.push(format!("events {:?}", Vec::from_iter(page.events.iter().map(brief))));
        }
        for state in State::ALL.into_iter().filter(|_| nth % 10 == 9) {
            history.extend(node.list(state).await.iter().map(|job| describe(job)));
        }
    }
    node.engine.close().await;
    history
}

#[tokio::test]
async fn the_stores_do_not_differ() {
    let seeds = std::env::var("DIFF_SEEDS").map_or(SEEDS, |seeds| seeds.parse().unwrap());
    let mut completed = 0;
    for seed in 0..seeds {
        let expected = history(support::memory().unwrap(), seed).await;
        completed += expected.iter().filter(|line| line.contains(r#""state":"completed""#)).count();
        for (name, place) in
            [("SQLite", support::sqlite()), ("PostgreSQL", support::postgres()), ("Redis", support::redis())]
        {
            let Some(place) = place else { continue };
            let found = history(place, seed).await;
            for (nth, (found, expected)) in found.iter().zip(&expected).enumerate() {
                assert_eq!(found, expected, "{name} differs from memory at line {nth} of seed {seed}");
            }
            assert_eq!(found.len(), expected.len(), "{name} differs from memory in length, with seed {seed}");
        }
    }
    assert!(completed > 0, "the operations never got a job as far as completing");
}
