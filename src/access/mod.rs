//! What a caller of the HTTP API may see and do.

mod ticket;

use std::sync::{Arc, LazyLock};

use serde::{Deserialize, Serialize};

pub use self::ticket::{Ticket, TicketOptions, TicketRight, TicketSecret};
use crate::input::{List, Name};
use crate::job::Text;
use crate::{Error, Result};

/// What a caller must be allowed to do for an operation.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase", try_from = "String")]
pub enum Permission {
    /// Add jobs and send messages.
    Add,
    /// See queues, counts, job states and queue history, but not a job's content, such as its data, result and logs.
    Read,
    /// See and search the content of jobs too.
    Payloads,
    /// Claim jobs, and do what a handler does to its own job: report progress, write logs and postpone the job.
    Work,
    /// Cancel, retry, remove, edit, pause and configure.
    Change,
}

impl Permission {
    pub const ALL: [Self; 5] = [Self::Add, Self::Read, Self::Payloads, Self::Work, Self::Change];

    pub fn as_str(self) -> &'static str {
        ["add", "read", "payloads", "work", "change"][self as usize]
    }

    pub fn only_reads(self) -> bool {
        matches!(self, Self::Read | Self::Payloads)
    }
}

impl TryFrom<String> for Permission {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let found = Self::ALL.into_iter().find(|known| known.as_str().eq_ignore_ascii_case(text.trim()));
        found.ok_or_else(|| "expected add, read, payloads, work or change".into())
    }
}

/// What a token, or an application's `authorize`, gives its caller.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields, expecting = "an object with name and allow")]
pub struct Grant {
    pub name: Name,
    pub allow: List<Permission>,
    /// A null is refused, because a lookup that has found no queues must not give all of them.
    #[serde(default, deserialize_with = "crate::input::given", skip_serializing_if = "Option::is_none")]
    pub queues: Option<List<Name>>,
}

#[derive(Debug)]
pub struct Access {
    /// What the audit log calls the caller.
    pub name: Text,
    allow: Vec<Permission>,
    /// `None` stands for all queues.
    queues: Option<Vec<Text>>,
    /// The holder of a ticket has no permission, only the ticket's rights on one job.
    pub ticket: Option<Ticket>,
}

impl From<Grant> for Access {
    fn from(Grant { name, allow: List(mut allow), queues }: Grant) -> Self {
        allow.extend(allow.contains(&Permission::Payloads).then_some(Permission::Read));
        let queues = queues.map(|List(names)| names.into_iter().map(|name| name.0).collect());
        Self { name: name.0, allow, queues, ticket: None }
    }
}

impl From<Ticket> for Access {
    fn from(ticket: Ticket) -> Self {
        Self { name: "ticket".into(), allow: Vec::new(), queues: Some(Vec::new()), ticket: Some(ticket) }
    }
}

impl Access {
    pub fn to_everything(name: impl Into<Text>) -> Arc<Self> {
        Arc::new(Self { name: name.into(), allow: Permission::ALL.into(), queues: None, ticket: None })
    }

    /// The access of code in this process, which has the store itself.
    pub fn of_application() -> Arc<Self> {
        static ACCESS: LazyLock<Arc<Access>> = LazyLock::new(|| Access::to_everything("application"));
        ACCESS.clone()
    }

    pub fn may(&self, permission: Permission) -> bool {
        self.allow.contains(&permission)
    }

    pub fn queues(&self) -> Option<&[Text]> {
        self.queues.as_deref()
    }

    pub fn reaches(&self, queue: &str) -> bool {
        self.queues().is_none_or(|queues| queues.iter().any(|own| own == queue))
    }

    pub fn require(&self, permission: Permission) -> Result<()> {
        match &self.ticket {
            _ if self.may(permission) => Ok(()),
            Some(_) => Err(ticket::beyond_its_rights()),
            None => Err(Error::Forbidden(format!("{:?} lacks the permission {:?}", self.name, permission.as_str()))),
        }
    }

    pub fn require_queue(&self, queue: &str) -> Result<()> {
        let refusal = || Error::Forbidden(format!("{:?} has no access to the queue {queue:?}", self.name));
        self.reaches(queue).then_some(()).ok_or_else(refusal)
    }

    pub fn require_all_queues(&self) -> Result<()> {
        let refusal = || Error::Forbidden(format!("This can affect any queue, and {:?} has only some", self.name));
        self.queues.is_none().then_some(()).ok_or_else(refusal)
    }
}
