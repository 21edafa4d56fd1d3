use super::{abort_running_jobs, assert_same_figures, copy, executor, jobs, operations, pair, text, write_stand_in};
use crate::remote_copy::{Pair, awkward_rows};
use crate::support::{Cluster, Gate, Invocation, rows, wait_until};

const SHORT_LOCKS: &str = "transaction_timeout=\"3s\"; proxy_discovery=%false";

/// Jobs stop at their fourth write, inside the transaction that stages the range.
fn gated(pair: &Pair) -> (Gate, impl Fn(&str) -> Invocation) {
    let gate = Gate::new(&pair.west.url(), "/write_table", 3);
    let proxy = format!("proxy={}", gate.url);
    (gate, move |keys: &str| {
        copy(pair, "//home/t", "//home/t", &format!("{SHORT_LOCKS}; {keys}")).arg("--set").arg(&proxy)
    })
}

fn wait_for_three_ranges(cluster: &Cluster, gate: &Gate) {
    gate.wait_until_holding();
    let window = format!("//home/{}/000000000", cluster.list("//home")[0]);
    wait_until("three ranges are staged", || cluster.list(&window).len() == 3);
}

#[test]
fn killed_jobs_are_replaced_and_change_nothing() {
    let pair = pair();
    let local = copy(&pair, "//home/t", "//tmp/local", "route=relay").succeeds().report;
    let (gate, run) = gated(&pair);
    let running = run(&executor(3, "")).start();
    wait_for_three_ranges(&pair.west, &gate);
    gate.open();
    abort_running_jobs(&pair.west);
    assert_same_figures(&running.wait().exited(0).report, &local);
    pair.assert_copied("//home/t", "//home/t");
    assert_eq!((jobs(&pair.west, "aborted").len(), jobs(&pair.west, "completed").len()), (3, 3));
}

#[test]
fn jobs_that_run_twice_at_once_change_nothing() {
    let pair = pair();
    let local = copy(&pair, "//home/t[:#150]", "//home/local", "").succeeds().report;
    let twins = executor(3, "operation_spec={testing={duplicate_jobs=%true}}");
    assert_same_figures(&copy(&pair, "//home/t[:#150]", "//home/t", &twins).succeeds().report, &local);
    copy(&pair, "//home/t[#150:#151]", "<append=%true>//home/t", &twins).succeeds();
    assert_eq!(pair.west.read_table("//home/t"), rows(&awkward_rows(0..151)));
    assert_eq!(pair.west.list("//home"), ["local", "t"]);
}

#[test]
fn jobs_that_the_pool_never_starts_hold_nothing_up() {
    let pair = pair();
    let keys = format!("{SHORT_LOCKS}; resource_limits={{user_slots=1}}; {}", executor(3, ""));
    copy(&pair, "//home/t", "//home/t", &keys).succeeds();
    pair.assert_copied("//home/t", "//home/t");
}

#[test]
fn a_killed_launcher_loses_its_operation_and_resumes_from_the_finished_ranges() {
    let pair = pair();
    let (gate, run) = gated(&pair);
    let running = run(&executor(3, "")).start();
    wait_for_three_ranges(&pair.west, &gate);
    assert_eq!(running.signal("KILL").code, None);
    wait_until("the operation is aborted", || text(&operations(&pair.west)[0], "state") == "aborted");
    assert!(!pair.west.exists("//home/t"));
    gate.open();
    assert_eq!(run(&executor(2, "")).succeeds().report["resumed_ranges"], 3);
    pair.assert_copied("//home/t", "//home/t");
}

#[test]
fn ctrl_c_aborts_the_operation_and_a_local_run_resumes() {
    let pair = pair();
    let (gate, run) = gated(&pair);
    let running = run(&executor(3, "")).start();
    wait_for_three_ranges(&pair.west, &gate);
    running.signal("INT").exited(130);
    assert_eq!(text(&operations(&pair.west)[0], "state"), "aborted");
    assert_eq!(pair.west.list("//tmp"), ["yt_wrapper"]);
    gate.open();
    assert_eq!(run("route=relay").succeeds().report["resumed_ranges"], 3);
    pair.assert_copied("//home/t", "//home/t");
}

#[test]
fn a_job_that_cannot_start_shows_its_stderr() {
    let pair = pair();
    write_stand_in(&pair.scratch, "echo \"ytferry: version GLIBC_2.39 not found\" >&2; exit 7");
    let failed = copy(&pair, "//home/t", "//home/t", &executor(3, "")).fails(1, "exited with code 7");
    failed.said("version GLIBC_2.39 not found").said("cargo xtask dist");
    assert!(!pair.west.exists("//home/t"));
}

#[test]
fn bad_rows_are_named_counted_and_limited_across_jobs() {
    let pair = pair();
    let values: String = (0..600).map(|n| format!("{{n=\"{}{n}\"}};", if n % 200 == 199 { "x" } else { "" })).collect();
    pair.east.create_table("//home/texts", "schema=[{name=n; type=string}]", &values);
    let cast = |on_error: &str| {
        let keys = format!("transforms=[{{plugin=cast; options={{columns={{n=int64}}}}}}]; on_error={on_error}");
        copy(&pair, "//home/texts", "//home/numbers", &format!("{keys}; {}", executor(3, "")))
            .arg("--set")
            .arg("range_size=500")
    };
    cast("fail").fails(1, "99").said("error: job ").said("row #");
    cast("{reject_to=\"//tmp/few\"; max_rejected=2}").fails(1, "more than `max_rejected` = 2");
    assert!(!pair.west.exists("//home/numbers"));

    pair.east.write_table("//home/texts", &values);
    let report = cast("{reject_to=\"//tmp/bad\"; max_rejected=3}").succeeds().report;
    assert_eq!((&report["rows"], &report["counts"]["rejected_rows"]), (&597.into(), &3.into()));
    assert_eq!(pair.west.read_table("//tmp/bad").len(), 3);
}

#[test]
fn a_cluster_that_runs_no_commands_says_how_to_allow_them() {
    let pair = Pair::new();
    write_stand_in(&pair.scratch, "");
    copy(&pair, "//home/t", "//home/t", &executor(1, "")).fails(1, "--allow-jobs");
    pair.scratch.ytferry(&["cluster", "serve", "open", "--allow-jobs"]).fails(2, "--token-file");
}
