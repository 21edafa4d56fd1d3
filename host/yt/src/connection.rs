//! Single HTTP exchanges with a cluster's proxies. Nothing here retries.

use std::error::Error as _;
use std::time::Duration;

use base64::Engine;
use bytes::Bytes;
use http::header::{ACCEPT_ENCODING, AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use reqwest::{Certificate, RequestBuilder, Response};
use url::Url;
use ytferry_engine::{Context, Error, Fault, Result};
use ytferry_model::yson::{self, Format, Node};

use crate::{Address, Command, Options, failure};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(4);
const GREETING_TIMEOUT: Duration = Duration::from_secs(8);
/// Balancers commonly refuse a header of 8 KiB.
const LONGEST_HEADER: usize = 6000;
const BINARY_YSON: &str = "<format=binary>yson";

/// A pool of connections, with the credentials that go on them.
pub(crate) struct Connection {
    http: reqwest::Client,
    pub options: Options,
}

impl Connection {
    pub fn new(options: Options) -> Result<Self> {
        // It fails only if a provider is installed already.
        #[allow(deprecated, reason = "ring lacks post-quantum algorithms, but builds with only a C compiler")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let mut headers = HeaderMap::new();
        headers.insert("x-yt-header-format", HeaderValue::from_static("<format=text>yson"));
        headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        if let Some(token) = &options.token {
            let mut value = HeaderValue::try_from(format!("OAuth {}", token.reveal())).map_err(Error::spec)?;
            value.set_sensitive(true);
            headers.insert(AUTHORIZATION, value);
        }
        let mut builder = reqwest::Client::builder()
            .user_agent(concat!("ytferry/", env!("CARGO_PKG_VERSION")))
            .default_headers(headers)
            .http1_only()
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT);
        if options.address.is_loopback() {
            builder = builder.no_proxy();
        }
        if let Some(file) = &options.ca_file {
            builder = builder.tls_certs_only(read_certificates(file).context(format!("CA file {}", file.display()))?);
        } else if !options.address.is_secure() {
            // Loading the system's certificates is most of the cost of a short run.
            builder = builder.tls_certs_only([]);
        }
        Ok(Self { http: builder.build().map_err(|error| Error::from_cause(Fault::Final, &error))?, options })
    }

    /// Checks that something answers at the address, so that a wrong one fails at once instead of being retried.
    pub async fn greet(&self) -> Result<()> {
        let greeting = || self.plain(Method::GET, self.options.address.url("/api")).timeout(GREETING_TIMEOUT).send();
        let answer = match greeting().await {
            Err(error) if !error.is_timeout() => greeting().await,
            settled => settled,
        };
        answer.map(drop).map_err(|error| match transport_error(error) {
            error if error.fault == Fault::Final => error,
            error => error.with_fault(Fault::Final).with_hint(
                "check the proxy's address, its port and its scheme (http or https), and that this machine can reach it",
            ),
        })
        .with_context(|| format!("cannot reach {}", self.options.name))
    }

    /// A request outside the API's commands.
    pub fn plain(&self, method: Method, url: Url) -> RequestBuilder {
        self.http.request(method, url)
    }

    pub fn request(&self, host: &Address, command: &Command) -> RequestBuilder {
        let mut request = self.plain(command.method.clone(), host.url(&format!("/api/v4/{}", command.name)));
        if !command.parameters.contains_key("output_format") {
            request = request.header("x-yt-output-format", BINARY_YSON);
        }
        if command.method != Method::GET && !command.parameters.contains_key("input_format") {
            request = request.header("x-yt-input-format", BINARY_YSON);
        }
        let parameters = Node::from(command.parameters.clone());
        if command.method == Method::POST {
            return request
                .header(CONTENT_TYPE, "application/x-yt-yson-binary")
                .body(parameters.to_bytes(Format::Binary));
        }
        if let Some(input) = &command.input {
            request = request.body(input.to_bytes(Format::Binary));
        }
        let text = parameters.to_bytes(Format::Text);
        if text.len() <= LONGEST_HEADER {
            return request.header("x-yt-parameters", text);
        }
        let encoded = base64::engine::general_purpose::STANDARD.encode(text);
        let pieces = encoded.as_bytes().chunks(LONGEST_HEADER).enumerate();
        pieces.fold(request, |request, (index, piece)| request.header(format!("x-yt-parameters-{index}"), piece))
    }

    /// Runs a light command.
    pub async fn call(&self, command: &Command) -> Result<Node> {
        let body = self.fetch(self.request(&self.options.address, command)).await?;
        if body.is_empty() {
            return Ok(Node::ENTITY);
        }
        yson::parse(&body).map_err(|error| not_a_proxy(Error::failed(format!("the answer is not YSON: {error}"))))
    }

    /// The whole body of a successful answer.
    pub async fn fetch(&self, request: RequestBuilder) -> Result<Bytes> {
        let response = request.timeout(self.options.idle_timeout).send().await.map_err(transport_error)?;
        self.check(response).await?.bytes().await.map_err(transport_error)
    }

    /// Turns a refusal into an error. An answer that passes can still fail in its trailers.
    pub async fn check(&self, response: Response) -> Result<Response> {
        let (status, reported) = (response.status(), reported_error(response.headers()));
        if status.is_success() && reported.is_none() {
            return Ok(response);
        }
        let reported = match reported {
            None => {
                let body = tokio::time::timeout(GREETING_TIMEOUT, response.bytes()).await;
                body.ok().and_then(Result::ok).and_then(|body| failure::from_json(&body))
            }
            reported => reported,
        };
        let explained = reported.is_some();
        let mut error = reported.unwrap_or_else(|| Error::failed(format!("HTTP status {status}")));
        if let Some(token) = &self.options.token
            && matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN)
        {
            error.message = error.message.replace(token.reveal(), "<token>");
        }
        Err(match status.as_u16() {
            401 if self.options.token.is_none() => error
                .context("the proxy wants a token, and none was sent")
                .with_hint("set YT_TOKEN or write ~/.yt/token; for the source of a copy, set YT_SOURCE_TOKEN"),
            401 => error
                .context("the token was refused")
                .with_hint("check that the token is for this cluster and has not been revoked"),
            408 | 429 | 500 | 502..=504 => error.with_fault(Fault::Transient),
            _ if explained => error,
            _ => not_a_proxy(error),
        })
    }
}

