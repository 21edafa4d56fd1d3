//! The HTTP proxy: routes, statuses and the ways in which an error reaches the client.

mod auth;
mod encoding;
mod parameters;

use std::io::{self, Read};
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

pub(crate) use auth::{Caller, Gate};
use encoding::Encoding;
pub(crate) use encoding::{Input, Output};
use http::StatusCode;
use ytferry_model::map;
use ytferry_model::yson::Node;

use crate::cluster::Cluster;
use crate::commands::{self, Call, Command, DataType, Download, Handler};
use crate::error::{Error, Result, error};
use crate::fields::Fields;
use crate::formats::Format;
use crate::guid::Guid;
use crate::http::{Headers, Request, Responder};

const MAX_CONCURRENT_REQUESTS: usize = 1024;
const ERROR_FIELDS: &str = "X-YT-Error, X-YT-Response-Code, X-YT-Response-Message";

/// An error that came before any output, and the status that it gets.
struct Refusal(StatusCode, Error);

impl From<(StatusCode, Error)> for Refusal {
    fn from((status, error): (StatusCode, Error)) -> Self {
        Self(status, error)
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self(StatusCode::BAD_REQUEST, error)
    }
}

/// The outer result is the request's, and the inner one the connection's.
type Outcome = Result<io::Result<()>, Refusal>;

pub(crate) struct Proxy {
    id: Guid,
    cluster: Arc<Cluster>,
    gate: Gate,
    /// Where heavy commands must go, if this is a control proxy.
    data_proxy: Option<SocketAddr>,
    active_requests: AtomicUsize,
}

impl Proxy {
    pub fn new(cluster: Arc<Cluster>, gate: Gate, data_proxy: Option<SocketAddr>) -> Self {
        Self { id: Guid::new(0), cluster, gate, data_proxy, active_requests: AtomicUsize::new(0) }
    }

    pub fn handle(&self, request: &Request, body: &mut dyn Read, responder: &mut Responder) -> io::Result<()> {
        responder.headers.extend([("X-YT-Request-Id", Guid::new(0).to_string()), ("X-YT-Proxy", "embedded".into())]);
        let outcome = match self.active_requests.fetch_add(1, Ordering::Relaxed) {
            ..MAX_CONCURRENT_REQUESTS => self.route(request, body, responder),
            _ => Err(Refusal(StatusCode::SERVICE_UNAVAILABLE, error!(REQUEST_QUEUE_FULL, "Too many requests at once"))),
        };
        self.active_requests.fetch_sub(1, Ordering::Relaxed);
        outcome.unwrap_or_else(|Refusal(status, error)| {
            let mut headers = error_fields(request, &error);
            headers.push(("Content-Type", "application/json".into()));
            headers.extend((status == StatusCode::SERVICE_UNAVAILABLE).then(|| ("Retry-After", "60".into())));
            responder.send(status, &headers, &Format::json().spell(&error.to_node()).unwrap_or_default())
        })
    }

    fn route(&self, request: &Request, body: &mut dyn Read, responder: &mut Responder) -> Outcome {
        let answer = match request.path().trim_end_matches('/') {
            "/api" => Node::list(["v4"]),
            "/api/v4" => commands::descriptors(),
            "/hosts" => Node::list(self.data_proxy.map(|address| address.to_string())),
            "/ping" => Node::ENTITY,
            "/auth/whoami" => map! { "login" => self.gate.authenticate(&self.cluster, request)?.user }.into(),
            path => {
                let command = path.strip_prefix("/api/v4/").and_then(commands::find);
                let unknown = || (StatusCode::NOT_FOUND, error!("Command {path:?} is not registered"));
                return self.execute(command.ok_or_else(unknown)?, request, body, responder);
            }
        };
        let headers = vec![("Content-Type", "application/json".into())];
        Ok(responder.send(StatusCode::OK, &headers, &Format::json().spell(&answer)?))
    }

