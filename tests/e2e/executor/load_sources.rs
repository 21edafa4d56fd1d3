use ytferry_model::yson::Node;

use super::{TOKEN, abort_running_jobs, assert_same_figures, cluster_with_jobs, executor, jobs, operations};
use super::{text, write_stand_in};
use crate::remote_copy::{MASK, SCHEMA, awkward_rows};
use crate::support::{Cluster, Gate, Invocation, S3, Scratch, node, wait_until};

const FILES: &str = "source={type=files; url=\"s3://bucket/in/*\"}";

struct World {
    cluster: Cluster,
    s3: S3,
    scratch: Scratch,
}

impl World {
    /// The bucket has 600 rows with 250 keys: a file with a byte order mark that can be cut, and a compressed one.
    fn new() -> Self {
        let world = Self { cluster: cluster_with_jobs(), s3: S3::new(), scratch: Scratch::new() };
        let csv =
            |rows: std::ops::Range<u32>| rows.fold("id,v\n".to_owned(), |csv, n| csv + &format!("{},я{n}\n", n % 250));
        world.s3.put("in/1.csv", format!("\u{feff}{}", csv(0..550)));
        world.s3.put("in/2.csv.zst", zstd::encode_all(csv(550..600).as_bytes(), 1).unwrap());
        write_stand_in(&world.scratch, "");
        world
    }

    fn load(&self, kind: &str, output: &str, keys: &str) -> Invocation {
        let spec = format!("type={kind}_load; output_table_path={output:?}; range_size=600; {keys}");
        let load = self.scratch.spec(&spec).env("YT_PROXY", &self.cluster.url()).env("YT_TOKEN", TOKEN);
        load.env("S3_ENDPOINT", &self.s3.url()).env("MASK_KEY", "key")
    }

    /// Gives the rows. A load that makes a dynamic table flushes it.
    fn matches_a_local_load(&self, kind: &str, keys: &str, executors: &[String]) -> Vec<Node> {
        let local = self.load(kind, "//home/local", keys).succeeds().report;
        assert!(local["ranges"].as_u64().unwrap() > 3, "{local}");
        for (index, executor) in executors.iter().enumerate() {
            let output = format!("//home/by_jobs_{index}");
            assert_same_figures(&self.load(kind, &output, &format!("{keys}; {executor}")).succeeds().report, &local);
            assert_eq!(self.cluster.read_table(&output), self.cluster.read_table("//home/local"));
            assert_eq!(self.cluster.get(&format!("{output}/@schema")), self.cluster.get("//home/local/@schema"));
            assert!(!jobs(&self.cluster, "completed").is_empty());
        }
        assert!(operations(&self.cluster).len() >= executors.len());
        self.cluster.read_table("//home/local")
    }
}

fn one_three_and_eight() -> [String; 3] {
    [executor(1, ""), executor(3, "operation_spec={testing={duplicate_jobs=%true}}"), executor(8, "")]
}

#[test]
fn a_static_load_of_objects_matches_a_local_one() {
    let rows = World::new().matches_a_local_load("static", FILES, &one_three_and_eight());
    assert_eq!((rows.len(), &rows[599]), (600, &node("{id=99; v=\"я599\"}")));
}

#[test]
fn a_dynamic_load_of_objects_matches_a_local_one() {
    let keys = format!("{FILES}; key_columns=[id]; load_mode=via_static");
    let rows = World::new().matches_a_local_load("dynamic", &keys, &one_three_and_eight());
    assert_eq!((rows.len(), &rows[0]), (250, &node("{id=0; v=\"я500\"}")));
}

#[test]
fn a_masked_load_of_a_table_matches_a_local_one() {
    let world = World::new();
    world.cluster.create_table("//home/t", &format!("schema={SCHEMA}"), &awkward_rows(0..50));
    let keys = format!("source={{type=yt; paths=[\"//home/t\"]}}; {MASK}");
    assert_eq!(world.matches_a_local_load("static", &keys, &[executor(3, "")]).len(), 50);
}

#[test]
fn a_load_outlives_its_jobs_and_resumes_after_its_launcher() {
    let world = World::new();
    world.load("static", "//home/local", FILES).succeeds();
    let gate = Gate::new(&world.cluster.url(), "/write_table", 3);
    let keys = format!("{FILES}; proxy={:?}; proxy_discovery=%false; transaction_timeout=\"3s\"", gate.url);
    let load = || world.load("static", "//home/t", &format!("{keys}; {}", executor(2, "")));
    let running = load().start();
    gate.wait_until_holding();
    let window = format!("//home/{}/000000000", world.cluster.list("//home")[0]);
    wait_until("three ranges are staged", || world.cluster.list(&window).len() == 3);
    running.signal("KILL");
    wait_until("the operation is aborted", || text(&operations(&world.cluster)[0], "state") == "aborted");

    gate.cut_held();
    let running = load().start();
    gate.wait_until_holding();
    gate.open();
    abort_running_jobs(&world.cluster);
    assert_eq!(running.wait().exited(0).report["resumed_ranges"], 3);
    assert_eq!(world.cluster.read_table("//home/t"), world.cluster.read_table("//home/local"));
}

#[test]
fn a_local_file_is_refused_at_planning() {
    let world = World::new();
    let file = world.scratch.write("in.csv", "id\n1\n");
    let load = |source: &str| {
        let mut load = world.load("dynamic", "//home/t", &format!("{source}; key_columns=[id]; {}", executor(1, "")));
        load.command.stdin(std::fs::File::open(&file).unwrap());
        load
    };
    for source in ["source={type=files; url=\"in.csv\"}", "source={type=stdin; format=csv}"] {
        load(source).fails(2, "jobs on the cluster cannot reach");
        load(source).arg("--dry-run").fails(2, "remove `executor`");
    }
    assert_eq!((world.cluster.list("//home"), operations(&world.cluster)), (vec![], vec![]));
}

#[test]
fn jobs_read_bundles_of_small_files() {
    let world = World::new();
    (0..130).for_each(|n| world.s3.put(&format!("in/3-{n:03}.csv"), format!("id,v\n{n},small\n")));
    assert_eq!(world.matches_a_local_load("static", FILES, &[executor(2, "")]).len(), 730);
}
