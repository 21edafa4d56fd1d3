//! Where bad rows go when they are not to stop the run.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use async_trait::async_trait;
use ytferry_model::batch::Batch;
use ytferry_model::map;
use ytferry_model::schema::{Column, Primitive, Schema, Type};
use ytferry_model::yson::Node;

use super::BadRow;
use crate::remote::{Kit, Recipe};
use crate::{Error, Result};

/// One of the report's `counts`.
pub(super) const REJECTED_ROWS: &str = "rejected_rows";

#[async_trait]
pub trait RejectLog: Send + Sync {
    /// Adds rows of [`Rejects::schema`]. They are durable when it returns. Calls may run at the same time.
    async fn append(&self, records: Vec<Node>) -> Result<()>;

    /// How a job can append to it.
    fn recipe(&self, _kit: &Kit) -> Result<Recipe> {
        Err(crate::remote::out_of_reach("a local file for rejected rows").with_hint("name a table in `reject_to`"))
    }
}

/// One operation's allowance of bad rows.
pub struct Rejects {
    pub(super) log: Box<dyn RejectLog>,
    limit: u64,
    count: AtomicU64,
}

impl Rejects {
    pub fn new(log: Box<dyn RejectLog>, limit: u64) -> Self {
        Self { log, limit, count: 0.into() }
    }

    pub fn schema() -> Schema {
        let optional = |name: &str, ty| Column::new(name, Type::optional(ty));
        Schema::strict(vec![
            Column::new("source", Primitive::Utf8),
            optional("row_index", Primitive::Uint64),
            Column::new("plugin", Primitive::Utf8),
            Column::new("error", Primitive::Utf8),
            optional("row", Primitive::Yson),
            optional("raw", Primitive::String),
        ])
    }

    /// The log's recipe and the limit, which the kit applies to all jobs together.
    pub fn pack(&self, kit: &Kit) -> Result<(Recipe, u64)> {
        kit.allow(REJECTED_ROWS, self.limit, self.overflow(Error::failed("see the table in `reject_to`")));
        Ok((self.log.recipe(kit)?, self.limit))
    }

    /// Whether `more` bad rows are still within the allowance.
    pub(super) fn has_room_for(&self, more: usize) -> bool {
        self.count.load(Relaxed) + more as u64 <= self.limit
    }

    pub(super) fn admit(&self) -> bool {
        self.count.fetch_add(1, Relaxed) < self.limit
    }

    pub(super) fn overflow(&self, last: Error) -> Error {
        let error = last.context(format!("more than `max_rejected` = {} rows are bad; the last one", self.limit));
        error.with_fault(crate::Fault::Final)
    }
}

/// What a bad row held in the source.
pub(super) enum Content<'a> {
    Row {
        schema: &'a Schema,
        batch: &'a Batch,
        row: usize,
    },
    /// A record that could not be decoded.
    Raw(Vec<u8>),
}

pub(super) fn record(source: &str, row_index: Option<u64>, bad: &BadRow, content: Content<'_>) -> Result<Node> {
    let (row, raw) = match content {
        Content::Row { schema, batch, row } => (batch.named_row(schema, row)?.into(), Node::ENTITY),
        Content::Raw(raw) => (Node::ENTITY, Node::bytes(raw)),
    };
    let (plugin, error) = (&*bad.culprit.name, bad.fault.to_string());
    let record = map! { "source" => source, "row_index" => row_index, "plugin" => plugin, "error" => error, "row" => row, "raw" => raw };
    Ok(record.into())
}
