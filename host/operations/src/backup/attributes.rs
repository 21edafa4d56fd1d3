//! The attributes that an archive carries for a node.

use ytferry_archive::{Archived, Kind};
use ytferry_connectors::cypress::{NodeInfo, NodeKind, STATE_ATTRIBUTE, STORAGE_ATTRIBUTES, TableSchema};
use ytferry_engine::{Context, Error, Result};
use ytferry_model::schema::Schema;
use ytferry_model::yson::{self, Map};

use super::spec::Preserve;

/// ytclone's note on a restored node, which ytferry reads and writes too.
pub const MARKER: &str = "yt_s3_state";

/// What an attributes object must not hold, since a restore would apply it unasked.
const FORBIDDEN: [&str; 11] = [
    "account",
    "acl",
    "dynamic",
    "expiration_time",
    "expiration_timeout",
    "inherit_acl",
    "media",
    "owner",
    "primary_medium",
    "replication_factor",
    MARKER,
];

fn system_keys(kind: &NodeKind) -> Vec<&'static str> {
    match kind {
        NodeKind::Table => [&["schema"], STORAGE_ATTRIBUTES].concat(),
        NodeKind::File => vec!["compression_codec", "erasure_codec", "file_name", "executable"],
        _ => Vec::new(),
    }
}

/// The content of the attributes object of `node`, which has these `user` attributes.
pub fn of_node(node: &NodeInfo, mut user: Map) -> Map {
    user.extend(node.pick(&system_keys(&node.kind)));
    user
}

pub fn placement(node: &NodeInfo, which: &[Preserve]) -> Map {
    which.iter().flat_map(|what| node.pick(what.attributes())).collect()
}

/// Those of `attributes` that are not the system's.
pub fn only_user(kind: &NodeKind, mut attributes: Map) -> Map {
    let system = system_keys(kind);
    attributes.retain(|key, _| !system.iter().any(|name| key == name));
    attributes
}

/// Stored attributes, checked for what a restore must not apply.
pub fn without_placement(mut attributes: Map) -> Result<Map> {
    if let Some(key) = FORBIDDEN.iter().find(|key| attributes.contains_key(key)) {
        return Err(Error::failed(format!("its attributes hold `{key}`, which no export puts there")));
    }
    attributes.remove(STATE_ATTRIBUTE);
    Ok(attributes)
}

/// Splits an attributes object into the schema and the rest.
pub fn unpack(archived: &Archived, attributes: Map) -> Result<(TableSchema, Map)> {
    let mut attributes = without_placement(attributes)?;
    if archived.manifest.kind != Kind::Table {
        return Ok((TableSchema::schemaless(), attributes));
    }
    let schema = attributes.remove("schema").ok_or_else(|| Error::failed("its attributes lack the table's schema"))?;
    let schema = Schema::from_node(&schema).context("its schema")?;
    // ytclone does not record the mode, and a table that declares nothing is almost always a weak one.
    let weak = archived.extension.as_ref().map_or(schema == Schema::schemaless(), |extension| extension.weak_schema);
    Ok((TableSchema { schema, strong: !weak }, attributes))
}

/// The saved attributes that `which` asks for.
pub fn saved_placement(archived: &Archived, which: &[Preserve]) -> Result<Map> {
    if which.is_empty() {
        return Ok(Map::new());
    }
    let extension = archived.extension.as_ref().ok_or_else(|| {
        Error::failed("ytclone archived it, and saved no ACL, owner, account or medium")
            .with_hint("restore without `preserve`; an s3_export over the archive adds them without copying data")
    })?;
    let mut saved = yson::parse(&extension.placement)?.into_map().unwrap_or_default();
    saved.retain(|key, _| which.iter().flat_map(|what| what.attributes()).any(|name| key == name));
    Ok(saved)
}
