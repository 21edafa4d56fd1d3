//! One interface to S3 buckets and local directories.
//!
//! A [`StoreUrl`] is what the user typed, checked without I/O. Opening it gives a [`Location`]: a [`Store`] and a key
//! in it. Every method retries by itself, except [`Store::read`], whose stream cannot be replayed.

mod local;
mod multipart;
mod patient_body;
mod portable;
mod s3;
mod s3_client;
mod url;

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::TryStreamExt;
use futures::stream::BoxStream;
use ytferry_engine::remote::{Kit, out_of_reach};
use ytferry_engine::{Error, Result};

pub use self::portable::{PackedLocation, PackedStore};
pub use self::s3_client::S3Options;
pub use self::url::StoreUrl;

pub type ByteStream = BoxStream<'static, Result<Bytes>>;

/// The most that [`Store::get`] holds in memory.
const LARGEST_WHOLE_OBJECT: usize = 256 << 20;

/// Names one content of an object. It is opaque.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Version(String);

impl Version {
    /// A well-formed one that no object has.
    pub fn impossible() -> Self {
        Self(format!("\"{:032}\"", 0))
    }
}

#[derive(Debug, Clone)]
pub struct Object {
    pub bytes: Bytes,
    pub version: Version,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Entry {
    pub key: String,
    pub size: u64,
    /// Milliseconds since 1970.
    pub modified: i64,
    /// Differs after the object is rewritten with other content. For a file it is made of its size and times.
    pub tag: String,
}

/// What must be true of a key for a write to happen.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Condition {
    Always,
    Absent,
    Is(Version),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[must_use]
pub enum Outcome {
    Written,
    /// The condition was false, and the object is as it was.
    Refused,
}

/// Readers see an object whole or not at all, and a finished write is durable.
#[async_trait]
pub trait Store: Send + Sync {
    /// As messages name the key.
    fn url(&self, key: &str) -> String;

    /// `None` if there is no such object.
    async fn stat(&self, key: &str) -> Result<Option<Entry>>;

    /// A small object, or `None` if there is none.
    async fn get(&self, key: &str) -> Result<Option<Object>>;

    /// Makes one attempt. A missing object is an error, and `range` must lie within the object.
    async fn read(&self, key: &str, range: Option<Range<u64>>) -> Result<ByteStream>;

    async fn put(&self, key: &str, bytes: Bytes, condition: Condition) -> Result<Outcome>;

    /// Stores `content` if it ends without an error. Dropping the future leaves nothing behind.
    ///
    /// When the answer to a large upload is lost, its repeat may be refused because of the upload itself.
    async fn upload(&self, key: &str, content: ByteStream, condition: Condition) -> Result<Outcome>;

    /// As [`Store::upload`], but a local file reaches the disk when the system sees fit, as after `cp`.
    async fn upload_unflushed(&self, key: &str, content: ByteStream) -> Result<()> {
        self.upload(key, content, Condition::Always).await.map(drop)
    }

    /// The most memory that one upload holds.
    fn upload_memory(&self) -> u64;

    /// Every object below `directory/`, at any depth and in any order. The empty name is the whole bucket.
    fn list(&self, directory: &str) -> BoxStream<'_, Result<Entry>>;

    /// As [`Store::list`], but it may leave out what lies in subdirectories.
    fn list_level(&self, directory: &str) -> BoxStream<'_, Result<Entry>> {
        self.list(directory)
    }

    /// A missing object is no error.
    async fn delete(&self, key: &str) -> Result<()>;

    /// Frees the uploads that a killed process had begun below `directory/`, to keys that contain `mark`.
    async fn discard_uploads(&self, directory: &str, mark: &str) -> Result<()>;

    /// How a job can open this store, in order to get at `key`.
    async fn pack(&self, key: &str, _kit: &Kit) -> Result<PackedStore> {
        Err(out_of_reach(format_args!("{}, which is on this machine", self.url(key))))
    }
}

/// An object, or a directory of objects.
#[derive(Clone)]
pub struct Location {
    pub store: Arc<dyn Store>,
    /// Without a final slash. In a local store it is an absolute path.
    pub key: String,
}

impl Location {
    /// `name` may hold slashes, and may be empty.
    #[must_use]
    pub fn join(&self, name: &str) -> Self {
        Self { store: self.store.clone(), key: join(&self.key, name) }
    }

    pub fn url(&self) -> String {
        self.store.url(&self.key)
    }

    /// The name below this directory of an entry that its listing gave.
    pub fn name_of<'a>(&self, entry: &'a Entry) -> &'a str {
        entry.key[self.key.len()..].trim_start_matches('/')
    }

    /// Whether the key is a path on this machine.
    pub fn is_local(&self) -> bool {
        self.key.starts_with('/')
    }

    pub async fn get(&self) -> Result<Option<Object>> {
        self.store.get(&self.key).await
    }

    pub async fn put(&self, bytes: impl Into<Bytes>, condition: Condition) -> Result<Outcome> {
        self.store.put(&self.key, bytes.into(), condition).await
    }

    pub async fn delete(&self) -> Result<()> {
        self.store.delete(&self.key).await
    }
}

pub(crate) fn join(directory: &str, name: &str) -> String {
    let bare = directory.is_empty() || name.is_empty() || directory.ends_with('/');
    [directory, name].join(if bare { "" } else { "/" })
}

fn missing() -> Error {
    Error::failed("there is no such object")
}

pub(crate) async fn collect(mut content: ByteStream) -> Result<Bytes> {
    let mut whole = Vec::new();
    while let Some(piece) = content.try_next().await? {
        if whole.len() + piece.len() > LARGEST_WHOLE_OBJECT {
            return Err(Error::failed("the object is larger than 256 MiB"));
        }
        whole.extend_from_slice(&piece);
    }
    Ok(whole.into())
}
