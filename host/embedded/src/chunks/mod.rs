//! Immutable chunk files. Each holds a stretch of a table's canonical rows, or of a file's bytes.
//!
//! A file is `z-` records, then two indexes of little-endian u64 pairs, then a footer:
//!
//! ```text
//! records | (decoded offset, file offset) of each record and of the end | (row, decoded offset) marks | footer
//! ```
//!
//! The footer is the two counts of pairs and [`MAGIC`].

mod reader;
mod writer;

use std::collections::HashSet;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Read};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

pub(crate) use reader::ChunkReader;
pub(crate) use writer::ChunkWriter;
use ytferry_model::map;
use ytferry_model::yson::{Map, Node, to_node};

use crate::directory::owner_only;
use crate::error::Result;
use crate::fields::Fields;
use crate::guid::Guid;
use crate::rows::Key;
use crate::tablets::Stamp;

const MAGIC: [u8; 8] = *b"YTFCHNK1";
const OBJECT_TYPE: u16 = 100;

/// What is known of a chunk without opening it.
#[derive(Clone, Debug, Default)]
pub(crate) struct ChunkMeta {
    pub rows: u64,
    pub data_weight: u64,
    pub decoded_bytes: u64,
    pub file_bytes: u64,
    /// The `{name; sort_order}` of each column that the rows are sorted by.
    pub sort_columns: Vec<Node>,
    pub unique_keys: bool,
    pub first_key: Key,
    pub last_key: Key,
    /// A hash of the names of the columns that its rows were written with.
    pub layout: u32,
    /// The size of the largest block that a real cluster's static writer would have made.
    pub largest_block: u64,
    pub stamp: Stamp,
}

impl ChunkMeta {
    pub fn to_map(&self) -> Map {
        map! {
            "rows" => self.rows,
            "data_weight" => self.data_weight,
            "decoded_bytes" => self.decoded_bytes,
            "file_bytes" => self.file_bytes,
            "sort_columns" => self.sort_columns.clone(),
            "unique_keys" => self.unique_keys,
            "first_key" => self.first_key.0.as_slice(),
            "last_key" => self.last_key.0.as_slice(),
            "layout" => u64::from(self.layout),
            "largest_block" => self.largest_block,
            "stamp" => to_node(&self.stamp).ok(),
        }
    }

    pub fn from_map(map: &Map) -> Result<Self> {
        Ok(Self {
            rows: map.required("rows")?,
            data_weight: map.required("data_weight")?,
            decoded_bytes: map.required("decoded_bytes")?,
            file_bytes: map.required("file_bytes")?,
            sort_columns: map.required("sort_columns")?,
            unique_keys: map.required("unique_keys")?,
            first_key: Key(map.bytes("first_key")?.unwrap_or_default().into()),
            last_key: Key(map.bytes("last_key")?.unwrap_or_default().into()),
            layout: map.required("layout")?,
            largest_block: map.required("largest_block")?,
            stamp: map.required("stamp")?,
        })
    }
}

/// Nodes and readers share a chunk through an `Arc`. Its file is deleted some time after the last of them lets go.
pub(crate) struct Chunk {
    pub id: Guid,
    pub meta: ChunkMeta,
    store: Arc<ChunkStore>,
}

impl Chunk {
    pub fn open(&self) -> io::Result<File> {
        File::open(self.store.path(self.id))
    }
}

impl Drop for Chunk {
    fn drop(&mut self) {
        self.store.unused.lock().unwrap_or_else(PoisonError::into_inner).push(self.id);
    }
}

pub(crate) struct ChunkStore {
    directory: PathBuf,
    unused: Mutex<Vec<Guid>>,
    has_unsynced_names: AtomicBool,
}

impl ChunkStore {
    pub fn open(directory: PathBuf) -> Result<Arc<Self>> {
        DirBuilder::new().recursive(true).mode(0o700).create(&directory)?;
        Ok(Arc::new(Self { directory, unused: Mutex::default(), has_unsynced_names: AtomicBool::new(false) }))
    }

    /// A chunk whose file already exists.
    pub fn adopt(self: &Arc<Self>, id: Guid, meta: ChunkMeta) -> Chunk {
        Chunk { id, meta, store: self.clone() }
    }

    fn create(self: &Arc<Self>) -> io::Result<(Chunk, File)> {
        let chunk = self.adopt(Guid::new(OBJECT_TYPE), ChunkMeta::default());
        let file = owner_only().open(self.path(chunk.id))?;
        self.has_unsynced_names.store(true, Ordering::SeqCst);
        Ok((chunk, file))
    }

    /// Stores another cluster's chunk file as it is.
    pub fn import(self: &Arc<Self>, meta: ChunkMeta, source: &mut dyn Read) -> Result<Chunk> {
        let (mut chunk, file) = self.create()?;
        let mut out = io::BufWriter::with_capacity(1 << 20, &file);
        io::copy(source, &mut out)?;
        io::Write::flush(&mut out)?;
        file.sync_data()?;
        chunk.meta = meta;
        ChunkReader::open(&chunk)?;
        Ok(chunk)
    }

    /// Deletes the files that a killed process left without a node.
    pub fn keep_only(&self, used: &HashSet<Guid>) -> Result<()> {
        for entry in fs::read_dir(&self.directory)? {
            let id = entry?.file_name().to_string_lossy().parse();
            self.delete(id.ok().filter(|id| !used.contains(id)).as_slice());
        }
        Ok(())
    }

    /// Makes the names of new files durable.
    pub fn sync(&self) -> Result<()> {
        if self.has_unsynced_names.swap(false, Ordering::SeqCst) {
            File::open(&self.directory)?.sync_all()?;
        }
        Ok(())
    }

    pub fn take_unused(&self) -> Vec<Guid> {
        std::mem::take(&mut self.unused.lock().unwrap_or_else(PoisonError::into_inner))
    }

    pub fn delete(&self, ids: &[Guid]) {
        // A file that stays is found again at the next start.
        ids.iter().for_each(|&id| drop(fs::remove_file(self.path(id))));
    }

    fn path(&self, id: Guid) -> PathBuf {
        self.directory.join(id.to_string())
    }
}
