//! A node: one connected store, and every operation on it. An operation reads rows, runs the rules
//! of [`crate::job`] on them, commits, and announces the transitions.

mod add;
mod background;
mod backlog;
mod bulk;
mod chores;
mod claim;
mod combiner;
mod control;
mod counter;
mod counts;
mod encryption;
mod erase;
mod event_log;
mod for_workers;
mod graph;
mod jobs;
mod journal;
mod leases;
mod listeners;
mod mail;
mod names;
mod observe;
pub mod operations;
pub mod output;
mod peek;
mod queues;
mod restore;
mod scan;
mod schedules;
mod signals;
mod steps;
mod sweeps;
mod throttles;
mod time;
mod transaction;

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures::FutureExt;
use futures::future::OptionFuture;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

pub use self::add::{Added, IdempotencyKey, Prepared};
pub use self::bulk::BulkAction;
pub use self::claim::{ClaimRequest, Claimed};
pub use self::control::{PauseInfo, Scope};
pub use self::counts::Counts;
pub use self::encryption::Reencrypted;
pub use self::event_log::{LogPage, LogStart};
pub use self::graph::{Graph, LinkKind};
pub use self::leases::HandClaim;
pub use self::listeners::{JointClaim, Listener, Listeners};
pub use self::peek::Peek;
pub use self::queues::QueueInfo;
pub use self::restore::{Restorable, Restored};
pub use self::signals::Author;
pub use self::transaction::{Committed, Draft, FlowLocks};

use self::add::Batchers;
use self::backlog::Backlog;
use self::chores::{Chore, Chores};
use self::control::Trims;
use self::counts::JobCounter;
use self::event_log::LogReaders;
use self::journal::Journals;
use self::leases::ByHand;
pub use self::operations::DEFAULT_AUDIT_RETENTION;
use self::operations::{History, Roster};
use self::output::Feeds;
use self::transaction::InFlight;
use crate::access::TicketSecret;
use crate::clock::{Clock, Ms, doubling};
use crate::events::{Consumer, EventOptions, Filter, Metrics, Observers, Outbox, Signal, Stream, Warn, Watch, Webhook};
use crate::job::{IdSource, Moment};
use crate::store::encryption::{EncryptedStore, Encryption, EncryptionOptions};
use crate::store::{Inbox, Reach, Store};
use crate::task::{catch_panic, run_in_place};
use crate::{Error, Result};

pub const DEFAULT_MAX_PAYLOAD_BYTES: usize = 16 << 20;

/// The name of the per-queue lock that serialises limited claims, and changes to the records that they depend on.
const CLAIMS: &str = "claims";
/// The names of the other locks that several modules take. Each lock guards the records of the same name.
const HISTORY: &str = "history";
const MAIL: &str = "mail";
const RECEIPTS: &str = "receipts";
const SCHEDULES: &str = "schedules";

const WEBHOOK_GRACE: Duration = Duration::from_secs(3);
const STORE_GRACE: Duration = Duration::from_secs(2);

/// The engine's outside dependencies, gathered here so that a test can supply its own.
#[derive(Clone)]
pub struct Host {
    pub runtime: Handle,
    pub clock: Arc<dyn Clock>,
    pub seed: u64,
    pub warn: Warn,
    /// Reports an error that has no caller to be returned to and no worker to emit it.
    pub error: Warn,
}

#[derive(Clone, Debug)]
pub struct EngineOptions {
    pub events: EventOptions,
    pub max_payload_bytes: usize,
    pub audit_retention: Ms,
    pub ticket_secret: Option<TicketSecret>,
    pub encryption: Option<EncryptionOptions>,
    /// A node that begins to encrypt with a key shuts out every process that lacks that key. With this option, the node
    /// fails to connect instead.
    pub refuses_new_key: bool,
}

impl Default for EngineOptions {
    fn default() -> Self {
        Self {
            events: EventOptions::default(),
            max_payload_bytes: DEFAULT_MAX_PAYLOAD_BYTES,
            audit_retention: DEFAULT_AUDIT_RETENTION,
            ticket_secret: None,
            encryption: None,
            refuses_new_key: false,
        }
    }
}

