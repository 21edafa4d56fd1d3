//! Finds the nodes of an archive, and the version of each that is asked for.

use ytferry_archive::history::{self, Choice};
use ytferry_archive::{Archived, Catalog, Folder, Kind, names};
use ytferry_engine::{Error, Result};
use ytferry_model::BString;
use ytferry_model::ypath::Path;

use super::Moment;

pub struct Reader {
    pub root: Folder,
    pub catalog: Catalog,
    as_of: Option<Moment>,
}

impl Reader {
    pub async fn open(root: Folder, as_of: Option<Moment>) -> Result<Self> {
        let catalog = Catalog::list(&root.location).await?;
        if !catalog.has_manifests() {
            return Err(Error::failed(format!("there is no archived node at or below {}", root.location.url()))
                .with_hint(
                    "the URL is the export's prefix followed by the source path, as in s3://bucket/prefix/home/a, with \
                 names percent-encoded; `ytferry archive list` on the prefix shows them",
                ));
        }
        Ok(Self { root, catalog, as_of })
    }

    pub fn url(&self, node: &str) -> String {
        self.root.location.join(node).url()
    }

    pub fn has_children(&self, node: &str) -> bool {
        !self.catalog.contents(node).children.is_empty()
    }

    /// `None` for a node that only has nodes below it, or that did not exist at the time.
    pub async fn version(&self, node: &str) -> Result<Option<Archived>> {
        let (folder, contents) = (self.root.below(node), self.catalog.contents(node));
        let Some(current) = folder.manifests(contents).await?.pop() else {
            if contents.objects.is_empty() || self.as_of.is_some() {
                return Ok(None);
            }
            return Err(Error::failed("it has data but no manifest, so its first export never finished")
                .with_hint("run the export again"));
        };
        let chosen = match self.as_of.map(|time| history::as_of(contents, &current, time.0)).transpose()? {
            None | Some(Choice::Current) => current,
            Some(Choice::Past(past)) => folder.past(past, contents).await?,
            Some(Choice::Absent) => return Ok(None),
        };
        if folder.cipher.is_some() && chosen.manifest.encryption.is_none() {
            return Err(Error::failed(
                "a password was given, but this node is not encrypted, so nothing vouches for it",
            )
            .with_hint("leave the password out if the archive is meant to be plain"));
        }
        match contents.lacks(&chosen.manifest) {
            Some(name) => {
                Err(Error::failed(format!("{} is missing, or has the wrong size", folder.location.join(&name).url())))
            }
            None => Ok(Some(chosen)),
        }
    }

    /// Whether an export has found `archived` gone from the source.
    pub fn is_deleted(&self, node: &str, archived: &Archived) -> bool {
        history::is_deleted(self.catalog.contents(node), archived.time, self.as_of.map_or(i64::MAX, |time| time.0))
    }
}

/// What lies below anything but a directory is left from a time when it was one.
pub fn may_hold_nodes(archived: Option<&Archived>) -> bool {
    archived.is_none_or(|archived| archived.manifest.kind == Kind::MapNode)
}

/// The names that the key of `node` spells.
pub fn decode(node: &str) -> Result<Vec<BString>> {
    let name = |step| names::decode(step).ok_or_else(|| Error::failed(format!("no export spells a name as `{step}`")));
    if node.is_empty() { Ok(Vec::new()) } else { node.split('/').map(name).collect() }
}

pub fn below(root: &Path, names: &[BString]) -> Path {
    names.iter().fold(root.clone(), |path, name| path.child(name))
}

/// As patterns see a path below the root.
pub fn joined(names: &[BString]) -> String {
    names.iter().map(ToString::to_string).collect::<Vec<_>>().join("/")
}
