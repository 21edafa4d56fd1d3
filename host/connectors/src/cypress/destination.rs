use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use ytferry_engine::{Error, Fault, Result, lock};
use ytferry_model::ypath::Path;
use ytferry_model::yson::Map;
use ytferry_yt::{Client, LockMode, Placement, Transaction, code};

use super::{NodeInfo, NodeKind};

const LOCK_POLL: Duration = Duration::from_millis(250);
/// A cluster notices an expired transaction a little late.
const EXPIRY_SLACK: Duration = Duration::from_secs(3);

/// A path that is about to be written, and what was there when it was looked at.
#[derive(Debug, Clone)]
pub struct Destination {
    pub client: Client,
    pub path: Path,
    pub existing: Option<NodeInfo>,
    /// Started ahead for the first claim.
    transaction: Arc<Mutex<Option<Transaction>>>,
}

/// The sole right to write a destination. Nothing done in its transaction shows before the commit.
#[derive(Debug)]
pub struct Claim {
    pub transaction: Transaction,
    /// The node, which exists at least inside the transaction.
    pub address: Path,
}

impl Destination {
    /// A path at which there is taken to be nothing.
    pub fn vacant(client: &Client, path: &Path) -> Self {
        Self { client: client.clone(), path: path.clone(), existing: None, transaction: Arc::default() }
    }

    /// A link at `path` is followed, as for any path that a user types.
    pub async fn inspect(client: &Client, path: &Path) -> Result<Self> {
        Ok(Self { existing: NodeInfo::fetch(client, path).await?, ..Self::vacant(client, path) })
    }

    /// A link at `path` is not followed, so that a node of a tree cannot be written outside the tree.
    pub async fn inspect_exactly(client: &Client, path: &Path) -> Result<Self> {
        Ok(Self { existing: NodeInfo::fetch_exactly(client, path).await?, ..Self::vacant(client, path) })
    }

    /// As [`inspect`](Self::inspect). If a claim is likely to follow, this saves it a round trip.
    pub async fn inspect_ahead_of(client: &Client, path: &Path, is_claim_likely: bool) -> Result<Self> {
        let start = async { if is_claim_likely { start_writing(client, path).await.map(Some) } else { Ok(None) } };
        let (inspected, transaction) = tokio::try_join!(biased; Self::inspect(client, path), start)?;
        Ok(Self { transaction: Mutex::new(transaction).into(), ..inspected })
    }

    /// Where the node really is, or is to be.
    pub fn resolved_path(&self) -> Path {
        self.existing.as_ref().map_or_else(|| self.path.clone(), NodeInfo::resolved_path)
    }

    /// Refuses to put a node of `kind` where a dynamic table, or a node of another kind, is.
    pub fn check_kind(&self, kind: &NodeKind) -> Result<()> {
        let found = match &self.existing {
            Some(existing) if existing.is_dynamic() => "dynamic table".to_owned(),
            Some(existing) if existing.kind != *kind => existing.kind.to_string(),
            _ => return Ok(()),
        };
        Err(Error::failed(format!(
            "{} on {} is a {found}, so a {kind} cannot replace it",
            self.path,
            self.client.name()
        ))
        .with_hint("choose another path, or remove that node first"))
    }

    /// Locks the node, or creates it with `attributes`. It fails with [`Fault::Restart`] if the node is no longer as
    /// it was inspected, since the plan was made for that.
    pub async fn claim(&self, kind: &NodeKind, attributes: Map) -> Result<Claim> {
        let started = lock(&self.transaction).take();
        let transaction = match started {
            Some(transaction) => transaction,
            None => start_writing(&self.client, &self.path).await?,
        };
        let id = self.waiting_for_locks(|| self.lock_or_create(&transaction, kind, attributes.clone())).await?;
        Ok(Claim { transaction, address: Path::object(&id) })
    }

    async fn lock_or_create(&self, transaction: &Transaction, kind: &NodeKind, attributes: Map) -> Result<String> {
        let changed = || Error::new(Fault::Restart, format!("{} changed while the write was planned", self.path));
        let Some(existing) = &self.existing else {
            let create = || transaction.create(kind.type_name(), &self.path, attributes.clone(), Placement::NEW);
            return match create().await {
                Err(error) if error.has_code(code::ALREADY_EXISTS) => Err(changed()),
                Err(error) if error.has_code(code::NO_SUCH_PATH) => {
                    // Outside the transaction, so that staging and other runs can use them too.
                    self.create_parents(&self.client).await?;
                    create().await
                }
                created => created,
            };
        };
        match transaction.lock(&existing.address(), LockMode::Exclusive).await {
            Err(error) if error.has_code(code::NO_SUCH_PATH) => return Err(changed()),
            locked => locked?,
        };
        let version = |node: &NodeInfo| (node.pick(&["id", "content_revision"]), node.schema.clone());
        match NodeInfo::fetch(transaction, &self.path).await? {
            Some(locked) if version(&locked) == version(existing) => Ok(locked.id),
            _ => Err(changed()),
        }
    }

    pub async fn create_parents(&self, client: &Client) -> Result<()> {
        let Some((parent, _)) = self.path.split_last() else { return Ok(()) };
        if client.exists(&parent).await? {
            return Ok(());
        }
        client.create("map_node", &parent, Map::new(), Placement::KEEP_EXISTING.with_parents()).await.map(drop)
    }

    /// Repeats `attempt` for as long as the locks of a killed run can last.
    pub async fn waiting_for_locks<T, F: Future<Output = Result<T>>>(&self, attempt: impl Fn() -> F) -> Result<T> {
        let patience = self.client.options().transaction_timeout + EXPIRY_SLACK;
        let mut waiting_since = None;
        loop {
            let conflict = match attempt().await {
                Err(error) if error.has_code(code::LOCK_CONFLICT) => error,
                settled => return settled,
            };
            let since = waiting_since.get_or_insert_with(|| {
                tracing::info!(
                    "{} is locked; waiting up to {} s in case its writer has died",
                    self.path,
                    patience.as_secs()
                );
                Instant::now()
            });
            if since.elapsed() > patience {
                let locked = Error::failed(format!("another run or program is writing {}: {conflict}", self.path));
                return Err(locked.with_hint("run this again when it has finished"));
            }
            tokio::time::sleep(LOCK_POLL).await;
        }
    }
}

async fn start_writing(client: &Client, path: &Path) -> Result<Transaction> {
    client.start_transaction(&format!("write {path}")).await
}
