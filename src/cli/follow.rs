//! The client commands that follow an event stream. If the first connection fails, the command fails. After that, a
//! lost connection is retried for as long as it takes.

use std::time::Duration;

use axum::http::Method;
use console::{Style, measure_text_width};
use eventsource_stream::{Event as Frame, Eventsource};
use futures::StreamExt;
use indicatif::{ProgressBar, ProgressStyle};

use super::Stop;
use super::client::{Client, escape};
use super::commands::queue_path;
use super::fields::{Fields, parse};
use super::output::{Output, note, padded, printable};
use crate::Error;
use crate::clock::{doubling, duration};
use crate::events::Event;
use crate::job::EventType;

/// The server sends a comment every 15 s, so a longer silence is a dead connection.
const LONGEST_SILENCE: Duration = Duration::from_secs(45);

/// Calls `each` with every event, and with `None` each time a connection is made, until `each` returns an exit status.
async fn follow(
    client: &Client,
    path: &str,
    mut each: impl FnMut(Option<Frame>) -> Result<Option<i32>, Stop>,
) -> Result<i32, Stop> {
    let (mut failures, mut last_event) = (None, String::new());
    loop {
        match client.open(Method::GET, path, String::new(), &last_event).await {
            Err(Stop::Unreachable(_)) if failures.is_some() => {}
            Err(stop) => return Err(stop),
            Ok(chunks) => {
                failures = Some(0);
                each(None)?;
                let alive = futures::stream::unfold(chunks, |mut chunks| async {
                    tokio::time::timeout(LONGEST_SILENCE, chunks.next())
                        .await
                        .ok()
                        .flatten()
                        .map(|chunk| (chunk, chunks))
                });
                let mut frames = std::pin::pin!(alive.eventsource());
                while let Some(Ok(frame)) = frames.next().await {
                    if !frame.id.is_empty() {
                        last_event.clone_from(&frame.id);
                    }
                    if let Some(status) = each(Some(frame))? {
                        return Ok(status);
                    }
                }
                note(&format!("Lost the connection to {}; reconnecting", client.place()));
            }
        }
        failures = failures.map(|count| count + 1);
        tokio::time::sleep(duration(doubling(100, 3_000, failures.unwrap_or(1)))).await;
    }
}

pub async fn events(client: &Client, out: &Output, queues: &[String], types: &[EventType]) -> Result<i32, Stop> {
    let types: Vec<_> = types.iter().map(|event_type| event_type.as_str().to_owned()).collect();
    let filters = [("queue", queues), ("type", &types[..])];
    let query: Vec<_> = filters
        .iter()
        .flat_map(|(name, values)| values.iter().map(move |value| format!("{name}={}", escape(value))))
        .collect();
    let [of_queues, of_types] = [("all queues", queues), ("all", &types[..])]
        .map(|(all, some)| if some.is_empty() { all.into() } else { some.join(", ") });
    let mut rows = EventRows::default();
    follow(client, &format!("/v1/events?{}", query.join("&")), |frame| {
        match frame {
            None => note(&format!("Watching {of_types} events of {of_queues} on {}", client.place())),
            Some(frame) if frame.event == "dropped" => {
                let count = parse::<Fields>(&frame.data)?.text("dropped");
                note(&format!(
                    "{count} events dropped so far, since this watcher is too slow; raise events.buffer_size"
                ));
            }
            Some(frame) if out.is_json => out.json(&frame.data)?,
            Some(frame) => out.line(&rows.format(&parse(&frame.data)?))?,
        }
        Ok(None)
    })
    .await
}

pub async fn event_log(
    client: &Client,
    out: &Output,
    queues: &[String],
    types: &[EventType],
    after: &str,
) -> Result<i32, Stop> {
    let [queue] = queues else {
        return Err(Error::Range("Invalid --after: a cursor belongs to one queue, so give one --queue".into()).into());
    };
    let query = if after == "now" { String::new() } else { format!("?after={}", escape(after)) };
    let mut rows = EventRows::default();
    follow(client, &format!("{}/events{query}", queue_path(queue)), |frame| {
        match frame {
            None => note(&format!("Reading the event log of {queue} on {}", client.place())),
            Some(frame) if frame.event == "start" => {}
            Some(frame) => match parse::<Event>(&frame.data)? {
                event if !types.is_empty() && !types.contains(&event.event_type) => {}
                _ if out.is_json => out.json(&frame.data)?,
                event => out.line(&format!("{}  {}", padded(&printable(&frame.id), 25), rows.format(&event)))?,
            },
        }
        Ok(None)
    })
    .await
}

