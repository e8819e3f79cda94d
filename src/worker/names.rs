//! A worker with a map of handlers claims only their names. Most such workers handle every name in their queue, and the
//! index by name would slow them for nothing. So the index is built only once a claim needs it.

use std::sync::Arc;

use super::{State, Worker};
use crate::engine::Engine;

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum NameIndex {
    #[default]
    Unused,
    /// The worker claims nothing meanwhile.
    Building,
    Ready,
}

impl Worker {
    /// Whether a claim by rule has to wait for the index, without which a rule cannot select jobs by name.
    pub(super) fn lacks_name_index(&self, state: &State) -> bool {
        self.names.get().is_some() && state.name_index != NameIndex::Ready
    }

    pub(super) fn start_name_index(&self) {
        let is_first = self.update(|state| {
            state.may_have_work = true;
            let is_first = state.name_index == NameIndex::Unused;
            if is_first {
                state.name_index = NameIndex::Building;
            }
            is_first
        });
        if let Some(worker) = self.me.upgrade().filter(|_| is_first) {
            self.engine
                .spawn(self.closed.clone().run_until_cancelled_owned(worker.guarded(worker.clone().keep_name_index())));
        }
    }

    /// Builds the index, retrying until that succeeds, and from then on indexes any waiting rows that were missed.
    async fn keep_name_index(self: Arc<Self>) {
        let pause = |engine: &Engine| engine.clock().sleep_at_least(engine.jitter(engine.poll_interval()));
        while let Err(error) = self.engine.prepare_for_names(self.queue.clone()).await {
            self.report(&error);
            pause(&self.engine).await;
        }
        self.update(|state| (state.name_index, state.may_have_work) = (NameIndex::Ready, true));
        let mut after = None;
        loop {
            pause(&self.engine).await;
            if self.state.lock().last_poll.found_waiting {
                after = self.engine.keep_index_by_name(self.queue.clone(), after).await.unwrap_or(after);
            }
        }
    }
}
