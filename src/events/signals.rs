//! What nodes tell each other. Every signal is a hint: losing one costs time, never a job.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Event, Totals};
use crate::job::{Json, Seq, Text};
use crate::store::MAX_SIGNAL_BYTES;

/// These names pass between releases. A node ignores the ones that it does not know.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Signal {
    /// The queue may have a job to claim.
    Wake(Text),
    /// The queue may have something that falls due soon.
    Due(Text),
    /// The stored settings of this queue, or with an empty name the store's, have changed.
    Configured(Text),
    /// An observed job with this id has changed.
    Changed(Text),
    /// Someone other than its worker has cancelled or ended an active job.
    Interrupt(Text, Seq),
    /// A node that has events on asks who is watching.
    Hello,
    /// This node has a watcher, so the others should send their events.
    Watching,
    Ended(Text, Totals),
    Event(Arc<Event>),
}

/// The first line of a message. Each further line is a [`Signal`].
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Origin {
    pub node: u64,
    /// Sent from a user's transaction, so not even its own node has acted on it yet.
    pub deferred: bool,
}

impl Origin {
    /// Packs lines into as few messages as hold them. Also returns how many were too long for any.
    pub fn pack(self, lines: impl Iterator<Item = String>) -> (Vec<String>, u64) {
        let (header, mut messages, mut too_long) = (Json::string_of(&self), Vec::<String>::new(), 0);
        for line in lines {
            let fits = |message: &String| message.len() + 1 + line.len() <= MAX_SIGNAL_BYTES;
            match messages.last_mut() {
                Some(message) if fits(message) => message.extend(["\n", &line]),
                _ if fits(&header) => messages.push(format!("{header}\n{line}")),
                _ => too_long += 1,
            }
        }
        (messages, too_long)
    }

    pub fn unpack(message: &str) -> Option<(Self, impl Iterator<Item = Signal>)> {
        let mut lines = message.split('\n');
        let origin = serde_json::from_str(lines.next()?).ok()?;
        Some((origin, lines.filter_map(|line| serde_json::from_str(line).ok())))
    }
}
