//! The stored side of [throttles](crate::job::throttle). A throttle's window and line belong to the whole store. Each queue
//! with a job in the line has a timer, so only the workers of those queues serve the line.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use futures::future::try_join;

use super::control::paused_jobs;
use super::{Draft, Engine};
use crate::Result;
use crate::clock::Ms;
use crate::job::steps::Delivery;
use crate::job::throttle::{Ask, Demand, Invitation, Throttle, Waiter};
use crate::job::{Job, Json, Text, UserEdit};
use crate::store::{Depth, Record, RecordKind, Records, Rows, Select};

const LOCK: &str = "throttle";
/// Serving a line locks the rows of this many jobs at first, and twice as many each time that all of them could go.
const FIRST_PAGE: usize = 8;

fn waiter_key(name: &str, place: i64) -> Text {
    arcstr::format!("{name}\t{place:016x}")
}

fn place_of(waiter: &Record) -> i64 {
    waiter.key.rsplit('\t').next().and_then(|digits| i64::from_str_radix(digits, 16).ok()).unwrap_or(0)
}

async fn read_line(rows: &dyn Rows, name: &str, from: i64, limit: usize) -> Result<Vec<Record>> {
    let page = Records::Between { from: waiter_key(name, from), to: waiter_key(name, i64::MAX), limit };
    rows.records(&Text::default(), RecordKind::ThrottleWaiter, page).await
}

/// Reads a throttle, and the front of its line.
async fn read_throttle(rows: &dyn Rows, name: &Text, limit: usize) -> Result<(Throttle, Vec<Record>)> {
    let (store_wide, key) = (Text::default(), Records::Keys(vec![name.clone()]));
    let (mut window, line) =
        try_join(rows.records(&store_wide, RecordKind::Window, key), read_line(rows, name, 0, limit)).await?;
    Ok((window.pop().and_then(|window| window.value_as()).unwrap_or_default(), line))
}

fn window_record(name: &Text, throttle: &Throttle, now: Ms) -> Record {
    let (value, due_at) = (Some(Json::of(throttle)), Some(throttle.expires_at(now)));
    Record { queue: Text::default(), kind: RecordKind::Window, key: name.clone(), value, due_at }
}

/// The queue's timer for a throttle, or its deletion.
fn timer_record(queue: &Text, name: &Text, due_at: Option<Ms>) -> Record {
    let value = due_at.map(|_| Json::null());
    Record { queue: queue.clone(), kind: RecordKind::ThrottleTimer, key: name.clone(), value, due_at }
}

