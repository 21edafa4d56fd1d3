//! From an Arrow array of scalars to a column of a given type. Nothing is rounded.

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array, GenericByteArray, downcast_integer_array, downcast_temporal_array};
use arrow_buffer::{ArrowNativeType, NullBuffer, i256};
use arrow_schema::{DataType, TimeUnit};
use ytferry_sdk::{Bitmap, Column, Fault, Kind, Primitive, Result, Strings, Type, Values};

const SECOND: i64 = 1_000_000_000;
const DAY: i64 = 86_400 * SECOND;

pub(crate) fn validity(nulls: Option<&NullBuffer>) -> Bitmap {
    let Some(nulls) = nulls.filter(|nulls| nulls.null_count() > 0) else { return Bitmap::default() };
    let mut bitmap = Bitmap(nulls.inner().sliced().to_vec());
    bitmap.truncate(nulls.len());
    bitmap
}

pub(crate) fn mismatch(array: &dyn Array, ty: &Type) -> Fault {
    Fault::data(format!("Arrow's {} cannot be read as {ty}", array.data_type()))
}

/// The nanoseconds in a unit, and whether it counts from 1970.
fn arrow_unit(data_type: &DataType) -> Option<(i64, bool)> {
    let nanos = |unit: &TimeUnit| match unit {
        TimeUnit::Second => SECOND,
        TimeUnit::Millisecond => 1_000_000,
        TimeUnit::Microsecond => 1000,
        TimeUnit::Nanosecond => 1,
    };
    match data_type {
        DataType::Date32 => Some((DAY, true)),
        DataType::Date64 => Some((1_000_000, true)),
        DataType::Timestamp(unit, _) => Some((nanos(unit), true)),
        DataType::Duration(unit) | DataType::Time32(unit) | DataType::Time64(unit) => Some((nanos(unit), false)),
        _ => None,
    }
}

fn table_unit(primitive: Primitive) -> Option<(i64, bool)> {
    match primitive {
        Primitive::Date | Primitive::Date32 => Some((DAY, true)),
        Primitive::Datetime | Primitive::Datetime64 => Some((SECOND, true)),
        Primitive::Timestamp | Primitive::Timestamp64 => Some((1000, true)),
        Primitive::Interval | Primitive::Interval64 => Some((1000, false)),
        _ => None,
    }
}

/// Maps every value; `None` is an error unless the place is null.
#[inline(always)]
fn each<A: Copy, B: Default>(
    values: &[A],
    valid: &Bitmap,
    reason: &str,
    convert: impl Fn(A) -> Option<B>,
) -> Result<Vec<B>> {
    let mut all_fit = true;
    let converted = values
        .iter()
        .map(|value| convert(*value))
        .inspect(|it| all_fit &= it.is_some())
        .map(Option::unwrap_or_default)
        .collect();
    let misfit = || (0..values.len()).find(|&row| valid.get(row) && convert(values[row]).is_none());
    (!all_fit).then(misfit).flatten().map_or(Ok(converted), |row| Err(Fault::data(reason).in_row(row)))
}

fn integers(array: &dyn Array, valid: &Bitmap, ty: &Type) -> Result<Vec<i64>> {
    fn widen<T: ArrowNativeType>(values: &[T], valid: &Bitmap) -> Result<Vec<i64>> {
        each(values, valid, "it is out of range", T::to_i64)
    }
    let Some((from, is_moment)) = arrow_unit(array.data_type()) else {
        return downcast_integer_array!(array => widen(array.values(), valid), _ => {
            each(&scaled(array, valid, 0, ty)?, valid, "it is out of range", |value| value.to_i128()?.try_into().ok())
        });
    };
    let (to, _) = table_unit(ty.legacy()).filter(|unit| unit.1 == is_moment).ok_or_else(|| mismatch(array, ty))?;
    let values = downcast_temporal_array!(array => widen(array.values(), valid), _ => {
        widen(&array.to_data().buffer::<i64>(0)[..array.len()], valid)
    })?;
    if from > to {
        each(&values, valid, "it is out of range", |value| value.checked_mul(from / to))
    } else if from < to {
        let reason = format!("it is finer than a {ty} can hold");
        each(&values, valid, &reason, |value| (value % (to / from) == 0).then(|| value / (to / from)))
    } else {
        Ok(values)
    }
}

