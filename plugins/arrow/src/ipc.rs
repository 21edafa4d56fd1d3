//! Arrow's streams and files.

use arrow_buffer::Buffer;
use arrow_ipc::reader::StreamDecoder;
use arrow_ipc::writer::{FileWriter, StreamWriter};
use arrow_ipc::{Message, MessageHeader, root_as_message};
use ytferry_rows::Pending;
use ytferry_sdk::{Batch, Decoded, Decoder, Encoder, Fault, Input, Result, Schema};

use crate::{Exporter, Flavor, Importer, table_schema};

/// A record batch is held whole, as it came and decompressed.
const MOST_MESSAGE_BYTES: u64 = 256 << 20;
const MOST_HEADER_BYTES: usize = 16 << 20;
const FILE_MAGIC: &[u8] = b"ARROW1\0\0";

fn damaged(error: impl std::fmt::Display) -> Fault {
    Fault::data(format!("this is not Arrow IPC, or it is damaged: {error}"))
}

fn check_size(bytes: i64) -> Result<usize> {
    let size = u64::try_from(bytes).ok().filter(|size| *size <= MOST_MESSAGE_BYTES);
    size.map(|size| size as usize).ok_or_else(|| Fault::data("a record batch claims more than the limit of 256 MiB"))
}

/// The start of a message.
enum Frame<'a> {
    /// With the length of all that comes before the body.
    Message(Message<'a>, usize),
    End(usize),
}

/// `None` if more input is needed.
fn frame(input: &[u8]) -> Result<Option<Frame<'_>>> {
    let rest = input.strip_prefix(&[0xFF; 4]).unwrap_or(input);
    let Some((length, rest)) = rest.split_first_chunk() else { return Ok(None) };
    let (prefix, length) = (input.len() - rest.len(), u32::from_le_bytes(*length) as usize);
    if length > MOST_HEADER_BYTES {
        return Err(damaged("a header claims more than 16 MiB"));
    }
    Ok(match rest.get(..length) {
        None => None,
        Some([]) => Some(Frame::End(prefix)),
        Some(header) => Some(Frame::Message(root_as_message(header).map_err(damaged)?, prefix + length)),
    })
}

/// What the body holds once its buffers are decompressed; each of those starts with its length.
fn decoded_size(message: &Message<'_>, body: &[u8]) -> Result<usize> {
    let batch = message.header_as_record_batch().or_else(|| message.header_as_dictionary_batch()?.data());
    let Some(buffers) = batch.filter(|batch| batch.compression().is_some()).and_then(|batch| batch.buffers()) else {
        return Ok(body.len());
    };
    let claim = |buffer: &arrow_ipc::Buffer| {
        let prefix = body.get(usize::try_from(buffer.offset()).ok()?..)?.first_chunk()?;
        (buffer.length() > 0).then(|| i64::from_le_bytes(*prefix).max(buffer.length()))
    };
    check_size(buffers.iter().filter_map(claim).fold(0, i64::saturating_add))
}

pub(crate) fn read_schema(input: &dyn Input) -> Result<Schema> {
    for head_bytes in [1 << 16, MOST_HEADER_BYTES + 16] {
        let head = input.read(0, head_bytes)?;
        if let Some(Frame::Message(message, _)) = frame(head.strip_prefix(FILE_MAGIC).unwrap_or(&head))? {
            let schema = message.header_as_schema().ok_or_else(|| damaged("it does not start with a schema"))?;
            return table_schema(&arrow_ipc::convert::try_fb_to_schema(schema).map_err(damaged)?, Flavor::Ipc);
        }
    }
    if input.size() == 0 { Ok(Schema::schemaless()) } else { Err(damaged("it has no schema")) }
}

pub(crate) struct IpcDecoder {
    pending: Pending,
    messages: StreamDecoder,
    importer: Importer,
    is_file: bool,
    /// A file's footer repeats what has been read.
    in_footer: bool,
}

impl IpcDecoder {
    pub(crate) fn new(schema: &Schema) -> Self {
        let (messages, importer) = (StreamDecoder::new(), Importer::new(schema, 0));
        Self { pending: Pending::default(), messages, importer, is_file: false, in_footer: false }
    }

