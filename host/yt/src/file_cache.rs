//! The cluster's cache of files for jobs, in which a file is named by its MD5.

use bytes::Bytes;
use futures::{StreamExt, stream};
use md5::{Digest, Md5};
use ytferry_engine::{Block, Error, Result, block};
use ytferry_model::map;
use ytferry_model::ypath::Path;
use ytferry_model::yson::{Map, Node};

use crate::{Client, Command, LockMode, Placement, Transaction, code};

const CACHE: &str = "//tmp/yt_wrapper/file_storage/new_cache";
const PIECE_BYTES: usize = 1 << 20;
const ZSTD_LEVEL: i32 = 1;

impl Transaction {
    /// The address of a file with this content, which stays readable and unchanged in this transaction.
    ///
    /// A file that the cache lacks is uploaded below `scratch`, and is used from there if the cache is read-only.
    pub async fn cached_file(&self, content: Bytes, scratch: &Path) -> Result<Path> {
        let hashed = content.clone();
        let md5 = tokio::task::spawn_blocking(move || hex::encode(Md5::digest(hashed))).await?;
        let (client, parameters) = (self.outside_transaction(), map! { "md5" => md5.as_str(), "cache_path" => CACHE });
        match client.call(Command::query("get_file_from_cache", parameters.clone())).await {
            Ok(found) if let Some(pinned) = self.pin(&cached_path(&found), &md5).await? => return Ok(pinned),
            Err(error) if !is_closed(&error) => return Err(error),
            _ => {}
        }
        let uploaded = scratch.child(&md5);
        client.upload_hashed(&uploaded, content).await?;
        let pinned = self.pin(&uploaded, &md5).await?;
        let pinned = pinned.ok_or_else(|| Error::failed(format!("{uploaded} does not hold what was uploaded")))?;
        if let Err(error) = client.put_to_cache(&uploaded, parameters).await {
            tracing::debug!("the file stays outside the cache: {error}");
        }
        Ok(pinned)
    }

    /// Others can write the cache, and jobs run the file with the user's secrets, so it is checked under a lock.
    async fn pin(&self, file: &Path, md5: &str) -> Result<Option<Path>> {
        if file.as_str().is_empty() {
            return Ok(None);
        }
        let address = match self.lock(file, LockMode::Snapshot).await {
            Err(error) if is_closed(&error) => return Ok(None),
            lock => Path::object(&lock?.node_id),
        };
        let stored = self.get_optional(&address.attribute("md5")).await?;
        Ok(stored.is_some_and(|stored| stored.as_str() == Some(md5)).then_some(address))
    }
}

impl Client {
    async fn upload_hashed(&self, file: &Path, content: Bytes) -> Result<()> {
        let attempt = |_| async {
            let pieces: Vec<_> = content.chunks(PIECE_BYTES).map(|piece| content.slice_ref(piece)).collect();
            let plain = stream::iter(pieces).map(Block::Plain).map(Ok).boxed();
            let blocks = block::compressed(plain, ZSTD_LEVEL).map(|frames| frames.map(Block::Zstd)).boxed();
            let transaction = self.start_transaction("upload a file for jobs").await?;
            let written = async {
                transaction.create("file", file, map! { "executable" => true }, Placement::REPLACE).await?;
                transaction.upload("write_file", map! { "path" => file, "compute_md5" => true }, blocks).await
            };
            transaction.finish(written.await).await
        };
        self.options().retry.run_restarting(attempt).await
    }

    async fn put_to_cache(&self, file: &Path, mut parameters: Map) -> Result<()> {
        self.create("map_node", &Path::new(CACHE), Map::new(), Placement::KEEP_EXISTING.with_parents()).await?;
        parameters.insert("path", file);
        self.call_once(Command::mutation("put_file_to_cache", parameters)).await.map(drop)
    }
}

/// It is empty on a miss.
fn cached_path(answer: &Node) -> Path {
    Path::from_bytes(answer.as_bytes().unwrap_or_default())
}

fn is_closed(error: &Error) -> bool {
    error.has_code(code::ACCESS_DENIED) || error.has_code(code::NO_SUCH_PATH)
}
