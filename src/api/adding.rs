//! Operations that add jobs or send messages to jobs. JavaScript in this process does not use the add operations: adding is a hot path,
//! so it has a more compact form (`node/store.rs` and `node/adds.rs`).

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::request::depth_of;
use super::views::JobView;
use super::{Content, Context, JobRef, Operation, Permission};
use crate::access::TicketRight;
use crate::engine::Added;
use crate::input::Name;
use crate::job::flow::FlowNode;
use crate::job::{JobOptions, Json, NewJob};
use crate::store::{Depth, Inserted};
use crate::{Error, Result};

fn new_job(context: &Context, queue: &str, name: String, data: Json, opts: Option<Json>) -> Result<NewJob> {
    let opts = JobOptions::parse(opts.as_ref().map(Json::as_str).filter(|opts| *opts != "null").unwrap_or("{}"))?;
    let job = NewJob { queue: queue.into(), name: name.into(), data, opts };
    context.admit_new(&job).and(Ok(job))
}

/// An add that meets an existing job shows none of that job's content to a caller who may only add.
fn show_added(row: &Inserted, given: Option<&Json>, depth: Depth, context: &Context) -> JobView {
    context.show(row.job.clone(), depth).with_own_data(given.filter(|_| row.is_new && depth == Depth::Whole).cloned())
}

fn data_of<'a>(jobs: impl IntoIterator<Item = &'a NewJob>) -> Vec<Json> {
    jobs.into_iter().map(|job| job.data.clone()).collect()
}

/// Parses a list from its JSON text. The users' own JSON in it, such as a job's data, stays unparsed text.
pub(super) fn read_list<'a, T: Deserialize<'a>>(field: &str, list: &'a Content) -> Result<T> {
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(list.0.as_str())).map_err(|error| {
        // The parser's position counts from the start of the field, which would mislead.
        let message = error.inner().to_string();
        match message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause) {
            "recursion limit exceeded" => Error::Range("Invalid flow: over HTTP its depth is at most 64 levels".into()),
            cause if error.path().iter().len() == 0 => Error::Type(format!("Invalid {field}: {cause}")),
            cause => Error::Type(format!("Invalid {field}{}: {cause}", error.path())),
        }
    })
}

/// Adds to an error's message which job of a list the error is about.
fn in_job(index: usize, error: Error) -> Error {
    error.reword_invalid_input(|message| format!("{message}, in jobs[{index}]"))
}

#[derive(Serialize, ToSchema)]
pub struct AddedJob {
    #[serde(flatten)]
    job: JobView,
    /// This node's workers do not start the job until this is dropped, so the reply is written before the job starts.
    #[serde(skip)]
    added: Added,
}

impl AddedJob {
    pub(super) fn of(added: Added, given: Option<&Json>, context: &Context) -> Self {
        Self { job: show_added(&added.rows[0], given, Depth::Whole, context), added }
    }

    pub fn is_new(&self) -> bool {
        self.added.rows[0].is_new
    }
}

#[derive(Serialize, ToSchema)]
pub struct AddedJobs {
    jobs: Vec<JobView>,
    /// For each job, whether it existed already.
    deduplicated: Vec<bool>,
}

impl AddedJobs {
    fn of_flow(rows: &[Inserted], given: &[Json], context: &Context) -> Self {
        Self::of(if rows[0].is_new { rows } else { &rows[..1] }, given, context)
    }

    fn of(rows: &[Inserted], given: &[Json], context: &Context) -> Self {
        let depth = depth_of(context.is_for_javascript());
        Self {
            jobs: rows.iter().zip(given).map(|(row, given)| show_added(row, Some(given), depth, context)).collect(),
            deduplicated: rows.iter().map(|row| !row.is_new).collect(),
        }
    }
}

/// Adds a job, or with `opts.repeat` a schedule.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct AddJob {
    queue: String,
    name: String,
    #[serde(default)]
    data: Content,
    /// The job options of `Queue.add`.
    #[schema(value_type = Option<Object>)]
    opts: Option<Content>,
}

impl Operation for AddJob {
    const PERMISSION: Permission = Permission::Add;
    const CONTENT: &[&str] = &["data", "opts"];
    type Reply = AddedJob;

    async fn run(self, context: &Context) -> Result<AddedJob> {
        let job = new_job(context, &self.queue, self.name, self.data.0.clone(), self.opts.map(|opts| opts.0))?;
        let added = context.engine.add_for_client(vec![job], context.idempotency_key()).await?;
        Ok(AddedJob::of(added, Some(&self.data.0), context))
    }
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "a job, as an object with a name")]
struct BulkJob {
    name: String,
    #[serde(default)]
    #[schema(value_type = Value)]
    data: Json,
    #[schema(value_type = Option<Object>)]
    opts: Option<Json>,
}

/// Adds all of the jobs or none. The reply has them in the same order, without their payloads.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct AddJobs {
    queue: String,
    #[schema(value_type = Vec<BulkJob>)]
    jobs: Content,
}

impl Operation for AddJobs {
    const PERMISSION: Permission = Permission::Add;
    const CONTENT: &[&str] = &["jobs"];
    type Reply = AddedJobs;

