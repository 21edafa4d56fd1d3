//! Tables of a YTsaurus cluster, each read from one snapshot.

use std::path::PathBuf;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use serde::Deserialize;
use ytferry_connectors::cypress::{NodeInfo, NodeKind, NodeSource, children};
use ytferry_connectors::dynamic::key_names;
use ytferry_engine::{Error, Result, chain};
use ytferry_model::schema::Schema;
use ytferry_model::yson::Node;
use ytferry_yt::{Client, Transaction};

use super::LoadTable;
use crate::Job;
use crate::load::{Loader, Output, layout};
use crate::paths::{InputPath, own_name};
use crate::remote_copy::connect_source;
use crate::spec::{OneOrMany, Patterns};

const OPENED_AT_ONCE: usize = 32;

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ClusterSource {
    /// Tables, or directories of them.
    #[serde(alias = "path")]
    paths: OneOrMany<InputPath>,
    /// By default the destination.
    proxy: Option<String>,
    token_file: Option<PathBuf>,
    #[serde(default)]
    exclude: Patterns,
    #[serde(default)]
    allow_freeze: bool,
    schema: Option<Schema>,
}

impl ClusterSource {
    pub(super) fn connect(&self, job: &Job, destination: &Client) -> Result<Client> {
        match &self.proxy {
            Some(proxy) => connect_source(job, proxy, self.token_file.as_deref(), destination),
            None if self.token_file.is_some() => Err(Error::spec("the source's `token_file` needs its `proxy`")),
            None => Ok(destination.clone()),
        }
    }

    pub async fn tables(&self, loader: &Loader) -> Result<Vec<LoadTable>> {
        let client = loader.source_cluster.as_ref().unwrap_or(&loader.cluster);
        let inputs = self.find(client).await?;
        if inputs.is_empty() && !loader.spec.allow_empty {
            return Err(
                Error::failed("the source's `paths` hold no table").with_hint("`allow_empty = %true` accepts that")
            );
        }
        let reading = Arc::new(client.start_transaction("read the tables of a load").await?);
        let opening: Vec<_> =
            inputs.into_iter().map(|(name, input)| self.open(loader, reading.clone(), name, input)).collect();
        let tables: Vec<_> = stream::iter(opening).buffered(OPENED_AT_ONCE).try_collect().await?;
        match loader.spec.output {
            Output::Table(_) if tables.len() > 1 => joined(tables).map(|table| vec![table]),
            _ => Ok(tables),
        }
    }

    /// Each table with its name, which is its path below the directory that the spec gives.
    async fn find(&self, client: &Client) -> Result<Vec<(String, InputPath)>> {
        let mut found = Vec::new();
        for input in &self.paths.0 {
            if NodeInfo::require(client, &input.path).await?.kind != NodeKind::Directory {
                let name = own_name(&input.path);
                found.push((name, input.clone()));
                continue;
            }
            let mut directories = vec![(String::new(), input.path.clone())];
            while let Some((prefix, directory)) = directories.pop() {
                for (name, kind, _) in children(client, &directory, &[]).await? {
                    let (path, name) = (directory.child(&name), format!("{prefix}{name}"));
                    match kind {
                        _ if self.exclude.matches(&name, path.as_str()) => {}
                        NodeKind::Directory => directories.push((name + "/", path)),
                        NodeKind::Table => found.push((name, InputPath { path, selection: input.selection.clone() })),
                        _ => {}
                    }
                }
            }
        }
        Ok(found)
    }

    async fn open(
        &self,
        loader: &Loader,
        reading: Arc<Transaction>,
        name: String,
        input: InputPath,
    ) -> Result<LoadTable> {
        let snapshot = loader.job.snapshot(reading, &input.path, self.allow_freeze).await?;
        if snapshot.node.kind != NodeKind::Table {
            return Err(Error::failed(format!("{} is a {}, not a table", input.path, snapshot.node.kind)));
        }
        let range_bytes = loader.range_bytes(snapshot.node.weight());
        let source = NodeSource::open(snapshot, &input.selection, Some(range_bytes)).await?;
        let (stored, identity) = (source.schema.schema.clone(), source.identity());
        let schema = layout::plain(self.schema.as_ref().unwrap_or(&stored));
        Ok(LoadTable {
            // A sort order alone is no primary key: taking it for one would drop rows.
            key: if stored.unique_keys { key_names(&stored) } else { Vec::new() },
            has_unique_keys: stored.unique_keys,
            identity: Some(identity),
            is_verbatim: self.schema.is_none(),
            ..LoadTable::new(name, input.path.to_string(), schema, loader.table_yson.clone(), Arc::new(source))
        })
    }
}

/// Several tables as one, in their order.
fn joined(tables: Vec<LoadTable>) -> Result<LoadTable> {
    let first = &tables[0];
    if let Some(other) = tables.iter().find(|other| other.schema != first.schema || other.key != first.key) {
        return Err(Error::failed(format!("{} and {} have different schemas", first.full, other.full))
            .with_hint("load them under an `output_directory`, or give the source a `schema` that all of them fit"));
    }
    Ok(LoadTable {
        full: format!("{} and {} more", first.full, tables.len() - 1),
        source: chain(tables.iter().map(|table| table.source.clone()).collect()),
        identity: Some(Node::list(tables.iter().map(|table| table.identity.clone()))),
        has_unique_keys: false,
        ..first.clone()
    })
}
