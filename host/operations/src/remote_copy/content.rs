//! Copies the rows of tables, or the bytes of files, into one node.

use std::sync::Arc;

use futures::future::try_join_all;
use ytferry_connectors::cypress::{
    Destination, NodeInfo, NodeKind, NodeSource, STATE_ATTRIBUTE, State, TableSchema, Target, fingerprint, write_node,
};
use ytferry_connectors::dynamic::TabletSettings;
use ytferry_engine::tree::Visited;
use ytferry_engine::{Error, Result, Route, Source, chain};
use ytferry_model::batch::Format;
use ytferry_model::map;
use ytferry_model::schema::Schema;
use ytferry_model::yson::{self, Node};
use ytferry_yt::{Transaction, ZstdSupport};

use super::copier::{Copier, Entry, Outcome};
use crate::PlannedWrite;
use crate::paths::{InputPath, OutputPath, own_name};
use crate::schemas::{Inference, output_schema, travels_by_position};
use crate::transforms::{LoadedFormat, Table, TablePlan};

/// One input under its snapshot, with what will happen to its rows.
struct Input {
    source: NodeSource,
    plan: Option<TablePlan>,
}

impl Input {
    fn node(&self) -> &NodeInfo {
        &self.source.snapshot.node
    }

    /// Of the rows as they reach the destination.
    fn schema(&self) -> TableSchema {
        let read = &self.source.schema;
        self.plan.as_ref().map_or_else(|| read.clone(), |plan| read.changed_to(plan.output_schema().clone()))
    }

    fn identity(&self) -> Node {
        Node::list([self.source.identity(), self.plan.as_ref().map(TablePlan::identity).into()])
    }

    fn into_source(self) -> Arc<dyn Source> {
        match self.plan {
            Some(plan) => plan.wrap(Arc::new(self.source)),
            None => Arc::new(self.source),
        }
    }
}

fn joined(inputs: Vec<Input>) -> Arc<dyn Source> {
    chain(inputs.into_iter().map(Input::into_source).collect())
}

impl Copier {
    pub async fn copy_content(&self, entry: &Entry) -> Outcome {
        let title = format!("read {}", entry.from);
        let (inspect, start) = (self.inspect_output(entry), self.source.start_transaction(&title));
        let (output, reading) = if self.is_tree() {
            let output = inspect.await?;
            if self.is_unchanged(entry, &output).await? {
                return Ok(Visited::Unchanged);
            }
            (output, start.await?)
        } else {
            tokio::try_join!(biased; inspect, start)?
        };
        // The snapshot comes after the look at the output, so the claim notices a run that had a newer one.
        let mut inputs = self.open_inputs(entry, reading).await?;
        let stamp = self.stamp(inputs[0].node(), inputs[0].plan.as_ref())?;
        let tablets = self.tablets(entry, &inputs).await?;
        let inference = if tablets.is_some() { Inference::FromInput } else { self.inference() };
        if tablets.is_none() {
            output.check_kind(&entry.kind)?;
        }
        let target = self.target(entry, &mut inputs, &output, inference).await?;
        if self.job.dry_run {
            let planned = self.plan_content(&inputs, &output, &target).await?;
            self.job.run.check_reach(&*joined(inputs)).await?;
            return Ok(planned);
        }

        if let Some(tablets) = tablets {
            return tablets.write(&self.job.run, joined(inputs), output, target).await.map(|()| Visited::Copied);
        }
        let Some(published) = write_node(&self.job.run, joined(inputs), output, target).await? else {
            self.job.run.progress.note(already_appended(&entry.to));
            return Ok(Visited::Unchanged);
        };
        if self.is_tree() {
            published.stamp(STATE_ATTRIBUTE, |copy| State::copy_of(copy, &stamp)).await?;
        }
        Ok(Visited::Copied)
    }

    /// The copy is dynamic if its one input is, unless the output path appends or has a schema of its own.
    async fn tablets(&self, entry: &Entry, inputs: &[Input]) -> Result<Option<TabletSettings>> {
        match (inputs, &self.spec.output_table_path) {
            ([input], OutputPath { append: false, schema: None, .. }) => {
                let tablets = TabletSettings::of(&input.source.snapshot).await?;
                let tablets = tablets
                    .map(|tablets| tablets.for_copy(input.plan.as_ref().is_some_and(|plan| !plan.steps().is_empty())));
                Ok(self.job.tablets_for(tablets, &input.schema().schema, &entry.to))
            }
            _ => Ok(None),
        }
    }

    /// Needs no snapshot, so that a rerun over a large tree puts no mutations on the source's master.
    async fn is_unchanged(&self, entry: &Entry, output: &Destination) -> Result<bool> {
        let Some(copy) = output.existing.as_ref().filter(|_| self.spec.skips_unchanged()) else {
            return Ok(false);
        };
        let node = NodeInfo::require(&self.source, &entry.from).await?;
        let plan = self.plan_rows(entry, &node, &node.schema.schema, &Format::table_yson()).await?;
        Ok(!node.is_dynamic() && State::is_copy_of(copy, &self.stamp(&node, plan.as_ref())?)?)
    }

    /// Covers all that decides what the copy of a tree's node holds.
    fn stamp(&self, node: &NodeInfo, plan: Option<&TablePlan>) -> Result<String> {
        let spec = &self.spec;
        Ok(fingerprint(map! {
            "node" => node.pick(&["id", "content_revision", "attribute_revision"]),
            "access" => self.access(node),
            "options" => yson::to_node(&(spec.copy_attributes, &spec.attribute_keys, self.inference()))?,
            "storage" => spec.output_table_path.storage.clone(),
            "rows" => plan.map(TablePlan::identity),
        }))
    }

