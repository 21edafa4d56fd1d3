//! Reads one JSON value as a value of a known type.
//!
//! A row is first read quickly, taking only what serde_json hands over without loss. If that fails it is read again
//! carefully, from each value's own text, which keeps long numbers whole and gives exact messages.

use std::borrow::Cow;
use std::cell::RefCell;
use std::fmt;

use serde::de::{self, Deserialize, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;
use ytferry_rows::text::{Form, Habits, integer_cell, is_ordinary};
use ytferry_rows::write_cell;
use ytferry_sdk::yson::ShapeError;
use ytferry_sdk::{Cell, Fault, Primitive, Result};

use crate::Options;
use crate::shape::Shape;
use crate::untyped::{Untyped, Wrapper};

pub(crate) struct Context {
    pub options: Options,
    pub is_careful: bool,
    /// Why a row was refused; serde's errors carry only text.
    pub fault: RefCell<Option<Fault>>,
    scratch: RefCell<Vec<u8>>,
}

impl Context {
    pub(crate) fn new(options: Options) -> Self {
        Self { is_careful: options.encode_utf8, options, fault: RefCell::default(), scratch: RefCell::default() }
    }

    #[cold]
    pub(crate) fn refuse<E: de::Error>(&self, fault: Fault) -> E {
        self.fault.replace(Some(fault));
        E::custom("refused")
    }

    /// The bytes that a JSON string stands for.
    pub(crate) fn bytes<'a>(&self, text: Cow<'a, [u8]>) -> Result<Cow<'a, [u8]>> {
        if !self.options.encode_utf8 || text.is_ascii() {
            return Ok(text);
        }
        let bytes: Result<_, _> = String::from_utf8_lossy(&text).chars().map(u8::try_from).collect();
        bytes.map(Cow::Owned).map_err(|_| Fault::data("with encode_utf8=%true no character may be above U+00FF"))
    }

    pub(crate) fn string<'a>(&self, quoted: &'a str) -> Result<Cow<'a, [u8]>> {
        self.bytes(Text::deserialize(&mut serde_json::Deserializer::from_str(quoted)).map_err(Fault::data)?.0)
    }

    /// The name that an object's key stands for.
    #[inline(always)]
    pub(crate) fn key<'a>(&self, Text(key): Text<'a>) -> Result<Cow<'a, [u8]>> {
        match &*key {
            _ if !self.options.escapes(&key) => self.bytes(key),
            [_, unescaped @ ..] if unescaped.starts_with(b"$") => self.bytes(unescaped.to_vec().into()),
            _ => Err(Fault::data("a key that starts with `$` needs a second `$`; plain=%true takes keys as they are")),
        }
    }

    pub(crate) fn read_text<T>(&self, form: &Form, text: &[u8], take: impl FnOnce(Cell<'_>) -> Result<T>) -> Result<T> {
        let Options { date_order, leading_zeros, .. } = self.options;
        let habits = Habits { date_order, leading_zeros, ..Habits::default() };
        take(form.read(text, habits, &mut self.scratch.borrow_mut())?)
    }

    fn read_raw(&self, form: &Form, raw: &str, take: impl FnOnce(Cell<'_>) -> Result<()>) -> Result<()> {
        match (raw.as_bytes().first(), form) {
            (Some(b'n'), _) => take(Cell::Null),
            (Some(b'"'), _) => self.read_text(form, &self.string(raw)?, take),
            (Some(b'{' | b'['), _) => match (Wrapper::parse(self, raw)?, form) {
                (Some(Wrapper { attributes: None, value, .. }), _) if !value.starts_with('{') => {
                    self.read_raw(form, value, take)
                }
                (_, Form::Bytes(Primitive::Json)) => take(Cell::String(raw.as_bytes())),
                _ => Err(Fault::data("expected a scalar, found an array or an object")),
            },
            (_, Form::Time(primitive)) if let Ok(number) = raw.parse() => take(integer_cell(*primitive, number)?),
            _ => self.read_text(form, raw.as_bytes(), take),
        }
    }
}

/// A string's UTF-8. What is borrowed from the input is checked with the rest of the batch.
pub(crate) struct Text<'a>(pub Cow<'a, [u8]>);

impl<'de> Deserialize<'de> for Text<'de> {
    #[inline(always)]
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Bytes;

        impl<'de> Visitor<'de> for Bytes {
            type Value = Text<'de>;

            fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
                out.write_str("a string")
            }

            #[inline(always)]
            fn visit_borrowed_bytes<E>(self, bytes: &'de [u8]) -> Result<Text<'de>, E> {
                Ok(Text(bytes.into()))
            }

            fn visit_bytes<E: de::Error>(self, bytes: &[u8]) -> Result<Text<'de>, E> {
                ytferry_rows::lines::check_utf8(bytes)
                    .map_err(|_| E::custom("a string has half of a surrogate pair"))?;
                Ok(Text(bytes.to_vec().into()))
            }
        }
        deserializer.deserialize_bytes(Bytes)
    }
}

