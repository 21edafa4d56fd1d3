//! The row path as operations see it: [`Transforms::load`] once for a run, then [`Transforms::plan`] for each table.

mod format;
mod location;
mod portable;
mod reject_logs;
mod spec;

use std::path::Path;
use std::sync::Arc;

pub use format::LoadedFormat;
pub use location::{Location, read_component};
pub use portable::PackedFormat;
pub use spec::{OnError, SecretSource, TransformKeys, TransformSpec};
use tokio::task::spawn_blocking;
use ytferry_engine::pipeline::{Batches, Culprit, Disclosure, Pipeline, Rejects, Step, Venue, WIRE_ZSTD_LEVEL};
use ytferry_engine::{Context, Error, Progress, Result, Source};
use ytferry_model::ByteSlice;
use ytferry_model::batch::{Fault, Setup, Transform};
use ytferry_model::schema::Schema;
use ytferry_model::yson::{self, Node};
use ytferry_sandbox::{Limits, Plugin, PluginKind, Policy, SandboxedTransform, digest};
use ytferry_yt::Client;

use crate::spec::Patterns;

/// What the locations in a spec refer to.
pub struct Surroundings<'a> {
    /// What local paths are relative to.
    pub directory: &'a Path,
    /// The spec's `proxy`, which holds the plugins that are named by a Cypress path.
    pub cluster: Option<&'a Client>,
    pub source_cluster: Option<&'a Client>,
    pub progress: &'a Arc<Progress>,
}

impl<'a> Surroundings<'a> {
    pub fn without_clusters(directory: &'a Path, progress: &'a Arc<Progress>) -> Self {
        Self { directory, cluster: None, source_cluster: None, progress }
    }
}

/// One table that rows are read from.
pub struct Table<'a> {
    /// Its path below the input directory, or its name; and its whole path. A transform's `tables` match either.
    pub relative: &'a str,
    pub full: &'a str,
    pub schema: &'a Schema,
    pub input: &'a LoadedFormat,
    pub output: &'a LoadedFormat,
}

fn culprit(label: &str, is_built_in: bool, has_secrets: bool) -> Culprit {
    let disclosure = match (has_secrets, is_built_in) {
        (false, _) => Disclosure::Everything,
        (true, true) => Disclosure::AllButValues,
        (true, false) => Disclosure::Nothing,
    };
    Culprit { name: label.into(), disclosure }
}

/// One entry of `transforms`, with its plugin and its secrets.
pub struct LoadedTransform {
    spec: TransformSpec,
    culprit: Culprit,
    transform: Arc<SandboxedTransform>,
    secrets: Vec<(String, Vec<u8>)>,
}

impl LoadedTransform {
    /// `has_secrets` is true if any entry of the spec has them.
    pub async fn load(spec: &TransformSpec, around: &Surroundings<'_>, has_secrets: bool) -> Result<Self> {
        let label = format!("transform {}", spec.plugin);
        let secrets = spec.secrets.iter().map(|(name, source)| {
            Ok((name.clone(), source.resolve(around.directory).context(format!("{label}, secret `{name}`"))?))
        });
        let secrets = secrets.collect::<Result<_>>()?;
        let location = Location::new(&spec.plugin, PluginKind::Transform, around.directory)?;
        let plugin = location.load(spec.sha256.as_deref(), around.cluster, &spec.s3).await.context(&label)?;
        let culprit = culprit(&label, plugin.is_built_in(), has_secrets);
        let name = if plugin.is_built_in() { Some(spec.plugin.clone()) } else { spec.name.clone() };
        let policy = Policy { limits: spec.limits.or(Limits::TRANSFORM), confidential: has_secrets };
        let transform = spawn_blocking(move || SandboxedTransform::new(plugin, name.as_deref(), policy)).await?;
        let transform = Arc::new(transform.map_err(|fault| planning_error(&culprit, fault, &[]))?);
        Ok(Self { spec: spec.clone(), culprit, transform, secrets })
    }

    pub fn plugin(&self) -> &Plugin {
        self.transform.plugin()
    }

    fn matches(&self, relative: &str, full: &str) -> bool {
        self.spec.tables.as_ref().is_none_or(|tables| tables.matches(relative, full))
    }

