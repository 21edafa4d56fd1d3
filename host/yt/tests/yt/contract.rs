//! What the client relies on in a proxy.
//!
//! With `YTFERRY_TEST_PROXY` set, these tests run against that proxy with the usual token, in expiring directories
//! under `//tmp`. Otherwise they run against the embedded cluster.

use std::time::Duration;

use futures::future::try_join_all;
use futures::{StreamExt, stream};
use ytferry_embedded::Server;
use ytferry_engine::{Error, Fault, block};
use ytferry_model::map;
use ytferry_model::ypath::{Path, Range, RichPath};
use ytferry_model::yson::{self, Node};
use ytferry_yt::{Client, Command, Defaults, LockMode, Options, Placement, ZstdSupport, code};

struct Bench {
    client: Client,
    home: Path,
    _embedded: Option<(Server, tempfile::TempDir)>,
}

impl Bench {
    async fn new() -> Self {
        let (options, _embedded) = if let Ok(proxy) = std::env::var("YTFERRY_TEST_PROXY") {
            let defaults = Defaults::from_environment().unwrap();
            (Options { token: defaults.token.clone(), ..defaults.options(&proxy).unwrap() }, None)
        } else {
            let directory = tempfile::tempdir().unwrap();
            let strict = ytferry_embedded::Options { control_proxy: true, ..Default::default() };
            let server = Server::start(directory.path(), ([127, 0, 0, 1], 0).into(), strict).unwrap();
            (Options::new(server.url().parse().unwrap()), Some((server, directory)))
        };
        let client = Client::new(Options { transaction_timeout: Duration::from_secs(3), ..options }).unwrap();
        let home = Path::new("//tmp").child(format!("ytferry-contract-{:x}", fastrand::u64(..)));
        client.create("map_node", &home, map! { "expiration_timeout" => 600_000 }, Placement::NEW).await.unwrap();
        Self { client, home, _embedded }
    }

    async fn table(&self, name: &str, rows: &str) -> Path {
        let (path, schema) =
            (self.home.child(name), yson::parse("[{name=k;type=int64;sort_order=ascending}]").unwrap());
        self.client.create("table", &path, map! { "schema" => schema }, Placement::REPLACE).await.unwrap();
        self.client.write_table(&(&path).into(), &"yson".into(), block::once(rows.to_owned())).await.unwrap();
        path
    }
}

async fn keys(client: &Client, table: impl Into<RichPath>) -> Vec<i64> {
    let download = client.read_table(&table.into(), &"yson".into(), Some(3)).await.unwrap();
    let rows = yson::parse_list_fragment(block::collect(download.blocks).await.unwrap()).unwrap();
    rows.iter().map(|row| row.get("k").unwrap().as_i64().unwrap()).collect()
}

