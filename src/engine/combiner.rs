//! Lets calls that overlap share one trip to the store, without a timer: one goes at once, and
//! those that arrive meanwhile go together next.

use futures::future::{Either, select};
use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::{Error, Result};

pub struct Combiner<Q, A> {
    waiting: Mutex<Vec<(Q, oneshot::Sender<Result<A>>)>>,
    turn: tokio::sync::Mutex<()>,
}

impl<Q, A> Default for Combiner<Q, A> {
    fn default() -> Self {
        Self { waiting: Mutex::default(), turn: Default::default() }
    }
}

impl<Q, A> Combiner<Q, A> {
    /// `answer` gives one answer for each request. It starts only after all of them were made.
    pub async fn ask<F>(&self, request: Q, answer: impl FnOnce(Vec<Q>) -> F) -> Result<A>
    where
        F: Future<Output = Vec<Result<A>>>,
    {
        let (reply, replied) = oneshot::channel();
        self.waiting.lock().push((request, reply));
        let answered = match select(replied, Box::pin(self.turn.lock())).await {
            Either::Left((answered, _)) => answered,
            Either::Right((_turn, replied)) => {
                let (requests, replies): (Vec<_>, Vec<_>) =
                    std::mem::take(&mut *self.waiting.lock()).into_iter().unzip();
                replies.into_iter().zip(answer(requests).await).for_each(|(reply, answer)| drop(reply.send(answer)));
                replied.await
            }
        };
        answered.unwrap_or_else(|_| Err(Error::Unavailable("A call that was shared with others was cut off".into())))
    }
}
