//! Turns every error into an HTTP status and a JSON body of the form `{ code, message }`.

use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use serde::Serialize;

use super::hints::Hints;
use crate::Error;
use crate::error::ForJavaScript;

pub type Answer<T> = Result<T, Problem>;

#[derive(Serialize, utoipa::ToSchema)]
pub struct Problem {
    #[serde(skip)]
    status: StatusCode,
    code: &'static str,
    message: String,
    #[serde(skip)]
    for_javascript: Option<Box<ForJavaScript>>,
}

impl Problem {
    pub fn new(status: StatusCode, code: &'static str, message: impl Into<String>) -> Self {
        Self { status, code, message: message.into(), for_javascript: None }
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let status = match error {
            Error::Type(_) | Error::Range(_) => StatusCode::BAD_REQUEST,
            Error::JobNotFound { .. } | Error::NotFound(_) => StatusCode::NOT_FOUND,
            Error::InvalidState { .. }
            | Error::Moved(_)
            | Error::LockLost { .. }
            | Error::LeaseGone
            | Error::Repeated(_)
            | Error::Conflict(_) => StatusCode::CONFLICT,
            Error::GroupFull { .. } => StatusCode::TOO_MANY_REQUESTS,
            Error::Forbidden(_) => StatusCode::FORBIDDEN,
            Error::Gone(_) => StatusCode::GONE,
            Error::Unavailable(_) | Error::Contended | Error::UnknownEventLog | Error::Closed => {
                StatusCode::SERVICE_UNAVAILABLE
            }
            Error::Store(_) | Error::Internal(_) => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self {
            for_javascript: Some(ForJavaScript::of(&error).into()),
            ..Self::new(status, error.code(), error.to_string())
        }
    }
}

impl IntoResponse for Problem {
    fn into_response(mut self) -> Response {
        (self.status, self.for_javascript.take().map(Extension), Json(self)).into_response()
    }
}

/// Gives `@conveyor/core/client` each error in the form in which JavaScript in this process gets it.
pub async fn for_javascript(hints: Hints, mut response: Response) -> Response {
    match response.extensions_mut().remove::<Box<ForJavaScript>>().filter(|_| hints.is_javascript) {
        Some(error) => (response.status(), Json(error)).into_response(),
        None => response,
    }
}

/// Converts axum's own error responses, which are plain text or empty, to the same JSON form.
pub async fn as_json(response: Response) -> Response {
    let status = response.status();
    if !status.is_client_error() || response.headers().get(CONTENT_TYPE).is_some_and(|kind| kind == "application/json")
    {
        return response;
    }
    let body = axum::body::to_bytes(response.into_body(), 4096).await.unwrap_or_default();
    let (code, message) = match status {
        StatusCode::NOT_FOUND => ("not_found", "There is no such route; see /openapi.json".into()),
        StatusCode::METHOD_NOT_ALLOWED => {
            ("method_not_allowed", "This route has no such method; see /openapi.json".into())
        }
        StatusCode::PAYLOAD_TOO_LARGE => (
            "too_large",
            "The body is larger than maxPayloadBytes plus 128 KiB. Send many jobs in several requests".into(),
        ),
        _ => ("invalid_argument", String::from_utf8_lossy(&body)),
    };
    Problem::new(status, code, message).into_response()
}
