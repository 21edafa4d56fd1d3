//! The durable copy of committed nodes: one record for each, by id.

use std::path::Path;

use redb::{Database, ReadableTable, TableDefinition};

use crate::directory::owner_only;
use crate::error::Result;
use crate::guid::Guid;

const NODES: TableDefinition<u128, &[u8]> = TableDefinition::new("nodes");
/// Records are read only at startup.
const CACHE_BYTES: usize = 4 << 20;

pub(crate) struct Store(Database);

impl Store {
    pub fn open(path: &Path) -> Result<Self> {
        owner_only().open(path)?;
        Ok(Self(Database::builder().set_cache_size(CACHE_BYTES).create(path).map_err(redb::Error::from)?))
    }

    pub fn records(&self) -> Result<Vec<(Guid, Vec<u8>)>, redb::Error> {
        // Unlike a read transaction, this one also works before the table exists. It is never committed.
        let transaction = self.0.begin_write()?;
        let table = transaction.open_table(NODES)?;
        table.iter()?.map(|entry| Ok(entry.map(|(id, record)| (Guid(id.value()), record.value().to_vec()))?)).collect()
    }

    /// Atomically writes the records, and deletes the nodes that have none.
    pub fn write(&self, records: &[(Guid, Option<Vec<u8>>)]) -> Result<()> {
        let write = || -> Result<(), redb::Error> {
            let transaction = self.0.begin_write()?;
            let mut table = transaction.open_table(NODES)?;
            for (id, record) in records {
                match record {
                    Some(record) => table.insert(id.0, record.as_slice())?,
                    None => table.remove(id.0)?,
                };
            }
            drop(table);
            Ok(transaction.commit()?)
        };
        Ok(write()?)
    }
}
