//! Loads into a static table, which is written in place and published in one transaction.

use ytferry_connectors::cypress::{
    LOAD_ATTRIBUTE, NodeAttributes, NodeInfo, NodeKind, TableSchema, Target, Workspace, fingerprint, write_node,
};
use ytferry_connectors::dynamic::{key_names, migrate_schema};
use ytferry_engine::tree::Visited;
use ytferry_engine::{Error, Result, Route};
use ytferry_model::map;
use ytferry_model::schema::Schema;
use ytferry_model::yson::Node;

use super::shaped::Shape;
use super::sorting::Sorter;
use super::spec::StaticKeys;
use super::task::{Situation, refuse_migration};
use super::{Cleanup, LoadTable, layout};

pub struct StaticLoad {
    pub target: Target,
    /// The changes to the schema of a table that is kept.
    pub steps: Vec<String>,
}

impl StaticLoad {
    pub fn plan(situation: &Situation, keys: &StaticKeys) -> Result<Self> {
        let (spec, rows, key) = (&situation.loader.spec, &situation.rows, &situation.key);
        situation.destination.check_kind(&NodeKind::Table)?;
        if keys.sorted && key.is_empty() {
            return Err(Error::spec("`sorted` needs a primary key, and the source has none")
                .with_hint("name it in `key_columns`, or name any columns in `sort_by`"));
        }
        let (mut schema, steps) = match situation.kept().filter(|old| old.schema.strong || situation.holds_rows) {
            Some(old) => merged_schema(situation, old)?,
            None if rows.strict || !rows.columns.is_empty() => (TableSchema::strong(rows.clone()), Vec::new()),
            None => (TableSchema::schemaless(), Vec::new()),
        };
        if let Some(old) =
            situation.destination.existing.as_ref().filter(|old| old.schema.strong && !spec.schema_migration)
        {
            refuse_migration(situation.loader, &migrate_schema(&old.schema.schema, rows, key, false)?.steps)?;
            schema = old.schema.clone();
        }
        if !key.is_empty() {
            layout::require_strict(&schema.schema, "a primary key")?;
            if !schema.schema.unique_keys || key_names(&schema.schema) != *key {
                schema.schema = layout::sorted_by(&schema.schema, key, true)?;
            }
        } else if !keys.sort_by.0.is_empty() {
            schema.schema = layout::sorted_by(&schema.schema, &keys.sort_by.0, false)?;
        }

        let mut plain =
            situation.destination.existing.as_ref().map_or(map! { "optimize_for" => "scan" }, NodeInfo::storage);
        plain.extend(spec.attributes.plain.clone().into_iter().chain(situation.table.attributes.clone()));
        plain.insert(LOAD_ATTRIBUTE, situation.mark.clone().completed().to_node()?);
        let target = Target {
            append: spec.cleanup_policy == Some(Cleanup::Disabled)
                && !schema.schema.is_sorted()
                && situation.destination.existing.as_ref().is_none_or(|old| old.schema.strong || situation.holds_rows),
            needs_rows: situation.needs_rows(),
            attributes: NodeAttributes { plain, ..spec.attributes.clone() },
            ..Target::new(NodeKind::Table, schema, situation.mark.fingerprint.clone())
        };
        Ok(Self { target, steps })
    }

    pub async fn run(&self, situation: &Situation<'_>) -> Result<Visited<LoadTable>> {
        let (destination, target) = (situation.destination.clone(), self.target.clone());
        if target.schema.schema.is_sorted() {
            situation.announce(Route::Transcode, "the rows are staged, and the cluster sorts them".to_owned());
            let old = situation.kept().filter(|_| situation.holds_rows);
            let version = old.map(|old| old.pick(&["id", "content_revision"]));
            let (schema, attributes) = (target.schema.schema.to_node(), target.attributes.at_creation());
            let work = fingerprint(Node::list([version.into(), schema, attributes.into()]));
            let workspace = Workspace::open(&destination, &target.attributes, &work).await?;
            Sorter { situation, workspace: &workspace }.write(destination, target, old).await?;
            return workspace.remove().await.map(|()| Visited::Copied);
        }
        let (source, route) = situation.encoded(&target.schema.schema, Shape::default()).await?;
        let reason =
            if route == Route::Relay { "the rows stay as they are" } else { "the rows are decoded and checked" };
        situation.announce(route, reason.to_owned());
        if write_node(&situation.run(), source, destination, target).await?.is_some() {
            return Ok(Visited::Copied);
        }
        situation
            .loader
            .job
            .run
            .progress
            .note(format!("{} already holds these rows from an earlier run", situation.destination.path));
        Ok(Visited::Unchanged)
    }
}

/// The schema that takes both the old rows and the new ones, with the steps to it.
fn merged_schema(situation: &Situation, old: &NodeInfo) -> Result<(TableSchema, Vec<String>)> {
    let (rows, key, schema) = (&situation.rows, &situation.key, &old.schema.schema);
    if !key.is_empty() && situation.holds_rows && !schema.unique_keys {
        return Err(Error::failed("the table has no primary key, so its rows cannot be matched with the new ones")
            .with_hint("`cleanup_policy = drop` rebuilds it with one; `sort_by` sorts without matching"));
    }
    if schema.strict && !rows.strict {
        // The cluster checks such rows one by one.
        return Ok((old.schema.clone(), Vec::new()));
    }
    let (table, key): (Schema, &[String]) = match old.schema.strong {
        true => (schema.clone(), if schema.unique_keys { key } else { &[] }),
        false => (Schema::schemaless(), &[]),
    };
    let migration = migrate_schema(&table, rows, key, situation.loader.spec.schema_migration)?;
    Ok((TableSchema { schema: migration.schema, strong: old.schema.strong }, migration.steps))
}
