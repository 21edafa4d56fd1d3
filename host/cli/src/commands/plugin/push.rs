use std::path::{Path, PathBuf};

use tokio::task::spawn_blocking;
use ytferry_archive::store::{Condition, S3Options, StoreUrl};
use ytferry_engine::{Context, Error, Result, Retry, block};
use ytferry_model::ypath;
use ytferry_model::yson::{Map, Node};
use ytferry_operations::paths::node_path;
use ytferry_operations::transforms::read_component;
use ytferry_sandbox::{Plugin, PluginKind};
use ytferry_yt::{Client, Placement};

use crate::commands::without_spec::job;

/// Upload a plugin to Cypress or S3, and print its entry for a spec
#[derive(clap::Args)]
pub struct Push {
    /// The component
    file: PathBuf,
    /// A Cypress path or an s3:// URL; one that ends in / gets the file's name
    destination: String,
    /// The cluster [default: YT_PROXY]
    #[arg(long, value_name = "ADDRESS")]
    proxy: Option<String>,
    /// The S3 server [default: as for any AWS tool]
    #[arg(long, value_name = "URL")]
    endpoint: Option<String>,
    /// Replace what is there; specs that pin its sha256 then fail
    #[arg(long)]
    force: bool,
}

impl Push {
    pub async fn run(self) -> Result<()> {
        let bytes = read_component(&self.file).context(self.file.display())?;
        let (plugin, bytes) = spawn_blocking(move || (Plugin::load(&bytes), bytes)).await?;
        let plugin = plugin.map_err(Error::spec).context(self.file.display())?;
        let mut destination = self.destination.clone();
        if destination.ends_with('/') {
            destination += &self.file.file_name().unwrap_or_default().to_string_lossy();
        }
        if destination.starts_with("//") && plugin.kind() == PluginKind::Transform {
            let cluster = job(self.proxy.clone()).destination_cluster()?;
            self.write_to_cypress(&cluster, &node_path(&ypath::Path::new(&destination))?, bytes).await
        } else if destination.starts_with("s3://") {
            self.write_to_s3(&destination, bytes).await
        } else {
            Err(Error::spec("a transform goes to a Cypress path or an s3:// URL, and a codec to an s3:// URL"))
        }
        .context(&destination)?;

        let (location, digest) = (Node::from(destination), plugin.digest());
        let s3 =
            self.endpoint.map(|endpoint| format!("; s3 = {{endpoint = {}}}", Node::from(endpoint))).unwrap_or_default();
        super::show(match plugin.kind() {
            PluginKind::Transform => format!("{{plugin = {location}; sha256 = \"{digest}\"{s3}}}"),
            PluginKind::Codec => format!("<sha256 = \"{digest}\"{s3}>{location}"),
        });
        Ok(())
    }

    async fn write_to_cypress(&self, cluster: &Client, path: &ypath::Path, bytes: Vec<u8>) -> Result<()> {
        if !self.force && cluster.exists(path).await? {
            let size = cluster.get(&path.attribute("uncompressed_data_size")).await?.as_u64();
            let is_same = size == Some(bytes.len() as u64)
                && block::collect(cluster.read_file(path, None, None).await?.blocks).await? == bytes;
            return if is_same { Ok(()) } else { Err(taken()) };
        }
        let attempt = |_| async {
            let transaction = cluster.start_transaction("plugin push").await?;
            let write = async {
                transaction.create("file", path, Map::new(), Placement::KEEP_EXISTING.with_parents()).await?;
                transaction.write_file(&path.clone().into(), block::once(bytes.clone())).await
            };
            transaction.finish(write.await).await
        };
        cluster.options().retry.run(attempt).await
    }

    async fn write_to_s3(&self, url: &str, bytes: Vec<u8>) -> Result<()> {
        let options = S3Options { endpoint: self.endpoint.clone(), ..S3Options::default() };
        let location = StoreUrl::parse(url, Path::new(""))?.open(&options, &Retry::default()).await?;
        match location.get().await? {
            Some(stored) if stored.bytes == bytes => Ok(()),
            Some(_) if !self.force => Err(taken()),
            _ => location.put(bytes, Condition::Always).await.map(drop),
        }
    }
}

fn taken() -> Error {
    Error::failed("it exists, with other content").with_hint("push to a new name, or pass --force")
}
