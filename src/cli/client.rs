//! The CLI's client for the HTTP API. It calls either a remote server or, if the command has opened the store itself,
//! the same router in process.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::http::header::CONTENT_TYPE;
use axum::http::{Method, Request, StatusCode};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use tower::ServiceExt;
use url::Url;

use super::Stop;
use crate::engine::Engine;
use crate::error::with_causes;

/// How long a remote server may take to send the headers of its response.
const PATIENCE: Duration = Duration::from_secs(60);

const LAST_EVENT: &str = "last-event-id";

pub enum Client {
    Remote { http: reqwest::Client, base: Url, token: Option<String> },
    Local { router: axum::Router, store: &'static str },
}

pub type Chunks = BoxStream<'static, Result<Bytes, String>>;

pub fn escape(text: &str) -> String {
    utf8_percent_encode(text, NON_ALPHANUMERIC).to_string()
}

/// Builds a query string from the parameters that have a value.
pub fn query<'a>(parameters: impl IntoIterator<Item = (&'a str, Option<&'a str>)>) -> String {
    let given = parameters.into_iter().filter_map(|(name, value)| Some(format!("{name}={}", escape(value?))));
    Vec::from_iter(given).join("&")
}

impl Client {
    pub fn remote(address: &str, token: Option<String>) -> Result<Self, Stop> {
        let address = if address.contains("://") { address.into() } else { format!("http://{address}") };
        let base = Url::parse(&address).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let base =
            base.ok_or_else(|| Stop::Failed("Invalid --addr: expected a URL such as http://127.0.0.1:8080".into()))?;
        Ok(Self::Remote { http: crate::trust::http_client(&base)?, base, token })
    }

    pub fn local(engine: Arc<Engine>) -> Self {
        let actor = whoami::username().map_or_else(|_| "cli".into(), |user| format!("cli:{user}"));
        Self::Local { store: engine.store_name(), router: crate::http::router(engine, actor) }
    }

    pub fn place(&self) -> String {
        match self {
            Self::Remote { base, .. } => base.origin().ascii_serialization(),
            Self::Local { store, .. } => format!("the {store} store"),
        }
    }

    pub async fn fetch(&self, method: Method, path: &str, body: String) -> Result<String, Stop> {
        self.text_of(self.open(method, path, body, "").await?).await
    }

    /// Sends a request, and returns the body of a successful response as a stream.
    pub async fn open(&self, method: Method, path: &str, body: String, last_event: &str) -> Result<Chunks, Stop> {
        #[derive(Deserialize)]
        struct Problem {
            message: String,
        }
        // URL parsers resolve the path segments `.` and `..` even when they are percent-encoded, so the request would
        // reach a different route than the one intended.
        if matches!(self, Self::Remote { .. }) && path.split('/').any(|part| ["%2E", "%2E%2E"].contains(&part)) {
            return Err(Stop::Failed("A queue or id named . or .. cannot be part of a URL; use --store".into()));
        }
        let patience = if matches!(self, Self::Remote { .. }) { PATIENCE } else { Duration::MAX };
        let answer = tokio::time::timeout(patience, self.send(method, path, body, last_event)).await;
        let (status, chunks) =
            answer.unwrap_or_else(|_| Err("it did not answer".into())).map_err(|cause| self.unreachable(&cause))?;
        if status.is_success() {
            return Ok(chunks);
        }
        let problem = serde_json::from_str::<Problem>(&self.text_of(chunks).await?);
        let message = problem
            .map_or_else(|_| format!("{} answered {status}; is it a Conveyor server?", self.place()), |it| it.message);
        Err(match status {
            StatusCode::UNAUTHORIZED => {
                Stop::Failed("The token is missing or wrong; pass --token or set CONVEYOR_TOKEN".into())
            }
            status if status.is_server_error() => Stop::Unreachable(message),
            _ => Stop::Failed(message),
        })
    }

    async fn send(
        &self,
        method: Method,
        path: &str,
        body: String,
        last_event: &str,
    ) -> Result<(StatusCode, Chunks), String> {
        match self {
            Self::Remote { http, base, token } => {
                let describe = |error: reqwest::Error| with_causes(&error.without_url());
                let mut request = http
                    .request(method, format!("{}{path}", base.as_str().trim_end_matches('/')))
                    .header(LAST_EVENT, last_event)
                    .body(body);
                if let Some(token) = token {
                    request = request.bearer_auth(token);
                }
                let response = request.send().await.map_err(describe)?;
                let kind = response.headers().get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok()).unwrap_or_default();
                if response.status() == StatusCode::OK
                    && !["application/json", "text/event-stream"].iter().any(|ours| kind.starts_with(ours))
                {
                    return Err("something else answered; is it a Conveyor server?".into());
                }
                Ok((response.status(), response.bytes_stream().map_err(describe).boxed()))
            }
            Self::Local { router, .. } => {
                let request =
                    Request::builder().method(method).uri(path).header(LAST_EVENT, last_event).body(Body::from(body));
                let Ok(response) = router.clone().oneshot(request.map_err(|error| error.to_string())?).await;
                Ok((
                    response.status(),
                    response.into_body().into_data_stream().map_err(|error| error.to_string()).boxed(),
                ))
            }
        }
    }

    async fn text_of(&self, chunks: Chunks) -> Result<String, Stop> {
        let chunks: Vec<Bytes> = chunks.try_collect().await.map_err(|cause| self.unreachable(&cause))?;
        Ok(String::from_utf8_lossy(&chunks.concat()).into_owned())
    }

    fn unreachable(&self, cause: &str) -> Stop {
        let fix = "start one with `conveyor serve`, or pass --addr or --store";
        Stop::Unreachable(format!("Cannot reach a server at {} ({cause}); {fix}", self.place()))
    }
}
