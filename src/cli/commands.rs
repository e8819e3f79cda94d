//! Dispatches the client commands, and implements the basic ones for queues, jobs and schedules.

use std::collections::HashMap;

use axum::http::Method;
use serde_json::json;
use serde_json::value::RawValue;

use super::args::{ClientCommand, Jobs, OneJob, Schedules};
use super::client::{Client, escape};
use super::fields::{Fields, parse};
use super::output::{Output, printable};
use super::{Stop, follow};
use crate::api::MOST_PER_PAGE;
use crate::engine::BulkAction;
use crate::job::State;

pub(super) fn check_json(what: &str, text: &str) -> Result<(), Stop> {
    let refuse = |error| Stop::Failed(format!("Invalid JSON in {what}: {error}; quote it like '{{\"key\": 1}}'"));
    serde_json::from_str::<&RawValue>(text).map(drop).map_err(refuse)
}

pub(super) fn queue_path(queue: &str) -> String {
    format!("/v1/queues/{}", escape(queue))
}

pub(super) fn schedule_path(queue: &str, key: &str) -> String {
    format!("{}/schedules/{}", queue_path(queue), escape(key))
}

fn job_path(job: &OneJob) -> String {
    format!("{}/jobs/{}", queue_path(&job.queue), escape(&job.id))
}

/// Returns the exit status.
pub async fn run(command: ClientCommand, client: &Client, out: &Output) -> Result<i32, Stop> {
    let invocation = Invocation { client, out };
    match command {
        ClientCommand::Events { queue, event_type, after: None } => {
            return follow::events(client, out, &queue, &event_type).await;
        }
        ClientCommand::Events { queue, event_type, after: Some(after) } => {
            return follow::event_log(client, out, &queue, &event_type, &after).await;
        }
        ClientCommand::Jobs(Jobs::Watch(job)) => {
            return follow::job(client, out, &format!("{}/watch", job_path(&job))).await;
        }
        ClientCommand::Jobs(Jobs::Output(job)) => {
            return follow::output(client, out, &format!("{}/output", job_path(&job))).await;
        }
        ClientCommand::Jobs(Jobs::Steps(job)) => invocation.steps(&job).await,
        ClientCommand::Jobs(Jobs::Send { job, name, value, message_id }) => {
            invocation.send(&job, &name, &value, message_id).await
        }
        ClientCommand::Queues => invocation.queues().await,
        ClientCommand::Status { queue } => invocation.status(queue).await,
        ClientCommand::Workers => invocation.workers().await,
        ClientCommand::History { queue, since, until, step } => invocation.history(&queue, &since, until, step).await,
        ClientCommand::Failures { queue, since } => invocation.failures(&queue, &since).await,
        ClientCommand::Audit { since, limit } => invocation.audit(since, limit as usize).await,
        ClientCommand::Erase { filter, yes } => invocation.erase(&filter, yes).await,
        ClientCommand::Groups { queue } => invocation.groups(&queue).await,
        ClientCommand::Jobs(Jobs::Find { queue, filter, limit }) => {
            invocation.find(&queue, &filter, limit as usize).await
        }
        ClientCommand::Jobs(Jobs::Locate { id }) => invocation.locate(&id).await,
        ClientCommand::Jobs(Jobs::RetryAll(bulk)) => invocation.bulk(BulkAction::Retry, bulk).await,
        ClientCommand::Jobs(Jobs::CancelAll(bulk)) => invocation.bulk(BulkAction::Cancel, bulk).await,
        ClientCommand::Jobs(Jobs::RemoveAll(bulk)) => invocation.bulk(BulkAction::Remove, bulk).await,
        ClientCommand::Jobs(Jobs::Update { job, data }) => invocation.update(&job, data).await,
        ClientCommand::Schedules(Schedules::Run { queue, key }) => {
            let job = invocation.ask(Method::POST, &format!("{}/run", schedule_path(&queue, &key))).await?;
            invocation.print_job(&job, |job| job.text("id"))
        }
        ClientCommand::Pause { scope, duration } => invocation.set_paused(scope, true, duration).await,
        ClientCommand::Resume(scope) => invocation.set_paused(scope, false, None).await,
        ClientCommand::Pauses { queue } => invocation.pauses(&queue).await,
        ClientCommand::Settings(owner) => invocation.settings(&owner, None).await,
        ClientCommand::Configure { owner, settings } => invocation.settings(&owner, Some(settings)).await,
        ClientCommand::ReleaseKey { queue, key } => invocation.release_key(&queue, &key).await,
        ClientCommand::Schedules(Schedules::Pause { queue, key }) => {
            invocation.set_schedule_paused(&queue, &key, true).await
        }
        ClientCommand::Schedules(Schedules::Resume { queue, key }) => {
            invocation.set_schedule_paused(&queue, &key, false).await
        }
        ClientCommand::Jobs(Jobs::Add { queue, name, data, opts }) => invocation.add(&queue, &name, &data, &opts).await,
        ClientCommand::Jobs(Jobs::List { queue, state, limit }) => invocation.list(&queue, state, limit as usize).await,
        ClientCommand::Jobs(Jobs::Get(job)) => invocation.show(&job).await,
        ClientCommand::Jobs(Jobs::Cancel(job)) => invocation.steer(&job, "cancel").await,
        ClientCommand::Jobs(Jobs::Retry { job, from_start, from_step }) => {
            let mut query = url::form_urlencoded::Serializer::new(String::new());
            query.extend_pairs(from_start.then_some(("fromStart", "true".into())).or(Some("fromStep").zip(from_step)));
            let verb = format!("retry?{}", query.finish());
            drop(query);
            invocation.steer(&job, verb.trim_end_matches('?')).await
        }
        ClientCommand::Jobs(Jobs::Promote(job)) => invocation.steer(&job, "promote").await,
        ClientCommand::Jobs(Jobs::Detach(job)) => invocation.steer(&job, "detach").await,
        ClientCommand::Jobs(Jobs::Remove(job)) => invocation.remove(&job_path(&job), &job.id).await,
        ClientCommand::Schedules(Schedules::List { queue }) => invocation.schedules(&queue).await,
        ClientCommand::Schedules(Schedules::Remove { queue, key }) => {
            invocation.remove(&schedule_path(&queue, &key), &key).await
        }
    }
    .map(|()| 0)
}

