//! YTsaurus's conventions for YSON values in JSON: `$attributes`, `$value`, `$type` and `encode_utf8`.

use serde::ser::{Error as _, Serialize, SerializeMap, Serializer};
use ytferry_model::yson::{Map, Node, Value};
use ytferry_model::{BString, ByteSlice};

use super::choice;
use crate::error::{Result, bail, error};
use crate::fields::Fields;

#[derive(Clone)]
pub(super) struct Json {
    pretty: bool,
    /// Each byte is the code point with its number.
    encode_utf8: bool,
    plain: bool,
    attributes_mode: &'static str,
    annotate_with_types: bool,
    stringify: bool,
    stringify_nan_and_infinity: bool,
}

impl Json {
    pub fn new(options: &Map) -> Result<Self> {
        options.refuse(&["string_length_limit", "support_infinity"])?;
        Ok(Self {
            pretty: choice(options, "format", &["text", "pretty"])? == "pretty",
            encode_utf8: options.flag_or("encode_utf8", true)?,
            plain: options.flag("plain")?,
            attributes_mode: choice(options, "attributes_mode", &["on_demand", "always", "never"])?,
            annotate_with_types: options.flag("annotate_with_types")?,
            stringify: options.flag("stringify")?,
            stringify_nan_and_infinity: options.flag("stringify_nan_and_infinity")?,
        })
    }

    /// From a value as serde_json read it to the one that it stands for.
    pub fn decode(&self, json: Node) -> Result<Node> {
        Ok(match json.value {
            Value::Uint64(number) => i64::try_from(number).map_or(number.into(), Node::from),
            Value::String(text) => self.decode_text(text)?.into(),
            Value::List(items) => items.into_iter().map(|item| self.decode(item)).collect::<Result<Vec<_>>>()?.into(),
            Value::Map(map) if map.contains_key("$value") && !self.plain => self.decode_wrapped(map)?,
            Value::Map(map) => self.decode_map(map)?.into(),
            other => other.into(),
        })
    }

    fn decode_map(&self, map: Map) -> Result<Map> {
        let pair = |(key, value): (BString, Node)| {
            let key = match key.as_slice() {
                [b'$', rest @ ..] if !self.plain && rest.starts_with(b"$") => rest.into(),
                [b'$', ..] if !self.plain => {
                    bail!("Key {key:?} starts with single \"$\"; write \"$$\" for a plain key")
                }
                _ => key,
            };
            Ok((self.decode_text(key)?, self.decode(value)?))
        };
        map.into_iter().map(pair).collect()
    }

    fn decode_wrapped(&self, mut map: Map) -> Result<Node> {
        let attributes = self.decode_map(map.section("$attributes")?)?;
        let value = self.decode(map.remove("$value").unwrap_or_default())?;
        if let Some(key) = map.keys().find(|key| *key != "$attributes" && *key != "$type") {
            bail!("Unexpected key {key:?} beside \"$value\"");
        }
        let text = value.as_str().map_or_else(|| value.to_string().replace(['%', 'u'], ""), str::to_owned);
        let typed = match map.optional::<String>("$type")?.as_deref() {
            None => Some(value),
            Some("string") => value.as_bytes().map(Node::from),
            Some("int64") => text.parse::<i64>().ok().map(Node::from),
            Some("uint64") => text.parse::<u64>().ok().map(Node::from),
            Some("double") => text.parse::<f64>().ok().map(Node::from),
            Some("boolean") => value.as_bool().or(text.parse().ok()).map(Node::from),
            Some(_) => None,
        };
        Ok(typed.ok_or_else(|| error!("\"$value\" is not of its \"$type\""))?.with_attributes(attributes))
    }

    fn decode_text(&self, text: BString) -> Result<BString> {
        if !self.encode_utf8 || text.is_ascii() {
            return Ok(text);
        }
        let bytes = text.chars().map(u8::try_from).collect::<Result<Vec<u8>, _>>();
        bytes.map(BString::from).map_err(|_| {
            error!("Unicode symbols with codes greater than 255 are not supported; use <encode_utf8=%false>json")
        })
    }

    pub fn encode(&self, value: &Node) -> Result<Vec<u8>> {
        let value = Wrapped(self, value);
        Ok(if self.pretty { serde_json::to_vec_pretty(&value)? } else { serde_json::to_vec(&value)? })
    }

    fn encode_text<S: Serializer>(&self, bytes: &[u8]) -> Result<String, S::Error> {
        match self.encode_utf8 {
            true => Ok(bytes.iter().copied().map(char::from).collect()),
            false => String::from_utf8(bytes.to_vec()).map_err(|_| S::Error::custom("Invalid UTF-8 string in JSON")),
        }
    }
}

/// A node, inside `$value` if it needs that.
struct Wrapped<'a>(&'a Json, &'a Node);
struct Bare<'a>(&'a Json, &'a Value);
struct Pairs<'a>(&'a Json, &'a Map);

impl Serialize for Wrapped<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let Self(json, node) = *self;
        let attributes = Some(node.attributes())
            .filter(|all| json.attributes_mode == "always" || json.attributes_mode == "on_demand" && !all.is_empty());
        let kind = match node.value {
            _ if !json.annotate_with_types => None,
            Value::String(_) => Some("string"),
            Value::Int64(_) => Some("int64"),
            Value::Uint64(_) => Some("uint64"),
            Value::Double(_) => Some("double"),
            Value::Bool(_) => Some("boolean"),
            _ => None,
        };
        if attributes.is_none() && kind.is_none() {
            return Bare(json, &node.value).serialize(out);
        }
        let mut wrapper = out.serialize_map(None)?;
        attributes.map_or(Ok(()), |attributes| wrapper.serialize_entry("$attributes", &Pairs(json, attributes)))?;
        kind.map_or(Ok(()), |kind| wrapper.serialize_entry("$type", kind))?;
        wrapper.serialize_entry("$value", &Bare(json, &node.value))?;
        wrapper.end()
    }
}

impl Serialize for Bare<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let Self(json, value) = *self;
        match value {
            Value::String(bytes) => out.serialize_str(&json.encode_text::<S>(bytes)?),
            Value::List(items) => out.collect_seq(items.iter().map(|item| Wrapped(json, item))),
            Value::Map(map) => Pairs(json, map).serialize(out),
            Value::Double(number) if !number.is_finite() => match json.stringify || json.stringify_nan_and_infinity {
                true => out.serialize_str(&number.to_string().to_lowercase()),
                false => {
                    Err(S::Error::custom("Unexpected NaN or infinity; use <stringify_nan_and_infinity=%true>json"))
                }
            },
            Value::Bool(value) if json.stringify => out.collect_str(value),
            Value::Int64(number) if json.stringify => out.collect_str(number),
            Value::Uint64(number) if json.stringify => out.collect_str(number),
            Value::Double(number) if json.stringify => out.collect_str(number),
            scalar => scalar.serialize(out),
        }
    }
}

impl Serialize for Pairs<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let mut pairs = out.serialize_map(None)?;
        for (key, value) in self.1 {
            let escape = if key.starts_with(b"$") { "$" } else { "" };
            pairs.serialize_entry(&(escape.to_owned() + &self.0.encode_text::<S>(key)?), &Wrapped(self.0, value))?;
        }
        pairs.end()
    }
}
