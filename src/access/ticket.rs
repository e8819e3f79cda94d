//! A ticket is a signed token for one job. Nothing of it is stored, so any node that has the secret can check it.

use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use hmac::{Hmac, KeyInit, Mac};
use serde::{Deserialize, Serialize};
use sha2::Sha256;

use crate::clock::Ms;
use crate::input::{Period, Secret};
use crate::job::{Job, Json, Seq, Target, Text};
use crate::{Error, Result};

/// The node that has added a job may have had the store's time a little ahead of the node that signs its ticket.
const CLOCK_SLACK: Ms = 1_000;
const SHORTEST_SECRET: usize = 32;
const DEFAULT_LIFETIME: Ms = 3_600_000;
/// A ticket cannot be revoked, except by changing the secret.
const LONGEST_LIFETIME: Ms = 30 * 86_400_000;

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(try_from = "Secret")]
pub struct TicketSecret(Secret);

impl TryFrom<Secret> for TicketSecret {
    type Error = &'static str;

    fn try_from(secret: Secret) -> Result<Self, Self::Error> {
        let fault = "it must have at least 32 characters, as from `openssl rand -base64 32`";
        if secret.0.chars().count() >= SHORTEST_SECRET { Ok(Self(secret)) } else { Err(fault) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum TicketRight {
    Cancel,
    Send,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct TicketOptions {
    expires_in: Option<Period>,
    #[serde(default)]
    allow: Vec<TicketRight>,
}

#[derive(Debug, Deserialize, Serialize)]
pub struct Ticket {
    queue: Text,
    id: Text,
    seq: Option<Seq>,
    issued_at: Ms,
    pub expires_at: Ms,
    allow: Vec<TicketRight>,
}

pub(super) fn beyond_its_rights() -> Error {
    Error::Forbidden("A ticket lets its holder follow one job, and cancel it or send to it only if it says so".into())
}

impl TicketSecret {
    fn mac_of(&self, claims: &str) -> Hmac<Sha256> {
        let mac = Hmac::<Sha256>::new_from_slice(self.0.0.as_bytes()).expect("HMAC takes a key of any length");
        mac.chain_update(Ticket::PREFIX).chain_update(claims)
    }

    pub fn issue(&self, Target { queue, id, seq }: Target, options: TicketOptions, now: Ms) -> Result<String> {
        let lifetime = options.expires_in.map_or(DEFAULT_LIFETIME, |period| period.0);
        if lifetime > LONGEST_LIFETIME {
            return Err(Error::Range("Invalid expiresIn: a ticket lasts at most 30 days".into()));
        }
        let ticket = Ticket { queue, id, seq, issued_at: now, expires_at: now + lifetime, allow: options.allow };
        let claims = URL_SAFE_NO_PAD.encode(Json::string_of(&ticket));
        let signature = URL_SAFE_NO_PAD.encode(self.mac_of(&claims).finalize().into_bytes());
        Ok(format!("{}{claims}.{signature}", Ticket::PREFIX))
    }

    /// Returns `None` for a ticket that has been altered, has another secret's signature, or has expired.
    pub fn read(&self, text: &str, now: Ms) -> Option<Ticket> {
        let (claims, signature) = text.strip_prefix(Ticket::PREFIX)?.split_once('.')?;
        self.mac_of(claims).verify_slice(&URL_SAFE_NO_PAD.decode(signature).ok()?).ok()?;
        let ticket: Ticket = serde_json::from_slice(&URL_SAFE_NO_PAD.decode(claims).ok()?).ok()?;
        (now < ticket.expires_at).then_some(ticket)
    }
}

impl Ticket {
    /// Tells a ticket from any other bearer token.
    pub const PREFIX: &str = "conveyor-ticket.";

    /// Checks a request for this job. Following the job needs no right.
    pub fn require(&self, target: &Target, right: Option<TicketRight>) -> Result<()> {
        let has_right = right.is_none_or(|right| self.allow.contains(&right));
        (has_right && (&self.queue, &self.id) == (&target.queue, &target.id))
            .then_some(())
            .ok_or_else(beyond_its_rights)
    }

    /// A later job that has reused the id may be someone else's. A store that has started afresh reuses seqs too.
    pub fn is_for(&self, job: &Job) -> bool {
        match self.seq {
            Some(seq) => seq == job.seq && job.created_at <= self.issued_at + CLOCK_SLACK,
            None => job.created_at <= self.issued_at,
        }
    }
}
