//! Arrow's types in YTsaurus's terms.

use arrow_schema::{DataType, Field, TimeUnit};
use ytferry_sdk::schema::{Column, Member};
use ytferry_sdk::{Fault, Primitive, Result, Schema, Type, yson};

use crate::shape::{FILLER, Flavor, OTHER_COLUMNS, SCHEMA_KEY, Shape, YSON_MARK};

/// The schema of a table that holds every value of these fields.
///
/// Other tools keep metadata while they change and reorder the data. So a recorded type counts only while its field
/// still has that layout, and a recorded sort order not at all.
pub fn table_schema(arrow: &arrow_schema::Schema, flavor: Flavor) -> Result<Schema> {
    let recorded = arrow.metadata().get(SCHEMA_KEY).and_then(|text| Schema::from_node(&yson::parse(text).ok()?).ok());
    let column = |field: &Field| {
        let still_fits = |column: &&Column| {
            let written = Shape::new(&column.ty).field("", flavor);
            written.data_type().equals_datatype(field.data_type()) && written.is_nullable() == field.is_nullable()
        };
        let ty = match recorded.as_ref().and_then(|schema| schema.column(field.name())).filter(still_fits) {
            Some(column) => column.ty.clone(),
            None => match type_of(field).map_err(|fault| fault.in_column(field.name()))? {
                Type::Primitive(Primitive::Yson) => Type::optional(Primitive::Yson),
                ty => ty,
            },
        };
        Ok(Column::new(field.name().as_str(), ty))
    };
    let declared = arrow.fields().iter().filter(|field| field.name() != OTHER_COLUMNS);
    let mut schema = Schema::strict(declared.map(|field| column(field)).collect::<Result<_>>()?);
    schema.strict = schema.columns.len() == arrow.fields().len();
    // Reading it back checks the rules of types too.
    Schema::from_node(&schema.to_node()).map_err(Fault::data)
}

pub(crate) fn is_yson(field: &Field) -> bool {
    field.metadata().get(YSON_MARK.0).is_some_and(|mark| mark == YSON_MARK.1)
}

pub(crate) fn type_of(field: &Field) -> Result<Type> {
    let ty = if is_yson(field) { Primitive::Yson.into() } else { bare_type(field.data_type())? };
    Ok(if field.is_nullable() && !ty.is_nullable() { Type::optional(ty) } else { ty })
}

fn bare_type(data_type: &DataType) -> Result<Type> {
    use DataType::*;
    Ok(Type::Primitive(match data_type {
        Null => Primitive::Null,
        Boolean => Primitive::Bool,
        Int8 => Primitive::Int8,
        Int16 => Primitive::Int16,
        Int32 => Primitive::Int32,
        Int64 => Primitive::Int64,
        UInt8 => Primitive::Uint8,
        UInt16 => Primitive::Uint16,
        UInt32 => Primitive::Uint32,
        UInt64 => Primitive::Uint64,
        Float16 | Float32 => Primitive::Float,
        Float64 => Primitive::Double,
        Utf8 | LargeUtf8 | Utf8View => Primitive::Utf8,
        FixedSizeBinary(16) => Primitive::Uuid,
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => Primitive::String,
        Date32 | Date64 => Primitive::Date32,
        Timestamp(TimeUnit::Second, _) => Primitive::Datetime64,
        Timestamp(..) => Primitive::Timestamp64,
        Duration(_) => Primitive::Interval64,
        Time32(_) | Time64(_) => Primitive::Interval,
        &(Decimal32(digits, scale)
        | Decimal64(digits, scale)
        | Decimal128(digits, scale)
        | Decimal256(digits, scale)) => {
            let (zeros, scale) = (scale.min(0).unsigned_abs(), scale.max(0) as u8);
            return Ok(Type::Decimal { precision: digits.saturating_add(zeros).max(scale), scale });
        }
        Dictionary(_, values) => return bare_type(values),
        List(item) | LargeList(item) | FixedSizeList(item, _) => return Ok(Type::list(type_of(item)?)),
        Map(pair, _)
            if let Struct(pair) = pair.data_type()
                && let [key, value] = &pair[..] =>
        {
            return Ok(Type::Dict { key: type_of(key)?.into(), value: type_of(value)?.into() });
        }
        Struct(fields) => {
            let member = |field: &Field| Ok(Member { name: field.name().clone(), ty: type_of(field)? });
            return fields
                .iter()
                .filter(|it| it.name() != FILLER)
                .map(|it| member(it))
                .collect::<Result<_>>()
                .map(Type::Struct);
        }
        other => return Err(Fault::data(format!("no YTsaurus type holds Arrow's {other}"))),
    }))
}
