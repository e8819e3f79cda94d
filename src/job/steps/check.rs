//! `checkReplay`: a run that compares a handler with a job's recorded steps, and neither calls nor writes anything.

use std::collections::BTreeMap;

use super::replay::Mode;
use super::{Answer, Limits, Replay, StepKind};
use crate::clock::Ms;
use crate::job::{Job, Text};

/// A loop without end could add steps for ever.
const MOST_ADDED: usize = 10_000;

#[derive(Default)]
pub(super) struct Check {
    added: Vec<Text>,
    /// The handler has ended, or has long got no further.
    pub is_over: bool,
}

impl Replay {
    pub fn checking(job: &Job, limits: Limits, now: Ms) -> Self {
        let mut replay = Self::new(job, limits, now);
        replay.mode = Mode::Check(Check::default());
        replay
    }

    pub(super) fn go_on_checking(&mut self, now: Ms) {
        let Mode::Check(check) = &mut self.mode else { return };
        let unreached =
            self.recorded.unreached.values().filter(|it| !matches!(it.kind, StepKind::Scope | StepKind::Undo));
        let has_unreached = unreached.clone().next().is_some();
        let has_added = !self.to_begin.is_empty();
        for handle in self.to_begin.drain(..) {
            check.added.extend(self.steps.get(&handle).map(|step| step.record.name.clone()));
            // The handler must get past an added step to show which of the later steps it still reaches.
            if has_unreached && check.added.len() < MOST_ADDED {
                self.steps.remove(&handle);
                self.order.at_once.push_back(Answer::Resolved(handle, Vec::new()));
            }
        }
        let is_pending = has_added || self.steps.values().any(|step| step.record.kind.is_work());
        let is_done = !has_unreached && is_pending && self.order.next().is_none() && self.order.at_once.is_empty();
        if check.is_over || is_done {
            let unreached: BTreeMap<_, _> = unreached.map(|record| (record.index, record.name.clone())).collect();
            let answer = Answer::Checked(unreached.into_values().collect(), std::mem::take(&mut check.added));
            self.finish_with(None, answer);
        } else if !self.replay_next(now) {
            self.wait_for_handler(self.limits.patience);
        }
    }
}
