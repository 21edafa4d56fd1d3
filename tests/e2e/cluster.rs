//! `ytferry cluster serve`.

use std::io::{BufRead, BufReader};

use crate::support::{Running, Scratch};

fn serve(scratch: &Scratch) -> (Running, String) {
    let mut server = scratch.ytferry(&["cluster", "serve", "stored", "--listen", "127.0.0.1:0"]).start();
    let url = BufReader::new(server.child().stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
    (server, url)
}

#[test]
fn what_was_acknowledged_survives_a_kill() {
    let (scratch, source) = (Scratch::new(), crate::support::Cluster::new());
    source.create_table("//home/t", "", "{a=1}");
    let (server, url) = serve(&scratch);
    scratch
        .ytferry(&[
            "remote-copy",
            "--src",
            "//home/t",
            "--dst",
            "//home/t",
            "--cluster",
            &source.url(),
            "--proxy",
            &url,
        ])
        .succeeds();
    server.signal("KILL");
    let (server, url) = serve(&scratch);
    for proxy in [url.as_str(), "local://stored"] {
        assert_eq!(
            crate::support::rows(
                std::str::from_utf8(&scratch.ytferry(&["read", "//home/t", "--proxy", proxy]).succeeds().stdout)
                    .unwrap()
            ),
            source.read_table("//home/t")
        );
    }
    server.signal("INT").exited(0);
}

#[test]
fn only_loopback_is_served_without_a_token() {
    Scratch::new().ytferry(&["cluster", "serve", "stored", "--listen", "0.0.0.0:0"]).fails(2, "add --token-file");
}
