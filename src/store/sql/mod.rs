//! What SQLite and PostgreSQL share: the columns of a row, and the text of every query.

pub mod row;
mod rows;

use async_trait::async_trait;

pub use rows::SqlRows;

use self::row::Cells;
use crate::Result;
use crate::clock::Ms;
use crate::job::Text;

#[derive(Clone, Debug)]
pub enum Param {
    Int(i64),
    Text(Text),
}

/// SQL whose parameters are `?1`, `?2` and so on.
pub struct Query {
    pub sql: String,
    pub params: Vec<Param>,
    /// Runs the SQL once for each of these, in order, with `:key` standing for it. That is one
    /// index probe per key, whatever a planner's statistics say.
    pub keys: Option<Vec<Param>>,
}

pub type RowReader<'a> = &'a mut (dyn FnMut(&dyn Cells) -> Result<()> + Send);

/// An open transaction.
#[async_trait]
pub trait Session: Send {
    /// Whether `INDEXED BY` is understood.
    const NAMES_INDEXES: bool;

    fn locks_rows(&self) -> bool;

    fn now(&self) -> Ms;

    async fn lock(&mut self, names: Vec<String>) -> Result<()>;

    async fn fetch(&mut self, query: Query, each: RowReader<'_>) -> Result<()>;
}
