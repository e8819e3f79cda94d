//! Finds the server that takes a store's writes: a standalone server, the master that the sentinels name, or the
//! cluster node that owns the store's slot.

use parking_lot::Mutex;
use redis::{InfoDict, RedisResult};

use super::address::{Address, NatMap};
use super::errors::explain;
use super::login::{CONNECT_TIMEOUT, Link, Login, with_timeout};
use super::sentinels::Sentinels;
use super::server::{Durability, Server};
use crate::{Error, Result};

/// The most other cluster nodes to remember for reconnecting.
const MOST_KNOWN_NODES: usize = 16;

pub struct Endpoint {
    pub seeds: Vec<Address>,
    /// The cluster nodes that have been discovered, starting with the node that last owned the store's slot.
    pub known: Mutex<Vec<Address>>,
    pub sentinels: Option<Sentinels>,
    pub nat_map: NatMap,
    pub login: Login,
    pub durability: Durability,
    pub root: String,
}

impl Endpoint {
    pub async fn connect(&self) -> Result<(Link, Server)> {
        let candidates = match &self.sentinels {
            Some(sentinels) => vec![sentinels.find_master().await?],
            None => [&self.known.lock()[..], &self.seeds].concat(),
        };
        let (login, mut failure) = (self.login.current().await?, Error::Closed);
        for address in candidates {
            match self.connect_through(&login, &address).await {
                Ok(connected) => return Ok(connected),
                Err(error) => failure = error,
            }
        }
        Err(failure)
    }

    async fn connect_through(&self, login: &Login, address: &Address) -> Result<(Link, Server)> {
        let reached = with_timeout(CONNECT_TIMEOUT, self.reach_owner(login, address)).await;
        let (link, info) = reached.map_err(|error| explain(&error, &address.to_string()))?;
        let server = Server::read(&info, &link.address)?;
        server.check_role()?;
        if server.is_in_cluster {
            // Learn the other nodes now, since the node that the user named may be the node that later fails.
            let _ = with_timeout(CONNECT_TIMEOUT, self.learn_nodes(&link)).await;
        }
        Ok((link, server))
    }

    /// Connects to `first`, and follows its redirect if another cluster node owns the store's slot.
    pub async fn reach_owner(&self, login: &Login, first: &Address) -> RedisResult<(Link, InfoDict)> {
        let mut link = login.connect(first).await?;
        let probe = redis::cmd("EXISTS").arg(&self.root).exec_async(&mut link.connection).await;
        if let Some(error) = probe.err().filter(|error| error.code() != Some("ERR")) {
            let owner = error.redirect_node().filter(|_| error.code() == Some("MOVED"));
            let owner = owner.and_then(|(owner, _)| self.announced(owner, first.host()));
            link = login.connect(&owner.ok_or(error)?).await?;
        }
        let info = redis::cmd("INFO").query_async(&mut link.connection).await?;
        Ok((link, info))
    }

    async fn learn_nodes(&self, link: &Link) -> RedisResult<()> {
        let nodes: String = redis::cmd("CLUSTER").arg("NODES").query_async(&mut link.connection.clone()).await?;
        let address = |line: &str| self.announced(line.split(' ').nth(1)?.split('@').next()?, link.address.host());
        let others = nodes.lines().filter_map(address).filter(|other| *other != link.address).take(MOST_KNOWN_NODES);
        *self.known.lock() = [link.address.clone()].into_iter().chain(others).collect();
        Ok(())
    }

    /// Parses an announced `host:port`. An empty host means the host through which the announcing node was reached.
    fn announced(&self, text: &str, own_host: &str) -> Option<Address> {
        let (host, port) = text.rsplit_once(':')?;
        Some(self.nat_map.translate(if host.is_empty() { own_host } else { host }, port.parse().ok()?))
    }
}
