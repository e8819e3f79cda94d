//! Turning a queue's event log on and off, and following it. The stores write the events themselves.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Weak};

use futures::future::OptionFuture;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;

use super::{Draft, Engine};
use crate::clock::{Ms, doubling};
use crate::input::check_name;
use crate::job::event_log::{EventLog, LogCursor, StoredEvents};
use crate::job::settings::EventLogSettings;
use crate::job::{Event, Json, Text};
use crate::store::{Record, RecordKind, Records};
use crate::{Error, Result};

/// Other nodes send no signal for each event, so a waiting reader polls. The gap grows while the log stays quiet.
const SHORTEST_GAP: Ms = 10;
const LONGEST_GAP: Ms = 250;

/// No event has this number, so a read from here gives only the log's state.
const NO_BATCHES: i64 = 1 << 53;

#[derive(Clone, Copy)]
pub enum LogStart {
    Now,
    Oldest,
    After(LogCursor),
}

impl LogStart {
    pub fn parse(after: Option<&str>) -> Result<Self> {
        match after {
            None | Some("now") => Ok(Self::Now),
            Some("oldest") => Ok(Self::Oldest),
            Some(cursor) => LogCursor::parse(cursor).map(Self::After),
        }
    }
}

pub struct LogPage {
    pub events: Vec<(LogCursor, Event)>,
    /// Where the next page starts.
    pub cursor: LogCursor,
}

#[derive(Default)]
pub struct LogReaders {
    feeds: Mutex<HashMap<Text, Weak<Feed>>>,
    /// How many readers are waiting. While there are none, a commit need not look for a feed.
    waiting: AtomicUsize,
    /// How many readers are still finding the end of their log.
    starting: AtomicUsize,
    started: Notify,
}

/// What the waiting readers of one queue share, so that only one of them polls at a time.
#[derive(Default)]
struct Feed {
    last_poll: watch::Sender<Poll>,
    /// Held by the reader that polls.
    polling: tokio::sync::Mutex<()>,
    polls: AtomicU64,
    changed: Notify,
}

#[derive(Default)]
struct Poll {
    number: u64,
    log: Option<EventLog>,
    newest: i64,
}

/// Counts a reader for as long as it lives, even if its future is dropped.
struct Counted<'a>(&'a AtomicUsize, Option<&'a Notify>);

impl<'a> Counted<'a> {
    fn new(count: &'a AtomicUsize, on_end: Option<&'a Notify>) -> Self {
        count.fetch_add(1, SeqCst);
        Self(count, on_end)
    }
}

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
        self.1.inspect(|on_end| on_end.notify_waiters());
    }
}

impl LogReaders {
    pub(super) fn wake(&self, queue: &str) {
        if self.waiting.load(SeqCst) > 0 {
            self.feeds.lock().get(queue).and_then(Weak::upgrade).inspect(|feed| feed.changed.notify_one());
        }
    }

    pub(super) fn is_any_starting(&self) -> bool {
        self.starting.load(SeqCst) > 0
    }

    /// An add waits for this, so that a reader which was started just before the add gets the add's events.
    pub(super) async fn all_started(&self) {
        loop {
            let started = self.started.notified();
            if !self.is_any_starting() {
                return;
            }
            started.await;
        }
    }

    fn feed_of(&self, queue: &Text) -> Arc<Feed> {
        let mut feeds = self.feeds.lock();
        feeds.get(queue).and_then(Weak::upgrade).unwrap_or_else(|| {
            let feed = Arc::default();
            feeds.retain(|_, feed| feed.strong_count() > 0);
            feeds.insert(queue.clone(), Arc::downgrade(&feed));
            feed
        })
    }
}

impl Draft<'_> {
    /// Makes the record that the stores go by agree with the queue's settings, whose lock the caller holds.
    pub(super) async fn set_event_log(&mut self, queue: &Text, settings: Option<EventLogSettings>) -> Result<()> {
        let (kind, key) = (RecordKind::EventLog, Text::default());
        let record = self.rows.records(queue, kind, Records::Keys(vec![key.clone()])).await?.pop();
        let stored = record.and_then(|record| EventLog::parse(record.value?.as_str()));
        let id = stored.map_or_else(|| self.at().ids.random() as u32, |log| log.id);
        let log = settings.map(|settings| EventLog {
            id,
            count: settings.count.0.into(),
            details: settings.details == Some(true),
        });
        if log != stored {
            let value = log.as_ref().map(Json::of);
            self.plan.records.push(Record { queue: queue.clone(), kind, key, value, due_at: None });
        }
        Ok(())
    }
}

impl Engine {
    /// Appends an application's own event to the queue's log, if the queue has one.
    pub async fn publish_event(&self, queue: Text, name: Text, data: Json) -> Result<()> {
        let event = Event::published(queue.clone(), name, data, self.store.now())?;
        self.log_readers.all_started().await;
        self.change(move |draft| {
            draft.plan.published = Some(event.published_line());
            Box::pin(async { Ok(()) })
        })
        .await?;
        self.log_readers.wake(&queue);
        Ok(())
    }

    /// Returns a page of events. If there are none yet, waits up to `wait` for one, even through an outage.
    pub async fn read_events(
        &self,
        queue: &Text,
        start: LogStart,
        wait: Ms,
        abandoned: &CancellationToken,
    ) -> Result<LogPage> {
        check_name("queue name", queue)?;
        self.ensure_connected()?;
        let (deadline, page) = (self.clock().uptime() + wait, self.read_page(queue, start).await?);
        if !page.events.is_empty() || wait == 0 {
            return Ok(page);
        }
        tokio::select! {
            biased;
            () = self.life.stopped.cancelled() => Err(Error::Closed),
            () = abandoned.cancelled() => Err(Error::Closed),
            () = self.clock().sleep_at_least(deadline - self.clock().uptime()) => Ok(page),
            moved = self.wait_for_events(queue, page.cursor) => {
                moved?;
                self.read_page(queue, LogStart::After(page.cursor)).await
            }
        }
    }

