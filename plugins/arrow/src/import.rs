//! From Arrow to batches. A composite column is assembled from the columns of its children.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, RecordBatch};
use arrow_buffer::{ArrowNativeType, NullBuffer};
use arrow_schema::{DataType, Field};
use ytferry_rows::{Pending, write_cell};
use ytferry_sdk::model::MAX_ROW_BYTES;
use ytferry_sdk::schema::cell::{Respeller, Spelling};
use ytferry_sdk::{
    BATCH_BYTES, Batch, Bitmap, Cell, Column, Fault, Kind, Primitive, Result, Schema, Strings, Type, Values,
    skip_typed, wire,
};

use crate::shape::{Body, FILLER, OTHER_COLUMNS, Shape};
use crate::{infer, leaf};

/// Hands out the rows of record batches, a batch at a time.
pub struct Importer {
    schema: Schema,
    shapes: Vec<Shape>,
    /// What is left of a record batch, and how many of its rows make a batch.
    waiting: Option<(RecordBatch, usize)>,
    rows_before: u64,
}

impl Importer {
    /// `rows_before` is the number of rows in the file before those that this importer gets.
    pub fn new(schema: &Schema, rows_before: u64) -> Self {
        let shapes = schema.columns.iter().map(|column| Shape::new(&column.ty)).collect();
        Self { schema: schema.clone(), shapes, waiting: None, rows_before }
    }

    /// Takes a record batch of about `bytes`, once [`next_batch`](Self::next_batch) has given `None`.
    pub fn push(&mut self, records: RecordBatch, bytes: usize) {
        let step = records.num_rows().div_ceil((bytes / BATCH_BYTES).max(1));
        self.waiting = (step > 0).then(|| (records, step.min(4 * Batch::max_rows(&self.schema))));
    }

    pub fn next_batch(&mut self) -> Result<Option<Batch>> {
        let Some((records, step)) = self.waiting.take() else { return Ok(None) };
        let rows = step.min(records.num_rows());
        self.waiting = (rows < records.num_rows()).then(|| (records.slice(rows, records.num_rows() - rows), step));
        let batch = self.import(&records.slice(0, rows)).and_then(check_row_sizes).map_err(|mut fault| match fault
            .row
            .take()
        {
            Some(row) => fault.at(format_args!("row {}", self.rows_before + u64::from(row) + 1)),
            None => fault,
        })?;
        self.rows_before += rows as u64;
        Ok(Some(batch))
    }

    fn import(&self, records: &RecordBatch) -> Result<Batch> {
        let rows = records.num_rows();
        let (mut columns, mut others) = (vec![None; self.shapes.len()], Vec::new());
        for (at, (field, array)) in records.schema_ref().fields().iter().zip(records.columns()).enumerate() {
            let in_order = self.schema.columns.get(at).is_some_and(|column| column.name == field.name().as_bytes());
            let in_column = |fault: Fault| fault.in_column(field.name());
            match if in_order { Some(at) } else { self.schema.position(field.name()) } {
                Some(index) if columns[index].is_some() => return Err(in_column(Fault::data("it occurs twice"))),
                Some(index) => {
                    columns[index] = Some(convert(&self.shapes[index], field, array, None).map_err(in_column)?)
                }
                None => others.push((field.name(), untyped(field, array, None).map_err(in_column)?)),
            }
        }
        let columns = columns.into_iter().zip(&self.schema.columns).map(|(column, declared)| {
            let mut column = column.unwrap_or_else(|| all_null(&declared.ty, rows));
            if declared.ty.legacy() == Primitive::Yson && !declared.ty.is_composite() {
                // At the top of a cell, `#` is null.
                column = Column::of_nodes(column.iter().map(Cell::unwrapped));
            }
            let checked = if declared.is_computed() { Ok(()) } else { column.validate_nulls(&declared.ty, |_| false) };
            checked.map(|()| column).map_err(|fault| fault.in_column(&declared.name))
        });
        let columns = columns.collect::<Result<_>>()?;
        let other =
            (!self.schema.strict || !others.is_empty()).then(|| self.other_columns(&others, rows)).transpose()?;
        Ok(Batch { rows, columns, other: other.filter(|_| !self.schema.strict), ..Batch::default() })
    }

