//! The file system as a store. A key is an absolute path.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use tempfile::NamedTempFile;
use ytferry_engine::{Context, Error, Result};

use super::{ByteStream, Condition, Entry, Object, Outcome, Store, Version, collect, missing};
use crate::sha256;

const PIECE_BYTES: usize = 512 << 10;
const UNFINISHED_SUFFIX: &str = ".ytferry-unfinished";

pub(super) struct Local;

async fn blocking<T: Send + 'static>(
    key: &str,
    work: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
) -> Result<T> {
    let path = PathBuf::from(key);
    ytferry_engine::blocking::run(move || work(&path)).await?.context(key)
}

fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        other => other.map(Some),
    }
}

fn entry(key: String, file: &Metadata) -> Entry {
    let tag = format!("{}-{}.{}-{}.{}", file.len(), file.mtime(), file.mtime_nsec(), file.ctime(), file.ctime_nsec());
    Entry { key, size: file.len(), modified: file.mtime() * 1000 + file.mtime_nsec() / 1_000_000, tag }
}

fn version(content: &[u8]) -> Version {
    Version(sha256(content))
}

fn pieces(key: &str, file: File, range: Option<Range<u64>>) -> ByteStream {
    let (key, expected) = (key.to_owned(), range.map(|range| range.end.saturating_sub(range.start)));
    let next = move |mut file: io::Take<File>| {
        let key = key.clone();
        let read = move |_: &Path| {
            let mut piece = Vec::with_capacity(PIECE_BYTES.min(file.limit().try_into().unwrap_or(usize::MAX)));
            file.by_ref().take(PIECE_BYTES as u64).read_to_end(&mut piece)?;
            if piece.is_empty() && expected.is_some() && file.limit() > 0 {
                return Err(ErrorKind::UnexpectedEof.into());
            }
            Ok((!piece.is_empty()).then(|| (Bytes::from(piece), file)))
        };
        async move { blocking(&key, read).await }
    };
    stream::try_unfold(file.take(expected.unwrap_or(u64::MAX)), next).boxed()
}

fn directory_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

/// As `create_dir_all`, and the new directories survive a power cut.
fn create_directories(directory: &Path) -> io::Result<()> {
    if directory.is_dir() {
        return Ok(());
    }
    create_directories(directory_of(directory))?;
    match fs::create_dir(directory) {
        Err(error) if !directory.is_dir() => Err(error),
        _ => File::open(directory_of(directory))?.sync_all(),
    }
}

fn begin(path: &Path) -> io::Result<NamedTempFile> {
    // What replaces a private file is private while it is written, too.
    let mode = if_present(fs::metadata(path))?.map_or(0o666, |old| old.mode() & 0o666);
    let create = || {
        create_directories(directory_of(path))?;
        tempfile::Builder::new()
            .suffix(UNFINISHED_SUFFIX)
            .permissions(fs::Permissions::from_mode(mode))
            .tempfile_in(directory_of(path))
    };
    // A deletion nearby may remove a directory that is empty for a moment.
    if_present(create())?.map_or_else(create, Ok)
}

/// A temporary file beside `key` that holds `content`, with the permissions of what it is to replace.
async fn fill(key: &str, mut content: ByteStream) -> Result<NamedTempFile> {
    let mut file = blocking(key, begin).await?;
    while let Some(piece) = content.try_next().await? {
        file = blocking(key, move |_| file.write_all(&piece).map(|()| file)).await?;
    }
    let inherit = move |path: &Path| {
        if let Some(old) = if_present(fs::metadata(path))? {
            file.as_file().set_permissions(old.permissions())?;
        }
        Ok(file)
    };
    blocking(key, inherit).await
}

fn commit(path: &Path, file: NamedTempFile, condition: &Condition) -> io::Result<Outcome> {
    file.as_file().sync_all()?;
    let directory = File::open(directory_of(path))?;
    // The lock makes comparing and renaming one step, between processes too.
    let _lock = matches!(condition, Condition::Is(_)).then(|| directory.lock()).transpose()?;
    let persisted = match condition {
        Condition::Absent => file.persist_noclobber(path),
        Condition::Is(expected) if if_present(fs::read(path))?.is_none_or(|old| version(&old) != *expected) => {
            return Ok(Outcome::Refused);
        }
        _ => file.persist(path),
    };
    match persisted {
        Err(failure) if failure.error.kind() == ErrorKind::AlreadyExists => Ok(Outcome::Refused),
        Err(failure) => Err(failure.error),
        Ok(_) => directory.sync_all().map(|()| Outcome::Written),
    }
}

