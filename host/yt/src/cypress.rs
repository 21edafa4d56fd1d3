//! Commands on nodes. Each makes its own retries, and is applied at most once.

use ytferry_engine::{Error, Result};
use ytferry_model::ypath::{Path, RichPath};
use ytferry_model::yson::{Map, Node};
use ytferry_model::{BString, map};

use crate::{Client, Command, code};

/// More children than any directory holds, so that a listing is cut only on a virtual one.
const LONGEST_LISTING: i64 = 1_000_000;

/// How a new node takes its place.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Placement {
    with_parents: bool,
    if_taken: Option<&'static str>,
}

impl Placement {
    /// The path must be free.
    pub const NEW: Self = Self { with_parents: false, if_taken: None };
    /// A node of the same type stays as it is. Not for `move`.
    pub const KEEP_EXISTING: Self = Self { with_parents: false, if_taken: Some("ignore_existing") };
    /// Whatever is there is removed, with its id and its ACL.
    pub const REPLACE: Self = Self { with_parents: false, if_taken: Some("force") };

    /// Also creates missing directories above the node.
    #[must_use]
    pub const fn with_parents(self) -> Self {
        Self { with_parents: true, ..self }
    }

    fn added_to(self, mut parameters: Map) -> Map {
        parameters.insert("recursive", self.with_parents);
        parameters.extend(self.if_taken.map(|flag| (flag, true)));
        parameters
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LockMode<'a> {
    Snapshot,
    Exclusive,
    Shared,
    /// Shared, and exclusive for one child's name.
    Child(&'a [u8]),
    /// Shared, and exclusive for one attribute's name.
    Attribute(&'a str),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Lock {
    pub lock_id: String,
    pub node_id: String,
}

impl Client {
    pub async fn get(&self, path: &Path) -> Result<Node> {
        self.call_for("value", Command::query("get", map! { "path" => path })).await
    }

    /// `None` if the path leads nowhere.
    pub async fn get_optional(&self, path: &Path) -> Result<Option<Node>> {
        unless_missing(self.get(path).await)
    }

    /// Those of `keys` that the node has.
    pub async fn attributes(&self, node: &Path, keys: &[impl AsRef<[u8]>]) -> Result<Map> {
        let parameters = map! { "path" => &node.attributes(), "attributes" => names(keys) };
        let attributes = self.call_for("value", Command::query("get", parameters)).await?;
        attributes.into_map().ok_or_else(|| self.unexpected("get", "value"))
    }

    /// `None` if there is no such node.
    pub async fn attributes_optional(&self, node: &Path, keys: &[impl AsRef<[u8]>]) -> Result<Option<Map>> {
        unless_missing(self.attributes(node, keys).await)
    }

    /// All children in bytewise order of their unescaped names, each with those of `keys` that it has.
    pub async fn list(&self, directory: &Path, keys: &[&str]) -> Result<Vec<(BString, Map)>> {
        let parameters = map! { "path" => directory, "attributes" => names(keys), "max_size" => LONGEST_LISTING };
        let listing = self.call_for("value", Command::query("list", parameters)).await?;
        if listing.attribute("incomplete").and_then(Node::as_bool) == Some(true) {
            return Err(self.blame(&format!("list {directory}"), Error::failed("the cluster cut the listing short")));
        }
        let child = |mut name: Node| Some((BString::from(name.as_bytes()?), name.take_attributes()));
        let children: Option<Vec<_>> = listing.into_list().and_then(|names| names.into_iter().map(child).collect());
        let mut children = children.ok_or_else(|| self.unexpected("list", "value"))?;
        children.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        Ok(children)
    }

    pub async fn exists(&self, path: &Path) -> Result<bool> {
        let answer = self.call_for("value", Command::query("exists", map! { "path" => path })).await?;
        answer.as_bool().ok_or_else(|| self.unexpected("exists", "value"))
    }

    /// Gives the node's id. A table's schema goes among the `attributes`.
    pub async fn create(&self, kind: &str, path: &Path, attributes: Map, placement: Placement) -> Result<String> {
        let parameters = placement.added_to(map! { "type" => kind, "path" => path, "attributes" => attributes });
        self.call_for_id("node_id", Command::mutation("create", parameters)).await
    }

    pub async fn set(&self, path: &Path, value: impl Into<Node>) -> Result<()> {
        self.call(Command::with_input("set", map! { "path" => path }, value.into())).await.map(drop)
    }

    /// Sets several attributes, given by their plain names, and leaves the others.
    pub async fn multiset_attributes(&self, node: &Path, attributes: Map) -> Result<()> {
        if attributes.is_empty() {
            return Ok(());
        }
        // The cluster reads each key as a path below `/@`.
        let escape = |name: BString| Path::new("").child(name).as_str()[1..].to_owned();
        let input: Map = attributes.into_iter().map(|(name, value)| (escape(name), value)).collect();
        let parameters = map! { "path" => &node.attributes() };
        self.call(Command::with_input("multiset_attributes", parameters, input.into())).await.map(drop)
    }

    /// Removes an attribute, or a node with everything below it. A missing one is no error.
    pub async fn remove(&self, path: &Path) -> Result<()> {
        let parameters = map! { "path" => path, "recursive" => true, "force" => true };
        self.call(Command::mutation("remove", parameters)).await.map(drop)
    }

    /// Gives the new node's id. `preserve` holds names such as `account` and `acl`.
    pub async fn copy(&self, from: &Path, to: &Path, placement: Placement, preserve: &[&str]) -> Result<String> {
        self.relocate("copy", from, to, placement, preserve).await
    }

    /// The command `move`; otherwise as [`Client::copy`].
    pub async fn move_node(&self, from: &Path, to: &Path, placement: Placement, preserve: &[&str]) -> Result<String> {
        self.relocate("move", from, to, placement, preserve).await
    }

    async fn relocate(
        &self,
        name: &'static str,
        from: &Path,
        to: &Path,
        placement: Placement,
        preserve: &[&str],
    ) -> Result<String> {
        let mut parameters = placement.added_to(map! { "source_path" => from, "destination_path" => to });
        parameters.extend(preserve.iter().map(|what| (format!("preserve_{what}"), true)));
        self.call_for_id("node_id", Command::mutation(name, parameters)).await
    }

    /// The target must exist, unless the placement is [`Placement::REPLACE`].
    pub async fn link(&self, target: &Path, link: &Path, attributes: Map, placement: Placement) -> Result<String> {
        let parameters = map! { "target_path" => target, "link_path" => link, "attributes" => attributes };
        self.call_for_id("node_id", Command::mutation("link", placement.added_to(parameters))).await
    }

    /// Fails at once with [`code::LOCK_CONFLICT`] rather than waiting.
    pub async fn lock(&self, node: &Path, mode: LockMode<'_>) -> Result<Lock> {
        let mut parameters = match mode {
            LockMode::Snapshot => map! { "mode" => "snapshot" },
            LockMode::Exclusive => map! { "mode" => "exclusive" },
            LockMode::Shared => map! { "mode" => "shared" },
            LockMode::Child(name) => map! { "mode" => "shared", "child_key" => name },
            LockMode::Attribute(name) => map! { "mode" => "shared", "attribute_key" => name },
        };
        parameters.insert("path", node);
        let answer = self.call(Command::mutation("lock", parameters)).await?;
        let id = |key| answer.get(key).and_then(Node::as_str).ok_or_else(|| self.unexpected("lock", key));
        Ok(Lock { lock_id: id("lock_id")?.to_owned(), node_id: id("node_id")?.to_owned() })
    }

    /// The cluster cannot replay this command, so each attempt runs in a transaction of its own.
    pub async fn concatenate(&self, sources: &[Path], destination: &RichPath) -> Result<()> {
        let parameters = &map! { "source_paths" => Node::list(sources), "destination_path" => destination.to_node() };
        let attempt = |_| async move {
            let transaction = self.start_transaction("concatenate").await?;
            let outcome = transaction.call_once(Command::mutation("concatenate", parameters.clone())).await;
            transaction.finish(outcome).await.map(drop)
        };
        self.options().retry.run(attempt).await
    }

    /// `changes` holds `schema` or `dynamic`.
    pub async fn alter_table(&self, table: &Path, mut changes: Map) -> Result<()> {
        changes.insert("path", table);
        self.call(Command::mutation("alter_table", changes)).await.map(drop)
    }

    pub async fn check_permission(&self, user: &str, node: &Path, permission: &str) -> Result<bool> {
        let parameters = map! { "user" => user, "path" => node, "permission" => permission };
        Ok(self.call_for_id("action", Command::query("check_permission", parameters)).await? == "allow")
    }

    /// The name of the token's user.
    pub async fn current_user(&self) -> Result<String> {
        self.cluster.user.get_or_try_init(|| self.ask_who_i_am()).await.cloned()
    }

    async fn ask_who_i_am(&self) -> Result<String> {
        let (connection, options) = (self.connection().await?, self.options());
        // The command `get_current_user` is missing from older proxies, while this route is in all.
        let ask =
            |_| connection.fetch(connection.plain(http::Method::POST, options.address.url("/auth/whoami")).body(""));
        let body = options.retry.run(ask).await.map_err(|error| self.blame("whoami", error))?;
        let answer: Option<Node> = serde_json::from_slice(&body).ok();
        answer
            .and_then(|answer| Some(answer.get("login")?.as_str()?.to_owned()))
            .ok_or_else(|| self.unexpected("whoami", "login"))
    }
}

fn names(keys: &[impl AsRef<[u8]>]) -> Node {
    Node::list(keys.iter().map(AsRef::as_ref))
}

fn unless_missing<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.has_code(code::NO_SUCH_PATH) => Ok(None),
        other => other.map(Some),
    }
}
