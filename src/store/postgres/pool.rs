//! Connections, and what their failures mean.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Waker};
use std::time::Duration;

use deadpool::managed::{self, Metrics, Object, PoolError, RecycleError, RecycleResult};
use futures::future::{FutureExt, lazy};
use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tokio_postgres::error::SqlState;
use tokio_postgres::tls::MakeTlsConnect;
use tokio_postgres::{Client, Config, Socket};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::clock::ServerClock;
use super::tls::Tls;
use crate::error::with_causes;
use crate::{Error, Result};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const CALL_TIMEOUT: Duration = Duration::from_secs(60);
/// For migrations and vacuums.
const SLOW_CALL_TIMEOUT: Duration = Duration::from_secs(1_800);

pub type Wire = tokio_postgres::Connection<Socket, <MakeRustlsConnect as MakeTlsConnect<Socket>>::Stream>;

#[derive(Clone)]
pub struct Endpoint {
    pub config: Config,
    pub tls: Tls,
    /// Host, port and database, for messages. Never the password.
    pub label: String,
}

impl Endpoint {
    pub async fn connect(&self) -> Result<(Client, Wire)> {
        let explain =
            |cause: &dyn std::fmt::Display| format!("Cannot connect to PostgreSQL at {}: {cause}", self.label);
        let tls = self.tls.connector().map_err(|cause| Error::Store(explain(&cause)))?;
        // The driver's own timeout covers the socket but not the handshake.
        let patience = self.config.get_connect_timeout().copied().unwrap_or(CONNECT_TIMEOUT);
        match timeout(patience, self.config.connect(tls)).await {
            Ok(Ok(connected)) => Ok(connected),
            Ok(Err(error)) if is_passing(&error) => Err(Error::Unavailable(explain(&describe(&error)))),
            Ok(Err(error)) => Err(Error::Store(explain(&describe(&error)))),
            Err(_) => Err(Error::Unavailable(explain(&format_args!("timed out after {patience:?}")))),
        }
    }
}

/// It has no task of its own. Whoever uses it does its reading and writing, which is sooner than another thread could wake.
pub struct Link {
    client: Client,
    /// `None` once it has ended or been cut.
    wire: Option<Wire>,
    runtime: Handle,
}

fn advance(wire: &mut Option<Wire>, context: &mut Context) {
    wire.take_if(|wire| wire.poll_unpin(context).is_ready());
}

impl Link {
    async fn drive<T>(&mut self, work: impl AsyncFnOnce(&Client) -> T) -> T {
        let mut work = pin!(work(&self.client));
        poll_fn(|context| {
            advance(&mut self.wire, context);
            work.as_mut().poll(context)
        })
        .await
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        // The pool may be locked, so dropping the client must not wake the task that used it last.
        advance(&mut self.wire, &mut Context::from_waker(Waker::noop()));
        // With its client gone, it says goodbye to the server.
        self.wire.take().map(|wire| self.runtime.spawn(wire));
    }
}

impl managed::Manager for Endpoint {
    type Type = Link;
    type Error = Error;

    async fn create(&self) -> Result<Link> {
        let (client, wire) = self.connect().await?;
        Ok(Link { client, wire: Some(wire), runtime: Handle::current() })
    }

    async fn recycle(&self, link: &mut Link, _: &Metrics) -> RecycleResult<Error> {
        // The server may have hung up while it lay idle.
        lazy(|context| advance(&mut link.wire, context)).await;
        if link.wire.is_none() { Err(RecycleError::message("closed")) } else { Ok(()) }
    }
}

pub struct Pool {
    links: managed::Pool<Endpoint>,
    clock: Arc<ServerClock>,
    /// By [`Share`].
    shares: [Semaphore; 2],
}

/// Calls that can come in any number get only a share of the connections, so that the rest of the pool
/// is there for renewals, results and cancels.
#[derive(Clone, Copy)]
pub enum Share {
    Reads = 0,
    /// Inserts that may wait for a user's transaction.
    Conflicts = 1,
}

