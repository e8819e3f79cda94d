//! Runs an operation of `src/api` for JavaScript: reads the request, works out who the caller is, and returns the
//! reply.

use futures::future::BoxFuture;
use serde::Deserialize;

use super::calls::NativeStore;
use super::reply::{Reply, reply};
use super::wire::Handle;
use crate::Result;
use crate::access::Access;
use crate::api::{Caller, Context, Fields, HandlerLease, Operation, WithOperation, read_request};
use crate::input::{self, Source};

/// What a handler's job object adds to a request, under the key `lease`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct GivenLease {
    worker: Handle,
    token: i64,
    has_ended: bool,
    is_in_step: bool,
}

pub struct OperationCall<'a> {
    pub store: &'a NativeStore,
    pub fields: &'a mut Fields,
    /// The JSON text of the request's content, such as a job's data. JavaScript passes it as a separate argument, so
    /// that it is not escaped twice.
    pub content: &'a mut Option<String>,
}

impl<'a> WithOperation for OperationCall<'a> {
    type Output = BoxFuture<'a, Result<Reply>>;

    fn with<O: Operation>(self) -> Self::Output {
        Box::pin(async move {
            let Self { store, fields, content } = self;
            let caller = match fields.remove("lease").map(|lease| input::decode(lease, Source::Code)).transpose()? {
                Some(GivenLease { worker, token, has_ended, is_in_step }) => {
                    Caller::Handler(HandlerLease { worker: store.shared.worker(worker), token, has_ended, is_in_step })
                }
                None => Caller::Application,
            };
            fields.extend(O::CONTENT.first().zip(content.take()).map(|(name, json)| (name.to_string(), json.into())));
            let handle = fields.remove("abandonWith").map(|handle| input::decode(handle, Source::Code)).transpose()?;
            let waiting = handle.map(|handle| store.begin_wait(handle));
            let abandoned = waiting.as_ref().map_or(&store.disconnecting, |wait| &wait.abandoned).clone();
            let request: O = read_request(std::mem::take(fields), Source::Code)?;
            let access = Access::of_application();
            request.run(&Context { engine: store.engine.clone(), caller, access, abandoned }).await.map(reply)
        })
    }
}
