use std::collections::BTreeMap;

use ytferry_model::map;
use ytferry_model::yson::{Map, Node};

use super::Case;
use crate::faults::world::{Contents, OUTPUT, World, contents, rows, table};
use crate::support::wait_until;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Target {
    Static,
    Sorted,
    /// A dynamic table that is replaced, by this `load_mode`.
    Swapped(&'static str),
    /// A dynamic table that is kept, where only a row is atomic.
    Live,
}

/// From JSON lines in the store.
#[derive(Debug)]
pub struct Load(pub Target);

fn id(row: &Node) -> i64 {
    row.get("id").and_then(Node::as_i64).unwrap()
}

fn by_row(rows: Vec<Node>) -> Contents {
    rows.into_iter().map(|row| (id(&row).to_string(), row)).collect()
}

impl Case for Load {
    fn write_source(&self, world: &World, version: u64) -> Contents {
        // In a table that is swapped, the last rows repeat the keys of the first.
        let keys = if matches!(self.0, Target::Swapped(_)) { 251 } else { 307 };
        let cells = (0..300).map(|index| (version as i64 * 1000 + index * 7 % keys, format!("ю{version}/{index}")));
        let lines: String = cells.clone().map(|(id, text)| format!("{{\"id\":{id},\"text\":\"{text}\"}}\n")).collect();
        world.store.put("rows.jsonl", lines);
        table(cells.map(|(id, text)| map! { "id" => id, "text" => text }.into()).collect())
    }

    fn spec(&self, world: &World) -> String {
        let dynamic = "type=dynamic_load; key_columns=[id]; batch_rows=40";
        let keys = match self.0 {
            Target::Static => "type=static_load; cleanup_policy=drop".to_owned(),
            Target::Sorted => "type=static_load; cleanup_policy=drop; sort_by=[id]".to_owned(),
            Target::Swapped(mode) => format!("{dynamic}; cleanup_policy=drop; load_mode={mode}"),
            Target::Live => format!("{dynamic}; cleanup_policy=disabled"),
        };
        let (west, store) = (world.to_west.url(), world.to_store.url());
        let source = format!("{{type=files; url=\"s3://bucket/rows.jsonl\"; s3={{endpoint={store:?}}}}}");
        format!("{keys}; proxy={west:?}; source={source}; output_table_path={OUTPUT:?}")
    }

    fn expected(&self, before: &Contents, source: &Contents) -> Contents {
        let last_by_key: BTreeMap<_, _> = rows(source).into_iter().map(|row| (id(&row), row)).collect();
        match self.0 {
            Target::Static => source.clone(),
            Target::Sorted | Target::Swapped(_) => table(last_by_key.into_values().collect()),
            Target::Live => before.clone().into_iter().chain(by_row(rows(source))).collect(),
        }
    }

    fn destination(&self, world: &World) -> Contents {
        match self.0 {
            Target::Static | Target::Sorted => contents(&world.west, OUTPUT),
            Target::Swapped(_) => table(dynamic_rows(world)),
            Target::Live => by_row(dynamic_rows(world)),
        }
    }

    /// Rows that are inserted leave no ranges to keep.
    fn resumes(&self) -> bool {
        !matches!(self.0, Target::Live | Target::Swapped("direct"))
    }
}

/// A swap unmounts the table for a moment, or until the rerun. Its chunks then hold every row.
fn dynamic_rows(world: &World) -> Vec<Node> {
    let (west, mut found) = (&world.west, None);
    wait_until("the table can be read", || {
        let selected = west.wait(async {
            let query = format!("* from [{OUTPUT}] order by id limit 100000");
            let once = tokio::time::timeout(
                std::time::Duration::from_secs(2),
                west.client.select_rows(&query, Map::new(), None),
            );
            Ok(once.await.ok().and_then(Result::ok))
        });
        let is_unmounted = || west.get(&format!("{OUTPUT}/@tablet_state")) == "unmounted".into();
        found = match selected {
            Some(rows) => Some(rows.into_iter().map(Node::from).collect()),
            None => is_unmounted().then(|| west.read_table(OUTPUT)),
        };
        found.is_some()
    });
    found.unwrap()
}
