//! The `conveyor` command. Every client command is a call to the Admin API, over HTTP or in process.

mod args;
mod client;
mod commands;
mod control;
mod fields;
mod follow;
mod import;
mod operations;
mod output;
mod reencrypt;

use std::sync::Arc;

use clap::Parser;
use serde::Serialize;

pub use self::output::note;

use self::args::{Cli, ClientCommand, Command, Import, Serve, Shared};
use self::client::Client;
use self::output::Output;
use crate::config::{ApiOptions, Config, StoreUrl, Variables};
use crate::engine::{Engine, EngineOptions, Host};
use crate::error::quoted_path;
use crate::input::Secret;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub enum NextAction {
    Exit(i32),
    /// JavaScript runs `conveyor serve`, because it has to load the workers' module and give that module a store
    /// object.
    Serve {
        config: Box<Config>,
        workers: Option<String>,
        json: bool,
    },
}

enum Stop {
    Failed(String),
    /// The server cannot be reached, or it cannot reach its store. This may be temporary, so the commands that follow a
    /// stream retry it.
    Unreachable(String),
    PipeClosed,
}

impl From<crate::Error> for Stop {
    fn from(error: crate::Error) -> Self {
        Self::Failed(error.to_string())
    }
}

pub async fn run(argv: Vec<String>, env: Variables, host: Host) -> NextAction {
    let Cli { command, shared } =
        match Cli::try_parse_from(["conveyor".into()].into_iter().chain(argv)) {
            Ok(cli) => cli,
            Err(error) if error.kind() == clap::error::ErrorKind::ValueValidation => {
                let cause = std::error::Error::source(&error)
                    .filter(|cause| cause.is::<crate::Error>() || cause.is::<crate::state::UnknownState>());
                let rendered = error.to_string();
                note(&cause.map_or_else(
                    || rendered.lines().next().unwrap_or_default().into(),
                    |cause| format!("error: {cause}"),
                ));
                return NextAction::Exit(error.exit_code());
            }
            Err(error) => {
                let _ = error.print();
                return NextAction::Exit(error.exit_code());
            }
        };
    let outcome = match command {
        Command::Serve(_) | Command::Migrate | Command::Reencrypt | Command::Backup { .. } | Command::Import(_)
            if shared.addr.is_some() =>
        {
            Err(Stop::Failed("This command opens a store itself, so it takes --store or --config, not --addr".into()))
        }
        Command::Serve(serve) => serve_config(serve, &shared, &env),
        Command::Migrate => migrate(&shared, &env, host).await,
        Command::Reencrypt => reencrypt::run(&shared, &env, host).await.map(NextAction::Exit),
        Command::Backup { file } => back_up(&file, &shared, &env),
        Command::Import(Import::Bullmq(args)) => import::bullmq(args, &shared, &env, host).await.map(NextAction::Exit),
        Command::Client(command) => run_client(command, &shared, &env, host).await.map(NextAction::Exit),
    };
    outcome.unwrap_or_else(|stop| match stop {
        Stop::PipeClosed => NextAction::Exit(0),
        Stop::Failed(message) | Stop::Unreachable(message) => {
            note(&format!("error: {message}"));
            NextAction::Exit(1)
        }
    })
}

fn load(shared: &Shared, env: &Variables, amend: impl FnOnce(&mut Config)) -> crate::Result<Config> {
    Config::load(shared.config.as_deref(), env, |config| {
        config.store.url = shared.store.clone().map(Secret).or(config.store.url.take());
        config.store.schema = shared.schema.clone().or(config.store.schema.take());
        config.store.prefix = shared.prefix.clone().or(config.store.prefix.take());
        amend(config);
    })
}

