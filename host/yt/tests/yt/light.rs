use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::join_all;
use rustls::pki_types::PrivateKeyDer;
use ytferry_engine::{Fault, cleanup};
use ytferry_model::map;
use ytferry_model::ypath::Path;
use ytferry_model::yson::Node;
use ytferry_yt::{Client, Options, Placement, code};

use crate::script::{Request, Server, Setup, TOKEN, ok, refusal, reply};

fn path() -> Path {
    Path::new("//tmp/t")
}

fn parts(batch: &Request) -> Vec<Node> {
    batch.parameter("requests").into_list().unwrap()
}

fn path_of(part: &Node) -> &str {
    part.get("parameters").unwrap().get("path").unwrap().as_str().unwrap()
}

fn results(results: impl Iterator<Item = String>) -> Vec<u8> {
    ok(format!("{{results=[{}]}}", results.collect::<Vec<_>>().join(";")))
}

#[tokio::test]
async fn a_mutation_whose_reply_is_lost_is_replayed_under_its_id() {
    let server = Server::new(|_, number| match number {
        0 => Vec::new(),
        1 => refusal(400, 904, "Queue is full"),
        _ => ok(r#"{node_id="1-2-3-4"}"#),
    });
    assert_eq!(server.client().create("table", &path(), map! {}, Placement::NEW).await.unwrap(), "1-2-3-4");
    let seen = server.seen();
    assert!(seen[0].parameter("mutation_id").as_str().is_some());
    assert!(seen.iter().all(|request| request.parameter("mutation_id") == seen[0].parameter("mutation_id")));
    assert_eq!(
        seen.iter().map(|request| request.parameter("retry").as_bool().unwrap()).collect::<Vec<_>>(),
        [false, true, true]
    );
    assert_eq!(seen[0].header("authorization"), format!("OAuth {TOKEN}"));
}

#[tokio::test]
async fn concurrent_commands_share_a_batch_and_each_gets_its_own_answer() {
    let server = Server::new(|request, _| match request.name.as_str() {
        "execute_batch" => results(parts(request).iter().map(|part| match path_of(part) {
            "//7" => "{error={code=500;message=Missing}}".to_owned(),
            path => format!("{{output={{value={path:?}}}}}"),
        })),
        _ => ok(format!("{{value={}}}", request.parameter("path"))),
    });
    let client = server.client();
    client.get(&path()).await.unwrap();
    let paths: Vec<_> = (0..64).map(|index| Path::root().child(index.to_string())).collect();
    let inside = client.inside_transaction("a-b-c-d");
    for (path, answer) in paths.iter().zip(join_all(paths.iter().map(|path| inside.get_optional(path))).await) {
        assert_eq!(answer.unwrap(), (path.as_str() != "//7").then(|| path.into()));
    }
    let seen = server.seen();
    assert_eq!(seen.iter().map(|request| request.name.as_str()).collect::<Vec<_>>(), ["get", "execute_batch"]);
    assert!(
        parts(&seen[1])
            .iter()
            .all(|part| part.get("parameters").unwrap().get("transaction_id") == Some(&"a-b-c-d".into()))
    );
}

#[tokio::test]
async fn a_repeated_batch_keeps_its_id_and_places_but_not_the_parts_that_are_settled() {
    let server = Server::new(|request, number| match number {
        0 => ok("{value=%true}"),
        1 => ok("{results=[{error={code=501;message=Exists}};{error={code=105;message=Down}};{output={}}]}"),
        _ => results(parts(request).iter().map(|_| "{output={}}".to_owned())),
    });
    let (client, paths) = (server.client(), ["//a", "//b", "//c"].map(Path::new));
    client.exists(&path()).await.unwrap();
    let answers = join_all(paths.iter().map(|path| client.remove(path))).await;
    assert!(answers[0].as_ref().unwrap_err().has_code(code::ALREADY_EXISTS));
    assert!(answers[1].is_ok() && answers[2].is_ok());
    let seen = server.seen();
    assert_eq!(seen[2].parameter("mutation_id"), seen[1].parameter("mutation_id"));
    assert_eq!(seen[2].parameter("retry"), true.into());
    assert_eq!(parts(&seen[2]).iter().map(path_of).collect::<Vec<_>>(), ["/", "//b", "/"]);
}

#[tokio::test]
async fn errors_are_classified_by_the_codes_deep_in_the_tree() {
    for (code, fault, requests) in
        [(901, Fault::Final, 1), (11000, Fault::Restart, 1), (717, Fault::Final, 1), (712, Fault::Exhausted, 3)]
    {
        let server = Server::new(move |_, _| refusal(400, code, r"caf\u00c3\u00a9"));
        let mut options = server.options();
        options.retry.patience = Duration::ZERO;
        let error = Client::new(options).unwrap().get(&path()).await.unwrap_err();
        assert_eq!((error.fault, server.seen().len()), (fault, requests), "{code}");
        assert!(error.message.starts_with(&format!("get //tmp/t on {}: Outer: café", server.url)), "{error}");
    }
}

#[tokio::test]
async fn a_listing_that_is_cut_short_is_an_error() {
    let server = Server::new(|_, _| ok("{value=<incomplete=%true>[a]}"));
    assert!(server.client().list(&path(), &[]).await.unwrap_err().message.contains("cut the listing short"));
}

#[tokio::test]
async fn long_parameters_are_split_over_headers() {
    let server = Server::new(|_, _| ok("{value=1}"));
    let long = Path::root().child("é".repeat(5000));
    server.client().get(&long).await.unwrap();
    assert_eq!(server.seen()[0].parameter("path"), Node::from(&long));
    assert!(server.seen()[0].headers.values().all(|value| value.len() < 8000));
}

#[tokio::test]
async fn a_refused_token_is_explained_and_never_shown() {
    let server = Server::new(|_, _| refusal(401, 111, &format!("Bad token {TOKEN}")));
    let error = server.client().get(&path()).await.unwrap_err();
    assert!(error.message.contains("the token was refused") && error.hint.is_some(), "{error}");
    assert!(!format!("{error:?} {:?} {:?}", server.options(), server.client()).contains(TOKEN));
    let anonymous = Client::new(Options { token: None, ..server.options() }).unwrap();
    assert!(anonymous.get(&path()).await.unwrap_err().hint.unwrap().contains("YT_TOKEN"));
}

#[tokio::test]
async fn a_dead_proxy_fails_at_once() {
    // Bound, so that nothing else takes the port, but not listening.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let client = Client::new(Options::new(socket.local_addr().unwrap().to_string().parse().unwrap())).unwrap();
    let error = client.get(&path()).await.unwrap_err();
    assert!(error.message.contains("cannot reach") && error.message.contains("refused"), "{error}");
    assert_eq!((error.fault, client.options().retry.retries()), (Fault::Final, 0));
}

#[tokio::test]
async fn a_web_page_is_not_taken_for_a_proxy() {
    let server = Server::new(|_, number| reply([200, 404][number], &[], "<html><body>Hello</body></html>"));
    for _ in 0..2 {
        assert!(server.client().get(&path()).await.unwrap_err().hint.unwrap().contains("HTTP proxy"));
    }
}

#[tokio::test]
async fn a_private_authority_is_trusted_only_when_it_is_named() {
    let mut authority = rcgen::CertificateParams::default();
    authority.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    authority.distinguished_name.push(rcgen::DnType::CommonName, "Private authority");
    let authority = rcgen::CertifiedIssuer::self_signed(authority, rcgen::KeyPair::generate().unwrap()).unwrap();
    let key = rcgen::KeyPair::generate().unwrap();
    let certificate = rcgen::CertificateParams::new(["127.0.0.1".into()]).unwrap().signed_by(&key, &authority).unwrap();
    #[allow(deprecated, reason = "the only provider in this build is the one to use")]
    let tls = rustls::ServerConfig::builder()
        .with_no_client_auth()
        .with_single_cert(vec![certificate.into()], PrivateKeyDer::Pkcs8(key.serialize_der().into()));
    let server = Server::with(Setup { tls: Some(Arc::new(tls.unwrap())), ..Setup::default() }, |_, _| ok("{value=1}"));

    let error = server.client().get(&path()).await.unwrap_err();
    assert!(error.message.contains("certificate is not trusted") && error.hint.unwrap().contains("private authority"));
    assert!(server.seen().is_empty());

    let file = tempfile::NamedTempFile::new().unwrap();
    let options = Options { ca_file: Some(file.path().into()), ..server.options() };
    assert!(Client::new(options.clone()).unwrap_err().message.contains("no certificate"));
    std::fs::write(&file, authority.pem()).unwrap();
    assert_eq!(Client::new(options).unwrap().get(&path()).await.unwrap(), 1.into());
}

#[tokio::test]
async fn transactions_are_pinged_while_the_runtime_is_blocked_and_aborted_on_drop() {
    let server = Server::new(|_, _| ok(r#"{transaction_id="1-1-1-1"}"#));
    let client = Client::new(Options { transaction_timeout: Duration::from_millis(300), ..server.options() }).unwrap();
    let transaction = client.start_transaction("test").await.unwrap();
    let count = |name: &str| server.seen().iter().filter(|request| request.name == name).count();
    let started = Instant::now();
    while count("ping_transaction") < 3 {
        assert!(started.elapsed() < Duration::from_secs(20));
        std::thread::sleep(Duration::from_millis(10));
    }
    drop(transaction);
    cleanup::finish(Duration::from_secs(20)).await;
    assert_eq!(count("abort_transaction"), 1);
}

#[tokio::test]
async fn an_operation_refused_for_load_is_started_again_under_a_new_id() {
    let server = Server::new(|_, number| match number {
        0 => refusal(400, code::TOO_MANY_OPERATIONS, "Too many"),
        1 => Vec::new(),
        _ => ok(r#"{operation_id="5-5-5-5"}"#),
    });
    assert_eq!(server.client().start_operation("remote_copy", map! {}).await.unwrap(), "5-5-5-5");
    let marks: Vec<_> =
        server.seen().iter().map(|request| (request.parameter("mutation_id"), request.parameter("retry"))).collect();
    assert!(marks[0].0 != marks[1].0 && marks[1].0 == marks[2].0);
    assert_eq!([&marks[1].1, &marks[2].1], [&false.into(), &true.into()]);
}