    fn execute(&self, command: &Command, request: &Request, body: &mut dyn Read, responder: &mut Responder) -> Outcome {
        let caller = self.gate.authenticate(&self.cluster, request)?;
        if request.method != command.method() {
            responder.headers.push(("Allow", command.method().into()));
            let error = error!("Command {:?} has to be executed with the {} method", command.name, command.method());
            return Err(Refusal(StatusCode::METHOD_NOT_ALLOWED, error));
        }
        let is_misplaced = command.is_heavy && !request.headers.contains_key("x-yt-suppress-redirect");
        if let Some(data_proxy) = self.data_proxy.filter(|_| is_misplaced) {
            return turn_away(command, data_proxy, request, responder);
        }
        let (input_encoding, (output_name, output_encoding)) = self.encodings(request)?;
        let parameters = parameters::gather(request, command, body)?;
        let format = |key| Format::new(&parameters.required(key)?);
        let mut call =
            Call { cluster: &self.cluster, proxy: self.id, caller: &caller, parameters: &parameters, input: None };
        let failed = |cause| error!("Error executing {:?}", command.name).caused_by(cause);
        let mut headers = vec![("Content-Encoding", output_name.to_owned())];
        let result = match command.handler {
            Handler::Light(_) => {
                if command.input == DataType::Structured {
                    let value = parameters::read_whole(&mut Input::new(body, input_encoding)?.into_reader())?;
                    call.input = Some(format("input_format")?.parse(&value)?);
                }
                self.cluster.with_master(|master| commands::run_light(command, master, &call))
            }
            Handler::Upload(upload) => upload(&call, Input::new(body, input_encoding)?),
            Handler::Exchange(prepare) => {
                let download = prepare(&call, Input::new(body, input_encoding)?).map_err(failed)?;
                return stream(download, output_encoding, headers, request, responder);
            }
            Handler::Download(prepare) => {
                let download = prepare(&call).map_err(failed)?;
                return stream(download, output_encoding, headers, request, responder);
            }
        };
        let output_format = format("output_format")?;
        let value = output_format.spell(&result.map_err(failed)?)?;
        let mut encoded = Vec::new();
        let framed = accept_framing(request, &mut headers);
        let encode = |mut output: Output| output.write(&value).and_then(|()| output.finish());
        Output::new(&mut encoded, output_encoding, framed).and_then(encode).map_err(Error::from)?;
        headers.push(("Content-Type", output_format.media_type().into()));
        Ok(responder.send(StatusCode::OK, &headers, &encoded))
    }

    /// Of the request's body and of the response's.
    fn encodings<'a>(&self, request: &'a Request) -> Result<(Encoding, (&'a str, Encoding)), Refusal> {
        let allow_blocks = !self.cluster.options.refuse_block_codecs;
        let header = |name| request.header(name).unwrap_or("identity");
        let unsupported = |name| (StatusCode::UNSUPPORTED_MEDIA_TYPE, error!("Unsupported {name} {:?}", header(name)));
        Ok((
            Encoding::parse(header("Content-Encoding"), allow_blocks).ok_or_else(|| unsupported("Content-Encoding"))?,
            Encoding::choose(header("Accept-Encoding"), allow_blocks).ok_or_else(|| unsupported("Accept-Encoding"))?,
        ))
    }
}

fn turn_away(command: &Command, data_proxy: SocketAddr, request: &Request, responder: &mut Responder) -> Outcome {
    if command.input != DataType::Null {
        let error = error!("Control proxy may not serve heavy requests with input data");
        return Err(Refusal(StatusCode::SERVICE_UNAVAILABLE, error));
    }
    responder.close = true;
    let location = format!("http://{data_proxy}{}", request.target);
    Ok(responder.send(StatusCode::TEMPORARY_REDIRECT, &vec![("Location", location)], b""))
}

fn accept_framing(request: &Request, headers: &mut Headers) -> bool {
    let framed = request.headers.contains_key("x-yt-accept-framing");
    headers.extend(framed.then(|| ("X-YT-Framing", "1".into())));
    framed
}

/// Once output has begun, an error ends the body cleanly and comes in the trailers.
fn stream(
    download: Download,
    encoding: Encoding,
    mut headers: Headers,
    request: &Request,
    responder: &Responder,
) -> Outcome {
    let framed = accept_framing(request, &mut headers);
    headers.extend([
        ("Content-Type", "application/octet-stream".into()),
        ("X-YT-Response-Parameters", parameters::header_format(request)?.spell_in_ascii(&download.parameters.into())?),
        ("Trailer", ERROR_FIELDS.into()),
    ]);
    let mut stream = responder.stream(&headers);
    let send = || -> Result<()> {
        let mut output = Output::new(&mut stream, encoding, framed)?;
        (download.send)(&mut output)?;
        Ok(output.finish()?)
    };
    match send().map_err(|cause| error!("Error reading data").caused_by(cause)) {
        Ok(()) => Ok(stream.finish(&Headers::new())),
        Err(error) if stream.started() => Ok(stream.finish(&error_fields(request, &error))),
        Err(error) => Err(error.into()),
    }
}

fn error_fields(request: &Request, error: &Error) -> Headers {
    let asked = parameters::header_value(request, "x-yt-error-format").ok().flatten();
    let format = asked.and_then(|format| Format::new(&format).ok()).unwrap_or_else(Format::json);
    vec![
        ("X-YT-Error", format.spell_in_ascii(&error.to_node()).unwrap_or_default()),
        ("X-YT-Response-Code", error.code.to_string()),
        ("X-YT-Response-Message", error.message.escape_default().to_string()),
    ]
}
