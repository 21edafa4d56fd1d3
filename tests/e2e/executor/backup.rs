use ytferry_model::ByteSlice;

use super::{TOKEN, assert_same_figures, cluster_with_jobs, executor, jobs, operations, text, write_stand_in};
use crate::backup::{ENCRYPTED, PASSWORD, SMALL_PARTS, Site};
use crate::support::{Gate, Invocation, SECRET_KEY, wait_until};

const MASK: &str = "transforms=[{plugin=mask; tables=[t]; options={columns=[email]}; secrets={key={env=MASK_KEY}}}]; \
                    copy_unchanged=[\"d/*\"]";

fn site() -> Site {
    let site = Site::on(cluster_with_jobs());
    write_stand_in(&site.scratch, "set -- \"$@\" -vv");
    site
}

fn export(site: &Site, prefix: &str, keys: &str) -> Invocation {
    let paths = format!("input_paths=[\"//home/a\"]; output_url=\"s3://bucket/{prefix}\"");
    site.spec(&format!("type=s3_export; {paths}; {SMALL_PARTS}; {keys}")).env("YT_TOKEN", TOKEN)
}

fn restore(site: &Site, prefix: &str, output: &str, keys: &str) -> Invocation {
    site.restore_from(&format!("s3://bucket/{prefix}/home/a"), output, keys).env("YT_TOKEN", TOKEN)
}

fn parts(site: &Site, prefix: &str) -> Vec<Vec<u8>> {
    let keys = site.s3.keys("part-").into_iter().filter(|key| key.starts_with(&format!("{prefix}/")));
    keys.map(|key| site.s3.get(&key)).collect()
}

#[test]
fn an_export_and_a_restore_by_jobs_match_local_ones() {
    let site = site();
    let exported = export(&site, "local", "").succeeds().report;
    let restored = restore(&site, "local", "//home/local", "").succeeds().report;
    for job_count in [1, 3, 8] {
        let (prefix, output, keys) =
            (format!("by{job_count}"), format!("//home/by{job_count}"), executor(job_count, ""));
        assert_same_figures(&export(&site, &prefix, &keys).succeeds().report, &exported);
        assert_eq!(jobs(&site.cluster, "completed").len(), job_count);
        assert!(parts(&site, &prefix).len() > 8 && parts(&site, &prefix) == parts(&site, "local"));
        assert_same_figures(&restore(&site, &prefix, &output, &keys).succeeds().report, &restored);
        site.assert_same("//home/a", &output);
    }
    assert_eq!((operations(&site.cluster).len(), site.s3.keys("receipt")), (6, vec![]));
}

#[test]
fn masked_encrypted_parts_survive_jobs_that_run_twice_and_no_secret_shows() {
    let (site, twins) = (site(), executor(2, "operation_spec={testing={duplicate_jobs=%true}}"));
    export(&site, "plain", "").succeeds();
    restore(&site, "plain", "//home/local", MASK).succeeds();
    restore(&site, "plain", "//home/masked_in", &format!("{MASK}; {twins}")).succeeds();
    site.assert_same("//home/local", "//home/masked_in");

    // Each part takes a key derivation, which is slow in an unoptimised build.
    let keys = format!("{MASK}; {ENCRYPTED}; exclude=[\"d\"]; {twins}");
    let launcher = export(&site, "sealed", &keys).arg("--set").arg("range_size=15000").succeeds();
    let operation = &operations(&site.cluster)[0];
    let mut seen = vec![launcher.stderr.into_bytes(), operation.to_string().into()];
    for job in jobs(&site.cluster, "completed") {
        seen.push(site.cluster.wait(site.cluster.client.job_stderr(text(operation, "id"), text(&job, "id"))));
    }
    assert_eq!(seen.len(), 4);
    for secret in [TOKEN, SECRET_KEY, PASSWORD] {
        assert!(!seen.iter().any(|text| text.contains_str(secret)), "{secret}");
    }
    restore(&site, "sealed", "//home/masked_out", &format!("{ENCRYPTED}; {}", executor(1, ""))).succeeds();
    site.assert_same("//home/local/t", "//home/masked_out/t");
}

#[test]
fn plain_files_go_out_and_back_by_jobs() {
    let (site, twins) = (site(), executor(3, "operation_spec={testing={duplicate_jobs=%true}}"));
    let paths = "input_paths=[\"//home/a/t\"]; output_url=\"s3://bucket/p\"";
    let export = format!("type=s3_export; {paths}; layout=files; format=yson; file_size=4000; {twins}");
    let report = site.spec(&export).env("YT_TOKEN", TOKEN).succeeds().report;
    assert!(report["rows"] == 200 && site.s3.keys("part-").len() > 1, "{report}");
    site.restore_from("s3://bucket/p/home/a/t", "//home/t", &twins).env("YT_TOKEN", TOKEN).succeeds();
    assert_eq!(site.cluster.read_table("//home/t"), site.cluster.read_table("//home/a/t"));
    assert_eq!(operations(&site.cluster).len(), 2);
}

/// Jobs stop before their fourth receipt, so some parts are stored without one.
fn gated_export(site: &Site) -> (Gate, impl Fn() -> Invocation) {
    let gate = Gate::new(&site.s3.url(), "receipt-0", 3);
    let keys =
        format!("s3={{endpoint={:?}}}; exclude=[\"d\"]; transaction_timeout=\"3s\"; {}", gate.url, executor(3, ""));
    (gate, move || export(site, "p", &keys))
}

#[test]
fn killed_jobs_of_an_export_are_replaced() {
    let site = site();
    let (gate, export) = gated_export(&site);
    let running = export().start();
    gate.wait_until_holding();
    gate.open();
    super::abort_running_jobs(&site.cluster);
    running.wait().exited(0);
    restore(&site, "p", "//home/b", "").succeeds();
    site.assert_same("//home/a/t", "//home/b/t");
}

#[test]
fn an_export_whose_launcher_is_killed_resumes() {
    let site = site();
    let (gate, export) = gated_export(&site);
    let running = export().start();
    wait_until("three parts have receipts", || site.s3.keys("receipt").len() == 3);
    running.signal("KILL");
    wait_until("the operation is aborted", || text(&operations(&site.cluster)[0], "state") == "aborted");
    gate.open();
    assert_eq!(export().succeeds().report["resumed_ranges"], 3);
    restore(&site, "p", "//home/b", "").succeeds();
    site.assert_same("//home/a/t", "//home/b/t");
}

#[test]
fn a_local_archive_is_refused_before_anything_is_written() {
    let site = site();
    let to_disk = |keys: &str| export(&site, "", keys).arg("--set").arg("output_url=archive");
    to_disk(&executor(1, "")).fails(2, "jobs on the cluster cannot reach").said("archive, which is on this machine");
    assert!(!site.scratch.path("archive").exists());
    to_disk("").succeeds();
    site.restore_from("archive/home/a", "//home/b", &executor(1, "")).env("YT_TOKEN", TOKEN).fails(2, "cannot reach");
    assert!(!site.cluster.exists("//home/b") && operations(&site.cluster).is_empty());
}
