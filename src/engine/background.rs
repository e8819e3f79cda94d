//! The node's own loops. Each ends when the engine closes.

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use futures::future::OptionFuture;

use super::Engine;
use crate::clock::Ms;
use crate::events::Parcel;

/// The least time between two sends. An urgent one goes at once, and what arrives meanwhile is merged.
const SIGNAL_GAP: Duration = Duration::from_millis(2);
const PURGE_EVERY: Ms = 2_000;
const PURGE_PAGE: usize = 2_000;

impl Engine {
    pub(super) fn start_background(&self) {
        self.greet();
        let engine = self.shared();
        // Not cut off in mid-send like the others, since that would lose what it had taken.
        self.host.runtime.spawn(async move { engine.keep_signalling().await });
        let engine = self.shared();
        self.spawn(async move { engine.keep_marking().await });
        let engine = self.shared();
        self.spawn(async move {
            loop {
                engine.host.clock.sleep(engine.mint.jitter(engine.poll_interval())).await;
                engine.repeat_watching();
                engine.poll_observed().await;
            }
        });
    }

    /// Called by a node that works on a queue or removes a job. One that only adds stays quiet.
    pub fn start_purging(&self) {
        if self.is_purging.load(SeqCst) || self.is_purging.swap(true, SeqCst) {
            return;
        }
        let engine = self.shared();
        self.spawn(async move {
            loop {
                engine.host.clock.sleep(engine.mint.jitter(PURGE_EVERY)).await;
                while engine.store.purge(PURGE_PAGE).await == Ok(PURGE_PAGE) {
                    tokio::task::yield_now().await;
                }
            }
        });
    }

    fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.host.runtime.spawn(self.stopped.clone().run_until_cancelled_owned(work));
    }

    async fn keep_signalling(&self) {
        loop {
            let totals_due = OptionFuture::from(self.outbox.totals_due().map(|due| self.host.clock.sleep_until(due)));
            tokio::select! {
                biased;
                () = self.stopped.cancelled() => return,
                () = self.outbox.filled() => {}
                Some(()) = totals_due => {}
            }
            let is_urgent = self.outbox.is_urgent();
            if !is_urgent {
                tokio::time::sleep(SIGNAL_GAP).await;
            }
            if self.send_signals(false).await && is_urgent {
                tokio::time::sleep(SIGNAL_GAP).await;
            }
        }
    }

    /// Returns whether there was anything to send.
    pub(super) async fn send_signals(&self, is_last: bool) -> bool {
        let _in_order = self.signalling.lock().await;
        let Parcel { messages, events } = self.outbox.take(self.id, self.host.clock.uptime(), is_last);
        let is_any = !messages.is_empty();
        if is_any && self.store.signal(messages).await.is_err() {
            self.outbox.note_lost(events);
        }
        is_any
    }
}
