//! Directories beside a destination for unfinished work. They expire, and tree walks skip them.

use std::time::Duration;

use tokio_util::task::AbortOnDropHandle;
use ytferry_engine::{Error, Result};
use ytferry_model::map;
use ytferry_model::ypath::Path;
use ytferry_model::yson::{Map, Node};
use ytferry_yt::{Client, LockMode, Placement, Transaction, code};

use super::access::{ACL_KEYS, matching_acl, owner_only_acl};
use super::{Destination, NodeAttributes, NodeKind, children, fingerprint};

pub(super) const PREFIX: &str = ".ytferry-staging-";
/// Tells a workspace from the directory in which ranges are staged.
const SUFFIX: &str = "-work";
const PURPOSE_ATTRIBUTE: &str = "ytferry_staging";
const VERSION: i64 = 1;
/// Long enough for a run that fails on a Friday to be resumed on Monday.
const LIFETIME: Duration = Duration::from_secs(3 * 24 * 3600);
const TOUCH_EVERY: Duration = Duration::from_secs(600);

/// A directory that does not expire while this lives.
pub(super) struct Expiring {
    /// By id, so that a run that has lost its lock cannot write into the directory of the run that took over.
    pub address: Path,
    _keeps_alive: AbortOnDropHandle<()>,
}

impl Expiring {
    /// Adopts what an earlier run of the same `work` left at `path`, or starts afresh.
    pub async fn open(client: &Client, path: &Path, work: Node, mut attributes: Map) -> Result<Self> {
        let work = Node::list([work, attributes.clone().into()]);
        let purpose = Node::from(map! { "version" => VERSION, "fingerprint" => fingerprint(work) });
        let found = client.attributes_optional(&path.no_follow(), &["id", "owner", PURPOSE_ATTRIBUTE]).await?;
        let found = found.unwrap_or_default();
        let id = match found.get("id").and_then(Node::as_str) {
            // Whoever made the directory chose its ACL and could have put anything into it.
            Some(id) if found.get(PURPOSE_ATTRIBUTE) == Some(&purpose) && is_owner(client, &found).await? => {
                id.to_owned()
            }
            _ => {
                attributes.insert(PURPOSE_ATTRIBUTE, purpose);
                attributes.insert("expiration_timeout", LIFETIME.as_millis() as i64);
                client.create("map_node", path, attributes, Placement::REPLACE).await?
            }
        };
        let address = Path::object(&id);
        let _keeps_alive = AbortOnDropHandle::new(tokio::spawn(keep_alive(client.clone(), address.clone())));
        Ok(Self { address, _keeps_alive })
    }
}

/// The parent of `destination`, and the name of a staging directory in it.
pub(super) fn beside(destination: &Path, suffix: &str) -> Result<(Path, String)> {
    let no_name = || Error::failed(format!("{destination} needs to be named by its path, to stage data beside it"));
    let (parent, name) = destination.split_last().ok_or_else(no_name)?;
    Ok((parent, format!("{PREFIX}{}{suffix}", &fingerprint(name)[..16])))
}

/// Where a destination's new content is built in several steps. Only one run at a time has it.
pub struct Workspace {
    client: Client,
    directory: Expiring,
    lock: Transaction,
}

impl Workspace {
    /// It is no more readable than the destination is now, or will be with `attributes`.
    pub async fn open(destination: &Destination, attributes: &NodeAttributes, work: &str) -> Result<Self> {
        let client = &destination.client;
        let (parent, name) = beside(&destination.resolved_path(), SUFFIX)?;
        let opening = async {
            destination.create_parents(client).await?;
            let lock = client.start_transaction(&format!("load {}", destination.path)).await?;
            // A lock on the table itself would keep it from being mounted.
            let key = format!("{name}-lock");
            destination.waiting_for_locks(|| lock.lock(&parent, LockMode::Child(key.as_bytes()))).await?;
            let (path, access) = (parent.child(&name), access(destination, attributes).await?);
            let open = || Expiring::open(client, &path, work.into(), access.clone());
            Ok(Self { client: client.clone(), directory: destination.waiting_for_locks(open).await?, lock })
        };
        opening.await.map_err(|error: Error| match error.has_code(code::ACCESS_DENIED) {
            true => error.context("cannot stage the data beside its destination").with_hint(format!(
                "that needs `write` and `remove` on {parent}, and `administer` too if the destination is less \
                 readable than it"
            )),
            false => error,
        })
    }

    /// Removes what a run has left that was interrupted after it had published.
    pub async fn discard(destination: &Destination) -> Result<()> {
        let (parent, name) = beside(&destination.resolved_path(), SUFFIX)?;
        if destination.client.exists(&parent.child(name)).await? {
            Self::open(destination, &NodeAttributes::default(), "").await?.remove().await?;
        }
        Ok(())
    }

    /// One step's result, which an earlier run may have left.
    pub async fn step(&self, name: &str) -> Result<Destination> {
        Destination::inspect_exactly(&self.client, &self.directory.address.child(name)).await
    }

    /// Fails if another run may have taken over.
    pub async fn confirm_lock(&self) -> Result<()> {
        self.lock.ping().await
    }

    pub async fn remove(self) -> Result<()> {
        self.client.remove(&self.directory.address).await?;
        self.lock.abort().await
    }
}

async fn access(destination: &Destination, attributes: &NodeAttributes) -> Result<Map> {
    let mut is_private = ACL_KEYS.iter().any(|key| attributes.access.contains_key(key));
    let mut access = Map::new();
    if let Some(existing) = &destination.existing {
        let (client, address) = (&destination.client, existing.address());
        if existing.kind == NodeKind::Directory {
            let tables = children(client, &address, ACL_KEYS).await?;
            is_private |= tables.iter().any(|(_, _, acl)| !matching_acl(acl).is_empty());
        }
        access = matching_acl(&client.attributes(&address, ACL_KEYS).await?);
        access.extend(existing.pick(&["account"]));
    }
    access.extend(is_private.then(owner_only_acl).unwrap_or_default());
    access.extend(attributes.access.get("account").map(|account| ("account", account.clone())));
    Ok(access)
}

async fn is_owner(client: &Client, attributes: &Map) -> Result<bool> {
    Ok(attributes.get("owner") == Some(&client.current_user().await?.into()))
}

/// Access to a directory's children does not postpone its expiry.
async fn keep_alive(client: Client, directory: Path) {
    loop {
        tokio::time::sleep(TOUCH_EVERY).await;
        if let Err(error) = client.get(&directory.attribute(PURPOSE_ATTRIBUTE)).await {
            tracing::debug!("{error}");
        }
    }
}
