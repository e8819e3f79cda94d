//! Serves one operation at one method and path: reads the request, runs the operation and writes the response.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::Path;
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodFilter, on};
use axum::{Extension, Json, Router};
use tokio_util::sync::CancellationToken;

use super::hints::Hints;
use super::openapi::{self, Description};
use super::parameters::Parameters;
use super::problem::Answer;
use super::{Api, ApiState, Identified, auditing};
use crate::Error;
use crate::api::{Caller, Context, Operation, read_request};
use crate::engine::IdempotencyKey;
use crate::input::Source;

/// What a request's body holds. Any other field that is not in the path goes in the query.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Body {
    None,
    /// An object with all the fields that are not in the path.
    Fields,
    /// The value of this one field.
    Field(&'static str),
}

/// How a reply becomes a response.
pub(super) enum Success<Reply> {
    Json,
    NoContent,
    /// JSON, with status 201 if the function says that the call created something, and otherwise with 200.
    CreatedIf(fn(&Reply) -> bool),
    PrometheusText(fn(Reply) -> String),
}

pub(super) struct Route<O: Operation> {
    pub method: Method,
    pub path: String,
    pub body: Body,
    pub success: Success<O::Reply>,
}

macro_rules! methods {
    ($($name:ident $method:ident)*) => {$(
        pub(super) fn $name<O: Operation>(path: impl Into<String>) -> Route<O> {
            Route { method: Method::$method, path: path.into(), body: Body::None, success: Success::Json }
        }
    )*};
}

methods!(get GET post POST put PUT patch PATCH delete DELETE);

impl<O: Operation> Route<O> {
    pub fn body(self, body: Body) -> Self {
        Self { body, ..self }
    }

    pub fn no_content(self) -> Self {
        Self { success: Success::NoContent, ..self }
    }

    pub fn created_if(self, is_new: fn(&O::Reply) -> bool) -> Self {
        Self { success: Success::CreatedIf(is_new), ..self }
    }

    pub fn prometheus_text(self, text_of: fn(O::Reply) -> String) -> Self {
        Self { success: Success::PrometheusText(text_of), ..self }
    }

    fn respond(&self, reply: O::Reply) -> Response {
        match self.success {
            Success::CreatedIf(is_new) if is_new(&reply) => (StatusCode::CREATED, Json(reply)).into_response(),
            Success::Json | Success::CreatedIf(_) => Json(reply).into_response(),
            Success::NoContent => StatusCode::NO_CONTENT.into_response(),
            Success::PrometheusText(text_of) => {
                ([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text_of(reply)).into_response()
            }
        }
    }
}

#[derive(Default)]
pub(super) struct Routes {
    pub router: Router<Api>,
    pub descriptions: Vec<Description>,
}

impl Routes {
    pub fn add<O: Operation>(mut self, route: Route<O>) -> Self {
        let parameters = Parameters::of(&route);
        self.descriptions.push(openapi::describe(&route, &parameters));
        let filter = MethodFilter::try_from(route.method.clone()).expect("axum routes all the usual methods");
        let (path, served) = (route.path.clone(), Arc::new((route, parameters)));
        let handler =
            async move |api: ApiState,
                        Path(path): Path<Vec<(String, String)>>,
                        (Extension(access), abandoned): (Identified, Option<Extension<CancellationToken>>),
                        (uri, headers): (Uri, HeaderMap),
                        body: Bytes| {
                let ((route, parameters), Hints { is_javascript, seq }) = (&*served, Hints::of(&headers));
                let mut fields = parameters.gather(path, uri.query(), &body)?;
                if let Some((job, seq)) = fields.get_mut("job").zip(seq) {
                    job["seq"] = seq.into();
                }
                let key = headers.get("idempotency-key").filter(|_| O::TAKES_IDEMPOTENCY_KEY);
                let key =
                    key.map(|key| IdempotencyKey::new(&String::from_utf8_lossy(key.as_bytes()), uri.path(), &body));
                let caller = Caller::Client { is_javascript, key: key.transpose()? };
                let abandoned = abandoned.map(|Extension(token)| token).unwrap_or_default();
                let context = Context { engine: api.engine.clone(), caller, access, abandoned };
                context.admit::<O>(&mut fields).await?;
                let entry = auditing::entry_for::<O>(&fields, &context);
                let request: O = read_request(fields, Source::Url)?;
                let reply = match entry {
                    Some(entry) => Box::pin(auditing::run_recorded(request, entry, &context)).await,
                    None => request.run(&context).await,
                };
                let reply = reply.map_err(|error| match error {
                    Error::Closed if api.closing.is_cancelled() => Error::Unavailable("The server is closing".into()),
                    other => other,
                })?;
                Answer::Ok(route.respond(reply))
            };
        Self { router: self.router.route(&path, on(filter, handler)), ..self }
    }
}
