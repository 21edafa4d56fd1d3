//! The immutable objects of a generation, hashed and encrypted on their way.

use futures::{StreamExt, TryStreamExt, stream};
use ytferry_engine::{Context, Error, Result, Retry};
use ytferry_model::yson::{self, Map};

use crate::store::{ByteStream, Condition, Outcome, collect};
use crate::{Folder, Manifest, ObjectRef, Tally};

const DELETIONS_AT_ONCE: usize = 16;

/// `content`, ending with an error unless it has this size and hash.
fn verified(content: ByteStream, size: u64, sha256: String) -> ByteStream {
    let tally = Tally::default();
    let content = tally.watch(content);
    let verdict = async move {
        match tally.total() {
            (found, _) if found != size => {
                Some(Err(Error::failed(format!("it holds {found} bytes instead of {size}"))))
            }
            (_, found) if found != sha256 => Some(Err(Error::failed("its SHA-256 is not the one in the manifest"))),
            _ => None,
        }
    };
    content.chain(stream::once(verdict).filter_map(std::future::ready)).boxed()
}

impl Folder {
    /// Makes one attempt to store a new object. An object that is already there is never replaced.
    pub async fn write_object(&self, name: &str, content: ByteStream) -> Result<ObjectRef> {
        let (object, is_same) = self.offer_object(name, content).await?;
        if is_same { Ok(object) } else { Err(self.taken(name)) }
    }

    /// The error for an object that holds something else than was to be written.
    pub fn taken(&self, name: &str) -> Error {
        Error::failed(format!("another export wrote {}", self.location.join(name).url()))
    }

    /// Stores `content` unless the name is taken. Gives the object that is there now, and whether it holds `content`.
    pub async fn offer_object(&self, name: &str, content: ByteStream) -> Result<(ObjectRef, bool)> {
        let (place, plain, stored) = (self.location.join(name), Tally::default(), Tally::default());
        let content = match &self.cipher {
            Some(cipher) => cipher.encrypt(plain.watch(content)).await?,
            None => content,
        };
        let outcome = place.store.upload(&place.key, stored.watch(content), Condition::Absent).await?;
        let written = self.describe(name, &stored, &plain);
        if outcome == Outcome::Written {
            return Ok((written, true));
        }
        // An attempt whose answer was lost has stored the same content, though perhaps under another salt.
        let (plain, stored) = (Tally::default(), Tally::default());
        let mut present = stored.watch(place.store.read(&place.key, None).await?);
        if let Some(cipher) = &self.cipher {
            present = plain.watch(cipher.decrypt(present).await?);
        }
        present.try_for_each(|_| async { Ok(()) }).await?;
        let present = self.describe(name, &stored, &plain);
        let is_same = present.content_sha256() == written.content_sha256();
        Ok((present, is_same))
    }

    fn describe(&self, name: &str, stored: &Tally, plain: &Tally) -> ObjectRef {
        let (size, sha256) = stored.total();
        let (plaintext_size, plaintext_sha256) = self.cipher.as_ref().map(|_| plain.total()).unzip();
        ObjectRef { key: self.recorded_key(name), size, sha256, plaintext_size, plaintext_sha256 }
    }

    /// Makes one attempt. The stream is decrypted, and ends without an error only if it matches `object`.
    pub async fn read_object(&self, name: &str, object: &ObjectRef) -> Result<ByteStream> {
        let place = self.location.join(name);
        let url = place.url();
        let locate = move |error: Error| if error.message.contains(&url) { error } else { error.context(&url) };
        let mut content = verified(place.store.read(&place.key, None).await?, object.size, object.sha256.clone());
        if let (Some(cipher), Some(size)) = (&self.cipher, object.plaintext_size) {
            content =
                verified(cipher.decrypt(content).await.map_err(&locate)?, size, object.content_sha256().to_owned());
        }
        Ok(content.map_err(locate).boxed())
    }

    pub async fn read_attributes(&self, manifest: &Manifest, retry: &Retry) -> Result<Map> {
        let name = &manifest.attributes_name();
        let bytes = retry.run(|_| async { collect(self.read_object(name, &manifest.attributes).await?).await }).await?;
        yson::parse(bytes)
            .and_then(|node| node.into_map().ok_or_else(|| yson::SyntaxError::new(0, "it is not a map")))
            .with_context(|| self.location.join(name).url())
    }

    pub async fn delete(&self, names: Vec<String>) -> Result<()> {
        let delete = |name: String| async move { self.location.join(&name).delete().await };
        stream::iter(names).map(Ok).try_for_each_concurrent(DELETIONS_AT_ONCE, delete).await
    }
}
