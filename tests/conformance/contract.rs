//! The basics of the store contract: storing rows, ordering them, and keeping ids and keys unique.

use std::sync::Arc;

use conveyor::Error;
use conveyor::clock::Clock;
use conveyor::engine::Scope;
use conveyor::job::{Edit, EngineEdit, Holder, Job, Json, NewJob, State, UserEdit, WorkerEdit};
use conveyor::store::{Depth, Lease, Page, Select, Write};
use serde_json::json;

use crate::support::{LEASE, Node, QUEUE, TestDatabase, ids, new_job, target, with_id};

fn write(node: &Node, job: &Arc<Job>, edit: Edit) -> Write {
    Write::of(&[edit.apply(job, node.engine.at()).unwrap().unwrap()]).unwrap()
}

pub async fn duplicates_yield_the_existing_row(_: &TestDatabase, node: Node) {
    let keyed = json!({ "deduplication": { "key": "k" } });
    let first = node.add("a", keyed.clone()).await;
    let jobs =
        vec![with_id("a", json!({})), with_id("b", keyed.clone()), with_id("c", json!({})), with_id("c", json!({}))];
    let rows = node.engine.add(jobs).await.unwrap().rows;
    assert_eq!(
        rows.iter().map(|row| (&*row.job.id, row.is_new)).collect::<Vec<_>>(),
        [("a", false), ("a", false), ("c", true), ("c", false)]
    );
    assert_eq!(rows[0].job, first);

    node.edit("a", UserEdit::Cancel.into()).await;
    assert_eq!(&*node.add("b", keyed).await.id, "b", "a cancelled job lets go of its key");
}

pub async fn a_flow_with_a_taken_id_stores_nothing(_: &TestDatabase, node: Node) {
    node.add("taken", json!({})).await;
    let refused = node
        .add_flow(vec![("root", json!({}), None), ("leaf", json!({}), Some(0)), ("taken", json!({}), Some(0))])
        .await;
    assert!(matches!(refused, Err(Error::Conflict(_))));
    assert_eq!((node.get("root").await, node.get("leaf").await), (None, None));
}

pub async fn a_removed_job_frees_its_id_and_keeps_its_outcome(_: &TestDatabase, node: Node) {
    let first = node.add("a", json!({ "removeOnComplete": true })).await;
    node.claim(1).await;
    node.complete("a").await;
    assert_eq!(node.get("a").await, None);
    assert_eq!(node.engine.latest(&target("a")).await.unwrap().unwrap().result, Some(Json::of(&"a")));

    let second = node.add("a", json!({})).await;
    assert_ne!(second.seq, first.seq);
    assert_eq!(node.engine.latest(&target("a")).await.unwrap(), Some(second));
    assert_eq!(
        node.engine.select(vec![Select::Seqs(vec![first.seq])], Depth::Whole).await.unwrap()[0].state,
        State::Completed
    );
}

pub async fn a_generated_id_is_taken_like_any_other(_: &TestDatabase, node: Node) {
    let generated = node.engine.add(vec![new_job(QUEUE, "job", json!({ "removeOnComplete": true }))]).await;
    let generated = generated.unwrap().rows.remove(0).job;
    assert_eq!(node.add(&generated.id, json!({})).await, generated);

    node.claim(1).await;
    node.complete(&generated.id).await;
    let given = node.add(&generated.id, json!({})).await;
    assert_ne!(given.seq, generated.seq);
    node.pass(60_000).await;
    assert_eq!(node.get(&generated.id).await, Some(given), "purging the first row leaves the second its id");
}

pub async fn a_batch_keeps_what_each_row_has_of_its_own(_: &TestDatabase, node: Node) {
    let kinds = [json!({}), json!({ "priority": 3 }), json!({ "delay": "1h" }), json!({ "group": { "id": "g" } })];
    for (size, variety) in [(2, 1), (39, 1), (39, 2), (77, 4)] {
        let job = |nth: usize| NewJob {
            data: Json::of(&nth),
            ..new_job(QUEUE, &format!("kind {}", nth % variety), kinds[nth % variety].clone())
        };
        let added = node.engine.add((0..size).map(job).collect()).await.unwrap().rows;
        assert_eq!(added.len(), size);
        for row in added {
            assert_eq!(node.get(&row.job.id).await, Some(row.job));
        }
    }
}