/// Reads a scalar or a null, and hands it to `take`.
pub(crate) struct Scalar<'a, F> {
    pub form: &'a Form,
    pub context: &'a Context,
    pub take: F,
}

impl<F: FnOnce(Cell<'_>) -> Result<()>> Scalar<'_, F> {
    #[inline(always)]
    fn give<E: de::Error>(self, cell: Option<Cell<'_>>) -> Result<(), E> {
        let cell = cell.ok_or_else(|| E::custom("needs care"))?;
        (self.take)(cell).map_err(|fault| self.context.refuse(fault))
    }
}

impl<'de, F: FnOnce(Cell<'_>) -> Result<()>> DeserializeSeed<'de> for Scalar<'_, F> {
    type Value = ();

    #[inline(always)]
    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        let Self { form, context, .. } = self;
        match form {
            _ if context.is_careful || matches!(form, Form::Float | Form::Decimal { .. }) => {
                let raw = <&RawValue>::deserialize(deserializer)?;
                context.read_raw(form, raw.get(), self.take).map_err(|fault| context.refuse(fault))
            }
            Form::Bytes(Primitive::String | Primitive::Utf8 | Primitive::Json) => {
                let text = Option::<Text>::deserialize(deserializer)?;
                self.give(Some(text.as_ref().map_or(Cell::Null, |text| Cell::String(&text.0))))
            }
            _ => deserializer.deserialize_any(self),
        }
    }
}

impl<F: FnOnce(Cell<'_>) -> Result<()>> Visitor<'_> for Scalar<'_, F> {
    type Value = ();

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("a scalar")
    }

    fn visit_unit<E: de::Error>(self) -> Result<(), E> {
        self.give(Some(Cell::Null))
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<(), E> {
        let fits = matches!(self.form, Form::Boolean);
        self.give(fits.then_some(Cell::Boolean(value)))
    }

    #[inline(always)]
    fn visit_i64<E: de::Error>(self, value: i64) -> Result<(), E> {
        match *self.form {
            Form::Signed { min, max, .. } => self.give((min..=max).contains(&value).then_some(Cell::Int64(value))),
            Form::Time(primitive) => self.give(integer_cell(primitive, value.into()).ok()),
            _ => self.visit_f64(value as f64),
        }
    }

    #[inline(always)]
    fn visit_u64<E: de::Error>(self, value: u64) -> Result<(), E> {
        match (self.form, i64::try_from(value)) {
            (&Form::Unsigned { max, .. }, _) => self.give((value <= max).then_some(Cell::Uint64(value))),
            (_, Ok(signed)) => self.visit_i64(signed),
            _ => self.give(None),
        }
    }

    #[inline(always)]
    fn visit_f64<E: de::Error>(self, value: f64) -> Result<(), E> {
        let fits = matches!(self.form, Form::Double) && (value == 0.0 || is_ordinary(value));
        self.give(fits.then_some(Cell::Double(value)))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<(), E> {
        self.context.read_text(self.form, text.as_bytes(), self.take).map_err(|fault| self.context.refuse(fault))
    }
}

/// Appends a value of any shape as canonical YSON.
pub(crate) struct Node<'a> {
    pub shape: &'a Shape,
    pub context: &'a Context,
    pub out: &'a mut Vec<u8>,
}

impl<'de> DeserializeSeed<'de> for Node<'_> {
    type Value = ();

    #[inline]
    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        let Self { shape, context, out } = self;
        let (is_nullable, shape) = if let Shape::Optional(item) = shape { (true, &**item) } else { (false, shape) };
        match shape {
            Shape::Scalar(form) => {
                let take = |cell: Cell<'_>| match cell {
                    Cell::Null if !is_nullable => Err(Fault::data("a value that cannot be null is null")),
                    cell => {
                        write_cell(out, cell);
                        Ok(())
                    }
                };
                Scalar { form, context, take }.deserialize(deserializer)
            }
            Shape::Any => Untyped { context, out }.deserialize(deserializer),
            _ => deserializer.deserialize_any(Composite { shape, is_nullable, context, out }),
        }
    }
}

pub(crate) struct Composite<'a> {
    pub shape: &'a Shape,
    pub is_nullable: bool,
    pub context: &'a Context,
    pub out: &'a mut Vec<u8>,
}

