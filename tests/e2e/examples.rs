//! Every spec in specs/. Those of one directory run in the order of their names.

use std::path::Path;

use crate::support::{Scratch, rows};

const SPECS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../specs");

fn names(directory: &Path) -> Vec<String> {
    let entries = std::fs::read_dir(directory).unwrap();
    let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.retain(|name| name != "clusters");
    names.sort();
    names
}

fn copy(from: &Path, scratch: &Scratch, to: &str) {
    if from.is_file() {
        scratch.write(to, std::fs::read(from).unwrap());
    } else {
        names(from).iter().for_each(|name| copy(&from.join(name), scratch, &format!("{to}/{name}")));
    }
}

/// Runs a copy of the directory twice, and gives the second run's reports.
fn run_twice(directory: &str) -> (Scratch, serde_json::Value) {
    let (scratch, original) = (Scratch::new(), Path::new(SPECS).join(directory));
    copy(&original, &scratch, directory);
    let specs = names(&original).into_iter().filter(|name| name.ends_with(".yson"));
    let specs: Vec<_> = specs.map(|name| format!("{directory}/{name}")).collect();
    let run = || specs.iter().fold(scratch.ytferry(&["run", "--report", "report.json"]), |run, spec| run.arg(spec));
    run().succeeds();
    let reports = run().succeeds().report;
    (scratch, reports)
}

fn read(scratch: &Scratch, cluster: &str, path: &str) -> Vec<ytferry_model::yson::Node> {
    let read =
        scratch.ytferry(&["read", path, "--proxy", &format!("local://{cluster}"), "--format", "<format=text>yson"]);
    rows(str::from_utf8(&read.succeeds().stdout).unwrap())
}

#[test]
fn the_quick_start_takes_every_route_and_runs_twice() {
    let (scratch, reports) = run_twice("quickstart");
    let routes: Vec<_> = reports.as_array().unwrap().iter().map(|report| report["route"].as_str().unwrap()).collect();
    assert_eq!(routes, ["transcode", "native", "relay", "transcode", "transcode", "relay", "relay"]);

    let sample = rows(&std::fs::read_to_string(scratch.path("quickstart/data/events.yson")).unwrap());
    let west = |path| read(&scratch, "quickstart/clusters/west", path);
    assert_eq!(west("//home/events_restored"), sample);
    assert_eq!((west("//home/events_native"), west("//home/events_relay")), (sample.clone(), sample));
    assert_eq!(west("//home/events_masked")[0].get("email").unwrap().as_str().unwrap().len(), 64);
    assert_eq!(west("//home/products{id,price}"), rows("{id=1;price=19.99};{id=2;price=6.0};{id=3;price=120.0}"));
}

#[test]
fn the_load_examples_give_what_they_promise() {
    let (scratch, _) = run_twice("loads");
    let main = |path| read(&scratch, "loads/clusters/main", path);
    assert_eq!(main("//home/static/by_region{id}"), rows("{id=1};{id=3};{id=2};{id=4}"));
    assert_eq!(main("//home/copies/orders{id}"), rows("{id=1};{id=2};{id=3};{id=4};{id=5}"));
    assert_eq!(main("//home/monthly/orders/2025-02{id}"), rows("{id=3};{id=4}"));
    assert_eq!(main("//home/dynamic/by_region/south{id}"), rows("{id=2};{id=4}"));
    let upserted = "{id=4;region=south;note=discounted};{id=5;region=#;note=BigStringValueStub}";
    assert_eq!(main("//home/shop/orders{id,region,note}")[3..], rows(upserted));
}

#[test]
fn no_directory_of_examples_lacks_a_test() {
    assert_eq!(names(Path::new(SPECS)), ["loads", "quickstart"]);
}
