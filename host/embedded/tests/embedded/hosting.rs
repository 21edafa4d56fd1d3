//! Directories, `local://`, and what survives.

use std::io::{BufRead, BufReader, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;
use ytferry_embedded::{OpenError, Options, Server, Tokens, connect};

use crate::harness::*;

const CHILD_DIRECTORY: &str = "YTFERRY_TEST_CHILD_CLUSTER";

fn start(directory: &Path) -> Result<Server, OpenError> {
    Server::start(directory, any_port(), Options::default())
}

/// Runs this binary's kill test as a process that holds `directory` privately until it is killed.
fn hold_in_a_child(directory: &Path) -> (Child, Client) {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--nocapture", "what_was_acknowledged_survives_a_kill"]).env(CHILD_DIRECTORY, directory);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let line =
        BufReader::new(child.stdout.as_mut().unwrap()).lines().map(Result::unwrap).find(|it| it.contains("http://"));
    let line = line.unwrap();
    let (url, token) = line[line.find("http://").unwrap()..].split_once(' ').unwrap();
    (child, Client::new(url, token))
}

#[test]
fn what_was_acknowledged_survives_a_kill() {
    if let Some(directory) = std::env::var_os(CHILD_DIRECTORY) {
        let endpoint = connect(directory.as_ref()).unwrap();
        println!("{} {}", endpoint.url, endpoint.token);
        return drop(std::io::stdin().read(&mut [0]));
    }
    let directory = TempDir::new().unwrap();
    let (mut child, client) = hold_in_a_child(directory.path());
    client
        .create("document", "//home/d", "value=<a=1>#;note=1u;acl=[{action=deny;subjects=[users];permissions=[read]}]")
        .ok();
    client.post("link", "target_path=\"//home/d\";link_path=\"//home/l\"").ok();
    client.table("//home/removed", "", "{a=1}");
    client.remove("//home/removed").ok();
    let open = client.begin();
    open.table("//home/uncommitted", "", "{a=1}");
    std::thread::scope(|scope| {
        for n in 0..16 {
            let client = &client;
            scope.spawn(move || client.table(&format!("//home/t/{n}"), NUMBERED, &format!("{{k={n};v=x}}")));
        }
    });
    let described = |client: &Client| {
        let wanted = "id;type;schema;acl;owner;note;value;revision;creation_time;chunk_ids;data_weight;target_path";
        client.query("get", &format!("path=\"//home\";attributes=[{wanted}]")).field("value")
    };
    let before = described(&client);
    child.kill().unwrap();
    child.wait().unwrap();

    let server = start(directory.path()).unwrap();
    let client = Client::new(&server.url(), "any");
    assert_eq!(described(&client), before);
    assert_eq!(client.read("//home/t/7[7]"), rows("{k=7;v=x}"));
    assert!(!client.exists(&format!("#{}", open.transaction_id())));
    assert_eq!(directory.path().join("chunks").read_dir().unwrap().count(), 16);
}

#[test]
fn a_directory_that_another_run_holds_is_waited_for_and_then_reported() {
    let directory = TempDir::new().unwrap();
    let (mut child, _) = hold_in_a_child(directory.path());
    assert!(matches!(connect(directory.path()), Err(OpenError::Busy(_))));
    child.kill().unwrap();
    connect(directory.path()).unwrap();
    child.wait().unwrap();
}

#[test]
fn a_private_listener_needs_its_token_and_is_shared_within_the_process() {
    let directory = TempDir::new().unwrap();
    let endpoint = connect(&directory.path().join("new/cluster")).unwrap();
    assert_eq!(connect(&directory.path().join("new/../new/cluster")).unwrap().url, endpoint.url);
    assert!(Client::new(&endpoint.url, &endpoint.token).exists("//sys/clusters"));
    assert_eq!(Client::new(&endpoint.url, "guess").query("get", "path=\"//home\"").status, 401);
    assert!(!format!("{endpoint:?}").contains(&endpoint.token));
}

#[test]
fn a_served_directory_is_reached_through_an_owner_only_file() {
    let cluster = crate::access::cluster();
    let endpoint = connect(&cluster.directory).unwrap();
    assert_eq!(endpoint.url, cluster.server.url());
    assert_eq!(cluster.with_token(&endpoint.token).query("get_current_user", "").field("user"), y("root"));
    assert_eq!(cluster.directory.join("endpoint").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert!(matches!(start(&cluster.directory), Err(OpenError::AlreadyServed { .. })));
}

#[test]
fn a_clean_shutdown_releases_the_directory_and_the_port() {
    let directory = TempDir::new().unwrap();
    let server = start(directory.path()).unwrap();
    let (address, client) = (server.address(), Client::new(&server.url(), "any"));
    client.table("//home/t", "", "{a=1}");
    let _unfinished = client.open_command("PUT", "write_table", "path=\"//home/t\"", &[], 100);
    drop(server);
    assert!(!directory.path().join("endpoint").exists());
    let _server = Server::start(directory.path(), address, Options::default()).unwrap();
    assert_eq!(client.read("//home/t"), rows("{a=1}"));
}

#[test]
fn foreign_directories_other_formats_and_open_public_ports_are_refused() {
    let directory = TempDir::new().unwrap();
    let public = Server::start(directory.path(), "0.0.0.0:0".parse().unwrap(), Options::default());
    assert!(matches!(public, Err(OpenError::NeedsToken(_))));
    std::fs::write(directory.path().join("notes.txt"), "mine").unwrap();
    assert!(matches!(connect(directory.path()), Err(OpenError::NotACluster(_))));
    assert_eq!(directory.path().read_dir().unwrap().count(), 1);
    std::fs::write(directory.path().join("ytferry-cluster"), "ytferry embedded cluster, format 2\n").unwrap();
    assert!(matches!(start(directory.path()), Err(OpenError::UnknownFormat { .. })));
}

#[test]
fn a_token_file_reads_the_same_however_it_was_saved() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let read = |text: &str| std::fs::write(&file, text).map(|()| Tokens::read(file.path())).unwrap();
    let tokens = read("\u{feff}secret \r\n\r\n# the intern\r\na alice").unwrap();
    let cluster = Cluster::with(Options { tokens, ..Options::default() });
    assert_eq!(cluster.query("get_current_user", "").field("user"), y("root"));
    assert_eq!(cluster.with_token("a").query("get_current_user", "").field("user"), y("alice"));
    for (text, reason) in [("\n", "no token"), ("a\na b", "line 2 repeats"), ("a b c", "line 1 is neither")] {
        assert!(read(text).unwrap_err().to_string().contains(reason));
    }
}
