//! Setting up the AWS SDK, and reading its errors.

use std::path::{Path, PathBuf};
use std::time::Duration;

use aws_config::environment::EnvironmentVariableRegionProvider;
use aws_config::meta::region::RegionProviderChain;
use aws_config::profile::ProfileFileRegionProvider;
use aws_sdk_s3::config::http::HttpResponse;
use aws_sdk_s3::config::retry::RetryConfig;
use aws_sdk_s3::config::timeout::TimeoutConfig;
use aws_sdk_s3::config::{
    BehaviorVersion, Credentials, Region, RequestChecksumCalculation, ResponseChecksumValidation,
    SharedCredentialsProvider, SharedHttpClient, StalledStreamProtectionConfig,
};
use aws_sdk_s3::error::{ProvideErrorMetadata, SdkError};
use aws_smithy_http_client::tls::{self, TlsContext, TrustStore, rustls_provider::CryptoMode};
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};
use ytferry_engine::{Context, Error, Fault, Result};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
pub(super) const CREDENTIALS_HINT: &str =
    "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, for this store";

/// The `s3` entry of a spec. Credentials come from the standard AWS chain.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct S3Options {
    /// By default `S3_ENDPOINT`, then what the AWS configuration says, then AWS itself.
    pub endpoint: Option<String>,
    pub region: Option<String>,
    /// Whether the bucket goes in the path rather than in the host's name. By default it does with an `endpoint`.
    pub path_style: Option<bool>,
    /// The size of the pieces in which a large object is uploaded.
    pub piece_size_mib: Option<u32>,
}

impl std::fmt::Debug for S3Options {
    /// An endpoint can hold a password.
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("S3Options").field("region", &self.region).finish_non_exhaustive()
    }
}

/// What a job is given in place of the launcher's environment.
pub(super) struct Access {
    /// `None` leaves them to the endpoint and the AWS chain.
    pub credentials: Option<Credentials>,
    pub ca_bundle: Option<PathBuf>,
}

impl Access {
    pub fn of_this_machine() -> Self {
        Self { credentials: None, ca_bundle: variable("AWS_CA_BUNDLE").map(PathBuf::from) }
    }
}

impl S3Options {
    pub(super) fn piece_bytes(&self) -> Result<usize> {
        match self.piece_size_mib.unwrap_or(8) {
            mebibytes @ 5..=512 => Ok((mebibytes as usize) << 20),
            other => Err(Error::spec(format!("an upload's pieces must be 5 to 512 MiB, not {other}"))),
        }
    }

    pub(super) async fn client(
        &self,
        access: &Access,
        idle_timeout: Duration,
    ) -> Result<(aws_sdk_s3::Client, Option<SharedCredentialsProvider>)> {
        let region = RegionProviderChain::first_try(self.region.clone().map(Region::new))
            .or_else(EnvironmentVariableRegionProvider::new())
            .or_else(ProfileFileRegionProvider::new())
            .or_else("us-east-1");
        let timeouts =
            TimeoutConfig::builder().connect_timeout(CONNECT_TIMEOUT).operation_attempt_timeout(idle_timeout);
        let mut loader = aws_config::defaults(BehaviorVersion::latest())
            .http_client(http_client(access.ca_bundle.as_deref())?)
            .region(region)
            .timeout_config(timeouts.build());
        if let Some(endpoint) = self.endpoint.clone().or_else(|| variable("S3_ENDPOINT")) {
            let (endpoint, credentials) = split_endpoint(&endpoint)?;
            loader = loader.endpoint_url(endpoint);
            if let Some(credentials) = credentials.or(access.credentials.clone()) {
                loader = loader.credentials_provider(credentials);
            }
        }
        let shared = loader.load().await;
        let has_endpoint = shared.endpoint_url().is_some() || variable("AWS_ENDPOINT_URL_S3").is_some();
        // Many compatible stores refuse the SDK's checksums and the framing that carries them.
        let config = aws_sdk_s3::config::Builder::from(&shared)
            .force_path_style(self.path_style.unwrap_or(has_endpoint))
            .request_checksum_calculation(RequestChecksumCalculation::WhenRequired)
            .response_checksum_validation(ResponseChecksumValidation::WhenRequired)
            .stalled_stream_protection(StalledStreamProtectionConfig::disabled())
            .retry_config(RetryConfig::disabled());
        Ok((aws_sdk_s3::Client::from_conf(config.build()), shared.credentials_provider()))
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty())
}

