//! Finds the files that a URL names.

use std::fs::File;
use std::path::Path;

use futures::{TryStreamExt, future};
use globset::GlobBuilder;
use ytferry_archive::store::{Location, S3Options, StoreUrl};
use ytferry_engine::{Error, Result, Retry};

use super::{InputFile, STANDARD_STREAM, is_special};

const WILDCARDS: [char; 4] = ['*', '?', '[', '{'];

/// The files of `url`, sorted by name. It is a file, a directory, a glob or `-`; a relative one starts from `base`.
///
/// In a glob only `**` crosses a slash. Only a glob or a directory may give no files.
pub async fn find(url: &str, base: &Path, s3: &S3Options, retry: &Retry) -> Result<Vec<InputFile>> {
    if url == STANDARD_STREAM {
        return Ok(vec![InputFile::stream("standard input", || Ok(std::io::stdin()))]);
    }
    let whole = StoreUrl::parse(url, base)?.open(s3, retry).await?;
    if is_special(&whole) {
        return Ok(vec![InputFile::stream(url, || File::open(whole.key))]);
    }
    // A name such as `report [1].csv` means itself, if there is such a file.
    if !whole.key.is_empty()
        && let Some(entry) = whole.store.stat(&whole.key).await?
    {
        let name = whole.key.rsplit('/').next().unwrap_or_default();
        return Ok(vec![InputFile::stored(&whole, entry, name.to_owned())]);
    }
    let is_directory = whole.is_local() && Path::new(&whole.key).is_dir();
    let Some(wildcard) = url.find(WILDCARDS).filter(|_| !is_directory) else {
        let files = matching(&whole, "**").await?;
        if files.is_empty() && !is_directory && !url.ends_with('/') {
            return Err(Error::failed(format!("there is no file {}", whole.url())));
        }
        return Ok(files);
    };
    let (directory, pattern) = url.split_at(url[..wildcard].rfind('/').map_or(0, |slash| slash + 1));
    let key = match StoreUrl::parse(&format!("{directory}{}", if whole.is_local() { "." } else { "" }), base)? {
        StoreUrl::S3 { key, .. } => key,
        StoreUrl::Local(path) => path.display().to_string(),
    };
    matching(&Location { key, ..whole }, pattern).await
}

async fn matching(directory: &Location, pattern: &str) -> Result<Vec<InputFile>> {
    let glob = GlobBuilder::new(pattern).literal_separator(true).build().map_err(Error::spec)?.compile_matcher();
    // Spark, editors and this program keep what is not data under such names.
    let is_aside = |path: &str| path.split('/').any(|name| name.starts_with(['.', '_']));
    let wants_aside = is_aside(pattern);
    let entries = if pattern.contains('/') || pattern.contains("**") {
        directory.store.list(&directory.key)
    } else {
        directory.store.list_level(&directory.key)
    };
    let files = entries.try_filter_map(|entry| {
        let relative = directory.name_of(&entry).to_owned();
        let is_wanted = glob.is_match(&relative) && (wants_aside || !is_aside(&relative));
        future::ok(is_wanted.then(|| InputFile::stored(directory, entry, relative)))
    });
    let mut files: Vec<_> = files.try_collect().await?;
    files.sort_by(|a, b| a.name().cmp(b.name()));
    Ok(files)
}
