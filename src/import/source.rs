//! Reads BullMQ's keys in Redis. A queue's keys begin with `PREFIX:QUEUE:`, and a job's hash is that and its id.

use std::collections::{BTreeSet, HashMap};

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use redis::{FromRedisValue, Pipeline, Value, cmd};

use super::stored_job::{JobKey, StoredJob};
use crate::clock::Ms;
use crate::job::{State, Text};
use crate::store::redis::ForeignRedis;
use crate::{Error, Result};

const DEFAULT_PREFIX: &str = "bull";
const KEYS_PER_SCAN: usize = 1_000;

/// A deduplication key's value, its time to live, and whether it has a next job.
type KeyReplies = (Vec<Option<String>>, Ms, bool);
/// A job's hash, its logs, and how many keys list its children.
type JobReplies = (HashMap<String, Vec<u8>>, Vec<Vec<u8>>, u32);

/// A key that has the ids of a queue's jobs in one state.
#[derive(Clone, Copy, PartialEq)]
pub enum List {
    Active,
    Wait,
    /// Version 5 renames `wait` to this while the queue is paused.
    Paused,
    Prioritized,
    Delayed,
    WaitingChildren,
    Completed,
    Failed,
}

/// In the order in which the jobs are to be queued: those that were cut off in mid-run come first.
pub const LISTS: [List; 8] = [
    List::Active,
    List::Wait,
    List::Paused,
    List::Prioritized,
    List::Delayed,
    List::WaitingChildren,
    List::Completed,
    List::Failed,
];

impl List {
    fn name(self) -> &'static str {
        ["active", "wait", "paused", "prioritized", "delayed", "waiting-children", "completed", "failed"][self as usize]
    }

    fn is_sorted_set(self) -> bool {
        !matches!(self, Self::Active | Self::Wait | Self::Paused)
    }

    /// No worker has an active job any more, so that job waits again.
    pub fn state(self) -> State {
        match self {
            Self::Active | Self::Wait | Self::Paused | Self::Prioritized => State::Waiting,
            Self::Delayed => State::Delayed,
            Self::WaitingChildren => State::WaitingChildren,
            Self::Completed => State::Completed,
            Self::Failed => State::Failed,
        }
    }
}

/// Where a job is listed, with its score there.
#[derive(Clone, Copy)]
pub struct Listing {
    pub list: List,
    pub score: f64,
}

pub struct Meta {
    pub is_paused: bool,
    pub concurrency: Option<u64>,
    pub limiter: Option<(u64, u64)>,
    pub last_id: u64,
}

pub struct DeduplicationKey {
    pub queue: String,
    pub id: String,
    pub job_id: String,
    pub time_to_live: Option<Ms>,
    /// With `keepLastIfActive`, a newer job is kept aside until the key's job has ended.
    pub has_next_job: bool,
}

/// A parent's record of its children, by their keys.
#[derive(Default)]
pub struct Children {
    pub pending: Vec<String>,
    pub results: HashMap<String, String>,
    pub ignored_errors: HashMap<String, String>,
    /// The children whose failure fails the parent.
    pub failed: Vec<String>,
}

pub struct Source {
    redis: ForeignRedis,
    pub prefix: String,
}

impl Source {
    pub async fn connect(url: String, prefix: String, queues: &[String]) -> Result<Self> {
        let first = queues.first().map_or(prefix.clone(), |queue| format!("{prefix}:{queue}"));
        let redis = ForeignRedis::connect(url, format!("{first}:meta")).await.map_err(|error| match error {
            Error::Type(cause) | Error::Range(cause) => {
                Error::Range(cause.replace("Invalid connection", "Invalid --from"))
            }
            other => other,
        })?;
        if redis.is_in_cluster && !prefix.contains('{') && queues.len() != 1 {
            let fix = "give the --bull-prefix with its braces, or else one --queue at a time";
            return Err(Error::Range(format!("The queues of a Redis cluster may be on several nodes: {fix}")));
        }
        Ok(Self { redis, prefix })
    }

    pub fn native_name(&self, queue: &str) -> Text {
        native_name(&self.prefix, queue)
    }

    fn key(&self, queue: &str, suffix: &str) -> String {
        format!("{}:{queue}:{suffix}", self.prefix)
    }

