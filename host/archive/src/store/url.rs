use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ytferry_engine::{Error, Result, Retry};

use super::local::Local;
use super::s3::S3;
use super::s3_client::Access;
use super::{Location, S3Options};

/// `s3://bucket/key`, `file://path` or a plain path. Nothing in it is percent-decoded.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum StoreUrl {
    S3 { bucket: String, key: String },
    Local(PathBuf),
}

impl StoreUrl {
    /// A relative path starts from `base`.
    pub fn parse(text: &str, base: &Path) -> Result<Self> {
        match text.split_once("://") {
            Some(("s3", rest)) => Self::in_bucket(rest),
            Some(("file", path)) => Self::local(path, base),
            Some((scheme, _)) => Err(Error::spec(format!("`{scheme}://` is not a kind of store")).with_hint(
                "write s3://bucket/prefix or a local path; the address of a server goes in s3 = {endpoint = ..}",
            )),
            None => Self::local(text, base),
        }
    }

    fn in_bucket(rest: &str) -> Result<Self> {
        let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
        if bucket.is_empty() || !bucket.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte)) {
            return Err(Error::spec("an S3 URL is s3://bucket/prefix, with only the bucket's name before the slash"));
        }
        let key = key.trim_matches('/');
        if !key.is_empty() && key.split('/').any(|name| matches!(name, "" | "." | "..")) {
            return Err(Error::spec(format!("s3://{rest} has an empty, `.` or `..` step")));
        }
        Ok(Self::S3 { bucket: bucket.to_owned(), key: key.to_owned() })
    }

    fn local(path: &str, base: &Path) -> Result<Self> {
        if path.is_empty() {
            return Err(Error::spec("the URL is empty"));
        }
        Ok(Self::Local(std::path::absolute(base.join(path))?.components().collect()))
    }

    /// Sends no request yet.
    pub async fn open(&self, options: &S3Options, retry: &Retry) -> Result<Location> {
        match self {
            Self::S3 { bucket, key } => Ok(Location {
                store: Arc::new(S3::connect(bucket, options, Access::of_this_machine(), retry.clone()).await?),
                key: key.clone(),
            }),
            Self::Local(path) => {
                let key = path.to_str().ok_or_else(|| Error::spec(format!("the path {self} is not UTF-8")))?;
                Ok(Location { store: Arc::new(Local), key: key.to_owned() })
            }
        }
    }
}

impl fmt::Display for StoreUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::S3 { bucket, key } => write!(f, "s3://{}", super::join(bucket, key)),
            Self::Local(path) => path.display().fmt(f),
        }
    }
}
