//! `concatenate`, which links the sources' chunks into the destination.

use std::sync::Arc;

use ytferry_model::map;
use ytferry_model::schema::{Column, Schema};
use ytferry_model::ypath::RichPath;
use ytferry_model::yson::Node;

use super::{Call, nothing};
use crate::chunks::Chunk;
use crate::compatibility::{check_rows_fit, incompatible};
use crate::error::{Result, bail};
use crate::fields::Fields;
use crate::master::{Data, Master, NodeType, Permission};
use crate::rows::{KeyOrder, sort_columns};
use crate::upload::{self, Upload};

pub(super) fn concatenate(master: &mut Master, call: &Call) -> Result<Node> {
    if call.parameters.flag("retry")? {
        bail!("\"concatenate\" command is not retriable");
    }
    call.parameters.refuse(&["uniqualize_chunks"])?;
    let given: RichPath = call.parameters.required("destination_path")?;
    let destination = RichPath { path: given.path, attributes: map! { "append" => given.attributes.flag("append")? } };
    master.atomically(call.actor(master)?, |master, actor| {
        let id = upload::open(master, actor, &destination, Permission::Write)?.0;
        let kind = master.node(id).kind;
        let mut sources = Vec::new();
        for path in call.parameters.required::<Vec<RichPath>>("source_paths")? {
            let (id, source) = upload::open_as(master, actor, &path, kind, Permission::FullRead)?;
            if source.tablets.is_some() {
                bail!("Cannot concatenate the dynamic table {}", path.path);
            }
            call.touch(master, id)?;
            sources.push(source);
        }
        let mut upload = Upload::begin(master, actor, &destination, kind, false)?;
        let mut chunks: Vec<_> = sources.iter().flat_map(|source| source.chunks.iter().cloned()).collect();
        if upload.data.strong {
            sources
                .iter()
                .try_for_each(|source| check_rows_fit(&source.schema, &upload.data.schema))
                .map_err(incompatible)?;
            sort_chunks(&mut chunks, &upload)?;
        } else if let Some(schema) = common_schema(&sources).filter(|_| kind == NodeType::Table && !upload.append) {
            (upload.data.schema, upload.data.strong) = (schema.into(), true);
        }
        upload.commit(master, chunks)
    })?;
    Ok(nothing())
}

/// What a weak destination takes from strong sources that agree: their columns' names and types, in name order.
fn common_schema(sources: &[Data]) -> Option<Schema> {
    let bare = |source: &Data| {
        let mut columns: Vec<_> =
            source.schema.columns.iter().map(|it| Column::new(it.name.clone(), it.ty.clone())).collect();
        columns.sort_by(|a, b| a.name.cmp(&b.name));
        source.strong.then_some(Schema { columns, strict: source.schema.strict, unique_keys: false })
    };
    sources.iter().map(bare).reduce(|a, b| a.filter(|a| Some(a) == b.as_ref()))?
}

/// Orders chunks for a sorted destination, whatever the order of the sources.
fn sort_chunks(chunks: &mut [Arc<Chunk>], upload: &Upload) -> Result<()> {
    let schema = &upload.data.schema;
    if !schema.is_sorted() {
        return Ok(());
    }
    let (order, columns) = (KeyOrder::of(schema), sort_columns(schema));
    for Chunk { id, meta, .. } in chunks.iter().map(Arc::as_ref) {
        if !meta.sort_columns.starts_with(&columns) {
            bail!(SCHEMA_VIOLATION, "Chunk {id} has fewer or other key columns than the output table");
        }
        if schema.unique_keys && !(meta.unique_keys && meta.sort_columns == columns) {
            bail!(SCHEMA_VIOLATION, "Output table schema forces keys to be unique while chunk {id} schema does not");
        }
    }
    chunks.sort_by(|a, b| {
        order
            .compare(&a.meta.first_key, &b.meta.first_key)
            .then_with(|| order.compare(&a.meta.last_key, &b.meta.last_key))
    });
    let all: Vec<_> = upload.data.chunks.last().into_iter().chain(&*chunks).collect();
    all.windows(2).try_for_each(|pair| order.check_succession(&pair[0].meta.last_key, &pair[1].meta.first_key))
}
