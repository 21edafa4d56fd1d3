use std::io::ErrorKind;

use futures::TryStreamExt;
use tokio::io::AsyncWriteExt;
use ytferry_engine::{Error, Result, block};
use ytferry_model::ypath::RichPath;
use ytferry_operations::Job;
use ytferry_operations::spec::Settings;

use crate::local;

/// Write a table's rows to standard output
#[derive(clap::Args)]
pub struct Read {
    /// The table, with rows and columns if wanted, as in //home/t{id,email}[#0:#10]
    path: RichPath,
    /// The cluster [default: YT_PROXY]
    #[arg(long, value_name = "ADDRESS")]
    proxy: Option<String>,
}

impl Read {
    pub async fn run(self) -> Result<()> {
        let job =
            Job::new(Settings { proxy: self.proxy, ..Settings::default() }, Default::default(), false, local::connect);
        let format = ytferry_model::yson::parse("<format=text>yson")?;
        let mut pieces = block::decoded(job.cluster()?.read_table(&self.path, &format, Some(1)).await?.blocks);
        let mut out = tokio::io::stdout();
        let written = async {
            while let Some(piece) = pieces.try_next().await.map_err(std::io::Error::other)? {
                out.write_all(&piece).await?;
            }
            out.flush().await
        };
        match written.await {
            Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(Error::from(error)),
            _ => Ok(()),
        }
    }
}
