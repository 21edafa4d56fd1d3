//! One node's place in an archive: its manifests and small records.

use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use ytferry_engine::remote::{Kit, Secret};
use ytferry_engine::{Context, Error, Result, Retry};

use crate::cipher::Envelope;
use crate::history::PastVersion;
use crate::manifest::unsupported_format;
use crate::store::{Condition, Location, Object, Outcome, PackedLocation, Version, join};
use crate::{Cipher, Contents, EXTENSION_VERSION, Extension, Layout, Manifest};

#[derive(Clone)]
pub struct Folder {
    pub location: Location,
    pub cipher: Option<Cipher>,
    /// How manifests spell `location`: from the bucket, or from a local archive's own directory.
    recorded_key: String,
}

/// A [`Folder`] on its way to a job, with its password if it has one.
#[derive(Serialize, Deserialize)]
pub struct PackedFolder(PackedLocation, Option<Secret>);

impl PackedFolder {
    pub async fn unpack(self, kit: &Kit, retry: &Retry) -> Result<Folder> {
        let cipher = match self.1 {
            Some(password) => Some(kit.once(&password, async { Cipher::new(&kit.reveal(password)?) }).await?),
            None => None,
        };
        Ok(Folder::new(self.0.unpack(kit, retry).await?, cipher))
    }
}

/// A manifest as it was found.
#[derive(Debug, Clone)]
pub struct Archived {
    pub manifest: Manifest,
    /// The manifest's own, or else the one in its annex.
    pub extension: Option<Extension>,
    /// When it became current, in milliseconds since 1970. For ytclone's, this is the store's time of the object.
    pub time: i64,
    stored: Bytes,
    version: Version,
}

impl Archived {
    /// When the node was first archived.
    pub fn since(&self) -> i64 {
        self.extension.as_ref().map_or(self.time, |extension| extension.since)
    }

    pub fn transforms(&self) -> Option<&str> {
        self.extension.as_ref()?.transforms.as_deref()
    }
}

impl Folder {
    pub fn new(location: Location, cipher: Option<Cipher>) -> Self {
        let recorded_key = if location.is_local() { String::new() } else { location.key.clone() };
        Self { location, cipher, recorded_key }
    }

    pub async fn pack(&self, kit: &Kit) -> Result<PackedFolder> {
        let password = self.cipher.as_ref().map(|cipher| kit.pack_secret(&cipher.password));
        Ok(PackedFolder(self.location.pack(kit).await?, password))
    }

    /// `key` is encoded, and may have several steps or none.
    #[must_use]
    pub fn below(&self, key: &str) -> Self {
        Self { location: self.location.join(key), cipher: self.cipher.clone(), recorded_key: self.recorded_key(key) }
    }

    pub fn recorded_key(&self, name: &str) -> String {
        join(&self.recorded_key, name)
    }

    /// The node's manifests, the current one last. A plain one is returned even if there is a cipher.
    pub async fn manifests(&self, contents: &Contents) -> Result<Vec<Archived>> {
        let mut found = Vec::new();
        for (layout, modified) in &contents.manifests {
            found.extend(self.load(layout.manifest(), *modified, contents).await?);
        }
        if found.is_empty() && contents.has_old_layout {
            return Err(unsupported_format("yt-s3-v1").context(self.location.url()));
        }
        found.sort_by_key(|archived| archived.time);
        Ok(found)
    }

    pub async fn past(&self, past: &PastVersion, contents: &Contents) -> Result<Archived> {
        let archived = self.load(&past.name(), past.from, contents).await?;
        archived.ok_or_else(|| Error::failed("that version was pruned a moment ago"))
    }

