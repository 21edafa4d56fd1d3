//! `static_load` and `dynamic_load`.

mod access;
mod bad_input;
mod dynamic;
mod increments;
mod interruptions;
mod sources;
mod statics;

use ytferry_model::yson::Node;

use crate::support::{Cluster, Invocation, Scratch};

const MODES: [&str; 2] = ["load_mode=direct", "load_mode=via_static"];
const TABLE: &str = "//home/t";
const KEYED: &str = "[{name=id; type=int64; sort_order=ascending}; {name=v; type=utf8}]";

struct World {
    cluster: Cluster,
    scratch: Scratch,
}

impl World {
    fn new() -> Self {
        Self { cluster: Cluster::new(), scratch: Scratch::new() }
    }

    fn spec(&self, kind: &str, keys: &str) -> Invocation {
        self.scratch.spec(&format!("type={kind}_load; proxy={:?}; {keys}", self.cluster.url()))
    }

    /// A load of the files that `url` names into //home/t.
    fn load(&self, kind: &str, url: &str, keys: &str) -> Invocation {
        self.spec(kind, &format!("source={{type=files; url={url:?}}}; output_table_path={TABLE:?}; {keys}"))
    }

    fn load_csv(&self, kind: &str, csv: &str, keys: &str) -> Invocation {
        self.scratch.write("in.csv", csv);
        self.load(kind, "in.csv", keys)
    }

    /// A mounted //home/t with these rows, which are not flushed.
    fn dynamic_table(&self, attributes: &str, rows: &str) {
        self.cluster.remove(TABLE);
        self.cluster.create("table", TABLE, &format!("dynamic=%true; {attributes}"));
        self.cluster.wait(self.cluster.client.mount_table(&ytferry_model::ypath::Path::new(TABLE)));
        self.insert(rows);
    }

    fn insert(&self, rows: &str) {
        let (path, rows) = (ytferry_model::ypath::Path::new(TABLE), ytferry_engine::block::once(rows.to_owned()));
        self.cluster.wait(self.cluster.client.insert_rows(&path, &"yson".into(), rows, Default::default()));
    }

    /// The rows that a mounted table serves.
    fn select(&self, columns: &str, path: &str) -> Vec<Node> {
        let query = format!("{columns} from [{path}]");
        self.cluster
            .wait(self.cluster.client.select_rows(&query, Default::default(), None))
            .into_iter()
            .map(Node::from)
            .collect()
    }

    fn served(&self) -> Vec<Node> {
        self.select("*", TABLE)
    }
}

/// `count` rows of `id,v`, in which row number n has the key n % `keys` and the value `vN`.
fn numbered_csv(count: usize, keys: usize) -> String {
    (0..count).fold("id,v\n".to_owned(), |csv, n| csv + &format!("{},v{n}\n", n % keys))
}

/// The last row of each key of [`numbered_csv`], in the order of the keys.
fn last_of_each(count: usize, keys: usize) -> Vec<Node> {
    let last = |id| (count - 1 - id) / keys * keys + id;
    (0..keys).map(|id| crate::support::node(&format!("{{id={id}; v=v{}}}", last(id)))).collect()
}
