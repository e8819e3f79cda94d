//! The node's background loops. Each loop ends when the engine closes.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use futures::future::OptionFuture;

use super::{Chore, Engine};
use crate::clock::Ms;
use crate::events::{Parcel, Warn};
use crate::job::Text;
use crate::task::catch_panic;

/// The minimum time between two sends of signals. An urgent signal is sent before this wait rather than after it.
/// Signals that arrive during the wait are sent together.
const SIGNAL_GAP: Duration = Duration::from_millis(2);
const PURGE_EVERY: Ms = 2_000;
const PURGE_PAGE: usize = 2_000;
const RESTART_AFTER: Duration = Duration::from_secs(1);

/// Runs a background loop until it returns. If the loop panics, the panic is reported and the loop is restarted.
pub(super) async fn supervise<F: Future<Output = ()>>(warn: Warn, start: impl Fn() -> F) {
    while let Err(error) = catch_panic(start()).await {
        warn(format!("{error}. The background task that met it is starting again"));
        tokio::time::sleep(RESTART_AFTER).await;
    }
}

impl Engine {
    pub(super) fn start_background(&self) {
        if !self.host.clock.is_manual() {
            self.run_until_closed(|engine| async move { engine.keep_polling().await });
        }
        self.run_until_closed(|engine| async move { engine.keep_writing_history().await });
        if self.encryption.is_on() {
            self.run_until_closed(|engine| async move { engine.keep_checking_keys().await });
        }
        if self.is_shared() {
            self.greet();
            self.run_until_closed(|engine| async move { engine.keep_publishing_workers().await });
            self.run_until_closed(|engine| async move { engine.keep_marking().await });
            let engine = self.shared();
            // Unlike the other loops, this loop is not cancelled when the engine closes. Cancelling it during a send
            // would lose the signals that it had taken from the outbox.
            self.host
                .runtime
                .spawn(async move { supervise(engine.host.warn.clone(), || engine.keep_signalling()).await });
        }
    }

    /// Starts the loop that deletes tombstones, unless it is running already. A node calls this when it runs a worker
    /// or removes a job, so a node that only adds jobs makes no purge queries.
    pub fn start_purging(&self) {
        if !self.life.is_purging.load(SeqCst) && !self.life.is_purging.swap(true, SeqCst) {
            self.run_until_closed(|engine| async move { engine.keep_purging().await });
        }
    }

    pub(super) fn run_until_closed<F: Future<Output = ()> + Send + 'static>(&self, start: fn(Arc<Self>) -> F) {
        let engine = self.shared();
        let supervised = supervise(self.host.warn.clone(), move || start(engine.clone()));
        self.spawn(self.life.stopped.clone().run_until_cancelled_owned(supervised));
    }

    async fn keep_purging(&self) {
        loop {
            self.host.clock.sleep_at_least(self.ids.jitter(PURGE_EVERY)).await;
            while self.purge_once().await {
                self.move_to_runtime_thread().await;
            }
        }
    }

    /// Purges one page, and returns whether there is more to purge.
    pub(super) async fn purge_once(&self) -> bool {
        self.note_chore(Chore::Purge, self.store.purge(PURGE_PAGE).await).is_some_and(|done| done >= PURGE_PAGE)
    }

    /// Polls the store at intervals, to find the changes whose signals were lost or never sent.
    async fn keep_polling(&self) {
        loop {
            self.host.clock.sleep(self.ids.jitter(self.poll_interval())).await;
            self.poll_queues(self.listeners.queues(), false).await;
            if self.is_shared() {
                self.repeat_watching();
                self.poll_observed().await;
            }
        }
    }

    /// Reads the status of the queues and passes it to their workers. Returns whether the store answered.
    ///
    /// One query serves all of this node's workers, so an idle worker adds no load on the store. An urgent poll runs as
    /// a transaction, because a transaction never waits behind queued reads.
    pub async fn poll_queues(&self, queues: Vec<Text>, is_urgent: bool) -> bool {
        if queues.is_empty() {
            return true;
        }
        let (asked, number) = (queues.clone(), self.life.polls.fetch_add(1, SeqCst) + 1);
        let queue_statuses = match is_urgent {
            true => self.change(move |draft| Box::pin(async move { draft.rows.queue_statuses(&asked).await })).await,
            false => self.read(move |rows| Box::pin(async move { rows.queue_statuses(&asked).await })).await,
        };
        for (nth, queue) in queues.iter().enumerate() {
            self.listeners.each(queue, |listener| {
                listener.on_poll(number, queue_statuses.as_ref().map(|queue_statuses| queue_statuses[nth]))
            });
        }
        if queue_statuses.iter().flatten().any(|status| status.settings.retention.is_some()) {
            self.start_retaining();
        }
        queue_statuses.is_ok()
    }

    async fn keep_signalling(&self) {
        loop {
            let totals_due = OptionFuture::from(self.outbox.totals_due().map(|due| self.host.clock.sleep_until(due)));
            tokio::select! {
                biased;
                () = self.life.stopped.cancelled() => return,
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
        let _in_order = self.outbox.sending.lock().await;
        let Parcel { messages, events } =
            self.outbox.take(self.host.clock.uptime(), is_last, |signal| self.encrypt_signal(signal));
        let is_any = !messages.is_empty();
        if is_any && self.store.signal(messages).await.is_err() {
            self.outbox.note_lost(events);
        }
        is_any
    }
}
