//! Implements [`Rows`] for the Redis store.

use std::sync::Arc;

use async_trait::async_trait;
use redis::Value;

use super::builder::entry_field;
use super::keys::{self, END, SEPARATOR, within};
use super::layout::Layout;
use super::script::{PAGE, items, parse};
use super::session::{Fetch, Range, Session};
use crate::Result;
use crate::clock::Ms;
use crate::job::event_log::{BATCHES_PER_PAGE, StoredEvents};
use crate::job::settings::Settings;
use crate::job::{Entry, Job, Json, Seq, State, Text};
use crate::store::decode::stored_json;
use crate::store::placement::Lane;
use crate::store::{
    Cursor, Depth, EntryRange, Lock, Page, QueueStatus, Record, RecordKind, Records, Rows, Scanned, Select, Tiers,
};

macro_rules! command {
    ($($word:expr),*) => { vec![$($word.to_string()),*] };
}
pub(super) use command;

fn count_in(range: Range) -> Vec<String> {
    command!["ZLEXCOUNT", range.key, format!("({}", range.low), format!("({}", range.high)]
}

/// Splits a stored record into its due time and its value.
fn split_record(stored: &str) -> (Option<Ms>, &str) {
    stored.split_once(SEPARATOR).map_or((None, ""), |(due_at, value)| (due_at.parse().ok(), value))
}

impl Session<'_> {
    /// Runs commands that return numbers, and returns the sum of each `run` consecutive replies.
    async fn sums(&self, commands: Vec<Vec<String>>, run: usize) -> Result<Vec<u64>> {
        let numbers: Vec<u64> = self.commands(commands).await?.into_iter().map(parse).collect::<Result<_>>()?;
        Ok(numbers.chunks(run).map(|run| run.iter().sum()).collect())
    }

    pub async fn fields(&self, hash: &str, fields: &[String]) -> Result<Vec<Option<String>>> {
        let commands = fields.chunks(PAGE).map(|fields| [command!["HMGET", hash], fields.into()].concat());
        self.commands(commands.collect())
            .await?
            .into_iter()
            .flat_map(items)
            .map(|value| {
                parse::<Option<Vec<u8>>>(value).map(|it| it.map(|bytes| String::from_utf8_lossy(&bytes).into()))
            })
            .collect()
    }

    /// For each queue, whether it has a visible job, a record or a pause.
    pub async fn are_in_use(&self, queues: &[String]) -> Result<Vec<bool>> {
        let keys = &self.store.keys;
        let ask = |queue: &String| {
            let records = RecordKind::OF_A_QUEUE.map(|kind| keys.records(queue, kind)[0].clone());
            let exists = [command!["EXISTS", keys.of_queue(queue, "ids")], records.into()].concat();
            [exists, command!["HEXISTS", keys.of_store("layout"), queue]]
        };
        Ok(self.sums(queues.iter().flat_map(ask).collect(), 2).await?.into_iter().map(|sum| sum > 0).collect())
    }

    pub async fn events(&self, queue: &str, from: i64) -> Result<StoredEvents> {
        let [batches, newest] = self.store.keys.event_log(queue);
        let asked = self.commands(vec![
            command!["HGET", self.store.keys.of_store("layout"), queue],
            command!["HGET", newest, ""],
            command!["ZRANGEBYSCORE", batches, from, "+inf", "LIMIT", 0, BATCHES_PER_PAGE],
        ]);
        let (layout, newest, batches): (Option<String>, Option<i64>, Vec<String>) = parse(Value::Array(asked.await?))?;
        let split =
            |batch: &String| batch.split_once('\n').and_then(|(last, lines)| Some((last.parse().ok()?, lines.into())));
        let (log, newest) = (Layout::decode(layout.as_deref()).event_log, newest.unwrap_or(0));
        Ok(StoredEvents { log, newest, batches: batches.iter().filter_map(split).collect() })
    }

    fn tiers(&self, queue: &str, lane: Lane, [low, high]: Tiers) -> Range {
        let (key, low, high) =
            (self.store.keys.lane(queue, lane), keys::place(low, i64::MIN), keys::place(high, i64::MAX));
        Range { key, low, high, is_reversed: false, skip: 0, limit: 0 }
    }

    fn first_due(&self, queue: &str) -> impl Iterator<Item = Vec<String>> {
        let keys = &self.store.keys;
        let owner = |kind: RecordKind| if kind.is_for_any_queue() { "" } else { queue };
        let of_kind = |kind| command!["ZRANGE", keys.records(owner(kind), kind)[2], 0, 0, "WITHSCORES"];
        [command!["ZRANGE", keys.of_queue(queue, "due"), 0, 0]].into_iter().chain(RecordKind::TIMED.map(of_kind))
    }
}