impl Composite<'_> {
    fn node<'a>(&'a mut self, shape: &'a Shape) -> Node<'a> {
        Node { shape, context: self.context, out: self.out }
    }

    /// Whether there was another item.
    #[inline]
    fn item<'de, A: SeqAccess<'de>>(&mut self, shape: &Shape, items: &mut A) -> Result<bool, A::Error> {
        let found = items.next_element_seed(self.node(shape))?.is_some();
        self.out.extend(found.then_some(b';'));
        Ok(found)
    }

    fn refuse<T, E: de::Error>(&self, reason: impl fmt::Display) -> Result<T, E> {
        Err(self.context.refuse(Fault::data(reason)))
    }

    fn position<E: de::Error>(&self, names: &[String], name: &[u8]) -> Result<usize, E> {
        names.iter().position(|known| known.as_bytes() == name).map_or_else(
            || {
                let known: Vec<_> = names.iter().map(String::as_str).collect();
                self.refuse(ShapeError::unknown("member", &String::from_utf8_lossy(name), &known))
            },
            Ok,
        )
    }

    /// Members that come in their order go straight to the output; the others wait for their turn.
    fn members<'de, A: MapAccess<'de>>(
        &mut self,
        names: &[String],
        items: &[Shape],
        mut map: A,
    ) -> Result<(), A::Error> {
        let (mut written, mut early) = (0, Vec::new());
        while let Some(key) = map.next_key()? {
            let name = self.context.key(key).map_err(|fault| self.context.refuse(fault))?;
            if early.is_empty()
                && names.get(written).is_some_and(|next| ytferry_rows::same_name(next.as_bytes(), &name))
            {
                map.next_value_seed(self.node(&items[written]))?;
                self.out.push(b';');
                written += 1;
                continue;
            }
            let index = self.position(names, &name)?;
            early.resize(names.len(), Vec::new());
            if index < written || !early[index].is_empty() {
                return self.refuse(format_args!("the member `{}` occurs twice", names[index]));
            }
            map.next_value_seed(Node { shape: &items[index], context: self.context, out: &mut early[index] })?;
        }
        for index in written..items.len() {
            match early.get(index).filter(|value| !value.is_empty()) {
                Some(value) => self.out.extend_from_slice(value),
                None if items[index].is_nullable() => self.out.push(b'#'),
                None => return self.refuse(format_args!("the member `{}` is missing", names[index])),
            }
            self.out.push(b';');
        }
        Ok(())
    }
}

impl<'de> Visitor<'de> for Composite<'_> {
    type Value = ();

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self.shape {
            Shape::Null => "null",
            Shape::Record { names, .. } if !names.is_empty() => "an object",
            _ => "an array",
        })
    }

    fn visit_unit<E: de::Error>(self) -> Result<(), E> {
        self.out.push(b'#');
        if self.is_nullable || self.shape.is_nullable() {
            Ok(())
        } else {
            self.refuse("a value that cannot be null is null")
        }
    }

    // serde's own messages would quote the value, which may be one that a transform is to hide.
    fn visit_str<E: de::Error>(self, _: &str) -> Result<(), E> {
        self.refuse(format_args!("expected {}, found a scalar", &self as &dyn de::Expected))
    }

    fn visit_i64<E: de::Error>(self, _: i64) -> Result<(), E> {
        self.visit_str("")
    }

    fn visit_u64<E: de::Error>(self, _: u64) -> Result<(), E> {
        self.visit_str("")
    }

    fn visit_f64<E: de::Error>(self, _: f64) -> Result<(), E> {
        self.visit_str("")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut sequence: A) -> Result<(), A::Error> {
        self.out.push(b'[');
        let items = match self.shape {
            Shape::List(item) | Shape::Dict { pair: item, .. } => {
                while self.item(item, &mut sequence)? {}
                self.out.push(b']');
                return Ok(());
            }
            Shape::Record { items, .. } => &items[..],
            Shape::Variant { names, items } => {
                let tag = sequence.next_element::<&RawValue>()?.map_or("", RawValue::get);
                let index = match self.context.string(tag) {
                    Ok(name) => self.position(names, &name)?,
                    Err(_) => tag.parse().unwrap_or(usize::MAX),
                };
                let Some(item) = items.get(index) else { return self.refuse("the variant has no such alternative") };
                write_cell(self.out, Cell::Int64(index as i64));
                self.out.push(b';');
                std::slice::from_ref(item)
            }
            _ => return self.refuse("expected null, found an array"),
        };
        for item in items {
            if !self.item(item, &mut sequence)? {
                return self.refuse("an array has too few items");
            }
        }
        self.out.push(b']');
        if sequence.next_element::<IgnoredAny>()?.is_some() {
            self.refuse("an array has too many items")
        } else {
            Ok(())
        }
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<(), A::Error> {
        self.out.push(b'[');
        match self.shape {
            Shape::Record { names, items } if names.len() == items.len() => self.members(names, items, map)?,
            Shape::Dict { pair, .. } if let [Shape::Scalar(key_form), value] = pair.items() => {
                while let Some(key) = map.next_key()? {
                    self.out.push(b'[');
                    let take = |cell: Cell<'_>| {
                        write_cell(self.out, cell);
                        Ok(())
                    };
                    let key = self.context.key(key).and_then(|key| self.context.read_text(key_form, &key, take));
                    key.map_err(|fault| self.context.refuse(fault))?;
                    self.out.push(b';');
                    map.next_value_seed(self.node(value))?;
                    self.out.extend_from_slice(b";];");
                }
            }
            _ => return self.refuse(format_args!("expected {}, found an object", &self as &dyn de::Expected)),
        }
        self.out.push(b']');
        Ok(())
    }
}
