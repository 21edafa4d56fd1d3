//! The row path: decode, transform, encode.
//!
//! A [`Pipeline`] turns one [`Source`] into another. Each range that is read gets its own plugin instances and two
//! blocking threads, one to decompress, decode and transform and one to encode. They hand over one batch at a time,
//! which bounds their memory.

mod chain;
mod decode;
mod encode;
mod failure;
mod handover;
mod large_rows;
mod layout;
mod rejects;
mod source;

use std::sync::Arc;

pub use chain::{Chain, Outlet, Rows, Step};
pub use decode::PUSH_BYTES;
pub use failure::{BadRow, Culprit, Disclosure, Failure};
pub use rejects::{RejectLog, Rejects};
pub use source::{Batches, Order};
use ytferry_model::batch::{Codec, Format};
use ytferry_model::schema::Schema;

use crate::remote::{Kit, Recipe};
use crate::{Progress, Result, Source};

/// Its fields are the recipes of the input and of the [`Origin`].
pub const TRANSCODED_RECIPE: &str = "transcoded source";

/// The zstd level of rows on their way to a cluster, which decodes them at once: speed matters more than size.
pub const WIRE_ZSTD_LEVEL: i32 = 1;

/// A format, and the codec that offers it.
#[derive(Clone)]
pub struct Coding {
    pub culprit: Culprit,
    pub codec: Arc<dyn Codec>,
    pub format: Format,
}

/// Everything that happens to the rows of one table.
pub struct Pipeline {
    pub input: Coding,
    pub input_schema: Schema,
    /// Each is planned for the schema that the one before produces.
    pub steps: Vec<Step>,
    pub output: Coding,
    /// `None` leaves the output plain.
    pub zstd_level: Option<i32>,
    /// `None` stops at the first bad row.
    pub rejects: Option<Arc<Rejects>>,
}

/// Knows which plugins a pipeline was made of, and so how a job can make it again.
pub trait Origin: Send + Sync {
    fn recipe(&self, pipeline: &Pipeline, kit: &Kit) -> Result<Recipe>;
}

/// Where a pipeline runs.
pub enum Venue {
    /// Only in this process.
    Here,
    /// In this process, or in jobs.
    Anywhere(Box<dyn Origin>),
    /// In a job, which sees one range and leaves checks of the whole source to the launcher.
    Job,
}

impl Pipeline {
    pub fn output_schema(&self) -> &Schema {
        self.steps.last().map_or(&self.input_schema, Step::output_schema)
    }

    /// The rows of `source` as they come out. Each range is a whole stream of the output format.
    ///
    /// If `source` counts rows, a range that decodes to another number fails.
    pub fn wrap(self, source: Arc<dyn Source>, progress: Arc<Progress>) -> Arc<dyn Source> {
        self.wrap_at(Venue::Here, source, progress)
    }

    pub fn wrap_at(self, venue: Venue, source: Arc<dyn Source>, progress: Arc<Progress>) -> Arc<dyn Source> {
        Arc::new(source::Transcoded::new(self, venue, source, progress))
    }

    /// As [`wrap`](Self::wrap), but the rows are not encoded.
    pub fn into_batches(self, venue: Venue, source: Arc<dyn Source>, progress: Arc<Progress>) -> Batches {
        Batches(source::Transcoded::new(self, venue, source, progress))
    }
}
