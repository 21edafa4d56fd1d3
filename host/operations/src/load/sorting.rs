//! Stages a table's rows in a workspace and has the cluster sort them. A step that has ended is not repeated.

use std::sync::Arc;

use async_trait::async_trait;
use ytferry_connectors::cypress::{
    Destination, NodeAttributes, NodeInfo, NodeKind, NodeSource, Selection, Snapshot, TableSchema, Target, Workspace,
    empty_source, link_rows, write_node,
};
use ytferry_connectors::dynamic::key_names;
use ytferry_engine::remote::{Kit, Recipe};
use ytferry_engine::{Cuts, Extent, Payload, Result, Source, Unit};
use ytferry_model::schema::Schema;
use ytferry_model::ypath::{Path, Range};
use ytferry_model::yson::Node;
use ytferry_model::{MAX_ROW_BYTES, map};
use ytferry_yt::Placement;

use super::shaped::{POSITION_COLUMN, Shape, Shaped};
use super::task::Situation;
use super::{LoadTable, layout};
use crate::scheduler;
use crate::transforms::Table;

/// One of the report's `counts`: rows that gave way to a later one with the same key.
const SUPERSEDED_ROWS: &str = "superseded_rows";

pub struct Sorter<'a> {
    pub situation: &'a Situation<'a>,
    pub workspace: &'a Workspace,
}