pub struct Engine {
    store: Arc<dyn Store>,
    encryption: Arc<Encryption>,
    host: Host,
    options: EngineOptions,
    ids: IdSource,
    metrics: Arc<Metrics>,
    listeners: Listeners,
    in_flight: InFlight,
    events: Events,
    observers: Observers,
    outbox: Outbox,
    adds: Batchers,
    backlog: Backlog,
    chores: Chores,
    by_hand: ByHand,
    job_counter: JobCounter,
    journals: Journals,
    feeds: Feeds,
    log_readers: LogReaders,
    history: History,
    roster: Roster,
    trims: Trims,
    life: NodeState,
    me: Weak<Self>,
}

/// The lifecycle stream, and the task that posts it to the webhook.
struct Events {
    stream: Stream,
    webhook: Mutex<Option<AbortOnDropHandle<()>>>,
}

/// The node's lifecycle state: whether it is connected or closed, and which background loops have started.
#[derive(Default)]
struct NodeState {
    /// Holds whether the store has been opened.
    connecting: tokio::sync::Mutex<bool>,
    is_connected: AtomicBool,
    /// The node is connected, and has been found to have the store's keys.
    is_ready: AtomicBool,
    has_plain_hashes: AtomicBool,
    is_purging: AtomicBool,
    is_retaining: AtomicBool,
    /// Retention has been configured through this node since the last retention pass, so the next pass is a full one.
    was_configured: AtomicBool,
    polls: AtomicU64,
    stopped: CancellationToken,
}

impl Engine {
    pub fn new(store: Arc<dyn Store>, options: EngineOptions, host: Host) -> Result<Arc<Self>> {
        options.events.check()?;
        // A private store keeps nothing at rest.
        let is_private = store.reach() == Reach::Private;
        let encryption = Arc::new(Encryption::new(options.encryption.as_ref().filter(|_| !is_private))?);
        let store = if is_private { store } else { Arc::new(EncryptedStore::new(store, encryption.clone())) };
        let (ids, metrics) = (IdSource::seeded(host.seed), Arc::new(Metrics::default()));
        let buffer_size = options.events.buffer_size.0 as usize;
        let stream = Stream::new(buffer_size);
        let webhook = options.events.webhook.as_ref();
        let webhook =
            webhook.map(|options| Webhook::new(options, host.clock.clone(), metrics.clone(), host.warn.clone()));
        let webhook = webhook.transpose()?.flatten().map(|webhook| {
            let watch = stream.watch(Consumer::Webhook, webhook.filter(), 0, &metrics);
            let (webhook, warn) = (Arc::new(webhook), host.warn.clone());
            AbortOnDropHandle::new(host.runtime.spawn(background::supervise(warn, move || {
                let (webhook, watch) = (webhook.clone(), watch.clone());
                async move { webhook.run(watch).await }
            })))
        });
        let dropped = metrics.dropped(Consumer::Outgoing);
        Ok(Arc::new_cyclic(|me| Self {
            outbox: Outbox::new(ids.random(), buffer_size, dropped),
            events: Events { stream, webhook: Mutex::new(webhook) },
            observers: Observers::new(store.reach() != Reach::Private),
            listeners: Listeners::default(),
            in_flight: InFlight::default(),
            adds: Batchers::default(),
            backlog: Backlog::default(),
            chores: Chores::default(),
            by_hand: ByHand::default(),
            job_counter: JobCounter::default(),
            journals: Journals::default(),
            feeds: Feeds::default(),
            log_readers: LogReaders::default(),
            history: History::default(),
            roster: Roster::default(),
            trims: Trims::default(),
            life: NodeState::default(),
            me: me.clone(),
            store,
            encryption,
            host,
            options,
            ids,
            metrics,
        }))
    }

    /// Does nothing when already connected.
    pub async fn connect(&self) -> Result<()> {
        if self.life.is_ready.load(SeqCst) {
            return Ok(());
        }
        let mut is_open = self.life.connecting.lock().await;
        if self.life.is_ready.load(SeqCst) {
            return Ok(());
        }
        let connecting = async {
            if !*is_open {
                self.migrate().await?;
                *is_open = true;
            }
            self.life.is_connected.store(true, SeqCst);
            self.check_keys().await
        };
        let outcome = self.life.stopped.run_until_cancelled(connecting).await.unwrap_or(Err(Error::Closed));
        outcome.inspect_err(|_| self.life.is_connected.store(false, SeqCst))?;
        if self.store.reach() == Reach::Polled {
            self.outbox.assume_audience();
        }
        self.life.is_ready.store(true, SeqCst);
        self.start_background();
        Ok(())
    }