fn serve_config(Serve { dev, listen, workers }: Serve, shared: &Shared, env: &Variables) -> Result<NextAction, Stop> {
    let config = load(shared, env, |config| {
        config.api.listen = listen.unwrap_or(config.api.listen.clone());
        if dev {
            (config.events.enabled, config.api.allow_unauthenticated) = (true, true);
            config.store.url.get_or_insert(Secret("memory:".into()));
        }
    })?;
    if dev && !crate::http::names_loopback(&config.api.listen) {
        let fix = "listen on 127.0.0.1:PORT, or drop --dev and set api.auth_tokens";
        return Err(Stop::Failed(format!("--dev is for loopback only, and {:?} is not; {fix}", config.api.listen)));
    }
    config.store.parse_url()?;
    crate::http::check_options(&config.api)?;
    Ok(NextAction::Serve { config: Box::new(config), workers, json: shared.json })
}

async fn migrate(shared: &Shared, env: &Variables, host: Host) -> Result<NextAction, Stop> {
    let store =
        load(shared, env, |config| config.store.auto_migrate = Some(true))?.store.into_store(host.clock.clone())?;
    let engine = Engine::new(store, EngineOptions::default(), host)?;
    engine.migrate().await?;
    engine.close().await;
    Output::new(shared.json).report(&serde_json::json!({ "migrated": true }), "The schema is up to date")?;
    Ok(NextAction::Exit(0))
}

fn check_exists(filename: &str) -> Result<(), Stop> {
    if filename.starts_with("file:") || filename == ":memory:" || std::path::Path::new(filename).exists() {
        return Ok(());
    }
    let fix = "check the path, or create it with `conveyor migrate`";
    Err(Stop::Failed(format!("There is no SQLite store at {}; {fix}", quoted_path(filename))))
}

fn back_up(file: &str, shared: &Shared, env: &Variables) -> Result<NextAction, Stop> {
    let StoreUrl::Sqlite { filename } = load(shared, env, |_| {})?.store.parse_url()? else {
        return Err(Stop::Failed("This command is for SQLite; back a server up with its own tools".into()));
    };
    check_exists(&filename)?;
    crate::store::back_up(&filename, file)?;
    Output::new(shared.json)
        .report(&serde_json::json!({ "file": file }), &format!("Backed up to {}", quoted_path(file)))?;
    Ok(NextAction::Exit(0))
}

async fn run_client(command: ClientCommand, shared: &Shared, env: &Variables, host: Host) -> Result<i32, Stop> {
    let out = Output::new(shared.json);
    if shared.store.is_none() && shared.config.is_none() {
        if let Some(flag) = shared.schema.as_ref().map(|_| "--schema").or(shared.prefix.as_ref().map(|_| "--prefix")) {
            return Err(Stop::Failed(format!("{flag} names a part of a store, so it needs --store or --config")));
        }
        let setting = |flag: &Option<String>, name: &str| {
            flag.clone().or_else(|| env.get(name).cloned()).filter(|value| !value.is_empty())
        };
        let address = setting(&shared.addr, "CONVEYOR_ADDR").unwrap_or_else(|| ApiOptions::default().listen);
        return commands::run(command, &Client::remote(&address, setting(&shared.token, "CONVEYOR_TOKEN"))?, &out)
            .await;
    }
    let engine = connect(shared, env, host, NewKey::Refuse).await?;
    let status = commands::run(command, &Client::local(engine.clone()), &out).await;
    engine.close().await;
    status
}

/// What a command does if the store has not been encrypted with the first of the command's keys.
#[derive(PartialEq)]
enum NewKey {
    Refuse,
    Use,
}

/// Opens a store that exists already, and does not migrate it.
async fn connect(shared: &Shared, env: &Variables, host: Host, new_key: NewKey) -> Result<Arc<Engine>, Stop> {
    // Events are switched on so that watchers on other nodes see the changes that this command makes.
    let config = load(shared, env, |config| (config.events.enabled, config.store.refuses_older_format) = (true, true))?;
    if let StoreUrl::Sqlite { filename } = config.store.parse_url()? {
        check_exists(&filename)?;
    }
    let options =
        EngineOptions { refuses_new_key: new_key == NewKey::Refuse, ..config.store.for_engine(config.events) };
    let engine = Engine::new(config.store.into_store(host.clock.clone())?, options, host)?;
    engine.connect().await?;
    Ok(engine)
}
