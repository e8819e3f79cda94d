//! Simulated dependants, and the checks on them. A dependant's data lists the ids of its dependencies.

use std::sync::Arc;

use conveyor::engine::Engine;
use conveyor::job::{ChildPolicy, Job, JobOptions, Json, NewJob, State};
use serde_json::{Value, json};

use crate::audit::Audit;
use crate::network::World;
use crate::node::target_of;

/// Makes jobs depend on a few of the newest jobs, which are likely to be ending just then.
pub fn make_dependants(world: &World, jobs: &mut [NewJob]) {
    let newest = Vec::from_iter(world.audit.lock().jobs.values().rev().take(12).cloned());
    let chosen = Vec::from_iter(newest.iter().filter(|_| world.one_in(5)));
    for job in jobs {
        let mut opts: Value = serde_json::from_str(job.opts.text.as_str()).unwrap();
        opts["dependsOn"] = chosen.iter().map(|it| json!({ "queueName": it.queue, "id": it.id })).collect();
        job.opts = JobOptions::parse(&opts.to_string()).unwrap();
        job.data = Json::of(&Vec::from_iter(chosen.iter().map(|it| &it.id)));
    }
}

/// The dependencies whose results the job must have before it starts.
pub fn needed_by(audit: &Audit, job: &Job) -> Vec<Arc<Job>> {
    if job.details().dependencies.is_none() || job.opts.fail_parent_on_child_failure == Some(ChildPolicy::Ignore) {
        return Vec::new();
    }
    audit.jobs.values().filter(|other| job.data.as_str().contains(&*other.id)).cloned().collect()
}

/// Checks that each completed dependant has its dependencies' results.
pub async fn audit(world: &World, engine: &Engine) -> Vec<String> {
    let (jobs, mut broken) = (Vec::from_iter(world.audit.lock().jobs.values().cloned()), Vec::new());
    for job in jobs.iter().filter(|job| job.state == State::Completed && job.details().dependencies.is_some()) {
        let Ok(values) = engine.children_values(&target_of(job), None).await else { continue };
        for dependency in needed_by(&world.audit.lock(), job) {
            let copy = values.iter().find(|(id, _)| *id == *dependency.id).map(|(_, result)| result);
            broken.extend((copy != dependency.result.as_ref()).then(|| format!("a dependant has {values:?}: {job:?}")));
        }
    }
    broken
}