/// Decimals or integers, times ten to the `scale`.
fn scaled(array: &dyn Array, valid: &Bitmap, scale: u8, ty: &Type) -> Result<Vec<i256>> {
    fn widen<T: Copy + Into<i128>>(values: &[T]) -> Vec<i256> {
        values.iter().map(|value| i256::from_i128((*value).into())).collect()
    }
    let (values, from) = match *array.data_type() {
        DataType::Decimal32(_, from) => (widen(array.as_primitive::<Decimal32Type>().values()), from),
        DataType::Decimal64(_, from) => (widen(array.as_primitive::<Decimal64Type>().values()), from),
        DataType::Decimal128(_, from) => (widen(array.as_primitive::<Decimal128Type>().values()), from),
        DataType::Decimal256(_, from) => (array.as_primitive::<Decimal256Type>().values().to_vec(), from),
        _ => (downcast_integer_array!(array => widen(array.values()), _ => return Err(mismatch(array, ty))), 0),
    };
    let shift = i32::from(scale) - i32::from(from);
    let factor = i256::from_i128(10).checked_pow(shift.unsigned_abs()).ok_or_else(|| mismatch(array, ty))?;
    match shift {
        0 => Ok(values),
        1.. => each(&values, valid, "it is out of range", |value| value.checked_mul(factor)),
        _ => each(&values, valid, "it has too many digits after the point", |value| {
            (value % factor == i256::ZERO).then(|| value / factor)
        }),
    }
}

fn decimals(array: &dyn Array, valid: &Bitmap, precision: u8, scale: u8, ty: &Type) -> Result<Strings> {
    let (limit, width) = (i256::from_i128(10).wrapping_pow(precision.into()), Type::decimal_width(precision));
    let fitting = |value: i256| (value < limit && value > -limit).then_some(value);
    let mut strings = Strings::default();
    for value in
        each(&scaled(array, valid, scale, ty)?, valid, &format!("it has more than {precision} digits"), fitting)?
    {
        let mut bytes = value.to_be_bytes();
        bytes[32 - width] ^= 0x80;
        strings.push(&bytes[32 - width..]);
    }
    Ok(strings)
}

/// The bytes of an array of text or binary values.
pub(crate) fn strings(array: &dyn Array) -> Option<Strings> {
    fn copy<T: ByteArrayType>(array: &GenericByteArray<T>) -> Strings {
        let (offsets, first) = (array.value_offsets(), array.value_offsets()[0].as_usize());
        Strings {
            offsets: offsets.iter().map(|offset| (offset.as_usize() - first) as u32).collect(),
            data: array.value_data()[first..offsets[array.len()].as_usize()].to_vec(),
        }
    }
    Some(match array.data_type() {
        DataType::Utf8 => copy(array.as_string::<i32>()),
        DataType::LargeUtf8 => copy(array.as_string::<i64>()),
        DataType::Binary => copy(array.as_binary::<i32>()),
        DataType::LargeBinary => copy(array.as_binary::<i64>()),
        DataType::Utf8View => array.as_string_view().iter().map(Option::unwrap_or_default).collect(),
        DataType::BinaryView => array.as_binary_view().iter().map(Option::unwrap_or_default).collect(),
        DataType::FixedSizeBinary(_) => array.as_fixed_size_binary().iter().map(Option::unwrap_or_default).collect(),
        _ => return None,
    })
}

pub(crate) fn column(array: &dyn Array, validity: Bitmap, ty: &Type) -> Result<Column> {
    let valid = &validity;
    let values = match (Kind::of(ty), array.data_type(), ty) {
        (_, _, &Type::Decimal { precision, scale }) => {
            return Ok(Column { values: Values::String(decimals(array, valid, precision, scale, ty)?), validity });
        }
        (Kind::Int64, ..) => Values::Int64(integers(array, valid, ty)?),
        (Kind::Uint64, DataType::UInt64, _) => Values::Uint64(array.as_primitive::<UInt64Type>().values().to_vec()),
        (Kind::Uint64, ..) => {
            Values::Uint64(each(&integers(array, valid, ty)?, valid, &format!("it is out of range for {ty}"), |it| {
                it.try_into().ok()
            })?)
        }
        (Kind::Double, DataType::Float64, _) => Values::Double(array.as_primitive::<Float64Type>().values().to_vec()),
        (Kind::Double, DataType::Float32, _) => {
            Values::Double(array.as_primitive::<Float32Type>().values().iter().map(|value| f64::from(*value)).collect())
        }
        (Kind::Double, DataType::Float16, _) => {
            Values::Double(array.as_primitive::<Float16Type>().values().iter().map(|value| value.to_f64()).collect())
        }
        (Kind::Double, data_type, _) if data_type.is_integer() => {
            let exact = |value: i64| (value as f64 as i128 == value.into()).then_some(value as f64);
            Values::Double(each(&integers(array, valid, ty)?, valid, "a double cannot hold it exactly", exact)?)
        }
        (Kind::Boolean, DataType::Boolean, _) => Values::Boolean(array.as_boolean().values().iter().collect()),
        (Kind::String, data_type, _) => {
            let values = Values::String(strings(array).ok_or_else(|| mismatch(array, ty))?);
            // Arrow has checked these.
            if matches!(ty.legacy(), Primitive::String)
                || ty.legacy() == Primitive::Utf8 && *data_type == DataType::Utf8
            {
                return Ok(Column { validity, values });
            }
            values
        }
        _ => return Err(mismatch(array, ty)),
    };
    let column = Column { validity, values };
    column.validate(array.len(), ty).map(|()| column)
}