impl Sorter<'_> {
    /// Fills `destination` with the rows, and those of `old`, in the order of the target's schema. If that has
    /// unique keys, the last row of each key stays.
    pub async fn write(&self, destination: Destination, target: Target, old: Option<&NodeInfo>) -> Result<()> {
        let schema = &target.schema.schema;
        let may_repeat_keys = schema.unique_keys && (!self.situation.has_unique_keys || old.is_some());
        if !may_repeat_keys {
            let staged = self.stage(schema, Shape::default()).await?;
            let sorted = self.sort(&staged, old, schema, &target.attributes).await?;
            return link_rows(&sorted, destination, target).await;
        }
        let shape = Shape { adds_position: true, ..Shape::default() };
        let mut order: Vec<_> = schema.key_columns().iter().map(|key| key.name.to_string()).collect();
        order.push(POSITION_COLUMN.to_owned());
        let with_positions = layout::sorted_by(&shape.applied_to(schema.clone()), &order, false)?;
        let staged = self.stage(schema, shape).await?;
        let sorted = self.sort(&staged, old, &with_positions, &NodeAttributes::default()).await?;

        let (client, path) = (destination.client.clone(), destination.path.clone());
        let (source, cuts) = self.last_of_each_key(&sorted, schema).await?;
        let target = Target { fingerprint: format!("{} {cuts}", sorted.id), ..target };
        write_node(&self.situation.run().uncounted(), source, destination, target).await?;
        let superseded = sorted.length()?.saturating_sub(NodeInfo::require(&client, &path).await?.length()?);
        self.situation.loader.job.run.progress.count(SUPERSEDED_ROWS, superseded);
        Ok(())
    }

    /// The source's rows in source order, in a table that has the columns of `schema` and those that `shape` adds.
    pub async fn stage(&self, schema: &Schema, shape: Shape) -> Result<NodeInfo> {
        let (situation, step) = (self.situation, self.workspace.step("rows").await?);
        let (client, path) = (step.client.clone(), step.path.clone());
        if step.existing.is_some() {
            let resumed = situation.table.source.range_count();
            situation.loader.job.run.progress.update(|report| report.resumed_ranges += resumed);
        } else {
            let staged = TableSchema::strong(shape.applied_to(schema.clone().unsorted()));
            let (source, _) = situation.encoded(schema, shape).await?;
            let target = Target::new(NodeKind::Table, staged, situation.mark.fingerprint.clone());
            write_node(&situation.run(), source, step, target).await?;
        }
        let staged = NodeInfo::require(&client, &path).await?;
        if staged.length()? == 0 && situation.needs_rows() { Err(empty_source()) } else { Ok(staged) }
    }

    /// The output is stored as `attributes` say, so that its chunks can be published as they are.
    pub async fn sort(
        &self,
        staged: &NodeInfo,
        old: Option<&NodeInfo>,
        schema: &Schema,
        attributes: &NodeAttributes,
    ) -> Result<NodeInfo> {
        let (loader, step) = (self.situation.loader, self.workspace.step("sorted").await?);
        if let Some(sorted) = step.existing {
            return Ok(sorted);
        }
        let mut inputs = vec![staged.address().to_string()];
        if let Some(old) = old {
            inputs.push(self.copy_like(old, staged).await?.to_string());
        }
        let mut storage = attributes.at_creation();
        storage.retain(|key, _| {
            ["compression_codec", "erasure_codec", "optimize_for", "primary_medium"].iter().any(|name| key == name)
        });
        storage.insert("schema", schema.to_node());
        let mut writer = map! { "max_row_weight" => MAX_ROW_BYTES as i64 };
        let io = map! { "table_writer" => writer.clone() };
        writer.extend(attributes.plain.get("chunk_writer").and_then(Node::as_map).cloned().unwrap_or_default());
        let mut spec = map! {
            "title" => format!("ytferry: load {}", self.situation.destination.path),
            "partition_job_io" => io,
            "sort_job_io" => map! { "table_writer" => writer.clone() },
            "merge_job_io" => map! { "table_writer" => writer },
        };
        spec.extend(loader.spec.operation_spec.clone());
        spec.extend(map! {
            "input_table_paths" => Node::list(inputs),
            "output_table_path" => &step.path,
            "sort_by" => Node::list(schema.key_columns().iter().map(|key| key.name.clone())),
            "schema_inference_mode" => "from_output",
        });

        let progress = &loader.job.run.progress;
        let transaction = step.client.start_transaction("sort staged rows").await?;
        let sorting = async {
            step.waiting_for_locks(|| transaction.create("table", &step.path, storage.clone(), Placement::NEW)).await?;
            scheduler::run(&transaction, "sort", spec, progress, None).await
        };
        transaction.finish(progress.timed("sort", sorting).await).await?;
        NodeInfo::require(&step.client, &step.path).await
    }

    /// A sort wants all its inputs to have its columns. The copy shares the chunks of `old`.
    async fn copy_like(&self, old: &NodeInfo, staged: &NodeInfo) -> Result<Path> {
        let step = self.workspace.step("old").await?;
        let (client, from) = (&step.client, old.address());
        let copy =
            Path::object(&step.waiting_for_locks(|| client.copy(&from, &step.path, Placement::REPLACE, &[])).await?);
        client.alter_table(&copy, map! { "schema" => staged.schema.schema.to_node() }).await.map(|()| copy)
    }

    /// The given columns of some rows of a staged table.
    pub async fn read(&self, snapshot: Snapshot, columns: &Schema, rows: Option<Range>) -> Result<NodeSource> {
        let names = columns.columns.iter().filter(|column| !column.is_computed()).map(|column| column.name.clone());
        let selection = Selection::new(Some(names.collect()), rows.map(|rows| vec![rows]))?;
        let range_bytes = self.situation.loader.range_bytes(snapshot.node.weight());
        NodeSource::open(snapshot, &selection, Some(range_bytes)).await
    }

    pub async fn snapshot(&self, table: &NodeInfo) -> Result<Snapshot> {
        let transaction = self.situation.destination.client.start_transaction("read staged rows").await?;
        Snapshot::take(transaction.into(), &table.address()).await
    }

    /// Rows that have been through the transforms, as a table to load.
    pub fn as_table(&self, source: NodeSource, label: Vec<u8>) -> LoadTable {
        let Situation { table, loader, mark, key, has_unique_keys, .. } = self.situation;
        let (name, schema) = (table.name.clone(), layout::plain(&source.schema.schema));
        let identity = Node::list([mark.fingerprint.as_str().into(), source.cuts.identity()]);
        LoadTable {
            key: key.clone(),
            has_unique_keys: *has_unique_keys,
            identity: Some(identity),
            attributes: table.attributes.clone(),
            is_verbatim: true,
            label: Some(label),
            ..LoadTable::new(name, table.full.clone(), schema, loader.table_yson.clone(), Arc::new(source))
        }
    }

    /// Also gives what tells its ranges from those of another cut.
    async fn last_of_each_key(&self, sorted: &NodeInfo, schema: &Schema) -> Result<(Arc<dyn Source>, Node)> {
        let loader = self.situation.loader;
        let source = self.read(self.snapshot(sorted).await?, schema, None).await?;
        let (rows, format, cuts) = (layout::plain(&source.schema.schema), &loader.table_yson, source.cuts.identity());
        let (table, none) = (
            || Table { relative: "", full: "", schema: &rows, input: format, output: format },
            loader.transforms.none(),
        );
        let plans = [none.plan(table()).await?, none.plan(table()).await?];
        let keeps_last_of = key_names(schema).iter().filter_map(|name| rows.position(name)).collect();
        let shape = Shape { keeps_last_of, ..Shape::default() };
        Ok((Arc::new(Shaped::new(loader, plans, Arc::new(Overlapping(source)), shape)?), cuts))
    }
}

/// A whole table, in ranges that each end with the first row of the next.
struct Overlapping(NodeSource);

impl Overlapping {
    /// A source whose one range is this one.
    fn only(&self, index: u64) -> NodeSource {
        let Extent { bytes, .. } = self.extent(index);
        let mut span = self.0.cuts.span(index);
        span.end += u64::from(index + 1 < self.range_count());
        NodeSource { cuts: Cuts::new(Vec::from([span]), bytes, u64::MAX), ..self.0.clone() }
    }
}

#[async_trait]
impl Source for Overlapping {
    fn name(&self) -> String {
        "the sorted rows".to_owned()
    }

    fn unit(&self) -> Unit {
        Unit::Rows
    }

    fn range_count(&self) -> u64 {
        self.0.range_count()
    }

    fn extent(&self, index: u64) -> Extent {
        self.0.extent(index)
    }

    fn stream_memory(&self) -> u64 {
        self.0.stream_memory()
    }

    async fn recipe(&self, index: u64, kit: &Kit) -> Result<Recipe> {
        self.only(index).recipe(0, kit).await
    }

    async fn read(&self, index: u64) -> Result<Payload> {
        self.only(index).read(0).await
    }
}
