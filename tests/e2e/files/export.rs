use serde_json::Value;

use crate::support::{Cluster, Invocation, S3, Scratch};

const TYPED: &str = "optimize_for = scan; note = kept; schema = <unique_keys=%true>[
    {name=id; type=uint64; required=%true; sort_order=ascending}; {name=text; type=utf8}; {name=ratio; type=double};
    {name=day; type=date}; {name=any; type=any}; {name=tags; type_v3={type_name=list; item=int32}}]";
const TYPED_ROWS: &str = r#"{id=1u; text="a,\"b\"\n"; ratio=%inf; day=19000u; any={k=[1;2u;"3"]}; tags=[1;2]};
    {id=2u; text=""; any="7"; tags=[]}; {id=18446744073709551615u; any=5u; tags=[3]}"#;

struct World {
    scratch: Scratch,
    cluster: Cluster,
    s3: S3,
}

impl World {
    fn new() -> Self {
        Self { scratch: Scratch::new(), cluster: Cluster::new(), s3: S3::new() }
    }

    fn spec(&self, keys: &str) -> Invocation {
        self.scratch.spec(&format!("proxy = {:?}; {keys}", self.cluster.url())).env("S3_ENDPOINT", &self.s3.url())
    }

    fn export(&self, path: &str, keys: &str) -> Invocation {
        self.spec(&format!(
            r#"type=s3_export; layout=files; input_paths=["{path}"]; output_url="s3://bucket/x"; {keys}"#
        ))
    }

