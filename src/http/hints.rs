//! The header with which `@conveyor/core/client` asks for what a job object in the store's own process has. It is
//! private to that client, so that other clients get the documented replies alone.

use std::convert::Infallible;

use axum::extract::FromRequestParts;
use axum::http::HeaderMap;
use axum::http::request::Parts;

use crate::job::Seq;

#[derive(Clone, Copy)]
pub struct Hints {
    /// Jobs come with their `seq`, and errors with what their JavaScript classes need.
    pub is_javascript: bool,
    /// The header's value, if it is a number: the `seq` of the job that the path names, so that the request cannot reach
    /// a later job with the same id.
    pub seq: Option<Seq>,
}

impl Hints {
    pub fn of(headers: &HeaderMap) -> Self {
        let header = headers.get("conveyor-client");
        Self { is_javascript: header.is_some(), seq: header.and_then(|seq| seq.to_str().ok()?.parse().ok()) }
    }
}

impl<S: Sync> FromRequestParts<S> for Hints {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Infallible> {
        Ok(Self::of(&parts.headers))
    }
}
