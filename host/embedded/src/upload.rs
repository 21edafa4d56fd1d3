//! Replacing or extending the chunks of a table or a file, under a transaction that holds its lock meanwhile.

use std::sync::Arc;

use ytferry_model::schema::{Column, Primitive, Schema, SortOrder, Type};
use ytferry_model::ypath::RichPath;
use ytferry_model::yson::{Map, Node};

use crate::chunks::Chunk;
use crate::cluster::Cluster;
use crate::error::{Result, bail, error};
use crate::fields::Fields;
use crate::guid::Guid;
use crate::master::{Actor, Content, Data, Master, NodeType, Permission, Role, Scope, parse_schema};
use crate::rows::{Key, sort_columns};

pub(crate) const STORAGE_ATTRIBUTES: &[&str] = &["compression_codec", "erasure_codec", "optimize_for"];

/// Finds a table or a file on which the user has `permission`. The path's own `transaction_id` wins.
pub(crate) fn open(master: &Master, actor: Actor, path: &RichPath, permission: Permission) -> Result<(Guid, Data)> {
    let transaction = path.attributes.optional("transaction_id")?.or(actor.transaction).filter(|&id| id != Guid::NULL);
    transaction.map_or(Ok(()), |id| master.check_transaction(id))?;
    let id = master.resolve_node(&path.path, transaction)?;
    master.require(actor.user, id, permission)?;
    Ok((id, master.data(id, transaction)?))
}

/// As [`open`], for a node that must be of one type.
pub(crate) fn open_as(
    master: &Master,
    actor: Actor,
    path: &RichPath,
    expected: NodeType,
    permission: Permission,
) -> Result<(Guid, Data)> {
    let (id, data) = open(master, actor, path, permission)?;
    match master.node(id).kind {
        kind if kind == expected => Ok((id, data)),
        kind => bail!("Invalid type of {}: expected {}, actual {}", master.path_of(id), expected.name(), kind.name()),
    }
}

pub(crate) struct Upload {
    pub node: Guid,
    /// The node as it will be, so far with only the chunks that it keeps.
    pub data: Data,
    pub append: bool,
    /// Attributes to set at the end.
    pub attributes: Map,
    /// The table's `@chunk_writer`.
    chunk_writer: Map,
    /// Whether other appends may run meanwhile.
    shared: bool,
    user: String,
    transaction: Guid,
}

impl Upload {
    /// Locks the node at `path`, and works out what the path's attributes make of its schema.
    /// `exclusive` keeps other appends out even where the path allows them.
    pub fn begin(master: &mut Master, actor: Actor, path: &RichPath, kind: NodeType, exclusive: bool) -> Result<Self> {
        let node = open(master, actor, &path.path.clone().into(), Permission::Write)?.0;
        if master.state(node, actor.transaction).tablets().is_some() {
            bail!("Cannot write into the dynamic table {}: bulk insert is disabled", path.path);
        }
        Self::lock(master, actor, path, kind, exclusive)
    }

    /// As [`Upload::begin`], for a node that may be a dynamic table.
    pub fn lock(master: &mut Master, actor: Actor, path: &RichPath, kind: NodeType, exclusive: bool) -> Result<Self> {
        let options = &path.attributes;
        let node = open_as(master, actor, &path.path.clone().into(), kind, Permission::Write)?.0;
        let append = options.flag("append")?;
        let given = |key: &&str| options.node(key).is_some();
        if let Some(key) = STORAGE_ATTRIBUTES.iter().copied().chain(["schema"]).find(given).filter(|_| append) {
            bail!("YPath attributes \"append\" and {key:?} are not compatible");
        }
        let mut data = master.data(node, actor.transaction)?;
        if !append {
            (data.chunks, data.md5) = (Vec::new(), None);
        }
        if kind == NodeType::Table {
            adopt_schema(&mut data, options)?;
        }
        let shared = append && !exclusive && !data.schema.is_sorted();
        let chunk_writer = master.state(node, actor.transaction).attributes.section("chunk_writer")?;
        let transaction = master.start_transaction(actor, Role::System)?;
        let locked = master.lock(node, transaction, if shared { Scope::Shared } else { Scope::Exclusive }, false);
        locked.inspect_err(|_| master.abort_transaction(transaction))?;
        let attributes =
            STORAGE_ATTRIBUTES.iter().copied().filter_map(|key| Some((key, options.node(key)?.clone()))).collect();
        Ok(Self { node, data, append, attributes, chunk_writer, shared, user: actor.user.to_owned(), transaction })
    }

