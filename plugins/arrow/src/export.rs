//! From batches to Arrow.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::types::*;
use arrow_array::{
    ArrayRef, BinaryArray, BooleanArray, FixedSizeBinaryArray, ListArray, MapArray, NullArray, PrimitiveArray,
    RecordBatch, RecordBatchOptions, StringArray, StructArray, cast::AsArray,
};
use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer, OffsetBuffer, ScalarBuffer, i256};
use arrow_schema::{DataType, SchemaRef, TimeUnit};
use ytferry_sdk::{Batch, Bitmap, Cell, Column, Fault, Kind, Primitive, Result, Schema, Strings, Type, Values, wire};

use crate::shape::{Body, Flavor, OTHER_COLUMNS, SCHEMA_KEY, Shape};

pub struct Exporter {
    shapes: Vec<Shape>,
    schema: SchemaRef,
}

impl Exporter {
    pub fn new(schema: &Schema, flavor: Flavor) -> Result<Self> {
        let other = (!schema.strict).then(|| ytferry_sdk::schema::Column::new(OTHER_COLUMNS, Primitive::Yson));
        let (mut shapes, mut fields) = (Vec::new(), Vec::new());
        for column in schema.columns.iter().chain(&other) {
            let name = str::from_utf8(&column.name)
                .map_err(|_| Fault::options("its name is not UTF-8").in_column(&column.name))?;
            let shape = Shape::new(&column.ty);
            fields.push(shape.field(name, flavor));
            shapes.push(shape);
        }
        let metadata = HashMap::from([(SCHEMA_KEY.to_owned(), schema.to_node().to_string())]);
        Ok(Self { shapes, schema: Arc::new(arrow_schema::Schema::new(fields).with_metadata(metadata)) })
    }

    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// Columns that are laid out as in Arrow are moved, not copied.
    pub fn export(&self, batch: Batch) -> Result<RecordBatch> {
        let columns = batch.columns.into_iter().chain(batch.other.map(|other| Values::Yson(other).into()));
        let arrays = columns.zip(&self.shapes).zip(self.schema.fields()).map(|((column, shape), field)| {
            let array = match shape.body {
                Body::Leaf => leaf_array(column, field.data_type()),
                _ => Shredder::of(shape, &column).and_then(|shredder| {
                    shredder.finish(field.data_type()).map_err(|fault| Fault::data(&fault.message))
                }),
            };
            array.map_err(|fault| fault.in_column(field.name()))
        });
        let options = RecordBatchOptions::new().with_row_count(Some(batch.rows));
        RecordBatch::try_new_with_options(self.schema.clone(), arrays.collect::<Result<_>>()?, &options)
            .map_err(Fault::data)
    }
}

fn nulls(Bitmap(mut bits): Bitmap, rows: usize) -> Option<NullBuffer> {
    if bits.is_empty() {
        return None;
    }
    bits.resize(rows.div_ceil(8), 0xFF);
    Some(NullBuffer::new(BooleanBuffer::new(Buffer::from_vec(bits), 0, rows)))
}

fn offsets(offsets: Vec<u32>) -> OffsetBuffer<i32> {
    OffsetBuffer::new(ScalarBuffer::from(Buffer::from_vec(offsets)))
}

fn array<T: ArrowPrimitiveType>(values: Vec<T::Native>, nulls: Option<NullBuffer>, data_type: &DataType) -> ArrayRef {
    Arc::new(PrimitiveArray::<T>::new(values.into(), nulls).with_data_type(data_type.clone()))
}

/// Cells have been checked against their types, so narrowing loses nothing.
fn integer_array(values: Vec<i64>, nulls: Option<NullBuffer>, data_type: &DataType) -> ArrayRef {
    macro_rules! cast {
        ($arrow:ty) => {
            array::<$arrow>(values.into_iter().map(|value| value as _).collect(), nulls, data_type)
        };
    }
    match data_type {
        DataType::Int8 => cast!(Int8Type),
        DataType::Int16 => cast!(Int16Type),
        DataType::Int32 => cast!(Int32Type),
        DataType::UInt8 => cast!(UInt8Type),
        DataType::UInt16 => cast!(UInt16Type),
        DataType::UInt32 => cast!(UInt32Type),
        DataType::UInt64 => cast!(UInt64Type),
        DataType::Date32 => cast!(Date32Type),
        DataType::Duration(_) => cast!(DurationMicrosecondType),
        DataType::Timestamp(TimeUnit::Second, _) => cast!(TimestampSecondType),
        DataType::Timestamp(TimeUnit::Millisecond, _) => array::<TimestampMillisecondType>(
            values.into_iter().map(|seconds| seconds.wrapping_mul(1000)).collect(),
            nulls,
            data_type,
        ),
        DataType::Timestamp(..) => cast!(TimestampMicrosecondType),
        _ => cast!(Int64Type),
    }
}

