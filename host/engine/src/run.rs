use std::sync::Arc;

use crate::remote::Executor;
use crate::{Budget, Progress, Report, Result, Retry, Source};

/// What all transfers of one operation share. Clones share it too.
#[derive(Debug, Clone, Default)]
pub struct Run {
    pub budget: Arc<Budget>,
    pub progress: Arc<Progress>,
    pub retry: Retry,
    /// `None` moves the ranges in this process.
    pub executor: Option<Arc<dyn Executor>>,
}

impl Run {
    /// For a further pass over rows that the report has counted already.
    #[must_use]
    pub fn uncounted(&self) -> Self {
        Self { progress: self.progress.uncounted().into(), ..self.clone() }
    }

    pub fn report(&self) -> Report {
        let report = self.progress.report();
        Report { retries: report.retries + self.retry.retries(), ..report }
    }

    /// Refuses, before anything is written, a source that the executor's jobs could not read.
    pub async fn check_reach(&self, source: &dyn Source) -> Result<()> {
        match &self.executor {
            Some(executor) if source.range_count() > 0 => source.recipe(0, executor.kit()).await.map(drop),
            _ => Ok(()),
        }
    }
}
