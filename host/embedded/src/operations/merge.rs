//! Sort and Merge: the rows of any tables, written anew into a static one.

use std::cell::OnceCell;
use std::sync::Arc;

use ytferry_model::batch::wire;
use ytferry_model::schema::{Column, Schema};
use ytferry_model::ypath::RichPath;
use ytferry_model::yson::{Map, Node};
use ytferry_model::{BString, ByteSlice, map};

use super::sorter::Sorter;
use super::{Context, Inference};
use crate::chunks::{Chunk, ChunkReader};
use crate::commands::create_node;
use crate::compatibility::{check_rows_fit, incompatible};
use crate::error::{Error, Result, bail};
use crate::fields::Fields;
use crate::master::{Actor, Data, Master, NodeType, Permission};
use crate::rows::{Normalizer, TableWriter, row_ranges, slices, sort_columns};
use crate::upload::{self, Upload, weak_sorted_schema};

#[rustfmt::skip]
pub(super) const SORT_KEYS: &[&str] = &[
    "input_table_paths", "output_table_path", "sort_by", "schema_inference_mode", "partition_count",
    "partition_job_count", "data_weight_per_sort_job", "partition_job_io", "sort_job_io", "merge_job_io",
];
#[rustfmt::skip]
pub(super) const MERGE_KEYS: &[&str] = &[
    "input_table_paths", "output_table_path", "mode", "merge_by", "schema_inference_mode", "combine_chunks",
    "force_transform", "job_count", "data_weight_per_job", "job_io",
];
/// How often a job looks whether its operation was aborted.
const ROWS_BETWEEN_CHECKS: u64 = 1 << 16;

#[derive(Clone, Copy, Default, PartialEq, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
enum Mode {
    #[default]
    Unordered,
    Ordered,
    Sorted,
    #[serde(skip)]
    Sort,
}

struct Input {
    path: RichPath,
    table: Data,
    columns: Option<Vec<BString>>,
    /// With only the selected columns.
    schema: Schema,
}

pub(super) fn sort(context: &Context) -> Result<()> {
    run(context, Mode::Sort)
}

pub(super) fn merge(context: &Context) -> Result<()> {
    run(context, context.spec.optional("mode")?.unwrap_or_default())
}

fn run(context: &Context, mode: Mode) -> Result<()> {
    let spec = &context.spec;
    spec.refuse(&["input_query", "sampling"])?;
    let (paths, output): (Vec<RichPath>, RichPath) =
        (spec.required("input_table_paths")?, spec.required("output_table_path")?);
    let (inputs, mut upload) = context.with_master(|master, actor| {
        let inputs = paths.into_iter().map(|path| Input::open(master, actor, path)).collect::<Result<Vec<_>>>()?;
        if output.attributes.flag("create")? {
            create_node(master, actor, &map! { "ignore_existing" => true }, &output.path, NodeType::Table, Map::new())?;
        }
        Ok((inputs, Upload::begin(master, actor, &output, NodeType::Table, true)?))
    })?;
    let keys = key_schema(spec, mode, &inputs)?;
    infer_schema(
        &mut upload,
        &inputs,
        keys.as_ref(),
        mode,
        spec.optional("schema_inference_mode")?.unwrap_or_default(),
    )?;
    // The job would fail the same way each time, so its retries repeat only the outcome.
    let outcome = OnceCell::new();
    let job = |_, _: &()| outcome.get_or_init(|| write(context, mode, &inputs, &upload)).clone();
    let chunks = context.run_jobs(&[()], job)?.concat();
    context.with_master(|master, _| upload.commit(master, chunks))
}

impl Input {
    fn open(master: &Master, actor: Actor, path: RichPath) -> Result<Self> {
        path.attributes.refuse(&["rename_columns"])?;
        let (_, table) = upload::open_as(master, actor, &path, NodeType::Table, Permission::Read)?;
        let columns = path.columns()?;
        let schema = table.schema.project(|column| columns.as_ref().is_none_or(|names| names.contains(&column.name)));
        Ok(Self { path, table, columns, schema })
    }

    fn scan(&self, mut visit: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let mut selected = Vec::new();
        let mut visit = |row: &[u8]| {
            let Some(columns) = &self.columns else { return visit(row) };
            selected.clear();
            selected.push(b'{');
            let pairs = wire::pairs(row)
                .into_iter()
                .flatten()
                .filter(|(name, _)| columns.iter().any(|it| it == name.as_bstr()));
            pairs.for_each(|(name, cell)| wire::write_pair(&mut selected, name, cell));
            selected.push(b'}');
            visit(&selected)
        };
        if let Some(view) = self.table.view(&self.path)? {
            return view.spans(&self.path)?.iter().try_for_each(|span| view.scan(span, &mut visit));
        }
        let ranges = row_ranges(&self.path, &self.table)?.into_iter();
        ranges
            .flat_map(|rows| slices(&self.table.chunks, rows, |meta| meta.rows))
            .try_for_each(|(chunk, rows)| ChunkReader::open(chunk)?.rows(rows, |row, _| visit(row)))
    }
}

