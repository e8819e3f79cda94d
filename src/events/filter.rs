//! The filter of a watcher or of the webhook.

use serde::Deserialize;

use crate::input::{List, Name};
use crate::job::{Event, EventType};

/// Selects events by queue and by event type. An empty list matches everything.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Filter {
    pub queues: List<Name>,
    pub event_types: List<EventType>,
}

impl Filter {
    pub fn admits(&self, event: &Event) -> bool {
        let (queues, types) = (&self.queues.0, &self.event_types.0);
        (queues.is_empty() || queues.iter().any(|queue| queue.0 == event.queue))
            && (types.is_empty() || types.contains(&event.event_type))
    }
}
