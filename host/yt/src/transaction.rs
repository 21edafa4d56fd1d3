use std::ops::Deref;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use ytferry_engine::{Error, Fault, Result, cleanup};
use ytferry_model::map;
use ytferry_model::yson::Node;

use crate::{Client, Command, code};

/// A [`Client`] inside a transaction that is pinged for as long as this lives.
///
/// Dropping it aborts the transaction in the background, which [`cleanup::finish`] waits for. Once the transaction
/// has expired, its commands fail with [`Fault::Restart`].
#[derive(Debug)]
pub struct Transaction {
    client: Client,
    ended: AtomicBool,
}

impl Client {
    /// Starts a transaction, nested in this client's if it has one. Others see `title` when they meet its locks.
    pub async fn start_transaction(&self, title: &str) -> Result<Transaction> {
        self.start_dependent_transaction(title, None).await
    }

    /// The cluster aborts it when the transaction `prerequisite` ends, even if this process is gone by then.
    pub async fn start_dependent_transaction(&self, title: &str, prerequisite: Option<&str>) -> Result<Transaction> {
        let attributes = map! { "title" => format!("ytferry: {title}") };
        let timeout = i64::try_from(self.options().transaction_timeout.as_millis()).unwrap_or(i64::MAX);
        let mut parameters = map! { "timeout" => timeout, "attributes" => attributes };
        parameters.extend(prerequisite.map(|id| ("prerequisite_transaction_ids", Node::list([id]))));
        let command = Command::mutation("start_transaction", parameters);
        let parent = self.clone();
        cleanup::open_guarded(async move {
            let id = parent.call_for_id("transaction_id", command).await.map_err(lost_prerequisite)?;
            let transaction = Transaction { client: parent.inside_transaction(&id), ended: false.into() };
            parent.cluster.pinger.keep(&id, parent.options())?;
            Ok(transaction)
        })
        .await
    }
}

fn lost_prerequisite(error: Error) -> Error {
    if error.has_code(code::PREREQUISITE_FAILED) { error.with_fault(Fault::Restart) } else { error }
}

impl Transaction {
    /// The transaction that `client` is in, which another process keeps alive and ends.
    pub fn joined(client: Client) -> Self {
        Self { client, ended: true.into() }
    }

    pub fn id(&self) -> &str {
        self.client.transaction_id().unwrap_or_default()
    }

    /// Nested transactions that are still open are lost, so commit those first.
    pub async fn commit(&self) -> Result<()> {
        self.client.call(Command::mutation("commit_transaction", map! {})).await?;
        self.end();
        Ok(())
    }

    /// Returns once its locks are released.
    pub async fn abort(&self) -> Result<()> {
        abort(&self.client).await?;
        self.end();
        Ok(())
    }

    /// Commits if `outcome` is a success. Otherwise it aborts before it returns, so that a retry meets no lock.
    pub async fn finish<T>(&self, outcome: Result<T>) -> Result<T> {
        let outcome = match outcome {
            Ok(value) => self.commit().await.map(|()| value),
            failed => failed,
        };
        if outcome.is_err()
            && let Err(error) = self.abort().await
        {
            tracing::debug!("{error}");
        }
        outcome
    }

    /// Checks that the transaction is still alive.
    pub async fn ping(&self) -> Result<()> {
        self.client.call(Command::mutation("ping_transaction", map! {})).await.map(drop)
    }

    /// Whether it had been open until now.
    fn end(&self) -> bool {
        self.client.cluster.pinger.release(self.id());
        !self.ended.swap(true, Relaxed)
    }
}

async fn abort(transaction: &Client) -> Result<()> {
    match transaction.call(Command::mutation("abort_transaction", map! {})).await {
        Err(error) if !error.has_code(code::NO_SUCH_TRANSACTION) => Err(error),
        _ => Ok(()),
    }
}

impl Deref for Transaction {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        if self.end() {
            let client = self.client.clone();
            cleanup::spawn(async move { abort(&client).await.unwrap_or_else(|error| tracing::debug!("{error}")) });
        }
    }
}