    async fn load(&self, name: &str, modified: i64, contents: &Contents) -> Result<Option<Archived>> {
        let place = self.location.join(name);
        let Some(Object { bytes: stored, version }) = place.get().await? else { return Ok(None) };
        let (plain, was_sealed) = self.unseal(&stored).await.with_context(|| place.url())?;
        let manifest = Manifest::parse(&plain).with_context(|| place.url())?;
        if manifest.encryption != self.cipher.as_ref().filter(|_| was_sealed).map(Cipher::settings) {
            return Err(Error::failed("the manifest's `encryption` is not how it is stored").context(place.url()));
        }
        let mut extension = manifest.source.extension.clone();
        if extension.is_none() && contents.objects.contains_key(&manifest.generation.annex()) {
            let annex: Option<Extension> = self.record(&manifest.generation.annex()).await?;
            extension =
                annex.filter(|annex| annex.version == EXTENSION_VERSION && annex.checksum == manifest.checksum(annex));
        }
        let time = extension.as_ref().map_or(modified, |extension| extension.time);
        Ok(Some(Archived { manifest, extension, time, stored, version }))
    }

    /// Makes `manifest` current, unless the node's manifests are no longer `found`.
    pub async fn publish(&self, mut manifest: Manifest, extension: Extension, found: &[Archived]) -> Result<()> {
        manifest.source.extension = Some(signed(&manifest, extension));
        let layout: Layout = manifest.layout();
        let replaced = found.iter().find(|archived| archived.manifest.layout() == layout);
        let condition = replaced.map_or(Condition::Absent, |archived| Condition::Is(archived.version.clone()));
        match self.location.join(layout.manifest()).put(self.seal(manifest.to_bytes()).await?, condition).await? {
            Outcome::Written => Ok(()),
            Outcome::Refused => Err(Error::failed("another export published this node in the meantime")
                .with_hint("run one export to a prefix at a time; the other's copy stays")),
        }
    }

    /// Copies a manifest that is about to be replaced into the history.
    pub async fn preserve(&self, archived: &Archived, until: i64) -> Result<PastVersion> {
        let past = PastVersion { from: archived.time, until, generation: archived.manifest.generation.clone() };
        self.location.join(&past.name()).put(archived.stored.clone(), Condition::Always).await.map(|_| past)
    }

    /// Adds our extension to a manifest of ytclone's without touching that.
    pub async fn annex(&self, manifest: &Manifest, extension: Extension) -> Result<()> {
        self.put_record(&manifest.generation.annex(), &signed(manifest, extension)).await
    }

    /// A small JSON object of ours, encrypted as a manifest is.
    pub async fn record<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let place = self.location.join(name);
        let Some(object) = place.get().await? else { return Ok(None) };
        match self.unseal(&object.bytes).await.with_context(|| place.url())? {
            (_, false) if self.cipher.is_some() => Ok(None),
            (plain, _) => serde_json::from_slice(&plain).map_err(Error::failed).with_context(|| place.url()),
        }
    }

    pub async fn put_record(&self, name: &str, record: &(impl Serialize + Sync)) -> Result<()> {
        let sealed = self.seal(serde_json::to_vec(record).map_err(Error::failed)?).await?;
        self.location.join(name).put(sealed, Condition::Always).await.map(drop)
    }

    async fn seal(&self, plain: Vec<u8>) -> Result<Vec<u8>> {
        match &self.cipher {
            Some(cipher) => cipher.seal(&plain).await,
            None => Ok(plain),
        }
    }

    /// Also says whether it was encrypted.
    async fn unseal(&self, stored: &Bytes) -> Result<(Bytes, bool)> {
        match (Envelope::parse(stored), &self.cipher) {
            (None, _) => Ok((stored.clone(), false)),
            (Some(envelope), Some(cipher)) => Ok((cipher.open(&envelope).await?.into(), true)),
            (Some(_), None) => Err(Error::failed("the archive is encrypted, and no password was given")
                .with_hint("set encryption = {password = {file = ..}} in the spec, or pass --encrypt")),
        }
    }
}

fn signed(manifest: &Manifest, extension: Extension) -> Extension {
    let extension = Extension { version: EXTENSION_VERSION, ..extension };
    Extension { checksum: manifest.checksum(&extension), ..extension }
}
