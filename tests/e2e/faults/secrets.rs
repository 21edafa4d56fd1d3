//! Marker secrets, passed every way that one can be, reach only the server that they are for.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use ytferry_model::ByteSlice;

use super::message::Message;
use super::proxy::{Fault, Proxy, Saboteur, Service};
use crate::remote_copy::Pair;
use crate::support::{Invocation, S3};

/// Every secret holds it. It is long enough to be a password for encryption.
const MARKER: &str = "marker-0f-a-secret-0123456789abcdef";

/// Keeps every request, and so everything that was stored.
#[derive(Default)]
struct Wiretap {
    requests: Mutex<Vec<(String, Vec<u8>)>>,
    lists: Option<&'static str>,
    answers_reads_with: Mutex<Option<Fault>>,
}

impl Saboteur for Wiretap {
    fn before(&self, _: Service, request: &Message) -> Option<Fault> {
        self.requests.lock().unwrap().push((request.head.clone(), request.body.clone()));
        self.answers_reads_with.lock().unwrap().filter(|_| request.first_line().contains("/read_table"))
    }

    fn after(&self, _: Service, _: &Message, _: &Message) {}

    fn hosts(&self, _own: SocketAddr) -> Vec<String> {
        self.lists.into_iter().map(str::to_owned).collect()
    }
}

impl Wiretap {
    /// The header lines that held a secret. One in a request's first line or body fails the test.
    fn secrets_seen(&self) -> Vec<String> {
        let requests = std::mem::take(&mut *self.requests.lock().unwrap());
        assert!(!requests.iter().any(|(_, body)| reveals(body)));
        let lines = requests.iter().flat_map(|(head, _)| head.lines());
        let mut seen: Vec<_> = lines.filter(|line| reveals(line.as_bytes())).map(str::to_owned).collect();
        seen.sort();
        seen.dedup();
        seen
    }
}

fn reveals(bytes: &[u8]) -> bool {
    bytes.contains_str(MARKER) || bytes.contains_str(hex::encode(MARKER))
}

#[track_caller]
fn assert_discreet(run: Invocation, code: i32) {
    let outcome = run.arg("-vv").run().exited(code);
    assert!(
        ![&outcome.stdout, outcome.stderr.as_bytes(), outcome.report.to_string().as_bytes()].into_iter().any(reveals),
        "{}",
        outcome.stderr
    );
}

fn secret(name: &str) -> String {
    format!("{MARKER}-{name}")
}

fn token_header(name: &str) -> Vec<String> {
    vec![format!("authorization: OAuth {}", secret(name))]
}

#[test]
fn tokens_and_plugin_secrets_show_nowhere() {
    let (pair, east_tap, west_tap) = (Pair::new(), Arc::<Wiretap>::default(), Arc::<Wiretap>::default());
    let east = Proxy::new(Service::Cluster, &pair.east.url(), east_tap.clone());
    let west = Proxy::new(Service::Cluster, &pair.west.url(), west_tap.clone());
    for file in ["token", "source-token", "key", "token-path", ".yt/token"] {
        pair.scratch.write(file, secret(file));
    }
    pair.scratch.write("config", format!("{{token={:?}}}", secret("config")));
    let copy = |keys: &str, key: &str| {
        let mask = format!("transforms=[{{plugin=mask; options={{columns=[email]}}; secrets={{key={key}}}}}]");
        let paths = "input_paths=[\"//home/t\"]; output_path=\"//home/t\"; range_size=4000; retry_for=\"300ms\"";
        let proxies = format!("proxy={:?}; source_proxy={:?}", west.url(), east.url());
        pair.scratch.spec(&format!("type=remote_copy; {proxies}; {paths}; {mask}; {keys}")).env("KEY", &secret("KEY"))
    };

    for (fault, code) in [(None, 0), (Some(Fault::Status(401)), 1), (Some(Fault::CutReply(500)), 1)] {
        *east_tap.answers_reads_with.lock().unwrap() = fault;
        let from_variables =
            copy("", "{env=KEY}").env("YT_TOKEN", &secret("own")).env("YT_SOURCE_TOKEN", &secret("source"));
        assert_discreet(from_variables, code);
        assert_eq!((east_tap.secrets_seen(), west_tap.secrets_seen()), (token_header("source"), token_header("own")));
        assert_discreet(copy("token_file=token; source_token_file=\"source-token\"", "{file=key}"), code);
        assert_eq!(
            (east_tap.secrets_seen(), west_tap.secrets_seen()),
            (token_header("source-token"), token_header("token"))
        );
    }

    *east_tap.answers_reads_with.lock().unwrap() = None;
    for (variable, file) in [("YT_TOKEN_PATH", "token-path"), ("YT_CONFIG_PATH", "config"), ("UNUSED", ".yt/token")] {
        assert_discreet(copy("", "{env=KEY}").env(variable, file), 0);
        assert_eq!((east_tap.secrets_seen(), west_tap.secrets_seen()), (vec![], token_header(file)));
    }
}