fn decimals(strings: &Strings, nulls: Option<&NullBuffer>, precision: u8) -> Result<Vec<i256>> {
    let limit = i256::from_i128(10).wrapping_pow(precision.into());
    let value = |(row, binary): (usize, &[u8])| {
        if nulls.is_some_and(|nulls| nulls.is_null(row)) || binary.len() != Type::decimal_width(precision) {
            return Ok(i256::ZERO);
        }
        let mut bytes = [if binary[0] < 0x80 { 0xFF } else { 0 }; 32];
        bytes[32 - binary.len()..].copy_from_slice(binary);
        bytes[32 - binary.len()] ^= 0x80;
        let value = Some(i256::from_be_bytes(bytes)).filter(|value| *value < limit && *value > -limit);
        value.ok_or_else(|| Fault::data("a decimal of this format cannot be NaN or infinite").in_row(row))
    };
    strings.iter().enumerate().map(value).collect()
}

fn leaf_array(column: Column, data_type: &DataType) -> Result<ArrayRef> {
    let rows = column.len();
    let nulls = nulls(column.validity, rows);
    Ok(match (column.values, data_type) {
        (_, DataType::Null) => Arc::new(NullArray::new(rows)),
        (Values::Int64(values), _) => integer_array(values, nulls, data_type),
        (Values::Uint64(values), _) => {
            integer_array(values.into_iter().map(|it| it as i64).collect(), nulls, data_type)
        }
        (Values::Double(values), DataType::Float32) => {
            array::<Float32Type>(values.into_iter().map(|value| value as f32).collect(), nulls, data_type)
        }
        (Values::Double(values), _) => array::<Float64Type>(values, nulls, data_type),
        (Values::Boolean(values), _) => {
            Arc::new(BooleanArray::new(BooleanBuffer::collect_bool(rows, |row| values[row]), nulls))
        }
        (Values::String(strings), &DataType::Decimal128(precision, _)) => {
            let values = decimals(&strings, nulls.as_ref(), precision)?.into_iter().map(i256::as_i128).collect();
            array::<Decimal128Type>(values, nulls, data_type)
        }
        (Values::String(strings), &DataType::Decimal256(precision, _)) => {
            array::<Decimal256Type>(decimals(&strings, nulls.as_ref(), precision)?, nulls, data_type)
        }
        (Values::String(strings), DataType::FixedSizeBinary(_)) => {
            let uuids: Vec<[u8; 16]> = strings.iter().map(|uuid| uuid.try_into().unwrap_or_default()).collect();
            Arc::new(
                FixedSizeBinaryArray::try_new(16, Buffer::from_vec(uuids.into_flattened()), nulls)
                    .map_err(Fault::data)?,
            )
        }
        (Values::String(strings), DataType::Utf8) => Arc::new(
            StringArray::try_new(offsets(strings.offsets), Buffer::from_vec(strings.data), nulls)
                .map_err(Fault::data)?,
        ),
        (Values::String(strings) | Values::Yson(strings), _) => Arc::new(
            BinaryArray::try_new(offsets(strings.offsets), Buffer::from_vec(strings.data), nulls)
                .map_err(Fault::data)?,
        ),
    })
}

/// Takes composite cells apart into a column for each leaf.
struct Shredder<'a> {
    shape: &'a Shape,
    /// `yson` is not nullable, so that `#` is one of its values.
    keeps_entity: bool,
    rows: usize,
    /// A leaf's cells. Other shapes use only the validity.
    column: Column,
    offsets: Vec<u32>,
    children: Vec<Shredder<'a>>,
}

impl<'a> Shredder<'a> {
    fn new(shape: &'a Shape) -> Self {
        let children = match &shape.body {
            Body::Leaf => Vec::new(),
            Body::List(item) | Body::Map(item) => vec![Self::new(item)],
            Body::Struct(all) | Body::Variant(all) => all.iter().map(|(_, shape)| Self::new(shape)).collect(),
        };
        let column = Column::new(Kind::of(&shape.ty));
        Self { shape, keeps_entity: !shape.ty.is_nullable(), rows: 0, column, offsets: vec![0], children }
    }

