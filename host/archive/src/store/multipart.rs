//! Uploading a stream of unknown length: one piece is filled while the one before it travels.

use aws_sdk_s3::types::{CompletedMultipartUpload, CompletedPart};
use bytes::{Bytes, BytesMut};
use futures::TryStreamExt;
use ytferry_engine::{Error, Result, cleanup};

use super::s3::S3;
use super::{ByteStream, Condition, Outcome, Store};

pub(super) const BUFFERS: usize = 2;
/// An upload has at most 10,000 pieces, so they double in size after each run of this many.
const PIECES_OF_ONE_SIZE: usize = 2000;

pub(super) async fn upload(store: &S3, key: &str, content: ByteStream, condition: Condition) -> Result<Outcome> {
    let mut input = Input { content: Some(content), rest: Bytes::new() };
    let mut piece = input.fill(BytesMut::new(), store.piece_bytes).await?;
    if input.content.is_none() {
        return store.put(key, piece, condition).await;
    }
    let mut upload = Upload::start(store, key).await?;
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
struct Upload<'a> {
    store: &'a S3,
    key: &'a str,
    id: String,
    completed: bool,
}

impl<'a> Upload<'a> {
    async fn start(store: &'a S3, key: &'a str) -> Result<Self> {
        let request = store.client.create_multipart_upload().bucket(&store.bucket).key(key);
        let started = store.retry.run(|_| async { store.checked(key, request.clone().send().await) }).await?;
        let id =
            started.upload_id.ok_or_else(|| Error::failed("the store gave no upload id").context(store.url(key)))?;
        Ok(Self { store, key, id, completed: false })
    }

    async fn send(&self, number: usize, piece: &Bytes) -> Result<CompletedPart> {
        let (store, number) = (self.store, i32::try_from(number).unwrap_or(i32::MAX));
        let attempt = |_| async {
            let request = store.client.upload_part().bucket(&store.bucket).key(self.key).upload_id(&self.id);
            // Signing would hash every byte a second time.
            let request = request.part_number(number).body(piece.clone().into()).customize().disable_payload_signing();
            store.checked(self.key, request.send().await)
        };
        Ok(CompletedPart::builder().part_number(number).set_e_tag(store.retry.run(attempt).await?.e_tag).build())
    }

    async fn complete(&mut self, parts: Vec<CompletedPart>, condition: &Condition) -> Result<Outcome> {
        let (store, key, (if_match, if_none_match)) = (self.store, self.key, condition.headers());
        let request = (store.client.complete_multipart_upload().bucket(&store.bucket).key(key).upload_id(&self.id))
            .multipart_upload(CompletedMultipartUpload::builder().set_parts(Some(parts)).build())
            .set_if_match(if_match)
            .set_if_none_match(if_none_match);
        self.completed =
            store.retry.run(|_| async { store.unless_absent(key, request.clone().send().await) }).await?.is_some();
        match (self.completed, condition) {
            (true, _) => Ok(Outcome::Written),
            (false, Condition::Always) => Err(Error::transient("the store forgot the upload").context(store.url(key))),
            (false, _) => Ok(Outcome::Refused),
        }
    }
}

impl Drop for Upload<'_> {
    fn drop(&mut self) {
        if !self.completed {
            let (store, key, id) = (self.store.clone(), self.key.to_owned(), std::mem::take(&mut self.id));
            cleanup::spawn(
                async move { abort(&store, &key, &id).await.unwrap_or_else(|error| tracing::debug!("{error}")) },
            );
        }
    }
}

pub(super) async fn abort(store: &S3, key: &str, id: &str) -> Result<()> {
    let request = store.client.abort_multipart_upload().bucket(&store.bucket).key(key).upload_id(id);
    store.unless_absent(key, request.send().await).map(drop)
}
