//! The commands about pauses, keys and stored settings.

use axum::http::Method;
use serde_json::json;

use super::Stop;
use super::args::{Scope, SettingsOwner};
use super::client::{escape, query};
use super::commands::{Invocation, check_json, queue_path, schedule_path};
use super::fields::{Fields, parse};

impl Invocation<'_> {
    pub(super) async fn set_paused(&self, scope: Scope, paused: bool, duration: Option<String>) -> Result<(), Stop> {
        let Scope { queue, job_name, group } = scope;
        let (verb, done) = if paused { ("pause", "Paused") } else { ("resume", "Resumed") };
        let given = [("jobName", &job_name), ("group", &group), ("for", &duration)];
        let given = Vec::from_iter(given.into_iter().filter_map(|(name, value)| Some((name, value.as_deref()?))));
        let query = query(given.iter().map(|(name, value)| (*name, Some(*value))));
        self.ask(Method::POST, format!("{}/{verb}?{query}", queue_path(&queue)).trim_end_matches('?')).await?;
        let mut report = json!({ "queue": queue, "jobName": job_name, "paused": paused });
        given.iter().for_each(|(name, value)| report[name] = (*value).into());
        let what = job_name.or(group).map_or_else(|| queue.clone(), |name| format!("{name} in {queue}"));
        self.out.report(&report, &format!("{done} {what}"))
    }

    pub(super) async fn pauses(&self, queue: &str) -> Result<(), Stop> {
        let (pauses, _) = self.items(&format!("{}/pauses", queue_path(queue)), "pauses").await?;
        self.print(&pauses, &["JOB NAME", "GROUP", "UNTIL"], |pause| {
            ["jobName", "group", "until"].map(|name| pause.text(name)).into()
        })
    }

    pub(super) async fn set_schedule_paused(&self, queue: &str, key: &str, paused: bool) -> Result<(), Stop> {
        let (verb, done) = if paused { ("pause", "Paused") } else { ("resume", "Resumed") };
        self.ask(Method::POST, &format!("{}/{verb}", schedule_path(queue, key))).await?;
        self.out.report(&json!({ "queue": queue, "key": key, "paused": paused }), &format!("{done} {key} in {queue}"))
    }

    pub(super) async fn release_key(&self, queue: &str, key: &str) -> Result<(), Stop> {
        let path = format!("{}/keys/{}", queue_path(queue), escape(key));
        let answer: Fields = parse(&self.ask(Method::DELETE, &path).await?)?;
        let released = answer.get("released") == Some(true);
        let line = if released { format!("Released {key}") } else { format!("Nothing holds {key}") };
        self.out.report(&json!({ "queue": queue, "key": key, "released": released }), &line)
    }

    /// Prints a queue's or a group's settings, after applying `change` if one is given.
    pub(super) async fn settings(&self, owner: &SettingsOwner, change: Option<String>) -> Result<(), Stop> {
        change.iter().try_for_each(|change| check_json("the settings", change))?;
        let group = owner.group.as_deref().map(|group| format!("/groups/{}", escape(group))).unwrap_or_default();
        let path = format!("{}{group}/settings", queue_path(&owner.queue));
        let method = if change.is_some() { Method::PATCH } else { Method::GET };
        self.out.json(&self.client.fetch(method, &path, change.unwrap_or_default()).await?)
    }
}
