//! A node's connections. Each carries any number of calls at once, and is made again when it is next needed.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use parking_lot::Mutex;
use redis::{Cmd, RedisResult, Value};

use super::endpoint::{Endpoint, Link};
use super::errors::{explain, has_moved, was_put_off};
use super::script::Call;
use crate::clock::{Ms, doubling, duration};
use crate::store::server_clock::ServerClock;
use crate::{Error, Result};

/// With the waits between them, these last about five seconds.
const MOST_PUT_OFF: u32 = 15;

/// Calls on one connection wait for each other, so a flood of one kind must not share it with the rest.
#[derive(Clone, Copy)]
pub enum Traffic {
    Writes,
    Reads,
    /// Renewals and signals.
    Urgent,
}

#[derive(Default)]
struct Slot {
    link: Mutex<Option<Arc<Link>>>,
    connecting: tokio::sync::Mutex<()>,
    /// How many connects have failed, and the last one's error, which those who waited for it share.
    failure: Mutex<(u64, Option<Error>)>,
}

pub struct Links {
    pub endpoint: Endpoint,
    clock: Arc<ServerClock>,
    slots: [Slot; 3],
    pub is_closed: AtomicBool,
}

impl Slot {
    fn live(&self) -> Option<Arc<Link>> {
        self.link.lock().clone().filter(|link| !link.ended.is_cancelled())
    }

    /// Ending a connection wakes its callers, so the old one is dropped only once the lock is free.
    fn replace(&self, link: Option<Arc<Link>>) -> Option<Arc<Link>> {
        std::mem::replace(&mut *self.link.lock(), link)
    }
}

impl Links {
    pub fn new(endpoint: Endpoint, clock: Arc<ServerClock>) -> Self {
        Self { endpoint, clock, slots: Default::default(), is_closed: false.into() }
    }

    pub async fn get(&self, traffic: Traffic) -> Result<Arc<Link>> {
        let slot = &self.slots[traffic as usize];
        match slot.live() {
            Some(link) => Ok(link),
            None => Box::pin(self.connect(slot)).await,
        }
    }

    async fn connect(&self, slot: &Slot) -> Result<Arc<Link>> {
        let failures = slot.failure.lock().0;
        let _turn = slot.connecting.lock().await;
        let missed =
            Some(slot.failure.lock().clone()).filter(|failure| failure.0 > failures).and_then(|failure| failure.1);
        match (slot.live(), missed) {
            _ if self.is_closed.load(SeqCst) => return Err(Error::Closed),
            (Some(link), _) => return Ok(link),
            (None, Some(error)) => return Err(error),
            (None, None) => {}
        }
        let link = self.endpoint.connect().await.inspect_err(|error| {
            let mut failure = slot.failure.lock();
            *failure = (failure.0 + 1, Some(error.clone()));
        });
        let link = Arc::new(link?);
        slot.replace(Some(link.clone()));
        Ok(link)
    }

    /// A NAT forgets a connection that lies idle, and the next call on it would hang.
    pub async fn ping(&self) {
        for link in self.slots.iter().filter_map(Slot::live) {
            if redis::cmd("PING").exec_async(&mut link.connection.clone()).await.is_err_and(|error| error.is_io_error())
            {
                link.ended.cancel();
            }
        }
    }

    /// Cuts every connection, and fails the calls that are on them.
    pub fn cut(&self) {
        self.slots.iter().filter_map(|slot| slot.replace(None)).for_each(|link| link.ended.cancel());
    }

    pub async fn call(&self, traffic: Traffic, call: Call) -> Result<Value> {
        self.send(traffic, &call.command, Some(&call.script.source)).await
    }

    /// Only what the server has refused outright is sent again. After a lost reply that is for the caller to decide.
    pub async fn send(&self, traffic: Traffic, command: &Cmd, script: Option<&str>) -> Result<Value> {
        let mut refusals = 0;
        loop {
            let link = self.get(traffic).await?;
            let sent = async {
                let mut connection = link.connection.clone();
                match (command.query_async(&mut connection).await, script) {
                    (Err(error), Some(script)) if error.code() == Some("NOSCRIPT") => {
                        redis::cmd("SCRIPT").arg("LOAD").arg(script).exec_async(&mut connection).await?;
                        command.query_async(&mut connection).await
                    }
                    (outcome, _) => outcome,
                }
            };
            // The clock is asked beside the call, so that calls still leave in the order in which they were made.
            let (sent, _) = futures::future::join(sent, self.clock.check(server_time(&link))).await;
            let error = match sent {
                Ok(value) => return Ok(value),
                Err(error) => error,
            };
            if error.is_io_error() || error.is_unrecoverable_error() {
                link.ended.cancel();
            } else if has_moved(&error) {
                // The other calls on it still get their answers.
                let old = self.slots[traffic as usize].link.lock().take_if(|known| Arc::ptr_eq(known, &link));
                drop(old);
            }
            refusals += 1;
            if refusals > MOST_PUT_OFF || !(was_put_off(&error) || error.code() == Some("NOSCRIPT")) {
                return Err(explain(&error, &link.address.to_string()));
            }
            tokio::time::sleep(duration(doubling(5, 500, refusals))).await;
        }
    }
}

async fn server_time(link: &Link) -> Result<Ms> {
    let time: RedisResult<(Ms, Ms)> = redis::cmd("TIME").query_async(&mut link.connection.clone()).await;
    time.map(|(seconds, micros)| seconds * 1_000 + micros / 1_000)
        .map_err(|error| explain(&error, &link.address.to_string()))
}