/// Cuts a connection whose call did not end in an answer, since it may be in the middle of a transaction.
struct InUse(Option<Object<Endpoint>>);

impl Drop for InUse {
    fn drop(&mut self) {
        if let Some(link) = self.0.take() {
            Object::take(link).wire = None;
        }
    }
}

impl Pool {
    pub fn new(endpoint: Endpoint, size: usize, clock: Arc<ServerClock>) -> Result<Self> {
        // Reusing the last connection keeps one server process, and its caches, warm.
        let links = managed::Pool::builder(endpoint).max_size(size).queue_mode(managed::QueueMode::Lifo).build();
        let shares = [size * 2 / 5, size * 3 / 10].map(|share| Semaphore::new(share.max(1)));
        Ok(Self { shares, links: links.map_err(|error| Error::Internal(error.to_string()))?, clock })
    }

    pub async fn run<T>(&self, work: impl AsyncFnOnce(&Client) -> Result<T>) -> Result<T> {
        self.run_within(CALL_TIMEOUT, work).await
    }

    pub async fn run_in<T>(&self, share: Share, work: impl AsyncFnOnce(&Client) -> Result<T>) -> Result<T> {
        let is_busy = |_| Error::Unavailable(format!("PostgreSQL had no connection free within {CALL_TIMEOUT:?}"));
        let _turn = timeout(CALL_TIMEOUT, self.shares[share as usize].acquire()).await.map_err(is_busy)?;
        self.run(work).await
    }

    pub async fn run_slowly<T>(&self, work: impl AsyncFnOnce(&Client) -> Result<T>) -> Result<T> {
        self.run_within(SLOW_CALL_TIMEOUT, work).await
    }

    async fn run_within<T>(&self, patience: Duration, work: impl AsyncFnOnce(&Client) -> Result<T>) -> Result<T> {
        let call = async {
            let link = self.links.get().await.map_err(|error| match error {
                PoolError::Backend(error) => error,
                _ => Error::Closed,
            })?;
            let mut in_use = InUse(None);
            let link = in_use.0.insert(link);
            link.drive(async |client| self.clock.check(client).await).await?;
            let outcome = link.drive(work).await;
            if !matches!(outcome, Err(Error::Unavailable(_))) {
                in_use.0.take();
            }
            outcome
        };
        let late = |_| Err(Error::Unavailable(format!("PostgreSQL did not answer within {patience:?}")));
        timeout(patience, call).await.unwrap_or_else(late)
    }

    pub fn close(&self) {
        self.links.close();
    }
}

impl From<tokio_postgres::Error> for Error {
    fn from(error: tokio_postgres::Error) -> Self {
        const LOST_A_RACE: [SqlState; 4] = [
            SqlState::T_R_DEADLOCK_DETECTED,
            SqlState::T_R_SERIALIZATION_FAILURE,
            SqlState::LOCK_NOT_AVAILABLE,
            SqlState::UNIQUE_VIOLATION,
        ];
        match error.code() {
            Some(code) if LOST_A_RACE.contains(code) => Self::Contended,
            _ if is_passing(&error) => Self::Unavailable(format!("PostgreSQL is unavailable: {}", describe(&error))),
            _ => Self::Store(format!("PostgreSQL: {}", describe(&error))),
        }
    }
}

fn is_passing(error: &tokio_postgres::Error) -> bool {
    // Connection, transaction state (a read-only standby), resources, operator intervention, system.
    const CLASSES: [&str; 5] = ["08", "25", "53", "57", "58"];
    match error.code() {
        Some(code) => CLASSES.iter().any(|class| code.code().starts_with(class)),
        None => {
            let io = std::error::Error::source(error).and_then(|source| source.downcast_ref::<std::io::Error>());
            // A refused certificate arrives as invalid data.
            error.is_closed() || io.is_some_and(|io| io.kind() != std::io::ErrorKind::InvalidData)
        }
    }
}

fn describe(error: &tokio_postgres::Error) -> String {
    // The server's detail can quote a row, and so a job's data.
    error.as_db_error().map_or_else(|| with_causes(error), |db| db.message().into())
}