    fn restore(&self, path: &str, keys: &str) -> Invocation {
        self.spec(&format!(r#"type=s3_restore; input_url="s3://bucket/x/{path}"; output_path="//home/copy"; {keys}"#))
    }

    fn files(&self, table: &str) -> Vec<Value> {
        let manifest: Value = serde_json::from_slice(&self.s3.get(&format!("x/{table}/_manifest.json"))).unwrap();
        manifest["files"].as_array().unwrap().clone()
    }

    fn create_long_table(&self) {
        let rows: String =
            (0..2000).map(|id| format!("{{id={id}; text=\"{}\"}};", id.to_string().repeat(20))).collect();
        self.cluster.create_table("//home/t", "schema = [{name=id; type=int64}; {name=text; type=utf8}]", &rows);
    }
}

#[test]
fn every_format_restores_rows_schema_and_attributes() {
    let world = World::new();
    world.cluster.create_table("//home/t", TYPED, TYPED_ROWS);
    let formats = [("parquet; compression=zstd", ".parquet"), ("csv; compression=gzip", ".csv.gz"), ("json", ".jsonl")];
    for (format, extension) in formats {
        world.export("//home/t", &format!("overwrite=%true; format={format}")).succeeds();
        let keys = world.s3.keys("x/");
        assert!(keys.len() == 2 && keys[1].ends_with(extension), "{keys:?}");
        assert_eq!(world.restore("home/t", "").succeeds().report["rows"], 3);
        assert_eq!(world.cluster.read_table("//home/copy"), world.cluster.read_table("//home/t"), "{format}");
        for attribute in ["schema", "optimize_for", "note"] {
            let of = |table| world.cluster.get(&format!("//home/{table}/@{attribute}"));
            assert_eq!(of("copy"), of("t"));
        }
    }
}

#[test]
fn files_have_the_chosen_size_and_reruns_do_no_harm() {
    let world = World::new();
    world.create_long_table();
    let keys = "format=csv; file_size=\"30KB\"";
    world.export("//home/t", keys).arg("--dry-run").succeeds().said("would create");
    assert!(world.s3.keys("x/").is_empty());
    world.export("//home/t", keys).succeeds();
    let sizes: Vec<_> = world.files("home/t").iter().map(|file| file["bytes"].as_u64().unwrap()).collect();
    assert!(
        sizes.len() > 3 && sizes[..sizes.len() - 1].iter().all(|size| (20_000..40_000).contains(size)),
        "{sizes:?}"
    );
    assert_eq!(world.export("//home/t", keys).succeeds().report["unchanged_nodes"], 1);
    world.restore("home/t", "").succeeds();
    assert_eq!(world.cluster.read_table("//home/copy"), world.cluster.read_table("//home/t"));
    assert_eq!(world.restore("home/t", "").succeeds().report["unchanged_nodes"], 1);

    world.cluster.write_table("//home/t", "{id=1}");
    world.cluster.write_table("//home/copy", "{id=2}");
    world.export("//home/t", keys).fails(1, "overwrite");
    world.restore("home/t", "").fails(1, "has changed since it was restored");
    world.s3.put("x/home/t/part-00000-theirs.csv", "theirs");
    world.export("//home/t", &format!("{keys}; overwrite=%true")).succeeds();
    assert_eq!(world.s3.keys("x/").len(), 3);
}

#[test]
fn an_export_that_stops_has_no_manifest_and_its_rerun_keeps_the_files() {
    let world = World::new();
    world.create_long_table();
    world.cluster.write_table("<append=%true>//home/t", "{id=-1; text=last}");
    // The last row cannot be cast, and the second run sets it aside.
    let keys = "format=json; file_size=\"30KB\"; max_streams=1;
        transforms=[{plugin=cast; options={columns={id=uint64}}}]";
    let tolerant = format!("{keys}; on_error={{reject_to=\"bad.yson\"; max_rejected=0}}");
    world.export("//home/t", &tolerant).fails(1, "max_rejected");
    world.restore("home/t", "").fails(1, "never finished");
    let report = world.export("//home/t", &format!("{keys}; on_error={{reject_to=\"bad.yson\"}}")).succeeds().report;
    assert!(report["resumed_ranges"].as_u64().unwrap() > 0 && report["counts"]["rejected_rows"] == 1, "{report}");
    assert_eq!(world.restore("home/t", "").succeeds().report["rows"], 2000);
}

#[test]
fn a_damaged_or_missing_file_restores_nothing() {
    let world = World::new();
    world.create_long_table();
    for format in ["csv", "<compression=none>parquet"] {
        world.export("//home/t", &format!("overwrite=%true; format={format}")).succeeds();
        let key = format!("x/home/t/{}", world.files("home/t")[0]["name"].as_str().unwrap());
        let mut bytes = world.s3.get(&key);
        let digit = bytes.windows(8).position(|text| text == b"77777777").unwrap();
        bytes[digit] = b'8';
        world.s3.put(&key, bytes);
        world.restore("home/t", "").fails(1, "SHA-256").said(&key);
        world.s3.delete(&key);
        world.restore("home/t", "").fails(1, "is missing");
        assert!(!world.cluster.exists("//home/copy"));
    }
}

#[test]
fn a_tree_of_tables_comes_back_whatever_their_schemas() {
    let world = World::new();
    world.cluster.create_table("//home/d/loose one", "", r#"{a=1; b=#}; {a="x"; c=[2u; 0.5]}; {}"#);
    world.cluster.create_table("//home/d/e/empty", TYPED, "");
    world.cluster.create_file("//home/d/notes", b"text");
    world.export("//home/d", "format=csv; exclude=[notes; e]").fails(1, "no strict schema");
    world.export("//home/d", "format=parquet").fails(1, "holds only tables");
    world.export("//home/d", "format=skiff").fails(2, "takes parquet");
    for format in ["parquet", "json"] {
        world.export("//home/d", &format!("format={format}; exclude=[notes]; overwrite=%true")).succeeds();
        assert_eq!(world.files("home/d/e/empty").len(), 1);
        world.restore("home/d", "").succeeds();
        for table in ["loose one", "e/empty"] {
            let (copy, original) = (format!("//home/copy/{table}"), format!("//home/d/{table}"));
            assert_eq!(world.cluster.read_table(&copy), world.cluster.read_table(&original));
            assert_eq!(
                world.cluster.get(&format!("{copy}/@schema")),
                world.cluster.get(&format!("{original}/@schema"))
            );
        }
    }
}

#[test]
fn a_table_may_be_named_like_the_receipts() {
    let world = World::new();
    for name in ["order_receipts", "_receipts"] {
        world.cluster.create_table(&format!("//home/d/{name}"), "schema = [{name=id; type=int64}]", "{id=1}");
    }
    world.export("//home/d", "format=json").succeeds();
    assert_eq!(world.restore("home/d", "").succeeds().report["rows"], 2);
}
