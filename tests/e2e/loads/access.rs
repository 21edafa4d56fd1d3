use ytferry_embedded::{Options, Tokens};
use ytferry_model::ypath::Path;

use super::{KEYED, MODES, World};
use crate::support::{Cluster, Gate, Scratch, node};

const ALL: &str = "read; write; remove; mount; administer";

fn guarded() -> World {
    let tokens =
        ["root", "alice", "bob"].into_iter().fold(Tokens::default(), |tokens, user| tokens.with(user.to_owned(), user));
    World { cluster: Cluster::with(Options { tokens, ..Options::default() }, Some("root")), scratch: Scratch::new() }
}

fn acl(subject: &str, permissions: &str) -> String {
    format!("[{{action=allow; subjects=[{subject}]; permissions=[{permissions}]}}]")
}

#[test]
fn a_dry_run_names_each_missing_permission() {
    let world = guarded();
    let plan =
        || world.load_csv("dynamic", "id,v\n1,a\n", "key_columns=[id]").arg("--dry-run").env("YT_TOKEN", "alice");
    world.cluster.set("//home/@acl", &acl("alice", "read"));
    world.cluster.set("//home/@inherit_acl", "%false");
    world.cluster.set("//sys/tablet_cell_bundles/default/@acl", "[]");
    let refused = plan().fails(1, "write on //home").said("remove on //home").said("mount on //home");
    refused.said("use on //sys/tablet_cell_bundles/default").said("id: optional<int64> (key)");

    world.cluster.set("//home/@acl", &acl("alice", ALL));
    world.cluster.set("//sys/tablet_cell_bundles/default/@acl", &acl("alice", "use"));
    plan().succeeds();
    assert!(world.cluster.list("//home").is_empty());
}

#[test]
fn neither_the_workspace_nor_the_new_table_is_more_readable_than_the_old_one() {
    let world = guarded();
    world.cluster.set("//home/@acl", &acl("users", ALL));
    let bob_reads =
        |path: &str| world.cluster.wait(world.cluster.client.check_permission("bob", &Path::new(path), "read"));
    for (mode, command) in MODES.into_iter().zip(["/insert_rows", "/write_table"]) {
        world.dynamic_table(&format!("schema={KEYED}; note=kept; inherit_acl=%false; acl={}", acl("alice", ALL)), "");
        let (before, gate) = (world.cluster.get("//home/t/@acl"), Gate::new(&world.cluster.url(), command, 0));
        let load =
            world.load_csv("dynamic", "id,v\n1,a\n", &format!("{mode}; cleanup_policy=drop; proxy_discovery=%false"));
        let running = load.arg(&format!("--set=proxy={}", gate.url)).env("YT_TOKEN", "alice").start();
        gate.wait_until_holding();
        assert_eq!(
            world.cluster.list("//home").iter().map(|name| bob_reads(&format!("//home/{name}"))).collect::<Vec<_>>(),
            [false; 2]
        );
        gate.open();
        gate.cut_held();
        running.wait().exited(0);
        assert_eq!((world.cluster.get("//home/t/@acl"), world.cluster.get("//home/t/@note")), (before, node("kept")));
        assert!(!bob_reads("//home/t"));
    }
}
