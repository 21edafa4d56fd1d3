//! Uploading a stream of unknown length: one piece is filled while the one before it travels.

use aws_sdk_s3::types::{CompletedMultipartUpload, CompletedPart};
use bytes::{Bytes, BytesMut};
use futures::TryStreamExt;
use ytferry_engine::{Error, Result, cleanup};

use super::s3::S3;
use super::s3_client::status;
use super::{ByteStream, Condition, Outcome, Store, patient_body};

pub(super) const BUFFERS: usize = 2;
/// An upload has at most 10,000 pieces, so they double in size after each run of this many.
const PIECES_OF_ONE_SIZE: usize = 2000;

pub(super) async fn upload(store: &S3, key: &str, content: ByteStream, condition: Condition) -> Result<Outcome> {
    let mut input = Input { content: Some(content), rest: Bytes::new() };
    let mut piece = input.fill(BytesMut::new(), store.piece_bytes).await?;
    if input.content.is_none() {
        return store.put(key, piece, condition).await;
    }
    let mut upload = cleanup::open_guarded(Upload::start(store.clone(), key.to_owned())).await?;
    let (mut parts, mut spare) = (Vec::new(), BytesMut::with_capacity(store.piece_bytes));
    while !piece.is_empty() {
        let size = store.piece_bytes << (parts.len() / PIECES_OF_ONE_SIZE);
        let (part, next) = tokio::try_join!(upload.send(parts.len() + 1, &piece), input.fill(spare, size))?;
        parts.push(part);
        // Memory that is used again costs no page faults.
        spare = std::mem::replace(&mut piece, next).try_into_mut().unwrap_or_else(|_| BytesMut::with_capacity(size));
    }
    upload.complete(parts, &condition).await
}

struct Input {
    content: Option<ByteStream>,
    rest: Bytes,
}

impl Input {
    /// Gives fewer than `size` bytes only at the end.
    async fn fill(&mut self, mut buffer: BytesMut, size: usize) -> Result<Bytes> {
        buffer.clear();
        while buffer.len() < size
            && let Some(content) = &mut self.content
        {
            if !self.rest.is_empty() {
                let taken = self.rest.split_to(self.rest.len().min(size - buffer.len()));
                if buffer.len() + taken.len() > size / 8 {
                    buffer.reserve(size - buffer.len());
                }
                buffer.extend_from_slice(&taken);
            } else if let Some(next) = content.try_next().await? {
                self.rest = next;
            } else {
                self.content = None;
            }
        }
        Ok(buffer.freeze())
    }
}

/// Aborted when dropped, unless it has completed.
struct Upload {
    store: S3,
    key: String,
    id: String,
    completed: bool,
}

impl Upload {
    async fn start(store: S3, key: String) -> Result<Self> {
        let request = store.client.create_multipart_upload().bucket(&store.bucket).key(&key);
        let attempt = |number| {
            let (store, key, request) = (&store, &key, request.clone());
            async move { store.checked(key, request.send().await).map(|started| (started, number)) }
        };
        let (started, repeats) = store.retry.run(attempt).await?;
        let id =
            started.upload_id.ok_or_else(|| Error::failed("the store gave no upload id").context(store.url(&key)))?;
        let upload = Self { store, key, id, completed: false };
        // An attempt whose answer was lost has opened one too.
        let is_stray = |key: &str, id: &str| key == upload.key && id != upload.id;
        if repeats > 0
            && let Err(error) = discard(&upload.store, &upload.key, is_stray).await
        {
            tracing::debug!("{error}");
        }
        Ok(upload)
    }

    async fn send(&self, number: usize, piece: &Bytes) -> Result<CompletedPart> {
        let (store, number) = (&self.store, i32::try_from(number).unwrap_or(i32::MAX));
        let send = |md5| async move {
            let request = store.client.upload_part().bucket(&store.bucket).key(&self.key).upload_id(&self.id);
            let request = request.part_number(number).set_content_md5(md5);
            let send =
                |body, config| request.body(body).customize().config_override(config).disable_payload_signing().send();
            store.checked(&self.key, patient_body::send(piece, store.retry.idle_timeout, send).await)
        };
        let stored = store.retry.run(|_| store.with_md5(piece, send)).await?;
        Ok(CompletedPart::builder().part_number(number).set_e_tag(stored.e_tag).build())
    }

    async fn complete(&mut self, parts: Vec<CompletedPart>, condition: &Condition) -> Result<Outcome> {
        let (store, key, (if_match, if_none_match)) = (&self.store, &self.key, condition.headers());
        let request = (store.client.complete_multipart_upload().bucket(&store.bucket).key(key).upload_id(&self.id))
            .multipart_upload(CompletedMultipartUpload::builder().set_parts(Some(parts)).build())
            .set_if_match(if_match)
            .set_if_none_match(if_none_match);
        let attempt = |_| async {
            match request.clone().send().await {
                // After a conflict the upload cannot be completed, and has to be made again.
                Err(error) if status(&error) == Some(409) => Ok(None),
                answer => store.unless_absent(key, answer),
            }
        };
        self.completed = store.retry.run(attempt).await?.is_some();
        if self.completed {
            Ok(Outcome::Written)
        } else if *condition == Condition::Always || store.stat(key).await?.is_none() {
            Err(Error::transient("the store forgot the upload").context(store.url(key)))
        } else {
            Ok(Outcome::Refused)
        }
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        if !self.completed {
            let (store, key, id) = (self.store.clone(), self.key.clone(), std::mem::take(&mut self.id));
            cleanup::spawn(
                async move { abort(&store, &key, &id).await.unwrap_or_else(|error| tracing::debug!("{error}")) },
            );
        }
    }
}

async fn abort(store: &S3, key: &str, id: &str) -> Result<()> {
    let request = store.client.abort_multipart_upload().bucket(&store.bucket).key(key).upload_id(id);
    store.retry.run(|_| async { store.unless_absent(key, request.clone().send().await) }).await.map(drop)
}

/// Aborts the open uploads below `prefix` whose key and id are `chosen`.
pub(super) async fn discard(store: &S3, prefix: &str, chosen: impl Fn(&str, &str) -> bool) -> Result<()> {
    let mut request = store.client.list_multipart_uploads().bucket(&store.bucket).prefix(prefix);
    loop {
        let page = store.retry.run(|_| async { store.checked(prefix, request.clone().send().await) }).await?;
        for upload in page.uploads() {
            if let Some((key, id)) = upload.key().zip(upload.upload_id()).filter(|(key, id)| chosen(key, id)) {
                abort(store, key, id).await?;
            }
        }
        if page.is_truncated != Some(true) || page.next_key_marker.is_none() {
            return Ok(());
        }
        request = request.set_key_marker(page.next_key_marker).set_upload_id_marker(page.next_upload_id_marker);
    }
}
