//! Rust types for cells.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::schema::cell::{Respeller, Spelling};
use crate::{Cell, Fault, Kind, Primitive, Result, Type, check_cell, wire, yson};

/// A type that a row function can take as a column.
pub trait FromCell<'a>: Sized {
    /// Whether a column of this type, nulls apart, can hold such values. `yson` columns are not asked about.
    fn accepts(ty: &Type) -> bool;

    /// A scalar in a YSON column arrives as that scalar.
    fn from_cell(cell: Cell<'a>, ty: &Type) -> Result<Self>;
}

/// A type that a row function can return as a column.
pub trait ToCell {
    const NULLABLE: bool = false;

    fn logical_type() -> Type;

    /// A composite value is spelled in `scratch`, which comes empty.
    fn to_cell<'a>(&'a self, scratch: &'a mut Vec<u8>) -> Result<Cell<'a>>;

    /// Appends the value as an item of a list or a struct.
    fn write_item(&self, out: &mut Vec<u8>) -> Result<()> {
        wire::write_cell(out, self.to_cell(&mut Vec::new())?);
        out.push(b';');
        Ok(())
    }
}

pub(crate) fn accepts<'a, T: FromCell<'a>>(ty: &Type) -> bool {
    *ty.non_null() == Primitive::Yson.into() || T::accepts(ty.non_null())
}

#[cold]
fn unexpected(expected: &str, cell: Cell<'_>) -> Fault {
    match cell {
        Cell::Null => Fault::data("it is null; take an Option to allow that"),
        _ => Fault::data(format!("expected {expected}, found {}", cell.kind_name())).with_value(cell),
    }
}

fn is_integer(ty: &Type) -> bool {
    matches!(Kind::of(ty), Kind::Int64 | Kind::Uint64)
}

macro_rules! integers {
    ($($rust:ident $primitive:ident $cell:ident,)+) => {$(
        impl FromCell<'_> for $rust {
            fn accepts(ty: &Type) -> bool {
                is_integer(ty)
            }

            #[inline]
            fn from_cell(cell: Cell<'_>, _: &Type) -> Result<Self> {
                let wide = match cell {
                    Cell::Int64(value) => i128::from(value),
                    Cell::Uint64(value) => i128::from(value),
                    _ => return Err(unexpected("an integer", cell)),
                };
                wide.try_into().map_err(|_| Fault::data(concat!("it does not fit ", stringify!($rust))).with_value(cell))
            }
        }

        outputs!($rust, $primitive, |value| Cell::$cell((*value).into()));
    )+};
}

macro_rules! outputs {
    ($rust:ty, $primitive:ident, |$value:ident| $cell:expr) => {
        impl ToCell for $rust {
            fn logical_type() -> Type {
                Primitive::$primitive.into()
            }

            #[inline]
            fn to_cell<'a>(&'a self, _: &'a mut Vec<u8>) -> Result<Cell<'a>> {
                let $value = self;
                Ok($cell)
            }
        }
    };
}

// There is no `u8`, which leaves `Vec<u8>` to mean a string of bytes.
integers!(i8 Int8 Int64, i16 Int16 Int64, i32 Int32 Int64, i64 Int64 Int64,);
integers!(u16 Uint16 Uint64, u32 Uint32 Uint64, u64 Uint64 Uint64,);
outputs!(f32, Float, |value| Cell::Double((*value).into()));
outputs!(f64, Double, |value| Cell::Double(*value));
outputs!(bool, Bool, |value| Cell::Boolean(*value));
outputs!(&str, Utf8, |value| Cell::String(value.as_bytes()));
outputs!(String, Utf8, |value| Cell::String(value.as_bytes()));
outputs!(&[u8], String, |value| Cell::String(value));
outputs!(Vec<u8>, String, |value| Cell::String(value));

macro_rules! times {
    ($($(#[$doc:meta])* $name:ident,)+) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub struct $name(pub u64);

        outputs!($name, $name, |value| {
            check_cell(&Self::logical_type(), Cell::Uint64(value.0))?;
            Cell::Uint64(value.0)
        });
    )+};
}

times! {
    /// A `date` to return: days since 1970.
    Date,
    /// A `datetime` to return: seconds since 1970.
    Datetime,
    /// A `timestamp` to return: microseconds since 1970.
    Timestamp,
}

macro_rules! inputs {
    ($rust:ty, $kind:ident, |$value:ident| $convert:expr) => {
        impl<'a> FromCell<'a> for $rust {
            fn accepts(ty: &Type) -> bool {
                Kind::of(ty) == Kind::$kind
            }

            #[inline]
            fn from_cell(cell: Cell<'a>, _: &Type) -> Result<Self> {
                let Cell::$kind($value) = cell else { return Err(unexpected(Kind::$kind.name(), cell)) };
                Ok($convert)
            }
        }
    };
}

inputs!(f64, Double, |value| value);
inputs!(bool, Boolean, |value| value);
inputs!(&'a [u8], String, |bytes| bytes);
inputs!(&'a str, String, |bytes| {
    str::from_utf8(bytes)
        .map_err(|_| Fault::data("it is not UTF-8; take &[u8] to allow that").with_value(Cell::String(bytes)))?
});

impl<'a> FromCell<'a> for Cell<'a> {
    fn accepts(_: &Type) -> bool {
        true
    }

    #[inline]
    fn from_cell(cell: Cell<'a>, _: &Type) -> Result<Self> {
        Ok(cell)
    }
}

