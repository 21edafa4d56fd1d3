//! Where a plugin is kept.

use std::io::Read;
use std::path::{Path, PathBuf};

use futures::TryStreamExt;
use tokio::task::spawn_blocking;
use ytferry_archive::store::{S3Options, StoreUrl};
use ytferry_engine::{Error, Result, Retry, block};
use ytferry_model::ypath;
use ytferry_model::yson::ShapeError;
use ytferry_sandbox::{BuiltIn, MAX_COMPONENT_BYTES, Plugin, PluginKind, digest};
use ytferry_yt::Client;

pub enum Location {
    BuiltIn(&'static BuiltIn),
    File(PathBuf),
    Cypress(ypath::Path),
    S3(StoreUrl),
}

/// A local path, which is relative to the spec's directory.
pub(super) fn local_path(text: &str, directory: &Path) -> PathBuf {
    directory.join(text.strip_prefix("file://").unwrap_or(text))
}

impl Location {
    pub fn new(text: &str, kind: PluginKind, directory: &Path) -> Result<Self> {
        if text.starts_with("//") {
            return Ok(Self::Cypress(ypath::Path::new(text)));
        }
        if text.contains("://") && !text.starts_with("file://") {
            return StoreUrl::parse(text, directory).map(Self::S3);
        }
        if text.contains('/') || text.ends_with(".wasm") {
            return Ok(Self::File(local_path(text, directory)));
        }
        BuiltIn::find(kind, text).map(Self::BuiltIn).ok_or_else(|| {
            let what = if kind == PluginKind::Codec { "format" } else { "transform" };
            Error::spec(ShapeError::unknown(what, text, &BuiltIn::names(kind).collect::<Vec<_>>())).with_hint(
                "`ytferry plugin list` shows the built-in ones; name your own by its path, as in \"./mine.wasm\"",
            )
        })
    }

    /// Nothing of the component is compiled or run unless it has the given digest.
    pub async fn load(self, sha256: Option<&str>, cluster: Option<&Client>, s3: &S3Options) -> Result<Plugin> {
        let check = |found: &str| match sha256 {
            Some(pinned) if !pinned.eq_ignore_ascii_case(found) => {
                let message = format!("its SHA-256 is {found}, but the spec says {pinned}");
                Err(Error::spec(message).with_hint("if you changed the plugin yourself, update `sha256`"))
            }
            _ => Ok(()),
        };
        let bytes = match self {
            Self::BuiltIn(built_in) => {
                check(built_in.digest())?;
                return spawn_blocking(|| built_in.load()).await?.map_err(Error::failed);
            }
            Self::File(path) => spawn_blocking(move || read_component(&path)).await??,
            Self::Cypress(path) => {
                let cluster = cluster
                    .ok_or_else(|| Error::spec("a plugin in Cypress needs a cluster, and here there is none"))?;
                download(cluster, path).await?
            }
            Self::S3(url) => {
                let object = url.open(s3, &Retry::default()).await?.get().await?;
                object.ok_or_else(|| Error::spec("there is no such object"))?.bytes.into()
            }
        };
        check(&digest(&bytes))?;
        spawn_blocking(move || Plugin::load(&bytes)).await?.map_err(Error::spec)
    }
}

fn check_size(bytes: u64) -> Result<()> {
    if bytes > MAX_COMPONENT_BYTES {
        return Err(Error::spec(format!("a plugin is at most {}", bytesize::ByteSize(MAX_COMPONENT_BYTES))));
    }
    Ok(())
}

pub fn read_component(path: &Path) -> Result<Vec<u8>> {
    let file = std::fs::File::open(path).map_err(Error::spec)?;
    check_size(file.metadata()?.len())?;
    let mut bytes = Vec::new();
    file.take(MAX_COMPONENT_BYTES).read_to_end(&mut bytes).map_err(Error::spec)?;
    Ok(bytes)
}

async fn download(cluster: &Client, path: ypath::Path) -> Result<Vec<u8>> {
    let attempt = |_| async {
        let mut pieces = block::decoded(cluster.read_file(&path, None, None).await?.blocks);
        let mut bytes = Vec::new();
        while let Some(piece) = pieces.try_next().await? {
            bytes.extend_from_slice(&piece);
            check_size(bytes.len() as u64)?;
        }
        Ok(bytes)
    };
    cluster.options().retry.run(attempt).await
}
