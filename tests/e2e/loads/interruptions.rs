//! A load is killed just before one of its commands, and run again.

use super::{KEYED, MODES, TABLE, World, last_of_each, numbered_csv};
use crate::support::{Gate, Invocation, Outcome, rows};

const SLOWLY: &str =
    "range_size=1000; max_streams=1; transaction_timeout=\"2s\"; proxy_discovery=%false; key_columns=[id]";
const OLD: &str = "{id=0;v=old};{id=1000;v=old}";

/// The command, and how many of its kind go through first.
type Step = (&'static str, usize);

/// Gives the rerun's outcome. `meanwhile` looks at what the kill has left.
fn kill_and_rerun(
    world: &World,
    load: impl Fn() -> Invocation,
    (command, passed): Step,
    meanwhile: impl Fn(),
) -> Outcome {
    let gate = Gate::new(&world.cluster.url(), command, passed);
    let through_gate = || load().arg(&format!("--set=proxy={}", gate.url));
    let running = through_gate().start();
    gate.wait_until_holding();
    running.signal("KILL");
    gate.open();
    meanwhile();
    through_gate().succeeds()
}

fn replace_at_each_step(mode: &str, before_the_swap: &[Step], after_it: &[Step]) {
    std::thread::scope(|scope| {
        for step in before_the_swap.iter().chain(after_it) {
            scope.spawn(move || {
                let world = World::new();
                world.scratch.write("in.csv", numbered_csv(900, 300));
                world.dynamic_table(&format!("schema={KEYED}"), OLD);
                let load = || world.load("dynamic", "in.csv", &format!("{mode}; cleanup_policy=drop; {SLOWLY}"));
                let meanwhile = || match after_it.contains(step) {
                    true => assert_eq!(world.cluster.read_table(TABLE), last_of_each(900, 300), "{step:?}"),
                    false => assert_eq!(world.served(), rows(OLD), "{step:?}"),
                };
                let report = kill_and_rerun(&world, load, *step, meanwhile).report;
                assert_eq!(
                    (world.served(), world.cluster.list("//home")),
                    (last_of_each(900, 300), vec!["t".into()]),
                    "{step:?}"
                );
                assert!(report["rows"].as_u64().unwrap() < 900, "{step:?} was not resumed");
                assert!(!world.cluster.exists("//home/t/@ytferry_load"));
            });
        }
    });
}

#[test]
fn a_direct_load_is_finished_from_any_step() {
    let before = [("/insert_rows", 2), ("/unmount_table", 0), ("/move", 0)];
    replace_at_each_step(MODES[0], &before, &[("/mount_table", 1), ("/remove", 0), ("/remove", 1)]);
}

#[test]
fn a_load_via_static_is_finished_from_any_step() {
    let before = [
        ("/write_table", 2),
        ("/start_operation", 0),
        ("/read_table", 1),
        ("/alter_table", 0),
        ("/mount_table", 0),
        ("/unmount_table", 0),
        ("/move", 0),
    ];
    replace_at_each_step(MODES[1], &before, &[("/mount_table", 1)]);
}

#[test]
fn a_resumed_load_needs_no_policy() {
    let world = World::new();
    world.scratch.write("in.csv", numbered_csv(900, 300));
    world.dynamic_table(&format!("schema={KEYED}"), "");
    let load = || world.load("dynamic", "in.csv", SLOWLY);
    let rerun = kill_and_rerun(&world, load, ("/insert_rows", 2), || assert!(!world.served().is_empty()));
    assert!(rerun.report["resumed_ranges"].as_u64().unwrap() > 0);
    assert_eq!(world.served(), last_of_each(900, 300));
    load().fails(2, "already holds rows");
}

#[test]
fn a_migration_that_was_cut_short_is_finished() {
    for step in [("/alter_table", 0), ("/mount_table", 0)] {
        let world = World::new();
        world.dynamic_table(&format!("schema={KEYED}"), "{id=0;v=old}");
        world.scratch.write("in.csv", "id,w\n1,2\n");
        kill_and_rerun(
            &world,
            || world.load("dynamic", "in.csv", &format!("cleanup_policy=disabled; {SLOWLY}")),
            step,
            || (),
        );
        assert_eq!(world.served(), rows("{id=0;v=old;w=#};{id=1;v=#;w=2}"));
    }
}

#[test]
fn a_sorted_static_table_shows_the_old_rows_until_the_commit() {
    for step in [("/start_operation", 0), ("/read_table", 1)] {
        let world = World::new();
        world.scratch.write("in.csv", numbered_csv(900, 300));
        world.cluster.create_table(TABLE, &format!("schema=<unique_keys=%true>{KEYED}"), OLD);
        let load = || world.load("static", "in.csv", &format!("cleanup_policy=disabled; {SLOWLY}"));
        kill_and_rerun(&world, load, step, || assert_eq!(world.cluster.read_table(TABLE), rows(OLD)));
        assert_eq!(world.cluster.read_table(TABLE), [last_of_each(900, 300), rows("{id=1000;v=old}")].concat());
    }
}
