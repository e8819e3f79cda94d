//! The rows by number, and their numbers by id. Both are shaped to cost little per row.

use std::hash::BuildHasher;
use std::sync::Arc;

use hashbrown::hash_table::Entry;
use hashbrown::{DefaultHashBuilder, HashMap, HashTable};

use crate::job::{Job, Seq};

const PAGE: Seq = 32;

type Page = [Option<Arc<Job>>; PAGE as usize];

/// Rows come and go with their neighbours, so they are kept in pages.
#[derive(Default)]
pub struct Heap(HashMap<Seq, Box<Page>>);

fn slot(seq: Seq) -> usize {
    seq.rem_euclid(PAGE) as usize
}

fn page(seq: Seq) -> Seq {
    seq.div_euclid(PAGE)
}

impl Heap {
    pub fn get(&self, seq: &Seq) -> Option<&Arc<Job>> {
        self.0.get(&page(*seq))?[slot(*seq)].as_ref()
    }

    pub fn get_mut(&mut self, seq: &Seq) -> Option<&mut Arc<Job>> {
        self.0.get_mut(&page(*seq))?[slot(*seq)].as_mut()
    }

    pub fn insert(&mut self, job: Arc<Job>) {
        let seq = job.seq;
        self.0.entry(page(seq)).or_default()[slot(seq)] = Some(job);
    }

    pub fn remove(&mut self, seq: &Seq) -> Option<Arc<Job>> {
        let rows = self.0.get_mut(&page(*seq))?;
        let job = rows[slot(*seq)].take();
        if rows.iter().all(Option::is_none) {
            self.0.remove(&page(*seq));
        }
        job
    }
}

/// The newest row of each id, which may be a removed one. It holds hashes, so it grows without reading any row.
#[derive(Default)]
pub struct Ids {
    entries: HashTable<(u64, Seq)>,
    hasher: DefaultHashBuilder,
}

impl Ids {
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn get(&self, id: &str, rows: &Heap) -> Option<Seq> {
        let hash = self.hasher.hash_one(id);
        self.entries.find(hash, has_id(id, hash, rows)).map(|entry| entry.1)
    }

    pub fn insert(&mut self, job: &Job, rows: &Heap) {
        let hash = self.hasher.hash_one(&*job.id);
        match self.entries.entry(hash, has_id(&job.id, hash, rows), |entry| entry.0) {
            Entry::Occupied(mut older) => older.get_mut().1 = job.seq,
            Entry::Vacant(free) => drop(free.insert((hash, job.seq))),
        }
    }

    /// Does nothing if a newer row has the id.
    pub fn remove(&mut self, job: &Job) {
        if let Ok(entry) = self.entries.find_entry(self.hasher.hash_one(&*job.id), |entry| entry.1 == job.seq) {
            entry.remove();
        }
    }
}

fn has_id(id: &str, hash: u64, rows: &Heap) -> impl Fn(&(u64, Seq)) -> bool {
    move |entry| entry.0 == hash && rows.get(&entry.1).is_some_and(|row| *row.id == *id)
}
