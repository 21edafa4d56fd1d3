use futures::StreamExt;
use ytferry_engine::{Result, block};
use ytferry_model::ypath::RichPath;
use ytferry_operations::Job;
use ytferry_operations::convert::{self, Destination};
use ytferry_operations::files::{FileFormat, Output, STANDARD_STREAM};
use ytferry_operations::paths::InputPath;

const TEXT_YSON: &str = "<format=text>yson";

/// Write a table's rows to standard output
#[derive(clap::Args)]
pub struct Read {
    /// The table, with rows and columns if wanted, as in //home/t{id,email}[#0:#10]
    path: RichPath,
    /// The cluster [default: YT_PROXY]
    #[arg(long, value_name = "ADDRESS")]
    proxy: Option<String>,
    /// Such as json, csv, parquet, '<format=binary>yson' or a .wasm file [default: the cluster's text YSON]
    #[arg(long, value_name = "FORMAT")]
    format: Option<FileFormat>,
}

impl Read {
    pub async fn run(self) -> Result<()> {
        let job = super::without_spec::job(self.proxy);
        // A plain read would miss a dynamic table's unflushed rows.
        if self.format.is_some() || is_dynamic(&job, &self.path).await? {
            let format = self.format.map_or_else(|| TEXT_YSON.parse(), Ok)?;
            let path = InputPath::new(&self.path)?;
            let to = Destination::new(&job, STANDARD_STREAM, Some(format), None);
            return convert::read(&job, &path, to).await;
        }
        let format = ytferry_model::yson::parse(TEXT_YSON)?;
        let rows = job.cluster()?.read_table(&self.path, &format, Some(1)).await?.blocks;
        Output::STANDARD.write(block::decoded(rows).boxed()).await
    }
}

async fn is_dynamic(job: &Job, table: &RichPath) -> Result<bool> {
    let attributes = job.cluster()?.attributes_optional(&table.path, &["dynamic"]).await?;
    Ok(attributes.is_some_and(|found| found.get("dynamic") == Some(&true.into())))
}
