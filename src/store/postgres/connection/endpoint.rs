//! Opening a connection to the first of the servers that will do.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::time::timeout;
use tokio_postgres::config::{Host, LoadBalanceHosts, SslMode};
use tokio_postgres::error::SqlState;
use tokio_postgres::tls::MakeTlsConnect;
use tokio_postgres::{Client, Config, Socket};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::store::postgres::errors::{describe, is_passing};
use crate::store::tls::{Tls, Verify};
use crate::{Error, Result};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const CHECK_TIMEOUT: Duration = Duration::from_secs(2);

pub type Wire = tokio_postgres::Connection<Socket, <MakeRustlsConnect as MakeTlsConnect<Socket>>::Stream>;

#[derive(Clone)]
pub struct Endpoint {
    /// One for each host, so that a silent one cannot use up the time of the next.
    servers: Vec<Config>,
    tls: Tls,
    /// Hosts, ports and database, for messages. Never the password.
    pub label: String,
    pub needs_primary: bool,
    /// When an idle connection was last found dead.
    pub last_loss: Arc<Mutex<Option<Instant>>>,
}

impl Endpoint {
    pub(super) fn new(servers: Vec<Config>, tls: Tls, needs_primary: bool) -> Self {
        let address = |config: &Config| {
            let host = config.get_hosts().iter().map(|host| match host {
                Host::Tcp(name) => name.clone(),
                #[cfg(unix)]
                Host::Unix(folder) => folder.display().to_string(),
            });
            format!("{}:{}", host.collect::<String>(), config.get_ports().first().unwrap_or(&5432))
        };
        let database = servers.first().and_then(Config::get_dbname).unwrap_or_default();
        let label = format!("{}/{database}", servers.iter().map(address).collect::<Vec<_>>().join(","));
        Self { servers, tls, label, needs_primary, last_loss: Arc::default() }
    }

    pub fn name_as(&mut self, name: &str) {
        self.servers.iter_mut().for_each(|config| _ = config.application_name(name));
    }

    pub async fn connect(&self) -> Result<(Client, Wire)> {
        let mut servers: Vec<_> = self.servers.iter().collect();
        if servers.iter().any(|config| config.get_load_balance_hosts() == LoadBalanceHosts::Random) {
            fastrand::shuffle(&mut servers);
        }
        let mut failure = Error::Closed;
        for config in servers {
            match self.connect_to(config).await {
                Ok(connected) => return Ok(connected),
                // A refused login says more than a host that is down, and trying again would not help.
                Err(error) if matches!(failure, Error::Store(_)) => drop(error),
                Err(error) => failure = error,
            }
        }
        Err(failure)
    }

    async fn connect_to(&self, config: &Config) -> Result<(Client, Wire)> {
        let explain =
            |cause: &dyn std::fmt::Display| format!("Cannot connect to PostgreSQL at {}: {cause}", self.label);
        let tls = if config.get_ssl_mode() == SslMode::Disable { &Tls::default() } else { &self.tls };
        let mut secure =
            tls.config(["sslrootcert", "sslcert", "sslkey"]).map_err(|cause| Error::Store(explain(&cause)))?;
        secure.alpn_protocols = vec![b"postgresql".to_vec()];
        let connector = MakeRustlsConnect::new(secure);
        let connecting = async {
            match config.connect(connector.clone()).await {
                // As in libpq, `prefer` goes without TLS where the handshake fails or the server refuses it.
                Err(error)
                    if config.get_ssl_mode() == SslMode::Prefer
                        && tls.verify == Verify::Nothing
                        && blames_tls(&error) =>
                {
                    config.clone().ssl_mode(SslMode::Disable).connect(connector).await.map_err(|plain| {
                        if plain.code() == Some(&SqlState::INVALID_AUTHORIZATION_SPECIFICATION) { error } else { plain }
                    })
                }
                outcome => outcome,
            }
        };
        // The driver's own timeout covers the socket but not the handshake.
        let patience = config.get_connect_timeout().copied().unwrap_or(CONNECT_TIMEOUT);
        match timeout(patience, connecting).await {
            Ok(Ok(connected)) => Ok(connected),
            Ok(Err(error)) if is_passing(&error) => Err(Error::Unavailable(explain(&describe(&error)))),
            Ok(Err(error)) => Err(Error::Store(explain(&describe(&error)))),
            Err(_) => Err(Error::Unavailable(explain(&format_args!("timed out after {patience:?}")))),
        }
    }

    /// Whether the server answers, and is still the primary if it has to be.
    pub async fn is_usable(&self, client: &Client) -> bool {
        let asking = client.query_typed_one("SELECT current_setting('transaction_read_only')::boolean", &[]);
        let Ok(Ok(row)) = timeout(CHECK_TIMEOUT, asking).await else { return false };
        row.try_get(0).is_ok_and(|is_read_only: bool| !(is_read_only && self.needs_primary))
    }
}

fn blames_tls(error: &tokio_postgres::Error) -> bool {
    // The driver tells its kinds of error only by their text.
    error.code() == Some(&SqlState::INVALID_AUTHORIZATION_SPECIFICATION) || error.to_string().contains("TLS handshake")
}
