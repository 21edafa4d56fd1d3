//! The row commands of dynamic tables, and the tablet transactions that group them.

use std::ops::Deref;

use ytferry_engine::{BlockStream, Error, Fault, Result, block, cleanup};
use ytferry_model::map;
use ytferry_model::ypath::Path;
use ytferry_model::yson::{self, Map, Node};

use crate::hosts::heavy_request;
use crate::{Client, Command, code};

/// The most rows that one tablet transaction may change.
pub const MAX_ROWS_PER_TRANSACTION: usize = 100_000;
/// A cluster ends a tablet transaction after a minute whatever is asked, so pings would gain nothing.
const TABLET_TRANSACTION_TIMEOUT_MS: i64 = 60_000;
/// A balancer that spreads requests at random passes the probe this seldom: once in 2^8 with two proxies.
const PROBE_PINGS: usize = 8;
const ROW_FORMAT: &str = "<format=binary;complex_type_mode=positional>yson";

/// Must equal the table's own `@atomicity`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, serde::Deserialize, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Atomicity {
    #[default]
    Full,
    None,
}

impl Atomicity {
    pub const fn name(self) -> &'static str {
        match self {
            Self::Full => "full",
            Self::None => "none",
        }
    }
}

/// How [`Client::insert_rows`] applies its rows.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Insert {
    pub atomicity: Atomicity,
    /// Whether a column that a row leaves out keeps its value, rather than becoming null.
    pub update: bool,
}

impl Client {
    /// Makes one attempt, which is one tablet transaction unless this client is in one. Rows travel as in
    /// [`Client::write_table`]. After an error they may have been written, so a repeat duplicates those of an
    /// ordered table.
    pub async fn insert_rows(&self, table: &Path, format: &Node, rows: BlockStream, how: Insert) -> Result<()> {
        let mut parameters = row_parameters(table, format, how.atomicity);
        parameters.insert("update", how.update);
        self.upload("insert_rows", parameters, rows).await
    }

    /// Makes one attempt. Each row holds just the key columns that are not computed.
    pub async fn delete_rows(
        &self,
        table: &Path,
        format: &Node,
        keys: BlockStream,
        atomicity: Atomicity,
    ) -> Result<()> {
        self.upload("delete_rows", row_parameters(table, format, atomicity), keys).await
    }

    /// The whole result of a query, which fails rather than being cut short. It retries.
    ///
    /// Users' values belong in `placeholders`, which the query names as `{name}`.
    pub async fn select_rows(&self, query: &str, placeholders: Map, timestamp: Option<u64>) -> Result<Vec<Map>> {
        let mut parameters = map! { "query" => query, "fail_on_incomplete_result" => true };
        parameters.extend((!placeholders.is_empty()).then_some(("placeholder_values", placeholders)));
        parameters.extend(timestamp.map(|timestamp| ("timestamp", timestamp)));
        parameters.insert("output_format", yson::parse(ROW_FORMAT)?);
        let command = Command::query("select_rows", parameters);
        let attempt = |_| async { block::collect(self.download(command.clone(), None).await?.blocks).await };
        let rows = yson::parse_list_fragment(self.options().retry.run(attempt).await?)?;
        rows.into_iter().map(|row| row.into_map().ok_or_else(|| self.unexpected("select_rows", "row"))).collect()
    }

    /// Makes one attempt. It needs [`Client::has_tablet_transactions`].
    pub async fn start_tablet_transaction(&self, atomicity: Atomicity) -> Result<TabletTransaction> {
        let proxy = self.cluster.hosts.pick(self.connection().await?).await;
        let client = self.outside_transaction().pinned_to(proxy);
        let parameters = map! {
            "type" => "tablet",
            "sticky" => true,
            "atomicity" => atomicity.name(),
            "timeout" => TABLET_TRANSACTION_TIMEOUT_MS,
        };
        cleanup::open_guarded(async move {
            let answer = client.call_pinned("start_transaction", parameters).await?;
            let id = answer.get("transaction_id").and_then(Node::as_str);
            let id = id.ok_or_else(|| client.unexpected("start_transaction", "transaction_id"))?;
            Ok(TabletTransaction { client: client.inside_transaction(id), ended: false })
        })
        .await
    }

    /// Whether requests to one data proxy reach one process, in which a tablet transaction lives. A balancer in
    /// front of the proxies breaks that. Each call probes anew.
    pub async fn has_tablet_transactions(&self) -> Result<bool> {
        let probe = |_| async {
            let transaction = self.start_tablet_transaction(Atomicity::Full).await?;
            // Pings at the same time take separate connections, which a balancer may send to separate proxies.
            let pings = (0..PROBE_PINGS).map(|_| transaction.call_pinned("ping_transaction", map! {}));
            match futures::future::try_join_all(pings).await {
                Err(error) if error.has_code(code::NO_SUCH_TRANSACTION) => Ok(false),
                outcome => outcome.map(|_| true),
            }
        };
        self.options().retry.run(probe).await
    }

    /// One attempt at a light mutation on this client's data proxy.
    async fn call_pinned(&self, name: &'static str, parameters: Map) -> Result<Node> {
        let (connection, command) = (self.connection().await?, self.scoped(Command::mutation(name, parameters)));
        let body = connection.fetch(heavy_request(connection, &self.data_proxy().await, &command)).await;
        let body = body.map_err(|error| self.blame(name, error))?;
        if body.is_empty() { Ok(Node::ENTITY) } else { Ok(yson::parse(&body)?) }
    }
}

fn row_parameters(table: &Path, format: &Node, atomicity: Atomicity) -> Map {
    map! { "path" => table, "input_format" => format.clone(), "atomicity" => atomicity.name() }
}

/// A [`Client`] whose row commands commit together. It is good for row commands only, and for under a minute.
///
/// Reads do not see its own writes, and conflicts show at the commit. After any error, drop it and redo all of it,
/// as [`Retry::run_restarting`](ytferry_engine::Retry::run_restarting) does.
#[derive(Debug)]
pub struct TabletTransaction {
    client: Client,
    ended: bool,
}

impl TabletTransaction {
    /// After an error the outcome is unknown, so what is redone must be safe to apply twice.
    pub async fn commit(mut self) -> Result<()> {
        self.ended = true;
        let lost =
            |error: Error| if error.fault == Fault::Transient { error.with_fault(Fault::Restart) } else { error };
        self.client.call_pinned("commit_transaction", map! {}).await.map(drop).map_err(lost)
    }
}

impl Deref for TabletTransaction {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl Drop for TabletTransaction {
    fn drop(&mut self) {
        if !self.ended {
            let client = self.client.clone();
            // If this fails, the transaction expires.
            cleanup::spawn(async move { drop(client.call_pinned("abort_transaction", map! {}).await) });
        }
    }
}