    async fn ask<T: FromRedisValue>(&self, fill: impl FnOnce(&mut Pipeline)) -> Result<T> {
        let mut commands = redis::pipe();
        fill(&mut commands);
        self.redis.ask(&commands).await
    }

    /// Returns a page of the keys that end in `pattern`, without their prefix, and the next page's cursor.
    async fn scan(&self, pattern: &str, cursor: u64) -> Result<(Vec<String>, Option<u64>)> {
        let literal = String::from_iter(self.prefix.chars().flat_map(|letter| ['\\', letter]));
        let scan = cmd("SCAN")
            .arg(cursor)
            .arg("MATCH")
            .arg(format!("{literal}:{pattern}"))
            .arg("COUNT")
            .arg(KEYS_PER_SCAN)
            .clone();
        let ((next, keys),): ((u64, Vec<String>),) = self.ask(|all| _ = all.add_command(scan)).await?;
        Ok((keys.iter().map(|key| key[self.prefix.len() + 1..].to_owned()).collect(), (next != 0).then_some(next)))
    }

    pub async fn queues(&self) -> Result<Vec<String>> {
        let (mut names, mut cursor) = (BTreeSet::new(), Some(0));
        while let Some(from) = cursor {
            let (keys, next) = self.scan("*:[mi][ed]*", from).await?;
            let queues =
                keys.iter().filter_map(|key| key.split_once(':')).filter(|(_, rest)| ["meta", "id"].contains(rest));
            names.extend(queues.map(|(queue, _)| queue.to_owned()));
            cursor = next;
        }
        Ok(Vec::from_iter(names))
    }

    /// A worker names its connection after its queue. Where the list of clients is forbidden, the sign of a worker is a
    /// key that it keeps alive while it looks for stalled jobs.
    pub async fn queues_with_workers(&self, queues: &[String]) -> Result<Vec<String>> {
        let clients: Option<(String, String)> =
            self.ask(|all| _ = all.cmd("CLIENT").arg("LIST").cmd("CLIENT").arg("INFO")).await.ok();
        let field =
            |line: &str, name: &str| line.split_whitespace().find_map(|it| it.strip_prefix(name)).map(str::to_owned);
        let mut busy = Vec::new();
        for queue in queues {
            let own = format!("{}:{}", self.prefix, STANDARD.encode(queue));
            let is_worker =
                |name: String| name.strip_prefix(&own).is_some_and(|rest| rest.is_empty() || rest.starts_with(":w:"));
            let has_worker = match &clients {
                Some((all, me)) => all
                    .lines()
                    .any(|it| field(it, "db=") == field(me, "db=") && field(it, "name=").is_some_and(is_worker)),
                None => self.ask::<(bool,)>(|all| _ = all.exists(self.key(queue, "stalled-check"))).await?.0,
            };
            busy.extend(has_worker.then(|| queue.clone()));
        }
        Ok(busy)
    }

    /// A value that changes when a job of these queues is added, moved or removed: the length of each list, the last id,
    /// and the newest event.
    pub async fn fingerprint(&self, queues: &[String]) -> Result<Vec<Value>> {
        self.ask(|all| {
            for queue in queues {
                for list in LISTS {
                    all.cmd(if list.is_sorted_set() { "ZCARD" } else { "LLEN" }).arg(self.key(queue, list.name()));
                }
                all.get(self.key(queue, "id"));
                all.cmd("XREVRANGE").arg(self.key(queue, "events")).arg(&["+", "-", "COUNT", "1"]);
            }
        })
        .await
    }

    pub async fn meta(&self, queue: &str) -> Result<Meta> {
        let (fields, last_id): (HashMap<String, String>, Option<u64>) =
            self.ask(|all| _ = all.hgetall(self.key(queue, "meta")).get(self.key(queue, "id"))).await?;
        let number = |name: &str| fields.get(name)?.parse().ok().filter(|number| *number > 0);
        let (is_paused, limiter) = (fields.contains_key("paused"), number("max").zip(number("duration")));
        Ok(Meta { is_paused, concurrency: number("concurrency"), limiter, last_id: last_id.unwrap_or(0) })
    }

