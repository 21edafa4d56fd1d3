//! Incremental loads of files, which must never append a row twice.

use std::os::unix::fs::PermissionsExt;

use super::{TABLE, World};
use crate::support::{Invocation, rows};

fn increment(world: &World, keys: &str) -> Invocation {
    let source = "source={type=files; url=[\"a/*.csv\"; \"b/*.csv\"]}";
    world.spec(
        "static",
        &format!("{source}; output_table_path={TABLE:?}; transfer_type=incremental; transfer_id=t; {keys}"),
    )
}

#[test]
fn a_file_is_loaded_once_whatever_its_name_and_mode() {
    let world = World::new();
    let first = world.scratch.write("a/d.csv", "id\n1\n");
    world.scratch.write("b/d.csv", "id\n2\n");
    increment(&world, "").succeeds();
    std::fs::set_permissions(first, std::fs::Permissions::from_mode(0o600)).unwrap();
    world.scratch.write("b/e.csv", "id\n3\n");
    increment(&world, "").succeeds();
    increment(&world, "").succeeds();
    assert_eq!(world.cluster.read_table(TABLE), rows("{id=1};{id=2};{id=3}"));
}

#[test]
fn a_table_that_holds_other_rows_needs_a_policy() {
    let world = World::new();
    world.load_csv("static", "id\n1\n", "").succeeds();
    world.scratch.write("a/d.csv", "id\n2\n");
    world.scratch.write("b/d.csv", "id\n3\n");
    assert_ne!(increment(&world, "").run().said("cleanup_policy").code, Some(0));
    increment(&world, "cleanup_policy=disabled").succeeds();
    assert_eq!(world.cluster.read_table(TABLE), rows("{id=1};{id=2};{id=3}"));
}