    /// It blocks.
    pub fn plan(&self, schema: &Schema) -> Result<Step> {
        let setup = Setup { options: self.spec.options.clone(), secrets: self.secrets.clone(), schema: schema.clone() };
        let step = Step::plan(self.culprit.clone(), self.transform.clone(), setup);
        step.map_err(|fault| planning_error(&self.culprit, fault, &self.secrets))
    }

    fn identity(&self, salt: &str) -> Node {
        let mut options = Node::from(self.spec.options.0.clone());
        options.sort_keys();
        let salted = |secret: &[u8]| digest(&[digest(salt.as_bytes()).as_bytes(), secret].concat());
        let secrets = Node::list(self.secrets.iter().map(|(name, secret)| format!("{name}={}", salted(secret))));
        Node::list([self.transform.plugin().identity().into(), self.transform.describe().name.into(), options, secrets])
    }
}

/// A plugin has seen no cell at planning, so its words can be shown, less any secret that they quote.
fn planning_error(culprit: &Culprit, fault: Fault, secrets: &[(String, Vec<u8>)]) -> Error {
    let mut error = Culprit { disclosure: Disclosure::Everything, ..culprit.clone() }.error(fault);
    for (_, secret) in secrets {
        error.message = error.message.replace(&*secret.to_str_lossy(), "[secret]");
    }
    error
}

/// A spec's transforms, ready to run. It is cheap to clone.
#[derive(Clone)]
pub struct Transforms {
    entries: Arc<[LoadedTransform]>,
    rejects: Option<Arc<Rejects>>,
    has_secrets: bool,
    progress: Arc<Progress>,
}

impl Transforms {
    /// Loads the plugins, reads the secrets and checks `reject_to`. It writes nothing.
    pub async fn load(keys: &TransformKeys, around: Surroundings<'_>) -> Result<Self> {
        let has_secrets = keys.transforms.iter().any(|spec| !spec.secrets.is_empty());
        let rejects = match &keys.on_error {
            OnError::Fail => None,
            OnError::Reject(spec) => {
                let rejects = reject_logs::open(spec, &around, has_secrets).await;
                Some(Arc::new(rejects.with_context(|| format!("reject_to {}", spec.reject_to))?))
            }
        };
        let mut entries = Vec::new();
        for spec in &keys.transforms {
            entries.push(LoadedTransform::load(spec, &around, has_secrets).await?);
        }
        Ok(Self { entries: entries.into(), rejects, has_secrets, progress: around.progress.clone() })
    }

    /// For rows that have been through the transforms. Bad rows still follow `on_error`.
    #[must_use]
    pub fn none(&self) -> Self {
        Self { entries: Arc::new([]), ..self.clone() }
    }

    /// Whether any transform applies to the table.
    pub fn matches(&self, relative: &str, full: &str) -> bool {
        self.entries.iter().any(|entry| entry.matches(relative, full))
    }

    /// For each transform of the table, whether it is built in.
    pub fn are_built_in(&self, relative: &str, full: &str) -> Vec<bool> {
        let chosen = self.entries.iter().filter(|entry| entry.matches(relative, full));
        chosen.map(|entry| entry.plugin().is_built_in()).collect()
    }

    /// A hash of what the table's transforms do. Unlike [`TablePlan::identity`], it outlasts an upgrade of ytferry.
    pub fn meaning(&self, relative: &str, full: &str) -> String {
        let meaning = |entry: &LoadedTransform| {
            let parts = entry.identity(full).into_list().unwrap_or_default();
            Node::list(parts.into_iter().skip(entry.plugin().is_built_in().into()))
        };
        let chosen = self.entries.iter().filter(|entry| entry.matches(relative, full));
        digest(&Node::list(chosen.map(meaning)).to_bytes(yson::Format::Binary))
    }

    /// As [`matches`](Self::matches), but a table that would slip through untransformed must be named as `unchanged`.
    pub fn covers(&self, relative: &str, full: &str, unchanged: &Patterns) -> Result<bool> {
        let matches = self.matches(relative, full);
        if matches || unchanged.matches(relative, full) {
            return Ok(matches);
        }
        Err(Error::failed(format!("no transform's `tables` matches {full}, so it would be copied as it is"))
            .with_hint("add it to a transform's `tables`, to `copy_unchanged`, or to `exclude`"))
    }

