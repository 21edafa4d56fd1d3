use std::sync::Arc;

use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::arrow::{ArrowSchemaConverter, ArrowWriter};
use parquet::basic::{self, LogicalType};
use parquet::errors::ParquetError;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::schema::types::{SchemaDescriptor, Type, TypePtr};
use ytferry_arrow::{Exporter, Flavor};
use ytferry_sdk::{Batch, Encoder, Fault, Result, Schema};

use crate::{Compression, Options};

/// A row group is held until it is whole.
const ROW_GROUP_BYTES: usize = 16 << 20;
const ROW_GROUP_MEMORY: usize = 64 << 20;

pub(crate) struct ParquetEncoder {
    exporter: Exporter,
    writer: ArrowWriter<Vec<u8>>,
}

/// Marks uuids, which are the only values of fixed size that have no logical type.
fn with_uuids(node: &TypePtr) -> Result<TypePtr, ParquetError> {
    Ok(Arc::new(match &**node {
        Type::GroupType { basic_info, fields } => Type::GroupType {
            basic_info: basic_info.clone(),
            fields: fields.iter().map(with_uuids).collect::<Result<_, _>>()?,
        },
        Type::PrimitiveType { basic_info, physical_type, type_length: 16, .. }
            if basic_info.logical_type_ref().is_none() =>
        {
            let leaf = Type::primitive_type_builder(basic_info.name(), *physical_type).with_length(16);
            leaf.with_repetition(basic_info.repetition()).with_logical_type(Some(LogicalType::Uuid)).build()?
        }
        Type::PrimitiveType { .. } => return Ok(node.clone()),
    }))
}

impl ParquetEncoder {
    pub(crate) fn new(options: &Options, schema: &Schema) -> Result<Self> {
        if schema.strict && schema.columns.is_empty() {
            return Err(Fault::options("Parquet cannot hold rows without columns"));
        }
        let exporter = Exporter::new(schema, Flavor::Parquet)?;
        let properties = WriterProperties::builder()
            .set_compression(match options.compression {
                Compression::None => basic::Compression::UNCOMPRESSED,
                Compression::Snappy => basic::Compression::SNAPPY,
                Compression::Zstd => basic::Compression::ZSTD(Default::default()),
                Compression::Gzip => basic::Compression::GZIP(Default::default()),
                Compression::Lz4 => basic::Compression::LZ4_RAW,
            })
            .set_max_row_group_row_count(Some(options.row_group_rows.map_or(1 << 20, usize::from)))
            // A column of distinct values gives up its dictionary early, and page indexes would grow with the file.
            .set_dictionary_page_size_limit(128 << 10)
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_offset_index_disabled(true);
        let open = || {
            let root = with_uuids(&ArrowSchemaConverter::new().convert(exporter.schema())?.root_schema_ptr())?;
            let options = ArrowWriterOptions::new()
                .with_properties(properties.build())
                .with_parquet_schema(SchemaDescriptor::new(root));
            ArrowWriter::try_new_with_options(Vec::new(), exporter.schema().clone(), options)
        };
        Ok(Self { writer: open().map_err(Fault::options)?, exporter })
    }
}

impl Encoder for ParquetEncoder {
    fn encode(&mut self, batch: &Batch, out: &mut Vec<u8>) -> Result<()> {
        out.append(&mut self.encode_owned(batch.clone())?);
        Ok(())
    }

    fn encode_owned(&mut self, batch: Batch) -> Result<Vec<u8>> {
        self.writer.write(&self.exporter.export(batch)?).map_err(Fault::data)?;
        let is_heavy = self.writer.memory_size() >= ROW_GROUP_MEMORY && self.writer.in_progress_rows() >= 10_000;
        if is_heavy || self.writer.in_progress_size() >= ROW_GROUP_BYTES {
            self.writer.flush().map_err(Fault::data)?;
        }
        Ok(std::mem::take(self.writer.inner_mut()))
    }

    fn finish(&mut self, out: &mut Vec<u8>) -> Result<()> {
        self.writer.finish().map_err(Fault::data)?;
        out.append(self.writer.inner_mut());
        Ok(())
    }
}
