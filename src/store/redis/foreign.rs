//! A connection for reading another program's keys, which takes the same URLs as the store does.

use redis::{FromRedisValue, Pipeline};

use super::errors::explain;
use super::login::{CONNECT_TIMEOUT, Link, with_timeout};
use super::settings::{Connection, RedisOptions};
use crate::{Error, Result};

/// A page of large jobs can take a while.
const REPLY_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(120);

pub struct ForeignRedis {
    link: Link,
    pub is_in_cluster: bool,
}

impl ForeignRedis {
    /// In a cluster, connects to the node that has `key`. The server need not be fit for a store.
    pub async fn connect(url: String, key: String) -> Result<Self> {
        let endpoint = RedisOptions::new(Connection::Url(url)).endpoint(key)?;
        let (login, address) = (endpoint.login.current().await?, endpoint.seeds.first().ok_or(Error::Closed)?);
        let reached = with_timeout(CONNECT_TIMEOUT, endpoint.reach_owner(&login, address)).await;
        let (link, info) = reached.map_err(|error| explain(&error, &address.to_string()))?;
        Ok(Self { link, is_in_cluster: info.get("cluster_enabled") == Some(1) })
    }

    pub async fn ask<T: FromRedisValue>(&self, commands: &Pipeline) -> Result<T> {
        let reply = with_timeout(REPLY_TIMEOUT, commands.query_async(&mut self.link.connection.clone())).await;
        reply.map_err(|error| explain(&error, &self.link.address.to_string()))
    }
}
