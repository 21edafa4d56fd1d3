//! Shows what a table's load would do, and checks the permissions for it.

use bytesize::ByteSize;
use ytferry_connectors::cypress::{Destination, NodeAttributes};
use ytferry_engine::{Result, Route};
use ytferry_model::schema::Schema;

use super::dynamic::Table;
use super::task::{Situation, Task, Way};
use crate::PlannedWrite;
use crate::planned_write::refuse_missing;

pub async fn show(Task { situation, way }: &Task<'_>) -> Result<()> {
    let Situation { loader, destination, table, .. } = situation;
    let (job, path, ranges) = (&loader.job, &destination.path, table.source.range_count());
    let progress = &job.run.progress;
    let content = format!("{} ({}, ranges: {ranges})", table.full, ByteSize(table.source.estimated_bytes()));
    let show_schema = |schema: &Schema| progress.plan(format!("leave {path} with the schema {}", describe(schema)));
    match way {
        Way::Done => {
            progress.plan(format!("leave {path}, which an interrupted run has loaded"));
            Ok(())
        }
        Way::Split => {
            progress.plan(format!(
                "split {content} into tables under {path}, with the columns {}",
                describe(&situation.rows)
            ));
            let attributes = &loader.spec.attributes;
            check(destination, attributes, true, loader.spec.dynamic().is_some()).await
        }
        Way::Static(load) => {
            situation.announce(Route::Transcode, "the rows are decoded and checked".to_owned());
            let (target, schema) = (&load.target, &load.target.schema.schema);
            load.steps.iter().for_each(|step| progress.plan(format!("{step} in {path}")));
            let (append, staged) =
                (situation.kept().is_some(), ranges > 1 || job.run.executor.is_some() || schema.is_sorted());
            let planned = job
                .plan_write(destination, PlannedWrite { content, append, staged, attributes: &target.attributes })
                .await;
            show_schema(schema);
            planned
        }
        Way::Dynamic(load) => {
            load.announce(situation);
            match &load.table {
                Table::Kept(table, migration) => {
                    migration.describe().for_each(|step| progress.plan(format!("{step} in {path}")));
                    progress.plan(format!("upsert into {path} the rows of {content}"));
                    show_schema(&migration.schema);
                    let is_mounted =
                        table.client.settled_tablet_state(&table.address).await? == ytferry_yt::TabletState::Mounted;
                    check(destination, &loader.spec.attributes, load.via_static, !is_mounted || !migration.is_empty())
                        .await
                }
                Table::New(design) => {
                    progress.plan(match destination.existing {
                        Some(_) => format!("replace {path} with a dynamic table of {content}"),
                        None => format!("create the dynamic table {path} from {content}"),
                    });
                    show_schema(&design.schema);
                    check(destination, &design.attributes, true, true).await
                }
            }
        }
    }
}

async fn check(destination: &Destination, attributes: &NodeAttributes, staged: bool, mounts: bool) -> Result<()> {
    let user = destination.client.current_user().await?;
    let mut missing = destination.missing_permissions(&user, attributes, staged).await?;
    if mounts {
        missing.extend(destination.missing_tablet_permissions(&user, attributes, staged).await?);
    }
    refuse_missing(&user, &destination.path, &missing)
}

fn describe(schema: &Schema) -> String {
    let columns = schema.columns.iter().map(|column| {
        let role = if column.sort_order.is_some() { " (key)" } else { "" };
        format!("{}: {}{role}", column.name, column.ty)
    });
    let others = (!schema.strict).then(|| "any other columns".to_owned());
    format!("[{}]", columns.chain(others).collect::<Vec<_>>().join("; "))
}
