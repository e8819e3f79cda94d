//! A simulated consumer that takes leases by hand. Its queue has no worker, so its claims do all the upkeep.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use conveyor::Error;
use conveyor::clock::Clock;
use conveyor::engine::{Engine, HandClaim};
use conveyor::job::{Job, Json, LeaseSecret, LeaseToken, Thrown, WorkerEdit};
use tokio_util::sync::CancellationToken;

use crate::network::World;
use crate::node::LEASE;

pub const BY_HAND: &str = "by hand";

pub async fn consume(world: Arc<World>, engine: Arc<Engine>) {
    loop {
        let secret = LeaseSecret::from_bits(world.below(i64::MAX) as u128, LEASE);
        let claim = HandClaim {
            limiter: None,
            queue: BY_HAND.into(),
            secret,
            max: 3,
            names: None,
            wait: 2_000,
            worker: None,
            max_stalled_count: 2,
        };
        for job in engine.claim_by_hand(claim, &CancellationToken::new()).await.unwrap_or_default() {
            tokio::spawn(hold(world.clone(), engine.clone(), secret.token_for(&job), job));
        }
    }
}

async fn hold(world: Arc<World>, engine: Arc<Engine>, token: LeaseToken, job: Arc<Job>) {
    for _ in 0..world.below(3) {
        world.clock.sleep(world.below(if world.one_in(5) { 2 * LEASE } else { 100 })).await;
        let _ = engine.renew_lease(token, Default::default()).await;
    }
    let ending = match world.below(8) {
        0 if world.is_faulty.load(Relaxed) => return,
        1 => WorkerEdit::Release,
        2 => WorkerEdit::Fail(Thrown::default()),
        _ => WorkerEdit::Complete(Json::of(&job.token)),
    };
    // Any process may end the lease, and may repeat a call whose reply was lost.
    let other = world.newest_engine.lock().clone().unwrap();
    while let Err(Error::Unavailable(_)) = other.end_lease(token, ending.clone().into()).await {}
}