#[tokio::test]
async fn nodes_and_attributes_keep_awkward_names() {
    let Bench { client, home, _embedded } = &Bench::new().await;
    let name = "a b/é@&*[{\\";
    let (node, value) = (home.child(name), yson::parse(r#"{a=<x=1>[1u;"\xff";#]}"#).unwrap());
    let id = client.create("document", &node, map! {}, Placement::NEW).await.unwrap();
    client.set(&node, value.clone()).await.unwrap();
    client.multiset_attributes(&node, map! { name => 7 }).await.unwrap();
    assert_eq!(client.get(&node).await.unwrap(), value);
    assert_eq!(client.attributes(&node, &[name, "absent"]).await.unwrap(), map! { name => 7 });
    assert_eq!(client.list(home, &["id"]).await.unwrap(), [(name.into(), map! { "id" => id.as_str() })]);
    assert!(
        client.create("document", &node, map! {}, Placement::NEW).await.unwrap_err().has_code(code::ALREADY_EXISTS)
    );
    assert_eq!(client.create("document", &node, map! {}, Placement::KEEP_EXISTING).await.unwrap(), id);

    let (copy, moved, link) = (home.child("deep").child("copy"), home.child("moved"), home.child("link"));
    client.copy(&node, &copy, Placement::NEW.with_parents(), &[]).await.unwrap();
    client.move_node(&copy, &moved, Placement::NEW, &["account"]).await.unwrap();
    client.link(&moved, &link, map! {}, Placement::NEW).await.unwrap();
    assert_eq!(client.get(&link).await.unwrap(), value);
    assert_eq!(client.get(&link.no_follow().attribute("type")).await.unwrap(), "link".into());
    assert_eq!(client.get_optional(&copy).await.unwrap(), None);
    client.remove(&copy).await.unwrap();
    assert!(client.check_permission(&client.current_user().await.unwrap(), home, "write").await.unwrap());
}

#[tokio::test]
async fn batched_commands_run_in_their_own_transactions() {
    let Bench { client, home, _embedded } = &Bench::new().await;
    let work = |index: i64| async move {
        let transaction = client.start_transaction("contract").await?;
        transaction.create("document", &home.child(index.to_string()), map! {}, Placement::NEW).await?;
        transaction.set(&home.child(index.to_string()), index).await?;
        if index % 2 == 0 { transaction.commit().await } else { transaction.abort().await }
    };
    try_join_all((10..50).map(work)).await.unwrap();
    let names: Vec<_> = client.list(home, &[]).await.unwrap().into_iter().map(|(name, _)| name.to_string()).collect();
    assert_eq!(names, (10..50).step_by(2).map(|index| index.to_string()).collect::<Vec<_>>());
}

#[tokio::test]
async fn a_snapshot_outlives_its_timeout_and_the_table_and_an_ended_transaction_means_restart() {
    let bench = Bench::new().await;
    let (client, table) = (&bench.client, bench.table("t", "{k=1};{k=2};").await);
    let transaction = client.start_transaction("contract").await.unwrap();
    let frozen = Path::object(&transaction.lock(&table, LockMode::Snapshot).await.unwrap().node_id);
    bench.table("t", "{k=9};").await;
    tokio::time::sleep(Duration::from_secs(4)).await;
    assert_eq!(keys(&transaction, &frozen).await, [1, 2]);
    assert!(client.exists(&Path::object(transaction.id())).await.unwrap());

    transaction.lock(&table, LockMode::Exclusive).await.unwrap();
    let rival = client.start_transaction("rival").await.unwrap();
    assert!(rival.lock(&table, LockMode::Exclusive).await.unwrap_err().has_code(code::LOCK_CONFLICT));
    client.call(Command::mutation("abort_transaction", map! { "transaction_id" => transaction.id() })).await.unwrap();
    assert_eq!(transaction.get(&table.attribute("id")).await.unwrap_err().fault, Fault::Restart);
    assert!(!client.exists(&Path::object(transaction.id())).await.unwrap());
}

#[tokio::test]
async fn ranges_relay_as_frames_and_concatenate_in_order() {
    let bench = Bench::new().await;
    let rows: String = (0..20_000).map(|key| format!("{{k={key}}};")).collect();
    let (client, source, format) = (&bench.client, bench.table("source", &rows).await, Node::from("yson"));
    assert_eq!(client.zstd_support().await.unwrap(), ZstdSupport::Works);
    let mut parts = Vec::new();
    for rows in [0..7, 7..20_000] {
        let part = bench.table(&rows.start.to_string(), "").await;
        let range = RichPath::from(&source).with_ranges(&[Range::rows(rows)]);
        let download = client.read_table(&range, &format, Some(1)).await.unwrap();
        assert!(download.compressed);
        client.write_table(&(&part).into(), &format, download.blocks).await.unwrap();
        parts.push(part);
    }
    let joined = bench.table("joined", "{k=-1};").await;
    client.concatenate(&parts, &(&joined).into()).await.unwrap();
    assert_eq!(keys(client, &joined).await, (0..20_000).collect::<Vec<_>>());
}

#[tokio::test]
async fn a_write_that_breaks_off_or_is_refused_leaves_the_table() {
    let bench = Bench::new().await;
    for (name, compressed) in [("plain", false), ("frames", true)] {
        let table = bench.table(name, "{k=1};").await;
        let failure =
            stream::once(tokio::time::sleep(Duration::from_millis(200))).map(|()| Err(Error::failed("broke")));
        let mut blocks = block::once("{k=2};").chain(failure).boxed();
        if compressed {
            blocks = block::compressed(blocks, 1).map(|frames| frames.map(block::Block::Zstd)).boxed();
        }
        assert_eq!(
            bench.client.write_table(&(&table).into(), &"yson".into(), blocks).await.unwrap_err().message,
            "broke"
        );
        assert_eq!(keys(&bench.client, &table).await, [1]);
    }
    let table = bench.table("unsorted", "{k=1};").await;
    let error =
        bench.client.write_table(&(&table).into(), &"yson".into(), block::once("{k=3};{k=2};")).await.unwrap_err();
    assert!(error.has_code(301) && error.fault == Fault::Final, "{error:?}");
    assert_eq!(keys(&bench.client, &table).await, [1]);
}

#[tokio::test]
async fn files_are_read_by_range() {
    let Bench { client, home, _embedded } = &Bench::new().await;
    let file = home.child("file");
    client.create("file", &file, map! {}, Placement::NEW).await.unwrap();
    client.write_file(&(&file).into(), block::once("0123456789")).await.unwrap();
    for level in [None, Some(3)] {
        let download = client.read_file(&file, Some(2..5), level).await.unwrap();
        assert_eq!(block::collect(download.blocks).await.unwrap(), b"234");
    }
}