    /// Only opens the store, which creates or migrates it. That needs no encryption keys.
    pub async fn migrate(&self) -> Result<()> {
        let inbox: Weak<dyn Inbox> = self.me.clone();
        self.store.open(inbox).await
    }

    /// Tries to connect until it succeeds or the engine closes. Only the first failure is reported.
    pub async fn connect_patiently(&self, report: impl Fn(&Error)) {
        for failures in 1.. {
            match self.connect().await {
                Ok(()) | Err(Error::Closed) => return,
                Err(error) if failures == 1 => report(&error),
                Err(_) => {}
            }
            self.life.stopped.run_until_cancelled(self.host.clock.sleep(doubling(100, 5_000, failures))).await;
        }
    }

    /// Gives the webhook, the outgoing signals and the unwritten history a few seconds to finish, and closes the store.
    /// The owner of the workers must close them first.
    pub async fn close(&self) {
        self.events.stream.close();
        self.life.stopped.cancel();
        let _turn = self.life.connecting.lock().await;
        let webhook = self.events.webhook.lock().take();
        let deliver = async {
            if let Some(webhook) = webhook {
                let _ = timeout(WEBHOOK_GRACE, webhook).await;
            }
        };
        let leave = async {
            if self.life.is_connected.load(SeqCst) {
                let signalling = OptionFuture::from(self.is_shared().then(|| self.send_signals(true)));
                let _ = timeout(STORE_GRACE, futures::future::join(signalling, self.write_history())).await;
                self.life.is_connected.store(false, SeqCst);
                self.life.is_ready.store(false, SeqCst);
            }
            let _ = timeout(STORE_GRACE, self.store.close()).await;
        };
        futures::future::join(deliver, leave).await;
        self.observers.clear();
    }

    /// Subscribes to the lifecycle events of all nodes, from this call on.
    pub fn watch_events(&self, filter: Filter) -> Result<Arc<Watch>> {
        if self.life.stopped.is_cancelled() {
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
        // Until the store is connected, it may not know the server's time.
        let since = if self.life.is_connected.load(SeqCst) { self.store.now() } else { 0 };
        let watch = self.events.stream.watch(Consumer::Watcher, filter, since, &self.metrics);
        self.hint(Signal::Watching);
        Ok(watch)
    }

    pub fn at(&self) -> Moment<'_> {
        self.ids.at(self.store.now())
    }

    pub fn max_payload_bytes(&self) -> usize {
        self.options.max_payload_bytes
    }

    pub fn has_events(&self) -> bool {
        self.options.events.enabled
    }

    pub fn store_name(&self) -> &'static str {
        self.store.name()
    }

    pub fn render_metrics(&self, only: Option<&[crate::job::Text]>) -> String {
        self.metrics.render(only)
    }

    pub fn ticket_secret(&self) -> Option<&TicketSecret> {
        self.options.ticket_secret.as_ref()
    }

    pub fn warn(&self, message: String) {
        (self.host.warn)(message);
    }

    /// How often the node polls the store for changes that no signal has reported.
    pub fn poll_interval(&self) -> Ms {
        if self.store.reach() == Reach::Polled { 250 } else { 1_000 }
    }

    pub fn run_in_place(&self, work: impl Future<Output = ()> + Send + 'static) {
        let warn = self.host.warn.clone();
        let reported = catch_panic(work).map(move |outcome| outcome.unwrap_or_else(|error| warn(error.to_string())));
        run_in_place(&self.host.runtime, Box::pin(reported));
    }

    /// Moves the current task to a Tokio thread. Calls on the memory store never wait, so without this a long series of
    /// them would block the caller's thread until the series ended.
    async fn move_to_runtime_thread(&self) {
        if !self.host.clock.is_manual() {
            let _ = self.host.runtime.spawn(async {}).await;
        }
    }

    fn ensure_connected(&self) -> Result<()> {
        if self.life.is_connected.load(SeqCst) { Ok(()) } else { Err(Error::Closed) }
    }

    fn is_shared(&self) -> bool {
        self.store.reach() != Reach::Private
    }

    fn hint(&self, signal: Signal) {
        if self.is_shared() {
            self.outbox.hint(&signal, true);
        }
    }

    fn shared(&self) -> Arc<Self> {
        self.me.upgrade().expect("an engine is only ever reached through its Arc")
    }
}
