//! What a server's `INFO` reports, and whether jobs are safe on that server.

use redis::InfoDict;
use serde::{Deserialize, Serialize};

use super::address::Address;
use crate::{Error, Result};

/// Whether the store checks that an acknowledged write will survive a restart or a failover.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Durability {
    #[default]
    Checked,
    Unchecked,
}

#[derive(Clone)]
pub struct Server {
    pub address: Address,
    /// The run id changes when the server restarts.
    pub run_id: String,
    pub is_in_cluster: bool,
    /// Whether some replica is connected and has finished its first synchronisation.
    pub has_replica: bool,
    is_replica: bool,
    has_append_only_file: bool,
    eviction_policy: String,
}

impl Server {
    /// Parses the reply to `INFO`. Fails for a sentinel, and for a version older than Redis 7.
    pub fn read(info: &InfoDict, address: &Address) -> Result<Self> {
        let field = |name: &str| info.get::<String>(name).unwrap_or_default();
        let version = field("redis_version");
        if info.contains_key(&"sentinel_masters") {
            return Err(Error::Store(format!(
                "{address} is a sentinel; give it in connection.sentinels, with the master's name"
            )));
        }
        if version.split('.').next().and_then(|major| major.parse::<u32>().ok()).is_some_and(|major| major < 7) {
            return Err(Error::Store(format!(
                "Redis at {address} is version {version}, and Conveyor needs 7 or later"
            )));
        }
        // A hosted service may hide the lines that describe each replica. A replica without a line counts as online.
        let is_online =
            |nth: u32| info.get::<String>(&format!("slave{nth}")).is_none_or(|it| it.contains("state=online"));
        Ok(Self {
            address: address.clone(),
            run_id: field("run_id"),
            is_in_cluster: field("cluster_enabled") == "1",
            has_replica: (0..info.get("connected_slaves").unwrap_or(0).min(100)).any(is_online),
            is_replica: field("role") == "slave",
            has_append_only_file: field("aof_enabled") == "1",
            eviction_policy: field("maxmemory_policy"),
        })
    }

    pub fn check_role(&self) -> Result<()> {
        match self.is_replica {
            true => Err(Error::Unavailable(format!("Redis at {} is a replica, and takes no writes", self.address))),
            false => Ok(()),
        }
    }

    /// Refuses an eviction policy that could delete jobs. A `volatile` policy is allowed because it evicts only keys
    /// with a TTL. Only the gate's keys have a TTL, and losing the gate costs no more than a retry.
    pub fn check_eviction(&self) -> Result<()> {
        let Self { address, eviction_policy: policy, .. } = self;
        if ["noeviction", ""].contains(&policy.as_str()) || policy.starts_with("volatile-") {
            return Ok(());
        }
        Err(Error::Store(format!(
            "Redis at {address} evicts keys ({policy}), which would lose jobs; set maxmemory-policy to noeviction"
        )))
    }

    pub fn check_durability(&self) -> Result<()> {
        if self.has_append_only_file || self.has_replica {
            return Ok(());
        }
        Err(Error::Store(format!(
            "Redis at {} has no append-only file and no replica, so a restart would lose jobs. Start it with \
             --appendonly yes, or after a failover connect again once a replica is back. If it is safe by other \
             means, or its jobs may be lost, give the store the option \
             durability: 'unchecked', add ?durability=unchecked to its URL, or set CONVEYOR_STORE__DURABILITY=unchecked",
            self.address
        )))
    }
}
