//! How much work a queue has for a new worker, which is what an autoscaler needs to know.

use std::collections::{BTreeMap, HashMap};

use futures::future::try_join4;

use super::WorkerReport;
use crate::Result;
use crate::engine::QueueInfo;
use crate::engine::control::{paused_among, read_exceptions, read_heads};
use crate::engine::schedules;
use crate::job::claim::{Allowance, GroupPolicy, Policy};
use crate::job::guests::GroupOrder;
use crate::job::{State, Text};
use crate::store::{Depth, Lane, RecordKind, Records, Rows, Select};

/// Each kind of overdue work is counted up to this number.
const MOST_OVERDUE: usize = 1_000;
const GROUPS_PER_PAGE: usize = 1_000;
/// Group limits are checked for this many pages of groups. All waiting jobs of any further groups count as runnable.
const MOST_PAGES: usize = 10;

/// A delay, sleep, schedule tick or lease that is past its time. Only a worker's upkeep processes these, so they stay
/// overdue while the queue has no worker.
pub(super) struct Overdue {
    name: Text,
    group: Option<Text>,
}

/// Finds the queue's overdue work, except that of paused job names and paused groups.
pub(super) async fn find_overdue(rows: &dyn Rows, info: &QueueInfo) -> Result<Vec<Overdue>> {
    let (queue, limit, now) = (Text::from(&info.name), MOST_OVERDUE, rows.now());
    let mut selects = Vec::new();
    if info.counts.of(State::Delayed) + info.counts.of(State::WaitingChildren) > 0 {
        // Finished jobs that are due for removal may fill the first selection, so the second asks only for delayed
        // jobs.
        selects.push(Select::Due { queue: queue.clone(), limit });
        selects.push(Select::DueAndMoreUrgent { queue: queue.clone(), than: i64::MAX, limit });
    }
    selects.extend((info.counts.of(State::Active) > 0).then(|| Select::Stalled { queue: queue.clone(), limit }));
    let mut jobs = BTreeMap::new();
    for select in selects {
        jobs.extend(rows.jobs(select, Depth::Outline).await?.into_iter().map(|job| (job.seq, job)));
    }
    let (ticks, _damaged) = schedules::load(rows, &queue, Records::Due { limit }).await?;
    let of_jobs = jobs.values().filter(|job| job.is_overdue(now)).map(|job| (&job.name, &job.opts));
    let all = of_jobs.chain(ticks.iter().map(|tick| (&tick.template().name, &tick.template().opts)));
    let mut all = Vec::from_iter(all.map(|(name, opts)| Overdue {
        name: name.clone(),
        group: opts.group.as_ref().map(|group| group.id.0.clone()),
    }));
    let paused = paused_among(rows, &queue, &Vec::from_iter(all.iter().filter_map(|it| it.group.clone()))).await?;
    all.retain(|Overdue { name, group }| {
        info.paused_names.iter().all(|paused| name != paused)
            && group.as_ref().is_none_or(|group| !paused.contains(group))
    });
    Ok(all)
}

/// Counts the waiting and overdue jobs that pauses and limits would let a new worker start. The new worker is assumed
/// to have the same limits as `like`, which is one of the queue's current workers.
pub(super) async fn count_runnable(rows: &dyn Rows, info: &QueueInfo, like: Option<&WorkerReport>) -> Result<u64> {
    if info.paused {
        return Ok(0);
    }
    let (queue, waiting, overdue) =
        (Text::from(&info.name), info.counts.of(State::Waiting), find_overdue(rows, info).await?);
    if waiting == 0 && overdue.is_empty() {
        return Ok(0);
    }
    let settings =
        rows.queue_statuses(std::slice::from_ref(&queue)).await?.pop().map(|it| it.settings).unwrap_or_default();
    let policy = like.map(|worker| worker.limits).unwrap_or_default().policy(&settings);
    let (grouped, parked) =
        (rows.count_lane(&queue, Lane::Grouped).await?, rows.count_lane(&queue, Lane::Parked).await?);
    let held_back = if grouped > 0 { held_back_in_groups(rows, &queue, &policy).await?.min(grouped) } else { 0 };
    let overdue = overdue.len() as u64 - throttled_among(rows, &queue, &policy, &overdue).await?;
    let wanted = (waiting.saturating_sub(parked + held_back) + overdue) as usize;

    let mut allowance = allowance_for(rows, &queue, policy.limiters.of("").map(|(name, _)| name).collect()).await?;
    let stalled = match policy.max_active {
        Some(_) => {
            rows.jobs(Select::Stalled { queue: queue.clone(), limit: MOST_OVERDUE }, Depth::Outline).await?.len()
        }
        None => 0,
    };
    let active = info.counts.of(State::Active).saturating_sub(stalled as u64);
    let room = policy.max_active.map_or(wanted, |most| allowance.under_concurrency_limit(active, most, wanted));
    Ok(policy
        .limiters
        .of("")
        .fold(room, |room, (name, limiter)| allowance.under_rate_limit(&name, limiter, room, rows.now())) as u64)
}

