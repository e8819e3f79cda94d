//! A simulated handler that uses steps, messages, a throttle, a call and output, and the checks on the jobs that it has run.

use std::collections::BTreeSet;
use std::sync::Arc;

use conveyor::Error;
use conveyor::clock::Clock;
use conveyor::engine::Engine;
use conveyor::engine::output::Part;
use conveyor::input::Name;
use conveyor::job::steps::{StepKind, StepRecord, StepState};
use conveyor::job::{EntryKind, Job, Json, State, Target, Thrown};
use conveyor::store::{EntryRange, Lease};
use conveyor::worker::{HandlerResult, Worker};
use serde_json::{Value, json};
use tokio::sync::mpsc::UnboundedReceiver;

use crate::audit::{Audit, MOST_PASSES, THROTTLE_WINDOW};
use crate::network::World;
use crate::node::{PLAIN, target_of};

pub const STEPPED: &str = "stepped";
const UNDOABLE: &str = "fetch";
const MESSAGES: [&str; 2] = ["first", "second"];
const CLEAN_OUTPUT: [&str; 7] = ["begun", "fetch", "first", "second", "rested", "save", "done"];

/// Plays the part of `js/runtime/steps` for one run. It supports only steps that run one after another.
pub struct Handler {
    pub world: Arc<World>,
    pub worker: Arc<Worker>,
    pub lease: Lease,
    pub answers: UnboundedReceiver<Value>,
    pub early: Vec<Value>,
}

/// Why a handler stopped before its end.
enum Stop {
    Threw,
    Suspended,
}

impl Handler {
    /// `None` if the run was suspended.
    pub async fn run(mut self) -> Option<HandlerResult> {
        let mut outcome = self.program().await;
        if !matches!(outcome, Err(Stop::Suspended)) {
            self.send(json!([{ "end": outcome.is_err().then_some([0; 0]) }]));
            outcome = self.outcome("").await.and(outcome);
        }
        match outcome {
            Ok(()) => Some(Ok(Json::of(&self.lease.token))),
            Err(Stop::Threw) => Some(Err(Thrown::default())),
            Err(Stop::Suspended) => None,
        }
    }

    async fn program(&mut self) -> Result<(), Stop> {
        self.write(Value::Null, "begun".into());
        self.step("fetch").await?;
        for _ in MESSAGES {
            let message = self.open("waitFor", "word", json!({})).await?;
            self.write(Value::Null, message);
        }
        self.open("sleep", "rest", json!({ "duration": 150 })).await?;
        self.write(Value::Null, "rested".into());
        self.open("throttle", "api", json!({ "max": 2 * MOST_PASSES + 1, "duration": THROTTLE_WINDOW, "cost": 2 }))
            .await?;
        self.open("call", "help", json!({})).await?;
        self.step("save").await?;
        self.write(Value::Null, "done".into());
        if self.world.one_in(4) { Err(Stop::Threw) } else { Ok(()) }
    }

    async fn step(&mut self, name: &str) -> Result<Value, Stop> {
        let backoff = json!({ "type": "fixed", "delay": self.world.below(2) * 80 });
        self.open("step", name, json!({ "attempts": 2, "backoff": backoff, "undo": name == UNDOABLE })).await
    }

    async fn open(&mut self, kind: &str, name: &str, options: Value) -> Result<Value, Stop> {
        let child = (kind == "call").then(|| json!([PLAIN, "job", { "attempts": 9 }, null]));
        self.send(json!([{ "open": [kind, 0, 1, name, null, options, child] }]));
        self.outcome(name).await
    }

    /// Acts on the worker's answers until the worker gives a step's outcome, or says that the handler may end.
    async fn outcome(&mut self, name: &str) -> Result<Value, Stop> {
        let idle = json!({ "idle": { "isBusy": false } });
        self.send(json!([idle]));
        loop {
            let answer = if self.early.is_empty() { self.answers.recv().await } else { Some(self.early.remove(0)) };
            let (kind, details) =
                answer.and_then(|it| it.as_object()?.clone().into_iter().next()).ok_or(Stop::Threw)?;
            match kind.as_str() {
                "run" | "undo" => {
                    let (handle, attempt) = (&details[0], &details[1]);
                    if kind == "run" {
                        // The random number distinguishes this try's chunk from the chunks of other tries.
                        self.write(json!([handle, attempt]), format!("{name} {}", self.world.below(1 << 30)).into());
                    }
                    self.world.clock.sleep(self.world.below(if self.world.one_in(6) { 900 } else { 60 })).await;
                    let end = match self.world.one_in(4) {
                        true => json!({ "threw": [handle, attempt, { "name": "Error", "message": "no" }, false] }),
                        false => json!({ "returned": [handle, attempt, []] }),
                    };
                    self.send(json!([end, idle]));
                }
                // `idle` is sent only when no answers are queued. It could return an outcome, which must not overtake
                // an outcome that has already arrived.
                "ready" if self.early.is_empty() => self.send(json!([idle])),
                "resolved" | "ended" => return Ok(details[1][0].clone()),
                "suspended" | "over" => return Err(Stop::Suspended),
                "ready" | "written" | "wait" => {}
                _ => return Err(Stop::Threw),
            }
        }
    }

