//! A queue's layout: its paused names and whether it is indexed by name, which together decide the indexes that its
//! waiting rows go in, and whether it has an event log. A node builds each write from its cached copy of the layout,
//! and the write script checks that the copy is still current.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};

use hashbrown::HashMap;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::keys::{self, SEPARATOR};
use crate::job::event_log::EventLog;
use crate::job::{Job, Json, Text};
use crate::store::placement::{Lane, Placement};

/// The field names are stored, so they must not change.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Layout {
    /// A unique value that changes whenever the layout does, and that writes check. The stamp is empty for the default
    /// layout, which most queues have and which is not stored.
    #[serde(skip)]
    pub stamp: String,
    /// The paused job names. An empty name means that the whole queue is paused.
    pub paused: BTreeSet<Text>,
    pub is_by_name: bool,
    pub event_log: Option<EventLog>,
    /// Only in the layout under the empty queue name: the id of a key with which the store is encrypted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<Text>,
}

impl Layout {
    pub fn decode(stored: Option<&str>) -> Self {
        let stored = stored.unwrap_or_default();
        let (stamp, rest) = stored.split_once(SEPARATOR).unwrap_or((stored, ""));
        Self { stamp: stamp.into(), ..serde_json::from_str(rest).unwrap_or_default() }
    }

    pub fn encode(&self) -> Option<String> {
        let is_usual = !self.is_by_name && self.paused.is_empty() && self.event_log.is_none() && self.key.is_none();
        (!is_usual).then(|| keys::within(&stamp(), &Json::string_of(self)))
    }

    pub fn lane_of(&self, job: &Job) -> Lane {
        let lane = Placement::of(job).lane;
        if lane <= Lane::Grouped && self.paused.contains(&job.name) { Lane::Parked } else { lane }
    }
}

/// A text that no process has used before. Every add needs one, so only the first is drawn at random.
pub fn stamp() -> String {
    static NEXT: LazyLock<AtomicU64> = LazyLock::new(|| uuid::Uuid::new_v4().as_u64_pair().1.into());
    format!("{:x}", NEXT.fetch_add(1, Relaxed))
}

#[derive(Default)]
pub struct Layouts {
    known: Mutex<HashMap<Text, Arc<Layout>>>,
    usual: Arc<Layout>,
}

impl Layouts {
    pub fn of(&self, queue: &str) -> Arc<Layout> {
        self.known.lock().get(queue).unwrap_or(&self.usual).clone()
    }

    pub fn learn(&self, queue: &Text, stored: Option<&str>) {
        match stored {
            Some(_) => self.known.lock().insert(queue.clone(), Arc::new(Layout::decode(stored))),
            None => self.known.lock().remove(queue),
        };
    }
}
