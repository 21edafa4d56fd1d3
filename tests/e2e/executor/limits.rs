use super::{copy, executor, jobs, pair};
use crate::support::{Gate, Scratch, wait_until};

#[test]
fn the_rate_limit_holds_for_all_streams_and_jobs_together() {
    let pair = pair();
    let noise: Vec<u8> = std::iter::repeat_with(|| fastrand::u8(..)).take(600_000).collect();
    pair.east.create_file("//home/noise", &noise);
    for (output, executor) in [("//home/local", String::new()), ("//home/by_jobs", executor(3, ""))] {
        let run = copy(&pair, "//home/noise", output, &format!("max_bytes_per_second=400000; {executor}"));
        let report = run.arg("--set").arg("range_size=50000").succeeds().report;
        // Only a lower bound, which a slow machine cannot break.
        assert!(report["seconds"].as_f64().unwrap() > 1.4, "{report}");
        assert_eq!(pair.west.read_file(output), noise);
    }
}

#[test]
fn the_rate_limit_holds_for_a_file_that_is_read_at_offsets() {
    let scratch = Scratch::new();
    let noise = |_| format!("{{v=\"{:x}\"}};", fastrand::u128(..));
    scratch.write("in.yson", (0..2000).map(noise).collect::<String>());
    scratch.ytferry(&["convert", "in.yson", "in.parquet"]).succeeds();
    let rate = scratch.path("in.parquet").metadata().unwrap().len() / 3;
    let load = format!(
        "type=static_load; proxy=\"local://c\"; source={{type=files; url=\"in.parquet\"}}; max_bytes_per_second={rate}; \
         output_table_path=\"//home/t\"; transforms=[{{plugin=filter; options={{expression=\"v != v\"}}}}]"
    );
    let report = scratch.spec(&load).succeeds().report;
    assert!(report["rows"] == 0 && report["stage_seconds"]["transfer"].as_f64().unwrap() > 2.5, "{report}");
}

#[test]
fn max_streams_is_shared_among_the_jobs() {
    for (max_streams, job_count, started) in [(4, 2, 2), (2, 8, 2)] {
        let pair = pair();
        let gate = Gate::new(&pair.east.url(), "/read_table", 0);
        let keys = format!("source_proxy={:?}; proxy_discovery=%false; max_streams={max_streams}", gate.url);
        let _running = copy(&pair, "//home/t", "//home/t", &format!("{keys}; {}", executor(job_count, ""))).start();
        wait_until("every stream is held", || gate.held() >= max_streams);
        std::thread::sleep(std::time::Duration::from_millis(300));
        assert_eq!((gate.held(), jobs(&pair.west, "running").len()), (max_streams, started));
    }
}
