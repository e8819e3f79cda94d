//! The names of a store's keys, and the format of its index members. Both are part of the stored format, and the Lua
//! scripts hard-code some of them.
//!
//! A sorted set's score has too few bits for a position. So every index of jobs is a sorted set whose scores are all 0,
//! and whose members are made of fixed-width hexadecimal numbers, which sort as text. A member ends with its row's seq.

use serde::{Deserialize, Serialize};

use crate::clock::Ms;
use crate::job::{Job, Json, Position, Presence, Seq, State, Text, urgency};
use crate::store::placement::{Lane, Placement};
use crate::store::{Cursor, RecordKind};

/// No name, id or JSON text contains this character, and it sorts before every character that a name may contain.
pub const SEPARATOR: char = '\x1f';
/// Sorts after every hexadecimal number, so it serves as the upper bound of a range.
pub const END: &str = "~";
const SEQ_DIGITS: usize = 14;
/// The hash with the store's format, its id and its next seq.
pub const STORE: &str = "store";

/// The parts in which a job is stored. Each part is a field of the job's bucket (see [`Keys::part`]), and the field's
/// name is the job's seq followed by the part's letter.
#[derive(Clone, Copy)]
pub enum Part {
    Row,
    Renewal,
    Result,
    Children,
    Data,
}

impl Part {
    pub const ALL: [Self; 5] = [Self::Row, Self::Renewal, Self::Result, Self::Children, Self::Data];

    pub fn letter(self) -> &'static str {
        ["", "n", "r", "c", "d"][self as usize]
    }
}

pub struct Keys {
    /// The start of every key. The prefix is in braces, as a hash tag, which puts all the keys in one cluster slot.
    pub root: String,
}

/// The values from a job's options and details that decide which indexes list the job. The row keeps a copy of these
/// values, so that a job whose options or details are damaged can still be removed from its indexes. The order of the
/// struct's fields is part of the stored format.
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub struct IndexFields {
    priority: u32,
    is_lifo: bool,
    is_cancelled: bool,
    due_at: Option<Ms>,
    parent: Option<i64>,
    pub group: Option<Text>,
    pub key: Option<Text>,
}

impl IndexFields {
    pub fn of(job: &Job) -> Self {
        Self {
            priority: job.opts.priority(),
            is_lifo: job.opts.is_lifo(),
            is_cancelled: job.is_cancelled(),
            due_at: job.due_at(),
            parent: job.parent().map(|parent| parent.key),
            group: job.group().cloned(),
            key: job.held_key().cloned(),
        }
    }

    /// Encodes the values as a JSON array, which is shorter than an object. If all are defaults, as for a plain job,
    /// the result is an empty string.
    pub fn encode(&self) -> String {
        let Self { priority, is_lifo, is_cancelled, due_at, parent, group, key } = self;
        if *self == Self::default() {
            String::new()
        } else {
            Json::string_of(&(priority, is_lifo, is_cancelled, due_at, parent, group, key))
        }
    }
}

/// One index entry of a job: the key of the index, and the member without its trailing seq.
pub type Listing = (String, String);

impl Keys {
    pub fn new(prefix: &str) -> Self {
        Self { root: format!("{{{prefix}}}:") }
    }

    pub fn of_store(&self, name: &str) -> String {
        [&self.root, name].concat()
    }

    /// The key includes the length of the queue's name, so that a name with a colon cannot collide with
    /// another queue's keys.
    pub fn of_queue(&self, queue: &str, name: &str) -> String {
        format!("{}q:{}:{queue}:{name}", self.root, queue.len())
    }

    pub fn lane(&self, queue: &str, lane: Lane) -> String {
        self.of_queue(
            queue,
            ["lane:0", "lane:1", "lane:2", "lane:3", "lane:4", "lane:5", "lane:6", "lane:7"][lane as usize],
        )
    }

    pub fn groups(&self, queue: &str, lane: Lane) -> String {
        self.of_queue(queue, &format!("groups:{}", lane as u8))
    }

    pub fn names(&self, queue: &str, lane: Lane) -> String {
        self.of_queue(queue, &format!("names:{}", lane as u8))
    }

    pub fn names_in_groups(&self, queue: &str) -> String {
        self.of_queue(queue, "names:groups")
    }

    pub fn children(&self, which: &str) -> String {
        self.of_store(&format!("children:{which}"))
    }

    /// The hash (the job's bucket) and the field that store one part of a job. Sixteen neighbouring seqs share a
    /// bucket, so no bucket grows with the store, and yet a batch of jobs takes few commands.
    pub fn part(&self, job: Seq, part: Part) -> (String, String) {
        let seq = seq(job);
        ([&self.root, "jobs:", &seq[..SEQ_DIGITS - 1]].concat(), seq + part.letter())
    }

    /// The pattern with which `SCAN` finds the buckets.
    pub fn bucket_pattern(&self) -> String {
        let escaped = |character: char| ["*?[]\\".contains(character).then_some('\\'), Some(character)];
        self.root.chars().flat_map(escaped).flatten().chain("jobs:*".chars()).collect()
    }