    /// The table's own writer settings, over those of a request.
    pub fn writer_config(&self, table_writer: Map) -> Map {
        table_writer.into_iter().chain(self.chunk_writer.clone()).collect()
    }

    /// The key that new rows must not sort before.
    pub fn last_key(&self) -> Option<Key> {
        self.data.chunks.last().map(|chunk| chunk.meta.last_key.clone())
    }

    pub fn commit(mut self, master: &mut Master, chunks: Vec<Arc<Chunk>>) -> Result<()> {
        let actor = Actor { user: &self.user, transaction: Some(self.transaction) };
        let commit = || {
            master.check_transaction(self.transaction)?;
            for (key, value) in self.attributes {
                master.store_attribute(actor, self.node, &key, Some(value))?;
            }
            if self.shared {
                master.append_chunks(self.node, actor.transaction, chunks)?;
            } else {
                self.data.chunks.extend(chunks);
                master.set_content(self.node, actor.transaction, Content::Data(self.data))?;
            }
            master.commit_transaction(self.transaction)
        };
        commit().inspect_err(|_| master.abort_transaction(self.transaction))
    }

    /// Makes chunks outside the master's mutex and commits them. A failure keeps the lock for a moment, as it does
    /// on a real cluster, where the abort is not waited for.
    pub fn run(mut self, cluster: &Cluster, write: impl FnOnce(&mut Self) -> Result<Vec<Arc<Chunk>>>) -> Result<()> {
        let written = write(&mut self);
        cluster.with_master(|master| {
            let hold = cluster.options.failed_write_lock_hold;
            let chunks = written.inspect_err(|_| master.abort_transaction_after(self.transaction, hold))?;
            self.commit(master, chunks)
        })
    }
}

fn adopt_schema(data: &mut Data, options: &Map) -> Result<()> {
    let sorted_by = options.optional::<Vec<Node>>("sorted_by")?.filter(|columns| !columns.is_empty());
    match (options.node("schema"), sorted_by.as_deref().map(weak_sorted_schema).transpose()?) {
        (Some(_), Some(_)) => bail!("YPath attributes \"sorted_by\" and \"schema\" are not compatible"),
        (Some(schema), None) => (data.schema, data.strong) = (parse_schema(schema)?.into(), true),
        (None, Some(sorted)) if data.strong && sort_columns(&sorted) != sort_columns(&data.schema) => {
            bail!("YPath attribute \"sorted_by\" must be compatible with table schema for a \"strong\" schema mode")
        }
        _ if data.strong => {}
        (None, Some(sorted))
            if !data.chunks.is_empty() && !sort_columns(&data.schema).starts_with(&sort_columns(&sorted)) =>
        {
            bail!("Sort columns mismatch while trying to append sorted data into a non-empty table")
        }
        (None, sorted) => data.schema = sorted.unwrap_or_else(Schema::schemaless).into(),
    }
    Ok(())
}

/// The schema that `sorted_by` gives a weak table. Each item is a name or `{name; sort_order}`.
pub(crate) fn weak_sorted_schema(sorted_by: &[Node]) -> Result<Schema> {
    let column = |item: &Node| {
        let name = item.get("name").unwrap_or(item).as_bytes().ok_or_else(|| error!("A sort column needs a name"))?;
        let sort_order = item.as_map().map_or(Ok(SortOrder::Ascending), |item| item.required("sort_order"))?;
        Ok(Column { sort_order: Some(sort_order), ..Column::new(name, Type::optional(Primitive::Yson)) })
    };
    let schema = Schema { columns: sorted_by.iter().map(column).collect::<Result<_>>()?, ..Schema::schemaless() };
    Ok(schema.validate().map(|()| schema)?)
}
