//! Job schedulers and repeatable jobs become schedules, as `js/bullmq/queues/schedulers.ts` registers them. So a program
//! that registers its schedulers at each start finds them unchanged.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::options::{self, Placing, duration, without_nulls};
use super::stored_job::{JobKey, StoredJob};
use super::{Import, PAGE, QueueReport};
use crate::clock::Ms;
use crate::input::Instant;
use crate::job::schedule::Schedule;
use crate::job::{JobOptions, Json, NewJob};
use crate::{Error, Result};

/// The options that BullMQ adds to each run of a repeatable job.
const OF_A_RUN: [&str; 6] = ["delay", "timestamp", "prevMillis", "repeat", "repeatJobKey", "telemetry"];

struct Scheduler<'a> {
    key: &'a str,
    next: Ms,
    fields: &'a HashMap<String, String>,
    /// The job for the run at `next`.
    run: Option<StoredJob>,
}

impl Import<'_> {
    /// The schedule makes such a run anew, so the job itself is not copied.
    pub(super) async fn is_next_scheduled_run(&self, job: &StoredJob) -> Result<bool> {
        let Some(key) = job.text("rjk").filter(|_| job.text("processedOn").is_none()) else { return Ok(false) };
        let next = self.source.next_run_of(&job.key.queue, key).await?;
        Ok(next.is_some_and(|next| job.key.id == format!("repeat:{key}:{next}")))
    }

    pub(super) async fn copy_schedulers(&mut self, queue: &str, report: &mut QueueReport) -> Result<u64> {
        let mut count = 0;
        loop {
            let page = self.source.schedulers(queue, count, PAGE).await?;
            count += page.len();
            for (key, next, fields) in &page {
                let id = format!("repeat:{key}:{next}");
                let run =
                    self.source.job(JobKey { prefix: self.source.prefix.clone(), queue: queue.into(), id }).await?;
                match self.copy_scheduler(queue, Scheduler { key, next: *next, fields, run }).await {
                    Err(Error::Type(reason) | Error::Range(reason)) => {
                        self.refuse(report, &format!("scheduler {key:?}"), &reason, 1)
                    }
                    other => other?,
                }
            }
            if page.len() < PAGE {
                return Ok(count as u64);
            }
        }
    }

    async fn copy_scheduler(&self, queue: &str, scheduler: Scheduler<'_>) -> Result<()> {
        let (template, number) = self.template_of(queue, &scheduler).map_err(Error::Range)?;
        let (schedule, next) = (Schedule::define(template.clone())?, scheduler.next);
        let is_pending = scheduler.run.as_ref().is_some_and(|run| run.text("processedOn").is_none());
        // The first run of a pattern with `immediately` is at no tick, and proves nothing about the zone.
        let is_immediate = number == 1 && scheduler.run.as_ref().is_some_and(|run| run.number("delay") == Some(0));
        if scheduler.fields.contains_key("pattern") && schedule.tick_after(next - 1) != Some(next) && !is_immediate {
            let (at, fix) = (Instant(next).iso(), "give the time zone of its workers as --tz");
            return Err(Error::Range(format!(
                "its next run, at {at}, does not fit its pattern in {}; {fix}",
                self.time_zone
            )));
        }
        let Some((engine, tick)) = self.engine.zip(if is_pending { Some(next) } else { schedule.tick_after(next) })
        else {
            return Ok(());
        };
        engine.restore_schedule(template, number.saturating_sub(is_pending.into()), tick).await.map(drop)
    }

    /// Also returns the number of the run at `next`, counted from 1.
    fn template_of(
        &self,
        queue: &str,
        Scheduler { key, fields, run, .. }: &Scheduler,
    ) -> Result<(NewJob, u32), String> {
        let text = |name: &str| fields.get(name).map(String::as_str).filter(|text| !text.is_empty());
        let of_run = run.as_ref().map(StoredJob::options).transpose()?.unwrap_or_default();
        let repeat = of_run.get("repeat").cloned().unwrap_or_default();
        let number = |name: &str| {
            text(name).and_then(|it| it.parse::<f64>().ok()).or(options::number(&repeat[name])).map(|it| it as i64)
        };
        // A repeatable job of version 5 has its data and options only in its next run.
        let (data, mut given) = match run {
            _ if text("name").is_none() => {
                return Err("it is in a format from before BullMQ 5.10; register it again".into());
            }
            _ if text("ic").is_some() => {
                let data = Json::checked(text("data").unwrap_or("{}"))
                    .map_err(|error| format!("its data is not JSON: {error}"))?;
                (data, options::spelled_out(text("opts"))?)
            }
            Some(run) => {
                (run.data()?, of_run.into_iter().filter(|(name, _)| !OF_A_RUN.contains(&name.as_str())).collect())
            }
            None => return Err("its next run, which has its data, no longer exists".into()),
        };
        let (pattern, every, tz, limit) = (text("pattern"), number("every"), text("tz"), number("limit"));
        let (start, end) = (number("startDate"), number("endDate"));
        let shown = [
            ("pattern", json!(pattern)),
            ("every", json!(every)),
            ("tz", json!(tz)),
            ("limit", json!(limit)),
            ("startDate", json!(start)),
            ("endDate", json!(end)),
        ];
        given.insert("repeat".into(), without_nulls(shown).into());
        let date = |time: Option<Ms>| json!(time.map(|time| Instant(time).iso()));
        let zone = if repeat["utc"] == true { "UTC" } else { tz.unwrap_or(self.time_zone) };
        let timing = without_nulls([
            ("cron", json!(pattern)),
            ("tz", json!(pattern.map(|_| zone))),
            ("every", json!(every.map(|every| duration(every as f64)))),
            ("times", json!(limit)),
            ("startDate", date(start)),
            ("endDate", date(end)),
            ("key", json!(key)),
            ("idPrefix", format!("repeat:{key}:").into()),
            ("overlap", true.into()),
        ]);
        let mut native = options::native(given, &Placing::default());
        native.insert("repeat".into(), Value::Object(timing));
        let opts = JobOptions::parse(Json::of(&native).as_str()).map_err(|error| error.to_string())?;
        let template =
            NewJob { queue: self.source.native_name(queue), name: text("name").unwrap_or_default().into(), data, opts };
        Ok((template, number("ic").or(number("count")).unwrap_or(1).clamp(0, i32::MAX.into()) as u32))
    }
}
