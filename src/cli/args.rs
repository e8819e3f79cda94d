//! The command line.

use clap::{Args, Parser, Subcommand};

use crate::job::filter::Status;
use crate::job::{EventType, State};

/// Run a Conveyor node, or look at and steer the queues of one.
#[derive(Parser)]
#[command(name = "conveyor", bin_name = "conveyor", version)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub shared: Shared,
}

#[derive(Args)]
#[command(next_help_heading = "Where and how")]
pub struct Shared {
    /// The Admin API to talk to [env: CONVEYOR_ADDR] [default: http://127.0.0.1:8080]
    #[arg(long, global = true, value_name = "URL", conflicts_with_all = ["store", "config", "schema", "prefix"])]
    pub addr: Option<String>,
    /// Its bearer token [env: CONVEYOR_TOKEN]
    #[arg(long, global = true)]
    pub token: Option<String>,
    /// Open this store directly: memory:, sqlite:PATH, postgres://… or redis://…
    #[arg(long, global = true, value_name = "URL")]
    pub store: Option<String>,
    /// Open the store that this YAML file configures
    #[arg(long, global = true, value_name = "FILE")]
    pub config: Option<String>,
    /// The PostgreSQL schema of that store [default: conveyor]
    #[arg(long, global = true, value_name = "NAME")]
    pub schema: Option<String>,
    /// What the Redis keys of that store begin with [default: conveyor]
    #[arg(long, global = true, value_name = "NAME")]
    pub prefix: Option<String>,
    /// Print one JSON object a line
    #[arg(long, global = true)]
    pub json: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run a node with the Admin API and the dashboard
    Serve(Serve),
    #[command(flatten)]
    Client(ClientCommand),
    /// Create or upgrade a store's schema, for applications that set autoMigrate: false
    Migrate,
    /// Rewrite what is stored in clear or under an older key with the first of store.encryption.keys
    Reencrypt,
    /// Copy a SQLite store, even one that is in use, to a new file
    Backup { file: String },
    /// Copy another job queue's data into a store
    #[command(subcommand)]
    Import(Import),
}

#[derive(Subcommand)]
pub enum Import {
    /// Copy the jobs, flows, schedulers and settings of BullMQ 5 or 6. Without --yes, only show what would be copied
    Bullmq(ImportBullmq),
}

#[derive(Args)]
pub struct ImportBullmq {
    /// BullMQ's Redis, which is only read
    #[arg(long, value_name = "URL")]
    pub from: String,
    /// BullMQ's prefix option
    #[arg(long, value_name = "PREFIX", default_value = "bull")]
    pub bull_prefix: String,
    /// Only this queue; may be repeated [default: all]
    #[arg(long)]
    pub queue: Vec<String>,
    /// The time zone in which BullMQ's workers read cron patterns that name none [default: this machine's]
    #[arg(long, value_name = "ZONE")]
    pub tz: Option<String>,
    /// Copy the data
    #[arg(long)]
    pub yes: bool,
}

