//! An S3 server in memory. `s3s` speaks the protocol and checks signatures; conditional writes are atomic.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::SystemTime;

use bytes::Bytes;
use futures::TryStreamExt;
use hyper_util::rt::TokioIo;
use s3s::dto::*;
use s3s::{S3Request, S3Response, S3Result, s3_error};
use sha2::{Digest, Sha256};

use super::cluster::RUNTIME;

pub const ACCESS_KEY: &str = "test-key";
pub const SECRET_KEY: &str = "test-secret";
const BUCKET: &str = "bucket";
/// Short, so that every test follows continuation tokens.
const PAGE_LENGTH: usize = 50;
const SMALLEST_PIECE: usize = 5 << 20;

/// Holds the one bucket `s3://bucket`, and takes the credentials that every [`Scratch`](super::Scratch) has.
pub struct S3 {
    url: String,
    bucket: Bucket,
    listener: tokio::task::JoinHandle<()>,
}

#[derive(Default)]
pub struct State {
    objects: BTreeMap<String, (Bytes, SystemTime)>,
    /// The key and the pieces of each open upload, by its id.
    pub uploads: BTreeMap<String, (String, BTreeMap<i32, Bytes>)>,
    pub ignores_conditions: bool,
    pub denies_listing: bool,
    pub has_object_lock: bool,
}

impl S3 {
    pub fn new() -> Self {
        let (bucket, socket) =
            (Bucket::default(), RUNTIME.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap());
        let mut service = s3s::service::S3ServiceBuilder::new(bucket.clone());
        service.set_auth(s3s::auth::SimpleAuth::from_single(ACCESS_KEY, SECRET_KEY));
        let (service, url) = (service.build(), format!("http://{}", socket.local_addr().unwrap()));
        let listener = RUNTIME.spawn(async move {
            while let Ok((stream, _)) = socket.accept().await {
                let _ = stream.set_nodelay(true);
                tokio::spawn(
                    hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(stream), service.clone()),
                );
            }
        });
        Self { url, bucket, listener }
    }

    /// For `s3 = {endpoint = ..}` or S3_ENDPOINT.
    pub fn url(&self) -> String {
        self.url.clone()
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.bucket.0.lock().unwrap()
    }

    /// Those that contain `text`, in order.
    pub fn keys(&self, text: &str) -> Vec<String> {
        self.state().objects.keys().filter(|key| key.contains(text)).cloned().collect()
    }

    #[track_caller]
    pub fn get(&self, key: &str) -> Vec<u8> {
        let object = self.state().objects.get(key).cloned();
        object.unwrap_or_else(|| panic!("there is no {key}")).0.into()
    }

    /// All objects at one moment.
    pub fn objects(&self) -> BTreeMap<String, Bytes> {
        self.state().objects.iter().map(|(key, (bytes, _))| (key.clone(), bytes.clone())).collect()
    }

    pub fn put(&self, key: &str, content: impl Into<Vec<u8>>) {
        self.state().objects.insert(key.to_owned(), (content.into().into(), SystemTime::now()));
    }

    pub fn delete(&self, key: &str) {
        self.state().objects.remove(key);
    }
}

impl Drop for S3 {
    fn drop(&mut self) {
        self.listener.abort();
    }
}

#[derive(Clone, Default)]
struct Bucket(Arc<Mutex<State>>);

impl Bucket {
    fn open(&self, name: &str) -> S3Result<MutexGuard<'_, State>> {
        if name == BUCKET { Ok(self.0.lock().unwrap()) } else { Err(s3_error!(NoSuchBucket)) }
    }
}

impl State {
    fn check_md5(&self, md5: Option<&String>) -> S3Result<()> {
        if self.has_object_lock && md5.is_none() {
            return Err(s3_error!(InvalidRequest, "Content-MD5 OR x-amz-checksum- HTTP header is required"));
        }
        Ok(())
    }

    fn object(&self, key: &str) -> S3Result<(Bytes, SystemTime)> {
        self.objects.get(key).cloned().ok_or_else(|| s3_error!(NoSuchKey))
    }

