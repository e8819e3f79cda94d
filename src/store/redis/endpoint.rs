//! Finds the server that takes a store's writes, be it a lone one, a master that sentinels name, or a node of a cluster.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, ErrorKind, InfoDict, RedisConnectionInfo, RedisResult};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::runtime::Handle;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::errors::explain;
use crate::task::run_in_place;
use crate::{Error, Result};

pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const SENTINEL_TIMEOUT: Duration = Duration::from_secs(2);
const CALL_TIMEOUT: Duration = Duration::from_secs(30);
/// A cluster's list of nodes is kept this short.
const MOST_KNOWN_NODES: usize = 16;

#[derive(Clone, PartialEq)]
pub struct Address(pub String, pub u16);

impl std::fmt::Display for Address {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{}:{}", self.0, self.1)
    }
}

pub struct Login {
    pub info: RedisConnectionInfo,
    pub tls: Option<Arc<rustls::ClientConfig>>,
    /// What the certificate must be for, if not the host.
    pub server_name: Option<String>,
}

pub struct Sentinels {
    pub addresses: Vec<Address>,
    pub master: String,
    pub login: Login,
}

pub struct Endpoint {
    seeds: Vec<Address>,
    /// The nodes of a cluster that it has come across, the likeliest first.
    known: Mutex<Vec<Address>>,
    pub sentinels: Option<Sentinels>,
    pub login: Login,
    root: String,
}

pub trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}
impl<S: AsyncRead + AsyncWrite + Unpin + Send> Stream for S {}

/// Dropping it closes it.
pub struct Link {
    pub connection: MultiplexedConnection,
    pub address: Address,
    /// Cancelled when the connection has ended, or to end it.
    pub ended: CancellationToken,
    _closing: DropGuard,
}

impl Login {
    pub async fn dial(&self, Address(host, port): &Address) -> RedisResult<Box<dyn Stream>> {
        let socket = TcpStream::connect((host.as_str(), *port)).await?;
        socket.set_nodelay(true)?;
        let Some(tls) = &self.tls else { return Ok(Box::new(socket)) };
        let name = self.server_name.as_ref().unwrap_or(host).clone().try_into().map_err(std::io::Error::other)?;
        match TlsConnector::from(tls.clone()).connect(name, socket).await {
            // A refused certificate arrives so, and unlike other failures to connect it will not pass.
            Err(error) if error.kind() == std::io::ErrorKind::InvalidData => {
                Err((ErrorKind::InvalidClientConfig, "TLS failed", error.to_string()).into())
            }
            stream => Ok(Box::new(stream?)),
        }
    }

    async fn connect(&self, address: &Address) -> RedisResult<Link> {
        let config = AsyncConnectionConfig::new().set_response_timeout(Some(CALL_TIMEOUT));
        let (connection, driver) =
            MultiplexedConnection::new_with_config(&self.info, self.dial(address).await?, config).await?;
        let ended = CancellationToken::new();
        let (driving, at_end) = (ended.clone().run_until_cancelled_owned(driver), ended.clone().drop_guard());
        // So whoever calls writes to the socket itself, which is sooner than another thread could wake.
        run_in_place(&Handle::current(), Box::pin(async move { drop((driving.await, at_end)) }));
        Ok(Link { connection, address: address.clone(), _closing: ended.clone().drop_guard(), ended })
    }
}

pub async fn with_timeout<T>(patience: Duration, work: impl Future<Output = RedisResult<T>>) -> RedisResult<T> {
    timeout(patience, work).await.unwrap_or_else(|_| Err(std::io::Error::from(std::io::ErrorKind::TimedOut).into()))
}

