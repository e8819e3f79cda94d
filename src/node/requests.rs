//! The calls that only JavaScript can make, because each needs something of this process: a connection, a caller's
//! transaction, a handler or an open stream. All other calls are operations of `src/api`.

use serde::Deserialize;

use super::wire::Handle;
use crate::Result;
use crate::api::{Fields, JobRef};
use crate::config::ApiOptions;
use crate::http::HandlerOptions;
use crate::input::{self, Name, Source, Span};
use crate::job::Text;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase", deny_unknown_fields)]
pub enum Call {
    Connect {},
    Disconnect {},
    /// Adds several jobs, or a flow. The payload is the jobs, in the form that `adds.rs` reads.
    Add {},
    /// Replies with the SQL statement that adds the payload's jobs in a caller's transaction. The statement adds
    /// nothing unless the transaction's id is still `xid`.
    PrepareInsert {
        handle: Handle,
        xid: String,
    },
    /// Completes a `PrepareInsert`. The payload is the statement's result, or is missing if the statement failed.
    FinishInsert {
        handle: Handle,
    },
    /// Replies with the statement that sends a message in a caller's transaction, if that transaction's id is still
    /// `xid`. The payload is the message's value.
    PrepareSend {
        job: JobRef,
        name: Text,
        id: Option<Name>,
        xid: String,
    },
    /// Completes a `PrepareSend`. The payload is the statement's result.
    FinishSend {
        job: JobRef,
    },
    PrepareOnce {
        job: JobRef,
        name: Text,
        xid: String,
    },
    /// Replies with the statement that gives the id of a caller's transaction.
    PrepareTransaction {},
    /// Starts a `checkReplay`, and replies with the job. The handler's step commands then go to
    /// [`Bridge::check`](super::bridge::Bridge::check).
    CheckReplay {
        handle: Handle,
        job: JobRef,
    },
    /// Opens a reader of a job's output. Replies with whether `after` is the cursor of the job's outcome, in which case
    /// there is nothing left to read.
    OpenOutput {
        handle: Handle,
        job: JobRef,
        after: Option<String>,
        is_for_browser: bool,
    },
    NextOutput {
        handle: Handle,
    },
    /// Replies with the counts of the jobs that have ended on the worker, unless it was closed already.
    CloseWorker {
        handle: Handle,
        timeout: Option<Span>,
        #[serde(default)]
        is_forced: bool,
    },
    /// Replies once the worker has run all that is due, or after `timeout`.
    AwaitIdle {
        handle: Handle,
        timeout: Option<Span>,
    },
    /// Replies once the worker has no job in hand.
    AwaitRest {
        handle: Handle,
    },
    NextEvents {
        handle: Handle,
    },
    /// Starts an HTTP server, and replies with its URL. The payload is the dashboard's files.
    ServeAdmin {
        handle: Handle,
        options: ApiOptions,
    },
    /// Creates the router behind an `adminHandler`, and replies with the maximum size of a request's body in bytes. The
    /// payload is the dashboard's files.
    OpenAdminHandler {
        handle: Handle,
        options: HandlerOptions,
    },
    /// Passes one HTTP request to an `adminHandler`. The payload is the request's body.
    AnswerAdmin {
        handle: Handle,
        stream: Handle,
        request: super::admin::Request,
    },
    NextBody {
        stream: Handle,
    },
    /// Closes what `ServeAdmin` or `OpenAdminHandler` has opened.
    CloseAdmin {
        handle: Handle,
    },
}

pub fn read_call(name: &str, args: Fields) -> Result<Call> {
    // The path in an error message starts with the name of the call, which the user never wrote, so that prefix is
    // removed.
    let unwrap = |message: String| message.replace("serveAdmin.options.", "").replace(&format!("{name}."), "");
    input::decode(serde_json::json!({ name: args }), Source::Code).map_err(|error| error.reword_invalid_input(unwrap))
}
