//! Works out who a caller is, from a token, a ticket or an application's login. It also has the protection against
//! cross-site requests, and read-only mode. The guard wraps the whole router, so a new route is protected by default.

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
use subtle::ConstantTimeEq;
use tokio_util::sync::CancellationToken;

use super::Assets;
use super::problem::Problem;
use crate::access::{Access, Ticket};
use crate::config::{ApiOptions, AuthToken};
use crate::engine::Engine;
use crate::{Error, Result};

/// The name of a caller who has given none.
pub const ANONYMOUS: &str = "anonymous";

#[derive(Default)]
pub struct Guard {
    /// The SHA-256 hashes of the accepted tokens. Hashes all have one length, so the time that a comparison takes does
    /// not even reveal a token's length.
    tokens: Vec<([u8; 32], Arc<Access>)>,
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
    let refuse = |fault: &str| Err(Error::Range(format!("Invalid api.auth_tokens: {fault}")));
    for (nth, token) in tokens.iter().enumerate() {
        if token.text().is_empty() || !token.text().bytes().all(|byte| byte.is_ascii_graphic()) {
            return refuse("a token must be printable ASCII, with no spaces");
        }
        let is_rival = |other: &AuthToken| other.text() == token.text() && other.grant().or(token.grant()).is_some();
        if tokens[..nth].iter().any(is_rival) {
            return refuse("a token with a name must not be listed twice");
        }
        if token.grant().is_some_and(|it| it.allow.0.is_empty() || it.queues.is_some_and(|queues| queues.0.is_empty()))
        {
            return refuse("a token's allow and queues must not be empty; for all queues, leave queues out");
        }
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

/// A token that is plain text is named by its place in the list.
fn known_token((token, number): (&AuthToken, u32)) -> ([u8; 32], Arc<Access>) {
    let access =
        token.grant().map_or_else(|| Access::to_everything(format!("token {number}")), |it| Arc::new(it.into()));
    (Sha256::digest(token.text()).into(), access)
}

fn bearer_of(request: &Request) -> Option<&str> {
    let (scheme, token) = request.headers().get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

/// An `EventSource` cannot set a header, so a read may have its ticket in the query.
fn ticket_of(request: &Request) -> Option<String> {
    let query = request.uri().query().filter(|_| request.method().is_safe()).unwrap_or_default();
    let in_query = || url::form_urlencoded::parse(query.as_bytes()).find(|(name, _)| name == "ticket");
    // An application's own login may use a parameter of that name, as CAS does.
    let is_ticket = |text: &String| text.starts_with(Ticket::PREFIX);
    bearer_of(request).map(String::from).filter(is_ticket).or_else(|| Some(in_query()?.1.into()).filter(is_ticket))
}

fn unauthenticated(message: &str) -> Box<Response> {
    let problem = Problem::new(StatusCode::UNAUTHORIZED, "unauthenticated", message);
    Box::new(([(WWW_AUTHENTICATE, "Bearer")], problem).into_response())
}

fn forbidden(code: &'static str, message: &str) -> Box<Response> {
    Box::new(Problem::new(StatusCode::FORBIDDEN, code, message).into_response())
}

impl Guard {
    pub fn new(options: &ApiOptions, address: SocketAddr, assets: &Assets) -> Self {
        let public = ["", "healthz", "openapi.json"].into_iter().chain(assets.keys().map(String::as_str));
        Self {
            tokens: options.auth_tokens.0.iter().zip(1..).map(known_token).collect(),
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

    /// Returns `None` for a public path, whose handler needs no caller.
    fn identify(&self, request: &Request, engine: &Engine) -> Result<Option<Arc<Access>>, Box<Response>> {
        let access = if let Some(ticket) = ticket_of(request) {
            let ticket = engine.ticket_secret().and_then(|secret| secret.read(&ticket, engine.now()));
            let fault = "The ticket has expired, or was not signed with this store's ticketSecret";
            Some(Arc::new(ticket.ok_or_else(|| unauthenticated(fault))?.into()))
        } else if self.is_behind_login {
            self.check_site(request)?;
            let access = request.extensions().get::<Arc<Access>>().cloned();
            Some(access.ok_or_else(|| unauthenticated("The application has not let this request in; sign in to it"))?)
        } else if self.tokens.is_empty() {
            self.check_site(request)?;
            Some(Access::to_everything(ANONYMOUS))
        } else if self.public_paths.contains(request.uri().path()) {
            None
        } else {
            let fault = "The token is missing or wrong; send one of api.auth_tokens as Authorization: Bearer TOKEN";
            Some(bearer_of(request).and_then(|token| self.access_of(token)).ok_or_else(|| unauthenticated(fault))?)
        };
        if self.read_only && !request.method().is_safe() {
            return Err(forbidden("read_only", "This server is read-only, since api.read_only (readOnly) is set"));
        }
        Ok(access)
    }

    /// Checks a request that a browser could have sent for any page, because it needs no token.
    fn check_site(&self, request: &Request) -> Result<(), Box<Response>> {
        let header = |name: HeaderName| request.headers().get(name).map(|value| value.to_str().unwrap_or("?"));
        let forbid = |message: &str| Err(forbidden("forbidden", message));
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
                return forbid("A request from another site may not change anything");
            }
        } else {
            // No token is required, so any web page could call the server through a visitor's browser. The `Origin`
            // check stops cross-site requests, and the `Host` check stops DNS rebinding.
            let is_allowed = header(ORIGIN).is_some_and(|origin| self.cors_origins.contains(origin));
            if !is_from(host) && site != Some("same-origin") && !is_allowed {
                return forbid("Requests from another Origin are refused; set api.auth_tokens to allow them");
            }
            if self.is_on_loopback && !names_loopback(host) {
                return forbid("Requests for another Host are refused; set api.auth_tokens to allow them");
            }
        }
        Ok(())
    }

    /// Every token is compared, so that the time does not tell which of them has matched.
    fn access_of(&self, token: &str) -> Option<Arc<Access>> {
        let given: [u8; 32] = Sha256::digest(token).into();
        let matches = Vec::from_iter(self.tokens.iter().filter(|(known, _)| known.ct_eq(&given).into()));
        matches.first().map(|(_, access)| access.clone())
    }
}

/// `closing` is cancelled when the server closes.
pub async fn admit(
    State((guard, engine, closing)): State<(Arc<Guard>, Arc<Engine>, CancellationToken)>,
    mut request: Request,
    next: Next,
) -> Response {
    match guard.identify(&request, &engine) {
        Ok(Some(access)) => drop(request.extensions_mut().insert(access)),
        Ok(None) => {}
        Err(refusal) => return *refusal,
    }
    let abandoned = closing.child_token();
    request.extensions_mut().insert(abandoned.clone());
    let _until_the_client_leaves = abandoned.drop_guard();
    // The request runs in its own task. Otherwise a client that disconnected could cancel a call after its commit but
    // before its events were announced.
    let answer = tokio::spawn(next.run(request)).await;
    answer.unwrap_or_else(|error| Problem::from(Error::Internal(error.to_string())).into_response())
}
