//! One call of the write script: the checks that must pass, and the commands to run if they do. Commands with the same
//! verb and key are merged into one command.

use std::collections::BTreeMap;

use super::script::{Call, MOST_ARGUMENTS};
use crate::job::{Seq, Text};

/// Commands run in this order. Deletions come first, so that one row can take a deduplication key or an index entry
/// that another row gives up in the same call.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verb {
    Unlink,
    Hdel,
    Zrem,
    Hset,
    Zadd,
}

/// How a command uses a new row's seq, which only the script knows: as the value of a hash field, or as the end of
/// a sorted set's member.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Value,
    Member,
}

/// What it means when a check fails.
#[derive(Clone)]
pub enum Mismatch {
    Layout(Text),
    Row(Seq),
    /// Another job in the queue already has this id or deduplication key.
    Taken(Unique),
    Conflict,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Unique {
    pub queue: Text,
    /// The name of the hash: `ids` or `keys`.
    pub among: &'static str,
    pub text: Text,
}

#[derive(Default)]
pub struct WriteCall {
    /// The epochs to increment, one for each named lock that the transaction took.
    pub locks: Vec<String>,
    /// The row and the data of each new job.
    pub new_rows: Vec<(String, Text)>,
    /// What else new jobs have: the job's ordinal in `new_rows`, from 1, and an entry's field and body. An empty field
    /// stands for the ids of the job's children.
    pub new_parts: Vec<(usize, String, String)>,
    /// Whether the call adds jobs or other new content, in which case a server that is out of memory refuses the call.
    pub is_adding: bool,
    /// Batches of events: the start of the queue's keys, how many events its log keeps, the batch's size and its lines.
    pub events: Vec<(String, i64, i64, String)>,
    checks: BTreeMap<String, Vec<(String, String, Mismatch)>>,
    commands: BTreeMap<(Verb, String), Vec<String>>,
    numbered: BTreeMap<(Role, String), Vec<(String, usize)>>,
}

impl WriteCall {
    /// Adds a check of a hash field. `expected` is the field's value up to its first separator, or is empty if the
    /// field must not exist.
    pub fn expect(&mut self, key: String, field: String, expected: String, or_else: Mismatch) {
        self.checks.entry(key).or_default().push((field, expected, or_else));
    }

    pub fn run<const N: usize>(&mut self, verb: Verb, key: String, arguments: [String; N]) {
        self.commands.entry((verb, key)).or_default().extend(arguments);
    }

    /// Adds an index entry that needs the seq of the row that was last pushed to `new_rows`.
    pub fn number(&mut self, role: Role, key: String, text: String) {
        self.numbered.entry((role, key)).or_default().push((text, self.new_rows.len()));
    }

    pub fn is_empty(&self) -> bool {
        self.commands.is_empty()
    }

    /// What each check's failure means, in the order in which the script numbers the checks.
    pub fn mismatches(&self) -> Vec<&Mismatch> {
        self.checks.values().flatten().map(|check| &check.2).collect()
    }

    /// Appends the script's arguments to `call`. `now` is in microseconds, because seqs keep up with
    /// the time in that unit.
    pub fn write(&self, call: &mut Call, now: Seq) {
        call.list(&self.locks);
        let checks = in_parts(&self.checks, MOST_ARGUMENTS);
        call.put(checks.len());
        for (key, checks) in checks {
            call.put(key).list(checks.iter().map(|check| &check.0));
            checks.iter().for_each(|check| _ = call.put(&check.1));
        }
        let commands = in_parts(&self.commands, MOST_ARGUMENTS);
        call.put(commands.len());
        for ((verb, key), arguments) in commands {
            call.put(arguments.len() + 2)
                .put(["UNLINK", "HDEL", "ZREM", "HSET", "ZADD"][*verb as usize])
                .put(key)
                .put(arguments);
        }
        call.put(self.new_rows.len());
        if !self.new_rows.is_empty() {
            self.write_new_rows(call.put(now));
        }
        call.put(self.events.len()).put(&self.events);
    }

    fn write_new_rows(&self, call: &mut Call) {
        self.new_rows.iter().for_each(|(row, data)| _ = call.put(row).put(data.as_str()));
        let numbered = in_parts(&self.numbered, MOST_ARGUMENTS / 2);
        call.put(numbered.len());
        for ((role, key), items) in numbered {
            let runs = || items.chunk_by(|(_, ordinal), (_, next)| ordinal + 1 == *next);
            call.put(["HSET", "ZADD"][*role as usize]).put(key).put(runs().count());
            runs().for_each(|run| _ = call.put(run[0].1).list(run.iter().map(|(text, _)| text)));
        }
        call.put(self.new_parts.len()).put(&self.new_parts);
    }
}

/// Splits each key's items into chunks of at most `size`. A key with no items still gets one empty chunk, because
/// `UNLINK` has no arguments besides its key.
fn in_parts<K, T>(all: &BTreeMap<K, Vec<T>>, size: usize) -> Vec<(&K, &[T])> {
    let parts = all.iter().flat_map(|(key, items)| {
        items.chunks(size).chain(items.is_empty().then_some(&items[..])).map(move |part| (key, part))
    });
    parts.collect()
}