/// The columns to order by, as a weak table would have them.
fn key_schema(spec: &Map, mode: Mode, inputs: &[Input]) -> Result<Option<Schema>> {
    let columns: Vec<Node> = match mode {
        Mode::Sort => spec.required("sort_by")?,
        Mode::Sorted => match spec.optional("merge_by")? {
            Some(columns) => columns,
            None => inputs.iter().map(|input| sort_columns(&input.schema)).min_by_key(Vec::len).unwrap_or_default(),
        },
        Mode::Unordered | Mode::Ordered => return Ok(None),
    };
    let keys = weak_sorted_schema(&columns)?;
    let is_ordered = |input: &Input| sort_columns(&input.schema).starts_with(&sort_columns(&keys));
    if columns.is_empty() || mode == Mode::Sorted && !inputs.iter().all(is_ordered) {
        bail!("A sort needs sort columns, and every input of a sorted merge must be sorted by its own");
    }
    Ok(Some(keys))
}

fn infer_schema(
    upload: &mut Upload,
    inputs: &[Input],
    keys: Option<&Schema>,
    mode: Mode,
    inference: Inference,
) -> Result<()> {
    let output = &mut upload.data;
    let before = output.schema.clone();
    if inference == Inference::FromInput || inference == Inference::Auto && !output.strong {
        let bare = |input: &Input| input.table.strong.then(|| input.schema.clone().unsorted());
        let common = inputs.iter().map(bare).reduce(|a, b| a.filter(|a| Some(a) == b.as_ref())).flatten();
        let common = common.filter(|_| output.chunks.is_empty());
        output.strong = common.is_some();
        output.schema = match inputs {
            [only]
                if mode == Mode::Ordered
                    && output.chunks.is_empty()
                    && only.path.ranges()?.is_none_or(|it| it.len() == 1) =>
            {
                only.schema.clone()
            }
            _ => common.unwrap_or_else(Schema::schemaless),
        }
        .into();
    } else if inference == Inference::Auto {
        let mut strong = inputs.iter().filter(|input| input.table.strong);
        strong.try_for_each(|input| check_rows_fit(&input.schema, &output.schema)).map_err(incompatible)?;
    }
    match keys {
        Some(keys) if output.strong => output.schema = sorted_by(&output.schema, keys)?.into(),
        Some(keys) => output.schema = keys.clone().into(),
        None if mode == Mode::Unordered && output.strong && output.schema.is_sorted() => {
            bail!("Cannot perform unordered merge into a sorted table in a \"strong\" schema mode")
        }
        None => {}
    }
    if keys.is_some() && !output.chunks.is_empty() && sort_columns(&before) != sort_columns(&output.schema) {
        bail!("Sort columns mismatch while trying to append sorted data into a non-empty table");
    }
    let is_lacking =
        |key: &&Column| inputs.iter().any(|input| input.schema.strict && input.schema.column(&key.name).is_none());
    match output.schema.key_columns().iter().filter(|_| keys.is_some()).find(is_lacking) {
        Some(key) => bail!("Sort column {:?} is not found in a strict input schema", key.name),
        None => Ok(()),
    }
}

/// `schema` with the columns of `keys` moved to the front as its key.
fn sorted_by(schema: &Schema, keys: &Schema) -> Result<Schema> {
    let key = |key: &Column| match schema.column(&key.name) {
        Some(column) => Ok(Column { sort_order: key.sort_order, ..column.clone() }),
        None if schema.strict => bail!(INCOMPATIBLE_SCHEMAS, "Column {:?} is not found in strict schema", key.name),
        None => Ok(key.clone()),
    };
    let mut columns = keys.columns.iter().map(key).collect::<Result<Vec<_>, Error>>()?;
    let others = schema.columns.iter().filter(|column| keys.column(&column.name).is_none());
    columns.extend(others.map(|column| Column { sort_order: None, ..column.clone() }));
    let unique_keys = schema.unique_keys && schema.key_columns().iter().all(|key| keys.column(&key.name).is_some());
    Ok(Schema { columns, strict: schema.strict, unique_keys })
}

fn write(context: &Context, mode: Mode, inputs: &[Input], upload: &Upload) -> Result<Vec<Arc<Chunk>>> {
    let (store, schema) = (&context.cluster.chunks, &*upload.data.schema);
    let mut rows = 0;
    let mut keep_going = || {
        rows += 1;
        if rows % ROWS_BETWEEN_CHECKS == 0 { context.update(|_| {}) } else { Ok(()) }
    };
    let mut sorter = matches!(mode, Mode::Sort | Mode::Sorted).then(|| Sorter::new(store, schema, mode == Mode::Sort));
    if let Some(sorter) = &mut sorter {
        inputs.iter().try_for_each(|input| input.scan(|row| keep_going().and_then(|()| sorter.push(row))))?;
    }
    // As on a real cluster, which kind of job writes a sort's output depends on its size.
    let job_io = match &sorter {
        Some(sorter) if mode == Mode::Sort && sorter.has_spilled() => "merge_job_io",
        _ if mode == Mode::Sort => "sort_job_io",
        _ => "job_io",
    };
    let config = upload.writer_config(context.spec.section(job_io)?.section("table_writer")?);
    let mut writer = TableWriter::new(store, schema, upload.last_key(), &config)?;
    let (mut normalizer, mut buffer) = (Normalizer::of_stored(schema), Vec::new());
    let mut add = |row: &[u8]| {
        keep_going()?;
        buffer.clear();
        buffer.extend_from_slice(row);
        buffer.push(b';');
        if writer.push(&buffer)?.is_some() {
            writer.push_item(&mut normalizer, row, &mut buffer)?;
        }
        Ok(())
    };
    match sorter {
        Some(sorter) => sorter.finish(&mut add)?,
        None => inputs.iter().try_for_each(|input| input.scan(&mut add))?,
    }
    writer.finish()
}