pub(super) struct Invocation<'a> {
    pub client: &'a Client,
    pub out: &'a Output,
}

impl Invocation<'_> {
    pub(super) async fn ask(&self, method: Method, path: &str) -> Result<String, Stop> {
        self.client.fetch(method, path, String::new()).await
    }

    pub(super) async fn items(&self, path: &str, name: &str) -> Result<(Vec<Box<RawValue>>, Fields), Stop> {
        let page: Fields = parse(&self.ask(Method::GET, path).await?)?;
        Ok((parse(&page.text(name))?, page))
    }

    pub(super) fn print(
        &self,
        items: &[Box<RawValue>],
        titles: &[&str],
        row: impl Fn(Fields) -> Vec<String>,
    ) -> Result<(), Stop> {
        if self.out.is_json {
            return items.iter().try_for_each(|item| self.out.json(item.get()));
        }
        self.out.table(titles, items.iter().map(|item| parse(item.get()).map(&row)).collect::<Result<_, _>>()?)
    }

    fn print_job(&self, job: &str, describe: impl FnOnce(Fields) -> String) -> Result<(), Stop> {
        if self.out.is_json { self.out.json(job) } else { self.out.line(&printable(&describe(parse(job)?))) }
    }

    async fn queues(&self) -> Result<(), Stop> {
        let states = State::ALL.map(|state| state.as_str().to_uppercase());
        let titles = Vec::from_iter(["QUEUE"].into_iter().chain(states.iter().map(String::as_str)).chain(["PAUSED"]));
        self.print(&self.items("/v1/queues", "queues").await?.0, &titles, |queue| {
            let counts: HashMap<State, u64> = queue.get("counts").unwrap_or_default();
            let names: Vec<String> = queue.get("pausedNames").unwrap_or_default();
            let paused = if queue.get("paused") == Some(true) { "paused".into() } else { names.join(", ") };
            let counts = State::ALL.map(|state| counts.get(&state).unwrap_or(&0).to_string());
            [queue.text("name")].into_iter().chain(counts).chain([paused]).collect()
        })
    }

    async fn add(&self, queue: &str, name: &str, data: &str, opts: &str) -> Result<(), Stop> {
        check_json("data", data)?;
        check_json("--opts", opts)?;
        let body = format!(r#"{{"name":{},"data":{data},"opts":{opts}}}"#, json!(name));
        self.print_job(&self.client.fetch(Method::POST, &format!("{}/jobs", queue_path(queue)), body).await?, |job| {
            job.text("id")
        })
    }

    /// Fetches up to `limit` items of a listing, following its cursors from page to page. `path` must already contain a
    /// `?`.
    pub(super) async fn pages(&self, path: &str, name: &str, limit: usize) -> Result<Vec<Box<RawValue>>, Stop> {
        let (mut all, mut cursor) = (Vec::new(), Some(String::new()));
        while let Some(after) = cursor.filter(|_| all.len() < limit) {
            let size = (limit - all.len()).min(MOST_PER_PAGE);
            let (items, page) = self.items(&format!("{path}&limit={size}&cursor={}", escape(&after)), name).await?;
            all.extend(items);
            cursor = page.get("nextCursor");
        }
        Ok(all)
    }

    async fn update(&self, job: &OneJob, data: String) -> Result<(), Stop> {
        check_json("data", &data)?;
        let job = self.client.fetch(Method::PUT, &format!("{}/data", job_path(job)), data).await?;
        self.print_job(&job, |job| format!("Updated {}", job.text("id")))
    }

    async fn list(&self, queue: &str, state: State, limit: usize) -> Result<(), Stop> {
        let path = format!("{}/jobs?state={state}&payloads={}", queue_path(queue), self.out.is_json);
        let jobs = self.pages(&path, "jobs", limit).await?;
        let fields = ["id", "name", "state", "attemptsMade", "progress", "createdAt", "failedReason"];
        let titles = ["ID", "NAME", "STATE", "FAILURES", "PROGRESS", "CREATED", "ERROR"];
        self.print(&jobs, &titles, |job| fields.map(|name| crate::input::cut(&job.text(name), 255).into()).into())
    }

    async fn show(&self, job: &OneJob) -> Result<(), Stop> {
        let job = self.ask(Method::GET, &job_path(job)).await?;
        if self.out.is_json {
            return self.out.json(&job);
        }
        let job: Fields = parse(&job)?;
        let first = ["id", "name", "queueName", "state", "data", "returnvalue"];
        let names = first.into_iter().chain(job.0.keys().map(String::as_str).filter(|name| !first.contains(name)));
        let rows = names
            .map(|name| vec![name.into(), job.text(name)])
            .filter(|row| !["", "[]", "{}"].contains(&row[1].as_str()));
        self.out.table(&["FIELD", "VALUE"], rows.collect())
    }

    async fn steps(&self, job: &OneJob) -> Result<(), Stop> {
        let (steps, _) = self.items(&format!("{}/steps", job_path(job)), "steps").await?;
        self.print(&steps, &["NAME", "KIND", "STATE", "ATTEMPTS", "STARTED", "ENDED", "OUTCOME"], |step| {
            let outcome =
                step.get::<Fields>("error").map_or_else(|| step.text("result"), |error| error.text("message"));
            let mut cells = ["name", "kind", "state", "attempts", "startedAt", "endedAt"].map(|name| step.text(name));
            let scope = step.get::<Vec<String>>("scope").unwrap_or_default();
            let key = Some(step.text("key")).filter(|key| !key.is_empty()).map(|key| format!("[{key}]"));
            cells[0] = [scope, vec![step.text("name")]].concat().join("/") + &key.unwrap_or_default();
            cells.into_iter().chain([crate::input::cut(&outcome, 255).into()]).collect()
        })
    }

    async fn send(&self, job: &OneJob, name: &str, value: &str, id: Option<String>) -> Result<(), Stop> {
        check_json("the value", value)?;
        let body = format!(r#"{{"name":{},"value":{value},"id":{}}}"#, json!(name), json!(id));
        self.client.fetch(Method::POST, &format!("{}/messages", job_path(job)), body).await?;
        self.out.report(&json!({ "sent": name }), &format!("Sent {name} to {}", job.id))
    }

    async fn steer(&self, job: &OneJob, verb: &str) -> Result<(), Stop> {
        self.print_job(&self.ask(Method::POST, &format!("{}/{verb}", job_path(job))).await?, |job| {
            let state = match (job.text("state").as_str(), job.text("cancelledAt").is_empty()) {
                (state, true) => state.into(),
                ("failed", false) => "cancelled".into(),
                (_, false) => String::from("being cancelled"),
            };
            format!("{} is {state}", job.text("id"))
        })
    }

    async fn remove(&self, path: &str, name: &str) -> Result<(), Stop> {
        self.ask(Method::DELETE, path).await?;
        self.out.report(&json!({ "removed": name }), &format!("Removed {name}"))
    }

    async fn schedules(&self, queue: &str) -> Result<(), Stop> {
        let (schedules, _) = self.items(&format!("{}/schedules", queue_path(queue)), "schedules").await?;
        self.print(&schedules, &["KEY", "NAME", "WHEN", "RUNS", "NEXT RUN"], |schedule| {
            let when = match schedule.get("every") {
                Some(ms) => format!("every {}", humantime::format_duration(crate::clock::duration(ms))),
                None => format!("{} ({})", schedule.text("cron"), schedule.text("tz")),
            };
            let next = if schedule.get("paused") == Some(true) { "paused".into() } else { schedule.text("nextRunAt") };
            vec![schedule.text("key"), schedule.text("name"), when, schedule.text("runs"), next]
        })
    }
}
