//! One file that is to be written.

use std::io::{self, ErrorKind, Write};
use std::os::fd::AsFd;
use std::path::Path;

use futures::TryStreamExt;
use tokio::task::spawn_blocking;
use ytferry_archive::store::{ByteStream, Location, S3Options, StoreUrl};
use ytferry_engine::{Context, Error, Result, Retry};

use super::{Compression, STANDARD_STREAM, Text, is_special};

pub struct Output {
    /// `None` is standard output.
    pub location: Option<Location>,
    pub compression: Compression,
    pub text: Text,
}

impl Output {
    pub const STANDARD: Self = Self { location: None, compression: Compression::None, text: Text::Binary };

    /// `url` is a file or `-`. Its name gives the compression. Nothing is written yet.
    pub async fn new(url: &str, text: Text, s3: &S3Options, retry: &Retry) -> Result<Self> {
        let compression = Compression::of_name(url).0;
        // These may be links to a file that the shell has opened for appending, which must not be replaced.
        if [STANDARD_STREAM, "/dev/stdout", "/dev/fd/1"].contains(&url) {
            return Ok(Self { location: None, compression, text });
        }
        let mut parsed = StoreUrl::parse(url, Path::new(""))?;
        if url.ends_with('/') || matches!(&parsed, StoreUrl::Local(path) if path.is_dir()) {
            return Err(Error::spec(format!("{url} is a directory, and the output is one file")));
        }
        // The file that a link names is replaced, not the link.
        if let StoreUrl::Local(path) = &mut parsed
            && path.is_file()
        {
            *path = path.canonicalize()?;
        }
        Ok(Self { location: Some(parsed.open(s3, retry).await?), compression, text })
    }

    /// `content` comes in whole rows. A file appears whole or not at all. A pipe whose reader has had enough is no error.
    pub async fn write(&self, content: ByteStream) -> Result<()> {
        let mut content = self.compression.compress(self.text.encode(content));
        let mut pipe = match &self.location {
            Some(file) if !is_special(file) => {
                return file.store.upload_unflushed(&file.key, content).await;
            }
            Some(Location { key, .. }) => tokio::fs::File::create(key).await.context(key)?.into_std().await,
            // The standard library's own handle looks for line ends in all that it writes.
            None => io::stdout().as_fd().try_clone_to_owned()?.into(),
        };
        while let Some(piece) = content.try_next().await? {
            match spawn_blocking(move || pipe.write_all(&piece).map(|()| pipe)).await? {
                Err(error) if error.kind() == ErrorKind::BrokenPipe => break,
                written => pipe = written.context("writing the output")?,
            }
        }
        Ok(())
    }
}
