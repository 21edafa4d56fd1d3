//! One value of a column.

use super::wire;
use crate::schema::{Physical, Type};
use crate::yson::Scalar;

/// How a cell is stored, whatever its logical type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Int64,
    Uint64,
    Double,
    Boolean,
    String,
    /// `yson` and composite types.
    Yson,
}

impl Kind {
    /// A column of type `null` or `void` is a YSON column of nulls.
    pub fn of(ty: &Type) -> Self {
        match ty.physical() {
            Physical::Int64 => Self::Int64,
            Physical::Uint64 => Self::Uint64,
            Physical::Double => Self::Double,
            Physical::Boolean => Self::Boolean,
            Physical::String => Self::String,
            Physical::Any | Physical::Null => Self::Yson,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Int64 => "int64",
            Self::Uint64 => "uint64",
            Self::Double => "double",
            Self::Boolean => "boolean",
            Self::String => "string",
            Self::Yson => "a list or a map",
        }
    }
}

/// One value, borrowed from a column. Doubles are equal when their bits are.
#[derive(Clone, Copy, Debug)]
pub enum Cell<'a> {
    Null,
    Int64(i64),
    Uint64(u64),
    Double(f64),
    Boolean(bool),
    String(&'a [u8]),
    /// One node of [canonical YSON](super::wire).
    Yson(&'a [u8]),
}

impl<'a> Cell<'a> {
    /// Turns a `Yson` cell that holds a bare scalar into that scalar.
    #[inline]
    pub fn unwrapped(self) -> Cell<'a> {
        match self {
            Self::Yson(node) => wire::read_scalar(node, 0).map_or(self, |(scalar, _)| scalar),
            other => other,
        }
    }

    #[inline(always)]
    pub fn as_scalar(self) -> Option<Scalar<'a>> {
        Some(match self {
            Self::Null => Scalar::Entity,
            Self::Int64(value) => Scalar::Int64(value),
            Self::Uint64(value) => Scalar::Uint64(value),
            Self::Double(value) => Scalar::Double(value),
            Self::Boolean(value) => Scalar::Bool(value),
            Self::String(bytes) => Scalar::String(bytes.into()),
            Self::Yson(_) => return None,
        })
    }

    pub fn kind(self) -> Option<Kind> {
        match self {
            Self::Null => None,
            Self::Int64(_) => Some(Kind::Int64),
            Self::Uint64(_) => Some(Kind::Uint64),
            Self::Double(_) => Some(Kind::Double),
            Self::Boolean(_) => Some(Kind::Boolean),
            Self::String(_) => Some(Kind::String),
            Self::Yson(_) => Some(Kind::Yson),
        }
    }

    pub fn kind_name(self) -> &'static str {
        self.kind().map_or("null", Kind::name)
    }
}

impl<'a> From<&'a Scalar<'_>> for Cell<'a> {
    #[inline]
    fn from(scalar: &'a Scalar<'_>) -> Self {
        match scalar {
            Scalar::Entity => Self::Null,
            Scalar::Int64(value) => Self::Int64(*value),
            Scalar::Uint64(value) => Self::Uint64(*value),
            Scalar::Double(value) => Self::Double(*value),
            Scalar::Bool(value) => Self::Boolean(*value),
            Scalar::String(bytes) => Self::String(bytes),
        }
    }
}

impl PartialEq for Cell<'_> {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        match (*self, *other) {
            (Self::Null, Self::Null) => true,
            (Self::Int64(a), Self::Int64(b)) => a == b,
            (Self::Uint64(a), Self::Uint64(b)) => a == b,
            (Self::Double(a), Self::Double(b)) => a.to_bits() == b.to_bits(),
            (Self::Boolean(a), Self::Boolean(b)) => a == b,
            (Self::String(a), Self::String(b)) | (Self::Yson(a), Self::Yson(b)) => a == b,
            _ => false,
        }
    }
}