impl Draft<'_> {
    /// Must come before any row is locked, since serving a line locks rows while it holds the throttle.
    pub async fn lock_throttles(&mut self, names: BTreeSet<Text>) -> Result<()> {
        for name in names {
            self.lock(LOCK, &name).await?;
        }
        Ok(())
    }

    /// Lets each job pass, or puts it in line. Each ask comes with its job, and the number of its step record.
    pub async fn answer_throttles(&mut self, asks: Vec<(Arc<Job>, i64, &Ask)>) -> Result<()> {
        let mut by_name = BTreeMap::<_, Vec<_>>::new();
        asks.into_iter().for_each(|ask| by_name.entry(&ask.2.name).or_default().push(ask));
        for (name, mut asks) in by_name {
            let (mut throttle, line) = read_throttle(self.rows, name, 1).await?;
            let first = line.first().and_then(|first| Some((place_of(first), first.value_as::<Waiter>()?.demand)));
            let (mut front, mut queues, now): (Option<(i64, Demand)>, _, _) = (first, BTreeSet::new(), self.at().now);
            asks.sort_by_key(|(.., ask)| ask.invitation.map_or(i64::MAX, |invitation| invitation.place));
            for (job, record, ask) in asks {
                let job = self.current(&job);
                if !job.is_visible() {
                    continue;
                }
                if throttle.try_pass(ask, front.is_some(), now) {
                    self.apply(
                        &job,
                        &UserEdit::Deliver(Arc::new(Delivery::Throttle { record, invitation: None })).into(),
                    )?;
                    continue;
                }
                let place = ask.invitation.map_or_else(|| throttle.next_place(now), |invitation| invitation.place);
                let (key, value) = (waiter_key(name, place), Some(Json::of(&Waiter::new(&job, record, ask.demand))));
                let kind = RecordKind::ThrottleWaiter;
                self.plan.records.push(Record { queue: Text::default(), kind, key, value, due_at: None });
                front = front.filter(|(first, _)| *first < place).or(Some((place, ask.demand)));
                queues.insert(job.queue.clone());
            }
            let due_at = front.map(|(_, demand)| throttle.next_look(demand, now));
            self.plan.records.extend(queues.iter().map(|queue| timer_record(queue, name, due_at)));
            self.plan.records.push(window_record(name, &throttle, now));
        }
        Ok(())
    }

    /// Invites the jobs at the front of a line for which there is room, and drops those that no longer wait. Returns how
    /// many jobs left the line.
    async fn serve_line(&mut self, queue: &Text, name: &Text) -> Result<usize> {
        self.lock(LOCK, name).await?;
        let (mut throttle, mut page) = read_throttle(self.rows, name, FIRST_PAGE).await?;
        let (mut limit, mut served, now) = (FIRST_PAGE, 0, self.at().now);
        let due_at = 'serving: loop {
            let seqs = BTreeSet::from_iter(page.iter().filter_map(Record::value_as).map(|waiter: Waiter| waiter.seq));
            let jobs = self.load(Select::Seqs(Vec::from_iter(seqs)), Depth::Outline).await?;
            let paused = paused_jobs(self.rows, &jobs).await?;
            let jobs = HashMap::<_, _>::from_iter(jobs.into_iter().map(|job| (job.seq, job)));
            for record in &page {
                let with_job =
                    |waiter: Waiter| Some((waiter, jobs.get(&waiter.seq).filter(|it| waiter.is_still_waiting(it))?));
                if let Some((waiter, job)) = record.value_as().and_then(with_job) {
                    let invitation @ Some(_) = (match paused.contains(&job.seq) || job.is_suspended_on_other_waits() {
                        true => Some(Invitation::without_room(place_of(record))),
                        false => throttle.try_invite(waiter.demand, place_of(record), now),
                    }) else {
                        break 'serving Some(throttle.next_look(waiter.demand, now));
                    };
                    let delivery = Delivery::Throttle { record: waiter.record, invitation };
                    self.apply(job, &UserEdit::Deliver(Arc::new(delivery)).into())?;
                }
                self.plan.records.push(record.clone().deletion());
                served += 1;
            }
            let Some(last) = page.last().filter(|_| page.len() == limit) else { break None };
            if served >= self.engine.rows_per_step() {
                break Some(now);
            }
            limit *= 2;
            page = read_line(self.rows, name, place_of(last) + 1, limit).await?;
        };
        self.plan.records.push(timer_record(queue, name, due_at));
        self.plan.records.extend((served > 0).then(|| window_record(name, &throttle, now)));
        Ok(served)
    }
}

impl Engine {
    /// Serves the lines of these timers of a queue. Returns how many timers it set again, and how many jobs it served.
    pub(super) async fn serve_throttles(&self, queue: &Text, timers: Records) -> Result<(usize, usize)> {
        let (asked, mut served) = (queue.clone(), 0);
        let read = self
            .read(move |rows| Box::pin(async move { rows.records(&asked, RecordKind::ThrottleTimer, timers).await }));
        let timers = read.await?;
        let count = timers.len();
        for Record { queue, key: name, .. } in timers {
            served += self.change(move |draft| Box::pin(async move { draft.serve_line(&queue, &name).await })).await?;
        }
        Ok((count, served))
    }
}
