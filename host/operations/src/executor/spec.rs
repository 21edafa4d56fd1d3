//! The `executor` key of a spec.

use std::num::NonZeroUsize;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use ytferry_model::yson::{Map, Node, ShapeError, from_node};

use crate::spec::Size;

/// Keys at the top of a spec that say where and how the executor's operation is scheduled.
pub const SCHEDULING_KEYS: &[&str] = &[
    "acl",
    "annotations",
    "description",
    "max_failed_job_count",
    "pool",
    "pool_trees",
    "resource_limits",
    "scheduling_tag_filter",
    "time_limit",
    "title",
    "weight",
];

/// A table's ranges are moved a window at a time, so more jobs would find nothing to do.
const MOST_JOBS: usize = ytferry_engine::WINDOW as usize;
const LEAST_MEMORY: u64 = 128 << 20;
const OWN_OPERATION_KEYS: &[&str] = &["secure_vault", "tasks"];
const OWN_TASK_KEYS: &[&str] = &["command", "cpu_limit", "file_paths", "job_count", "memory_limit"];

#[derive(Debug, Clone, Default)]
pub enum ExecutorSpec {
    #[default]
    Local,
    Cluster(Box<ClusterSpec>),
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ClusterSpec {
    pub job_count: NonZeroUsize,
    pub cpu_limit: Option<f64>,
    pub memory_limit: Option<Size>,
    pub streams_per_job: Option<NonZeroUsize>,
    /// A local file, or a file in Cypress, to run in place of this executable.
    pub binary: Option<String>,
    #[serde(default)]
    pub operation_spec: Map,
    #[serde(default)]
    pub task_spec: Map,
}

impl ExecutorSpec {
    pub fn is_cluster(&self) -> bool {
        matches!(self, Self::Cluster(_))
    }

    fn read(node: &Node) -> Result<Self, ShapeError> {
        let mut keys = node.as_map().cloned().unwrap_or_default();
        let kind = keys.remove("type").unwrap_or_else(|| node.clone());
        match kind.as_str() {
            Some("local") if keys.is_empty() => Ok(Self::Local),
            Some("local") => Err(ShapeError::new("the local executor has no other keys")),
            Some("cluster") => from_node::<ClusterSpec>(&keys.into())?.checked().map(|spec| Self::Cluster(spec.into())),
            Some(other) => Err(ShapeError::unknown("executor", other, &["local", "cluster"])),
            None => Err(ShapeError::new("expected {type = cluster; job_count = N} or {type = local}")),
        }
    }
}

impl<'de> Deserialize<'de> for ExecutorSpec {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::read(&Node::deserialize(deserializer)?).map_err(D::Error::custom)
    }
}

impl ClusterSpec {
    fn checked(self) -> Result<Self, ShapeError> {
        let among = |map: &Map, keys: &[&'static str]| keys.iter().copied().find(|key| map.contains_key(key));
        let own = among(&self.operation_spec, OWN_OPERATION_KEYS).or(among(&self.task_spec, OWN_TASK_KEYS));
        Err(ShapeError::new(if let Some(key) = own {
            format!("ytferry sets `{key}` of the operation itself")
        } else if let Some(key) = among(&self.operation_spec, SCHEDULING_KEYS) {
            format!("give `{key}` at the top of the spec")
        } else if self.job_count.get() > MOST_JOBS {
            format!("`job_count` is at most {MOST_JOBS}")
        } else if self.cpu_limit.is_some_and(|cpus| !(cpus > 0.0 && cpus.is_finite())) {
            "`cpu_limit` must be positive".to_owned()
        } else if self.memory_limit.is_some_and(|size| size.0 < LEAST_MEMORY) {
            "a job needs a `memory_limit` of at least 128MiB".to_owned()
        } else {
            return Ok(self);
        }))
    }
}
