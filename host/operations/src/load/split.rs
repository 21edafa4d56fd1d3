//! Rows that a transform sends to many tables. They are staged and sorted by label, so that their number costs no
//! memory, and every table is known before the first is written.

use ytferry_connectors::cypress::{NodeAttributes, NodeKind, Snapshot, Workspace};
use ytferry_engine::{Error, Result, Route, block};
use ytferry_model::ypath::{Limit, Range, RichPath};
use ytferry_model::yson::{self, Node};

use super::shaped::{LABEL_COLUMN, POSITION_COLUMN, Shape};
use super::sorting::Sorter;
use super::task::{Situation, Way};
use super::{Kind, layout};

/// As many as a directory holds.
const MOST_TABLES: usize = 50_000;

pub fn plan(situation: &Situation) -> Result<Way> {
    let Situation { loader, destination, rows, key, .. } = situation;
    destination.check_kind(&NodeKind::Directory)?;
    layout::require_strict(rows, "splitting")?;
    match &loader.spec.kind {
        Kind::Dynamic(_) => layout::check_dynamic(rows, key)?,
        Kind::Static(keys) => drop(layout::sorted_by(rows, &[&key[..], &keys.sort_by.0].concat(), false)?),
    }
    Ok(Way::Split)
}

pub async fn load(situation: &Situation<'_>) -> Result<()> {
    let Situation { loader, destination, rows, mark, .. } = situation;
    situation
        .announce(Route::Transcode, "the rows are staged, and the cluster sorts them into their tables".to_owned());
    let workspace = Workspace::open(destination, &loader.spec.attributes, &mark.fingerprint).await?;
    let sorter = Sorter { situation, workspace: &workspace };
    let shape = Shape { adds_label: true, adds_position: true, ..Shape::default() };
    let order = [LABEL_COLUMN.to_owned(), POSITION_COLUMN.to_owned()];
    let by_label = layout::sorted_by(&shape.applied_to(rows.clone()), &order, false)?;
    let staged = sorter.stage(rows, shape).await?;
    let sorted = sorter.snapshot(&sorter.sort(&staged, None, &by_label, &NodeAttributes::default()).await?).await?;

    let (mut tables, mut next_row) = (Vec::new(), 0);
    while next_row < sorted.node.length()? {
        if tables.len() == MOST_TABLES {
            return Err(Error::failed(format!("the rows belong in more than {MOST_TABLES} tables"))
                .with_hint("split by a column with fewer values, or by a longer period"));
        }
        let label = label_at(&sorted, next_row).await?;
        let exact = Some(Limit::key(vec![Node::bytes(label.clone())]));
        let source = sorter.read(sorted.clone(), rows, Some(Range { exact, ..Range::default() })).await?;
        next_row += source.cuts.units().max(1);
        tables.push(sorter.as_table(source, label));
    }
    if tables.is_empty() {
        loader.job.run.progress.note(format!("{} has no rows, so no table was written", situation.table.full));
    }
    loader.load_all(tables).await?;
    workspace.remove().await
}

async fn label_at(sorted: &Snapshot, row: u64) -> Result<Vec<u8>> {
    let path = RichPath::from(sorted.node.address()).with("columns", Node::list([LABEL_COLUMN]));
    let (path, format, client) = (path.with_ranges(&[Range::rows(row..row + 1)]), "yson".into(), &sorted.transaction);
    let read = |_| async { block::collect(client.read_table(&path, &format, None).await?.blocks).await };
    let rows = yson::parse_list_fragment(client.options().retry.run(read).await?)?;
    let label = rows.first().and_then(|row| row.get(LABEL_COLUMN)?.as_bytes()).filter(|label| !label.is_empty());
    label.map(<[u8]>::to_vec).ok_or_else(|| Error::failed("a transform gave a row an empty name for its table"))
}
