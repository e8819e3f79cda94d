//! A node: one connected store, and every operation on it. An operation reads rows, runs the rules
//! of [`crate::job`] on them, commits, and announces the transitions.

mod add;
mod admission;
mod announce;
mod background;
mod batcher;
mod bulk;
mod draft;
mod in_flight;
mod inbox;
mod jobs;
mod listeners;
mod observe;
mod queues;
mod schedules;
mod transact;

use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::SeqCst};
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures::future::BoxFuture;
use hashbrown::HashMap;
use parking_lot::{Mutex, RwLock};
use tokio::runtime::Handle;
use tokio::sync::Notify;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

pub use self::add::{Added, Prepared};
pub use self::announce::Author;
pub use self::draft::{Draft, FlowLocks};
pub use self::listeners::Listener;
pub use self::queues::{Counts, QueueInfo, read_turn, turn_record};
pub use self::transact::Committed;

use self::batcher::Batcher;
use self::in_flight::InFlight;
use crate::clock::{Clock, Ms, doubling};
use crate::events::{Consumer, EventOptions, Filter, Metrics, Observers, Outbox, Signal, Stream, Warn, Watch, Webhook};
use crate::job::{Mint, Moment, Seq, Text};
use crate::store::{Inbox, Reach, Store};
use crate::{Error, Result};

pub const DEFAULT_MAX_PAYLOAD_BYTES: usize = 16 << 20;

const WEBHOOK_GRACE: Duration = Duration::from_secs(3);
const STORE_GRACE: Duration = Duration::from_secs(2);

/// Replaced rather than changed, so that they can be called with no lock held.
type Listeners = Arc<[Arc<dyn Listener>]>;

/// What an engine takes from outside, so that a test can supply its own.
#[derive(Clone)]
pub struct Host {
    pub runtime: Handle,
    pub clock: Arc<dyn Clock>,
    pub seed: u64,
    pub warn: Warn,
}

#[derive(Clone, Debug)]
pub struct EngineOptions {
    pub events: EventOptions,
    pub max_payload_bytes: usize,
}

impl Default for EngineOptions {
    fn default() -> Self {
        Self { events: EventOptions::default(), max_payload_bytes: DEFAULT_MAX_PAYLOAD_BYTES }
    }
}

pub struct Engine {
    pub store: Arc<dyn Store>,
    pub host: Host,
    pub options: EngineOptions,
    pub mint: Mint,
    pub metrics: Arc<Metrics>,
    pub in_flight: InFlight,
    /// Tells this node's signals from others'.
    id: u64,
    stream: Stream,
    observers: Observers,
    outbox: Outbox,
    adds: Batcher,
    /// The first row of the latest insert.
    just_added: AtomicI64,
    listeners: RwLock<HashMap<Text, Listeners>>,
    webhook: Mutex<Option<AbortOnDropHandle<()>>>,
    marks_wanted: Notify,
    connecting: tokio::sync::Mutex<()>,
    signalling: tokio::sync::Mutex<()>,
    is_connected: AtomicBool,
    is_purging: AtomicBool,
    has_warned_of_count: AtomicBool,
    stopped: CancellationToken,
    me: Weak<Self>,
}

impl Engine {
    pub fn new(store: Arc<dyn Store>, options: EngineOptions, host: Host) -> Result<Arc<Self>> {
        options.events.check()?;
        let (mint, metrics) = (Mint::seeded(host.seed), Arc::new(Metrics::default()));
        let buffer_size = options.events.buffer_size.0 as usize;
        let stream = Stream::new(buffer_size);
        let webhook = options.events.webhook.as_ref();
        let webhook =
            webhook.map(|options| Webhook::new(options, host.clock.clone(), metrics.clone(), host.warn.clone()));
        let webhook = webhook.transpose()?.flatten().map(|webhook| {
            let watch = stream.watch(Consumer::Webhook, webhook.filter(), 0, &metrics);
            AbortOnDropHandle::new(host.runtime.spawn(webhook.run(watch)))
        });
        Ok(Arc::new_cyclic(|me| Self {
            id: mint.random(),
            outbox: Outbox::new(buffer_size, store.reach() == Reach::Polled, metrics.dropped(Consumer::Outgoing)),
            in_flight: InFlight::default(),
            observers: Observers::new(store.reach() != Reach::Private),
            adds: Batcher::default(),
            just_added: Seq::MAX.into(),
            listeners: RwLock::default(),
            webhook: Mutex::new(webhook),
            marks_wanted: Notify::new(),
            connecting: tokio::sync::Mutex::new(()),
            signalling: tokio::sync::Mutex::new(()),
            is_connected: false.into(),
            is_purging: false.into(),
            has_warned_of_count: false.into(),
            stopped: CancellationToken::new(),
            me: me.clone(),
            store,
            host,
            options,
            mint,
            metrics,
            stream,
        }))
    }

