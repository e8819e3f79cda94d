//! Reading a queue's event log a page at a time, and adding to it. `http/streams.rs` serves the same events as a stream.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::request::length_of_wait;
use super::{Content, Context, Operation, Permission};
use crate::Result;
use crate::engine::{LogPage, LogStart};
use crate::input::Span;
use crate::job::Event;

#[derive(Serialize, ToSchema)]
pub struct LoggedEvent {
    #[serde(flatten)]
    event: Event,
    /// Pass this as `after` to get the events that follow this one.
    pub cursor: String,
}

#[derive(Serialize, ToSchema)]
pub struct LoggedEvents {
    pub events: Vec<LoggedEvent>,
    /// The `after` of the next page, even if this page is empty.
    cursor: String,
}

impl LoggedEvents {
    pub fn of(LogPage { events, cursor }: LogPage, context: &Context) -> Self {
        let events = events
            .into_iter()
            .map(|(cursor, event)| LoggedEvent { event: context.show_event(event), cursor: cursor.to_string() });
        Self { events: events.collect(), cursor: cursor.to_string() }
    }
}

/// A page of a queue's event log, oldest first. A cursor that has been trimmed away is refused with the code `gone`.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ReadEvents {
    queue: String,
    /// A cursor, or `oldest`. By default the page starts after the newest event.
    after: Option<String>,
    /// How long to wait for an event, up to an hour; not at all by default.
    wait: Option<Span>,
}

impl Operation for ReadEvents {
    const PERMISSION: Permission = Permission::Read;
    type Reply = LoggedEvents;

    async fn run(self, context: &Context) -> Result<LoggedEvents> {
        let (start, wait) = (LogStart::parse(self.after.as_deref())?, length_of_wait(self.wait)?);
        Ok(LoggedEvents::of(
            context.engine.read_events(&self.queue.into(), start, wait, &context.abandoned).await?,
            context,
        ))
    }
}

/// Appends an event of the application's own to a queue's event log. Without such a log it does nothing.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PublishEvent {
    queue: String,
    /// Read as the event's `type`.
    name: String,
    /// Any JSON up to 64 KiB, which is read as the event's `details`.
    #[schema(value_type = Option<Value>)]
    data: Option<Content>,
}

impl Operation for PublishEvent {
    const PERMISSION: Permission = Permission::Add;
    const CONTENT: &[&str] = &["data"];
    type Reply = ();

    async fn run(self, context: &Context) -> Result<()> {
        let data = self.data.map(|data| data.0).unwrap_or_default();
        context.engine.publish_event(self.queue.into(), self.name.into(), data).await
    }
}