    fn of(shape: &'a Shape, column: &Column) -> Result<Self> {
        let mut shredder = Self::new(shape);
        for (row, cell) in column.iter().enumerate() {
            let pushed = if let Cell::Yson(node) = cell { shredder.push(node, 0) } else { shredder.push(b"#", 0) };
            pushed.ok_or_else(|| Fault::data("the value is not of the column's type").in_row(row))?;
        }
        Ok(shredder)
    }

    fn push_null(&mut self) {
        match self.shape.body {
            Body::Leaf => self.column.push_null(),
            Body::List(_) | Body::Map(_) => self.offsets.push(self.children[0].rows as u32),
            Body::Struct(_) | Body::Variant(_) => self.children.iter_mut().for_each(Self::push_null),
        }
        self.column.validity.clear(self.rows);
        self.rows += 1;
    }

    /// Takes the value at `start`, and gives the position after it and its `;`.
    #[inline(always)]
    fn push(&mut self, node: &[u8], start: usize) -> Option<usize> {
        if *node.get(start)? == b'#' && !self.keeps_entity {
            self.push_null();
            return Some(start + 2);
        }
        let end = match (&self.shape.body, &mut self.column.values) {
            (Body::Leaf, Values::Yson(nodes)) => {
                let end = wire::skip(node, start)?;
                nodes.push_from(node, start, end - start);
                end
            }
            (Body::Leaf, Values::String(strings)) => {
                let (string, end) = wire::read_string(node, start)?;
                strings.push_from(node, end - string.len(), string.len());
                end
            }
            (Body::Leaf, _) => {
                wire::read_scalar(node, start).and_then(|(cell, end)| self.column.push(cell).ok().and(Some(end)))?
            }
            _ => wire::expect(node, self.push_items(node, start + 1)?, b']')?,
        };
        self.rows += 1;
        Some(end + 1)
    }

    /// Takes what stands between a composite's brackets.
    fn push_items(&mut self, node: &[u8], mut at: usize) -> Option<usize> {
        match self.shape.body {
            Body::List(_) | Body::Map(_) => {
                while *node.get(at)? != b']' {
                    at = self.children[0].push(node, at)?;
                }
                self.offsets.push(self.children[0].rows as u32);
            }
            Body::Variant(_) => {
                let (Cell::Int64(chosen), end) = wire::read_scalar(node, at)? else { return None };
                for (index, child) in (0..).zip(&mut self.children) {
                    if index != chosen {
                        child.push_null();
                    } else if child.shape.is_wrapped() {
                        at = child.push_items(node, end + 1)?;
                        child.rows += 1;
                    } else {
                        // A `#` here is a value of `yson`, not the absence of the alternative.
                        child.keeps_entity = true;
                        at = child.push(node, end + 1)?;
                    }
                }
            }
            _ => at = self.children.iter_mut().try_fold(at, |at, child| child.push(node, at))?,
        }
        Some(at)
    }

    fn finish(self, data_type: &DataType) -> Result<ArrayRef> {
        let fields = match data_type {
            DataType::List(item) | DataType::Map(item, _) => std::slice::from_ref(item),
            DataType::Struct(fields) => fields,
            _ => return leaf_array(self.column, data_type),
        };
        let children = self.children.into_iter().zip(fields).map(|(child, field)| child.finish(field.data_type()));
        let mut children = children.collect::<Result<Vec<_>>>()?;
        children.resize_with(fields.len(), || Arc::new(NullArray::new(self.rows)));
        let (field, nulls, ends) = (fields[0].clone(), nulls(self.column.validity, self.rows), offsets(self.offsets));
        Ok(match data_type {
            DataType::List(_) => {
                Arc::new(ListArray::try_new(field, ends, children.remove(0), nulls).map_err(Fault::data)?)
            }
            DataType::Map(..) => Arc::new(
                MapArray::try_new(field, ends, children[0].as_struct().clone(), nulls, false).map_err(Fault::data)?,
            ),
            _ => Arc::new(StructArray::try_new(fields.into(), children, nulls).map_err(Fault::data)?),
        })
    }
}
