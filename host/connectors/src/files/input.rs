//! One file that is to be read.

use std::fs::File;
use std::io::{self, Read, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;
use tokio::task::spawn_blocking;
use ytferry_archive::Tally;
use ytferry_archive::store::{ByteStream, Entry, Location, PackedLocation};
use ytferry_engine::remote::{Kit, out_of_reach};
use ytferry_engine::{Context, Error, Result, Retry};

use super::{Compression, Text, followed_by, peek, read_ahead};

#[derive(Clone)]
pub(super) enum Content {
    /// With the tag that it had when it was listed.
    Stored(Location, String),
    /// A copy in a temporary file that has no name.
    Spooled(Arc<File>),
    /// It can be read once.
    Stream(Arc<Mutex<Option<ByteStream>>>),
}

#[derive(Clone)]
pub struct InputFile {
    name: String,
    relative: String,
    size: u64,
    modified: i64,
    tag: Option<String>,
    pub(super) content: Content,
    /// `None` leaves it to the first bytes.
    pub compression: Option<Compression>,
    /// What the saved bytes must hash to, in hex. Such a file is read whole.
    pub sha256: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct PackedFile {
    location: PackedLocation,
    relative: String,
    size: u64,
    modified: i64,
    tag: String,
    compression: Option<Compression>,
    sha256: Option<String>,
}

impl PackedFile {
    pub async fn unpack(self, kit: &Kit, retry: &Retry) -> Result<InputFile> {
        let Self { location, relative, size, modified, tag, compression, sha256 } = self;
        let location = location.unpack(kit, retry).await?;
        let entry = Entry { key: location.key.clone(), size, modified, tag };
        Ok(InputFile { compression, sha256, ..InputFile::stored(&location, entry, relative) })
    }
}

impl InputFile {
    pub(super) async fn pack(&self, kit: &Kit) -> Result<PackedFile> {
        let Content::Stored(location, tag) = &self.content else {
            return Err(out_of_reach(format_args!("{}, which has to be read through this machine", self.name)));
        };
        let Self { relative, size, modified, compression, sha256, .. } = self.clone();
        Ok(PackedFile {
            location: location.pack(kit).await?,
            relative,
            size,
            modified,
            tag: tag.clone(),
            compression,
            sha256,
        })
    }

    /// `entry` is one of the store of `location`.
    pub fn stored(location: &Location, entry: Entry, relative: String) -> Self {
        let Entry { key, size, modified, tag } = entry;
        let location = Location { store: location.store.clone(), key };
        let (name, content) = (location.url(), Content::Stored(location, tag.clone()));
        Self { name, relative, size, modified, tag: Some(tag), content, compression: None, sha256: None }
    }

    /// Nothing is read before it is needed.
    pub(super) fn stream<R: Read>(name: &str, open: impl FnOnce() -> io::Result<R> + Send + 'static) -> Self {
        let pieces = stream::once(async { read_ahead(open, Error::from) }).flatten().boxed();
        let (name, relative, content) = (name.into(), "stdin".into(), Content::Stream(Mutex::new(Some(pieces)).into()));
        Self { name, relative, size: 0, modified: 0, tag: None, content, compression: None, sha256: None }
    }

    /// Its URL or path.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its path below the directory that was searched, or else its own name.
    pub fn relative(&self) -> &str {
        &self.relative
    }

    /// [`relative`](Self::relative) without the extensions of its format and compression.
    pub fn stem(&self) -> &str {
        let (_, name) = Compression::of_name(&self.relative);
        name.rsplit_once('.').filter(|(stem, rest)| !stem.is_empty() && !rest.contains('/')).map_or(name, |it| it.0)
    }

    /// 0 for a stream.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// Milliseconds since 1970; 0 for a stream.
    pub fn modified(&self) -> i64 {
        self.modified
    }

    /// Differs after the file is rewritten. A stream has none.
    pub fn tag(&self) -> Option<&str> {
        self.tag.as_deref()
    }

    pub fn is_stream(&self) -> bool {
        matches!(self.content, Content::Stream(_))
    }

    /// Whether it is stated or named to be compressed.
    pub fn looks_compressed(&self) -> bool {
        self.compression.unwrap_or(Compression::of_name(&self.relative).0) != Compression::None
    }

    /// Decompresses it into a temporary file, which can be read again and at offsets.
    pub async fn spool(&mut self) -> Result<()> {
        const PLACE: &str = "keeping a copy in the temporary directory";
        let (mut content, mut file) = (self.plain(Text::Binary).await?, tempfile::tempfile().context(PLACE)?);
        while let Some(piece) = content.try_next().await? {
            file = spawn_blocking(move || file.write_all(&piece).map(|()| file)).await?.context(PLACE)?;
        }
        self.size = file.metadata()?.len();
        (self.content, self.compression) = (Content::Spooled(file.into()), Some(Compression::None));
        Ok(())
    }

    /// Makes one attempt to read the bytes as they are saved. It fails at the end if the file has changed.
    pub(super) async fn saved(&self, span: Range<u64>) -> Result<ByteStream> {
        match &self.content {
            Content::Stored(location, tag) => {
                // One request for a whole object gives one version of it.
                if span == (0..self.size) && !location.is_local() {
                    return location.store.read(&location.key, None).await;
                }
                let (content, location, tag) =
                    (location.store.read(&location.key, Some(span)).await?, location.clone(), tag.clone());
                Ok(followed_by(content, async move { check_unchanged(&location, &tag).await }))
            }
            Content::Spooled(file) => {
                let stretch = Stretch(file.clone(), span);
                Ok(read_ahead(|| Ok(stretch), Error::from))
            }
            Content::Stream(stream) => stream.lock().await.take().ok_or_else(read_twice),
        }
    }

    /// Makes one attempt to read it whole, as a codec sees it.
    pub(super) async fn plain(&self, text: Text) -> Result<ByteStream> {
        self.unpack(self.checked().await?, text).await
    }

    /// Makes one attempt to read all the saved bytes. It fails at the end if they have the wrong hash.
    pub(super) async fn checked(&self) -> Result<ByteStream> {
        let saved = self.saved(0..self.size).await?;
        let Some(expected) = self.sha256.clone() else { return Ok(saved) };
        let tally = Tally::default();
        let hashed = tally.watch(saved);
        let verdict = async move {
            if tally.total().1 != expected {
                return Err(Error::failed("it is damaged: its SHA-256 is not the one in the manifest"));
            }
            Ok(())
        };
        Ok(followed_by(hashed, verdict))
    }

    async fn unpack(&self, saved: ByteStream, text: Text) -> Result<ByteStream> {
        let (head, saved) = peek(saved, Compression::MAGIC_BYTES).await?;
        text.decode(self.compression_of(&head).decompress(saved)).await
    }

    /// A name is not enough: browsers and servers decompress a download and leave its name.
    pub(super) fn compression_of(&self, head: &[u8]) -> Compression {
        match (Compression::of_content(head), Compression::of_name(&self.relative).0) {
            // A file that starts with a skippable frame, or was cut short at once.
            (Compression::None, named) if head.len() < Compression::MAGIC_BYTES || head[1..].starts_with(b"*M\x18") => {
                self.compression.unwrap_or(named)
            }
            (found, _) => self.compression.unwrap_or(found),
        }
    }

    /// At least the first `bytes` as a codec sees them, and whether that is all. A stream can still be read after.
    pub(super) async fn head(&self, text: Text, bytes: usize) -> Result<(Bytes, bool)> {
        let plain = match &self.content {
            Content::Stream(stream) => {
                let mut stream = stream.lock().await;
                // Any compression or encoding gives at least a quarter as much as it takes.
                let (saved, again) = peek(stream.take().ok_or_else(read_twice)?, 4 * bytes).await?;
                *stream = Some(again);
                self.unpack(stream::iter([Ok(saved)]).boxed(), text).await?
            }
            _ => self.plain(text).await?,
        };
        let (head, _) = peek(plain, bytes).await?;
        let is_whole = head.len() < bytes;
        Ok((head, is_whole))
    }
}

fn read_twice() -> Error {
    Error::failed("a stream cannot be read a second time").with_hint("save it to a file first")
}

pub(super) fn changed() -> Error {
    Error::failed("it changed while it was being read").with_hint("run again once it is complete")
}

pub(super) async fn check_unchanged(location: &Location, tag: &str) -> Result<()> {
    match location.store.stat(&location.key).await? {
        Some(entry) if entry.tag == tag => Ok(()),
        _ => Err(changed()),
    }
}

/// Readers of one file cannot share its position.
struct Stretch(Arc<File>, Range<u64>);

impl Read for Stretch {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Self(file, span) = self;
        let wanted = (span.end - span.start).min(buffer.len() as u64) as usize;
        let length = file.read_at(&mut buffer[..wanted], span.start)?;
        span.start += length as u64;
        Ok(length)
    }
}