/// The error in an answer's headers or trailers.
pub(crate) fn reported_error(fields: &HeaderMap) -> Option<Error> {
    let text = |name| fields.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned());
    let code = text("x-yt-response-code").and_then(|code| code.parse::<i64>().ok());
    let error = match fields.get("x-yt-error") {
        Some(json) => failure::from_json(json.as_bytes()),
        None if code.unwrap_or(0) == 0 => return None,
        None => None,
    };
    let error = error.unwrap_or_else(|| {
        let message = text("x-yt-response-message").unwrap_or_else(|| "the proxy reported an unreadable error".into());
        failure::from_report(&ytferry_model::map! { "code" => code.unwrap_or(1), "message" => message }.into())
    });
    (error.codes != [0]).then_some(error)
}

pub(crate) fn transport_error(error: reqwest::Error) -> Error {
    let error = error.without_url();
    let mut cause = error.source();
    while let Some(current) = cause {
        if let Some(rustls::Error::InvalidCertificate(fault)) = current.downcast_ref() {
            return Error::failed(format!("the proxy's certificate is not trusted: {fault}")).with_hint(
                "for a private authority, name its PEM file in REQUESTS_CA_BUNDLE or in proxy/ca_bundle_path of ~/.yt/config",
            );
        }
        // The `source` of an I/O error skips the error that it wraps.
        let wrapped = current.downcast_ref::<std::io::Error>().and_then(|io| io.get_ref());
        cause = wrapped.map(|wrapped| wrapped as _).or_else(|| current.source());
    }
    let fault = if error.is_builder() { Fault::Final } else { Fault::Transient };
    Error::from_cause(fault, error.source().unwrap_or(&error))
}

pub(crate) fn silence(timeout: Duration) -> Error {
    Error::transient(format!("the proxy was silent for {timeout:?}"))
}

fn not_a_proxy(error: Error) -> Error {
    error.with_hint("check that the address is that of a YTsaurus HTTP proxy, not of its web interface")
}

fn read_certificates(file: &std::path::Path) -> Result<Vec<Certificate>> {
    match Certificate::from_pem_bundle(&std::fs::read(file).map_err(Error::spec)?) {
        Ok(certificates) if !certificates.is_empty() => Ok(certificates),
        _ => Err(Error::spec("it holds no certificate in PEM form")),
    }
}
