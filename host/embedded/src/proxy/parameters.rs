//! Gathering a command's parameters from headers, the query string and the body.

use std::io::Read;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT;
use ytferry_model::yson::{self, Map, Node};

use crate::commands::{Command, DataType};
use crate::error::{Result, bail, error};
use crate::fields::Fields;
use crate::formats::{self, Format};
use crate::http::Request;

const MAX_VALUE_BYTES: u64 = 256 << 20;

/// The format of the headers that hold values.
pub(super) fn header_format(request: &Request) -> Result<Format> {
    match request.header("x-yt-header-format") {
        Some(format) => Format::new(&yson::parse(format)?),
        None => Ok(Format::json()),
    }
}

/// A header's value, which a long one has in numbered parts of one base64 text.
pub(super) fn header_value(request: &Request, name: &str) -> Result<Option<Node>> {
    let part = |index| request.header(&format!("{name}-{index}")).or_else(|| request.header(&format!("{name}{index}")));
    let bytes = match request.headers.get(name) {
        Some(plain) => plain.as_bytes().to_vec(),
        None if part(0).is_none() => return Ok(None),
        None => {
            let joined: String = (0..).map_while(part).collect();
            STANDARD_PAD_INDIFFERENT
                .decode(joined)
                .map_err(|cause| error!("Bad base64 in the {name} headers: {cause}"))?
        }
    };
    let value = header_format(request)?.parse(&bytes);
    value.map(Some).map_err(|cause| error!("Unable to parse the {name} header").caused_by(cause))
}

/// Later sources win: formats from headers, the query string, `X-YT-Parameters`, a POST's body.
pub(super) fn gather(request: &Request, command: &Command, body: &mut dyn Read) -> Result<Map> {
    let mut parameters = Map::new();
    for (key, header, media_header, data) in [
        ("input_format", "x-yt-input-format", "content-type", command.input),
        ("output_format", "x-yt-output-format", "accept", command.output),
    ] {
        let default = if data == DataType::Tabular { "<format=text>yson" } else { "json" };
        let format = header_value(request, header)?.or_else(|| formats::of_media_type(request.header(media_header)?));
        parameters.insert(key, format.map_or_else(|| yson::parse(default), Ok)?);
    }
    for (key, value) in form_urlencoded::parse(request.query().as_bytes()) {
        parameters.insert(&*key, value.parse::<i64>().map_or_else(|_| Node::from(&*value), Node::from));
    }
    let as_map = |value: Node| value.into_map().ok_or_else(|| error!("Parameters must be a map"));
    parameters.extend(header_value(request, "x-yt-parameters")?.map(as_map).transpose()?.unwrap_or_default());
    if request.method == "POST" {
        let body = read_whole(body)?;
        if !body.is_empty() {
            if request.header("content-encoding").is_some_and(|encoding| encoding != "identity") {
                bail!("Content-Encoding is not supported for parameters in a POST body");
            }
            let posted = Format::new(&parameters.required("input_format")?)?.parse(&body);
            parameters
                .extend(as_map(posted.map_err(|cause| error!("Unable to parse the POST body").caused_by(cause))?)?);
        }
    }
    Ok(parameters)
}

/// Reads a body that is one value.
pub(super) fn read_whole(body: &mut dyn Read) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if body.take(MAX_VALUE_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_VALUE_BYTES {
        bail!("The request's value is over {MAX_VALUE_BYTES} bytes");
    }
    Ok(bytes)
}
