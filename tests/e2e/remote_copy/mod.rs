mod access;
mod interruptions;
mod native;
mod tables;
mod trees;

use crate::support::{Cluster, Invocation, Scratch};

pub const SCHEMA: &str = "<unique_keys=%true>[
    {name=id; type_v3=uint64; sort_order=ascending};
    {name=email; type_v3={type_name=optional; item=utf8}};
    {name=blob; type=string};
    {name=score; type=double};
    {name=anything; type=any};
    {name=point; type_v3={type_name=struct; members=[{name=y; type=int8}; {name=x; type={type_name=list; item=utf8}}]}};
]";

pub const MASK: &str = "transforms=[{plugin=mask; options={columns=[email]}; secrets={key={env=MASK_KEY}}}]";

/// Rows of [`SCHEMA`] with nulls, NaN, bytes that are not UTF-8 and nested values.
pub fn awkward_rows(ids: std::ops::Range<u64>) -> String {
    let row = |id| {
        let email = if id % 3 == 0 { "#".to_owned() } else { format!("\"ю{id}@example.com\"") };
        let anything = ["#", "[<a=1>18446744073709551615u]", "{\"\\xff\"=-0.}"][id as usize % 3];
        format!(
            "{{id={id}u; email={email}; blob=\"\\xff\\0;}}{id}\"; score=%nan; anything={anything}; point={{y=-1; x=[a]}}}};"
        )
    };
    ids.map(row).collect()
}

/// Two clusters, of which `west` knows `east`, and a table `//home/t` of 200 rows on `east`.
pub struct Pair {
    pub east: Cluster,
    pub west: Cluster,
    pub scratch: Scratch,
}

impl Pair {
    pub fn new() -> Self {
        Self::of(Cluster::new(), Cluster::new())
    }

    pub fn of(east: Cluster, west: Cluster) -> Self {
        west.set("//sys/clusters/east", &format!("{{proxy=\"{}\"}}", east.url()));
        let attributes =
            format!("schema={SCHEMA}; compression_codec=zstd_6; optimize_for=scan; note=<a=1>\"\\xff\"; other=1");
        east.create_table("//home/t", &attributes, &awkward_rows(0..200));
        Self { east, west, scratch: Scratch::new() }
    }

    /// Copies `inputs`, separated by ` + `, from east to west.
    pub fn copy(&self, inputs: &str, output: &str, more_keys: &str) -> Invocation {
        let inputs: Vec<_> = inputs.split(" + ").map(|input| format!("{input:?}")).collect();
        let (proxy, inputs) = (self.west.url(), inputs.join(";"));
        let keys = format!(
            "type=remote_copy; proxy={proxy:?}; cluster_name=east; input_paths=[{inputs}]; output_path={output:?}"
        );
        self.scratch.spec(&format!("{keys}; {more_keys}")).env("MASK_KEY", "key")
    }

    #[track_caller]
    pub fn assert_copied(&self, from: &str, to: &str) {
        assert_eq!(self.west.read_table(to), self.east.read_table(from));
        for attribute in ["schema", "schema_mode", "sorted_by", "compression_codec", "optimize_for"] {
            let value = |cluster: &Cluster, path: &str| {
                let path = format!("{path}/@{attribute}");
                cluster.exists(&path).then(|| cluster.get(&path))
            };
            assert_eq!(value(&self.west, to), value(&self.east, from), "{attribute}");
        }
    }
}