    fn store(
        &mut self,
        key: String,
        content: Bytes,
        if_match: Option<IfMatch>,
        if_none_match: Option<IfNoneMatch>,
    ) -> S3Result<()> {
        let differs = |expected: IfMatch| self.object(&key).map(|(old, _)| expected.into_etag() != tag(&old));
        if !self.ignores_conditions
            && (if_match.map_or(Ok(false), differs)? || if_none_match.is_some() && self.objects.contains_key(&key))
        {
            return Err(s3_error!(PreconditionFailed));
        }
        self.objects.insert(key, (content, SystemTime::now()));
        Ok(())
    }
}

fn tag(content: &[u8]) -> Option<ETag> {
    Some(ETag::Strong(hex::encode(&Sha256::digest(content)[..16])))
}

async fn receive(body: Option<StreamingBlob>) -> S3Result<Bytes> {
    let Some(body) = body else { return Ok(Bytes::new()) };
    Ok(body.try_collect::<Vec<_>>().await.map_err(|_| s3_error!(IncompleteBody))?.concat().into())
}

type Answer<T> = S3Result<S3Response<T>>;

#[async_trait::async_trait]
impl s3s::S3 for Bucket {
    async fn put_object(&self, S3Request { input, .. }: S3Request<PutObjectInput>) -> Answer<PutObjectOutput> {
        let content = receive(input.body).await?;
        self.open(&input.bucket)?.check_md5(input.content_md5.as_ref())?;
        let e_tag = tag(&content);
        self.open(&input.bucket)?.store(input.key, content, input.if_match, input.if_none_match)?;
        Ok(S3Response::new(PutObjectOutput { e_tag, ..Default::default() }))
    }

    async fn get_object(&self, S3Request { input, .. }: S3Request<GetObjectInput>) -> Answer<GetObjectOutput> {
        let (whole, modified) = self.open(&input.bucket)?.object(&input.key)?;
        if input.if_match.is_some_and(|expected| expected.into_etag() != tag(&whole)) {
            return Err(s3_error!(PreconditionFailed));
        }
        let range = input.range.map(|range| range.check(whole.len() as u64)).transpose()?;
        let content =
            range.as_ref().map_or(whole.clone(), |range| whole.slice(range.start as usize..range.end as usize));
        Ok(S3Response::new(GetObjectOutput {
            e_tag: tag(&whole),
            last_modified: Some(modified.into()),
            content_length: Some(content.len() as i64),
            content_range: range.map(|range| format!("bytes {}-{}/{}", range.start, range.end - 1, whole.len())),
            body: Some(s3s::Body::from(content).into()),
            ..Default::default()
        }))
    }

    async fn head_object(&self, S3Request { input, .. }: S3Request<HeadObjectInput>) -> Answer<HeadObjectOutput> {
        let (content, modified) = self.open(&input.bucket)?.object(&input.key)?;
        let (e_tag, content_length, last_modified) = (tag(&content), Some(content.len() as i64), Some(modified.into()));
        Ok(S3Response::new(HeadObjectOutput { e_tag, content_length, last_modified, ..Default::default() }))
    }

    async fn delete_object(&self, S3Request { input, .. }: S3Request<DeleteObjectInput>) -> Answer<DeleteObjectOutput> {
        self.open(&input.bucket)?.objects.remove(&input.key);
        Ok(S3Response::new(Default::default()))
    }