#[derive(Subcommand)]
pub enum ClientCommand {
    /// Print lifecycle events as they happen, until interrupted
    #[command(after_help = "Examples:\n  conveyor events\n  conveyor events --queue payments --type archived\n  \
                            conveyor events --type enqueued --type completed\n  \
                            conveyor events --queue payments --after oldest")]
    Events {
        /// Only this queue; repeatable
        #[arg(long, value_name = "QUEUE")]
        queue: Vec<String>,
        /// Only this type; repeatable: enqueued, scheduled, leased, completed, retried, archived, canceled, released
        #[arg(long = "type", value_name = "TYPE")]
        event_type: Vec<EventType>,
        /// Read one queue's event log, which misses nothing: after this cursor, from "oldest", or from "now"
        #[arg(long, value_name = "CURSOR", requires = "queue")]
        after: Option<String>,
    },
    /// List the queues with their counts
    Queues,
    /// Show how far behind the queues are, and what is wrong with them
    Status { queue: Option<String> },
    /// List the live workers
    Workers,
    /// Show what happened in a queue
    History {
        queue: String,
        /// A date, or a duration for that long ago
        #[arg(long, default_value = "1h", value_name = "WHEN")]
        since: String,
        #[arg(long, value_name = "WHEN")]
        until: Option<String>,
        /// A whole number of minutes, such as 5m
        #[arg(long, value_name = "DURATION")]
        step: Option<String>,
    },
    /// List a queue's recent failed attempts by error
    Failures {
        queue: String,
        /// A date, or a duration for that long ago
        #[arg(long, default_value = "1h", value_name = "WHEN")]
        since: String,
    },
    /// List the changes that were made through the HTTP API, the dashboard or this command, newest first
    Audit {
        /// A date, or a duration for that long ago
        #[arg(long, value_name = "WHEN")]
        since: Option<String>,
        #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..))]
        limit: u32,
    },
    /// List a queue's groups with their counts, pauses and settings
    Groups { queue: String },
    /// Stop workers from claiming a queue's jobs
    Pause {
        #[command(flatten)]
        scope: Scope,
        /// End by itself after this long, such as 30s
        #[arg(long = "for", value_name = "DURATION")]
        duration: Option<String>,
    },
    /// Undo a pause
    Resume(Scope),
    /// List a queue's pauses
    Pauses { queue: String },
    /// Show a queue's stored settings
    Settings(SettingsOwner),
    /// Merge JSON into a queue's stored settings; null clears
    Configure {
        #[command(flatten)]
        owner: SettingsOwner,
        settings: String,
    },
    /// Free a deduplication key, so that the next add with it makes a new job
    ReleaseKey { queue: String, key: String },
    /// Delete the matching jobs of all queues, with their descendants and all copies of their content
    Erase {
        #[command(flatten)]
        filter: Filter,
        /// Do it; without this it only says how many jobs match
        #[arg(long)]
        yes: bool,
    },
    /// Add, inspect and steer jobs
    #[command(subcommand)]
    Jobs(Jobs),
    /// List, run, pause and remove schedules
    #[command(subcommand)]
    Schedules(Schedules),
}

#[derive(Args)]
pub struct Serve {
    /// For development: events on, no token, loopback only, and the memory store unless another is given
    #[arg(long)]
    pub dev: bool,
    /// Where to listen [default: 127.0.0.1:8080]
    #[arg(long, value_name = "HOST:PORT")]
    pub listen: Option<String>,
    /// A module whose default export is called with the store, to start workers
    #[arg(long, value_name = "FILE")]
    pub workers: Option<String>,
}

#[derive(Args)]
pub struct Scope {
    pub queue: String,
    /// Only the jobs of this name
    #[arg(long, value_name = "NAME")]
    pub job_name: Option<String>,
    /// Only the jobs of this group
    #[arg(long, value_name = "ID", conflicts_with = "job_name")]
    pub group: Option<String>,
}

#[derive(Args)]
pub struct SettingsOwner {
    pub queue: String,
    /// This group's own settings instead
    #[arg(long, value_name = "ID")]
    pub group: Option<String>,
}