    fn write(&mut self, owner: Value, chunk: Value) {
        self.send(json!([{ "write": [owner, 1, [chunk]] }]));
    }

    fn send(&mut self, requests: Value) {
        let answers = self.worker.request(self.lease, serde_json::from_str(&requests.to_string()).unwrap());
        self.early.extend(answers.iter().map(|answer| json!(answer)));
    }
}

/// Resends each message until it is acknowledged, as a careful user would. If the engine lost an acknowledged message,
/// the job would wait for ever, and the audit would report it as stranded.
pub async fn send_messages(world: Arc<World>, job: Arc<Job>) {
    for message in MESSAGES {
        loop {
            world.clock.sleep(world.below(400)).await;
            let engine = world.newest_engine.lock().clone().unwrap();
            let sent = engine.send(target_of(&job), "word".into(), Json::of(&message), Some(Name(message.into())));
            let answer = tokio::time::timeout(std::time::Duration::from_secs(3), sent).await;
            if matches!(answer, Ok(Ok(()) | Err(Error::InvalidState { .. } | Error::JobNotFound { .. }))) {
                break;
            }
        }
    }
}

/// Reads a job's output to the end. Returns the finished job, and the chunks that the reader has by then.
async fn read_output(engine: &Engine, target: Target) -> conveyor::Result<(Arc<Job>, Vec<String>)> {
    let (mut reader, mut output) = (engine.read_output(target, None).await?, Vec::new());
    loop {
        for part in reader.next().await?.unwrap() {
            match part {
                Part::Chunks(cursor, pack) => {
                    output.extend(pack.1[cursor.taken..].iter().map(|chunk| chunk.as_str().trim_matches('"').into()));
                }
                Part::Reset(_) => output.clear(),
                Part::Outcome(job) => return Ok((job, output)),
                _ => {}
            }
        }
    }
}

pub async fn read_live(world: Arc<World>, engine: Arc<Engine>, target: Target) {
    let reading = read_output(&engine, target).await;
    world.audit.lock().readings.extend(reading);
}

/// Checks a finished job's steps and output, and returns the guarantees that were broken.
pub async fn audit(world: &World, engine: &Engine, job: &Job) -> Vec<String> {
    let range = EntryRange::all(job, EntryKind::Step);
    let (mut completed, mut broken) = (BTreeSet::new(), Vec::new());
    let mut to_undo = 0;
    for (_, entry) in engine.entries(vec![range]).await.unwrap() {
        let record: StepRecord = serde_json::from_str(entry.body.as_str()).unwrap();
        broken.extend(completed.contains(&record.index).then(|| format!("a recorded step ran again: {record:?}")));
        completed.extend((record.state == StepState::Completed).then_some(record.index));
        to_undo += i32::from(record.has_undo) - i32::from(record.kind == StepKind::Undo && record.ended_at.is_some());
    }
    let is_excused = job.details().failure.as_ref().is_some_and(|it| it.reason.contains("could not be undone"));
    let is_settled = job.state == State::Completed || to_undo == 0 || is_excused || !job.is_visible();
    broken.extend((!is_settled).then(|| format!("a job has failed with a step that is not undone: {job:?}")));
    let (_, stored) = read_output(engine, target_of(job)).await.unwrap();
    let Audit { readings, losses, .. } = &*world.audit.lock();
    let is_misled = |(end, had): &&(Arc<Job>, _)| end.id == job.id && end.version == job.version && *had != stored;
    broken.extend(readings.iter().find(is_misled).map(|(_, had)| format!("a reader has {had:?}, and not {stored:?}")));
    let mut output = Vec::from_iter(stored.iter().filter_map(|chunk| chunk.split(' ').next()));
    if *losses > 0 && output.get(2) == Some(&MESSAGES[1]) {
        // The first message was lost and sent again, so the second has overtaken it.
        let in_order = |chunk| MESSAGES.iter().position(|it| *it == chunk).map_or(chunk, |nth| MESSAGES[1 - nth]);
        output = output.into_iter().map(in_order).collect();
    }
    let is_clean = CLEAN_OUTPUT.get(..output.len()).is_some_and(|start| start == output)
        && (job.state != State::Completed || output.len() == CLEAN_OUTPUT.len());
    broken.extend((!is_clean).then(|| format!("the output is not that of one clean run: {output:?} of {job:?}")));
    broken
}
