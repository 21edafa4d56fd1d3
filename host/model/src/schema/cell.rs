//! Checks a value against its type, and converts between the spellings of composite values.
//!
//! Messages name kinds and places, never values, because a cell may hold what a transform is about to mask.

use super::{Member, Physical, Primitive, Type};
use crate::yson::{Event, Format, Kind, Parser, Scalar, ShapeError, Writer, binary};

/// How composite values are spelled: YTsaurus's `complex_type_mode` and `string_keyed_dict_mode`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Spelling {
    /// A struct is a map, and a variant over a struct gives a name instead of an index.
    pub named_structs: bool,
    /// A dict with string keys is a map instead of a list of pairs.
    pub named_dicts: bool,
}

impl Spelling {
    /// What tables store.
    pub const POSITIONAL: Self = Self { named_structs: false, named_dicts: false };
    /// What a cluster's clients get by default.
    pub const NAMED: Self = Self { named_structs: true, named_dicts: false };

    /// Whether values of `ty` look different in this spelling than in the positional one.
    pub fn affects(self, ty: &Type) -> bool {
        match ty {
            Type::Primitive(_) | Type::Decimal { .. } => false,
            Type::Optional(item) | Type::List(item) | Type::Tagged { item, .. } => self.affects(item),
            Type::Tuple(elements) | Type::VariantTuple(elements) => elements.iter().any(|ty| self.affects(ty)),
            Type::Struct(members) | Type::VariantStruct(members) => {
                self.named_structs || members.iter().any(|member| self.affects(&member.ty))
            }
            Type::Dict { key, value } => self.names_dict(key) || self.affects(key) || self.affects(value),
        }
    }

    fn names_dict(self, key: &Type) -> bool {
        self.named_dicts && matches!(key.untagged(), Type::Primitive(Primitive::String | Primitive::Utf8))
    }
}

fn mismatch(expected: impl std::fmt::Display, found: &str) -> ShapeError {
    ShapeError::new(format!("expected {expected}, found {found}"))
}

/// Checks that `scalar`, of exactly the right kind, is a value of `primitive`.
#[inline]
pub fn check_scalar(primitive: Primitive, scalar: &Scalar<'_>) -> Result<(), ShapeError> {
    let fits = match (primitive.physical(), scalar) {
        (Physical::Any, _) | (Physical::Null, Scalar::Entity) | (Physical::Boolean, Scalar::Bool(_)) => true,
        (Physical::Int64, Scalar::Int64(value)) => primitive.signed_range().contains(value),
        (Physical::Uint64, Scalar::Uint64(value)) => *value <= primitive.unsigned_max(),
        (Physical::Double, Scalar::Double(value)) => {
            primitive == Primitive::Double || !value.is_finite() || value.abs() <= f64::from(f32::MAX)
        }
        (Physical::String, Scalar::String(bytes)) => return check_string(primitive, bytes),
        _ => return Err(mismatch(primitive.name(), scalar.kind())),
    };
    if fits { Ok(()) } else { Err(ShapeError::new(format!("the number is out of range for {}", primitive.name()))) }
}

/// Checks a value of a type that is held as a string. The syntax of `json` is left to the cluster.
#[inline]
pub fn check_string(primitive: Primitive, bytes: &[u8]) -> Result<(), ShapeError> {
    match primitive {
        Primitive::Utf8 | Primitive::Json if !bytes.is_ascii() && std::str::from_utf8(bytes).is_err() => {
            Err(mismatch(primitive.name(), "bytes that are not UTF-8"))
        }
        Primitive::Uuid if bytes.len() != 16 => Err(mismatch("a uuid of 16 bytes", &format!("{} bytes", bytes.len()))),
        _ => Ok(()),
    }
}

/// Checks the size of a binary decimal, and its digits where it has up to 38.
pub fn check_decimal(precision: u8, bytes: &[u8]) -> Result<(), ShapeError> {
    let width = Type::decimal_width(precision);
    if bytes.len() != width {
        return Err(mismatch(format_args!("a binary decimal of {width} bytes"), &format!("{} bytes", bytes.len())));
    }
    if width <= 16 {
        let zero = 1_u128 << (8 * width - 1);
        let biased = bytes.iter().fold(0, |value, byte| value << 8 | u128::from(*byte));
        let magnitude = biased.abs_diff(zero);
        let (is_nan, is_infinite) = (biased == zero + (zero - 1), magnitude == zero - 2);
        if magnitude >= 10_u128.pow(precision.into()) && !is_nan && !is_infinite {
            return Err(ShapeError::new(format!("the decimal has more than {precision} digits")));
        }
    }
    Ok(())
}

/// Checks values against their types while writing them as binary YSON in another spelling.
#[derive(Debug, Clone, Copy)]
pub struct Respeller {
    /// The spelling that the input must have; `None` takes either, which is never ambiguous.
    pub from: Option<Spelling>,
    pub to: Spelling,
    /// Whether an integer may stand for one of the other sign, or for a double that holds it exactly.
    pub convert_numbers: bool,
}

