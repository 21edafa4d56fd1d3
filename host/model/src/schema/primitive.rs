use std::ops::RangeInclusive;

use crate::yson::Scalar;

/// How a value is held in a row.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Physical {
    Null,
    Int64,
    Uint64,
    Double,
    Boolean,
    String,
    /// Binary YSON: `yson` and every composite type.
    Any,
}

impl Physical {
    /// Whether `scalar` is of this kind.
    pub fn holds(self, scalar: &Scalar<'_>) -> bool {
        matches!(
            (self, scalar),
            (Self::Any, _)
                | (Self::Null, Scalar::Entity)
                | (Self::Int64, Scalar::Int64(_))
                | (Self::Uint64, Scalar::Uint64(_))
                | (Self::Double, Scalar::Double(_))
                | (Self::Boolean, Scalar::Bool(_))
                | (Self::String, Scalar::String(_))
        )
    }
}

macro_rules! primitives {
    ($($variant:ident $name:literal $physical:ident,)+) => {
        /// A type without parameters.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
        pub enum Primitive {
            $($variant,)+
        }

        impl Primitive {
            pub const ALL: &[Self] = &[$(Self::$variant,)+];

            /// The name in `type_v3`.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)+
                }
            }

            #[inline]
            pub const fn physical(self) -> Physical {
                match self {
                    $(Self::$variant => Physical::$physical,)+
                }
            }
        }
    };
}

primitives! {
    Int8 "int8" Int64,
    Int16 "int16" Int64,
    Int32 "int32" Int64,
    Int64 "int64" Int64,
    Uint8 "uint8" Uint64,
    Uint16 "uint16" Uint64,
    Uint32 "uint32" Uint64,
    Uint64 "uint64" Uint64,
    Float "float" Double,
    Double "double" Double,
    Bool "bool" Boolean,
    String "string" String,
    Utf8 "utf8" String,
    Json "json" String,
    Uuid "uuid" String,
    Date "date" Uint64,
    Datetime "datetime" Uint64,
    Timestamp "timestamp" Uint64,
    Interval "interval" Int64,
    Date32 "date32" Int64,
    Datetime64 "datetime64" Int64,
    Timestamp64 "timestamp64" Int64,
    Interval64 "interval64" Int64,
    TzDate "tz_date" String,
    TzDatetime "tz_datetime" String,
    TzTimestamp "tz_timestamp" String,
    TzDate32 "tz_date32" String,
    TzDatetime64 "tz_datetime64" String,
    TzTimestamp64 "tz_timestamp64" String,
    Yson "yson" Any,
    Null "null" Null,
    Void "void" Null,
}

const SECONDS_A_DAY: i64 = 86_400;
const MICROS_A_DAY: i64 = SECONDS_A_DAY * 1_000_000;
/// The first day after 2105-12-31, where the narrow time types end.
const NARROW_END_DAY: i64 = 49_673;
const WIDE_FIRST_DAY: i64 = -53_375_809;
const WIDE_END_DAY: i64 = 53_375_808;

impl Primitive {
    /// Takes the legacy names `boolean` and `any` too.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|primitive| primitive.name() == name || primitive.legacy_name() == name)
    }

    /// The name in a column's `type`.
    pub const fn legacy_name(self) -> &'static str {
        match self {
            Self::Bool => "boolean",
            Self::Yson => "any",
            other => other.name(),
        }
    }

    /// The values of a type that is held as int64.
    #[inline]
    pub const fn signed_range(self) -> RangeInclusive<i64> {
        const fn wide(units_a_day: i64) -> RangeInclusive<i64> {
            WIDE_FIRST_DAY * units_a_day..=WIDE_END_DAY * units_a_day - 1
        }
        match self {
            Self::Int8 => i8::MIN as i64..=i8::MAX as i64,
            Self::Int16 => i16::MIN as i64..=i16::MAX as i64,
            Self::Int32 => i32::MIN as i64..=i32::MAX as i64,
            Self::Interval => 1 - NARROW_END_DAY * MICROS_A_DAY..=NARROW_END_DAY * MICROS_A_DAY - 1,
            Self::Date32 => wide(1),
            Self::Datetime64 => wide(SECONDS_A_DAY),
            Self::Timestamp64 => wide(MICROS_A_DAY),
            Self::Interval64 => -9_223_339_708_800_000_000..=9_223_339_708_800_000_000,
            _ => i64::MIN..=i64::MAX,
        }
    }

    /// The largest value of a type that is held as uint64.
    #[inline]
    pub const fn unsigned_max(self) -> u64 {
        match self {
            Self::Uint8 => u8::MAX as u64,
            Self::Uint16 => u16::MAX as u64,
            Self::Uint32 => u32::MAX as u64,
            Self::Date => NARROW_END_DAY as u64 - 1,
            Self::Datetime => (NARROW_END_DAY * SECONDS_A_DAY) as u64 - 1,
            Self::Timestamp => (NARROW_END_DAY * MICROS_A_DAY) as u64 - 1,
            _ => u64::MAX,
        }
    }

    /// Whether every value of this type is, unchanged, a value of `wider` with the same meaning.
    pub fn widens_to(self, wider: Self) -> bool {
        use Primitive::*;
        let chains: [&[Self]; 4] =
            [&[Int8, Int16, Int32, Int64], &[Uint8, Uint16, Uint32, Uint64], &[Float, Double], &[Utf8, String]];
        self == wider
            || chains.iter().any(|chain| chain.iter().skip_while(|&&step| step != self).any(|&step| step == wider))
    }
}
