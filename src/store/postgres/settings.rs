//! From a URL, or an object of its parts, to something that can be connected to.

use std::time::Duration;

use percent_encoding::percent_decode_str;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};

use super::pool::Endpoint;
use super::tls::{Pem, Tls, Verify};
use crate::error::with_causes;
use crate::input::{self, Secret, Whole};
use crate::{Error, Result};

/// Hosted providers put these in their URLs for the sake of other clients.
const FOREIGN_PARAMETERS: [&str; 9] = [
    "pgbouncer",
    "supa",
    "schema",
    "connection_limit",
    "pool_timeout",
    "statement_cache_size",
    "uselibpqcompat",
    "gssencmode",
    "workaround",
];

#[derive(Clone)]
pub struct PgOptions {
    pub connection: Connection,
    pub schema: String,
    pub pool_size: usize,
    pub listen: Listen,
    pub auto_migrate: bool,
    /// Takes the time from the injected clock rather than from the server, so that a test can move it.
    pub trust_host_clock: bool,
}

impl PgOptions {
    pub fn new(connection: Connection) -> Self {
        let schema = "conveyor".into();
        Self { connection, schema, pool_size: 10, listen: Listen::On, auto_migrate: true, trust_host_clock: false }
    }

    pub(super) fn schema_name(&self) -> Result<&str> {
        input::check_name("schema", &self.schema)?;
        match self.schema.len() {
            ..=63 => Ok(&self.schema),
            _ => Err(Error::Range("Invalid schema: PostgreSQL allows a name at most 63 bytes".into())),
        }
    }
}

#[derive(Clone, Debug)]
pub enum Listen {
    On,
    Off,
    /// A direct URL, for when `connection` leads to a pooler.
    At(Secret),
}

impl Serialize for Listen {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::At(url) => url.serialize(out),
            on_or_off => out.serialize_bool(matches!(on_or_off, Self::On)),
        }
    }
}

impl<'de> Deserialize<'de> for Listen {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        match serde_json::Value::deserialize(source)? {
            serde_json::Value::Bool(on) => Ok(if on { Self::On } else { Self::Off }),
            // The environment has only text.
            serde_json::Value::String(text) => Ok(match text.to_lowercase().as_str() {
                "true" => Self::On,
                "false" => Self::Off,
                _ => Self::At(Secret(text)),
            }),
            _ => Err(de::Error::invalid_type(de::Unexpected::Other("something else"), &"true, false or a URL")),
        }
    }
}