    fn other_columns(&self, others: &[(&String, Column)], rows: usize) -> Result<Strings> {
        let mut maps = Strings::default();
        for row in 0..rows {
            maps.data.push(b'{');
            let mut add = |name: &[u8], cell| {
                if self.schema.strict {
                    return Err(Fault::data(format!("the schema is strict: {}", self.schema.unknown_column(name))));
                }
                wire::write_pair(&mut maps.data, name, cell);
                Ok(())
            };
            for (name, column) in others {
                match column.get(row) {
                    Cell::Yson(map) if *name == OTHER_COLUMNS => {
                        wire::pairs(map).into_iter().flatten().try_for_each(|(name, cell)| add(name, cell))?;
                    }
                    cell => add(name.as_bytes(), cell)?,
                }
            }
            maps.data.push(b'}');
            maps.end_string();
        }
        Ok(maps)
    }
}

fn check_row_sizes(batch: Batch) -> Result<Batch> {
    for row in (0..batch.rows).take_while(|_| batch.byte_size() > MAX_ROW_BYTES) {
        let lengths = batch.columns.iter().map(|column| match column.get(row) {
            Cell::String(bytes) | Cell::Yson(bytes) => bytes.len(),
            _ => 8,
        });
        let other = batch.other.as_ref().map_or(0, |other| other.get(row).len());
        Pending::check_size(lengths.sum::<usize>() + other).map_err(|fault| fault.in_row(row))?;
    }
    Ok(batch)
}

fn all_null(ty: &Type, rows: usize) -> Column {
    let mut column = Column::new(Kind::of(ty));
    (0..rows).for_each(|_| column.push_null());
    column
}

/// A column of YSON, each cell of which `write` appends.
fn nodes(rows: usize, validity: Bitmap, mut write: impl FnMut(usize, &mut Vec<u8>) -> Result<()>) -> Result<Column> {
    let mut nodes = Strings::default();
    for row in 0..rows {
        if validity.get(row) {
            write(row, &mut nodes.data).map_err(|fault| fault.in_row(row))?;
        }
        nodes.end_string();
    }
    Ok(Column { validity, values: Values::Yson(nodes) })
}

/// An array whose values are YSON of type `ty`, in any spelling.
fn parsed(texts: &Strings, validity: Bitmap, ty: &Type) -> Result<Column> {
    let respeller = Respeller { from: None, to: Spelling::POSITIONAL, convert_numbers: true };
    nodes(texts.len(), validity, |row, out| {
        let text = texts.get(row);
        if skip_typed(ty, text, 0) == Some(text.len()) {
            wire::append_slice(out, text);
            return Ok(());
        }
        respeller.value(ty, text, out).map_err(Fault::data)
    })
}

/// A column for which there is no declared type, with its structs as maps.
fn untyped(field: &Field, array: &ArrayRef, outer: Option<&NullBuffer>) -> Result<Column> {
    let ty = if field.name() == OTHER_COLUMNS { Primitive::Yson.into() } else { infer::type_of(field)? };
    let column = convert(&Shape::new(&ty), field, array, outer)?;
    let naming = Respeller { from: Some(Spelling::POSITIONAL), to: Spelling::NAMED, convert_numbers: false };
    nodes(array.len(), column.validity.clone(), |row, out| match column.get(row) {
        Cell::Yson(node) if Spelling::NAMED.affects(&ty) => naming.value(&ty, node, out).map_err(Fault::data),
        cell => {
            write_cell(out, cell);
            Ok(())
        }
    })
}

/// `outer` marks the places under a null struct, whose content means nothing.
fn convert(shape: &Shape, field: &Field, array: &ArrayRef, outer: Option<&NullBuffer>) -> Result<Column> {
    let nulls = NullBuffer::union(array.logical_nulls().as_ref(), outer);
    let (validity, ty) = (leaf::validity(nulls.as_ref()), shape.ty.non_null());
    if nulls.as_ref().map_or(0, NullBuffer::null_count) == array.len() {
        return Ok(all_null(&shape.ty, array.len()));
    }
    if let Some(dictionary) = array.as_any_dictionary_opt() {
        let values = convert(shape, field, dictionary.values(), None).map_err(without_row)?;
        let keys: Vec<_> = dictionary.normalized_keys().into_iter().map(|key| key as u32).collect();
        return Ok(Column { validity, values: values.gather(&keys).values });
    }
    let is_marked = infer::is_yson(field) || field.name() == OTHER_COLUMNS;
    match &shape.body {
        Body::Leaf if Kind::of(ty) != Kind::Yson => leaf::column(array, validity, ty),
        _ if (is_marked || shape.ty.is_composite())
            && let Some(texts) = leaf::strings(array) =>
        {
            parsed(&texts, validity, ty)
        }
        Body::Leaf if *ty == Primitive::Yson.into() && !is_marked => untyped(field, array, outer),
        Body::List(item) | Body::Map(item) if let Some((field, values, spans)) = list_parts(array) => {
            let items = convert(item, field, &values, None).map_err(without_row)?;
            let is_nullable = item.ty.is_nullable();
            nodes(array.len(), validity, |row, out| {
                write_items(spans[row].clone().map(|at| (items.get(at), is_nullable)), out)
            })
        }
        Body::Struct(members) | Body::Variant(members) if let Some(array) = array.as_struct_opt() => {
            let children = children(shape, members, array, nulls.as_ref())?;
            let nullable: Vec<_> = members.iter().map(|(_, member)| member.ty.is_nullable()).collect();
            nodes(array.len(), validity, |row, out| match shape.body {
                Body::Variant(_) => write_variant(members, &children, row, out),
                _ => write_items(children.iter().map(|child| child.get(row)).zip(nullable.iter().copied()), out),
            })
        }
        _ => Err(leaf::mismatch(array, ty)),
    }
}