/// The column widths for printing events. Future events cannot be measured, so the columns start wide and only ever
/// grow.
struct EventRows {
    widths: [usize; 7],
}

impl Default for EventRows {
    fn default() -> Self {
        Self { widths: [24, 9, 16, 20, 36, 9, 2] }
    }
}

impl EventRows {
    fn format(&mut self, event: &Event) -> String {
        let colour = match event.event_type {
            EventType::Completed => Style::new().green(),
            EventType::Archived => Style::new().red(),
            EventType::Retried | EventType::Released | EventType::Canceled => Style::new().yellow(),
            EventType::Enqueued | EventType::Scheduled | EventType::Leased => Style::new().cyan(),
            EventType::Updated | EventType::Published => Style::new(),
        };
        let cells = [
            Style::new().dim().apply_to(event.occurred_at.iso()).to_string(),
            colour.apply_to(event.event_type.as_str()).to_string(),
            printable(&event.queue),
            printable(&event.name),
            printable(&event.id),
            event.state.map(|state| state.to_string()).unwrap_or_default(),
            event.attempt.to_string(),
        ];
        let aligned = cells.iter().zip(&mut self.widths).map(|(cell, width)| {
            *width = measure_text_width(cell).max(*width);
            padded(cell, *width + 2)
        });
        aligned.chain([printable(&event.last_error)]).collect()
    }
}

pub async fn job(client: &Client, out: &Output, path: &str) -> Result<i32, Stop> {
    let bar = if out.is_json { ProgressBar::hidden() } else { ProgressBar::new(100) };
    bar.set_style(
        ProgressStyle::with_template("{bar:40} {pos:>3}% {wide_msg}").unwrap_or_else(|_| ProgressStyle::default_bar()),
    );
    follow(client, path, |frame| {
        let Some(frame) = frame else {
            bar.set_message("waiting");
            return Ok(None);
        };
        let update: Fields = parse(&frame.data)?;
        let (kind, job): (_, Fields) = (update.text("type"), parse(&update.text("job"))?);
        let percent: f64 = job.get("progress").unwrap_or_default();
        let (status, line) = match kind.as_str() {
            "completed" => (Some(0), format!("completed {}", job.text("returnvalue"))),
            "failed" => (Some(1), format!("failed: {}", job.text("failedReason"))),
            "cancelled" => (Some(3), kind),
            "progress" => (None, format!("{percent}% {}", job.text("progressMessage"))),
            _ => (None, kind),
        };
        bar.set_position(if status == Some(0) { 100 } else { percent as u64 });
        bar.set_message(printable(&job.text("progressMessage")));
        if status.is_some() {
            bar.abandon();
        }
        if out.is_json {
            out.json(&frame.data)?;
        } else if status.is_some() || bar.is_hidden() {
            out.line(&printable(&line))?;
        }
        Ok(status)
    })
    .await
}

pub async fn output(client: &Client, out: &Output, path: &str) -> Result<i32, Stop> {
    follow(client, path, |frame| {
        let Some(Frame { event, data, id, .. }) = frame else { return Ok(None) };
        match event.as_str() {
            "chunk" if out.is_json => out.json(&format!(r#"{{"type":"chunk","value":{data},"cursor":"{id}"}}"#))?,
            "reset" if out.is_json => out.json(&format!(r#"{{"type":"reset","cursor":"{id}"}}"#))?,
            "chunk" => {
                serde_json::from_str::<String>(&data).map_or_else(|_| out.json(&data), |text| out.text(&text))?
            }
            "reset" => note("The output was reset, since the job started again; all of it follows"),
            "completed" => return Ok(Some(0)),
            "failed" | "cancelled" => {
                note(&format!("The job has ended: {event}"));
                return Ok(Some(if event == "failed" { 1 } else { 3 }));
            }
            _ => {}
        }
        Ok(None)
    })
    .await
}
