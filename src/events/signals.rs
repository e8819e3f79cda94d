//! The signals that nodes send each other. Every signal is only a hint: losing one may cause a delay, but never loses a
//! job.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Event, Totals};
use crate::job::{Json, Seq, Text};
use crate::store::MAX_SIGNAL_BYTES;

/// Nodes of different releases exchange these variant names, so the names must not change. A node ignores any signal
/// that it does not know.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Signal {
    /// The queue may have a job to claim.
    Wake(Text),
    /// The queue may have something that falls due soon.
    Due(Text),
    /// The stored settings of this queue have changed. An empty name stands for the store-wide settings.
    Configured(Text),
    /// An observed job with this id has changed.
    Changed(Text),
    /// The worker that holds this active job should read it again: someone else has changed the job, as by a cancel, or
    /// its inbox has a new delivery.
    Interrupt(Text, Seq),
    /// A node with lifecycle events enabled has connected, and asks the nodes that have watchers to send `Watching`.
    Hello,
    /// The sending node has a watcher, so the other nodes should send their lifecycle events.
    Watching,
    Ended(Text, Totals),
    Event(Arc<Event>),
    /// An event with an error in it, from a node of an encrypted store.
    Encrypted(String),
}

/// The first line of a message. Each further line is a [`Signal`].
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Origin {
    pub node: u64,
    /// The message was sent from a user's transaction, so even the node that prepared it has not acted on it yet.
    pub deferred: bool,
}

impl Origin {
    /// Packs lines into as few messages as possible. Also returns how many lines were dropped for being too long to fit
    /// in a message.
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
