//! Which parts of a job, an entry, a record and an event are encrypted, and the place to which each part is bound. The
//! text of a place is authenticated with the value, so it must not change.

use std::sync::Arc;

use super::cipher::{Cipher, is_ciphertext, marked_as_damaged};
use crate::Result;
use crate::job::{Entry, EntryKind, Event, Identity, Job, Json, Text};
use crate::store::{Inserted, Record, RecordKind, Write};

const NOT_AUTHENTIC: &str = "it has been changed, was copied from elsewhere, or its key is lost";

/// The other kinds hold only ids and numbers.
pub fn is_encrypted_kind(kind: EntryKind) -> bool {
    use EntryKind::*;
    match kind {
        Log | Attempt | Step | Message | Chunk | DependencyResult => true,
        Withdrawal | MessageId | Marker | Dependant | Dependencies => false,
    }
}

fn place_in(job: &Job, part: &str) -> String {
    format!("{part}\t{}\t{}\t{}", job.queue, job.id, job.created_at)
}

fn place_of_entry(Identity { queue, id, created_at, .. }: &Identity, entry: &Entry) -> String {
    format!("entry {} {}\t{queue}\t{id}\t{created_at}", entry.kind as u8, entry.number)
}

fn place_of_record(Record { queue, kind, key, .. }: &Record) -> String {
    format!("record {}\t{queue}\t{key}", *kind as u8)
}

fn place_of_event(queue: &str, line: &str) -> String {
    format!("event\t{queue}\t{}", Event::without_content(line))
}

pub fn encrypt_line(cipher: &mut Cipher, queue: &str, line: &str) -> String {
    let place = place_of_event(queue, line);
    let Ok(line) = Event::map_content(line, |_, text| Ok::<_, std::convert::Infallible>(cipher.encrypt(text, &place)));
    line
}

/// Splits a record's value into its content and the text around that. The database puts a job's seq in front of mail.
fn content_of(record: &Record) -> Option<[&str; 3]> {
    let value = record.value.as_ref().filter(|_| record.has_content())?.as_str();
    let in_mail = || {
        let (before, content) = value.strip_prefix('[')?.strip_suffix(']')?.split_once(',')?;
        Some([&value[..before.len() + 2], content, "]"])
    };
    (record.kind == RecordKind::Mail).then(in_mail).flatten().or(Some(["", value, ""]))
}

enum Read {
    Clear,
    Decrypted(String),
    Damaged,
}

pub struct Codec<'a> {
    pub(super) cipher: Cipher<'a>,
    pub(super) accepts_clear_text: bool,
}

