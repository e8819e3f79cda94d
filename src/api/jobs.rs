//! Operations that read one job and its relatives, or list the jobs in one state.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::request::{Index, PageSize, depth_of, size_of_page};
use super::views::{JobList, JobPage, JobView};
use super::{Context, JobRef, MOST_PER_PAGE, Operation, Permission};
use crate::engine::{LinkKind, Peek};
use crate::input::Priority;
use crate::job::steps::StepData;
use crate::job::{Json, Position, State, Target};
use crate::store::{Cursor, Depth, Page};
use crate::{Error, Result};

/// Returns one job, with its data, result, logs and attempts (also known as GetTask).
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct GetJob {
    #[schema(inline)]
    job: JobRef,
}

impl Operation for GetJob {
    const PERMISSION: Permission = Permission::Read;
    type Reply = JobView;

    async fn run(self, context: &Context) -> Result<JobView> {
        let target = Target::from(self.job);
        Ok(context.show(context.engine.job(&target).await?.ok_or_else(|| target.not_found())?, Depth::Whole))
    }
}

/// Lists a queue's jobs in one state (also known as ListTasks). Finished jobs come newest first, and others oldest first.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ListJobs {
    queue: String,
    /// `waiting` by default.
    #[schema(value_type = Option<State>)]
    state: Option<String>,
    /// From 1 to 1,000; 50 by default.
    #[schema(value_type = Option<u32>)]
    limit: Option<PageSize>,
    /// The `nextCursor` of the page before.
    cursor: Option<String>,
    /// `false` leaves out data, results, logs, attempts and child ids.
    payloads: Option<bool>,
    /// How many jobs to skip. Paging with `cursor` is cheaper.
    #[schema(value_type = Option<u32>)]
    start: Option<Index>,
    /// In place of `limit`, the index before which the page ends.
    #[schema(value_type = Option<u32>)]
    end: Option<Index>,
}

impl Operation for ListJobs {
    const PERMISSION: Permission = Permission::Read;
    type Reply = JobPage;

    async fn run(self, context: &Context) -> Result<JobPage> {
        let state = self.state.map_or(Ok(State::Waiting), |state| state.parse())?;
        if self.cursor.is_some() && (self.start.is_some() || self.end.is_some()) {
            return Err(Error::Type(
                "Invalid cursor: it takes the place of start and end, so pass a limit with it".into(),
            ));
        }
        let skip = self.start.map_or(0, |start| start.0 as usize);
        let limit = match (self.limit, self.end) {
            (Some(_), Some(_)) => return Err(Error::Type("Invalid end: give a limit or an end, not both".into())),
            (limit, None) => size_of_page(limit, 50),
            (None, Some(end)) => (end.0 as usize).saturating_sub(skip),
        };
        // An application may load as many jobs as it likes, but a client must not fill the server's memory.
        if limit > MOST_PER_PAGE && context.is_over_http() {
            return Err(Error::Range(format!("Invalid end: a page has at most {MOST_PER_PAGE} jobs")));
        }
        let invalid = || Error::Range("Invalid cursor: pass the nextCursor of the page before".into());
        let after = self.cursor.map(|text| parse_cursor(&text).ok_or_else(invalid)).transpose()?;
        let (page, depth) = (
            Page { after, skip, ..Page::first(self.queue.into(), state, limit) },
            depth_of(self.payloads != Some(false)),
        );
        let (jobs, next) = context.engine.list(page, depth).await?;
        Ok(JobPage {
            jobs: context.show_all(jobs, depth)?,
            next_cursor: next.map(|at| format!("{}-{}", at.position.0, at.seq)),
        })
    }
}

fn parse_cursor(text: &str) -> Option<Cursor> {
    let (position, seq) = text.split_once('-')?;
    Some(Cursor { position: Position(position.parse().ok()?), seq: seq.parse().ok()? })
}

#[derive(Serialize, ToSchema)]
pub struct Parent {
    parent: Option<JobView>,
}

