//! The rules that depend on the clock.

use conveyor::clock::Clock;
use conveyor::job::{FailureCode, Json, State, Text, Thrown, UserEdit, WorkerEdit};
use conveyor::store::{RecordKind, Records};
use serde_json::json;

use crate::support::{LEASE, Node, QUEUE, TestDatabase, ids, target};

async fn failure_of(node: &Node, id: &str) -> Option<(FailureCode, String)> {
    let job = node.get(id).await.filter(|job| job.state == State::Failed)?;
    job.details().failure.clone().map(|failure| (failure.code, failure.reason.to_string()))
}

pub async fn delays_and_backoff_end_on_time(_: &TestDatabase, node: Node) {
    node.add("a", json!({ "delay": "1s", "attempts": 40, "backoff": { "type": "exponential", "delay": "1s" } })).await;
    let mut expected = 1_000..=1_000;
    for failures in 0..20 {
        let wait = node.engine.next_due(QUEUE.into()).await.unwrap().unwrap() - node.clock.wall();
        assert!(expected.contains(&wait), "after {failures} failures it waits {wait} ms");
        node.pass(wait - 1).await;
        assert_eq!(node.claim(1).await, []);
        node.pass(1).await;
        assert_eq!(ids(&node.claim(1).await), ["a"]);
        node.edit("a", WorkerEdit::Fail(Thrown::default()).into()).await;
        let (day, nominal) = (86_400_000, 1_000_i64 << failures);
        expected = nominal.min(day) * 3 / 4..=(nominal * 5 / 4).min(day);
    }
}

pub async fn an_expired_job_is_never_claimed(_: &TestDatabase, node: Node) {
    node.add("started", json!({ "expiresIn": 100, "attempts": 2 })).await;
    node.claim(1).await;
    node.edit("started", WorkerEdit::Fail(Thrown::default()).into()).await;
    node.add("waiting", json!({ "expiresIn": 100, "lifo": true })).await;
    node.add("delayed", json!({ "expiresIn": 100, "delay": 500 })).await;
    node.clock.advance(100);
    assert_eq!(ids(&node.claim(9).await), ["started"], "even before a sweep");
    node.pass(0).await;
    for id in ["waiting", "delayed"] {
        assert_eq!(failure_of(&node, id).await, Some((FailureCode::Expired, "Job expired".into())));
    }
}

pub async fn finished_jobs_are_removed_at_their_age(_: &TestDatabase, node: Node) {
    node.add("done", json!({ "removeOnComplete": "1h" })).await;
    node.add("kept", json!({ "removeOnFail": "1h" })).await;
    node.claim(2).await;
    node.complete("done").await;
    node.complete("kept").await;
    node.pass(3_599_999).await;
    assert_eq!(ids(&node.list(State::Completed).await), ["kept", "done"]);
    node.pass(1).await;
    assert_eq!(ids(&node.list(State::Completed).await), ["kept"]);
}

pub async fn an_outcome_lapses_after_thirty_seconds(_: &TestDatabase, node: Node) {
    node.add("a", json!({ "removeOnComplete": true })).await;
    node.claim(1).await;
    node.complete("a").await;
    node.pass(30_000).await;
    assert!(node.engine.latest(&target("a")).await.unwrap().is_some());
    node.pass(1).await;
    assert_eq!(node.engine.latest(&target("a")).await, Ok(None));
    assert_eq!(node.engine.queue_names().await, Ok(vec![]));
}

pub async fn a_childs_result_lasts_as_long_as_its_parent(_: &TestDatabase, node: Node) {
    node.add_flow(vec![("parent", json!({}), None), ("child", json!({ "removeOnComplete": true }), Some(0))])
        .await
        .unwrap();
    node.claim(1).await;
    node.complete("child").await;
    node.pass(86_400_000).await;
    let results = node.engine.children_values(&target("parent"), None).await.unwrap();
    assert_eq!((node.get("child").await, results), (None, vec![("child".into(), Json::of(&"child"))]));

    node.edit("parent", UserEdit::Remove.into()).await;
    node.pass(30_001).await;
    assert_eq!(node.engine.latest(&target("child")).await, Ok(None));
}

pub async fn a_lost_lease_reruns_once_and_then_fails(_: &TestDatabase, node: Node) {
    node.add("a", json!({})).await;
    node.claim(1).await;
    node.pass(LEASE).await;
    assert_eq!(node.state("a").await, Some(State::Active));
    node.pass(1).await;
    let again = node.claim(1).await.remove(0);
    assert_eq!((again.token, again.details().attempts_made), (2, 0));
    node.pass(LEASE + 1).await;
    assert_eq!(failure_of(&node, "a").await, Some((FailureCode::Stalled, "Job stalled too often".into())));
}

pub async fn a_cancelled_job_whose_worker_died_never_runs_again(_: &TestDatabase, node: Node) {
    node.add("a", json!({ "attempts": 5 })).await;
    node.claim(1).await;
    assert_eq!(node.edit("a", UserEdit::Cancel.into()).await.state, State::Active);
    node.pass(LEASE + 1).await;
    assert_eq!(failure_of(&node, "a").await, Some((FailureCode::Cancelled, "Job cancelled".into())));
    assert_eq!(node.claim(1).await, []);
}

pub async fn a_key_expires_at_its_ttl(_: &TestDatabase, node: Node) {
    let opts = json!({ "deduplication": { "key": "k", "ttl": "1m" } });
    node.add("first", opts.clone()).await;
    node.pass(59_999).await;
    assert_eq!(&*node.add("early", opts.clone()).await.id, "first");
    node.pass(1).await;
    assert_eq!(&*node.add("second", opts.clone()).await.id, "second");
    // When the job whose key has expired ends, it must not release the key, which now belongs to another job.
    node.edit("first", UserEdit::Cancel.into()).await;
    assert_eq!(&*node.add("third", opts).await.id, "second");
}

pub async fn history_is_deleted_when_it_is_too_old(_: &TestDatabase, node: Node) {
    const HOUR: i64 = 3_600_000;
    let stored = async || {
        let counting = node.engine.read(|rows| {
            Box::pin(async move {
                let mut counts = Vec::new();
                for kind in [RecordKind::Minute, RecordKind::Failures, RecordKind::Hour] {
                    counts.push(rows.records(&Text::default(), kind, Records::All).await?.len());
                }
                Ok(counts)
            })
        });
        counting.await.unwrap()
    };
    node.add("a", json!({})).await;
    node.claim(1).await;
    node.edit("a", WorkerEdit::Fail(Thrown::default()).into()).await;
    // Reading the failures first flushes the node's in-memory counts to the store.
    assert_eq!(node.engine.failures(QUEUE.into(), None).await.unwrap().len(), 1);

    node.pass(48 * HOUR).await;
    assert_eq!(stored().await, [1, 1, 1]);
    node.pass(HOUR).await;
    assert_eq!(stored().await, [0, 0, 1]);
    node.pass(28 * 24 * HOUR).await;
    assert_eq!(stored().await, [0, 0, 0]);
}