/// Consumes the replies to the commands of [`Session::first_due`], and returns the earliest due time.
fn earliest(replies: &mut impl Iterator<Item = Value>) -> Result<Option<Ms>> {
    let replies: Vec<Vec<String>> = replies.take(1 + RecordKind::TIMED.len()).map(parse).collect::<Result<_>>()?;
    let time = |reply: &Vec<String>| match &reply[..] {
        [member] => keys::time_in(member),
        [_, score] => score.parse::<f64>().ok().map(|at| at as Ms),
        _ => None,
    };
    Ok(replies.iter().filter_map(time).min())
}

#[async_trait]
impl Rows for Session<'_> {
    fn now(&self) -> Ms {
        self.store.clock.now()
    }

    fn has_locks(&self) -> bool {
        self.is_transaction
    }

    async fn lock(&self, locks: Vec<Lock>) -> Result<()> {
        locks.into_iter().for_each(|lock| self.seen.lock().lock(lock));
        Ok(())
    }

    async fn entries(&self, ranges: Vec<EntryRange>) -> Result<Vec<(Seq, Entry)>> {
        let each = |range: &EntryRange| {
            Vec::from_iter((range.extent.first..range.extent.next).map(|it| (range.job.seq, range.kind, it)))
        };
        let wanted: Vec<_> = ranges.iter().flat_map(each).collect();
        let commands = wanted.chunk_by(|a, b| a.0 == b.0).flat_map(|of_job| of_job.chunks(PAGE)).map(|page| {
            let fields = page.iter().map(|(_, kind, number)| entry_field(*kind, *number));
            command!["HMGET", self.store.keys.entries(page[0].0)].into_iter().chain(fields).collect()
        });
        let bodies = self.commands(commands.collect()).await?.into_iter().flat_map(items);
        let entry = |(&(job, kind, number), body)| {
            // A body that is not valid JSON is replaced with null, which readers treat as an unreadable entry.
            let Value::BulkString(body) = body else { return None };
            let body = str::from_utf8(&body).ok().and_then(|body| stored_json(body).ok()).unwrap_or_default();
            Some((job, Entry { kind, number, body }))
        };
        Ok(wanted.iter().zip(bodies).filter_map(entry).collect())
    }

    async fn entry_sizes(&self, EntryRange { job, kind, extent }: EntryRange) -> Result<Vec<u64>> {
        let size = |number| command!["HSTRLEN", self.store.keys.entries(job.seq), entry_field(kind, number)];
        let sizes = self.sums((extent.first..extent.next).map(size).collect(), 1).await?;
        Ok(sizes.into_iter().filter(|size| *size > 0).collect())
    }

    async fn jobs(&self, select: Select, depth: Depth) -> Result<Vec<Arc<Job>>> {
        self.select(select, depth).await
    }

    /// No index lists every row, so this looks for the buckets among the server's keys.
    async fn scan(&self, from: u64) -> Result<Scanned> {
        let scan = command!["SCAN", from, "MATCH", self.store.keys.bucket_pattern(), "COUNT", PAGE];
        let (next, buckets): (u64, Vec<String>) = parse(self.commands(vec![scan]).await?.pop().unwrap_or_default())?;
        let fields = self.commands(buckets.iter().map(|bucket| command!["HKEYS", bucket]).collect()).await?;
        let fields: Vec<Vec<String>> = fields.into_iter().map(parse).collect::<Result<_>>()?;
        let seqs = fields.iter().flatten().filter_map(|field| keys::seq_of_row(field)).collect();
        Ok(Scanned { seqs, next: Some(next).filter(|next| *next != 0) })
    }

    async fn page(&self, page: Page) -> Result<Vec<Cursor>> {
        let (keys, start) = (&self.store.keys, page.start());
        let start = keys::place(0, start.position.0.max(0)) + &keys::seq(start.seq.clamp(0, (1 << 56) - 1));
        let (low, high) =
            if page.newest_first { (keys::place(0, 0), start) } else { (start, keys::place(0, i64::MAX) + END) };
        let key = match page.only_cancelled {
            true => keys.of_queue(&page.queue, "cancelled"),
            false => keys.lane(&page.queue, Lane::of(page.state)[0]),
        };
        let lane = Range { key, low, high, is_reversed: page.newest_first, skip: page.skip, limit: page.limit };
        // Waiting jobs are spread over two indexes, so the offset can be applied only after merging both.
        let (ranges, skip) = if page.state == State::Waiting {
            let lane = Range { skip: 0, limit: page.skip.saturating_add(page.limit), ..lane };
            (vec![Range { key: keys.of_queue(&page.queue, "reordered"), ..lane.clone() }, lane], page.skip)
        } else {
            (vec![lane], 0)
        };
        let mut found: Vec<_> =
            self.ranges(ranges, Fetch::Nothing).await?.members.iter().filter_map(|it| keys::cursor_in(it)).collect();
        found.sort_by(|a, b| if page.newest_first { b.cmp(a) } else { a.cmp(b) });
        found.dedup();
        Ok(found.into_iter().skip(skip).take(page.limit).collect())
    }

    async fn peek(
        &self,
        queue: &Text,
        lane: Lane,
        tiers: Tiers,
        is_reversed: bool,
        limit: usize,
    ) -> Result<Vec<(i64, i64, Seq)>> {
        let found =
            self.ranges(vec![Range { is_reversed, limit, ..self.tiers(queue, lane, tiers) }], Fetch::Nothing).await?;
        let read = |member: &String| {
            let Cursor { position, seq } = keys::cursor_in(member)?;
            Some((keys::tier_in(member)?, position.0, seq))
        };
        Ok(found.members.iter().filter_map(read).collect())
    }

    async fn count_waiting(&self, queue: &Text, tiers: Tiers) -> Result<u64> {
        let counts = Lane::of(State::Waiting).iter().map(|lane| count_in(self.tiers(queue, *lane, tiers)));
        Ok(self.sums(counts.collect(), 1).await?.iter().sum())
    }

    async fn count(&self, queue: &Text, states: &[State]) -> Result<Vec<u64>> {
        let lanes = states.iter().flat_map(|state| Lane::of(*state));
        let mut counts = self
            .sums(lanes.map(|lane| command!["ZCARD", self.store.keys.lane(queue, *lane)]).collect(), 1)
            .await?
            .into_iter();
        Ok(states.iter().map(|state| counts.by_ref().take(Lane::of(*state).len()).sum()).collect())
    }

    async fn count_lane(&self, queue: &Text, lane: Lane) -> Result<u64> {
        Ok(self.sums(vec![command!["ZCARD", self.store.keys.lane(queue, lane)]], 1).await?.iter().sum())
    }

    async fn count_cancelled(&self, queue: &Text) -> Result<u64> {
        Ok(self.sums(vec![command!["ZCARD", self.store.keys.of_queue(queue, "cancelled")]], 1).await?.iter().sum())
    }

    async fn count_in_groups(&self, queue: &Text, state: State, groups: &[Text]) -> Result<Vec<u64>> {
        let (mut commands, lanes) = (Vec::new(), Lane::of(state));
        for start in groups.iter().map(|group| within(group, "")) {
            commands
                .extend(lanes.iter().map(|lane| count_in(Range::of(self.store.keys.groups(queue, *lane), &start, 0))));
        }
        self.sums(commands, lanes.len()).await
    }

    async fn count_children(&self, key: i64, only_failed: bool) -> Result<u64> {
        Ok(self.sums(vec![count_in(self.children(key, only_failed, 0))], 1).await?.iter().sum())
    }

    async fn groups(&self, queue: &Text, lane: Lane, after: &Text, limit: usize) -> Result<Vec<Text>> {
        let firsts = self.firsts(&self.store.keys.groups(queue, lane), after, limit).await?;
        Ok(firsts.iter().filter_map(|first| first.split(SEPARATOR).next()).map(Text::from).collect())
    }

    async fn queues(&self) -> Result<Vec<Text>> {
        let (mut names, mut cursor) = (Vec::new(), None);
        while cursor != Some(0) {
            let scan = command!["HSCAN", self.store.keys.of_store("queues"), cursor.unwrap_or(0), "COUNT", PAGE];
            let (next, pairs): (u64, Vec<String>) = parse(self.commands(vec![scan]).await?.pop().unwrap_or_default())?;
            names.extend(pairs.into_iter().step_by(2));
            cursor = Some(next);
        }
        names.sort_unstable();
        names.dedup();
        let are_in_use = self.are_in_use(&names).await?;
        Ok(names.into_iter().zip(are_in_use).filter(|(_, is_in_use)| *is_in_use).map(|(name, _)| name.into()).collect())
    }

    async fn pauses(&self, queue: &Text) -> Result<Vec<Text>> {
        let stored = self.fields(&self.store.keys.of_store("layout"), &[queue.to_string()]).await?.pop().flatten();
        Ok(Vec::from_iter(Layout::decode(stored.as_deref()).paused))
    }

    async fn next_due(&self, queue: &Text) -> Result<Option<Ms>> {
        earliest(&mut self.commands(self.first_due(queue).collect()).await?.into_iter())
    }

    async fn queue_statuses(&self, queues: &[Text]) -> Result<Vec<QueueStatus>> {
        let keys = &self.store.keys;
        let settings = |queue: &str| command!["HGET", keys.records(queue, RecordKind::Settings)[0], ""];
        let mut commands = vec![settings("")];
        for queue in queues {
            commands.extend(self.first_due(queue).chain([
                command!["EXISTS", keys.lane(queue, Lane::Ready), keys.lane(queue, Lane::Grouped)],
                command!["EXISTS", keys.lane(queue, Lane::Active)],
                command!["HGET", keys.of_store("layout"), queue],
                settings(queue),
            ]));
        }
        let mut replies = self.commands(commands).await?.into_iter();
        let common: Option<String> = parse(replies.next().unwrap_or_default())?;
        let status = |_| {
            let next_due = earliest(&mut replies)?;
            let (waiting, active, layout, own): (u8, u8, Option<String>, Option<String>) =
                parse(Value::Array(replies.by_ref().take(4).collect()))?;
            let [own, common] = [&own, &common].map(|stored| stored.as_deref().map(|stored| split_record(stored).1));
            let has_waiting = waiting > 0 && !Layout::decode(layout.as_deref()).paused.contains("");
            Ok(QueueStatus { has_waiting, has_active: active > 0, next_due, settings: Settings::in_force(own, common) })
        };
        queues.iter().map(status).collect()
    }

    async fn records(&self, queue: &Text, kind: RecordKind, which: Records) -> Result<Vec<Record>> {
        let [values, in_order, due] = self.store.keys.records(queue, kind);
        // A `Range` excludes both its bounds, so the key `from` is looked up separately.
        let between = async |from: &str, to: &str, limit| {
            let range = Range { high: to.into(), ..Range::of(in_order, from, limit) };
            let later = self.ranges(vec![range], Fetch::Nothing).await?.members;
            Ok::<_, crate::Error>(((from < to).then(|| from.to_owned()).into_iter().chain(later).collect(), limit))
        };
        let (keys, limit): (Vec<String>, _) = match which {
            Records::All => between("", &Records::LAST_KEY, usize::MAX).await?,
            Records::Between { from, to, limit } => between(&from, &to, limit).await?,
            Records::Keys(keys) => (keys.iter().map(ToString::to_string).collect(), usize::MAX),
            Records::Due { limit } => {
                let ask = command!["ZRANGEBYSCORE", due, "-inf", self.now(), "LIMIT", 0, limit];
                (parse(self.commands(vec![ask]).await?.pop().unwrap_or_default())?, limit)
            }
        };
        let record = |(key, stored): (&String, Option<String>)| {
            let (due_at, value) = stored.as_deref().map(split_record)?;
            Some(Record { queue: queue.clone(), kind, key: key.into(), value: Some(Json::trusted(value)), due_at })
        };
        Ok(keys.iter().zip(self.fields(&values, &keys).await?).filter_map(record).take(limit).collect())
    }
}
