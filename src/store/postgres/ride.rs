//! Lets an idle worker's claim share a statement, and so a commit, with its own node's insert.

use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::calls::Gap;
use crate::store::{Claim, Exchanged};
use crate::task::yield_in_place;
use crate::{Error, Result};

/// The way into the insert that is about to leave, if one is.
#[derive(Default)]
pub struct Door(Mutex<Option<oneshot::Sender<Rider>>>);

pub struct Rider {
    pub claim: Claim,
    pub gap: Option<Gap>,
    /// `None` if the claim was not made after all.
    pub reply: oneshot::Sender<Option<Result<Exchanged>>>,
}

impl Door {
    /// Stays open only while the caller does what else it has ready, such as waking its workers.
    pub async fn open_briefly(&self) -> Option<Rider> {
        let (door, mut inside) = oneshot::channel();
        *self.0.lock() = Some(door);
        // A worker that is woken during the first yield comes after this task.
        yield_in_place().await;
        yield_in_place().await;
        inside.close();
        inside.try_recv().ok()
    }

    /// `None` if the claim must go by itself.
    pub async fn ride(&self, claim: &Claim, gap: Option<Gap>) -> Option<Result<Exchanged>> {
        let door = self.0.lock().take()?;
        let (reply, replied) = oneshot::channel();
        door.send(Rider { claim: claim.clone(), gap, reply }).ok()?;
        replied.await.unwrap_or_else(|_| Some(Err(Error::Unavailable("A claim's answer was lost".into()))))
    }
}
