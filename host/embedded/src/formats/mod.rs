//! The formats that values and rows travel in.

mod decimal;
mod json;
mod rows;
mod skiff;
mod text_modes;

pub(crate) use rows::{Controls, RowSender, receive_rows, row_source};
use ytferry_model::schema::Type;
use ytferry_model::schema::cell::Spelling;
use ytferry_model::yson::{self, Map, Node};

use self::json::Json;
use self::skiff::Skiff;
use self::text_modes::TextModes;
use crate::error::{Error, Result, bail, error};
use crate::fields::Fields;

#[derive(Clone)]
pub(crate) struct Format {
    syntax: Syntax,
    pub modes: ValueModes,
    skip_nulls: bool,
}

#[derive(Clone)]
enum Syntax {
    Yson(yson::Format),
    Json(Json),
    Skiff(Skiff),
}

/// How a format spells typed values, and what it converts on the way in.
#[derive(Clone, Copy)]
pub(crate) struct ValueModes {
    pub spelling: Spelling,
    pub text: TextModes,
    pub integers_change_sign: bool,
    pub integers_become_doubles: bool,
}

impl ValueModes {
    fn new(options: &Map) -> Result<Self> {
        options.refuse(&[
            "enable_type_conversion",
            "enable_string_to_all_conversion",
            "enable_all_to_string_conversion",
        ])?;
        Ok(Self {
            spelling: Spelling {
                named_structs: choice(options, "complex_type_mode", &["named", "positional"])? == "named",
                named_dicts: choice(options, "string_keyed_dict_mode", &["positional", "named"])? == "named",
            },
            text: TextModes::new(options)?,
            integers_change_sign: options.flag_or("enable_integral_type_conversion", true)?,
            integers_become_doubles: options.flag("enable_integral_to_double_conversion")?,
        })
    }

    /// Those of the rows in chunks.
    pub fn stored() -> Self {
        Self { spelling: Spelling::POSITIONAL, ..Self::new(&Map::new()).expect("no mode is required") }
    }

    /// Whether values of `ty` are spelled otherwise than they are stored.
    pub fn affects(&self, ty: &Type) -> bool {
        self.spelling.affects(ty) || self.text.affects(ty)
    }
}

/// Which of `choices` the option has; the first is its default.
fn choice(options: &Map, key: &str, choices: &[&'static str]) -> Result<&'static str> {
    let given = options.optional::<String>(key)?;
    let found = choices.iter().copied().find(|choice| given.as_ref().is_none_or(|given| given == choice));
    found.ok_or_else(|| error!("Error reading parameter /{key}: expected one of {choices:?}"))
}

impl Format {
    /// Reads a name with attributes, such as `<format=text>yson`.
    pub fn new(format: &Node) -> Result<Self> {
        let options = format.attributes();
        let syntax = match format.as_str() {
            Some("yson") => Syntax::Yson(options.optional("format")?.unwrap_or_default()),
            Some("json") => Syntax::Json(Json::new(options)?),
            Some("skiff") => {
                let modes = ValueModes::stored();
                return Ok(Self { syntax: Syntax::Skiff(Skiff::new(options)?), modes, skip_nulls: false });
            }
            Some(name) => return Err(Error::unsupported(format_args!("the format {name:?}"))),
            None => bail!("Format must be a string"),
        };
        Ok(Self { syntax, modes: ValueModes::new(options)?, skip_nulls: options.flag("skip_null_values")? })
    }

    pub fn json() -> Self {
        Self::new(&"json".into()).expect("JSON has no required option")
    }

    pub fn parse(&self, bytes: &[u8]) -> Result<Node> {
        match &self.syntax {
            Syntax::Yson(_) => Ok(yson::parse(bytes)?),
            Syntax::Json(json) => json.decode(serde_json::from_slice(bytes)?),
            Syntax::Skiff(_) => bail!("Skiff is supported only for tabular data"),
        }
    }

    pub fn spell(&self, value: &Node) -> Result<Vec<u8>> {
        match &self.syntax {
            Syntax::Yson(style) => Ok(value.to_bytes(*style)),
            Syntax::Json(json) => json.encode(value),
            Syntax::Skiff(_) => bail!("Skiff is supported only for tabular data"),
        }
    }

    /// A value as a header can hold it.
    pub fn spell_in_ascii(&self, value: &Node) -> Result<String> {
        let Syntax::Json(json) = &self.syntax else { return Ok(value.to_string()) };
        let escape = |unit: u16| match u8::try_from(unit) {
            Ok(byte @ ..0x7f) => char::from(byte).to_string(),
            _ => format!("\\u{unit:04x}"),
        };
        Ok(String::from_utf8_lossy(&json.encode(value)?).encode_utf16().map(escape).collect())
    }

    pub fn media_type(&self) -> &'static str {
        match self.syntax {
            Syntax::Yson(yson::Format::Binary) => "application/x-yt-yson-binary",
            Syntax::Yson(yson::Format::Text) => "application/x-yt-yson-text",
            Syntax::Yson(yson::Format::Pretty) => "application/x-yt-yson-pretty",
            Syntax::Json(_) => "application/json",
            Syntax::Skiff(_) => "application/octet-stream",
        }
    }
}

/// The format that a `Content-Type` or an `Accept` header stands for.
pub(crate) fn of_media_type(media_type: &str) -> Option<Node> {
    let format = match media_type.split(';').next()?.trim() {
        "application/json" => "json",
        "application/x-yt-yson-binary" => "<format=binary>yson",
        "application/x-yt-yson-text" => "<format=text>yson",
        "application/x-yt-yson-pretty" => "<format=pretty>yson",
        _ => return None,
    };
    yson::parse(format).ok()
}
