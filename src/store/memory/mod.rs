//! The store that keeps jobs in this process's memory. No call awaits anything, so every future is ready the
//! first time it is polled.

mod events;
mod heap;
mod ids;
mod index;
mod rows;
mod sorted;
mod tables;

use std::sync::{Arc, Weak};

use async_trait::async_trait;
use parking_lot::Mutex;

use self::rows::MemoryRows;
use self::tables::Tables;
use super::event_lines::NewEvent;
use super::{Claim, Exchanged, Inbox, Inserted, Lease, OnDuplicate, Plan, Reach, Rule, Store, Write, plan_at_once};
use crate::Result;
use crate::clock::{Clock, Ms};
use crate::job::event_log::StoredEvents;
use crate::job::{Job, Seq, Text};

pub struct MemoryStore {
    tables: Mutex<Tables>,
    clock: Arc<dyn Clock>,
}

impl MemoryStore {
    pub fn new(clock: Arc<dyn Clock>) -> Self {
        Self { tables: Mutex::default(), clock }
    }

    fn plan(&self, tables: &Tables, rule: Rule) -> Result<Plan> {
        plan_at_once(rule, &MemoryRows { tables, now: self.now() })
    }
}

#[async_trait]
impl Store for MemoryStore {
    fn name(&self) -> &'static str {
        "memory"
    }

    fn reach(&self) -> Reach {
        Reach::Private
    }

    fn now(&self) -> Ms {
        self.clock.wall()
    }

    async fn open(&self, _: Weak<dyn Inbox>) -> Result<()> {
        Ok(())
    }

    async fn insert(&self, jobs: Vec<Job>, on_duplicate: OnDuplicate) -> Result<Vec<Inserted>> {
        Ok(self.tables.lock().insert(jobs, on_duplicate))
    }

    async fn exchange(&self, writes: Vec<Write>, claim: Option<Claim>) -> Result<Exchanged> {
        let mut tables = self.tables.lock();
        let stale = tables.write(writes, &*self.clock);
        let claimed = claim.map_or(Ok(Vec::new()), |claim| tables.claim(&claim, self.now()));
        Ok(Exchanged::new(stale, claimed))
    }

    async fn renew(&self, leases: Vec<Lease>, until: Ms) -> Result<Vec<(Seq, i64)>> {
        let mut tables = self.tables.lock();
        Ok(leases.into_iter().filter_map(|lease| Some((lease.seq, tables.renew(lease, until)?))).collect())
    }

    async fn transact(&self, rule: Rule, _: bool) -> Result<Vec<Inserted>> {
        let mut tables = self.tables.lock();
        let plan = self.plan(&tables, rule)?;
        tables.write(plan.writes, &*self.clock);
        plan.records.into_iter().for_each(|record| tables.put_record(record));
        if let Some(event) = &plan.published {
            tables.event_logs.append(vec![NewEvent::Published(event)], self.clock.wall());
        }
        let inserted = tables.insert(plan.inserts, plan.on_duplicate);
        for (nth, entry) in plan.first_entries {
            tables.entries.entry(inserted[nth].job.seq).or_default().insert((entry.kind, entry.number), entry.body);
        }
        Ok(inserted)
    }

    async fn read(&self, rule: Rule) -> Result<()> {
        self.plan(&self.tables.lock(), rule).map(drop)
    }

    async fn events(&self, queue: Text, from: i64) -> Result<StoredEvents> {
        Ok(self.tables.lock().event_logs.read(&queue, from))
    }

    async fn replace_events(&self, queue: Text, last: i64, old: String, new: String) -> Result<bool> {
        Ok(self.tables.lock().event_logs.replace(&queue, last, &old, new))
    }

    async fn set_paused(&self, queue: Text, name: Text, paused: bool) -> Result<()> {
        self.tables.lock().set_paused(&queue, name, paused);
        Ok(())
    }

    async fn repark(&self, _: Text, name: Text, rows: Vec<Seq>) -> Result<()> {
        self.tables.lock().index_again(&rows, |job| job.name == name);
        Ok(())
    }

    async fn index_by_name(&self, rows: Vec<Seq>) -> Result<()> {
        self.tables.lock().index_again(&rows, |_| true);
        Ok(())
    }

    async fn purge(&self, limit: usize) -> Result<usize> {
        Ok(self.tables.lock().purge(self.now(), limit))
    }

    async fn signal(&self, _: Vec<String>) -> Result<()> {
        Ok(())
    }

    async fn close(&self) {}
}
