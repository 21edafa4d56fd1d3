//! Reads one JSON value whose type is not declared.

use std::fmt;

use serde::de::{self, Deserialize, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;
use ytferry_rows::text::{Form, Habits, Modes, is_ordinary};
use ytferry_rows::write_cell;
use ytferry_sdk::{Cell, Fault, Primitive, Result, wire};

use crate::value::{Context, Text};

/// A level of YSON with attributes takes two of JSON.
const MOST_JSON_DEPTH: u32 = 2 * wire::MAX_DEPTH;

/// An object's keys, and the text of its values.
struct Pairs<'a>(Vec<(Text<'a>, &'a str)>);

impl<'de> Visitor<'de> for Pairs<'de> {
    type Value = Self;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((key, value)) = map.next_entry::<_, &RawValue>()? {
            self.0.push((key, value.get()));
        }
        Ok(self)
    }
}

impl<'a> Pairs<'a> {
    fn parse(raw: &'a str) -> Result<Self> {
        let pairs = serde_json::Deserializer::from_str(raw).deserialize_map(Self(Vec::new()));
        pairs.map_err(|_| Fault::data("expected an object with valid keys"))
    }

    fn write(self, context: &Context, brackets: [u8; 2], depth: u32, out: &mut Vec<u8>) -> Result<()> {
        out.push(brackets[0]);
        for (key, value) in self.0 {
            wire::write_key(out, &context.key(key)?);
            write_raw(context, value, deeper(depth)?, out)?;
            out.push(b';');
        }
        out.push(brackets[1]);
        Ok(())
    }
}

/// `{"$value": .., "$attributes": .., "$type": ..}`
pub(crate) struct Wrapper<'a> {
    pub value: &'a str,
    pub attributes: Option<&'a str>,
    kind: Option<&'a str>,
}

impl<'a> Wrapper<'a> {
    pub(crate) fn parse(context: &Context, raw: &'a str) -> Result<Option<Self>> {
        if raw.starts_with('{') { Ok(Self::find(context, &Pairs::parse(raw)?)) } else { Ok(None) }
    }

    fn find(context: &Context, Pairs(pairs): &Pairs<'a>) -> Option<Self> {
        let get = |name: &str| pairs.iter().find(|(key, _)| *key.0 == *name.as_bytes()).map(|(_, value)| *value);
        let (value, attributes, kind) = (get("$value")?, get("$attributes"), get("$type"));
        let is_whole = pairs.len() == 1 + attributes.iter().chain(&kind).count();
        let is_special = !context.options.plain && (context.options.reserves_dollars() || attributes.is_some());
        (is_whole && is_special).then_some(Self { value, attributes, kind })
    }

    fn write(self, context: &Context, depth: u32, out: &mut Vec<u8>) -> Result<()> {
        if let Some(attributes) = self.attributes.map(Pairs::parse).transpose()?.filter(|pairs| !pairs.0.is_empty()) {
            attributes.write(context, *b"<>", depth, out)?;
        }
        if Wrapper::parse(context, self.value)?.is_some() {
            return Err(Fault::data("a `$value` holds another `$value`"));
        }
        let Some(kind) = self.kind else { return write_raw(context, self.value, depth, out) };
        let primitive = Primitive::from_name(kind.trim_matches('"')).filter(|it| it.legacy_name() != "any");
        let form =
            Form::new(&primitive.ok_or_else(|| Fault::data("`$type` names no scalar type"))?.into(), Modes::BINARY);
        let text = if self.value.starts_with('"') { context.string(self.value)? } else { self.value.as_bytes().into() };
        write_cell(out, form.read(&text, Habits::default(), &mut Vec::new())?);
        Ok(())
    }
}

fn deeper(depth: u32) -> Result<u32> {
    depth.checked_sub(1).ok_or_else(|| Fault::data("values are nested more than 255 deep"))
}

/// The most brackets that are open at once.
fn nesting(json: &str) -> u32 {
    let (mut open, mut most, mut in_string, mut bytes) = (0_u32, 0, false, json.bytes());
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => drop(bytes.next()),
            b'"' => in_string = !in_string,
            b'[' | b'{' if !in_string => (open, most) = (open + 1, most.max(open + 1)),
            b']' | b'}' if !in_string => open = open.saturating_sub(1),
            _ => {}
        }
    }
    most
}

