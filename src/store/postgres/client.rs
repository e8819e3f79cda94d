//! A connection's client, which names its busiest statements unless a pooler is in the way.
//!
//! A named statement is parsed and planned once, but lives in one server process. A pooler may give the
//! next call to another process, where that name is unknown or stands for something else.

use std::collections::HashMap;
use std::ops::Deref;

use futures::future::join;
use parking_lot::Mutex;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{NoTls, Row, Statement};

use crate::Result;

pub struct Client {
    driver: tokio_postgres::Client,
    /// By their text. `None` while a pooler may be in the way.
    named: Option<Mutex<HashMap<String, Statement>>>,
}

impl Deref for Client {
    type Target = tokio_postgres::Client;

    fn deref(&self) -> &Self::Target {
        &self.driver
    }
}

impl Client {
    pub fn new(driver: tokio_postgres::Client) -> Self {
        Self { driver, named: None }
    }

    /// At login a server tells the id of its process. A pooler makes one up, since it has yet to choose a process.
    pub async fn name_statements_if_served_by(&mut self, process: i32) {
        self.named = (self.process_told_at_login().await == Some(process)).then(Mutex::default);
    }

    /// The driver shows it only in a request to cancel, which here is written to memory and never sent.
    /// It writes none where TLS is required.
    async fn process_told_at_login(&self) -> Option<i32> {
        let mut request = Vec::new();
        let stream = tokio::io::join(tokio::io::empty(), &mut request);
        self.driver.cancel_token().cancel_query_raw(stream, NoTls).await.ok()?;
        // It follows the request's length and code.
        Some(i32::from_be_bytes(*request.get(8..)?.first_chunk()?))
    }

    /// For the few statements that every job needs. It is sent when first polled, so it keeps its place in a pipeline.
    pub async fn query_often(&self, sql: String, params: &[(&(dyn ToSql + Sync), Type)]) -> Result<Vec<Row>> {
        let Some(named) = &self.named else { return Ok(self.driver.query_typed(&sql, params).await?) };
        let known = named.lock().get(&sql).cloned();
        if let Some(statement) = known {
            let values = Vec::from_iter(params.iter().map(|(value, _)| *value));
            return Ok(self.driver.query(&statement, &values).await?);
        }
        // It is named first, so that a failure there, which undoes a transaction, fails the query too.
        let types = Vec::from_iter(params.iter().map(|(_, kind)| kind.clone()));
        let (statement, rows) =
            join(self.driver.prepare_typed(&sql, &types), self.driver.query_typed(&sql, params)).await;
        match statement {
            Ok(statement) => drop(named.lock().insert(sql, statement)),
            Err(cause) if rows.is_err() => return Err(cause.into()),
            Err(_) => {}
        }
        Ok(rows?)
    }
}
