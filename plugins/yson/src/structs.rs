//! Names and unnames the members of structs in canonical YSON, without a parser. Whatever this does not take goes to
//! the model's `Respeller`.

use ytferry_rows::same_name;
use ytferry_sdk::schema::cell::Spelling;
use ytferry_sdk::wire::append_slice;
use ytferry_sdk::{Type, skip_typed, wire};

pub enum Shape {
    /// It has no structs.
    Plain(Type),
    Optional(Box<Shape>),
    List(Box<Shape>),
    Tuple(Vec<Shape>),
    /// Each member's `name=`.
    Struct(Vec<(Vec<u8>, Shape)>),
}

impl Shape {
    /// `None` if a variant has to do with names.
    pub fn new(ty: &Type) -> Option<Self> {
        let boxed = |ty| Self::new(ty).map(Box::new);
        Some(match ty.untagged() {
            _ if !Spelling::NAMED.affects(ty) => Self::Plain(ty.clone()),
            Type::Optional(item) if item.is_nullable() => Self::Optional(Self::Tuple(vec![Self::new(item)?]).into()),
            Type::Optional(item) => Self::Optional(boxed(item)?),
            Type::List(item) => Self::List(boxed(item)?),
            Type::Dict { key, value } => Self::List(Self::Tuple(vec![Self::new(key)?, Self::new(value)?]).into()),
            Type::Tuple(elements) => Self::Tuple(elements.iter().map(Self::new).collect::<Option<_>>()?),
            Type::Struct(members) => {
                let members = members.iter().map(|member| {
                    let mut key = Vec::new();
                    wire::write_key(&mut key, member.name.as_bytes());
                    Some((key, Self::new(&member.ty)?))
                });
                Self::Struct(members.collect::<Option<_>>()?)
            }
            _ => return None,
        })
    }

    /// Copies the value at `at` and its `;`, adding names if `NAMING`, and otherwise checking the value and dropping
    /// them. Gives the position after it.
    #[inline(always)]
    fn item<const NAMING: bool>(&self, bytes: &[u8], at: usize, out: &mut Vec<u8>) -> Option<usize> {
        let Self::Plain(ty) = self else {
            let end = self.copy::<NAMING>(bytes, at, out)?;
            out.push(b';');
            return wire::expect(bytes, end, b';');
        };
        let end = wire::expect(bytes, if NAMING { wire::skip(bytes, at) } else { skip_typed(ty, bytes, at) }?, b';')?;
        wire::append(out, bytes, at, end - at);
        Some(end)
    }

    /// As `item`, without the `;`, for a value that has structs.
    pub fn copy<const NAMING: bool>(&self, bytes: &[u8], start: usize, out: &mut Vec<u8>) -> Option<usize> {
        let [from, to] = match self {
            Self::Plain(_) => return None,
            Self::Optional(_) if *bytes.get(start)? == b'#' => {
                out.push(b'#');
                return Some(start + 1);
            }
            Self::Optional(item) => return item.copy::<NAMING>(bytes, start, out),
            Self::Struct(_) if NAMING => *b"[{",
            Self::Struct(_) => *b"{[",
            Self::List(_) | Self::Tuple(_) => *b"[[",
        };
        let mut at = wire::expect(bytes, start, from)?;
        out.push(to);
        match self {
            Self::List(item) => {
                while *bytes.get(at)? != b']' {
                    at = item.item::<NAMING>(bytes, at, out)?;
                }
            }
            Self::Tuple(items) => at = items.iter().try_fold(at, |at, item| item.item::<NAMING>(bytes, at, out))?,
            Self::Struct(members) => {
                for (key, member) in members {
                    if NAMING {
                        append_slice(out, key);
                    } else {
                        at += same_name(bytes.get(at..at + key.len())?, key).then_some(key.len())?;
                    }
                    at = member.item::<NAMING>(bytes, at, out)?;
                }
            }
            Self::Plain(_) | Self::Optional(_) => {}
        }
        // In ASCII a closing bracket comes two after its opening one.
        out.push(to + 2);
        wire::expect(bytes, at, from + 2)
    }
}