#[derive(Clone, Deserialize)]
#[serde(untagged, expecting = "expected a URL, or an object with host, port, database, user and password")]
pub enum Connection {
    Url(String),
    Parts(serde_json::Map<String, serde_json::Value>),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Parts {
    host: Option<String>,
    port: Option<Whole<1, 65_535>>,
    database: Option<String>,
    #[serde(alias = "username")]
    user: Option<String>,
    /// Not a `String`, whose refusal of a number would quote it.
    password: Option<serde_json::Value>,
    ssl: Option<serde_json::Value>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct SslParts {
    ca: Option<String>,
    cert: Option<String>,
    key: Option<String>,
    reject_unauthorized: Option<bool>,
}

impl Connection {
    pub(super) fn endpoint(&self) -> Result<Endpoint> {
        let (mut config, tls) = match self {
            Self::Url(url) => from_url(url.trim())?,
            Self::Parts(parts) => {
                from_parts(input::decode(serde_json::Value::Object(parts.clone()), input::Source::Code)?)?
            }
        };
        if config.get_hosts().is_empty() && config.get_hostaddrs().is_empty() {
            config.host("localhost");
        }
        if config.get_application_name().is_none() {
            config.application_name("conveyor");
        }
        if config.get_keepalives_interval().is_none() {
            // Notices a peer that vanished in about half a minute, rather than in two hours.
            config
                .keepalives_idle(Duration::from_secs(15))
                .keepalives_interval(Duration::from_secs(5))
                .keepalives_retries(3);
        }
        let host = match config.get_hosts().first() {
            Some(Host::Tcp(host)) => host.clone(),
            #[cfg(unix)]
            Some(Host::Unix(folder)) => {
                let folder = folder.display().to_string();
                // As in libpq: a socket has no TLS, whatever sslmode says.
                config.ssl_mode(SslMode::Disable);
                folder
            }
            None => config.get_hostaddrs().iter().map(ToString::to_string).collect(),
        };
        let label =
            format!("{host}:{}/{}", config.get_ports().first().unwrap_or(&5432), config.get_dbname().unwrap_or(""));
        Ok(Endpoint { config, tls, label })
    }
}

fn refuse(fault: impl std::fmt::Display) -> Error {
    Error::Type(format!("Invalid connection URL: {fault}"))
}

fn from_url(url: &str) -> Result<(Config, Tls)> {
    if !url.starts_with("postgres://") && !url.starts_with("postgresql://") {
        return Err(refuse("it must start with postgres:// or postgresql://"));
    }
    let (base, query) = url.split_once('?').unwrap_or((url, ""));
    // The driver would take the rest of such a password for the host or database, and messages show those.
    let is_in_parameter =
        |pair: &str| !pair.contains('@') || ["user=", "password=", "options="].iter().any(|key| pair.starts_with(key));
    if base.matches('@').count() > 1 || !query.split('&').all(is_in_parameter) {
        return Err(refuse("special characters in the user or password, such as @ and ?, must be percent-encoded"));
    }
    let (mut tls, mut mode, mut passed_on) = (Tls::default(), None, Vec::new());
    let mut trusts_system = false;
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        let value = percent_decode_str(value).decode_utf8_lossy().into_owned();
        match key {
            "sslmode" | "ssl" => mode = Some(value.to_lowercase()),
            "sslrootcert" if value == "system" => trusts_system = true,
            "sslrootcert" => tls.roots = Some(Pem::File(value)),
            "sslcert" => tls.certificate = Some(Pem::File(value)),
            "sslkey" => tls.key = Some(Pem::File(value)),
            _ if FOREIGN_PARAMETERS.contains(&key) => {}
            _ => passed_on.push(pair),
        }
    }
    let mut config: Config =
        format!("{base}?{}", passed_on.join("&")).parse().map_err(|error| refuse(with_causes(&error)))?;
    // As in libpq, naming a root certificate asks for it to be checked.
    let if_given_roots = if tls.roots.is_some() { Verify::Issuer } else { Verify::Nothing };
    let ssl_mode;
    (ssl_mode, tls.verify) = match mode.as_deref().unwrap_or("prefer") {
        "disable" | "false" | "0" => (SslMode::Disable, Verify::Nothing),
        // Anyone can get a certificate from a public root, so only the host's name makes that a check.
        "allow" | "prefer" | "require" | "verify-ca" if trusts_system => (SslMode::Require, Verify::IssuerAndHost),
        "allow" | "prefer" => (SslMode::Prefer, if_given_roots),
        "require" => (SslMode::Require, if_given_roots),
        "no-verify" => (SslMode::Require, Verify::Nothing),
        "verify-ca" => (SslMode::Require, Verify::Issuer),
        "verify-full" | "true" | "1" => (SslMode::Require, Verify::IssuerAndHost),
        other => {
            return Err(refuse(format_args!(
                "sslmode {other:?} is not disable, prefer, require, verify-ca or verify-full"
            )));
        }
    };
    config.ssl_mode(ssl_mode);
    Ok((config, tls))
}

fn from_parts(parts: Parts) -> Result<(Config, Tls)> {
    use serde_json::Value;
    let mut config = Config::new();
    parts.host.map(|host| config.host(host));
    parts.port.map(|port| config.port(port.0 as u16));
    parts.database.map(|database| config.dbname(database));
    parts.user.map(|user| config.user(user));
    if let Some(password) = parts.password {
        config.password(password.as_str().ok_or_else(|| Error::Type("Invalid password: it must be a string".into()))?);
    }
    let ssl: SslParts = match parts.ssl {
        None => return Ok((config, Tls::default())),
        Some(Value::Bool(false)) => return Ok((config.ssl_mode(SslMode::Disable).clone(), Tls::default())),
        Some(Value::Bool(true)) => SslParts::default(),
        Some(object @ Value::Object(_)) => input::decode(object, input::Source::Code)?,
        Some(_) => return Err(Error::Type("Invalid ssl: expected true, false or an object".into())),
    };
    config.ssl_mode(SslMode::Require);
    let verify = if ssl.reject_unauthorized == Some(false) { Verify::Nothing } else { Verify::IssuerAndHost };
    Ok((
        config,
        Tls { verify, roots: ssl.ca.map(Pem::Text), certificate: ssl.cert.map(Pem::Text), key: ssl.key.map(Pem::Text) },
    ))
}