fn http_client(ca_bundle: Option<&Path>) -> Result<SharedHttpClient> {
    let mut trusted = TrustStore::default();
    if let Some(file) = ca_bundle {
        trusted.add_pem_certificate(std::fs::read(file).context(format!("AWS_CA_BUNDLE {}", file.display()))?);
    }
    let context = TlsContext::builder().with_trust_store(trusted).build().map_err(Error::failed)?;
    let provider = tls::Provider::Rustls(CryptoMode::Ring);
    Ok(aws_smithy_http_client::Builder::new().tls_provider(provider).tls_context(context).build_https())
}

/// Takes a key and a secret out of `https://key:secret@host`.
fn split_endpoint(text: &str) -> Result<(String, Option<Credentials>)> {
    let url = url::Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or_else(|| Error::spec("the S3 endpoint must be written as https://host or http://host:port"))?;
    let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let credentials =
        url.password().map(|secret| Credentials::new(decode(url.username()), decode(secret), None, None, "endpoint"));
    Ok((url.origin().ascii_serialization() + url.path().trim_end_matches('/'), credentials))
}

pub(super) fn status<E>(error: &SdkError<E, HttpResponse>) -> Option<u16> {
    error.raw_response().map(|response| response.status().as_u16())
}

fn was_connected<E: std::error::Error + 'static>(error: &SdkError<E, HttpResponse>) -> bool {
    use std::io::ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset};
    let SdkError::DispatchFailure(failure) = error else { return true };
    let causes = std::iter::successors(std::error::Error::source(error), |cause| cause.source());
    let mut kinds = causes.filter_map(|cause| Some(cause.downcast_ref::<std::io::Error>()?.kind()));
    failure.as_other().is_some() || kinds.any(|kind| matches!(kind, BrokenPipe | ConnectionAborted | ConnectionReset))
}

/// `reached` says whether the endpoint has ever answered: if not, its address is wrong rather than its day bad.
pub(super) fn explain<E>(error: &SdkError<E, HttpResponse>, reached: bool) -> Error
where
    E: ProvideErrorMetadata + std::error::Error + 'static,
{
    let SdkError::ServiceError(refusal) = error else {
        let failure = Error::from_cause(Fault::Final, std::error::Error::source(error).unwrap_or(error));
        return match error {
            SdkError::ConstructionFailure(_) => failure,
            _ if reached || was_connected(error) => failure.with_fault(Fault::Transient),
            SdkError::DispatchFailure(cause) if cause.is_other() => failure.with_hint(CREDENTIALS_HINT),
            _ => failure.context("cannot reach the store").with_hint("check the S3 endpoint's scheme, host and port"),
        };
    };
    let (status, code) = (refusal.raw().status().as_u16(), error.code().unwrap_or_default());
    let words =
        [error.message().unwrap_or_default(), &format!("(HTTP {})", format!("{status} {code}").trim_end())].join(" ");
    let failure = Error::failed(words.trim_start());
    match (status, code) {
        (_, "NoSuchBucket") => failure.with_hint("create the bucket, or check its name and the endpoint"),
        (_, "InvalidAccessKeyId" | "SignatureDoesNotMatch" | "ExpiredToken") => failure.with_hint(CREDENTIALS_HINT),
        (301, _) | (_, "AuthorizationHeaderMalformed") => {
            failure.with_hint("set the bucket's region in s3 = {region = ..}")
        }
        (403, _) => failure.with_hint("the credentials need s3:ListBucket on the bucket, and access to its objects"),
        (200 | 408 | 429 | 500 | 502..=504, _) | (_, "RequestTimeout" | "ConditionalRequestConflict") => {
            failure.with_fault(Fault::Transient)
        }
        _ => failure,
    }
}