type Done = Result<(), ShapeError>;

impl Respeller {
    /// Appends the one value in `input`, text or binary, to `out`.
    pub fn value(&self, ty: &Type, input: &[u8], out: &mut Vec<u8>) -> Done {
        let mut parser = Parser::new(input, Kind::Node);
        let first = parser.event()?;
        self.value_from(ty, first, &mut parser, out)?;
        Ok(parser.finish()?)
    }

    /// Appends the value that began with `first`, the last event read from `parser`, to `out`.
    pub fn value_from<'a>(&self, ty: &Type, first: Event<'a>, parser: &mut Parser<'a>, out: &mut Vec<u8>) -> Done {
        match (ty.untagged(), first) {
            (Type::Primitive(Primitive::Yson), first) => {
                let mut writer = Writer::new(out, Format::Binary, Kind::Node);
                parser.walk_value(first, |event| writer.event(event))?;
            }
            (Type::Primitive(primitive), Event::Scalar(scalar)) => {
                let scalar = if self.convert_numbers { convert_number(primitive.physical(), scalar) } else { scalar };
                check_scalar(*primitive, &scalar)?;
                binary::write_scalar(out, &scalar);
            }
            (Type::Decimal { precision, .. }, Event::Scalar(Scalar::String(bytes))) => {
                check_decimal(*precision, &bytes)?;
                binary::write_string(out, &bytes);
            }
            (Type::Optional(_), Event::Scalar(Scalar::Entity)) => out.push(b'#'),
            (Type::Optional(item), first) if !item.is_nullable() => self.value_from(item, first, parser, out)?,
            (Type::Optional(item), Event::BeginList) => self.tuple([&**item], parser, out)?,
            (Type::Tuple(elements), Event::BeginList) => self.tuple(elements, parser, out)?,
            (Type::List(item), Event::BeginList) => {
                out.push(b'[');
                let mut index = 0;
                while let Some(first) = next_item(parser)? {
                    self.item(item, first, parser, out).map_err(|error| error.inside(index))?;
                    index += 1;
                }
                out.push(b']');
            }
            (Type::Struct(members), Event::BeginList) if self.takes(|from| !from.named_structs) => {
                self.positional_struct(members, parser, out)?;
            }
            (Type::Struct(members), Event::BeginMap) if self.takes(|from| from.named_structs) => {
                self.named_struct(members, parser, out)?;
            }
            (variant @ (Type::VariantStruct(_) | Type::VariantTuple(_)), Event::BeginList) => {
                self.variant(variant, parser, out)?;
            }
            (Type::Dict { key, value }, Event::BeginList) if self.takes(|from| !from.names_dict(key)) => {
                self.dict(key, value, parser, out)?;
            }
            (Type::Dict { key, value }, Event::BeginMap) if self.takes(|from| from.names_dict(key)) => {
                self.dict(key, value, parser, out)?;
            }
            (ty, first) => return Err(mismatch(ty, first.kind())),
        }
        Ok(())
    }

    fn takes(&self, allowed_by: impl Fn(Spelling) -> bool) -> bool {
        self.from.is_none_or(allowed_by)
    }

    fn item<'a>(&self, ty: &Type, first: Event<'a>, parser: &mut Parser<'a>, out: &mut Vec<u8>) -> Done {
        self.value_from(ty, first, parser, out)?;
        out.push(b';');
        Ok(())
    }

    fn required_item(&self, ty: &Type, parser: &mut Parser<'_>, out: &mut Vec<u8>) -> Done {
        let first = parser.event()?;
        self.item(ty, first, parser, out)
    }

    fn tuple<'t>(
        &self,
        elements: impl IntoIterator<Item = &'t Type>,
        parser: &mut Parser<'_>,
        out: &mut Vec<u8>,
    ) -> Done {
        out.push(b'[');
        for (index, element) in elements.into_iter().enumerate() {
            self.required_item(element, parser, out).map_err(|error| error.inside(index))?;
        }
        out.push(b']');
        end_list(parser)
    }

    fn positional_struct(&self, members: &[Member], parser: &mut Parser<'_>, out: &mut Vec<u8>) -> Done {
        let mut ended = false;
        self.write_struct(members, out, |_, member, out| {
            let first = if ended { None } else { next_item(parser)? };
            ended = first.is_none();
            first.map(|first| self.item(&member.ty, first, parser, out)).transpose()
        })?;
        if ended { Ok(()) } else { end_list(parser) }
    }

    fn named_struct(&self, members: &[Member], parser: &mut Parser<'_>, out: &mut Vec<u8>) -> Done {
        let mut values = Vec::new();
        let mut spans = vec![None; members.len()];
        while let Event::Key(name) = parser.event()? {
            let index = member_index(members, &name)?;
            let start = values.len();
            self.required_item(&members[index].ty, parser, &mut values).map_err(|e| e.inside(&members[index].name))?;
            if spans[index].replace(start..values.len()).is_some() {
                return Err(ShapeError::new("the member occurs twice").inside(&members[index].name));
            }
        }
        self.write_struct(members, out, |index, _, out| {
            Ok(spans[index].take().map(|at| out.extend_from_slice(&values[at])))
        })
    }

    /// `write_member` gives `None` for a member that the input lacks.
    fn write_struct(
        &self,
        members: &[Member],
        out: &mut Vec<u8>,
        mut write_member: impl FnMut(usize, &Member, &mut Vec<u8>) -> Result<Option<()>, ShapeError>,
    ) -> Done {
        out.push(if self.to.named_structs { b'{' } else { b'[' });
        for (index, member) in members.iter().enumerate() {
            if self.to.named_structs {
                binary::write_string(out, member.name.as_bytes());
                out.push(b'=');
            }
            match write_member(index, member, out).map_err(|error| error.inside(&member.name))? {
                Some(()) => {}
                None if member.ty.is_nullable() => out.extend_from_slice(b"#;"),
                None => return Err(ShapeError::new(format!("the member `{}` is missing", member.name))),
            }
        }
        out.push(if self.to.named_structs { b'}' } else { b']' });
        Ok(())
    }

    fn variant(&self, variant: &Type, parser: &mut Parser<'_>, out: &mut Vec<u8>) -> Done {
        let (members, elements) = match variant {
            Type::VariantStruct(members) => (&members[..], &[][..]),
            Type::VariantTuple(elements) => (&[][..], &elements[..]),
            _ => (&[][..], &[][..]),
        };
        let index = match parser.event()? {
            Event::Scalar(Scalar::String(name)) if !members.is_empty() && self.takes(|from| from.named_structs) => {
                member_index(members, &name)?
            }
            Event::Scalar(Scalar::Int64(index)) if members.is_empty() || self.takes(|from| !from.named_structs) => {
                usize::try_from(index).unwrap_or(usize::MAX)
            }
            other => return Err(mismatch("the alternative of a variant", other.kind())),
        };
        let member = members.get(index);
        let ty = member.map(|member| &member.ty).or(elements.get(index));
        let ty = ty.ok_or_else(|| ShapeError::new("the variant has no alternative with this index"))?;
        out.push(b'[');
        match member {
            Some(member) if self.to.named_structs => binary::write_string(out, member.name.as_bytes()),
            _ => binary::write_int64(out, index as i64),
        }
        out.push(b';');
        self.required_item(ty, parser, out)?;
        out.push(b']');
        end_list(parser)
    }

    fn dict(&self, key: &Type, value: &Type, parser: &mut Parser<'_>, out: &mut Vec<u8>) -> Done {
        let as_map = self.to.names_dict(key);
        out.push(if as_map { b'{' } else { b'[' });
        loop {
            let (key_event, is_pair) = match parser.event()? {
                Event::EndList | Event::EndMap => break,
                Event::Key(name) => (Event::Scalar(Scalar::String(name)), false),
                Event::BeginList => (parser.event()?, true),
                other => return Err(mismatch("a [key; value] pair", other.kind())),
            };
            if !as_map {
                out.push(b'[');
            }
            self.value_from(key, key_event, parser, out)?;
            out.push(if as_map { b'=' } else { b';' });
            self.required_item(value, parser, out)?;
            if !as_map {
                out.extend_from_slice(b"];");
            }
            if is_pair {
                end_list(parser)?;
            }
        }
        out.push(if as_map { b'}' } else { b']' });
        Ok(())
    }
}