pub async fn claims_follow_priority_then_lifo_then_arrival(_: &TestDatabase, node: Node) {
    for (id, opts) in [
        ("low", json!({ "priority": 2 })),
        ("a", json!({})),
        ("b", json!({})),
        ("c", json!({})),
        ("later", json!({ "delay": 5 })),
    ] {
        node.add(id, opts).await;
    }
    assert_eq!(ids(&node.claim(1).await), ["a"]);
    node.add("new", json!({ "lifo": true })).await;
    node.add("newer", json!({ "lifo": true })).await;
    assert_eq!(ids(&node.claim(3).await), ["newer", "new", "b"]);
    node.add("lower", json!({ "priority": 2 })).await;
    assert_eq!(ids(&node.claim(2).await), ["c", "low"]);
    node.add("urgent", json!({ "priority": 1 })).await;
    assert_eq!(ids(&node.claim(1).await), ["urgent"]);
    assert_eq!(ids(&node.claim(9).await), ["lower"]);
}

pub async fn a_claim_in_the_store_equals_the_rule(_: &TestDatabase, node: Node) {
    let added = node.add("a", json!({ "priority": 3, "lifo": true, "expiresIn": "1h" })).await;
    let expected =
        write(&node, &added, EngineEdit::Claim { holder: Holder::running("worker".into()), duration: LEASE }.into())
            .after;
    assert_eq!(node.claim(1).await, std::slice::from_ref(&expected));
    assert_eq!(node.get("a").await, Some(expected));
    assert_eq!(node.engine.next_due(QUEUE.into()).await, Ok(None));
}

pub async fn a_stale_write_changes_nothing(_: &TestDatabase, node: Node) {
    node.add("a", json!({})).await;
    node.add("b", json!({})).await;
    let claimed = node.claim(2).await;
    let cancelled = node.edit("a", UserEdit::Cancel.into()).await;
    let writes = claimed.iter().map(|job| write(&node, job, WorkerEdit::Complete(Json::null()).into())).collect();
    assert_eq!(node.store.exchange(writes, None).await.unwrap().stale, [cancelled.seq]);
    assert_eq!(node.get("a").await, Some(cancelled));
    assert_eq!(node.state("b").await, Some(State::Completed));
}

pub async fn neighbours_that_end_alike_keep_their_own_rows_and_versions(_: &TestDatabase, node: Node) {
    for nth in 0..18 {
        node.add(&nth.to_string(), json!({})).await;
    }
    let claimed = node.claim(18).await;
    let complete = |(nth, job)| {
        // Skip positions, so that the completed jobs are two positions apart, with one wider gap among the last six. A
        // store that updates neighbouring rows in one statement must still give each row its own position.
        (0..if nth == 15 { 5 } else { 1 }).for_each(|_| _ = node.engine.at().next_position());
        write(&node, job, WorkerEdit::Complete(Json::null()).into())
    };
    let mut writes: Vec<_> = claimed.iter().enumerate().map(complete).collect();
    let mut expected: Vec<_> = writes.iter().map(|write| write.after.clone()).collect();
    expected[8] = node.edit("8", UserEdit::Cancel.into()).await;

    let (uneven, with_stale) = (writes.split_off(12), writes.split_off(6));
    assert_eq!(node.store.exchange(uneven, None).await.unwrap().stale, [0; 0]);
    assert_eq!(node.store.exchange(writes, None).await.unwrap().stale, [0; 0]);
    assert_eq!(node.store.exchange(with_stale, None).await.unwrap().stale, [claimed[8].seq]);
    for job in expected {
        assert_eq!(node.get(&job.id).await, Some(job));
    }
}

pub async fn a_renewal_needs_the_token_and_survives_a_write(_: &TestDatabase, node: Node) {
    node.add("a", json!({})).await;
    let (job, until) = (node.claim(1).await.remove(0), node.clock.wall() + 2 * LEASE);
    let renew = |token| node.store.renew(vec![Lease { seq: job.seq, token }], until);
    assert_eq!(renew(job.token + 1).await, Ok(vec![]));
    assert_eq!(renew(job.token).await, Ok(vec![(job.seq, job.version)]));

    node.store.exchange(vec![write(&node, &job, UserEdit::Log("line".into()).into())], None).await.unwrap();
    let stored = node.get("a").await.unwrap();
    assert_eq!((stored.lock_until, stored.details().logs.iter().count()), (Some(until), 1));
    node.complete("a").await;
    assert_eq!(renew(job.token).await, Ok(vec![]));
}

