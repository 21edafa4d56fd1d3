//! The row commands of dynamic tables.

use std::time::Duration;

use ytferry_model::BString;
use ytferry_model::schema::Schema;
use ytferry_model::ypath::{Path, RichPath};
use ytferry_model::yson::{Map, Node, from_node};

use super::tablets::open;
use super::{Call, Download, nothing};
use crate::error::{Result, bail, error};
use crate::fields::Fields;
use crate::formats::{Controls, Format, RowSender};
use crate::guid::Guid;
use crate::master::{Master, Permission};
use crate::proxy::{Input, Output};
use crate::query::Select;
use crate::tablets::{Atomicity, Batch, Purpose, TabletTransaction, View, Write};

/// The call's transaction, if it names one. Each use renews it.
pub(super) fn transaction<'a>(master: &'a mut Master, call: &Call) -> Result<Option<&'a mut TabletTransaction>> {
    let Some(id) = call.parameters.optional::<Guid>("transaction_id")?.filter(|&id| id != Guid::NULL) else {
        return Ok(None);
    };
    let is_known =
        |it: &&mut TabletTransaction| it.proxy == call.proxy && it.user == call.caller.user && !it.has_expired();
    let found = master.tablet_transactions.get_mut(&id).filter(is_known);
    let transaction = found.ok_or_else(|| error!(NO_SUCH_TRANSACTION, "Sticky transaction {id} is not found"))?;
    transaction.renew();
    Ok(Some(transaction))
}

pub(super) fn new_transaction(call: &Call, timeout: Duration) -> Result<TabletTransaction> {
    let atomicity = call.parameters.optional("atomicity")?.unwrap_or_default();
    if call.parameters.optional::<String>("durability")?.is_some_and(|it| it != "sync") && atomicity == Atomicity::Full
    {
        bail!("Durability of tablet transactions with full atomicity must be \"sync\"");
    }
    Ok(TabletTransaction::new(call.proxy, &call.caller.user, atomicity, timeout))
}

fn table_path(call: &Call) -> Result<Path> {
    let path: RichPath = call.parameters.required("path")?;
    if path.attributes.contains_key("columns") || path.attributes.contains_key("ranges") {
        bail!("Columns and ranges cannot be specified with the path of a row command");
    }
    Ok(path.path)
}

pub(super) fn insert(call: &Call, input: Input) -> Result<Node> {
    let (update, aggregate) = (call.parameters.flag("update")?, call.parameters.flag("aggregate")?);
    modify(call, input, Purpose::Insert { update, aggregate })
}

pub(super) fn delete(call: &Call, input: Input) -> Result<Node> {
    modify(call, input, Purpose::Delete)
}

fn modify(call: &Call, input: Input, purpose: Purpose) -> Result<Node> {
    let format = Format::new(&call.parameters.required("input_format")?)?;
    let (table, schema, tablet_count) = call.cluster.with_master(|master| {
        transaction(master, call)?;
        let (id, data, tablets) = open(master, call, &table_path(call)?, Permission::Write)?;
        tablets.expect_serving(true).map(|()| (id, data.schema, tablets.list.len()))
    })?;
    let runs = Batch::receive(&format, input, &schema, purpose)?.store(&call.cluster.chunks, &schema, tablet_count)?;
    let write = Write { table, schema, runs };
    call.cluster.with_master(|master| match transaction(master, call)? {
        Some(transaction) => {
            transaction.add(write);
            Ok(())
        }
        None => {
            let mut transaction = new_transaction(call, Duration::ZERO)?;
            transaction.add(write);
            transaction.commit(master)
        }
    })?;
    Ok(nothing())
}

fn view(call: &Call, path: &Path) -> Result<View> {
    call.cluster.with_master(|master| {
        let start = transaction(master, call)?.and_then(|transaction| transaction.start);
        let (_, data, tablets) = open(master, call, path, Permission::Read)?;
        View::of_tablets(data.schema, data.chunks, tablets, start.or(call.parameters.optional("timestamp")?))
    })
}

pub(super) fn lookup(call: &Call, input: Input) -> Result<Download> {
    call.parameters.refuse(&["versioned"])?;
    let (view, columns) = (view(call, &table_path(call)?)?, call.parameters.names("column_names")?);
    if let Some(name) = columns.iter().flatten().find(|name| view.schema.column(name).is_none()) {
        bail!("No such column {name:?}");
    }
    let format = Format::new(&call.parameters.required("input_format")?)?;
    let mut rows = view.lookup(&Batch::receive(&format, input, &view.schema, Purpose::Lookup)?.keys())?;
    if !call.parameters.flag("keep_missing_rows")? {
        rows.retain(|row| !row.is_empty());
    }
    answer(call, Schema::clone(&view.schema), columns, rows)
}

pub(super) fn select(call: &Call) -> Result<Download> {
    let placeholders = call.parameters.section("placeholder_values")?;
    let select = Select::parse(&call.parameters.required::<String>("query")?, &placeholders)?;
    let mut limits = call.parameters.clone();
    limits.retain(|_, value| !value.is_entity());
    let (schema, rows) = select.run(&view(call, &select.table)?, &from_node(&limits.into())?)?;
    answer(call, schema, select.columns, rows)
}

/// An empty row stands for a missing one.
fn answer(call: &Call, schema: Schema, columns: Option<Vec<BString>>, rows: Vec<Vec<u8>>) -> Result<Download> {
    let format = Format::new(&call.parameters.required("output_format")?)?;
    let send = move |output: &mut Output| {
        let mut sender = RowSender::new(&format, &schema, columns, Controls::default())?;
        rows.iter().try_for_each(|row| if row.is_empty() { sender.missing_row() } else { sender.row(row, output) })?;
        sender.finish(output)
    };
    Ok(Download { parameters: Map::new(), send: Box::new(send) })
}