impl Sentinels {
    pub async fn find_master(&self) -> Result<Address> {
        let mut failure = Error::Store(format!("No sentinel knows a master named {:?}", self.master));
        for address in &self.addresses {
            let ask = async {
                let mut link = self.login.connect(address).await?;
                redis::cmd("SENTINEL")
                    .arg("GET-MASTER-ADDR-BY-NAME")
                    .arg(&self.master)
                    .query_async(&mut link.connection)
                    .await
            };
            match with_timeout(SENTINEL_TIMEOUT, ask).await {
                Ok(Some((host, port))) => return Ok(Address(host, port)),
                Ok(None) => {}
                Err(error) => failure = explain(&error, &format!("the sentinel {address}")),
            }
        }
        Err(failure)
    }
}

impl Endpoint {
    pub fn new(seeds: Vec<Address>, sentinels: Option<Sentinels>, login: Login, root: String) -> Self {
        Self { seeds, known: Mutex::default(), sentinels, login, root }
    }

    pub async fn connect(&self) -> Result<Link> {
        let candidates = match &self.sentinels {
            Some(sentinels) => vec![sentinels.find_master().await?],
            None => [&self.known.lock()[..], &self.seeds].concat(),
        };
        let mut failure = Error::Closed;
        for address in candidates {
            match with_timeout(CONNECT_TIMEOUT, self.reach_owner(&address)).await {
                Ok((link, info)) => match check_server(&info, &link.address) {
                    Ok(()) => return Ok(link),
                    Err(error) => failure = error,
                },
                Err(error) => failure = explain(&error, &address.to_string()),
            }
        }
        Err(failure)
    }

    /// A node of a cluster says which other has the store's slot.
    async fn reach_owner(&self, first: &Address) -> RedisResult<(Link, InfoDict)> {
        let mut link = self.login.connect(first).await?;
        let probe = redis::cmd("EXISTS").arg(&self.root).exec_async(&mut link.connection).await;
        if let Some(error) = probe.err().filter(|error| error.code() != Some("ERR")) {
            let owner = error.redirect_node().filter(|_| error.code() == Some("MOVED"));
            let owner = owner.and_then(|(owner, _)| owner.rsplit_once(':')).and_then(|(host, port)| {
                Some(Address(if host.is_empty() { first.0.clone() } else { host.into() }, port.parse().ok()?))
            });
            link = self.login.connect(&owner.ok_or(error)?).await?;
        }
        let info: InfoDict = redis::cmd("INFO").query_async(&mut link.connection).await?;
        if info.get("cluster_enabled") == Some(1) {
            // The node that it was given may be the one that fails.
            let nodes = redis::cmd("CLUSTER").arg("NODES").query_async::<String>(&mut link.connection).await;
            let address = |line: &str| {
                let (host, port) = line.split(' ').nth(1)?.split('@').next()?.rsplit_once(':')?;
                Some(Address(host.into(), port.parse().ok()?))
                    .filter(|other| !host.is_empty() && *other != link.address)
            };
            let others = Vec::from_iter(nodes.unwrap_or_default().lines().filter_map(address).take(MOST_KNOWN_NODES));
            *self.known.lock() = [vec![link.address.clone()], others].concat();
        }
        Ok((link, info))
    }
}

fn check_server(info: &InfoDict, address: &Address) -> Result<()> {
    let field = |name| info.get::<String>(name).unwrap_or_default();
    let (version, policy) = (field("redis_version"), field("maxmemory_policy"));
    if info.contains_key(&"sentinel_masters") {
        Err(Error::Store(format!("{address} is a sentinel; give it in connection.sentinels, with the master's name")))
    } else if version.split('.').next().and_then(|major| major.parse::<u32>().ok()).is_some_and(|major| major < 7) {
        Err(Error::Store(format!("Redis at {address} is version {version}, and Conveyor needs 7 or later")))
    } else if !["noeviction", ""].contains(&policy.as_str()) {
        let fix = "set maxmemory-policy to noeviction";
        Err(Error::Store(format!("Redis at {address} evicts keys ({policy}), which would lose jobs; {fix}")))
    } else if field("role") == "slave" {
        Err(Error::Unavailable(format!("Redis at {address} is a replica, and takes no writes")))
    } else {
        Ok(())
    }
}