    async fn read_page(&self, queue: &Text, start: LogStart) -> Result<LogPage> {
        let cursor = match start {
            LogStart::After(cursor) => cursor,
            LogStart::Oldest => return self.read_oldest(queue).await,
            LogStart::Now => {
                let _starting = Counted::new(&self.log_readers.starting, Some(&self.log_readers.started));
                let stored = self.store.events(queue.clone(), NO_BATCHES).await?;
                return Ok(page_of(
                    Vec::new(),
                    LogCursor::after(stored.log.ok_or_else(|| no_log(queue))?, stored.newest),
                ));
            }
        };
        let stored = self.decrypted_events(queue, cursor.number).await?;
        Ok(page_of(cursor.read(queue, &stored)?, cursor))
    }

    async fn decrypted_events(&self, queue: &Text, from: i64) -> Result<StoredEvents> {
        let (mut stored, mut codec) = (self.store.events(queue.clone(), from).await?, self.encryption.codec());
        for (_, lines) in stored.batches.iter_mut().filter(|(_, lines)| lines.contains('~')) {
            *lines = map_lines(lines, |line| codec.decrypt_line(queue, line))?;
        }
        Ok(stored)
    }

    /// Passes each line of the queue's log, as it is stored, through `change`. Returns how many batches changed.
    pub(super) async fn rewrite_events(
        &self,
        queue: &Text,
        mut change: impl FnMut(&str) -> Result<String>,
    ) -> Result<usize> {
        let (mut from, mut changed, end) = (0, 0, self.store.events(queue.clone(), NO_BATCHES).await?.newest);
        while from <= end {
            let batches = self.store.events(queue.clone(), from).await?.batches;
            if batches.is_empty() {
                break;
            }
            for (last, old) in batches {
                let new = map_lines(&old, &mut change)?;
                changed += usize::from(new != old);
                // Another rewrite has got in between, so the batch is read again.
                if new != old && !self.store.replace_events(queue.clone(), last, old, new).await? {
                    break;
                }
                from = last + 1;
            }
            self.move_to_runtime_thread().await;
        }
        Ok(changed)
    }

    /// The front of a full log moves with every event, so it is taken from the same read as the events are.
    async fn read_oldest(&self, queue: &Text) -> Result<LogPage> {
        let mut likely =
            self.store.events(queue.clone(), NO_BATCHES).await?.before_oldest().ok_or_else(|| no_log(queue))?;
        loop {
            let (from, stored) = (likely.number, self.decrypted_events(queue, likely.number).await?);
            likely = stored.before_oldest().ok_or_else(|| no_log(queue))?;
            match likely.read(queue, &stored) {
                Err(Error::Gone(_)) if likely.number != from => {}
                events => return Ok(page_of(events?, likely)),
            }
        }
    }

    /// Returns once a read after `cursor` would give something.
    async fn wait_for_events(&self, queue: &Text, cursor: LogCursor) -> Result<()> {
        let (_waiting, feed) = (Counted::new(&self.log_readers.waiting, None), self.log_readers.feed_of(queue));
        let (earlier, mut polls) = (feed.polls.load(SeqCst), feed.last_poll.subscribe());
        let has_moved = |poll: &Poll| poll.number > earlier && !cursor.is_at_end_of(poll.log, poll.newest);
        tokio::select! {
            biased;
            _ = async { polls.wait_for(has_moved).await.is_ok() } => Ok(()),
            error = self.keep_polling_log(queue, &feed) => Err(error),
        }
    }

    async fn keep_polling_log(&self, queue: &Text, feed: &Feed) -> Error {
        let _polling = match feed.polling.try_lock() {
            Ok(polling) => polling,
            // The reader that polls may already be past an event that this reader has not had.
            Err(_) => {
                feed.changed.notify_one();
                feed.polling.lock().await
            }
        };
        let mut quiet_polls = 0;
        loop {
            if quiet_polls > 0 {
                let gap =
                    self.is_shared().then(|| self.clock().sleep(doubling(SHORTEST_GAP, LONGEST_GAP, quiet_polls)));
                tokio::select! {
                    biased;
                    () = feed.changed.notified() => quiet_polls = 0,
                    Some(()) = OptionFuture::from(gap) => {}
                }
            }
            quiet_polls += 1;
            let number = feed.polls.fetch_add(1, SeqCst) + 1;
            match self.store.events(queue.clone(), NO_BATCHES).await {
                Ok(stored) => _ = feed.last_poll.send_replace(Poll { number, log: stored.log, newest: stored.newest }),
                Err(Error::Unavailable(_) | Error::Contended) => {}
                Err(error) => return error,
            }
        }
    }
}

fn map_lines(lines: &str, change: impl FnMut(&str) -> Result<String>) -> Result<String> {
    Ok(lines.split('\n').map(change).collect::<Result<Vec<_>>>()?.join("\n"))
}

fn page_of(events: Vec<(LogCursor, Event)>, after: LogCursor) -> LogPage {
    LogPage { cursor: events.last().map_or(after, |(cursor, _)| *cursor), events }
}

fn no_log(queue: &str) -> Error {
    Error::Conflict(format!("Queue {queue:?} has no event log. To start one, configure it with eventLog: {{ count }}"))
}