/// The job's parent. It is null once the parent is removed, even if another job has taken its id.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct GetParent {
    #[schema(inline)]
    job: JobRef,
    /// `true` includes the parent's data, result, logs, attempts and child ids.
    payloads: Option<bool>,
}

impl Operation for GetParent {
    const PERMISSION: Permission = Permission::Read;
    type Reply = Parent;

    async fn run(self, context: &Context) -> Result<Parent> {
        let parent =
            context.engine.parent(&self.job.into()).await?.filter(|parent| context.access.reaches(&parent.queue));
        Ok(Parent { parent: parent.map(|parent| context.show(parent, depth_of(self.payloads == Some(true)))) })
    }
}

#[derive(Serialize, ToSchema)]
pub struct Children {
    jobs: Vec<JobView>,
    total: u64,
}

/// A page of a job's direct children, without their payloads.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ListChildren {
    #[schema(inline)]
    job: JobRef,
    /// From 1 to 1,000; 100 by default.
    #[schema(value_type = Option<u32>)]
    limit: Option<PageSize>,
    #[schema(value_type = Option<u32>)]
    offset: Option<Index>,
    /// `true` gives only the failed children, without the cancelled ones.
    failed: Option<bool>,
}

impl Operation for ListChildren {
    const PERMISSION: Permission = Permission::Read;
    type Reply = Children;

    async fn run(self, context: &Context) -> Result<Children> {
        let (skip, limit) = (self.offset.map_or(0, |offset| offset.0 as usize), size_of_page(self.limit, 100));
        let (jobs, total) =
            context.engine.page_of_children(&self.job.into(), self.failed == Some(true), skip, limit).await?;
        Ok(Children { jobs: context.show_all(jobs, Depth::Outline)?, total })
    }
}

/// All of a job's direct children and dependencies that have not been removed, with their payloads.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ListDependencies {
    #[schema(inline)]
    job: JobRef,
    /// `true` includes the children that have been removed, which are kept for as long as their parent is.
    removed: Option<bool>,
}

impl Operation for ListDependencies {
    const PERMISSION: Permission = Permission::Read;
    type Reply = JobList;

    async fn run(self, context: &Context) -> Result<JobList> {
        let jobs = context.engine.dependencies(&self.job.into(), self.removed == Some(true)).await?;
        Ok(JobList { jobs: context.show_all(jobs, Depth::Whole)? })
    }
}

#[derive(Serialize, ToSchema)]
pub struct ChildrenValues {
    #[serde(serialize_with = "as_object")]
    #[schema(value_type = BTreeMap<String, Value>)]
    values: Vec<(String, Json)>,
}

/// Writes the pairs as a JSON object. They are kept in a list because a map would lose the order in which the children
/// were added.
fn as_object<S: serde::Serializer>(values: &[(String, Json)], out: S) -> Result<S::Ok, S::Error> {
    out.collect_map(values.iter().map(|(id, result)| (id, result)))
}

/// The results of a job's completed children and dependencies by id, removed ones included.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct GetChildrenValues {
    #[schema(inline)]
    job: JobRef,
}

impl Operation for GetChildrenValues {
    const PERMISSION: Permission = Permission::Payloads;
    type Reply = ChildrenValues;

    async fn run(self, context: &Context) -> Result<ChildrenValues> {
        let values = context.engine.children_values(&self.job.into(), context.access.queues()).await?;
        Ok(ChildrenValues { values })
    }
}

#[derive(Serialize, ToSchema)]
pub struct JobLink {
    /// The index of the job that is waited for.
    from: usize,
    /// The index of the job that waits.
    to: usize,
    kind: LinkKind,
}

#[derive(Serialize, ToSchema)]
pub struct JobGraph {
    /// The first is the job that was asked about.
    jobs: Vec<JobView>,
    links: Vec<JobLink>,
    /// Whether some jobs were left out.
    partial: bool,
}

