//! The commands that search, act in bulk, and show how queues are doing.

use std::collections::HashMap;

use axum::http::Method;
use serde_json::json;
use serde_json::value::RawValue;

use super::Stop;
use super::args::{Bulk, Filter};
use super::client::{escape, query};
use super::commands::{Invocation, queue_path};
use super::fields::{Fields, parse};
use super::output::note;
use crate::engine::BulkAction;
use crate::input::cut;
use crate::job::State;
use crate::job::filter::FilterOptions;

impl Filter {
    /// The parts other than the states.
    fn parts(&self) -> [(&'static str, Option<&str>); 7] {
        let Self { name, group, since, until, text, meta, data, .. } = self;
        [
            ("name", name),
            ("group", group),
            ("since", since),
            ("until", until),
            ("text", text),
            ("meta", meta),
            ("data", data),
        ]
        .map(|(name, value)| (name, value.as_deref()))
    }

    fn query(&self) -> String {
        query(self.state.iter().map(|status| ("state", Some(status.as_str()))).chain(self.parts()))
    }

    fn body(&self) -> serde_json::Value {
        let states =
            Some(Vec::from_iter(self.state.iter().map(|status| status.as_str()))).filter(|all| !all.is_empty());
        let parts = self.parts().into_iter().filter_map(|(name, value)| Some((name, json!(value?))));
        parts.chain(states.map(|states| ("states", json!(states)))).collect()
    }
}

fn jobs(count: u64) -> String {
    format!("{count} job{}", if count == 1 { "" } else { "s" })
}

fn jobs_match(count: u64) -> String {
    format!("{} match{}", jobs(count), if count == 1 { "es" } else { "" })
}

fn trouble(queue: &Fields) -> String {
    let (names, recent) =
        (queue.get::<Vec<String>>("unservedNames").unwrap_or_default(), queue.get::<Fields>("recent"));
    let failures = recent.map_or(0, |recent| ["failed", "retried"].iter().filter_map(|it| recent.get::<u64>(it)).sum());
    let is = |name| queue.get(name) == Some(true);
    let signs = [
        is("paused").then(|| "paused".into()),
        is("unserved")
            .then(|| if names.is_empty() { "no worker".into() } else { format!("no worker for {}", names.join(", ")) }),
        (failures > 0).then(|| format!("{failures} failed attempts in 15m")),
        is("backingOff").then(|| "backing off".into()),
    ];
    Vec::from_iter(signs.into_iter().flatten()).join("; ")
}

impl Invocation<'_> {
    fn print_columns(&self, items: &[Box<RawValue>], columns: &[(&str, &str)]) -> Result<(), Stop> {
        let titles = Vec::from_iter(columns.iter().map(|(title, _)| *title));
        self.print(items, &titles, |item| columns.iter().map(|(_, name)| item.text(name)).collect())
    }

    fn print_found(&self, jobs: &[Box<RawValue>]) -> Result<(), Stop> {
        self.print(jobs, &["QUEUE", "ID", "NAME", "STATE", "CREATED", "ERROR"], |job| {
            let mut cells =
                ["queueName", "id", "name", "state", "createdAt", "failedReason"].map(|name| job.text(name));
            if job.text("failedCode") == "cancelled" {
                (cells[3], cells[5]) = ("cancelled".into(), String::new());
            }
            cells.map(|cell| cut(&cell, 255).into()).into()
        })
    }

    pub(super) async fn find(&self, queue: &str, filter: &Filter, limit: usize) -> Result<(), Stop> {
        let path = format!("{}/search?payloads={}&{}", queue_path(queue), self.out.is_json, filter.query());
        self.print_found(&self.pages(&path, "jobs", limit).await?)
    }

    pub(super) async fn locate(&self, id: &str) -> Result<(), Stop> {
        let (mut jobs, mut cursor) = (Vec::new(), Some(String::new()));
        while let Some(after) = cursor {
            let (items, page) =
                self.items(&format!("/v1/jobs?id={}&cursor={}", escape(id), escape(&after)), "jobs").await?;
            jobs.extend(items);
            cursor = page.get("nextCursor");
        }
        if jobs.is_empty() {
            return Err(Stop::Failed(format!("No job has an id that is, or starts or ends with, {id:?}")));
        }
        self.print_found(&jobs)
    }

    pub(super) async fn bulk(&self, action: BulkAction, Bulk { queue, mut filter, yes }: Bulk) -> Result<(), Stop> {
        let (verb, done) = [("retry", "Retried"), ("cancel", "Cancelled"), ("remove", "Removed")][action as usize];
        if filter.state.is_empty() {
            filter.state = action.usual().collect();
        }
        action.check(&FilterOptions {
            states: Some(filter.state.clone()),
            text: filter.text.clone(),
            ..Default::default()
        })?;
        let matching = self.count(&queue, &filter).await?;
        let (queue, query, matches) = (queue_path(&queue), filter.query(), jobs_match(matching));
        if !yes {
            return self.out.report(&json!({ "matching": matching }), &format!("{matches}; pass --yes to {verb} them"));
        }
        note(&matches);
        let changed: Fields =
            parse(&self.ask(Method::POST, &format!("{queue}/bulk/{verb}?{query}&limit={matching}")).await?)?;
        let count = changed.get::<u64>("count").unwrap_or(0);
        self.out.report(&json!({ "count": count }), &format!("{done} {}", jobs(count)))
    }