    async fn run(self, context: &Context) -> Result<AddedJobs> {
        let jobs = read_list::<Vec<BulkJob>>("jobs", &self.jobs)?.into_iter().enumerate();
        let jobs = jobs.map(|(nth, job)| {
            new_job(context, &self.queue, job.name, job.data, job.opts).map_err(|it| in_job(nth, it))
        });
        match jobs.collect::<Result<Vec<_>>>()? {
            none if none.is_empty() => Ok(AddedJobs::of(&[], &[], context)),
            jobs => {
                let given = data_of(&jobs);
                let added = context.engine.add_for_client(jobs, context.idempotency_key()).await?;
                Ok(AddedJobs::of(&added.rows, &given, context))
            }
        }
    }
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "a job, as an object with a queueName and a name")]
struct FlowJob {
    queue_name: String,
    name: String,
    #[serde(default)]
    #[schema(value_type = Value)]
    data: Json,
    #[schema(value_type = Option<Object>)]
    opts: Option<Json>,
    #[schema(no_recursion)]
    children: Option<Vec<FlowJob>>,
}

impl FlowJob {
    /// Appends the flow's jobs, level by level.
    fn flatten_into(self, nodes: &mut Vec<FlowNode>, context: &Context) -> Result<()> {
        let mut to_visit = VecDeque::from([(self, None)]);
        while let Some((Self { queue_name, name, data, opts, children }, parent)) = to_visit.pop_front() {
            to_visit.extend(children.into_iter().flatten().map(|child| (child, Some(nodes.len()))));
            nodes.push(FlowNode { job: new_job(context, &queue_name, name, data, opts)?, parent });
        }
        Ok(())
    }
}

/// Adds a flow, which is a tree of jobs, in one transaction. The reply lists the jobs level by level, without their
/// payloads. If the root's id or deduplication key is taken, the reply has only the existing job.
#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct AddFlow {
    queue_name: String,
    name: String,
    #[serde(default)]
    data: Content,
    #[schema(value_type = Option<Object>)]
    opts: Option<Content>,
    /// The jobs that must end before this one starts.
    #[schema(value_type = Option<Vec<FlowJob>>)]
    children: Option<Content>,
}

impl Operation for AddFlow {
    const PERMISSION: Permission = Permission::Add;
    const KEEPS_TO_CALLERS_QUEUES: bool = true;
    const CONTENT: &[&str] = &["data", "opts", "children"];
    type Reply = AddedJobs;

    async fn run(self, context: &Context) -> Result<AddedJobs> {
        let Self { queue_name, name, data, opts, children } = self;
        let children = children.map_or(Ok(None), |children| read_list("children", &children))?;
        let root = FlowJob { queue_name, name, data: data.0, opts: opts.map(|opts| opts.0), children };
        let mut nodes = Vec::new();
        root.flatten_into(&mut nodes, context)?;
        let given = data_of(nodes.iter().map(|node| &node.job));
        let added = context.engine.add_flow_for_client(nodes, context.idempotency_key()).await?;
        Ok(AddedJobs::of_flow(&added.rows, &given, context))
    }
}

#[derive(Serialize, ToSchema)]
pub struct AddedFlows {
    flows: Vec<AddedJobs>,
}

/// Adds several flows in one transaction. The reply has for each what adding it alone would give.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct AddFlows {
    #[schema(value_type = Vec<FlowJob>)]
    flows: Content,
}

impl Operation for AddFlows {
    const PERMISSION: Permission = Permission::Add;
    const KEEPS_TO_CALLERS_QUEUES: bool = true;
    const CONTENT: &[&str] = &["flows"];
    type Reply = AddedFlows;

    async fn run(self, context: &Context) -> Result<AddedFlows> {
        let (mut nodes, mut places) = (Vec::new(), Vec::new());
        for flow in read_list::<Vec<FlowJob>>("flows", &self.flows)? {
            let first = nodes.len();
            flow.flatten_into(&mut nodes, context)?;
            places.push(first..nodes.len());
        }
        let given = data_of(nodes.iter().map(|node| &node.job));
        let added = context.engine.add_flow_for_client(nodes, context.idempotency_key()).await?;
        let flows = places.into_iter().map(|it| AddedJobs::of_flow(&added.rows[it.clone()], &given[it], context));
        Ok(AddedFlows { flows: flows.collect() })
    }
}

/// Sends an unfinished job a message, for its `waitFor`.
#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SendMessage {
    #[schema(inline)]
    job: JobRef,
    name: String,
    #[serde(default)]
    value: Content,
    /// An idempotency key. The message is ignored if the job has already received a message with this id.
    #[schema(value_type = Option<String>)]
    id: Option<Name>,
    /// The `index` of the `waitFor` step that the message answers. If that wait has been answered or has ended, the
    /// message is not sent, and the call fails.
    if_step: Option<u32>,
}

impl Operation for SendMessage {
    const PERMISSION: Permission = Permission::Add;
    const TICKET_RIGHT: Option<TicketRight> = Some(TicketRight::Send);
    const CONTENT: &[&str] = &["value"];
    type Reply = ();

    async fn run(self, context: &Context) -> Result<()> {
        let (target, name) = (self.job.into(), self.name.into());
        match self.if_step {
            Some(step) => context.engine.answer(target, step, name, self.value.0, self.id).await,
            None => context.engine.send(target, name, self.value.0, self.id).await,
        }
    }
}