    pub async fn deduplication_keys(&self, cursor: u64) -> Result<(Vec<DeduplicationKey>, Option<u64>)> {
        let (keys, next) = self.scan("*:de:*", cursor).await?;
        let named = keys
            .iter()
            .filter_map(|key| key.split_once(':').and_then(|(queue, rest)| Some((queue, rest.strip_prefix("de:")?))));
        let named = Vec::from_iter(named);
        let ask = |all: &mut Pipeline| {
            for (queue, id) in &named {
                let key = self.key(queue, &format!("de:{id}"));
                // `MGET` gives nothing for a key of another type, such as the hash of a job whose id begins with `de:`.
                all.cmd("MGET").arg(&key).pttl(&key).exists(self.key(queue, &format!("dn:{id}")));
            }
        };
        let found: Vec<(Vec<Option<String>>, Ms, bool)> = self.ask_each(3, ask).await?;
        let key = |((queue, id), (mut job_id, left, has_next_job)): ((&str, &str), KeyReplies)| {
            let time_to_live = (left > 0).then_some(left);
            Some(DeduplicationKey {
                queue: queue.into(),
                id: id.into(),
                job_id: job_id.pop()??,
                time_to_live,
                has_next_job,
            })
        };
        Ok((named.into_iter().zip(found).filter_map(key).collect(), next))
    }

    /// Reads the replies in groups of `size`.
    async fn ask_each<T: FromRedisValue>(&self, size: usize, fill: impl FnOnce(&mut Pipeline)) -> Result<Vec<T>> {
        let mut commands = redis::pipe();
        fill(&mut commands);
        let replies: Vec<Value> = if commands.is_empty() { Vec::new() } else { self.redis.ask(&commands).await? };
        let read = |group: &[Value]| T::from_redis_value(Value::Array(group.into()));
        replies
            .chunks(size)
            .map(read)
            .collect::<Result<_, _>>()
            .map_err(|error| Error::Store(format!("A key is not as BullMQ writes it: {error}")))
    }

    /// The jobs that would start first come first. Lists are read from their tails, where new jobs are not added.
    pub async fn page(&self, queue: &str, list: List, start: usize, size: usize) -> Result<Vec<(JobKey, Listing)>> {
        let (key, first, last) = (self.key(queue, list.name()), start as isize, (start + size - 1) as isize);
        let scored: Vec<(String, f64)> = if list.is_sorted_set() {
            self.ask::<(_,)>(|all| _ = all.zrange_withscores(key, first, last)).await?.0
        } else {
            let (ids,): (Vec<String>,) = self.ask(|all| _ = all.lrange(key, -1 - last, -1 - first)).await?;
            ids.into_iter().rev().map(|id| (id, 0.0)).collect()
        };
        let key_of = |id| JobKey { prefix: self.prefix.clone(), queue: queue.into(), id };
        Ok(scored.into_iter().map(|(id, score)| (key_of(id), Listing { list, score })).collect())
    }

    /// Looks up where each job is listed. A job that is in no sorted set is waiting or active.
    pub async fn listings(&self, keys: Vec<JobKey>) -> Result<Vec<(JobKey, Listing)>> {
        let sets = Vec::from_iter(LISTS.into_iter().filter(|list| list.is_sorted_set()));
        let ask = |all: &mut Pipeline| {
            keys.iter().for_each(|key| sets.iter().for_each(|list| _ = all.zscore(key.of_queue(list.name()), &key.id)));
        };
        let scores: Vec<Vec<Option<f64>>> = self.ask_each(sets.len(), ask).await?;
        let listing = |scores: Vec<Option<f64>>| {
            let found = sets.iter().zip(scores).find_map(|(list, score)| Some(Listing { list: *list, score: score? }));
            found.unwrap_or(Listing { list: List::Wait, score: 0.0 })
        };
        Ok(keys.into_iter().zip(scores.into_iter().map(listing)).collect())
    }