/// For a fault in a child whose rows are not those of its parent.
fn without_row(mut fault: Fault) -> Fault {
    fault.row = None;
    fault
}

/// A list's item field, its items, and those of each row.
fn list_parts(array: &ArrayRef) -> Option<(&Field, ArrayRef, Vec<Range<usize>>)> {
    fn ends<T: ArrowNativeType>(offsets: &[T]) -> Vec<usize> {
        offsets.iter().map(|offset| offset.as_usize()).collect()
    }
    let (field, values, ends): (_, &dyn Array, _) = match array.data_type() {
        DataType::List(item) => (item, array.as_list::<i32>().values(), ends(array.as_list::<i32>().offsets())),
        DataType::LargeList(item) => (item, array.as_list::<i64>().values(), ends(array.as_list::<i64>().offsets())),
        DataType::Map(pair, _) => (pair, array.as_map().entries(), ends(array.as_map().offsets())),
        DataType::FixedSizeList(item, size) => {
            (item, array.as_fixed_size_list().values(), (0..=array.len()).map(|row| row * size.as_usize()).collect())
        }
        _ => return None,
    };
    let spans = ends.windows(2).map(|pair| pair[0] - ends[0]..pair[1] - ends[0]).collect();
    Some((field, values.slice(ends[0], ends[array.len()] - ends[0]), spans))
}

/// The members of a struct are found by name, and those of a tuple by position.
fn children(
    shape: &Shape,
    members: &[(String, Shape)],
    array: &arrow_array::StructArray,
    nulls: Option<&NullBuffer>,
) -> Result<Vec<Column>> {
    let is_named = matches!(shape.ty.non_null(), Type::Struct(_) | Type::VariantStruct(_));
    let mut columns = vec![None; members.len()];
    for (at, (field, child)) in
        array.fields().iter().zip(array.columns()).enumerate().filter(|(_, it)| it.0.name() != FILLER)
    {
        let index = if is_named { members.iter().position(|(name, _)| name == field.name()) } else { Some(at) };
        let index = index.filter(|&index| columns.get(index).is_some_and(Option::is_none));
        let index =
            index.ok_or_else(|| Fault::data(format!("{} has no place for the field `{}`", shape.ty, field.name())))?;
        columns[index] = Some(convert(&members[index].1, field, child, nulls)?);
    }
    Ok(columns
        .into_iter()
        .zip(members)
        .map(|(column, (_, member))| column.unwrap_or_else(|| all_null(&member.ty, array.len())))
        .collect())
}

/// Each cell comes with whether it may be null.
#[inline(always)]
fn write_items<'a>(items: impl Iterator<Item = (Cell<'a>, bool)>, out: &mut Vec<u8>) -> Result<()> {
    out.push(b'[');
    for (cell, is_nullable) in items {
        match cell {
            Cell::Null if !is_nullable => return Err(Fault::data("a value that cannot be null is null")),
            Cell::Yson(node) => wire::append_slice(out, node),
            _ => write_cell(out, cell),
        }
        out.push(b';');
    }
    out.push(b']');
    Ok(())
}

fn write_variant(members: &[(String, Shape)], children: &[Column], row: usize, out: &mut Vec<u8>) -> Result<()> {
    let mut set = (0..children.len()).filter(|&index| !children[index].is_null(row));
    let (Some(index), None) = (set.next(), set.next()) else {
        return Err(Fault::data("exactly one field of a variant must be set"));
    };
    let value = match children[index].get(row) {
        Cell::Yson(wrapped) if members[index].1.is_wrapped() => Cell::Yson(&wrapped[1..wrapped.len() - 2]),
        cell => cell,
    };
    write_items([(Cell::Int64(index as i64), false), (value, false)].into_iter(), out)
}
