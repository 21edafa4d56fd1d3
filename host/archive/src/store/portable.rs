//! A bucket on its way to a job, which has none of the launcher's AWS configuration.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use aws_sdk_s3::config::{Credentials, ProvideCredentials, SharedCredentialsProvider};
use aws_sdk_s3::presigning::PresigningConfig;
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;
use url::{Host, Url};
use ytferry_engine::remote::{Kit, Secret};
use ytferry_engine::{Error, Fault, Result, Retry};

use super::s3::S3;
use super::s3_client::{Access, CREDENTIALS_HINT};
use super::{Location, S3Options, Store};

const SHORTEST_USE: Duration = Duration::from_secs(60);

#[derive(Clone, Serialize, Deserialize)]
pub struct PackedStore {
    bucket: String,
    options: S3Options,
    ca_bundle: Option<PathBuf>,
    key_id: Secret,
    key: Secret,
    session_token: Option<Secret>,
}

#[derive(Serialize, Deserialize)]
pub struct PackedLocation {
    store: PackedStore,
    key: String,
}

/// What an [`S3`] needs to describe itself.
pub(super) struct Packer {
    provider: Option<SharedCredentialsProvider>,
    ca_bundle: Option<PathBuf>,
    /// With the time at which to ask for new credentials, if these expire.
    latest: Mutex<Option<(PackedStore, Option<SystemTime>)>>,
}

impl Packer {
    pub fn new(provider: Option<SharedCredentialsProvider>, access: Access) -> Self {
        Self { provider, ca_bundle: access.ca_bundle, latest: Mutex::default() }
    }

    /// Temporary credentials are replaced halfway through their life, upon which the executor starts new jobs.
    pub async fn pack(&self, store: &S3, kit: &Kit) -> Result<PackedStore> {
        let (mut latest, now) = (self.latest.lock().await, SystemTime::now());
        if let Some((packed, _)) = latest.as_ref().filter(|(_, renewal)| renewal.is_none_or(|time| now < time)) {
            return Ok(packed.clone());
        }
        let provider = self.provider.as_ref().ok_or_else(|| Error::failed("there are no S3 credentials"))?;
        let credentials = provider.provide_credentials().await;
        let credentials =
            credentials.map_err(|error| Error::from_cause(Fault::Final, &error).with_hint(CREDENTIALS_HINT))?;
        let packed = PackedStore {
            bucket: store.bucket.clone(),
            options: resolved_options(store, kit).await?,
            ca_bundle: self.ca_bundle.as_ref().map(|file| kit.pack_local_file(file)).transpose()?.map(PathBuf::from),
            key_id: kit.pack_secret(credentials.access_key_id()),
            key: kit.pack_secret(credentials.secret_access_key()),
            session_token: credentials.session_token().map(|token| kit.pack_secret(token)),
        };
        let halfway = |end: SystemTime| now + (end.duration_since(now).unwrap_or_default() / 2).max(SHORTEST_USE);
        *latest = Some((packed.clone(), credentials.expiry().map(halfway)));
        Ok(packed)
    }
}

/// Many settings decide where the SDK sends a request, so this asks it for an object's address. Nothing is sent.
async fn resolved_options(store: &S3, kit: &Kit) -> Result<S3Options> {
    let lifetime = PresigningConfig::expires_in(Duration::from_secs(1)).map_err(Error::failed)?;
    let request =
        store.checked("", store.client.get_object().bucket(&store.bucket).key("k").presigned(lifetime).await)?;
    let url = Url::parse(request.uri()).map_err(Error::failed)?;
    let is_loopback = match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        _ => url.domain().is_some_and(|name| name.rsplit('.').next() == Some("localhost")),
    };
    kit.check_server(format_args!("the store of {}", store.url("")), is_loopback)?;
    let (origin, bucket) = (url.origin().ascii_serialization(), &store.bucket);
    let (endpoint, path_style) = match url.path().strip_suffix(&format!("/{bucket}/k")) {
        Some(prefix) => (origin + prefix, true),
        None => (origin.replacen(&format!("//{bucket}."), "//", 1) + url.path().trim_end_matches("/k"), false),
    };
    Ok(S3Options {
        endpoint: Some(endpoint),
        region: store.client.config().region().map(ToString::to_string),
        path_style: Some(path_style),
        piece_size_mib: u32::try_from(store.piece_bytes >> 20).ok(),
    })
}

impl Location {
    pub async fn pack(&self, kit: &Kit) -> Result<PackedLocation> {
        Ok(PackedLocation { store: self.store.pack(&self.key, kit).await?, key: self.key.clone() })
    }
}

impl PackedLocation {
    pub async fn unpack(self, kit: &Kit, retry: &Retry) -> Result<Location> {
        let connect = async {
            let PackedStore { bucket, options, ca_bundle, key_id, key, session_token } = self.store.clone();
            let token = session_token.map(|token| kit.reveal_text(token)).transpose()?;
            let credentials = Credentials::new(kit.reveal_text(key_id)?, kit.reveal_text(key)?, token, None, "vault");
            let access = Access { credentials: Some(credentials), ca_bundle };
            Ok(Arc::new(S3::connect(&bucket, &options, access, retry.clone()).await?))
        };
        Ok(Location { store: kit.once(&self.store, connect).await?, key: self.key })
    }
}