    async fn count(&self, queue: &str, filter: &Filter) -> Result<u64, Stop> {
        let (queue, query, mut matching, mut cursor) = (queue_path(queue), filter.query(), 0, Some(String::new()));
        while let Some(after) = cursor {
            let part: Fields = parse(&self.ask(Method::GET, &format!("{queue}/count?{query}&cursor={after}")).await?)?;
            (matching, cursor) = (matching + part.get::<u64>("count").unwrap_or(0), part.get("nextCursor"));
        }
        Ok(matching)
    }

    pub(super) async fn erase(&self, filter: &Filter, yes: bool) -> Result<(), Stop> {
        let body = filter.body();
        crate::input::decode::<FilterOptions>(body.clone(), crate::input::Source::Code)?.refuse_empty()?;
        if yes {
            let erased: Fields = parse(&self.client.fetch(Method::POST, "/v1/erase", body.to_string()).await?)?;
            let count = erased.get::<u64>("count").unwrap_or(0);
            return self.out.report(&json!({ "count": count }), &format!("Erased {}", jobs(count)));
        }
        let names: Fields = parse(&self.ask(Method::GET, "/v1/queue-names").await?)?;
        let mut matching = 0;
        for queue in names.get::<Vec<String>>("names").unwrap_or_default() {
            matching += self.count(&queue, filter).await?;
        }
        let advice =
            "pass --yes to erase them for good, with their descendants and outcome jobs. No step's undo will run";
        self.out.report(&json!({ "matching": matching }), &format!("{}; {advice}", jobs_match(matching)))
    }

    pub(super) async fn status(&self, queue: Option<String>) -> Result<(), Stop> {
        let queues = match queue {
            Some(queue) => vec![parse(&self.ask(Method::GET, &(queue_path(&queue) + "/overview")).await?)?],
            None => self.items("/v1/overview", "queues").await?.0,
        };
        let titles = ["QUEUE", "WAITING", "OLDEST", "ACTIVE", "FAILED", "CANCELLED", "WORKERS", "TROUBLE"];
        self.print(&queues, &titles, |queue| {
            let counts: HashMap<State, u64> = queue.get("counts").unwrap_or_default();
            let (count, number) =
                (|state| counts.get(&state).copied().unwrap_or(0), |name| queue.get(name).unwrap_or(0));
            let oldest = std::time::Duration::from_secs(number("oldestWaitingMs") / 1_000);
            vec![
                queue.text("name"),
                count(State::Waiting).to_string(),
                humantime::format_duration(oldest).to_string(),
                count(State::Active).to_string(),
                count(State::Failed).saturating_sub(number("cancelled")).to_string(),
                queue.text("cancelled"),
                queue.text("workers"),
                trouble(&queue),
            ]
        })
    }

    pub(super) async fn workers(&self) -> Result<(), Stop> {
        let columns = [
            ("QUEUE", "queueName"),
            ("ID", "id"),
            ("HOST", "host"),
            ("PID", "pid"),
            ("VERSION", "version"),
            ("ACTIVE", "active"),
            ("CONCURRENCY", "concurrency"),
            ("STARTED", "startedAt"),
            ("NAMES", "names"),
        ];
        self.print_columns(&self.items("/v1/workers", "workers").await?.0, &columns)
    }

    pub(super) async fn history(
        &self,
        queue: &str,
        since: &str,
        until: Option<String>,
        step: Option<String>,
    ) -> Result<(), Stop> {
        let range = query([("since", Some(since)), ("until", until.as_deref()), ("step", step.as_deref())]);
        let (steps, _) = self.items(&format!("{}/history?{range}", queue_path(queue)), "steps").await?;
        let titles = [
            "AT",
            "ADDED",
            "COMPLETED",
            "FAILED",
            "CANCELLED",
            "RETRIED",
            "WAIT P50",
            "WAIT P95",
            "RUN P50",
            "RUN P95",
        ];
        self.print(&steps, &titles, |step| {
            let time = |of, rank| step.get::<Fields>(of)?.get::<u64>(rank).map(|ms| format!("{ms}ms"));
            let times = ["waitMs", "runMs"].map(|of| ["p50", "p95"].map(|rank| time(of, rank).unwrap_or_default()));
            let counts = ["at", "added", "completed", "failed", "cancelled", "retried"].map(|name| step.text(name));
            counts.into_iter().chain(times.into_iter().flatten()).collect()
        })
    }

    pub(super) async fn failures(&self, queue: &str, since: &str) -> Result<(), Stop> {
        let (failures, _) =
            self.items(&format!("{}/failures?since={}", queue_path(queue), escape(since)), "failures").await?;
        let columns =
            [("COUNT", "count"), ("RETRIED", "retried"), ("LAST", "lastAt"), ("JOB", "jobId"), ("ERROR", "error")];
        self.print_columns(&failures, &columns)
    }

    pub(super) async fn audit(&self, since: Option<String>, limit: usize) -> Result<(), Stop> {
        let path = format!("/v1/audit?since={}", escape(&since.unwrap_or_default()));
        let columns = [
            ("AT", "at"),
            ("ACTOR", "actor"),
            ("ACTION", "action"),
            ("QUEUE", "queueName"),
            ("JOB", "jobId"),
            ("COUNT", "count"),
            ("FILTER", "filter"),
        ];
        self.print_columns(&self.pages(&path, "entries", limit).await?, &columns)
    }

    pub(super) async fn groups(&self, queue: &str) -> Result<(), Stop> {
        let groups = self.pages(&format!("{}/groups?", queue_path(queue)), "groups", usize::MAX).await?;
        let columns = [
            ("GROUP", "id"),
            ("WAITING", "waiting"),
            ("ACTIVE", "active"),
            ("PAUSED", "paused"),
            ("UNTIL", "pausedUntil"),
            ("SETTINGS", "settings"),
        ];
        self.print_columns(&groups, &columns)
    }
}
