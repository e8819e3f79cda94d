//! Passes the HTTP requests that an `adminHandler` receives to the router of `src/http`, and returns the responses.
//! JavaScript reads the body of a streamed response piece by piece.

use std::sync::Arc;

use axum::body::{Body, BodyDataStream, HttpBody};
use futures::StreamExt;
use futures::stream::ReadyChunks;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::RUNTIME;
use crate::access::{Access, Grant};
use crate::http::{ANONYMOUS, Handler};
use crate::{Error, Result};

#[derive(Deserialize)]
pub struct Request {
    method: String,
    /// The path and the query.
    target: String,
    headers: Vec<(String, String)>,
    login: Login,
}

/// What the application's `authorize` has made of a request.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Login {
    /// The handler has no `authorize`, so the application lets in only those who may do everything.
    Unchecked,
    /// Only a ticket can still let the request in.
    Refused,
    /// The JSON of a [`Grant`].
    Granted(String),
}

impl Login {
    fn into_access(self) -> Result<Option<Arc<Access>>> {
        Ok(match self {
            Self::Unchecked => Some(Access::to_everything(ANONYMOUS)),
            Self::Refused => None,
            Self::Granted(json) => Some(Arc::new(crate::input::from_json::<Grant>(&json)?.into())),
        })
    }
}

#[derive(Serialize)]
pub struct Head {
    status: u16,
    headers: Vec<(String, String)>,
    /// The whole body, or null if the response is a stream.
    body: Option<String>,
}

#[derive(Clone)]
pub struct OpenBody {
    pieces: Arc<tokio::sync::Mutex<ReadyChunks<BodyDataStream>>>,
    pub closed: CancellationToken,
}

/// Runs `work` on a Tokio thread, because the router's timers and tasks need the runtime.
async fn on_runtime<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> Result<T> {
    RUNTIME.spawn(work).await.map_err(|error| Error::Internal(error.to_string()))
}

impl OpenBody {
    pub fn new(body: Body) -> Self {
        // Events that are ready at the same time go to JavaScript in one reply. For output, that is at most one page.
        let pieces = body.into_data_stream().ready_chunks(1_024);
        Self { pieces: Arc::new(pieces.into()), closed: CancellationToken::new() }
    }

    /// Returns the next piece of the body, which never ends in the middle of a character. Returns `None` at the end of
    /// the body, and once the body has been closed.
    pub async fn next(self) -> Result<Option<String>> {
        let reading = self.closed.run_until_cancelled_owned(async move { self.pieces.lock().await.next().await });
        let pieces = on_runtime(reading).await?.flatten().and_then(|all| Result::<Vec<_>, _>::from_iter(all).ok());
        Ok(pieces.map(|pieces| String::from_utf8_lossy(&pieces.concat()).into()))
    }
}

/// Answers one request. If the response is a stream, its body is returned separately, to be read piece by piece.
pub fn answer(
    handler: &Handler,
    request: Request,
    body: String,
    abandoned: CancellationToken,
) -> impl Future<Output = Result<(Head, Option<OpenBody>)>> + use<> {
    let start = axum::http::Request::builder().method(request.method.as_str()).uri(request.target);
    let head = request.headers.into_iter().fold(start, |head, (name, value)| head.header(name, value));
    let answering = request.login.into_access().and_then(|access| {
        let request = access.into_iter().fold(head, |head, access| head.extension(access)).body(Body::from(body));
        Ok(handler.answer(request.map_err(|error| Error::Type(format!("Invalid request: {error}")))?))
    });
    async {
        let (parts, body) =
            on_runtime(abandoned.run_until_cancelled_owned(answering?)).await?.ok_or(Error::Closed)?.into_parts();
        let headers =
            parts.headers.iter().filter_map(|(name, value)| Some((name.to_string(), value.to_str().ok()?.into())));
        let mut head = Head { status: parts.status.as_u16(), headers: headers.collect(), body: None };
        if body.size_hint().exact().is_none() {
            return Ok((head, Some(OpenBody::new(body))));
        }
        head.body =
            Some(String::from_utf8_lossy(&axum::body::to_bytes(body, usize::MAX).await.unwrap_or_default()).into());
        Ok((head, None))
    }
}