/// `scalar` as a number of the kind `wanted` where that loses nothing; otherwise as it is.
#[inline]
pub fn convert_number(wanted: Physical, scalar: Scalar<'_>) -> Scalar<'_> {
    let whole = match scalar {
        Scalar::Int64(value) => i128::from(value),
        Scalar::Uint64(value) => i128::from(value),
        _ => return scalar,
    };
    match wanted {
        Physical::Int64 => whole.try_into().map_or(scalar, Scalar::Int64),
        Physical::Uint64 => whole.try_into().map_or(scalar, Scalar::Uint64),
        Physical::Double if whole as f64 as i128 == whole => Scalar::Double(whole as f64),
        _ => scalar,
    }
}

fn member_index(members: &[Member], name: &[u8]) -> Result<usize, ShapeError> {
    members.iter().position(|member| member.name.as_bytes() == name).ok_or_else(|| {
        let known: Vec<_> = members.iter().map(|member| member.name.as_str()).collect();
        ShapeError::unknown("member", &String::from_utf8_lossy(name), &known)
    })
}

fn next_item<'a>(parser: &mut Parser<'a>) -> Result<Option<Event<'a>>, ShapeError> {
    Ok(Some(parser.event()?).filter(|event| !matches!(event, Event::EndList)))
}

fn end_list(parser: &mut Parser<'_>) -> Done {
    match next_item(parser)? {
        None => Ok(()),
        Some(_) => Err(ShapeError::new("the list has too many items")),
    }
}
