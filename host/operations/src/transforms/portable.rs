//! A table's plan on its way to a job: its plugins as files, and its secrets as references into the vault.

use std::path::Path as LocalPath;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use ytferry_connectors::database::TupleCodec;
use ytferry_engine::pipeline::{Batches, Origin, Pipeline, Rejects, Venue};
use ytferry_engine::remote::{Kit, Recipe, Secret, out_of_reach};
use ytferry_engine::{Context, Result, Run, Source};
use ytferry_model::batch::{Format, Options};
use ytferry_model::map;
use ytferry_model::schema::Schema;
use ytferry_model::yson::{self, Map, Node};
use ytferry_sandbox::Plugin;

use super::reject_logs::TableLog;
use super::spec::{LimitsSpec, SecretSource};
use super::{LoadedFormat, LoadedTransform, Surroundings, Table, TablePlan, TransformSpec, Transforms};

const RECIPE: &str = "row pipeline";

/// What a [`TablePlan`] was made from.
pub(super) struct Ingredients {
    pub transforms: Transforms,
    /// The entries that apply to the table.
    pub chosen: Vec<usize>,
    pub input: LoadedFormat,
    pub output: LoadedFormat,
}

#[derive(Serialize, Deserialize)]
struct PackedPlan {
    transforms: Vec<PackedTransform>,
    has_secrets: bool,
    input: PackedFormat,
    output: PackedFormat,
    schema: Schema,
    zstd_level: Option<i32>,
    /// The log, and the most rows that it takes.
    rejects: Option<(Recipe, u64)>,
}

#[derive(Serialize, Deserialize)]
struct PackedTransform {
    label: String,
    plugin: String,
    sha256: String,
    name: Option<String>,
    options: Map,
    secrets: Vec<(String, Secret)>,
    limits: LimitsSpec,
}

#[derive(Serialize, Deserialize)]
pub enum PackedFormat {
    Sandboxed { label: String, format: Node },
    Native { label: String, codec: TupleCodec },
}

/// What names the plugin in a job.
fn pack_plugin(plugin: &Plugin, built_in_name: &str, kit: &Kit) -> Result<String> {
    match plugin.component() {
        Some(bytes) => kit.pack_file(&format!("{}.wasm", plugin.digest()), || Ok(bytes::Bytes::from_owner(bytes))),
        None => Ok(built_in_name.to_owned()),
    }
}

impl LoadedFormat {
    pub fn pack(&self, kit: &Kit) -> Result<PackedFormat> {
        if let Some(codec) = self.native.clone() {
            return Ok(PackedFormat::Native { label: self.label.clone(), codec });
        }
        let Format { name, mut options } = self.format().clone();
        let (limits, sha256) = (yson::to_node(&self.limits)?, self.plugin()?.digest());
        options.0.extend(map! { "name" => name.as_str(), "sha256" => sha256, "limits" => limits });
        let format = Format { name: pack_plugin(self.plugin()?, &name, kit)?, options };
        Ok(PackedFormat::Sandboxed { label: self.label.clone(), format: format.to_node() })
    }
}

impl PackedFormat {
    pub async fn unpack(&self, kit: &Kit) -> Result<LoadedFormat> {
        let (label, format) = match self {
            Self::Sandboxed { label, format } => (label, format),
            Self::Native { label, codec } => return Ok(LoadedFormat::native(label, codec.clone())),
        };
        let load = async {
            let format = Format::from_node(format).map_err(ytferry_engine::Error::failed)?;
            let mut loaded = LoadedFormat::load(format, LocalPath::new("")).await.context(label)?;
            loaded.label.clone_from(label);
            Ok(loaded)
        };
        kit.once(self, load).await
    }
}

