use std::sync::Arc;

use crate::{Budget, Progress, Report, Retry};

/// What all transfers of one operation share. Clones share it too.
#[derive(Debug, Clone, Default)]
pub struct Run {
    pub budget: Arc<Budget>,
    pub progress: Arc<Progress>,
    pub retry: Retry,
}

impl Run {
    pub fn report(&self) -> Report {
        Report { retries: self.retry.retries(), ..self.progress.report() }
    }
}
