use std::path::PathBuf;

use serde::Deserialize;
use ytferry_engine::{Context, Error, Result, Route};
use ytferry_model::yson::Map;

use crate::paths::{InputPath, OutputPath};
use crate::spec::{Keys, OneOrMany, Patterns};
use crate::transforms::TransformKeys;

/// Options of YTsaurus's own operation that may stand at the top of a spec. They matter on the native route only.
const CLUSTER_OPTIONS: &[&str] = &[
    "acl",
    "alias",
    "allow_cluster_connection",
    "annotations",
    "block_buffer_size",
    "chunk_availability_policy",
    "concurrency",
    "data_weight_per_job",
    "delay_in_copy_chunk",
    "description",
    "erasure_chunk_repair_delay",
    "fail_on_job_restart",
    "force_copy_system_attributes",
    "job_count",
    "job_io",
    "job_node_account",
    "max_data_weight_per_job",
    "max_failed_job_count",
    "max_job_count",
    "max_stderr_count",
    "network_name",
    "network_names",
    "networks",
    "pool",
    "pool_trees",
    "repair_erasure_chunks",
    "resource_limits",
    "scheduling_options_per_pool_tree",
    "scheduling_tag_filter",
    "started_by",
    "suspend_on_job_failure",
    "suspend_operation_if_account_limit_exceeded",
    "time_limit",
    "title",
    "unavailable_chunk_strategy",
    "unavailable_chunk_tactics",
    "use_cluster_throttlers",
    "use_remote_master_caches",
    "weight",
];

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RouteChoice {
    #[default]
    Auto,
    Native,
    Relay,
    Transcode,
}

impl RouteChoice {
    pub fn forced(self) -> Option<Route> {
        match self {
            Self::Auto => None,
            Self::Native => Some(Route::Native),
            Self::Relay => Some(Route::Relay),
            Self::Transcode => Some(Route::Transcode),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Preserve {
    Acl,
    Owner,
    Account,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CopySpec {
    pub cluster_name: Option<String>,
    pub cluster_connection: Option<Map>,
    pub source_proxy: Option<String>,
    pub source_token_file: Option<PathBuf>,
    #[serde(alias = "input_paths")]
    pub input_table_paths: OneOrMany<InputPath>,
    #[serde(alias = "output_path", alias = "output_table_paths", deserialize_with = "exactly_one")]
    pub output_table_path: OutputPath,
    #[serde(default)]
    pub route: RouteChoice,
    pub schema_inference_mode: Option<crate::schemas::Inference>,
    pub copy_attributes: Option<bool>,
    pub attribute_keys: Option<Vec<String>>,
    #[serde(default)]
    pub exclude: Patterns,
    #[serde(default)]
    pub preserve: Vec<Preserve>,
    #[serde(default)]
    pub copy_unchanged: Patterns,
    pub skip_unchanged: Option<bool>,
    #[serde(default)]
    pub allow_freeze: bool,
    /// With the [`CLUSTER_OPTIONS`] from the top of the spec.
    #[serde(default)]
    pub operation_spec: Map,
    #[serde(skip)]
    pub transforms: TransformKeys,
}

fn exactly_one<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<OutputPath, D::Error> {
    let [path] = OneOrMany::deserialize(deserializer)?
        .0
        .try_into()
        .map_err(|_| serde::de::Error::custom("expected one path"))?;
    Ok(path)
}

impl CopySpec {
    pub fn new(mut keys: Keys) -> Result<Self> {
        let (cluster_options, transforms) = (keys.take_named(CLUSTER_OPTIONS), keys.take()?);
        let mut spec = Self { transforms, ..keys.finish()? };
        spec.check_operation_spec(&cluster_options).context("in `operation_spec`")?;
        spec.operation_spec.extend(cluster_options);
        spec.check().map(|()| spec)
    }

    pub fn inputs(&self) -> &[InputPath] {
        &self.input_table_paths.0
    }

    pub fn skips_unchanged(&self) -> bool {
        self.skip_unchanged.unwrap_or(true)
    }

    /// A key that ytferry acts on would be obeyed there on one route and ignored on the others.
    fn check_operation_spec(&self, cluster_options: &Map) -> Result<()> {
        let ours = ytferry_model::yson::field_names::<Self>();
        match self
            .operation_spec
            .keys()
            .find(|key| cluster_options.contains_key(key) || ours.iter().any(|name| *key == name))
        {
            Some(key) => Err(Error::spec(format!("give `{key}` once, at the top of the spec"))),
            None => Ok(()),
        }
    }

    fn check(&self) -> Result<()> {
        if self.cluster_name.is_none() && self.cluster_connection.is_none() && self.source_proxy.is_none() {
            return Err(Error::spec("the spec names no source cluster").with_hint(
                "add `source_proxy` with its address, or `cluster_name` with its key in the destination's //sys/clusters",
            ));
        }
        let has = |key: &str| self.operation_spec.contains_key(key);
        let forces_untouched_rows = matches!(self.route, RouteChoice::Native | RouteChoice::Relay);
        let fault = if self.inputs().is_empty() {
            "`input_table_paths` is empty"
        } else if has("network_name") && (has("networks") || has("network_names")) {
            "give `network_name` or `networks`, not both"
        } else if self.attribute_keys.is_some() && self.copy_attributes != Some(true) {
            "`attribute_keys` needs `copy_attributes = %true`"
        } else if self.inputs().len() > 1 && (self.copy_attributes == Some(true) || !self.preserve.is_empty()) {
            "`copy_attributes` and `preserve` need a single input"
        } else if forces_untouched_rows && !self.transforms.is_empty() {
            "transforms change rows, which only the transcode route can do; remove `route`"
        } else {
            return Ok(());
        };
        Err(Error::spec(fault))
    }
}
