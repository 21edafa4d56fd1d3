//! Transforms that are a function of one row.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};

use crate::cells::accepts;
use crate::{Column, Description, Fault, FromCell, Output, Result, Setup, Type, yson};

/// What a row function returns. Any error, or any text, makes the row a bad one.
pub type RowResult<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// The options of a transform that has none.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NoOptions {}

/// A field of a row function's options that the spec gives under `secrets`.
#[derive(Clone)]
pub struct Secret(pub Vec<u8>);

/// Marks the secrets among the options, so that one cannot be given in the spec's text by mistake.
const SECRET_MARK: &str = "$secret";

impl<'de> Deserialize<'de> for Secret {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        let node = yson::Node::deserialize(deserializer)?;
        let secret = node.get(SECRET_MARK).and_then(yson::Node::as_bytes);
        secret.map(|bytes| Self(bytes.to_vec())).ok_or_else(|| serde::de::Error::custom("it belongs under `secrets`"))
    }
}

/// The columns that a row function writes. [`columns!`](crate::columns) implements it.
pub trait Columns {
    fn types() -> Vec<(String, Type)>;

    fn push(&self, output: &mut Output, scratch: &mut Vec<u8>) -> Result<()>;
}

/// What becomes of a row: one output row, an `Option` or a `Vec` of them, or a `bool` that only says whether it stays.
pub trait Outcome {
    const MULTIPLIES: bool = false;

    fn writes() -> Vec<(String, Type)>;

    fn emit(self, output: &mut Output, scratch: &mut Vec<u8>) -> Result<()>;
}

impl<C: Columns> Outcome for C {
    fn writes() -> Vec<(String, Type)> {
        C::types()
    }

    #[inline]
    fn emit(self, output: &mut Output, scratch: &mut Vec<u8>) -> Result<()> {
        self.push(output, scratch).map(|()| output.end_row())
    }
}

impl<C: Columns> Outcome for Option<C> {
    fn writes() -> Vec<(String, Type)> {
        C::types()
    }

    #[inline]
    fn emit(self, output: &mut Output, scratch: &mut Vec<u8>) -> Result<()> {
        self.map_or(Ok(()), |row| row.emit(output, scratch))
    }
}

impl<C: Columns> Outcome for Vec<C> {
    const MULTIPLIES: bool = true;

    fn writes() -> Vec<(String, Type)> {
        C::types()
    }

    fn emit(self, output: &mut Output, scratch: &mut Vec<u8>) -> Result<()> {
        self.into_iter().try_for_each(|row| row.emit(output, scratch))
    }
}

impl Outcome for bool {
    fn writes() -> Vec<(String, Type)> {
        Vec::new()
    }

    #[inline]
    fn emit(self, output: &mut Output, _: &mut Vec<u8>) -> Result<()> {
        if self {
            output.end_row();
        }
        Ok(())
    }
}

impl<O: Outcome, E: Into<Box<dyn std::error::Error>>> Outcome for std::result::Result<O, E> {
    const MULTIPLIES: bool = O::MULTIPLIES;

    fn writes() -> Vec<(String, Type)> {
        O::writes()
    }

    #[inline]
    fn emit(self, output: &mut Output, scratch: &mut Vec<u8>) -> Result<()> {
        match self {
            Ok(outcome) => outcome.emit(output, scratch),
            Err(error) => Err(error.into().downcast().map_or_else(Fault::data, |fault| *fault)),
        }
    }
}

pub fn describe<O: DeserializeOwned>(name: &str, doc_lines: &[&str]) -> Description {
    let description = Description::new(name, doc_lines.concat().trim());
    yson::field_names::<O>().iter().fold(description, |description, option| description.option(option, ""))
}

pub fn options_with_secrets<O: DeserializeOwned>(setup: &Setup) -> Result<O> {
    let mut options = setup.options.clone();
    for (name, secret) in &setup.secrets {
        options.0.insert(name.as_str(), crate::model::map! { SECRET_MARK => yson::Node::bytes(&secret[..]) });
    }
    options.parse()
}

/// One argument of a row function.
pub struct Argument {
    pub name: String,
    ty: Type,
}

impl Argument {
    pub fn new<'a, T: FromCell<'a>>(setup: &Setup, name: &str, rust_type: &str) -> Result<Self> {
        let ty = setup.column_type(name)?;
        if !accepts::<T>(&ty) {
            return Err(
                Fault::options(format!("its type is {ty}, and the transform takes {rust_type}")).in_column(name)
            );
        }
        Ok(Self { name: name.into(), ty })
    }

    #[inline(always)]
    pub fn read<'a, T: FromCell<'a>>(&self, column: &'a Column, row: usize) -> Result<T> {
        T::from_cell(column.get(row).unwrapped(), &self.ty).map_err(|fault| fault.in_column(&self.name))
    }
}

