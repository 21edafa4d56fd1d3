use super::{assert_same_figures, copy, executor, jobs, operations, pair, text};
use crate::remote_copy::{MASK, awkward_rows};
use crate::support::{node, rows};

fn matches_a_local_run(keys: &str) {
    let pair = pair();
    let local = copy(&pair, "//home/t", "//home/local", keys).succeeds().report;
    assert!(local["ranges"].as_u64().unwrap() > 3);
    for job_count in [1, 3, 8] {
        let output = format!("//home/by_{job_count}");
        let report =
            copy(&pair, "//home/t", &output, &format!("{keys}; {}", executor(job_count, ""))).succeeds().report;
        assert_same_figures(&report, &local);
        assert_eq!(pair.west.read_table(&output), pair.west.read_table("//home/local"));
        assert_eq!(pair.west.get(&format!("{output}/@schema")), pair.west.get("//home/local/@schema"));
        assert_eq!(text(&operations(&pair.west)[0], "state"), "completed");
        assert_eq!(jobs(&pair.west, "completed").len(), job_count);
    }
    assert_eq!(pair.west.list("//home"), ["by_1", "by_3", "by_8", "local"]);
    assert_eq!((pair.west.list("//tmp"), pair.west.list("//sys/transactions")), (vec!["yt_wrapper".into()], vec![]));
}

#[test]
fn a_relay_by_jobs_matches_a_local_run() {
    matches_a_local_run("route=relay");
}

#[test]
fn a_masked_copy_by_jobs_matches_a_local_run() {
    matches_a_local_run(MASK);
}

#[test]
fn the_binary_uploads_itself_once() {
    let pair = pair();
    let run = |output| copy(&pair, "//home/t", output, "executor={type=cluster; job_count=1}").succeeds();
    let cached = || {
        let cache = "//tmp/yt_wrapper/file_storage/new_cache";
        let [directory] = &pair.west.list(cache)[..] else { panic!("the cache does not hold one file") };
        let file = format!("{cache}/{directory}/{}", pair.west.list(&format!("{cache}/{directory}"))[0]);
        pair.west.get(&format!("{file}/@id"))
    };
    run("//home/t");
    pair.assert_copied("//home/t", "//home/t");
    let first = cached();
    run("//home/again");
    assert_eq!(cached(), first);
}

#[test]
fn a_tree_takes_one_operation_and_an_unchanged_one_none() {
    let pair = pair();
    let weak_sorted = "//home/weak_sorted";
    pair.east.create("table", weak_sorted, "");
    pair.east.write_table(&format!("<sorted_by=[a]>{weak_sorted}"), "{a=1};{a=2}");
    pair.east.create_table("//home/empty", "", "");
    pair.east.create_file("//home/deep/file", &[7; 5000]);
    (0..20).for_each(|n| pair.east.create_table(&format!("//home/deep/{n}"), "", &format!("{{n={n}}}")));

    let run = || copy(&pair, "//home", "//home/copy", &executor(3, "")).succeeds().report;
    assert_eq!(run()["copied_nodes"], 24);
    for name in ["t", "weak_sorted", "empty", "deep/0", "deep/19"] {
        pair.assert_copied(&format!("//home/{name}"), &format!("//home/copy/{name}"));
    }
    assert_eq!(pair.west.read_file("//home/copy/deep/file"), [7; 5000]);
    assert_eq!(pair.west.list("//home/copy/deep").len(), 21);
    assert_eq!(run()["unchanged_nodes"], 24);
    assert_eq!(operations(&pair.west).len(), 1);
}

#[test]
fn several_selections_are_appended_once() {
    let pair = pair();
    pair.west.create_table("//home/t", "", "{id=0u}");
    let append = || copy(&pair, "//home/t{id}[#1:#3] + //home/t{id}[#199]", "<append=%true>//home/t", &executor(3, ""));
    append().succeeds();
    append().succeeds();
    assert_eq!(pair.west.read_table("//home/t"), rows("{id=0u};{id=1u};{id=2u};{id=199u}"));
}

#[test]
fn an_undeclared_column_is_looked_for_in_the_whole_table() {
    let pair = pair();
    let without: String = (0..500).map(|n| format!("{{n={n}}};")).collect();
    pair.east.create_table("//home/loose", "", &without);
    let masked = || copy(&pair, "//home/loose", "//home/loose", &format!("{MASK}; {}", executor(3, "")));
    masked().fails(2, "no row has the column `email`");
    pair.east.write_table("<append=%true>//home/loose", "{email=\"a@example.com\"}");
    assert_eq!(masked().succeeds().report["rows"], 501);
    assert_ne!(pair.west.read_table("//home/loose[#500]"), rows("{email=\"a@example.com\"}"));
}

#[test]
fn scheduling_keys_reach_the_operation() {
    let pair = pair();
    let own = "cpu_limit=2; memory_limit=\"2GiB\"; task_spec={environment={A=b}}; operation_spec={max_stderr_count=3}";
    copy(&pair, "//home/t", "//home/t", &format!("pool=night; {}", executor(2, own))).succeeds();
    let spec = operations(&pair.west)[0].get("spec").unwrap().clone();
    let task = spec.get("tasks").unwrap().get("ranges").unwrap();
    assert_eq!((text(&spec, "pool"), spec.get("max_stderr_count")), ("night", Some(&node("3"))));
    assert_eq!((task.get("cpu_limit"), task.get("memory_limit")), (Some(&node("2.")), Some(&node("2147483648"))));
    assert_eq!(text(task.get("environment").unwrap(), "A"), "b");
    assert_eq!(pair.west.read_table("//home/t"), rows(&awkward_rows(0..200)));
}

#[test]
fn a_bad_executor_is_refused_before_anything_is_written() {
    let pair = pair();
    let local_rejects = format!("{MASK}; on_error={{reject_to=\"bad.yson\"}}; {}", executor(1, ""));
    for (keys, message) in [
        ("executor={type=clutser}", "cluster"),
        ("executor={type=cluster}", "job_count"),
        ("executor={type=cluster; job_count=0}", "job_count"),
        ("executor={type=cluster; job_count=1; binary=missing}", "missing is not a file"),
        (&executor(1, "operation_spec={secure_vault={}}"), "ytferry sets `secure_vault`"),
        (&format!("route=native; {}", executor(1, "")), "the spec asks for the cluster executor"),
        (&local_rejects, "jobs on the cluster cannot reach a local file"),
    ] {
        copy(&pair, "//home/t", "//home/t", keys).fails(2, message);
    }
    copy(&pair, "//home/t", "//home/t", &local_rejects).arg("--dry-run").fails(2, "cannot reach");
    copy(&pair, "//home/t", "//home/t", &executor(3, "")).arg("--dry-run").succeeds().said("would run 3 jobs");
    assert_eq!((pair.west.list("//home"), pair.west.list("//tmp"), operations(&pair.west)), (vec![], vec![], vec![]));
}