/// `depth` is how many more brackets may be open.
fn write_raw(context: &Context, raw: &str, depth: u32, out: &mut Vec<u8>) -> Result<()> {
    // Each level is parsed anew, so what is plainly too deep is refused before the first.
    if depth + 1 >= wire::MAX_DEPTH && nesting(raw) > MOST_JSON_DEPTH {
        deeper(0)?;
    }
    match raw.as_bytes().first() {
        Some(b'{') => {
            let pairs = Pairs::parse(raw)?;
            return match Wrapper::find(context, &pairs) {
                Some(wrapper) => wrapper.write(context, depth, out),
                None => deeper(depth).and_then(|_| pairs.write(context, *b"{}", depth, out)),
            };
        }
        Some(b'[') => {
            let inner = deeper(depth)?;
            out.push(b'[');
            for item in serde_json::from_str::<Vec<&RawValue>>(raw).map_err(Fault::data)? {
                write_raw(context, item.get(), inner, out)?;
                out.push(b';');
            }
            out.push(b']');
        }
        Some(b'"') => write_cell(out, Cell::String(&context.string(raw)?)),
        Some(b'n') => out.push(b'#'),
        Some(b't' | b'f') => write_cell(out, Cell::Boolean(raw == "true")),
        _ if raw.contains(['.', 'e', 'E']) || raw == "-0" => {
            write_cell(out, Form::Double.read(raw.as_bytes(), Habits::default(), &mut Vec::new())?);
        }
        // A whole number past 64 bits is an id, which a double would round.
        _ => {
            let number = raw.parse().map(Cell::Int64).or_else(|_| raw.parse().map(Cell::Uint64));
            write_cell(out, number.unwrap_or(Cell::String(raw.as_bytes())));
        }
    }
    Ok(())
}

/// Appends the value as canonical YSON.
pub(crate) struct Untyped<'a> {
    pub context: &'a Context,
    pub out: &'a mut Vec<u8>,
}

impl<'de> DeserializeSeed<'de> for Untyped<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        if !self.context.is_careful {
            return deserializer.deserialize_any(self);
        }
        let raw = <&RawValue>::deserialize(deserializer)?;
        write_raw(self.context, raw.get(), wire::MAX_DEPTH - 1, self.out).map_err(|fault| self.context.refuse(fault))
    }
}

impl Untyped<'_> {
    #[inline(always)]
    fn scalar<E>(self, cell: Cell<'_>) -> Result<(), E> {
        write_cell(self.out, cell);
        Ok(())
    }
}

impl<'de> Visitor<'de> for Untyped<'_> {
    type Value = ();

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("any value")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        self.scalar(Cell::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<(), E> {
        self.scalar(Cell::Boolean(value))
    }

    fn visit_i64<E>(self, value: i64) -> Result<(), E> {
        self.scalar(Cell::Int64(value))
    }

    fn visit_u64<E>(self, value: u64) -> Result<(), E> {
        self.scalar(value.try_into().map_or(Cell::Uint64(value), Cell::Int64))
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<(), E> {
        if value == 0.0 || is_ordinary(value) { self.scalar(Cell::Double(value)) } else { Err(E::custom("needs care")) }
    }

    fn visit_str<E>(self, text: &str) -> Result<(), E> {
        self.scalar(Cell::String(text.as_bytes()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        self.out.push(b'[');
        while items.next_element_seed(Untyped { context: self.context, out: self.out })?.is_some() {
            self.out.push(b';');
        }
        self.out.push(b']');
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        self.out.push(b'{');
        while let Some(key) = map.next_key()? {
            write_cell(self.out, Cell::String(&self.context.key(key).map_err(|fault| self.context.refuse(fault))?));
            self.out.push(b'=');
            map.next_value_seed(Untyped { context: self.context, out: self.out })?;
            self.out.push(b';');
        }
        self.out.push(b'}');
        Ok(())
    }
}