    /// Gives the length of what it has read; `None` if more input is needed.
    fn read_message(&mut self) -> Result<Option<usize>> {
        let input = self.pending.rest();
        if self.in_footer {
            return Ok(Some(input.len()));
        }
        if self.pending.offset() == 0 && FILE_MAGIC.starts_with(&input[..input.len().min(FILE_MAGIC.len())]) {
            self.is_file = input.len() >= FILE_MAGIC.len();
            return Ok(self.is_file.then_some(FILE_MAGIC.len()));
        }
        let (message, body_start) = match frame(input)? {
            None => return Ok(None),
            Some(Frame::Message(message, length)) => (message, length),
            // A cluster starts another stream whenever its dictionary encoding changes.
            Some(Frame::End(length)) => {
                self.in_footer = self.is_file;
                return Ok(Some(length));
            }
        };
        let Some(whole) = input.get(..body_start + check_size(message.bodyLength())?) else { return Ok(None) };
        let size = decoded_size(&message, &whole[body_start..])?;
        if message.header_type() == MessageHeader::Schema {
            self.messages = StreamDecoder::new();
        }
        if let Some(records) = self.messages.decode(&mut Buffer::from(whole)).map_err(damaged)? {
            self.importer.push(records, size);
        }
        Ok(Some(whole.len()))
    }
}

impl Decoder for IpcDecoder {
    ytferry_rows::keep_input_pending!();

    fn next_batch(&mut self) -> Result<Option<Decoded>> {
        loop {
            if let Some(batch) = self.importer.next_batch()? {
                return Ok(Some(batch.into()));
            }
            let offset = self.pending.offset();
            let at = |fault: Fault| fault.at(format_args!("byte {offset}"));
            match if self.pending.is_ready() { self.read_message().map_err(at)? } else { None } {
                Some(length) => self.pending.skip(length),
                None if self.pending.has_ended() && (self.pending.is_ready() || self.is_file && !self.in_footer) => {
                    return Err(at(Fault::data("the input is cut short")));
                }
                None => return Ok(None),
            }
        }
    }
}

enum Writer {
    Stream(StreamWriter<Vec<u8>>),
    File(FileWriter<Vec<u8>>),
}

pub(crate) struct IpcEncoder {
    exporter: Exporter,
    writer: Writer,
}

impl IpcEncoder {
    pub(crate) fn new(schema: &Schema, is_file: bool) -> Result<Self> {
        let exporter = Exporter::new(schema, Flavor::Ipc)?;
        let writer = match is_file {
            true => FileWriter::try_new(Vec::new(), exporter.schema()).map(Writer::File),
            false => StreamWriter::try_new(Vec::new(), exporter.schema()).map(Writer::Stream),
        };
        Ok(Self { exporter, writer: writer.map_err(Fault::options)? })
    }

    fn output(&mut self) -> &mut Vec<u8> {
        match &mut self.writer {
            Writer::Stream(writer) => writer.get_mut(),
            Writer::File(writer) => writer.get_mut(),
        }
    }
}

impl Encoder for IpcEncoder {
    fn encode(&mut self, batch: &Batch, out: &mut Vec<u8>) -> Result<()> {
        out.append(&mut self.encode_owned(batch.clone())?);
        Ok(())
    }

    fn encode_owned(&mut self, batch: Batch) -> Result<Vec<u8>> {
        self.output().reserve(batch.byte_size() + batch.byte_size() / 8);
        let records = self.exporter.export(batch)?;
        match &mut self.writer {
            Writer::Stream(writer) => writer.write(&records),
            Writer::File(writer) => writer.write(&records),
        }
        .map_err(Fault::data)?;
        Ok(std::mem::take(self.output()))
    }

    fn finish(&mut self, out: &mut Vec<u8>) -> Result<()> {
        match &mut self.writer {
            Writer::Stream(writer) => writer.finish(),
            Writer::File(writer) => writer.finish(),
        }
        .map_err(Fault::data)?;
        out.append(self.output());
        Ok(())
    }
}
