//! What decides which indexes a queue's rows go in. A node works that out before it writes, from what it last
//! knew, and each write checks that this still holds.

use std::collections::BTreeSet;
use std::sync::Arc;

use hashbrown::HashMap;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::keys::{self, SEPARATOR};
use crate::job::{Job, Json, Text};
use crate::store::placement::{Lane, Placement};

/// These names are stored.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Layout {
    /// Changes with the rest. It is empty for the layout that most queues have, which is not stored.
    #[serde(skip)]
    pub stamp: String,
    /// An empty name stands for the whole queue.
    pub paused: BTreeSet<Text>,
    pub is_by_name: bool,
}

impl Layout {
    pub fn decode(stored: Option<&str>) -> Self {
        let stored = stored.unwrap_or_default();
        let (stamp, rest) = stored.split_once(SEPARATOR).unwrap_or((stored, ""));
        Self { stamp: stamp.into(), ..serde_json::from_str(rest).unwrap_or_default() }
    }

    pub fn encode(&self) -> Option<String> {
        (self.is_by_name || !self.paused.is_empty()).then(|| keys::within(&stamp(), &Json::string_of(self)))
    }

    pub fn lane_of(&self, job: &Job) -> Lane {
        let lane = Placement::of(job).lane;
        if lane <= Lane::Grouped && self.paused.contains(&job.name) { Lane::Parked } else { lane }
    }
}

pub fn stamp() -> String {
    format!("{:x}", uuid::Uuid::now_v7().as_u64_pair().1)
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