/// The name of a column: its identifier, or the text after `as`.
#[doc(hidden)]
#[macro_export]
macro_rules! column_name {
    ($identifier:ident) => {
        stringify!($identifier).trim_start_matches("r#")
    };
    ($identifier:ident $name:literal) => {
        $name
    };
}

/// Declares the columns that a row function writes. Such a struct can also be a column, of a struct type.
#[macro_export]
macro_rules! columns {
    (
        $(#[$attribute:meta])*
        $visibility:vis struct $name:ident $(<$lifetime:lifetime>)? {
            $($(#[$field_attribute:meta])* $field_visibility:vis $field:ident $(as $column:literal)?: $ty:ty),* $(,)?
        }
    ) => {
        $(#[$attribute])*
        $visibility struct $name $(<$lifetime>)? { $($(#[$field_attribute])* $field_visibility $field: $ty),* }

        impl $(<$lifetime>)? $crate::Columns for $name $(<$lifetime>)? {
            fn types() -> Vec<(String, $crate::Type)> {
                vec![$(($crate::column_name!($field $($column)?).into(), <$ty as $crate::ToCell>::logical_type())),*]
            }

            #[inline]
            fn push(&self, output: &mut $crate::Output, scratch: &mut Vec<u8>) -> $crate::Result<()> {
                let mut positions = 0..;
                $(
                    scratch.clear();
                    let cell = $crate::ToCell::to_cell(&self.$field, scratch);
                    let cell = cell.map_err(|fault| fault.in_column($crate::column_name!($field $($column)?)))?;
                    output.push(positions.next().unwrap_or_default(), cell)?;
                )*
                Ok(())
            }
        }

        impl $(<$lifetime>)? $crate::ToCell for $name $(<$lifetime>)? {
            fn logical_type() -> $crate::Type {
                let members = <Self as $crate::Columns>::types().into_iter();
                $crate::Type::Struct(members.map(|(name, ty)| $crate::schema::Member { name, ty }).collect())
            }

            fn to_cell<'cell>(&'cell self, scratch: &'cell mut Vec<u8>) -> $crate::Result<$crate::Cell<'cell>> {
                $crate::cells::list(scratch, |out| {
                    $($crate::ToCell::write_item(&self.$field, out)?;)*
                    Ok(())
                })
            }
        }
    };
}

/// Makes a [`Transform`](crate::Transform) of a function, which stays an ordinary one for tests to call.
///
/// The first argument is the options. The others are the columns that it reads, by name. It returns an [`Outcome`].
/// `drops a, b;` and `renames c => d;` may follow it.
#[macro_export]
macro_rules! transform {
    (
        $(#[doc = $doc:literal])*
        $visibility:vis fn $name:ident $(<$lifetime:lifetime>)? (
            $options:tt: &$options_type:ty $(, $argument:ident $(as $column:literal)?: $ty:ty)* $(,)?
        ) -> $outcome:ty $body:block
        $(drops $($dropped:ident),+;)?
        $(renames $($old:ident => $new:ident),+;)?
    ) => {
        $(#[doc = $doc])*
        #[inline]
        #[allow(clippy::too_many_arguments)]
        $visibility fn $name $(<$lifetime>)? ($options: &$options_type $(, $argument: $ty)*) -> $outcome $body

        #[doc(hidden)]
        #[allow(non_camel_case_types)]
        $visibility struct $name {}

        impl $(<$lifetime>)? $crate::Transform for $name {
            fn describe(&self) -> $crate::Description {
                $crate::rows::describe::<$options_type>(stringify!($name), &[$($doc),*])
            }

            fn open(&self, setup: &$crate::Setup) -> $crate::Result<($crate::Plan, Box<dyn $crate::Transformer>)> {
                let options: $options_type = $crate::rows::options_with_secrets(setup)?;
                $(
                    let name = $crate::column_name!($argument $($column)?);
                    let $argument = $crate::rows::Argument::new::<$ty>(setup, name, stringify!($ty))?;
                )*
                let plan = $crate::Plan {
                    reads: vec![$($argument.name.clone()),*],
                    writes: <$outcome as $crate::Outcome>::writes(),
                    drops: vec![$($($crate::column_name!($dropped).into()),+)?],
                    renames: vec![$($(($crate::column_name!($old).into(), $crate::column_name!($new).into())),+)?],
                    multiplies: <$outcome as $crate::Outcome>::MULTIPLIES,
                    ..Default::default()
                };
                let mut scratch = Vec::new();
                $crate::by_row(plan, move |_columns, _row, output| {
                    let mut _positions = 0_usize..;
                    let outcome =
                        $name(&options $(, $argument.read(&_columns[_positions.next().unwrap_or_default()], _row)?)*);
                    $crate::Outcome::emit(outcome, output, &mut scratch)
                })
            }
        }
    };
}