    /// Opens every plugin once for the table, which shows the mistakes in options and column names.
    pub async fn plan(&self, table: Table<'_>) -> Result<TablePlan> {
        let plan = self.plan_labelled(table).await?;
        if let Some(step) = plan.steps().iter().find(|step| step.declared().labels) {
            return Err(Error::spec("it splits rows among several tables, and this operation writes them to one")
                .context(&step.culprit.name)
                .with_hint("a load with `output_directory` can split rows"));
        }
        Ok(plan)
    }

    /// As [`plan`](Self::plan), for an operation that sends each row to the table that its label names.
    pub async fn plan_labelled(&self, table: Table<'_>) -> Result<TablePlan> {
        let chosen: Vec<_> =
            (0..self.entries.len()).filter(|&index| self.entries[index].matches(table.relative, table.full)).collect();
        let identities = chosen.iter().map(|&index| self.entries[index].identity(table.full));
        let identity = Node::list(identities.chain([table.input.identity(), table.output.identity()]));
        let mut pipeline = Pipeline {
            input: table.input.coding(self.has_secrets),
            input_schema: table.schema.clone(),
            steps: Vec::new(),
            output: table.output.coding(self.has_secrets),
            zstd_level: Some(WIRE_ZSTD_LEVEL),
            rejects: self.rejects.clone(),
        };
        let (input, output) = (table.input.clone(), table.output.clone());
        let ingredients = portable::Ingredients { transforms: self.clone(), chosen: chosen.clone(), input, output };
        let entries = self.entries.clone();
        let plan_steps = move || {
            for entry in chosen.iter().map(|&index| &entries[index]) {
                pipeline.steps.push(entry.plan(pipeline.output_schema())?);
            }
            let output = &pipeline.output;
            let encoder = output.codec.encoder(&output.format, pipeline.output_schema());
            encoder.map_err(|fault| planning_error(&output.culprit, fault, &[]))?;
            Ok::<_, Error>(pipeline)
        };
        let pipeline = spawn_blocking(plan_steps).await??;
        Ok(TablePlan {
            pipeline,
            ingredients,
            identity: digest(&identity.to_bytes(yson::Format::Binary)),
            progress: self.progress.clone(),
        })
    }
}

/// What will happen to the rows of one table.
pub struct TablePlan {
    pipeline: Pipeline,
    ingredients: portable::Ingredients,
    identity: String,
    progress: Arc<Progress>,
}

impl TablePlan {
    pub fn output_schema(&self) -> &Schema {
        self.pipeline.output_schema()
    }

    pub fn steps(&self) -> &[Step] {
        &self.pipeline.steps
    }

    pub fn labels_rows(&self) -> bool {
        self.steps().iter().any(|step| step.declared().labels)
    }

    /// Adds a step of the operation's own, planned for the output schema so far. Its bad rows follow `on_error`.
    /// It is no part of the identity.
    pub fn push_step(&mut self, step: Step) {
        self.pipeline.steps.push(step);
    }

    /// A hash of the plugins, their options and their secrets. Work can be kept only while it stays the same.
    pub fn identity(&self) -> &str {
        &self.identity
    }

    /// Makes the output plain bytes instead of zstd frames.
    #[must_use]
    pub fn uncompressed(mut self) -> Self {
        self.pipeline.zstd_level = None;
        self
    }

    /// For a look at the output that leaves no trace: bad rows are dropped, and nothing is counted.
    #[must_use]
    pub fn for_trial(mut self) -> Self {
        let discarding = Rejects::new(Box::new(reject_logs::Nowhere), u64::MAX);
        self.pipeline.rejects = self.pipeline.rejects.map(|_| discarding.into());
        Self { progress: Arc::default(), ..self }
    }

    /// See [`Pipeline::into_batches`].
    pub fn into_batches(self, source: Arc<dyn Source>) -> Batches {
        self.pipeline.into_batches(Venue::Here, source, self.progress)
    }

    /// See [`Pipeline::wrap`].
    pub fn wrap(self, source: Arc<dyn Source>) -> Arc<dyn Source> {
        self.pipeline.wrap_at(Venue::Anywhere(Box::new(self.ingredients)), source, self.progress)
    }
}