pub async fn pages_cover_every_waiting_job_once(_: &TestDatabase, node: Node) {
    let kinds = [json!({}), json!({ "priority": 5 }), json!({ "lifo": true }), json!({ "group": { "id": "g" } })];
    let all: Vec<_> = (0..14).map(|nth| nth.to_string()).collect();
    node.engine
        .add(all.iter().zip(kinds.iter().cycle()).map(|(id, opts)| with_id(id, opts.clone())).collect())
        .await
        .unwrap();
    let (mut page, mut seen) = (Page::first(QUEUE.into(), State::Waiting, 4), Vec::new());
    loop {
        let (jobs, next) = node.engine.list(page.clone(), Depth::Outline).await.unwrap();
        seen.extend(jobs);
        if next.is_none() {
            break;
        }
        page.after = next;
    }
    assert_eq!(ids(&seen), all);
    let behind_the_newest = Page { newest_first: true, skip: 1, ..Page::first(QUEUE.into(), State::Waiting, 3) };
    assert_eq!(ids(&node.engine.list(behind_the_newest, Depth::Whole).await.unwrap().0), ["12", "11", "10"]);
}

pub async fn a_paused_name_is_parked_however_its_jobs_arrive(_: &TestDatabase, node: Node) {
    node.add("before", json!({})).await;
    node.add("delayed", json!({ "delay": 10 })).await;
    node.engine.pause(QUEUE.into(), Scope::Name("job".into()), None).await.unwrap();
    node.add("after", json!({})).await;
    node.engine.add(vec![new_job(QUEUE, "other", json!({ "jobId": "free" }))]).await.unwrap();
    node.pass(10).await;
    assert_eq!(ids(&node.claim(9).await), ["free"]);
    assert_eq!(node.engine.count(QUEUE.into(), State::Waiting).await, Ok(3));

    node.engine.resume(QUEUE.into(), Scope::Name("job".into())).await.unwrap();
    node.engine.pause(QUEUE.into(), Scope::Name("".into()), None).await.unwrap();
    assert_eq!(node.claim(9).await, []);
    node.engine.resume(QUEUE.into(), Scope::Name("".into())).await.unwrap();
    assert_eq!(ids(&node.claim(9).await), ["before", "after", "delayed"]);
}

pub async fn a_rule_that_fails_writes_nothing(_: &TestDatabase, node: Node) {
    let job = node.add("a", json!({})).await;
    let seqs = vec![job.seq];
    let outcome = node.engine.change(move |draft| {
        Box::pin(async move {
            let job = draft.load(Select::Seqs(seqs), Depth::Whole).await?.remove(0);
            draft.apply(&job, &UserEdit::Cancel.into())?;
            draft.apply(&job, &UserEdit::Promote.into())
        })
    });
    assert!(matches!(outcome.await, Err(Error::InvalidState { current: State::Failed, .. })));
    assert_eq!(node.get("a").await, Some(job));
}

pub async fn payloads_come_back_byte_for_byte(_: &TestDatabase, node: Node) {
    let data = Json::trusted(r#"{"b":"\u0000\ud800'\"é😀","a":1e400}"#);
    node.engine.add(vec![NewJob { data: data.clone(), ..with_id("'; --", json!({ "delay": 1 })) }]).await.unwrap();
    // This sweep reads the row without its payload, and must not overwrite the stored data when it writes the row.
    node.pass(1).await;
    assert_eq!(node.claim(1).await[0].data, data);
    node.edit("'; --", UserEdit::Log("a\0b".into()).into()).await;
    node.edit("'; --", WorkerEdit::Complete(data.clone()).into()).await;
    let job = node.get("'; --").await.unwrap();
    assert_eq!(
        (&job.data, job.result.as_ref(), &*job.details().logs.iter().next().unwrap().1),
        (&data, Some(&data), "a\0b")
    );
}