impl Codec<'_> {
    fn encrypt(&mut self, value: &mut Json, place: &str) {
        self.cipher.encrypt(value.as_str(), place).inspect(|stored| *value = Json::trusted(stored));
    }

    fn read(&mut self, stored: &str, place: impl FnOnce() -> String) -> Result<Read> {
        if !is_ciphertext(stored) {
            return Ok(if self.accepts_clear_text { Read::Clear } else { Read::Damaged });
        }
        Ok(self.cipher.decrypt(stored, &place())?.map_or(Read::Damaged, Read::Decrypted))
    }

    /// Returns the value under the first key, or `None` if it is so already. A damaged value stays damaged.
    fn reencrypt(&mut self, stored: &str, place: &str) -> Result<Option<String>> {
        if self.cipher.keys.is_current(stored) {
            return Ok(None);
        }
        Ok(match self.read(stored, || place.into())? {
            Read::Clear => self.cipher.encrypt(stored, place),
            Read::Decrypted(text) => self.cipher.encrypt(&text, place),
            Read::Damaged => Some(marked_as_damaged(stored)).filter(|marked| marked != stored),
        })
    }

    fn encrypt_details(&mut self, job: &mut Job) {
        if let Some(content) = job.take_content() {
            let stored = self.cipher.encrypt(&content, &place_in(job, "details"));
            job.set_encrypted_details(stored.map(Text::from));
        }
    }

    pub fn encrypt_new(&mut self, job: &Job) -> Job {
        let mut stored = job.clone();
        if self.cipher.keys.first().is_some() {
            self.encrypt(&mut stored.data, &place_in(job, "data"));
            stored.result.iter_mut().for_each(|result| self.encrypt(result, &place_in(job, "result")));
            self.encrypt_details(&mut stored);
        }
        stored
    }

    /// Data or a result that the write leaves alone stays in clear, since that is how a store tells not to write it.
    pub(super) fn encrypt_write(&mut self, write: &mut Write) {
        let (changes_data, changes_result) = (write.changes_data(), write.changes_result());
        let mut job = Job::clone(&write.after);
        if changes_data {
            self.encrypt(&mut job.data, &place_in(&write.after, "data"));
        }
        if changes_result && let Some(result) = &mut job.result {
            self.encrypt(result, &place_in(&write.after, "result"));
        }
        self.encrypt_details(&mut job);
        if !write.entries.is_empty() {
            let owner = job.identity();
            write.entries.iter_mut().for_each(|entry| self.encrypt_entry(&owner, entry));
        }
        write.after = Arc::new(job);
    }

    pub(super) fn decrypt_job(&mut self, job: &mut Arc<Job>) -> Result<()> {
        let data = Some(&job.data).filter(|_| !job.is_outline);
        let mut read = |value: Option<&Json>, part| match value {
            Some(value) => self.read(value.as_str(), || place_in(job, part)),
            None => Ok(Read::Clear),
        };
        let (data, result) = (read(data, "data")?, read(job.result.as_ref(), "result")?);
        let details = job.details().encrypted.as_ref();
        let details = details.map(|stored| self.cipher.decrypt(stored, &place_in(job, "details"))).transpose()?;
        if matches!((&data, &result, &details), (Read::Clear, Read::Clear, None)) {
            return Ok(());
        }
        let job = Arc::make_mut(job);
        if let Some(content) = details
            && let Err(cause) = content.ok_or(NOT_AUTHENTIC).and_then(|content| job.put_content(&content))
        {
            job.set_encrypted_details(None);
            job.note_damage("details", cause);
        }
        for (part, read) in [("data", data), ("result", result)] {
            let value = match read {
                Read::Clear => continue,
                Read::Decrypted(text) => Json::trusted(&text),
                Read::Damaged => {
                    job.note_damage(part, NOT_AUTHENTIC);
                    Json::null()
                }
            };
            if part == "data" { job.data = value } else { job.result = Some(value) }
        }
        Ok(())
    }

    /// Decrypts the jobs that an insert has met. The insert has been committed, perhaps for other callers too, so a
    /// missing key fails only the add that met the job.
    pub fn decrypt_existing(&mut self, rows: &mut [Inserted]) {
        // A job that the same commit has written comes back with its unchanged data in clear.
        let accepted = std::mem::replace(&mut self.accepts_clear_text, true);
        for row in rows.iter_mut().filter(|row| !row.is_new) {
            if let Err(error) = self.decrypt_job(&mut row.job) {
                Arc::make_mut(&mut row.job).note_missing_key(error);
            }
        }
        self.accepts_clear_text = accepted;
    }

    /// Takes a job as it is stored, and returns the job to store in its place, or `None` if it needs no rewriting.
    pub fn reencrypt_job(&mut self, stored: &Job) -> Result<Option<Job>> {
        let (mut job, mut is_changed) = (stored.clone(), false);
        for (part, value) in [("data", Some(&mut job.data)), ("result", job.result.as_mut())] {
            // An unreadable column is decoded as null, and encrypting that null would make the row look whole.
            let Some(value) = value.filter(|value| stored.damage().is_none() || value.as_str() != "null") else {
                continue;
            };
            if let Some(new) = self.reencrypt(value.as_str(), &place_in(stored, part))? {
                (*value, is_changed) = (Json::trusted(&new), true);
            }
        }
        if let Some(details) = &stored.details().encrypted
            && let Some(new) = self.reencrypt(details, &place_in(stored, "details"))?
        {
            job.set_encrypted_details(Some(new.into()));
            is_changed = true;
        }
        // Details in clear are encrypted by the write itself.
        Ok((is_changed || stored.has_clear_details()).then_some(job))
    }

    pub(super) fn encrypt_entry(&mut self, owner: &Identity, entry: &mut Entry) {
        if is_encrypted_kind(entry.kind) {
            let place = place_of_entry(owner, entry);
            self.encrypt(&mut entry.body, &place);
        }
    }

    /// A damaged body becomes null, which readers treat as an unreadable entry.
    pub(super) fn decrypt_entry(&mut self, owner: &Identity, entry: &mut Entry) -> Result<()> {
        if is_encrypted_kind(entry.kind) {
            match self.read(entry.body.as_str(), || place_of_entry(owner, entry))? {
                Read::Clear => {}
                Read::Decrypted(text) => entry.body = Json::trusted(&text),
                Read::Damaged => entry.body = Json::null(),
            }
        }
        Ok(())
    }

    pub fn reencrypt_entry(&mut self, owner: &Identity, entry: &Entry) -> Result<Option<Entry>> {
        let body = self.reencrypt(entry.body.as_str(), &place_of_entry(owner, entry))?;
        Ok(body.map(|body| Entry { body: Json::trusted(&body), ..*entry }))
    }

    pub fn encrypt_record(&mut self, record: &mut Record) {
        if let Some([before, content, after]) = content_of(record)
            && let Some(stored) = self.cipher.encrypt(content, &place_of_record(record))
        {
            record.value = Some(Json::trusted(&[before, &stored, after].concat()));
        }
    }

    /// A damaged value is not JSON, so readers take the record for damaged, and the value survives being written back.
    pub(super) fn decrypt_record(&mut self, record: &mut Record) -> Result<()> {
        let Some([before, stored, after]) = content_of(record) else { return Ok(()) };
        let content = match self.read(stored, || place_of_record(record))? {
            Read::Clear => return Ok(()),
            Read::Decrypted(text) => text,
            Read::Damaged => marked_as_damaged(stored),
        };
        record.value = Some(Json::trusted(&[before, &content, after].concat()));
        Ok(())
    }

    pub fn reencrypt_record(&mut self, record: &Record) -> Result<Option<Record>> {
        let Some([before, stored, after]) = content_of(record) else { return Ok(None) };
        let with =
            |new: String| Record { value: Some(Json::trusted(&[before, &new, after].concat())), ..record.clone() };
        Ok(self.reencrypt(stored, &place_of_record(record))?.map(with))
    }

    pub fn encrypt_line(&mut self, queue: &str, line: &str) -> String {
        encrypt_line(&mut self.cipher, queue, line)
    }

    /// Damaged content stays as it is, so that the line does not parse. Clear text is accepted, since the store writes
    /// the details of an add itself, and those have no content.
    pub fn decrypt_line(&mut self, queue: &str, line: &str) -> Result<String> {
        Event::map_content(line, |_, stored| match is_ciphertext(stored) {
            true => self.cipher.decrypt(stored, &place_of_event(queue, line)),
            false => Ok(None),
        })
    }

    pub fn reencrypt_line(&mut self, queue: &str, line: &str) -> Result<String> {
        let place = place_of_event(queue, line);
        let may_have_content = Event::may_have_content(line);
        Event::map_content(line, |_, stored| match is_ciphertext(stored) {
            true => self.reencrypt(stored, &place),
            false => Ok(may_have_content.then(|| self.cipher.encrypt(stored, &place)).flatten()),
        })
    }
}
