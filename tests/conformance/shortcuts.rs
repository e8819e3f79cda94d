//! The shortcuts that a node takes when its own worker can run a job that it adds: the claim shares the insert's
//! commit, and other nodes are not woken.

use std::sync::Arc;

use conveyor::clock::Ms;
use conveyor::engine::{Author, Listener};
use conveyor::job::{Holder, Job, State, Transition};
use conveyor::store::{Claim, Exchanged, Inserted, QueueStatus, Reach};
use conveyor::{Error, Result};
use serde_json::json;
use tokio::sync::watch;

use crate::support::{self, LEASE, Node, QUEUE, TestDatabase, new_job};

/// A fake worker that always says it is in a round, and counts its wake-ups.
#[derive(Default)]
struct Busy(watch::Sender<usize>);

impl Busy {
    fn on(node: &Node, queue: &str) -> watch::Receiver<usize> {
        let busy = Arc::new(Self::default());
        node.engine.add_listener(&queue.into(), busy.clone());
        busy.0.subscribe()
    }
}

impl Listener for Busy {
    fn wake(&self) {
        self.0.send_modify(|wakes| *wakes += 1);
    }

    fn on_poll(&self, _: u64, _: Result<QueueStatus, &Error>) {}

    fn vacate(&self) {}

    fn due(&self, _: Option<Ms>) {}

    fn is_in_round(&self) -> bool {
        true
    }
}

fn plain_job(node: &Node) -> Vec<Job> {
    node.engine.prepare(vec![new_job(QUEUE, "job", json!({}))]).unwrap().jobs
}

async fn insert_beside_claim(node: &Node) -> (Result<Vec<Inserted>>, Result<Exchanged>) {
    let claim = Claim {
        queue: QUEUE.into(),
        holder: Holder::running("worker".into()),
        limit: 2,
        duration: LEASE,
        names: None,
        is_indexed: false,
    };
    node.store.insert_and_claim(plain_job(node), claim).await
}

pub async fn a_claim_made_beside_an_insert_gets_its_job(_: &TestDatabase, node: Node) {
    for _ in 0..20 {
        let (inserted, exchanged) = insert_beside_claim(&node).await;
        let (added, claimed) = (inserted.unwrap().remove(0).job, exchanged.unwrap().claimed);
        assert_eq!((added.state, claimed.len()), (State::Waiting, 1));
        assert_eq!(node.get(&added.id).await.as_ref(), claimed.first());
    }
}

#[tokio::test]
async fn a_claim_that_postgres_refuses_does_not_fail_the_insert_beside_it() {
    let Some(url) = support::postgres::url() else { return };
    let node = support::postgres_in(url, "cannot_claim".into()).node().await;
    let (client, connection) = tokio_postgres::connect(url, tokio_postgres::NoTls).await.unwrap();
    tokio::spawn(connection);
    client.batch_execute("DROP FUNCTION cannot_claim.write_and_claim").await.unwrap();

    let (inserted, exchanged) = insert_beside_claim(&node).await;
    assert!(matches!(exchanged, Err(Error::Store(_))));
    assert_eq!(node.list(State::Waiting).await, [inserted.unwrap().remove(0).job]);
}

pub async fn other_nodes_are_woken_only_for_a_job_that_is_left(place: &TestDatabase, node: Node) {
    if node.store.reach() == Reach::Private {
        return;
    }
    // The clock stands still, so nothing but a signal wakes the other node.
    let other = place.node().await;
    let (mut wakes, mut later_wakes) = (Busy::on(&other, QUEUE), Busy::on(&other, "sent later"));
    Busy::on(&node, QUEUE);
    let add = async |queue| drop(node.engine.add(vec![new_job(queue, "job", json!({}))]).await.unwrap());

    add(QUEUE).await;
    node.engine.announce(&[Transition::leased(node.claim(1).await.remove(0))], Author::Holder);
    node.engine.note_round_over(&QUEUE.into());
    add("sent later").await;
    later_wakes.changed().await.unwrap();
    assert_eq!(*wakes.borrow(), 0);

    add(QUEUE).await;
    node.engine.note_round_over(&QUEUE.into());
    wakes.changed().await.unwrap();
}