/// The jobs that a job waits for and the jobs that wait for it, without their payloads: up to 60, four levels each way.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct GetGraph {
    #[schema(inline)]
    job: JobRef,
}

impl Operation for GetGraph {
    const PERMISSION: Permission = Permission::Read;
    type Reply = JobGraph;

    async fn run(self, context: &Context) -> Result<JobGraph> {
        let graph = context.engine.graph(&self.job.into()).await?.keep(|job| context.access.reaches(&job.queue));
        let links = graph.links.into_iter().map(|(from, to, kind)| JobLink { from, to, kind }).collect();
        Ok(JobGraph { jobs: context.show_all(graph.jobs, Depth::Outline)?, links, partial: graph.is_partial })
    }
}

#[derive(Serialize, ToSchema)]
pub struct Steps {
    steps: Vec<StepData>,
}

/// A job's steps, in the order in which they began.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ListSteps {
    #[schema(inline)]
    job: JobRef,
}

impl Operation for ListSteps {
    const PERMISSION: Permission = Permission::Read;
    type Reply = Steps;

    async fn run(self, context: &Context) -> Result<Steps> {
        let mut steps = context.engine.steps(&self.job.into()).await?;
        let is_shown = |step: &StepData| {
            context.sees_content() && step.called_queue().is_none_or(|queue| context.access.reaches(queue))
        };
        steps.iter_mut().filter(|step| !is_shown(step)).for_each(StepData::hide_content);
        Ok(Steps { steps })
    }
}

#[derive(Serialize, ToSchema)]
pub struct PeekedJobs {
    jobs: Vec<JobView>,
    /// How many jobs match in all.
    total: u64,
}

/// Lists waiting or delayed jobs in the order in which they will start, and other jobs by when they entered their state.
#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct PeekJobs {
    queue: String,
    /// `waiting` by default.
    #[schema(value_type = Option<State>)]
    state: Option<String>,
    /// Only for waiting jobs.
    #[schema(value_type = Option<u32>)]
    min_priority: Option<Priority>,
    /// Only for waiting jobs.
    #[schema(value_type = Option<u32>)]
    max_priority: Option<Priority>,
    /// `true` lists from the other end.
    reverse: Option<bool>,
    #[schema(value_type = Option<u32>)]
    offset: Option<Index>,
    /// 50 by default, and at most 1,000 over HTTP. With 0, the jobs are only counted.
    #[schema(value_type = Option<u32>)]
    limit: Option<Index>,
}

impl Operation for PeekJobs {
    const PERMISSION: Permission = Permission::Read;
    type Reply = PeekedJobs;

    async fn run(self, context: &Context) -> Result<PeekedJobs> {
        let state = self.state.map_or(Ok(State::Waiting), |state| state.parse())?;
        if state != State::Waiting && self.min_priority.or(self.max_priority).is_some() {
            return Err(Error::Type("Invalid priority: only waiting jobs can be listed by priority".into()));
        }
        let priorities = [self.min_priority.map_or(0, |it| it.0), self.max_priority.map_or(i32::MAX as u32, |it| it.0)];
        if priorities[0] > priorities[1] {
            return Err(Error::Range("Invalid minPriority: it must not be above maxPriority".into()));
        }
        let (skip, limit) = (self.offset.map_or(0, |it| it.0 as usize), self.limit.map_or(50, |it| it.0 as usize));
        if limit > MOST_PER_PAGE && context.is_over_http() {
            return Err(Error::Range(format!("Invalid limit: a page has at most {MOST_PER_PAGE} jobs")));
        }
        let (queue, priorities, is_reversed) =
            (self.queue.into(), priorities.map(i64::from), self.reverse == Some(true));
        let (jobs, total) = context.engine.peek(Peek { queue, state, priorities, is_reversed, skip, limit }).await?;
        Ok(PeekedJobs { jobs: context.show_all(jobs, Depth::Whole)?, total })
    }
}