    /// A mirror follows its source's schema; a single copy behaves as RemoteCopy does.
    fn inference(&self) -> Inference {
        self.spec.schema_inference_mode.unwrap_or(if self.is_tree() { Inference::FromInput } else { Inference::Auto })
    }

    /// There is at least one.
    async fn open_inputs(&self, entry: &Entry, reading: Transaction) -> Result<Vec<Input>> {
        let whole = [InputPath { path: entry.from.clone(), selection: Default::default() }];
        let paths = if self.is_tree() { &whole[..] } else { self.spec.inputs() };
        let reading = &Arc::new(reading);
        let inputs = paths.iter().map(|InputPath { path, selection }| async move {
            let snapshot = self.job.snapshot(reading.clone(), path, self.spec.allow_freeze).await?;
            if snapshot.node.kind != entry.kind {
                let kinds = format!("{path} is a {}, but a {} is being copied", snapshot.node.kind, entry.kind);
                return Err(Error::failed(kinds));
            }
            let source = NodeSource::open(snapshot, selection, self.job.range_bytes()).await?;
            let plan =
                self.plan_rows(entry, &source.snapshot.node, &source.schema.schema, &Format::table_yson()).await?;
            Ok(Input { source, plan })
        });
        try_join_all(inputs).await
    }

    /// `None` if the content passes as it is.
    async fn plan_rows(
        &self,
        entry: &Entry,
        node: &NodeInfo,
        schema: &Schema,
        written: &Format,
    ) -> Result<Option<TablePlan>> {
        if self.route != Route::Transcode || node.kind != NodeKind::Table {
            return Ok(None);
        }
        let name = own_name(&node.path);
        let (relative, full) = (entry.relative.as_deref().unwrap_or(&name), node.path.as_str());
        if !self.spec.transforms.is_empty() && !self.transforms.covers(relative, full, &self.spec.copy_unchanged)? {
            return Ok(None);
        }
        let input = LoadedFormat::table_yson().await?;
        let output = LoadedFormat::load(written.clone(), &self.job.directory).await?;
        let plan = self.transforms.plan(Table { relative, full, schema, input: &input, output: &output }).await?;
        let takes_frames = self.destination.zstd_support().await? == ZstdSupport::Works;
        Ok(Some(if takes_frames { plan } else { plan.uncompressed() }))
    }

    /// Also makes the inputs produce the format that the target takes.
    async fn target(
        &self,
        entry: &Entry,
        inputs: &mut [Input],
        output: &Destination,
        inference: Inference,
    ) -> Result<Target> {
        let path = OutputPath { path: entry.to.clone(), ..self.spec.output_table_path.clone() };
        let schemas: Vec<_> = inputs.iter().map(Input::schema).collect();
        let existing = output.existing.as_ref();
        let schema = match entry.kind {
            NodeKind::Table => output_schema(&schemas, existing.map(|node| &node.schema), &path, inference)?,
            _ => TableSchema::schemaless(),
        };
        let mut format = Format::table_yson();
        if !schemas.iter().all(|input| travels_by_position(input, &schema)) {
            format.options.0.insert("complex_type_mode", "named");
            for input in inputs.iter_mut() {
                input.plan = self.plan_rows(entry, input.node(), &input.source.schema.schema, &format).await?;
                if input.plan.is_none() {
                    input.source.reading.format = format.to_node();
                }
            }
        }

        let first = &inputs[0].source.snapshot;
        let mut attributes = self.attributes(&first.transaction, &first.node).await?;
        if !(path.append && existing.is_some()) {
            let storage = first.node.storage().into_iter();
            attributes
                .plain
                .extend(storage.map(|(key, value)| (key.clone(), path.storage.get(key).cloned().unwrap_or(value))));
        }
        let is_counted = inputs.iter().all(|input| input.plan.is_none());
        Ok(Target {
            format: format.to_node(),
            append: path.append,
            repeat_append: !self.spec.skips_unchanged(),
            attributes,
            expected_length: is_counted.then(|| inputs.iter().map(|input| input.source.cuts.units()).sum()),
            ..Target::new(entry.kind.clone(), schema, fingerprint(Node::list(inputs.iter().map(Input::identity))))
        })
    }

    async fn plan_content(&self, inputs: &[Input], output: &Destination, target: &Target) -> Outcome {
        let user = self.source.current_user().await?;
        let mut described = Vec::new();
        for Input { source, .. } in inputs {
            let path = &source.snapshot.node.path;
            if !self.source.check_permission(&user, path, "read").await? {
                return Err(Error::failed(format!("{user} lacks permission to read {path}")));
            }
            let (ranges, unit) = (source.range_count(), source.unit().name());
            let bytes = bytesize::ByteSize(source.estimated_bytes());
            described.push(format!("{path} ({} {unit}, {bytes}, ranges: {ranges})", source.cuts.units()));
        }
        let staged =
            self.job.run.executor.is_some() || inputs.iter().map(|input| input.source.range_count()).sum::<u64>() > 1;
        let write = PlannedWrite {
            content: described.join(", "),
            append: target.append,
            staged,
            attributes: &target.attributes,
        };
        self.job.plan_write(output, write).await.map(|()| Visited::UNCOUNTED)
    }
}

pub fn already_appended(path: &ytferry_model::ypath::Path) -> String {
    format!("{path} already holds this data from an earlier run; `skip_unchanged = %false` appends it again")
}
