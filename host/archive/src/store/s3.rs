//! A bucket of AWS S3 or of a compatible store.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use async_trait::async_trait;
use aws_sdk_s3::config::http::HttpResponse;
use aws_sdk_s3::error::{ProvideErrorMetadata, SdkError};
use aws_sdk_s3::primitives::DateTime;
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use md5::{Digest, Md5};
use ytferry_engine::remote::Kit;
use ytferry_engine::{Context, Error, Fault, Result, Retry};

use super::portable::{PackedStore, Packer};
use super::s3_client::{Access, explain, status};
use super::{ByteStream, Condition, Entry, Object, Outcome, S3Options, Store, Version};
use super::{collect, join, missing, multipart, patient_body};

#[derive(Clone)]
pub(super) struct S3 {
    pub client: aws_sdk_s3::Client,
    pub bucket: String,
    pub retry: Retry,
    pub piece_bytes: usize,
    reached: Arc<AtomicBool>,
    /// A bucket with Object Lock refuses uploads without their MD5. Others are spared its cost.
    needs_md5: Arc<AtomicBool>,
    packer: Arc<Packer>,
}

impl Condition {
    /// The values of `If-Match` and `If-None-Match`.
    pub(super) fn headers(&self) -> (Option<String>, Option<String>) {
        match self {
            Self::Always => (None, None),
            Self::Absent => (None, Some("*".to_owned())),
            Self::Is(version) => (Some(version.0.clone()), None),
        }
    }
}

impl S3 {
    pub async fn connect(bucket: &str, options: &S3Options, access: Access, retry: Retry) -> Result<Self> {
        let (piece_bytes, (client, provider)) =
            (options.piece_bytes()?, Box::pin(options.client(&access, retry.idle_timeout)).await?);
        let packer = Packer::new(provider, access).into();
        Ok(Self {
            client,
            bucket: bucket.to_owned(),
            retry,
            piece_bytes,
            reached: Arc::default(),
            needs_md5: Arc::default(),
            packer,
        })
    }

    pub fn checked<T, E>(&self, key: &str, answer: Result<T, SdkError<E, HttpResponse>>) -> Result<T>
    where
        E: ProvideErrorMetadata + std::error::Error + 'static,
    {
        let answered = answer.as_ref().err().is_none_or(|error| status(error).is_some());
        let reached = self.reached.fetch_or(answered, Relaxed);
        answer.map_err(|error| explain(&error, reached).context(self.url(key)))
    }

    /// One attempt at a request that carries `bytes`, which `send` is given the `Content-MD5` for.
    pub async fn with_md5<T, F: Future<Output = Result<T>>>(
        &self,
        bytes: &Bytes,
        send: impl FnOnce(Option<String>) -> F,
    ) -> Result<T> {
        if self.needs_md5.load(Relaxed) {
            let bytes = bytes.clone();
            return send(Some(tokio::task::spawn_blocking(move || BASE64_STANDARD.encode(Md5::digest(bytes))).await?))
                .await;
        }
        send(None).await.map_err(|error| {
            if !error.message.to_lowercase().contains("content-md5") {
                return error;
            }
            self.needs_md5.store(true, Relaxed);
            error.with_fault(Fault::Transient)
        })
    }

    /// As [`S3::checked`], with `None` for a missing object or a false condition.
    pub fn unless_absent<T, E>(&self, key: &str, answer: Result<T, SdkError<E, HttpResponse>>) -> Result<Option<T>>
    where
        E: ProvideErrorMetadata + std::error::Error + 'static,
    {
        let absent = answer
            .as_ref()
            .is_err_and(|error| matches!(status(error), Some(404 | 412)) && error.code() != Some("NoSuchBucket"));
        let answer = self.checked(key, answer);
        if absent { Ok(None) } else { answer.map(Some) }
    }

    async fn open(&self, key: &str, range: Option<Range<u64>>) -> Result<Option<(Version, ByteStream)>> {
        let header = range.as_ref().map(|range| format!("bytes={}-{}", range.start, range.end - 1));
        let answer = self.client.get_object().bucket(&self.bucket).key(key).set_range(header).send().await;
        let Some(object) = self.unless_absent(key, answer)? else { return Ok(None) };
        let url = self.url(key);
        if range.is_some_and(|range| object.content_length != (range.end - range.start).try_into().ok()) {
            return Err(Error::failed("the store did not send the range that was asked for").context(url));
        }
        let idle_timeout = self.retry.idle_timeout;
        let next = move |mut body: aws_sdk_s3::primitives::ByteStream| async move {
            let piece = tokio::time::timeout(idle_timeout, body.try_next()).await;
            let piece = piece.map_err(|_| Error::transient("the store went silent"))?;
            Ok(piece.map_err(|error| Error::from_cause(Fault::Transient, &error))?.map(|piece| (piece, body)))
        };
        let pieces = stream::try_unfold(object.body, next).map_err(move |error: Error| error.context(&url));
        Ok(Some((Version(object.e_tag.unwrap_or_default()), pieces.boxed())))
    }