    /// Gives `None` for a job that has been removed.
    pub async fn jobs(&self, listed: Vec<(JobKey, Listing)>) -> Result<Vec<Option<StoredJob>>> {
        let ask = |all: &mut Pipeline| {
            for (key, _) in &listed {
                let children =
                    ["dependencies", "processed", "failed", "unsuccessful"].map(|set| format!("{key}:{set}"));
                all.hgetall(key.to_string()).lrange(format!("{key}:logs"), 0, -1).cmd("EXISTS").arg(&children);
            }
        };
        let found: Vec<JobReplies> = self.ask_each(3, ask).await?;
        let text = |bytes: Vec<u8>| {
            String::from_utf8(bytes).unwrap_or_else(|it| String::from_utf8_lossy(it.as_bytes()).into())
        };
        let mut jobs =
            Vec::from_iter(listed.into_iter().zip(found).map(|((key, listing), (fields, logs, child_sets))| {
                let fields = HashMap::from_iter(fields.into_iter().map(|(name, value)| (name, text(value))));
                let (logs, has_children) = (logs.into_iter().map(text).collect(), child_sets > 0);
                (!fields.is_empty()).then_some(StoredJob { key, listing, fields, logs, has_children, holds_key: false })
            }));
        let mut keyed = Vec::from_iter(jobs.iter_mut().flatten().filter(|job| job.fields.contains_key("deid")));
        let ask = |all: &mut Pipeline| {
            keyed.iter().for_each(|job| _ = all.get(job.key.of_queue(&format!("de:{}", job.fields["deid"]))))
        };
        let holders: Vec<(Option<String>,)> = self.ask_each(1, ask).await?;
        keyed.iter_mut().zip(holders).for_each(|(job, (holder,))| job.holds_key = holder.as_ref() == Some(&job.key.id));
        Ok(jobs)
    }

    pub async fn job(&self, key: JobKey) -> Result<Option<StoredJob>> {
        Ok(self.jobs(self.listings(vec![key]).await?).await?.pop().flatten())
    }

    pub async fn children(&self, parent: &JobKey) -> Result<Children> {
        let (pending, results, ignored_errors, failed) = self
            .ask(|all| {
                all.smembers(format!("{parent}:dependencies")).hgetall(format!("{parent}:processed"));
                all.hgetall(format!("{parent}:failed")).zrange(format!("{parent}:unsuccessful"), 0, -1);
            })
            .await?;
        Ok(Children { pending, results, ignored_errors, failed })
    }

    /// The key of the parent's own parent, if the parent exists and counts `child` among its children.
    pub async fn link_to_parent(&self, child: &JobKey, parent: &JobKey) -> Result<Option<Option<String>>> {
        let child = child.to_string();
        let (exists, grandparent, is_pending, has_result, is_ignored, failed_at): (
            bool,
            _,
            bool,
            bool,
            bool,
            Option<f64>,
        ) = self
            .ask(|all| {
                all.exists(parent.to_string()).hget(parent.to_string(), "parentKey");
                all.sismember(format!("{parent}:dependencies"), &child).hexists(format!("{parent}:processed"), &child);
                all.hexists(format!("{parent}:failed"), &child).zscore(format!("{parent}:unsuccessful"), &child);
            })
            .await?;
        Ok((exists && (is_pending || has_result || is_ignored || failed_at.is_some())).then_some(grandparent))
    }

    /// A page of a queue's schedulers: each one's key, the time of its next run, and its fields.
    pub async fn schedulers(
        &self,
        queue: &str,
        start: usize,
        size: usize,
    ) -> Result<Vec<(String, Ms, HashMap<String, String>)>> {
        let range = |all: &mut Pipeline| {
            _ = all.zrange_withscores(self.key(queue, "repeat"), start as isize, (start + size - 1) as isize)
        };
        let (listed,): (Vec<(String, f64)>,) = self.ask(range).await?;
        let ask = |all: &mut Pipeline| {
            listed.iter().for_each(|(key, _)| _ = all.hgetall(self.key(queue, &format!("repeat:{key}"))))
        };
        let fields: Vec<(HashMap<String, String>,)> = self.ask_each(1, ask).await?;
        Ok(listed.into_iter().zip(fields).map(|((key, next), (fields,))| (key, next as Ms, fields)).collect())
    }

    pub async fn next_run_of(&self, queue: &str, scheduler: &str) -> Result<Option<Ms>> {
        let (next,): (Option<f64>,) = self.ask(|all| _ = all.zscore(self.key(queue, "repeat"), scheduler)).await?;
        Ok(next.map(|next| next as Ms))
    }
}

/// The name that `@conveyor/bullmq` gives to this queue.
pub fn native_name(prefix: &str, queue: &str) -> Text {
    if prefix == DEFAULT_PREFIX { queue.into() } else { arcstr::format!("{prefix}:{queue}") }
}