#[derive(Subcommand)]
pub enum Jobs {
    /// Add a job and print its id
    Add {
        queue: String,
        name: String,
        /// The job's data, as JSON
        #[arg(default_value = "null", allow_negative_numbers = true)]
        data: String,
        /// Job options, as JSON, such as '{"attempts": 3}'
        #[arg(long, value_name = "JSON", default_value = "{}")]
        opts: String,
    },
    /// List the jobs in one state
    List {
        queue: String,
        /// waiting, waiting-children, delayed, active, completed or failed
        #[arg(long, default_value = "waiting")]
        state: State,
        /// How many at most
        #[arg(long, default_value_t = 50, value_parser = clap::value_parser!(u32).range(1..))]
        limit: u32,
    },
    /// Search a queue's jobs
    Find {
        queue: String,
        #[command(flatten)]
        filter: Filter,
        /// How many at most
        #[arg(long, default_value_t = 50, value_parser = clap::value_parser!(u32).range(1..))]
        limit: u32,
    },
    /// Find an id, or the start or end of one, in all queues
    Locate { id: String },
    /// Retry the jobs that a filter takes; by default the failed ones
    RetryAll(Bulk),
    /// Cancel the jobs that a filter takes; by default the unfinished ones
    CancelAll(Bulk),
    /// Remove the jobs that a filter takes; by default all
    RemoveAll(Bulk),
    /// Replace an unfinished job's data
    Update {
        #[command(flatten)]
        job: OneJob,
        /// The new data, as JSON
        #[arg(allow_negative_numbers = true)]
        data: String,
    },
    /// Show a job
    Get(OneJob),
    /// Cancel a job, whether it waits or runs
    Cancel(OneJob),
    /// Run a finished job again
    Retry {
        #[command(flatten)]
        job: OneJob,
        /// Forget its steps, messages and output
        #[arg(long)]
        from_start: bool,
        /// Forget the first step of this name, and all that began after it
        #[arg(long, value_name = "NAME", conflicts_with = "from_start")]
        from_step: Option<String>,
    },
    /// List a job's steps
    Steps(OneJob),
    /// Send a job a message, for its waitFor
    Send {
        #[command(flatten)]
        job: OneJob,
        name: String,
        /// The message's value, as JSON
        #[arg(default_value = "null", allow_negative_numbers = true)]
        value: String,
        /// A message with an id that the job has had is ignored
        #[arg(long, value_name = "ID")]
        message_id: Option<String>,
    },
    /// Print a job's output as it is written; exits as watch does
    Output(OneJob),
    /// End a delayed job's delay
    Promote(OneJob),
    /// Take a job from its parent, which then no longer waits for it
    Detach(OneJob),
    /// Remove a job
    Remove(OneJob),
    /// Follow a job to its end; exits with 0 if it completed, 1 if it failed, 3 if it was cancelled
    Watch(OneJob),
}

#[derive(Args)]
pub struct Filter {
    /// Only this state, or cancelled, which failed leaves out; repeatable
    #[arg(long)]
    pub state: Vec<Status>,
    /// Only the jobs of this name
    #[arg(long)]
    pub name: Option<String>,
    /// Only the jobs of this group
    #[arg(long, value_name = "ID")]
    pub group: Option<String>,
    /// Only the jobs that ended, or else were added, since: a date, or a duration for that long ago
    #[arg(long, value_name = "WHEN")]
    pub since: Option<String>,
    #[arg(long, value_name = "WHEN")]
    pub until: Option<String>,
    /// Only the jobs with this in their id, data or error
    #[arg(long)]
    pub text: Option<String>,
    /// Only the jobs whose meta has exactly these values: '{"customer":"4711"}'
    #[arg(long, value_name = "JSON")]
    pub meta: Option<String>,
    /// Only the jobs whose data has exactly these values, by path: '{"customer.id":4711}'
    #[arg(long, value_name = "JSON")]
    pub data: Option<String>,
}

#[derive(Args)]
pub struct Bulk {
    pub queue: String,
    #[command(flatten)]
    pub filter: Filter,
    /// Do it; without this it only says how many jobs match
    #[arg(long)]
    pub yes: bool,
}

#[derive(Args)]
pub struct OneJob {
    pub queue: String,
    pub id: String,
}

#[derive(Subcommand)]
pub enum Schedules {
    /// List a queue's schedules with their next runs
    List { queue: String },
    /// Add a job as the schedule would, now
    Run { queue: String, key: String },
    /// Stop a schedule's ticks
    Pause { queue: String, key: String },
    /// Let a paused schedule go on at its next tick
    Resume { queue: String, key: String },
    /// Remove a schedule and its pending run
    Remove { queue: String, key: String },
}
