use ytferry_engine::{Context, Result};
use ytferry_operations::convert::{Destination, convert};
use ytferry_operations::files::{Compression, FileFormat};
use ytferry_operations::spec::OneOrMany;
use ytferry_operations::transforms::{TransformKeys, TransformSpec};

use super::without_spec::{FileFlags, job, parse};
use crate::console;

/// Convert files of rows from one format to another
///
/// Formats and compression are taken from the names, as in events.csv.gz. The output appears whole or not at all.
#[derive(clap::Args)]
pub struct Convert {
    /// A file, a directory, a quoted glob, an s3:// URL, or - for standard input
    #[arg(value_name = "IN")]
    input: String,
    /// A file, an s3:// URL, or - for standard output
    #[arg(value_name = "OUT")]
    output: String,
    #[command(flatten)]
    reading: FileFlags,
    /// The output's format [default: from its name]
    #[arg(long, value_name = "FORMAT")]
    to: Option<FileFormat>,
    /// The output's compression: none, zstd, gzip or lz4 [default: from its name]
    #[arg(long, value_name = "NAME", value_parser = parse::<Compression>)]
    compression: Option<Compression>,
    /// A transform as in a spec, such as '{plugin=drop; options={columns=[email]}}', or a list; may be repeated
    #[arg(long = "transform", value_name = "YSON")]
    transforms: Vec<String>,
}

impl Convert {
    pub async fn run(self) -> Result<()> {
        // Parsed here, since the argument parser would quote a secret that was typed in by mistake.
        let mut keys = TransformKeys::default();
        for text in &self.transforms {
            keys.transforms.extend(parse::<OneOrMany<TransformSpec>>(text).context("--transform")?.0);
        }
        let (job, from) = (job(None), self.reading.spec(self.input));
        let to = Destination::new(&job, &self.output, self.to, self.compression).await?;
        if self.output == "-" {
            return convert(&job, &from, &keys, &to).await;
        }
        console::with_progress(&job.run.progress, convert(&job, &from, &keys, &to)).await?;
        tracing::info!("{}", console::summary(&job.run.report()));
        Ok(())
    }
}