impl LoadedTransform {
    fn pack(&self, kit: &Kit) -> Result<PackedTransform> {
        Ok(PackedTransform {
            label: self.culprit.name.to_string(),
            plugin: pack_plugin(self.plugin(), &self.spec.plugin, kit)?,
            sha256: self.plugin().digest().to_owned(),
            name: self.spec.name.clone(),
            options: self.spec.options.0.clone(),
            secrets: self.secrets.iter().map(|(name, secret)| (name.clone(), kit.pack_secret(secret))).collect(),
            limits: self.spec.limits,
        })
    }
}

impl PackedTransform {
    async fn unpack(&self, kit: &Kit, around: &Surroundings<'_>, has_secrets: bool) -> Result<LoadedTransform> {
        let reveal = |(name, secret): &(String, Secret)| Ok((name.clone(), SecretSource::Vault(kit.reveal(*secret)?)));
        let spec = TransformSpec {
            plugin: self.plugin.clone(),
            name: self.name.clone(),
            sha256: Some(self.sha256.clone()),
            s3: Default::default(),
            options: Options(self.options.clone()),
            secrets: self.secrets.iter().map(reveal).collect::<Result<_>>()?,
            tables: None,
            limits: self.limits,
        };
        let mut loaded = LoadedTransform::load(&spec, around, has_secrets).await?;
        loaded.culprit.name = self.label.as_str().into();
        Ok(loaded)
    }
}

impl Origin for Ingredients {
    fn recipe(&self, pipeline: &Pipeline, kit: &Kit) -> Result<Recipe> {
        if let Some(step) = pipeline.steps.get(self.chosen.len()) {
            return Err(out_of_reach(&step.culprit.name));
        }
        // Those of other tables too, so that the jobs need not be started again for a plugin or a secret.
        let all = self.transforms.entries.iter().map(|entry| entry.pack(kit)).collect::<Result<Vec<_>>>()?;
        let chosen = all.into_iter().enumerate().filter(|(index, _)| self.chosen.contains(index));
        let packed = PackedPlan {
            transforms: chosen.map(|(_, transform)| transform).collect(),
            has_secrets: self.transforms.has_secrets,
            input: self.input.pack(kit)?,
            output: self.output.pack(kit)?,
            schema: pipeline.input_schema.clone(),
            zstd_level: pipeline.zstd_level,
            rejects: pipeline.rejects.as_ref().map(|rejects| rejects.pack(kit)).transpose()?,
        };
        Recipe::new(RECIPE, 0, &packed)
    }
}

impl TablePlan {
    pub(crate) async fn rebuild(recipe: &Recipe, kit: &Kit, run: &Run) -> Result<Self> {
        let PackedPlan { transforms, has_secrets, input, output, schema, zstd_level, rejects } = recipe.fields()?;
        let around = Surroundings::without_clusters(LocalPath::new(""), &run.progress);
        let load = async {
            let mut entries = Vec::new();
            for transform in &transforms {
                entries.push(transform.unpack(kit, &around, has_secrets).await?);
            }
            Ok(Arc::<[_]>::from(entries))
        };
        let entries = kit.once(&(&transforms, has_secrets), load).await?;
        let rejects = match rejects {
            Some((log, limit)) => {
                Some(Rejects::new(Box::new(TableLog::rebuild(&log, kit, &run.retry).await?), limit).into())
            }
            None => None,
        };
        let (input, output) = (input.unpack(kit).await?, output.unpack(kit).await?);
        let table = Table { relative: "", full: "", schema: &schema, input: &input, output: &output };
        let transforms = Transforms { entries, rejects, has_secrets, progress: run.progress.clone() };
        let mut plan = transforms.plan_labelled(table).await?;
        plan.pipeline.zstd_level = zstd_level;
        Ok(plan)
    }

    pub(crate) fn batches_in_job(self, source: Arc<dyn Source>) -> Batches {
        self.pipeline.into_batches(Venue::Job, source, self.progress)
    }

    pub(crate) fn wrap_in_job(self, source: Arc<dyn Source>) -> Arc<dyn Source> {
        self.pipeline.wrap_at(Venue::Job, source, self.progress)
    }
}
