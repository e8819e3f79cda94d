//! Queues as a whole: which there are, what is in them, and whether they are paused.

use serde::Serialize;

use super::{Engine, FlowLocks};
use crate::Result;
use crate::events::{Signal, Totals};
use crate::input::check_name;
use crate::job::{Json, State, Text};
use crate::store::{Record, RecordKind, Records, Rows};

/// Jobs per state, in the order of [`State::ALL`].
#[derive(Clone, Debug, PartialEq)]
pub struct Counts(pub Vec<u64>);

impl Serialize for Counts {
    fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_map(State::ALL.iter().zip(&self.0))
    }
}

#[derive(Serialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct QueueInfo {
    pub name: String,
    pub paused: bool,
    pub paused_names: Vec<String>,
    #[schema(value_type = std::collections::BTreeMap<State, u64>)]
    pub counts: Counts,
    /// The jobs that have ended, on any node, since this one started.
    pub totals: Totals,
}

impl Engine {
    pub async fn queue_names(&self) -> Result<Vec<Text>> {
        self.read(|rows| rows.queues()).await
    }

    pub async fn count(&self, queue: Text, state: State) -> Result<u64> {
        check_name("queue name", &queue)?;
        Ok(self.read(move |rows| Box::pin(async move { rows.count(&queue, &[state]).await })).await?.iter().sum())
    }

    pub async fn queue_info(&self, queue: Text) -> Result<QueueInfo> {
        check_name("queue name", &queue)?;
        let totals = self.metrics.totals(&queue);
        self.read(move |rows| {
            Box::pin(async move {
                let (counts, pauses) = (Counts(rows.count(&queue, &State::ALL).await?), rows.pauses(&queue).await?);
                let (whole, paused_names): (Vec<_>, _) =
                    pauses.iter().map(ToString::to_string).partition(String::is_empty);
                Ok(QueueInfo { name: queue.to_string(), paused: !whole.is_empty(), paused_names, counts, totals })
            })
        })
        .await
    }

    /// Also brings the `conveyor_jobs` metric up to date.
    pub async fn queue_infos(&self) -> Result<Vec<QueueInfo>> {
        let mut infos = Vec::new();
        for queue in self.queue_names().await? {
            infos.push(self.queue_info(queue).await?);
        }
        self.metrics.set_jobs(infos.iter().map(|info| (info.name.as_str(), &info.counts.0[..])));
        Ok(infos)
    }

    /// The paused job names. An empty one stands for the whole queue.
    pub async fn pauses(&self, queue: Text) -> Result<Vec<Text>> {
        self.read(move |rows| Box::pin(async move { rows.pauses(&queue).await })).await
    }

    pub async fn set_paused(&self, queue: Text, job_name: Option<Text>, paused: bool) -> Result<()> {
        check_name("queue name", &queue)?;
        job_name.iter().try_for_each(|name| check_name("job name", name))?;
        self.ensure_connected()?;
        self.store.set_paused(queue.clone(), job_name.unwrap_or_default(), paused).await?;
        self.tell(Signal::Wake(queue));
        Ok(())
    }

    /// Keeps a queue that has a worker in the list of queues, even while it is empty.
    pub async fn register_queue(&self, queue: Text) -> Result<()> {
        self.change(FlowLocks::NONE, move |draft| {
            Box::pin(async move {
                draft.lock("claims", &queue).await?;
                if read_turn(draft.rows, &queue).await?.is_none() {
                    draft.plan.records.push(turn_record(&queue, ""));
                }
                Ok(())
            })
        })
        .await
    }
}

/// The group that was served last, which is what a queue's own record holds.
pub async fn read_turn(rows: &mut dyn Rows, queue: &Text) -> Result<Option<Text>> {
    let record = rows.records(queue, RecordKind::Queue, Records::All).await?.pop();
    Ok(record.and_then(|record| serde_json::from_str(record.value?.as_str()).ok()))
}

pub fn turn_record(queue: &Text, group: &str) -> Record {
    Record {
        queue: queue.clone(),
        kind: RecordKind::Queue,
        key: Text::default(),
        value: Some(Json::of(&group)),
        due_at: None,
    }
}
