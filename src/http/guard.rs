//! Access control: bearer tokens, protection against cross-site requests, and read-only mode. The guard wraps the whole
//! router, so a new route is protected by default.

use std::collections::HashSet;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, HOST, ORIGIN, WWW_AUTHENTICATE};
use axum::http::uri::Authority;
use axum::http::{HeaderName, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use sha2::{Digest, Sha256};
use subtle::{Choice, ConstantTimeEq};
use tokio_util::sync::CancellationToken;

use super::Assets;
use super::problem::Problem;
use crate::config::ApiOptions;
use crate::{Error, Result};

#[derive(Default)]
pub struct Guard {
    /// The SHA-256 hashes of the accepted tokens. Hashes all have one length, so the time that a comparison takes does
    /// not even reveal a token's length.
    tokens: Vec<[u8; 32]>,
    read_only: bool,
    is_on_loopback: bool,
    /// The API is mounted behind an application's own login. A browser may send that login's cookies with a request
    /// from any site, so cross-site requests must not be able to change anything.
    is_behind_login: bool,
    public_paths: HashSet<String>,
    cors_origins: HashSet<String>,
}

pub fn check_options(options: &ApiOptions) -> Result<()> {
    let tokens = &options.auth_tokens.0;
    if tokens.iter().any(|token| token.0.is_empty() || !token.0.bytes().all(|byte| byte.is_ascii_graphic())) {
        return Err(Error::Range("Invalid api.auth_tokens: a token must be printable ASCII, with no spaces".into()));
    }
    if tokens.is_empty() && !options.allow_unauthenticated {
        let fix = "set api.auth_tokens (authTokens), or api.allow_unauthenticated (allowUnauthenticated) to do without";
        return Err(Error::Range(format!("The Admin API will not start without a token: {fix}")));
    }
    Ok(())
}

/// Whether `authority`, which is `HOST` or `HOST:PORT`, names the loopback interface.
pub fn names_loopback(authority: &str) -> bool {
    authority.parse::<Authority>().is_ok_and(|authority| {
        let host = authority.host().trim_matches(['[', ']']);
        host.eq_ignore_ascii_case("localhost") || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
    })
}

impl Guard {
    pub fn new(options: &ApiOptions, address: SocketAddr, assets: &Assets) -> Self {
        let public = ["", "healthz", "openapi.json"].into_iter().chain(assets.keys().map(String::as_str));
        Self {
            tokens: options.auth_tokens.0.iter().map(|token| Sha256::digest(&token.0).into()).collect(),
            read_only: options.read_only,
            is_on_loopback: address.ip().is_loopback(),
            is_behind_login: false,
            cors_origins: options.cors_origins.0.iter().map(|origin| origin.0.clone()).collect(),
            public_paths: public.map(|name| format!("/{name}")).collect(),
        }
    }

    pub fn behind_login(read_only: bool) -> Self {
        Self { read_only, is_behind_login: true, ..Self::default() }
    }

    fn refusal(&self, request: &Request) -> Option<Response> {
        let header = |name: HeaderName| request.headers().get(name).map(|value| value.to_str().unwrap_or("?"));
        let forbid = |code, message: &str| Some(Problem::new(StatusCode::FORBIDDEN, code, message).into_response());
        let is_from = |host: &str| {
            let is_host = |(_, from): (&str, &str)| from.eq_ignore_ascii_case(host);
            header(ORIGIN).is_none_or(|origin| origin.split_once("://").is_some_and(is_host))
        };
        // The browser itself sets `Sec-Fetch-Site`, so that header is right even behind a proxy that rewrites `Host`.
        let (host, site) = (header(HOST).unwrap_or_default(), header(HeaderName::from_static("sec-fetch-site")));
        if self.is_behind_login {
            let forwarded = header(HeaderName::from_static("x-forwarded-host"));
            let is_own = site.map_or_else(
                || is_from(host) || forwarded.is_some_and(is_from),
                |site| ["same-origin", "none"].contains(&site),
            );
            if !is_own && !request.method().is_safe() {
                return forbid("forbidden", "A request from another site may not change anything");
            }
        } else if self.tokens.is_empty() {
            // No token is required, so any web page could call the server through a visitor's browser. The `Origin`
            // check stops cross-site requests, and the `Host` check stops DNS rebinding.
            let is_allowed = header(ORIGIN).is_some_and(|origin| self.cors_origins.contains(origin));
            if !is_from(host) && site != Some("same-origin") && !is_allowed {
                return forbid(
                    "forbidden",
                    "Requests from another Origin are refused; set api.auth_tokens to allow them",
                );
            }
            if self.is_on_loopback && !names_loopback(host) {
                return forbid("forbidden", "Requests for another Host are refused; set api.auth_tokens to allow them");
            }
        } else if !self.public_paths.contains(request.uri().path()) && !self.knows(header(AUTHORIZATION)) {
            let message = "The token is missing or wrong; send one of api.auth_tokens as Authorization: Bearer TOKEN";
            let problem = Problem::new(StatusCode::UNAUTHORIZED, "unauthenticated", message);
            return Some(([(WWW_AUTHENTICATE, "Bearer")], problem).into_response());
        }
        if self.read_only && !request.method().is_safe() {
            return forbid("read_only", "This server is read-only, since api.read_only (readOnly) is set");
        }
        None
    }

    fn knows(&self, authorization: Option<&str>) -> bool {
        let bearer = authorization
            .and_then(|value| value.split_once(' '))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        bearer.is_some_and(|(_, token)| {
            let given: [u8; 32] = Sha256::digest(token.trim()).into();
            self.tokens.iter().fold(Choice::from(0), |known, token| known | token.ct_eq(&given)).into()
        })
    }
}

/// `closing` is cancelled when the server closes.
pub async fn admit(
    State((guard, closing)): State<(Arc<Guard>, CancellationToken)>,
    mut request: Request,
    next: Next,
) -> Response {
    if let Some(refusal) = guard.refusal(&request) {
        return refusal;
    }
    let abandoned = closing.child_token();
    request.extensions_mut().insert(abandoned.clone());
    let _until_the_client_leaves = abandoned.drop_guard();
    // The request runs in its own task. Otherwise a client that disconnected could cancel a call after its commit but
    // before its events were announced.
    let answer = tokio::spawn(next.run(request)).await;
    answer.unwrap_or_else(|error| Problem::from(Error::Internal(error.to_string())).into_response())
}
