//! Dispatches the asynchronous calls that JavaScript makes on a store. Each is either an operation of `src/api` or one
//! of the Node-only calls in `requests.rs`.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::adds::{ToAdd, read_batch};
use super::admin;
use super::bridge::Shared;
use super::operations::OperationCall;
use super::output::OpenReader;
use super::reply::{Reply, pair, reply, reply_with};
use super::requests::{Call, read_call};
use super::store_options::Backend;
use super::wire::{self, Handle};
use crate::engine::{Engine, Prepared};
use crate::http::{self, Handler, Server};
use crate::job::Json;
use crate::job::steps::Delivery;
use crate::store::postgres::{CallerStatement, Names, read_inserted};
use crate::worker::DEFAULT_CLOSE_TIMEOUT;
use crate::{Error, Result, api, input};

const CALLS_GRACE: std::time::Duration = std::time::Duration::from_secs(5);

#[derive(Clone)]
pub struct NativeStore {
    pub engine: Arc<Engine>,
    pub backend: Backend,
    pub shared: Arc<Shared>,
    /// The calls in flight, which a disconnect waits for.
    pub calls: TaskTracker,
    pub disconnecting: CancellationToken,
}

/// A call that JavaScript can abandon by its handle, until this value is dropped.
pub struct Wait<'a> {
    shared: &'a Shared,
    handle: Handle,
    pub abandoned: CancellationToken,
}

impl Drop for Wait<'_> {
    fn drop(&mut self) {
        self.shared.open.lock().waits.remove(&self.handle);
    }
}

