//! How many jobs have ended here since the other nodes were last told.

use std::collections::BTreeMap;

use crate::clock::Ms;
use crate::events::{Signal, Totals};
use crate::job::Text;

const EVERY: Ms = 500;

#[derive(Default)]
pub struct OutgoingTotals {
    by_queue: BTreeMap<Text, Totals>,
    due: Ms,
}

impl OutgoingTotals {
    /// Returns whether these are the first since the last were taken.
    pub fn add(&mut self, queue: &Text, ended: Totals) -> bool {
        let is_first = self.by_queue.is_empty();
        *self.by_queue.entry(queue.clone()).or_default() += ended;
        is_first
    }

    pub fn due(&self) -> Option<Ms> {
        (!self.by_queue.is_empty()).then_some(self.due)
    }

    pub fn take(&mut self, uptime: Ms, is_last: bool) -> Vec<Signal> {
        if self.due().is_none_or(|due| uptime < due && !is_last) {
            return Vec::new();
        }
        self.due = uptime + EVERY;
        std::mem::take(&mut self.by_queue).into_iter().map(|(queue, ended)| Signal::Ended(queue, ended)).collect()
    }
}