async fn allowance_for(rows: &dyn Rows, queue: &Text, windows: Vec<Text>) -> Result<Allowance> {
    let mut allowance = Allowance::new(true);
    for record in rows.records(queue, RecordKind::Window, Records::Keys(windows)).await? {
        allowance.take_window(record.key, record.value);
    }
    Ok(allowance)
}

/// Counts the waiting jobs that cannot start now because of their group's limits, order or pause.
async fn held_back_in_groups(rows: &dyn Rows, queue: &Text, policy: &Policy) -> Result<u64> {
    let (limits, mut after, mut held_back) = (policy.group.unwrap_or_default(), Text::default(), 0);
    for _ in 0..MOST_PAGES {
        let groups = rows.groups(queue, Lane::Grouped, &after, GROUPS_PER_PAGE).await?;
        let rooms = room_in_groups(rows, queue, &groups, limits, true).await?;
        let limited = Vec::from_iter(rooms.keys().cloned());
        let waiting = rows.count_in_groups(queue, State::Waiting, &limited).await?;
        held_back += limited.iter().zip(waiting).map(|(group, jobs)| jobs.saturating_sub(rooms[group])).sum::<u64>();
        match groups.last().filter(|_| groups.len() == GROUPS_PER_PAGE) {
            Some(last) => after = last.clone(),
            None => break,
        }
    }
    Ok(held_back)
}

/// How many of the overdue jobs a group's rate limit would hold back once they were waiting. A group's concurrency and
/// order do not count here, because the overdue job may itself be what fills the group.
async fn throttled_among(rows: &dyn Rows, queue: &Text, policy: &Policy, overdue: &[Overdue]) -> Result<u64> {
    let mut by_group = BTreeMap::<Text, u64>::new();
    overdue.iter().filter_map(|it| it.group.clone()).for_each(|group| *by_group.entry(group).or_default() += 1);
    let Some(limits) = policy.group.filter(|_| !by_group.is_empty()) else { return Ok(0) };
    let rooms = room_in_groups(rows, queue, &Vec::from_iter(by_group.keys().cloned()), limits, false).await?;
    let limited = Vec::from_iter(rooms.keys().cloned());
    let waiting = rows.count_in_groups(queue, State::Waiting, &limited).await?;
    let beyond = |(group, waiting): (&Text, u64)| by_group[group].saturating_sub(rooms[group].saturating_sub(waiting));
    Ok(limited.iter().zip(waiting).map(beyond).sum())
}

/// Returns how many jobs each group may start now. Groups with no limit are left out. Without `counts_active`,
/// a group's concurrency and order are no limit.
async fn room_in_groups(
    rows: &dyn Rows,
    queue: &Text,
    groups: &[Text],
    limits: GroupPolicy,
    counts_active: bool,
) -> Result<HashMap<Text, u64>> {
    let only_if = |is_needed: bool| if is_needed { groups } else { &[] };
    let mut allowance = Allowance::new(true);
    allowance.take_exceptions(read_exceptions(rows, queue, groups, limits).await?);
    let (paused, active, windows, heads) = try_join4(
        paused_among(rows, queue, groups),
        rows.count_in_groups(
            queue,
            State::Active,
            only_if(counts_active && allowance.limits_concurrency(groups, limits)),
        ),
        rows.records(queue, RecordKind::Window, Records::Keys(allowance.windows_of(groups, limits))),
        read_heads(
            rows,
            queue,
            only_if(counts_active && limits.order.is_some()).into(),
            limits.order.unwrap_or(GroupOrder::Loose),
        ),
    )
    .await?;
    windows.into_iter().for_each(|window| allowance.take_window(window.key, window.value));
    let room_of = |(nth, group): (usize, &Text)| {
        let is_held = paused.contains(group) || heads.get(group).is_some_and(|turn| turn.next.state != State::Waiting);
        let wanted = if is_held { 0 } else { usize::MAX };
        let room = allowance.in_group(group, limits, active.get(nth).copied(), wanted, rows.now());
        (room < usize::MAX).then(|| (group.clone(), room as u64))
    };
    Ok(groups.iter().enumerate().filter_map(room_of).collect())
}