/// The files of one directory. Its subdirectories go to `unvisited`; links to directories are not followed.
fn scan(directory: &Path, unvisited: &mut Vec<String>) -> io::Result<Vec<Entry>> {
    let mut files = Vec::new();
    for child in if_present(fs::read_dir(directory))?.into_iter().flatten() {
        let child = child?;
        let not_text = |path| io::Error::other(format!("the name {path:?} is not UTF-8"));
        let key = child.path().into_os_string().into_string().map_err(not_text)?;
        if child.file_type()?.is_dir() {
            unvisited.push(key);
        } else {
            files.extend(if_present(fs::metadata(&key))?.filter(Metadata::is_file).map(|file| entry(key, &file)));
        }
    }
    Ok(files)
}

fn files_below(directory: &str) -> BoxStream<'static, Result<Entry>> {
    let next = |mut unvisited: Vec<String>| async move {
        let Some(directory) = unvisited.pop() else { return Ok::<_, Error>(None) };
        blocking(&directory, move |path| Ok(Some((stream::iter(scan(path, &mut unvisited)?).map(Ok), unvisited)))).await
    };
    stream::try_unfold(vec![directory.to_owned()], next).try_flatten().boxed()
}

/// Removes the directories that only an archive's own objects had needed.
fn remove_empty_directories(path: &Path) {
    let ours = |directory: &&Path| {
        directory.ancestors().any(|above| above.ends_with("@generations") || above.ends_with("@ytferry"))
    };
    let _ = path.ancestors().skip(1).take_while(ours).try_for_each(fs::remove_dir);
}

#[async_trait]
impl Store for Local {
    fn url(&self, key: &str) -> String {
        key.to_owned()
    }

    async fn stat(&self, key: &str) -> Result<Option<Entry>> {
        let file = blocking(key, |path| if_present(fs::metadata(path))).await?;
        Ok(file.filter(|file| !file.is_dir()).map(|file| entry(key.to_owned(), &file)))
    }

    async fn get(&self, key: &str) -> Result<Option<Object>> {
        let Some(file) = blocking(key, |path| if_present(File::open(path))).await? else { return Ok(None) };
        let bytes = collect(pieces(key, file, None)).await?;
        Ok(Some(Object { version: version(&bytes), bytes }))
    }

    async fn read(&self, key: &str, range: Option<Range<u64>>) -> Result<ByteStream> {
        // For a small file, each trip to another thread costs more than the reading.
        if let Some(Range { start, end }) =
            range.clone().filter(|range| range.end.saturating_sub(range.start) <= PIECE_BYTES as u64)
        {
            let mut bytes = vec![0; end.saturating_sub(start) as usize];
            let read = move |path: &Path| File::open(path)?.read_exact_at(&mut bytes, start).map(|()| bytes);
            let bytes = blocking(key, |path| if_present(read(path))).await?.ok_or_else(missing).context(key)?;
            return Ok(stream::iter((!bytes.is_empty()).then(|| Ok(bytes.into()))).boxed());
        }
        let file = blocking(key, |path| if_present(File::open(path))).await?;
        let mut file = file.ok_or_else(missing).context(key)?;
        if let Some(range) = &range {
            file.seek(SeekFrom::Start(range.start)).context(key)?;
        }
        Ok(pieces(key, file, range))
    }

    async fn put(&self, key: &str, bytes: Bytes, condition: Condition) -> Result<Outcome> {
        self.upload(key, stream::iter([Ok(bytes)]).boxed(), condition).await
    }

    async fn upload(&self, key: &str, content: ByteStream, condition: Condition) -> Result<Outcome> {
        let file = fill(key, content).await?;
        blocking(key, move |path| commit(path, file, &condition)).await
    }

    async fn upload_unflushed(&self, key: &str, content: ByteStream) -> Result<()> {
        let file = fill(key, content).await?;
        blocking(key, move |path| file.persist(path).map(drop).map_err(|failure| failure.error)).await
    }

    fn upload_memory(&self) -> u64 {
        2 << 20
    }

    fn list(&self, directory: &str) -> BoxStream<'_, Result<Entry>> {
        files_below(directory).try_filter(|file| std::future::ready(!file.key.ends_with(UNFINISHED_SUFFIX))).boxed()
    }

    fn list_level(&self, directory: &str) -> BoxStream<'_, Result<Entry>> {
        let directory = directory.to_owned();
        let files = async move { blocking(&directory, |path| scan(path, &mut Vec::new())).await };
        stream::once(files).map_ok(|files| stream::iter(files).map(Ok)).try_flatten().boxed()
    }

    async fn delete(&self, key: &str) -> Result<()> {
        blocking(key, |path| if_present(fs::remove_file(path)).map(|_| remove_empty_directories(path))).await
    }

    async fn discard_uploads(&self, directory: &str, mark: &str) -> Result<()> {
        let mut files = files_below(directory);
        while let Some(file) = files.try_next().await? {
            if file.key.ends_with(UNFINISHED_SUFFIX) && file.key.contains(mark) {
                self.delete(&file.key).await?;
            }
        }
        Ok(())
    }
}
