//! What describes a table that is kept as plain files. docs/table-files.md has the format.

use serde::{Deserialize, Serialize};
use ytferry_archive::store::{Location, Version};
use ytferry_engine::{Context, Error, Result};

use super::Compression;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    pub version: u32,
    /// The table's path.
    pub source: String,
    /// Equal for two exports only if their files hold the same.
    pub fingerprint: String,
    /// Text YSON, as are `schema` and `attributes`.
    pub format: String,
    pub compression: Compression,
    pub schema: String,
    pub weak_schema: bool,
    pub attributes: String,
    /// The settings of a dynamic table, as text YSON.
    pub tablets: Option<String>,
    /// In the order of the rows.
    pub files: Vec<StoredFile>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct StoredFile {
    pub name: String,
    pub rows: u64,
    pub bytes: u64,
    pub sha256: String,
}

impl Manifest {
    /// Spark, pyarrow and Hive pass over names that start with an underscore.
    pub const NAME: &str = "_manifest.json";
    pub const VERSION: u32 = 1;

    /// `None` if the directory has none.
    pub async fn read(directory: &Location) -> Result<Option<(Self, Version)>> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let place = directory.join(Self::NAME);
        let Some(object) = place.get().await? else { return Ok(None) };
        let damaged = |error| Error::failed(format!("it is damaged, or another program wrote it: {error}"));
        let parse = || {
            let Versioned { version } = serde_json::from_slice(&object.bytes).map_err(damaged)?;
            if version != Self::VERSION {
                return Err(Error::failed(format!("its version is {version}")).with_hint("upgrade ytferry"));
            }
            let manifest: Self = serde_json::from_slice(&object.bytes).map_err(damaged)?;
            match manifest.files.iter().find(|file| file.name.contains('/')) {
                Some(file) => Err(Error::failed(format!("it names {:?}, which is not beside it", file.name))),
                None => Ok(manifest),
            }
        };
        Ok(Some((parse().context(place.url())?, object.version)))
    }

    pub fn rows(&self) -> u64 {
        self.files.iter().fold(0, |rows, file| rows.saturating_add(file.rows))
    }
}