impl<'a, T: FromCell<'a>> FromCell<'a> for Option<T> {
    fn accepts(ty: &Type) -> bool {
        T::accepts(ty)
    }

    #[inline]
    fn from_cell(cell: Cell<'a>, ty: &Type) -> Result<Self> {
        if matches!(cell, Cell::Null) { Ok(None) } else { T::from_cell(cell, ty).map(Some) }
    }
}

impl<T: ToCell> ToCell for Option<T> {
    const NULLABLE: bool = true;

    fn logical_type() -> Type {
        Type::optional(T::logical_type())
    }

    #[inline]
    fn to_cell<'a>(&'a self, scratch: &'a mut Vec<u8>) -> Result<Cell<'a>> {
        match self {
            None => Ok(Cell::Null),
            Some(value) if T::NULLABLE => list(scratch, |out| value.write_item(out)),
            Some(value) => value.to_cell(scratch),
        }
    }
}

/// Spells a list, or a struct, in `scratch`.
#[doc(hidden)]
pub fn list(scratch: &mut Vec<u8>, write_items: impl FnOnce(&mut Vec<u8>) -> Result<()>) -> Result<Cell<'_>> {
    scratch.push(b'[');
    write_items(scratch)?;
    scratch.push(b']');
    Ok(Cell::Yson(scratch))
}

impl<'a, T: FromCell<'a>> FromCell<'a> for Vec<T> {
    fn accepts(ty: &Type) -> bool {
        matches!(ty, Type::List(item) if accepts::<T>(item))
    }

    fn from_cell(cell: Cell<'a>, ty: &Type) -> Result<Self> {
        let item_type = if let Type::List(item) = ty.non_null() { item } else { ty };
        let items = if let Cell::Yson(node) = cell { wire::items(node) } else { None };
        items.ok_or_else(|| unexpected("a list", cell))?.map(|item| T::from_cell(item, item_type)).collect()
    }
}

impl<T: ToCell> ToCell for Vec<T> {
    fn logical_type() -> Type {
        Type::list(T::logical_type())
    }

    fn to_cell<'a>(&'a self, scratch: &'a mut Vec<u8>) -> Result<Cell<'a>> {
        list(scratch, |out| self.iter().try_for_each(|item| item.write_item(out)))
    }
}

/// Any value, through serde: a struct or a dict with string keys is a map. As an output it is a `yson` column.
#[derive(Clone, Debug, PartialEq)]
pub struct Yson<T = yson::Node>(pub T);

/// A cell as a node in which structs, variants and dicts with string keys have names.
pub fn named_node(cell: Cell<'_>, ty: &Type) -> Result<yson::Node> {
    let Cell::Yson(positional) = cell else { return Ok(cell.as_scalar().map_or(yson::Node::ENTITY, Into::into)) };
    let to = Spelling { named_structs: true, named_dicts: true };
    let mut named = Vec::new();
    Respeller { from: Some(Spelling::POSITIONAL), to, convert_numbers: false }.value(ty, positional, &mut named)?;
    yson::parse(named).map_err(Fault::data)
}

impl<T: DeserializeOwned> FromCell<'_> for Yson<T> {
    fn accepts(_: &Type) -> bool {
        true
    }

    fn from_cell(cell: Cell<'_>, ty: &Type) -> Result<Self> {
        Ok(Self(yson::from_node(&named_node(cell, ty)?)?))
    }
}

impl<T: Serialize> ToCell for Yson<T> {
    const NULLABLE: bool = true;

    fn logical_type() -> Type {
        Type::optional(Primitive::Yson)
    }

    fn to_cell<'a>(&'a self, scratch: &'a mut Vec<u8>) -> Result<Cell<'a>> {
        *scratch = yson::to_node(&self.0)?.to_bytes(yson::Format::Binary);
        let cell = Cell::Yson(scratch).unwrapped();
        check_cell(&Self::logical_type(), cell).map(|()| cell)
    }
}