    /// Does nothing when already connected.
    pub async fn connect(&self) -> Result<()> {
        if self.is_connected.load(SeqCst) {
            return Ok(());
        }
        let _turn = self.connecting.lock().await;
        if self.is_connected.load(SeqCst) {
            return Ok(());
        }
        let inbox: Weak<dyn Inbox> = self.me.clone();
        self.stopped.run_until_cancelled(self.store.open(inbox)).await.unwrap_or(Err(Error::Closed))?;
        self.is_connected.store(true, SeqCst);
        if self.is_shared() {
            self.start_background();
        }
        Ok(())
    }

    /// Tries until it succeeds or the engine closes. Only the first failure is reported.
    pub async fn connect_patiently(&self, report: impl Fn(&Error)) {
        for failures in 1.. {
            match self.connect().await {
                Ok(()) | Err(Error::Closed) => return,
                Err(error) if failures == 1 => report(&error),
                Err(_) => {}
            }
            self.stopped.run_until_cancelled(self.host.clock.sleep(doubling(100, 5_000, failures))).await;
        }
    }

    /// Gives the webhook and the outgoing signals a moment, then lets go of the store. Workers are closed first, by their owner.
    pub async fn close(&self) {
        self.stream.close();
        self.stopped.cancel();
        let _turn = self.connecting.lock().await;
        let webhook = self.webhook.lock().take();
        let deliver = async {
            if let Some(webhook) = webhook {
                let _ = timeout(WEBHOOK_GRACE, webhook).await;
            }
        };
        let leave = async {
            if self.is_connected.swap(false, SeqCst) && self.is_shared() {
                let _ = timeout(STORE_GRACE, self.send_signals(true)).await;
            }
            let _ = timeout(STORE_GRACE, self.store.close()).await;
        };
        futures::future::join(deliver, leave).await;
        self.observers.clear();
    }

    /// Subscribes to the lifecycle events of all nodes, from this call on.
    pub fn watch_events(&self, filter: Filter) -> Result<Arc<Watch>> {
        if self.stopped.is_cancelled() {
            return Err(Error::Closed);
        }
        if !self.options.events.enabled {
            return Err(Error::Unavailable(
                "Lifecycle events are off; set events.enabled: true to turn them on".into(),
            ));
        }
        if self.store.reach() == Reach::Polled {
            self.warn("With listen: false, a watcher sees only the events of its own process".into());
        }
        // Until it is connected, a store may not know its own time.
        let since = if self.is_connected.load(SeqCst) { self.store.now() } else { 0 };
        let watch = self.stream.watch(Consumer::Watcher, filter, since, &self.metrics);
        self.hint(Signal::Watching);
        Ok(watch)
    }

    pub fn at(&self) -> Moment<'_> {
        self.mint.at(self.store.now())
    }

    /// How often to look for what signals did not tell.
    pub fn poll_interval(&self) -> Ms {
        if self.store.reach() == Reach::Polled { 250 } else { 1_000 }
    }

    pub fn run_in_place(&self, future: BoxFuture<'static, ()>) {
        crate::task::run_in_place(&self.host.runtime, future);
    }

    fn ensure_connected(&self) -> Result<()> {
        if self.is_connected.load(SeqCst) { Ok(()) } else { Err(Error::Closed) }
    }

    fn is_shared(&self) -> bool {
        self.store.reach() != Reach::Private
    }

    fn hint(&self, signal: Signal) {
        if self.is_shared() {
            self.outbox.hint(&signal, true);
        }
    }

    fn warn(&self, message: String) {
        (self.host.warn)(message);
    }

    fn shared(&self) -> Arc<Self> {
        self.me.upgrade().expect("an engine is only ever reached through its Arc")
    }
}
