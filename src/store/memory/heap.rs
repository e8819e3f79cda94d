//! The rows, looked up by seq, in a layout that uses little memory per row.

use std::sync::Arc;

use hashbrown::HashMap;
use uuid::Uuid;

use crate::job::{Fresh, Job, Seq};

const PAGE: Seq = 16;

type Page = [Option<Row>; PAGE as usize];

/// A backlog consists mostly of jobs that have not changed since they were added. Such a job is kept in the compact
/// form [`Fresh`] where possible, and is expanded when it is first changed.
#[derive(Clone)]
enum Row {
    Fresh(Fresh),
    Whole(Arc<Job>),
}

impl Row {
    fn into_job(self, seq: Seq) -> Arc<Job> {
        match self {
            Self::Fresh(fresh) => Arc::new(fresh.into_job(seq)),
            Self::Whole(job) => job,
        }
    }

    fn has_id(&self, id: &str) -> bool {
        match self {
            Self::Fresh(fresh) => fresh.has_id(id),
            Self::Whole(job) => job.id == id,
        }
    }
}

/// Rows with neighbouring seqs are usually added and removed together, so they share a page and one hash map entry.
#[derive(Default)]
pub struct Heap(HashMap<Seq, Box<Page>>);

fn slot(seq: Seq) -> usize {
    seq.rem_euclid(PAGE) as usize
}

fn page(seq: Seq) -> Seq {
    seq.div_euclid(PAGE)
}

impl Heap {
    fn row(&self, seq: Seq) -> Option<&Row> {
        self.0.get(&page(seq))?[slot(seq)].as_ref()
    }

    pub fn seqs(&self) -> impl Iterator<Item = Seq> {
        self.0.iter().flat_map(|(page, rows)| {
            (page * PAGE..).zip(rows.iter()).filter_map(|(seq, row)| row.as_ref().and(Some(seq)))
        })
    }

    pub fn has_id(&self, seq: Seq, id: &str) -> bool {
        self.row(seq).is_some_and(|row| row.has_id(id))
    }

    pub fn get(&self, seq: &Seq) -> Option<Arc<Job>> {
        self.row(*seq).map(|row| row.clone().into_job(*seq))
    }

    pub fn get_mut(&mut self, seq: &Seq) -> Option<&mut Arc<Job>> {
        let row = &mut self.0.get_mut(&page(*seq))?[slot(*seq)];
        if let Some(fresh) = row.take_if(|row| matches!(row, Row::Fresh(_))) {
            *row = Some(Row::Whole(fresh.into_job(*seq)));
        }
        if let Some(Row::Whole(job)) = row { Some(job) } else { None }
    }

    pub fn insert(&mut self, job: &Arc<Job>, generated_id: Option<Uuid>) {
        let row = generated_id.and_then(|id| Fresh::of(job, id)).map_or_else(|| Row::Whole(job.clone()), Row::Fresh);
        self.0.entry(page(job.seq)).or_default()[slot(job.seq)] = Some(row);
    }

    pub fn remove(&mut self, seq: &Seq) -> Option<Arc<Job>> {
        let rows = self.0.get_mut(&page(*seq))?;
        let job = rows[slot(*seq)].take().map(|row| row.into_job(*seq));
        if rows.iter().all(Option::is_none) {
            self.0.remove(&page(*seq));
        }
        job
    }
}