    async fn list_objects_v2(
        &self,
        S3Request { input, headers, .. }: S3Request<ListObjectsV2Input>,
    ) -> Answer<ListObjectsV2Output> {
        // A header, since the query is signed.
        let longest = if headers.contains_key("one-key-page") { 1 } else { PAGE_LENGTH };
        let state = self.open(&input.bucket)?;
        if state.denies_listing {
            return Err(s3_error!(AccessDenied, "Access Denied"));
        }
        let prefix = input.prefix.unwrap_or_default();
        let from = input.continuation_token.unwrap_or(prefix.clone());
        let mut rest = state.objects.range(from..).take_while(|(key, _)| key.starts_with(&prefix));
        let page = rest.by_ref().take(longest).map(|(key, (content, modified))| Object {
            key: Some(key.clone()),
            size: Some(content.len() as i64),
            e_tag: tag(content),
            last_modified: Some((*modified).into()),
            ..Default::default()
        });
        let (contents, next) = (Some(page.collect()), rest.next().map(|(key, _)| key.clone()));
        let is_truncated = Some(next.is_some());
        Ok(S3Response::new(ListObjectsV2Output {
            contents,
            is_truncated,
            next_continuation_token: next,
            ..Default::default()
        }))
    }

    async fn create_multipart_upload(
        &self,
        S3Request { input, .. }: S3Request<CreateMultipartUploadInput>,
    ) -> Answer<CreateMultipartUploadOutput> {
        let id = format!("{:016x}", fastrand::u64(..));
        self.open(&input.bucket)?.uploads.insert(id.clone(), (input.key, BTreeMap::new()));
        Ok(S3Response::new(CreateMultipartUploadOutput { upload_id: Some(id), ..Default::default() }))
    }

    async fn upload_part(&self, S3Request { input, .. }: S3Request<UploadPartInput>) -> Answer<UploadPartOutput> {
        let content = receive(input.body).await?;
        let (e_tag, mut state) = (tag(&content), self.open(&input.bucket)?);
        state.check_md5(input.content_md5.as_ref())?;
        state
            .uploads
            .get_mut(&input.upload_id)
            .ok_or_else(|| s3_error!(NoSuchUpload))?
            .1
            .insert(input.part_number, content);
        Ok(S3Response::new(UploadPartOutput { e_tag, ..Default::default() }))
    }

    async fn complete_multipart_upload(
        &self,
        S3Request { input, .. }: S3Request<CompleteMultipartUploadInput>,
    ) -> Answer<CompleteMultipartUploadOutput> {
        let mut state = self.open(&input.bucket)?;
        let (_, received) = state.uploads.get(&input.upload_id).ok_or_else(|| s3_error!(NoSuchUpload))?;
        let find =
            |part: CompletedPart| received.get(&part.part_number?).filter(|piece| tag(piece) == part.e_tag).cloned();
        let pieces =
            input.multipart_upload.and_then(|upload| upload.parts?.into_iter().map(find).collect::<Option<Vec<_>>>());
        let pieces = pieces.ok_or_else(|| s3_error!(InvalidPart))?;
        if pieces.iter().rev().skip(1).any(|piece| piece.len() < SMALLEST_PIECE) {
            return Err(s3_error!(EntityTooSmall));
        }
        state.store(input.key, pieces.concat().into(), input.if_match, input.if_none_match)?;
        state.uploads.remove(&input.upload_id);
        Ok(S3Response::new(Default::default()))
    }

    async fn abort_multipart_upload(
        &self,
        S3Request { input, .. }: S3Request<AbortMultipartUploadInput>,
    ) -> Answer<AbortMultipartUploadOutput> {
        self.open(&input.bucket)?.uploads.remove(&input.upload_id).ok_or_else(|| s3_error!(NoSuchUpload))?;
        Ok(S3Response::new(Default::default()))
    }

    async fn list_multipart_uploads(
        &self,
        S3Request { input, .. }: S3Request<ListMultipartUploadsInput>,
    ) -> Answer<ListMultipartUploadsOutput> {
        let (state, prefix) = (self.open(&input.bucket)?, input.prefix.unwrap_or_default());
        let open = state.uploads.iter().filter(|(_, (key, _))| key.starts_with(&prefix));
        let uploads = open.map(|(id, (key, _))| MultipartUpload {
            key: Some(key.clone()),
            upload_id: Some(id.clone()),
            ..Default::default()
        });
        Ok(S3Response::new(ListMultipartUploadsOutput { uploads: Some(uploads.collect()), ..Default::default() }))
    }
}
