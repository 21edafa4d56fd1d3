//! `read_table`, `write_table` and `alter_table`.

use ytferry_model::map;
use ytferry_model::schema::Schema;
use ytferry_model::ypath::RichPath;
use ytferry_model::yson::Node;

use super::{Call, Download, nothing};
use crate::compatibility::{check_relaxation, incompatible};
use crate::error::{Error, Result, bail};
use crate::fields::{Fields, count};
use crate::formats::{Format, RowSender, receive_rows};
use crate::master::{Content, Data, Master, NodeType, Permission, parse_schema};
use crate::proxy::{Input, Output};
use crate::rows::{TableWriter, row_ranges, slices};
use crate::tablets::{self, TabletState, Tablets};
use crate::upload::{self, Upload};

pub(super) fn read(call: &Call) -> Result<Download> {
    let path: RichPath = call.parameters.required("path")?;
    path.attributes.refuse(&["rename_columns", "input_query"])?;
    call.parameters.section("table_reader")?.refuse(&["sampling_rate"])?;
    let table = call.cluster.with_master(|master| {
        let (id, table) = upload::open_as(master, call.actor(master)?, &path, NodeType::Table, Permission::Read)?;
        call.touch(master, id).map(|()| table)
    })?;
    let (format, columns) = (Format::new(&call.parameters.required("output_format")?)?, path.columns()?);
    let controls = call.parameters.optional("control_attributes")?.unwrap_or_default();
    if let Some(view) = table.view(&path)? {
        let spans = view.spans(&path)?;
        let send = move |output: &mut Output| {
            let mut sender = RowSender::new(&format, &view.schema, columns, controls)?;
            spans.iter().try_for_each(|span| view.scan(span, |row| sender.row(row, output)))?;
            sender.finish(output)
        };
        let rows = count(table.flushed_total(|meta| meta.rows));
        let parameters = map! { "approximate_row_count" => rows, "omitted_inaccessible_columns" => Vec::new() };
        return Ok(Download { parameters, send: Box::new(send) });
    }
    path.attributes.refuse(&["timestamp"])?;
    let ranges: Vec<_> = (0..).zip(row_ranges(&path, &table)?).filter(|(_, rows)| !rows.is_empty()).collect();

    let mut parameters = map! {
        "approximate_row_count" => count(ranges.iter().map(|(_, rows)| rows.end - rows.start).sum::<u64>()),
        "omitted_inaccessible_columns" => Vec::new(),
    };
    parameters.extend(ranges.first().map(|(_, rows)| ("start_row_index", count(rows.start))));
    let sent_ranges = if call.parameters.flag("start_row_index_only")? { 0 } else { ranges.len() };
    let send = move |output: &mut Output| {
        let mut sender = RowSender::new(&format, &table.schema, columns, controls)?;
        for (index, rows) in ranges.into_iter().take(sent_ranges) {
            sender.begin_range(index, rows.start, output)?;
            slices(&table.chunks, rows, |meta| meta.rows)
                .try_for_each(|(chunk, rows)| sender.rows(chunk, rows, output))?;
        }
        sender.finish(output)
    };
    Ok(Download { parameters, send: Box::new(send) })
}

pub(super) fn write(call: &Call, input: Input) -> Result<Node> {
    let path: RichPath = call.parameters.required("path")?;
    path.attributes.refuse(&["chunk_sort_columns", "chunk_unique_keys", "chunk_key_column_count"])?;
    let format = Format::new(&call.parameters.required("input_format")?)?;
    let config = call.parameters.section("table_writer")?;
    let begin = |master: &mut Master| Upload::begin(master, call.actor(master)?, &path, NodeType::Table, false);
    call.cluster.with_master(begin)?.run(call.cluster, |upload| {
        let config = upload.writer_config(config);
        let writer = TableWriter::new(&call.cluster.chunks, &upload.data.schema, upload.last_key(), &config)?;
        receive_rows(&format, input, writer)
    })?;
    Ok(nothing())
}

pub(super) fn alter(master: &mut Master, call: &Call) -> Result<Node> {
    call.parameters.refuse(&["schema_id", "schema_modification", "upstream_replica_id"])?;
    let actor = call.actor(master)?;
    let dynamic = call.parameters.node("dynamic").map(|_| call.parameters.flag("dynamic")).transpose()?;
    if dynamic.is_some() && actor.transaction.is_some() {
        bail!("Operation cannot be performed in transaction: changing \"dynamic\"");
    }
    master.atomically(actor, |master, actor| {
        let (id, mut table) =
            upload::open_as(master, actor, &call.path("path")?.into(), NodeType::Table, Permission::Write)?;
        if let Some(tablets) = &table.tablets {
            tablets.expect_state(&[TabletState::Unmounted], "alter the table")?;
        }
        if let Some(schema) = call.parameters.node("schema").map(parse_schema).transpose()? {
            change_schema(&mut table, schema)?;
        }
        match (dynamic, &table.tablets) {
            (Some(true), None) => table.tablets = Some(Tablets::new()),
            (Some(false), Some(_)) if table.schema.is_sorted() => {
                bail!("Cannot switch mode from dynamic to static: table is sorted")
            }
            (Some(false), Some(tablets)) if !tablets.is_one_whole_queue() => {
                return Err(Error::unsupported("making a trimmed table, or one of several tablets, static"));
            }
            (Some(false), _) => table.tablets = None,
            _ => {}
        }
        if table.tablets.is_some() {
            tablets::schema::check(&table.schema)?;
        }
        master.set_content(id, actor.transaction, Content::Data(table))
    })?;
    Ok(nothing())
}

fn change_schema(table: &mut Data, mut schema: Schema) -> Result<()> {
    if table.tablets.is_some() {
        schema.unique_keys = schema.is_sorted();
        tablets::schema::check_change(&table.schema, &schema).map_err(incompatible)?;
    } else if !table.chunks.is_empty() {
        check_relaxation(&table.schema, &schema).map_err(incompatible)?;
    }
    (table.schema, table.strong) = (schema.into(), true);
    Ok(())
}