#[test]
fn store_credentials_and_passwords_show_nowhere() {
    let (pair, store, cluster_tap, store_tap) =
        (Pair::new(), S3::new(), Arc::<Wiretap>::default(), Arc::<Wiretap>::default());
    let east = Proxy::new(Service::Cluster, &pair.east.url(), cluster_tap.clone());
    let to_store = Proxy::new(Service::Store, &store.url(), store_tap.clone());
    pair.scratch.write("password", secret("password"));
    let run = |keys: &str, password: &str| {
        let servers = format!("proxy={:?}; s3={{endpoint={:?}}}", east.url(), to_store.url());
        let run = pair.scratch.spec(&format!("{keys}; {servers}; encryption={{password={password}}}"));
        run.env("YT_TOKEN", &secret("own")).env("AWS_SESSION_TOKEN", &secret("session"))
    };
    let export = "type=s3_export; input_paths=[\"//home/t\"]; output_url=\"s3://bucket/p\"";
    let restore = "type=s3_restore; input_url=\"s3://bucket/p/home/t\"; output_path=\"//home/back\"";

    assert_discreet(run(export, "{file=password}").env("AWS_SECRET_ACCESS_KEY", &secret("wrong")), 1);
    assert_discreet(run(export, "{file=password}"), 0);
    assert_discreet(run(restore, "{env=PASSWORD}").env("PASSWORD", &secret("wrong")), 1);
    assert_discreet(run(restore, "{env=PASSWORD}").env("PASSWORD", &secret("password")), 0);
    assert_eq!(cluster_tap.secrets_seen(), token_header("own"));
    assert_eq!(store_tap.secrets_seen(), [format!("x-amz-security-token: {}", secret("session"))]);
}

#[test]
fn a_secret_in_the_wrong_place_is_not_repeated() {
    let (scratch, marker) = (crate::support::Scratch::new(), MARKER);
    let copy = "type=remote_copy; cluster_name=east; input_paths=[\"//t\"]; output_path=\"//t\"";
    let export = "type=s3_export; proxy=\"local://c\"; input_paths=[\"//t\"]";
    for keys in [
        format!("{copy}; proxy=\"http://user:{marker}@127.0.0.1:1\""),
        format!("{copy}; token={marker:?}"),
        format!("{copy}; transforms=[{{plugin=mask; secrets={{key={marker:?}}}}}]"),
        format!("{copy}; transforms=[{{plugin=mask; secrets={{key={{value={marker:?}}}}}}}]"),
        format!("{export}; output_url=\"s3://key:{marker}@bucket/p\""),
        format!("{export}; output_url=\"s3://bucket/p\"; encryption={{password={marker:?}}}"),
        format!("{export}; output_url=\"s3://bucket/p\"; s3={{secret_key={marker:?}}}"),
    ] {
        assert_discreet(scratch.spec(&keys), 2);
    }
    assert_discreet(scratch.spec(copy).env("YT_PROXY", "127.0.0.1:1").env("YT_TOKEN", &format!("OAuth {marker}")), 2);
}

/// The wiretap is the run's HTTP proxy, so it would get a request for any host.
#[test]
fn neither_a_redirect_nor_the_list_of_hosts_leads_a_token_astray() {
    let (pair, tap) = (Pair::new(), Arc::new(Wiretap { lists: Some("n1.stranger.test"), ..Wiretap::default() }));
    let proxy = Proxy::new(Service::Cluster, &pair.east.url(), tap.clone());
    let read = || {
        let read = pair.scratch.ytferry(&["read", "//home/t", "--proxy", "http://yt.corp.test"]);
        read.env("HTTP_PROXY", &proxy.url()).env("YT_TOKEN", MARKER)
    };
    let stranger_was_asked = || tap.requests.lock().unwrap().iter().any(|(head, _)| head.contains("stranger.test"));

    read().succeeds().said("in another domain");
    *tap.answers_reads_with.lock().unwrap() = Some(Fault::Redirect("http://n2.stranger.test/api/v4/read_table"));
    read().fails(1, "n2.stranger.test");
    assert!(!stranger_was_asked());

    *tap.answers_reads_with.lock().unwrap() = None;
    read().env("YTFERRY_PROXY_DOMAINS", "stranger.test").succeeds();
    assert!(stranger_was_asked());
}