    pub fn entries(&self, job: Seq) -> String {
        self.of_store(&format!("entries:{}", seq(job)))
    }

    /// The three keys for one kind of record: a hash of the values, a sorted set of the record keys in text order, and
    /// a sorted set of the record keys that have a due time, scored by that time.
    pub fn records(&self, queue: &str, kind: RecordKind) -> [String; 3] {
        ["records", "record-keys", "records-due"].map(|part| self.of_queue(queue, &format!("{part}:{}", kind as u8)))
    }

    /// The sorted set of a log's batches, and the hash with the number of its newest event.
    pub fn event_log(&self, queue: &str) -> [String; 2] {
        ["events", "events:newest"].map(|name| self.of_queue(queue, name))
    }

    /// All the index entries that a job has when it is in `lane`.
    pub fn listings(&self, job: &Job, fields: &IndexFields, lane: Lane, is_by_name: bool) -> Vec<Listing> {
        let (queue, mut all) = (&*job.queue, Vec::new());
        if let Some(parent) = fields.parent {
            let sets = [
                ("all", true),
                ("visible", job.is_visible()),
                ("failed", job.is_visible() && job.state == State::Failed && !fields.is_cancelled),
            ];
            all.extend(sets.iter().filter(|(_, is_in)| *is_in).map(|(set, _)| (self.children(set), ordered(parent))));
        }
        match job.presence {
            Presence::Visible => {}
            Presence::Kept => return all,
            Presence::Tombstone => {
                all.push((self.of_store("tombstones"), ordered(job.position.0)));
                return all;
            }
        }
        let at = Placement::within(lane, job.position, fields.priority, fields.is_lifo);
        let member = place(at.tier, at.place);
        if at.is_reordered() {
            all.push((self.of_queue(queue, "reordered"), place(0, job.position.0)));
        }
        if lane == Lane::Failed && fields.is_cancelled {
            all.push((self.of_queue(queue, "cancelled"), member.clone()));
        }
        if let Some(due_at) = fields.due_at.filter(|_| lane != Lane::Active) {
            all.push((self.of_queue(queue, "due"), time(due_at)));
            all.extend(
                (lane == Lane::Delayed)
                    .then(|| urgency(fields.priority, fields.is_lifo))
                    .map(|it| (self.of_queue(queue, "urgency"), within(&ordered(it), &time(due_at)))),
            );
        }
        if let Some(group) = fields.group.as_ref().filter(|_| lane <= Lane::Active) {
            all.push((self.groups(queue, lane), within(group, &member)));
        }
        if is_by_name && lane <= Lane::Grouped {
            let named = within(&job.name, &member);
            all.extend(fields.group.as_ref().map(|group| (self.names_in_groups(queue), within(group, &named))));
            all.push((self.names(queue, lane), named));
        }
        all.push((self.lane(queue, lane), member));
        all
    }
}

pub fn within(group: &str, member: &str) -> String {
    format!("{group}{SEPARATOR}{member}")
}

pub fn seq(seq: Seq) -> String {
    format!("{seq:0SEQ_DIGITS$x}")
}

pub fn ordered(number: i64) -> String {
    format!("{:016x}", (number ^ i64::MIN) as u64)
}

pub fn read_ordered(digits: &str) -> Option<i64> {
    u64::from_str_radix(digits, 16).ok().map(|bits| bits as i64 ^ i64::MIN)
}

pub fn place(tier: i64, place: i64) -> String {
    format!("{tier:08x}{:016x}", (place ^ i64::MIN) as u64)
}

pub fn time(at: Ms) -> String {
    format!("{:012x}", at.clamp(0, (1 << 48) - 1))
}

/// The `digits` characters that end `before` characters from the end of a member.
fn number_in(member: &str, digits: usize, before: usize) -> Option<&str> {
    member.get(member.len().checked_sub(digits + before)?..member.len() - before)
}

pub fn seq_in(member: &str) -> Option<Seq> {
    i64::from_str_radix(number_in(member, SEQ_DIGITS, 0)?, 16).ok()
}

/// The seq in the name of a bucket's field, if that field holds a row and not another part.
pub fn seq_of_row(field: &str) -> Option<Seq> {
    (field.len() == SEQ_DIGITS).then(|| seq_in(field))?
}

pub fn time_in(member: &str) -> Option<Ms> {
    i64::from_str_radix(number_in(member, 12, SEQ_DIGITS)?, 16).ok()
}

pub fn tier_in(member: &str) -> Option<i64> {
    i64::from_str_radix(number_in(member, 8, 16 + SEQ_DIGITS)?, 16).ok()
}

pub fn cursor_in(member: &str) -> Option<Cursor> {
    Some(Cursor { position: Position(read_ordered(number_in(member, 16, SEQ_DIGITS)?)?), seq: seq_in(member)? })
}
