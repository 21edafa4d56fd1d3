//! What the launcher and its jobs tell each other.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use ytferry_engine::remote::Recipe;
use ytferry_engine::{Budget, Error, Report, Result};
use ytferry_model::ypath::Path;
use ytferry_model::yson::Node;
use ytferry_yt::PackedClient;

use super::spec::ClusterSpec;
use crate::Job;

/// The variable of a job's environment that holds the [`Plan`].
pub const PLAN_VARIABLE: &str = "YTFERRY_PLAN";
/// The key of `secure_vault` that holds the [`Vault`].
pub const VAULT_KEY: &str = "ytferry";
/// Recipes change with the code, so a job must be of its launcher's version.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

const DEFAULT_JOB_MEMORY: u64 = 1 << 30;
const DEFAULT_STREAMS_PER_JOB: usize = 8;

/// The same for all jobs, and visible to readers of the operation's spec.
#[derive(Serialize, Deserialize)]
pub struct Plan {
    pub version: String,
    pub cluster: PackedClient,
    pub mailbox: Path,
    pub share: Share,
    pub retry_for: Duration,
    pub idle_timeout: Duration,
}

#[derive(Serialize, Deserialize)]
pub struct Vault {
    pub mailbox_key: Node,
    pub secrets: Vec<Node>,
}

/// One job's part of the spec's limits.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Share {
    pub job_count: usize,
    pub streams: usize,
    pub bytes_per_second: Option<u64>,
    /// For the whole process, and for its streams.
    pub job_memory: u64,
    pub stream_memory: u64,
}

impl Share {
    pub fn new(job: &Job, spec: &ClusterSpec) -> Result<Self> {
        let settings = &job.settings;
        let max_streams = settings.max_streams.map_or(usize::MAX, usize::from);
        let job_count = spec.job_count.get().min(max_streams);
        let job_memory = spec.memory_limit.map_or(DEFAULT_JOB_MEMORY, |size| size.0);
        let stream_memory = settings.memory_limit.map_or(job_memory / 2, |size| size.0);
        if stream_memory >= job_memory {
            return Err(Error::spec("`memory_limit` is for the streams of each job, and a job has no more than that")
                .with_hint("lower it, or raise the executor's `memory_limit`, which is 1GiB by default"));
        }
        let streams = spec.streams_per_job.map_or(DEFAULT_STREAMS_PER_JOB, usize::from).min(max_streams / job_count);
        let bytes_per_second = settings.max_bytes_per_second.map(|rate| rate.0 / job_count as u64);
        let share = Self { job_count, streams, bytes_per_second, job_memory, stream_memory };
        Ok(Self { streams: share.budget().max_streams(), ..share })
    }

    pub fn budget(&self) -> Budget {
        Budget::new(self.stream_memory, self.streams).throttled(self.bytes_per_second)
    }

    /// A job holds a second task for each stream, so that it does not wait for the launcher between ranges.
    pub fn tasks_per_job(&self) -> usize {
        self.streams * 2
    }

    /// However many jobs there are, they ask the master for tasks 50 times a second at most.
    pub fn inbox_period(&self) -> Duration {
        self.scaled(20).max(Duration::from_millis(50))
    }

    pub fn news_period(&self) -> Duration {
        self.scaled(2).max(Duration::from_millis(50))
    }

    pub fn heartbeat_period(&self) -> Duration {
        self.scaled(50).max(Duration::from_millis(500))
    }

    fn scaled(&self, milliseconds_per_job: u64) -> Duration {
        Duration::from_millis(milliseconds_per_job * self.job_count as u64)
    }
}

/// One range to move.
#[derive(Serialize, Deserialize)]
pub struct Task {
    pub source: Recipe,
    pub sink: Recipe,
}

#[derive(Serialize, Deserialize)]
pub enum News {
    /// With the estimated bytes that each of its running tasks has done.
    Heartbeat {
        cookie: usize,
        done: Vec<(u64, u64)>,
    },
    Outcome {
        task: u64,
        cookie: usize,
        outcome: Box<Result<Report>>,
    },
}