impl NativeStore {
    pub fn begin_wait(&self, handle: Handle) -> Wait<'_> {
        let abandoned = self.disconnecting.child_token();
        self.shared.open.lock().waits.insert(handle, abandoned.clone());
        Wait { shared: &self.shared, handle, abandoned }
    }

    pub async fn call(self, name: String, args: String, mut payload: Option<String>) -> Result<Reply> {
        let mut fields = input::from_json(&args)?;
        if let Some(operation) =
            api::find(&name, OperationCall { store: &self, fields: &mut fields, content: &mut payload })
        {
            return self.calls.track_future(operation).await;
        }
        let (engine, text) = (&self.engine, payload.as_deref().unwrap_or_default());
        let call = read_call(&name, fields)?;
        let _in_flight = (!matches!(
            call,
            Call::Disconnect {} | Call::NextEvents { .. } | Call::NextOutput { .. } | Call::NextBody { .. }
        ))
        .then(|| self.calls.token());
        Ok(match call {
            Call::Connect {} => reply(engine.connect().await?),
            Call::Disconnect {} => {
                self.disconnecting.cancel();
                self.calls.close();
                let _ = tokio::time::timeout(CALLS_GRACE, self.calls.wait()).await;
                engine.close().await;
                reply(())
            }
            Call::Add {} => {
                let added = match read_batch(text)? {
                    ToAdd::Jobs(jobs) => engine.add(jobs).await?,
                    ToAdd::Flow(nodes) => engine.add_flow(nodes).await?,
                };
                reply_with(added, |out, added| wire::all_added(out, &added.rows))
            }
            Call::PrepareInsert { handle, xid } => self.prepare_insert(handle, read_batch(text)?, &xid).await?,
            Call::FinishInsert { handle } => self.finish_insert(handle, payload.as_deref()).await?,
            Call::PrepareTransaction {} => reply(self.postgres_names().map(|_| CallerStatement::transaction_id())?),
            Call::PrepareSend { job, name, id, xid } => {
                let (target, max_bytes) = (job.into(), engine.max_payload_bytes());
                let delivery = Delivery::message(name, Json::trusted(text), id, max_bytes)?;
                let (mail, signals) = engine.prepare_mail(&target, &delivery)?;
                reply(CallerStatement::send(self.postgres_names()?, &target, &delivery, &mail, &signals, &xid))
            }
            Call::FinishSend { job } => reply(CallerStatement::check_sent(&job.into(), text)?),
            Call::PrepareOnce { job, name, xid } => {
                input::check_name("marker name", &name)?;
                let job = engine.expect_markers(job.into()).await?;
                reply(CallerStatement::mark(self.postgres_names()?, job, &name, &xid))
            }
            Call::CheckReplay { handle, job } => {
                let (job, replay) = engine.check_replay(&job.into()).await?;
                self.shared.open.lock().checks.insert(handle, (engine.clone(), replay));
                reply_with(job, |out, job| wire::row(out, job))
            }
            Call::OpenOutput { handle, job, after, is_for_browser } => {
                let reader = engine.read_output(job.into(), after.as_deref()).await?;
                let has_had_all = reader.has_had_all;
                self.shared.open.lock().readers.insert(handle, OpenReader::new(reader, is_for_browser));
                reply(has_had_all)
            }
            Call::NextOutput { handle } => {
                let Some(reader) = self.shared.open.lock().readers.get(&handle).cloned() else { return Ok(reply(())) };
                reader.next().await?
            }
            Call::CloseWorker { handle, timeout, is_forced } => {
                let worker = self.shared.worker(handle);
                match &worker {
                    Some(worker) if is_forced => worker.close_by_force().await,
                    Some(worker) => worker.close(timeout.map_or(DEFAULT_CLOSE_TIMEOUT, |timeout| timeout.0)).await,
                    None => {}
                }
                self.shared.open.lock().workers.remove(&handle);
                reply(worker.map(|worker| worker.tally()))
            }
            Call::AwaitRest { handle } => {
                if let Some(worker) = self.shared.worker(handle) {
                    worker.until_at_rest().await;
                }
                reply(())
            }
            Call::AwaitIdle { handle, timeout } => {
                if let Some(worker) = self.shared.worker(handle) {
                    worker.until_idle(timeout.map(|timeout| timeout.0)).await;
                }
                reply(())
            }
            Call::NextEvents { handle } => {
                let Some(watch) = self.shared.open.lock().watches.get(&handle).cloned() else { return Ok(reply(())) };
                reply(watch.next().await)
            }
            Call::ServeAdmin { handle, options } => {
                let server = Server::start(engine.clone(), options, input::from_json(text)?).await?;
                let url = format!("http://{}", server.address);
                self.shared.open.lock().servers.insert(handle, server);
                reply(url)
            }
            Call::OpenAdminHandler { handle, options } => {
                let handler = Handler::new(engine.clone(), &options, input::from_json(text)?)?;
                self.shared.open.lock().handlers.insert(handle, handler);
                reply(http::most_body_bytes(engine))
            }
            Call::AnswerAdmin { handle, stream, request } => {
                let wait = self.begin_wait(stream);
                let answering = admin::answer(
                    self.shared.open.lock().handlers.get(&handle).ok_or(Error::Closed)?,
                    request,
                    text.into(),
                    wait.abandoned.clone(),
                );
                let (head, body) = answering.await?;
                self.shared.open.lock().bodies.extend(body.map(|body| (stream, body)));
                reply(head)
            }
            Call::NextBody { stream } => {
                let Some(body) = self.shared.open.lock().bodies.get(&stream).cloned() else { return Ok(reply(())) };
                reply(body.next().await?)
            }
            Call::CloseAdmin { handle } => {
                let _handler = self.shared.open.lock().handlers.remove(&handle);
                let Some(server) = self.shared.open.lock().servers.remove(&handle) else { return Ok(reply(())) };
                server.close().await;
                reply(())
            }
        })
    }

    fn postgres_names(&self) -> Result<&Names> {
        match &self.backend {
            Backend::Postgres(store) => Ok(store.names()),
            _ => Err(Error::Type("Invalid tx: only PgStore can write in a caller's PostgreSQL transaction".into())),
        }
    }

    async fn prepare_insert(&self, handle: Handle, mut to_add: ToAdd, xid: &str) -> Result<Reply> {
        let names = self.postgres_names()?;
        if self.engine.has_plain_hashes() {
            let jobs = match &mut to_add {
                ToAdd::Jobs(jobs) => jobs.iter_mut().collect(),
                ToAdd::Flow(nodes) => nodes.iter_mut().map(|node| &mut node.job).collect(),
            };
            self.engine.use_earlier_keys(jobs).await?;
        }
        let prepared = match to_add {
            ToAdd::Jobs(jobs) => self.engine.prepare(jobs)?,
            ToAdd::Flow(nodes) => self.engine.prepare_flow(nodes)?,
        };
        self.engine.prepare_caller_insert(&prepared).await?;
        let statement =
            CallerStatement::insert(names, &self.engine.encrypt_for_caller(&prepared.jobs), prepared.on_duplicate, xid);
        self.shared.open.lock().inserts.insert(handle, prepared);
        Ok(reply(statement))
    }

    /// Replies with `[jobs, statement]`. JavaScript runs the statement in the caller's transaction, so that workers are
    /// signalled about the jobs when that transaction commits.
    async fn finish_insert(&self, handle: Handle, result: Option<&str>) -> Result<Reply> {
        let prepared = self.shared.open.lock().inserts.remove(&handle);
        let Some((prepared, result)) = prepared.zip(result) else { return Ok(reply(())) };
        let (roots, Prepared { jobs, on_duplicate }) = (prepared.roots(), prepared);
        let mut rows = read_inserted(jobs, result)?;
        self.engine.decrypt_for_caller(&mut rows);
        self.engine.attach_to_existing(&mut rows).await?;
        let signal = CallerStatement::signal(
            self.postgres_names()?,
            &self.engine.deferred_signals(&rows, on_duplicate, &roots)?,
        );
        Ok(pair(reply_with(rows, |out, rows| wire::all_added(out, rows)), reply(signal)))
    }
}
