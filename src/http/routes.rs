//! The HTTP method and path of each operation of `src/api`.

use super::route::{Body, Routes, delete, get, patch, post, put};
use crate::api::*;

pub(super) fn all() -> Routes {
    let queue = |rest: &str| format!("/v1/queues/{{queue}}{rest}");
    let job = |rest: &str| queue(&format!("/jobs/{{id}}{rest}"));
    Routes::default()
        .add(post::<AddJob>(queue("/jobs")).body(Body::Fields).created_if(AddedJob::is_new))
        .add(post::<AddJobs>(queue("/bulk/add")).body(Body::Fields))
        .add(post::<AddFlow>("/v1/flows").body(Body::Fields))
        .add(post::<AddFlows>("/v1/flows/bulk").body(Body::Fields))
        .add(post::<SendMessage>(job("/messages")).body(Body::Fields).no_content())
        .add(get::<GetJob>(job("")))
        .add(get::<ListJobs>(queue("/jobs")))
        .add(get::<PeekJobs>(queue("/peek")))
        .add(get::<GetParent>(job("/parent")))
        .add(get::<ListChildren>(job("/children")))
        .add(get::<ListDependencies>(job("/dependencies")))
        .add(get::<GetChildrenValues>(job("/children/values")))
        .add(get::<GetGraph>(job("/graph")))
        .add(get::<ListSteps>(job("/steps")))
        .add(post::<CancelJob>(job("/cancel")))
        .add(post::<RetryJob>(job("/retry")))
        .add(post::<PromoteJob>(job("/promote")))
        .add(delete::<RemoveJob>(job("")).no_content())
        .add(put::<UpdateData>(job("/data")).body(Body::Field("data")))
        .add(patch::<UpdateOptions>(job("/options")).body(Body::Field("opts")))
        .add(put::<ChangePriority>(job("/priority")).body(Body::Fields))
        .add(put::<ChangeDelay>(job("/delay")).body(Body::Fields))
        .add(put::<UpdateProgress>(job("/progress")).body(Body::Fields).no_content())
        .add(post::<AddLog>(job("/logs")).body(Body::Fields).no_content())
        .add(delete::<ClearLogs>(job("/logs")).no_content())
        .add(post::<PostponeJob>(job("/postpone")).body(Body::Fields))
        .add(post::<MoveToDelayed>(job("/move-to-delayed")).body(Body::Fields))
        .add(post::<ReleaseJob>(job("/release")))
        .add(post::<WaitForChildren>(job("/wait-for-children")))
        .add(post::<DetachJob>(job("/detach")))
        .add(post::<DiscardJob>(job("/discard")))
        .add(post::<MoveToFailed>(job("/move-to-failed")).body(Body::Fields))
        .add(get::<FindJobs>(queue("/search")))
        .add(get::<CountJobs>(queue("/count")))
        .add(get::<LocateJobs>("/v1/jobs"))
        .add(post::<RetryJobs>(queue("/bulk/retry")))
        .add(post::<CancelJobs>(queue("/bulk/cancel")))
        .add(post::<RemoveJobs>(queue("/bulk/remove")))
        .add(post::<PromoteJobs>(queue("/bulk/promote")))
        .add(post::<DrainQueue>(queue("/drain")))
        .add(post::<CleanQueue>(queue("/clean")))
        .add(post::<ObliterateQueue>(queue("/obliterate")).no_content())
        .add(post::<EraseJobs>("/v1/erase").body(Body::Fields))
        .add(get::<ListQueues>("/v1/queues"))
        .add(get::<ListQueueNames>("/v1/queue-names"))
        .add(get::<GetQueue>(queue("")))
        .add(get::<GetJobCounts>(queue("/counts")))
        .add(get::<CountInState>(queue("/counts/{state}")))
        .add(get::<ListSchedules>(queue("/schedules")))
        .add(post::<RunSchedule>(queue("/schedules/{key}/run")).created_if(AddedJob::is_new))
        .add(delete::<RemoveSchedule>(queue("/schedules/{key}")).no_content())
        .add(post::<PauseSchedule>(queue("/schedules/{key}/pause")).no_content())
        .add(post::<ResumeSchedule>(queue("/schedules/{key}/resume")).no_content())
        .add(get::<GetLimiterUse>(queue("/limiter")))
        .add(post::<TakeNumbers>(queue("/numbers")))
        .add(get::<GetKeyHolder>(queue("/keys/{key}")))
        .add(delete::<ReleaseKey>(queue("/keys/{key}")))
        .add(get::<ReadEvents>(queue("/event-log")))
        .add(post::<PublishEvent>(queue("/event-log")).body(Body::Fields).no_content())
        .add(post::<ClaimJobs>(queue("/leases")).body(Body::Fields))
        .add(get::<GetLease>("/v1/leases/{token}"))
        .add(post::<RenewLease>("/v1/leases/{token}/renew").body(Body::Fields))
        .add(post::<CompleteLeases>("/v1/leases/complete").body(Body::Fields))
        .add(post::<CompleteLease>("/v1/leases/{token}/complete").body(Body::Fields).no_content())
        .add(post::<FailLease>("/v1/leases/{token}/fail").body(Body::Fields).no_content())
        .add(post::<ReleaseLease>("/v1/leases/{token}/release").no_content())
        .add(post::<PauseQueue>(queue("/pause")).no_content())
        .add(post::<ResumeQueue>(queue("/resume")).no_content())
        .add(get::<IsPaused>(queue("/paused")))
        .add(get::<ListPauses>(queue("/pauses")))
        .add(get::<GetSettings>(queue("/settings")))
        .add(patch::<ConfigureQueue>(queue("/settings")).body(Body::Field("settings")))
        .add(get::<GetGroupSettings>(queue("/groups/{group}/settings")))
        .add(patch::<ConfigureGroup>(queue("/groups/{group}/settings")).body(Body::Field("settings")))
        .add(get::<GetStoreSettings>("/v1/settings"))
        .add(patch::<ConfigureStore>("/v1/settings").body(Body::Field("settings")))
        .add(get::<ListOverviews>("/v1/overview"))
        .add(get::<GetOverview>(queue("/overview")))
        .add(get::<GetOldestWaitingAge>(queue("/oldest-waiting-age")))
        .add(get::<GetHistory>(queue("/history")))
        .add(get::<ListFailures>(queue("/failures")))
        .add(get::<ListGroups>(queue("/groups")))
        .add(get::<ListWorkers>("/v1/workers"))
        .add(get::<GetAuditLog>("/v1/audit"))
        .add(get::<CollectMetrics>("/metrics").prometheus_text(|text| text))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    /// A read-only server decides what to refuse by the HTTP method, so an operation that changes something must never
    /// be a GET.
    #[test]
    fn every_operation_has_a_route_whose_method_fits_its_permission() {
        let mut routed = BTreeSet::new();
        for route in super::all().descriptions {
            let only_reads = ["read", "payloads"].map(Some).contains(&route.operation["x-permission"].as_str());
            assert_eq!(route.method == "get", only_reads, "{} {}", route.method, route.path);
            routed.insert(route.operation["x-operation"].as_str().unwrap().to_owned());
        }
        assert_eq!(routed, crate::api::NAMES.iter().map(ToString::to_string).collect());
    }
}