    /// Gives the token of the next page too.
    async fn list_page(&self, prefix: &str, token: Option<String>) -> Result<(Vec<Entry>, Option<String>)> {
        let request = self.client.list_objects_v2().bucket(&self.bucket).prefix(prefix).set_continuation_token(token);
        let page = self
            .retry
            .run(|_| async { self.checked(prefix, request.clone().send().await) })
            .await
            .context("cannot list")?;
        let next = page.next_continuation_token.filter(|_| page.is_truncated == Some(true));
        if page.is_truncated == Some(true) && next.is_none() {
            return Err(Error::failed("the store cut the listing short").context(self.url(prefix)));
        }
        let objects = page.contents.unwrap_or_default().into_iter();
        let entries = objects
            .map(|object| entry(object.key.unwrap_or_default(), object.size, object.last_modified, object.e_tag));
        Ok((entries.filter(|entry| entry.key.starts_with(prefix) && !entry.key.ends_with('/')).collect(), next))
    }
}

fn entry(key: String, size: Option<i64>, modified: Option<DateTime>, tag: Option<String>) -> Entry {
    let modified = modified.and_then(|time| time.to_millis().ok()).unwrap_or(0);
    let size = size.unwrap_or(0).unsigned_abs();
    Entry { key, size, modified, tag: tag.unwrap_or_else(|| format!("{size}-{modified}")) }
}

#[async_trait]
impl Store for S3 {
    fn url(&self, key: &str) -> String {
        format!("s3://{}", join(&self.bucket, key))
    }

    async fn stat(&self, key: &str) -> Result<Option<Entry>> {
        let request = self.client.head_object().bucket(&self.bucket).key(key);
        let head = self.retry.run(|_| async { self.unless_absent(key, request.clone().send().await) }).await?;
        Ok(head.map(|head| entry(key.to_owned(), head.content_length, head.last_modified, head.e_tag)))
    }

    async fn get(&self, key: &str) -> Result<Option<Object>> {
        let attempt = |_| async {
            let Some((version, content)) = self.open(key, None).await? else { return Ok(None) };
            Ok(Some(Object { bytes: collect(content).await?, version }))
        };
        self.retry.run(attempt).await
    }

    async fn read(&self, key: &str, range: Option<Range<u64>>) -> Result<ByteStream> {
        if range.as_ref().is_some_and(Range::is_empty) {
            return Ok(stream::empty().boxed());
        }
        Ok(self.open(key, range).await?.ok_or_else(missing).context(self.url(key))?.1)
    }

    async fn put(&self, key: &str, bytes: Bytes, condition: Condition) -> Result<Outcome> {
        let (bytes, condition) = (&bytes, &condition);
        let send = |attempt: u32, md5| async move {
            let (if_match, if_none_match) = condition.headers();
            let request = self.client.put_object().bucket(&self.bucket).key(key).set_content_md5(md5);
            let request = request.set_if_match(if_match).set_if_none_match(if_none_match);
            let answer = if bytes.len() <= patient_body::SLICE_BYTES {
                request.body(bytes.clone().into()).send().await
            } else {
                let send = |body, config| {
                    request.body(body).customize().config_override(config).disable_payload_signing().send()
                };
                patient_body::send(bytes, self.retry.idle_timeout, send).await
            };
            if *condition == Condition::Always {
                return self.checked(key, answer).map(|_| Outcome::Written);
            }
            // A repeat is refused if the attempt whose answer was lost had succeeded.
            let written = self.unless_absent(key, answer)?.is_some()
                || attempt > 0 && self.get(key).await?.is_some_and(|stored| stored.bytes == bytes);
            Ok(if written { Outcome::Written } else { Outcome::Refused })
        };
        self.retry.run(|attempt| self.with_md5(bytes, move |md5| send(attempt, md5))).await
    }

    async fn upload(&self, key: &str, content: ByteStream, condition: Condition) -> Result<Outcome> {
        multipart::upload(self, key, content, condition).await
    }

    fn upload_memory(&self) -> u64 {
        (multipart::BUFFERS * self.piece_bytes) as u64
    }

    fn list(&self, directory: &str) -> BoxStream<'_, Result<Entry>> {
        let prefix = if directory.is_empty() { String::new() } else { format!("{directory}/") };
        let next = move |cursor: Option<(String, Option<String>)>| async move {
            let Some((prefix, token)) = cursor else { return Ok::<_, Error>(None) };
            let (entries, token) = self.list_page(&prefix, token).await?;
            Ok(Some((stream::iter(entries).map(Ok), token.map(|token| (prefix, Some(token))))))
        };
        stream::try_unfold(Some((prefix, None)), next).try_flatten().boxed()
    }

    async fn delete(&self, key: &str) -> Result<()> {
        let request = self.client.delete_object().bucket(&self.bucket).key(key);
        self.retry.run(|_| async { self.unless_absent(key, request.clone().send().await) }).await.map(drop)
    }

    async fn discard_uploads(&self, directory: &str, mark: &str) -> Result<()> {
        multipart::discard(self, directory, |key, _| key.contains(mark)).await
    }

    async fn pack(&self, _key: &str, kit: &Kit) -> Result<PackedStore> {
        self.packer.pack(self, kit).await
    }
}
