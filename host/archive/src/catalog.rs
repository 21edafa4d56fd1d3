//! One listing of an archive, sorted into nodes.

use std::collections::{BTreeMap, BTreeSet};

use futures::TryStreamExt;
use ytferry_engine::Result;

use crate::history::PastVersion;
use crate::store::{Entry, Location, join};
use crate::{Generation, Layout, Manifest, names};

/// Nodes are named by their key below the listed location, whose own name is empty.
#[derive(Debug, Default)]
pub struct Catalog {
    nodes: BTreeMap<String, Contents>,
}

/// What the listing shows of one node. Times are milliseconds since 1970.
#[derive(Debug, Clone, Default)]
pub struct Contents {
    /// Each manifest, with the time at which it was stored. There are two only if the node has changed its layout.
    pub manifests: Vec<(Layout, i64)>,
    /// The objects of all generations, by name within the node, with their sizes.
    pub objects: BTreeMap<String, u64>,
    pub history: Vec<PastVersion>,
    /// When exports found the node gone from the source.
    pub deletions: Vec<i64>,
    /// When the complete exports of this subtree began.
    pub runs: Vec<i64>,
    pub has_writer: bool,
    /// Objects lie beside the manifest, as in the first version of the format.
    pub has_old_layout: bool,
    /// The last steps of the children's keys.
    pub children: BTreeSet<String>,
}

impl Catalog {
    pub async fn list(location: &Location) -> Result<Self> {
        let mut catalog = Self::default();
        let mut entries = location.store.list(&location.key);
        while let Some(entry) = entries.try_next().await? {
            let key = entry.key.get(location.key.len()..).unwrap_or_default();
            catalog.add(key.strip_prefix('/').unwrap_or(key), &entry);
        }
        Ok(catalog)
    }

    /// A node that the listing does not show has empty contents.
    pub fn contents(&self, node: &str) -> &Contents {
        static NOTHING: std::sync::LazyLock<Contents> = std::sync::LazyLock::new(Contents::default);
        self.nodes.get(node).unwrap_or(&NOTHING)
    }

    /// Parents come before their children.
    pub fn nodes(&self) -> impl Iterator<Item = (&str, &Contents)> {
        self.nodes.iter().map(|(node, contents)| (node.as_str(), contents))
    }

    pub fn has_manifests(&self) -> bool {
        self.nodes.values().any(|contents| !contents.manifests.is_empty())
    }

    pub fn children(&self, node: &str) -> impl Iterator<Item = String> {
        self.contents(node).children.iter().map(move |step| join(node, step))
    }

    /// `node`, and then each node above it.
    pub fn lineage(node: &str) -> impl Iterator<Item = &str> {
        std::iter::successors(Some(node), |node| (!node.is_empty()).then(|| split_last(node).0))
    }

    fn add(&mut self, key: &str, entry: &Entry) {
        let (node, name) = match key.find("/@") {
            _ if key.starts_with('@') => ("", key),
            Some(slash) => (&key[..slash], &key[slash + 1..]),
            None => return,
        };
        let time = |folder| name.strip_prefix(folder)?.strip_suffix(".json")?.parse::<i64>().ok();
        if let Some(layout) = [Layout::Shared, Layout::Private].into_iter().find(|layout| layout.manifest() == name) {
            self.node(node).manifests.push((layout, entry.modified));
        } else if Generation::of(name).is_some() {
            self.node(node).objects.insert(name.to_owned(), entry.size);
        } else if let Some(past) = PastVersion::parse(name) {
            self.node(node).history.push(past);
        } else if let Some(time) = time(names::DELETED) {
            self.node(node).deletions.push(time);
        } else if let Some(time) = time(names::RUNS) {
            self.node(node).runs.push(time);
        } else if name == names::WRITER {
            self.node(node).has_writer = true;
        } else if name == "@attributes.yson" || name.starts_with("@data/") {
            self.node(node).has_old_layout = true;
        }
    }

    fn node(&mut self, node: &str) -> &mut Contents {
        if !self.nodes.contains_key(node) && !node.is_empty() {
            let (parent, step) = split_last(node);
            self.node(parent).children.insert(step.to_owned());
        }
        self.nodes.entry(node.to_owned()).or_default()
    }
}

fn split_last(node: &str) -> (&str, &str) {
    node.rsplit_once('/').unwrap_or(("", node))
}

impl Contents {
    /// The first object of `manifest` that is missing or has another size.
    pub fn lacks(&self, manifest: &Manifest) -> Option<String> {
        manifest.objects().find(|(name, object)| self.objects.get(name) != Some(&object.size)).map(|(name, _)| name)
    }

    pub fn generations(&self) -> BTreeSet<Generation> {
        self.objects.keys().filter_map(|name| Generation::of(name)).collect()
    }

    pub fn objects_of<'a>(&'a self, generation: &'a Generation) -> impl Iterator<Item = (&'a str, u64)> {
        let belongs = move |(name, _): &(&String, &u64)| Generation::of(name).as_ref() == Some(generation);
        self.objects.iter().filter(belongs).map(|(name, size)| (name.as_str(), *size))
    }

    pub fn size_of(&self, generation: &Generation) -> u64 {
        self.objects_of(generation).map(|(_, size)| size).sum()
    }
}
