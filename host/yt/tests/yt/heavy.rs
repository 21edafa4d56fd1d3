use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use ytferry_engine::{Block, BlockStream, Error, Fault, Frame, Result, block};
use ytferry_model::ypath::RichPath;
use ytferry_yt::{Client, Options, ZstdSupport};

use crate::script::{Reply, Server, Setup, TOKEN, chunked, error_header, ok, refusal, reply};

const ROW: &[u8] = b"{a=1};";
const RECORD: &[u8] = b"\x0c\x5b\x17\0\0\0\0\0\0\0\x06\0\0\0\0\0\0\0\x28\xb5\x2f\xfd\x20\x06\x31\0\0{a=1};";
const LONG_END: &[u8] = b"\x0c\x5b\x11\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\x28\xb5\x2f\xfd\x20\0\x01\0\0";
const SHORT_END: &[u8] = b"\x0c\x5b\0\0\0\0\0\0\0\0";

fn table() -> RichPath {
    "//tmp/t".parse().unwrap()
}

fn frame() -> Frame {
    Frame { bytes: RECORD[18..].into(), decoded_len: ROW.len() }
}

fn rows() -> BlockStream {
    stream::iter([Ok(Block::Zstd(vec![frame(), frame()]))]).boxed()
}

async fn read(client: &Client) -> Result<Vec<Block>> {
    client.read_table(&table(), &"yson".into(), Some(3)).await?.blocks.try_collect().await
}

async fn read_from(answer: Reply) -> Result<Vec<Block>> {
    read(&Server::new(move |_, _| answer.clone()).client()).await
}

async fn write(client: &Client, blocks: BlockStream) -> Result<()> {
    client.write_table(&table(), &"yson".into(), blocks).await
}

#[tokio::test]
async fn frames_come_out_untouched_wherever_the_body_is_cut() {
    for end in [LONG_END, SHORT_END] {
        let body = [RECORD, RECORD, end].concat();
        let lengths = 1..=body.len();
        let client = Server::new(move |_, number| chunked("z-zstd_1", body.chunks(number + 1), "")).client();
        for _ in lengths {
            assert_eq!(read(&client).await.unwrap(), [Block::Zstd(vec![frame(), frame()])]);
        }
    }
}

#[tokio::test]
async fn a_read_fails_unless_its_end_is_vouched_for() {
    let trailer = error_header(716, "Chunk is unavailable");
    let mut cut = chunked("identity", [ROW], "");
    cut.splice(cut.len() - 5.., *b"20\r\n<cut>");
    for (answer, fault, words) in [
        (chunked("z-zstd_3", [RECORD], &trailer), Fault::Transient, "Chunk is unavailable"),
        (chunked("z-zstd_3", [RECORD, LONG_END], &trailer), Fault::Transient, "Chunk is unavailable"),
        (chunked("identity", [ROW], &error_header(901, "Denied")), Fault::Final, "Denied"),
        (chunked("identity", [ROW], "X-YT-Response-Code: 1"), Fault::Final, "unreadable error"),
        (chunked("z-zstd_3", [RECORD], ""), Fault::Transient, "cut short"),
        (chunked("z-zstd_3", [], ""), Fault::Transient, "cut short"),
        (chunked("z-zstd_3", [RECORD, LONG_END, RECORD], ""), Fault::Final, "follows its end"),
        (chunked("z-zstd_3", [&[0xff; 18][..]], ""), Fault::Final, "impossible length"),
        (chunked("gzip", [ROW], ""), Fault::Final, "not asked for"),
        (b"HTTP/1.0 200 OK\r\n\r\n{a=1};".to_vec(), Fault::Final, "no marked end"),
        (cut, Fault::Transient, "read_table //tmp/t"),
    ] {
        let error = read_from(answer).await.unwrap_err();
        assert!(error.fault == fault && error.message.contains(words), "{words}: {error:?}");
    }
}

#[tokio::test]
async fn a_silent_proxy_times_out_in_both_directions() {
    let server = Server::new(|_, _| b"HTTP/1.1 200 OK\r\n".to_vec());
    let client = Client::new(Options { idle_timeout: Duration::from_millis(200), ..server.options() }).unwrap();
    for error in [read(&client).await.unwrap_err(), write(&client, rows()).await.unwrap_err()] {
        assert!(error.fault == Fault::Transient && error.message.contains("silent"), "{error:?}");
    }
}

#[tokio::test]
async fn a_slow_source_is_not_blamed_on_the_proxy() {
    let server = Server::new(|_, _| ok("{}"));
    let client = Client::new(Options { idle_timeout: Duration::from_millis(700), ..server.options() }).unwrap();
    let late = stream::once(tokio::time::sleep(Duration::from_millis(1000))).flat_map(|()| rows());
    write(&client, rows().chain(late).boxed()).await.unwrap();
    assert_eq!(server.seen()[0].body, [RECORD, RECORD, RECORD, RECORD, SHORT_END].concat());
    assert_eq!(server.seen()[0].header("content-encoding"), "z-zstd_3");
}

#[tokio::test]
async fn a_failing_source_breaks_the_write_off_and_is_the_error() {
    for start in [rows(), block::once(ROW)] {
        let server = Server::new(|_, _| refusal(400, 1, "Unexpected end"));
        let failure =
            stream::once(tokio::time::sleep(Duration::from_millis(100))).map(|()| Err(Error::failed("source broke")));
        let error = write(&server.client(), start.chain(failure).boxed()).await.unwrap_err();
        assert_eq!((error.message.as_str(), error.fault), ("source broke", Fault::Final));
        let request = &server.wait_for(1).await[0];
        assert!(!request.body_ended && !request.body.ends_with(SHORT_END));
    }
}

#[tokio::test]
async fn an_early_refusal_is_reported_rather_than_the_broken_pipe() {
    let server = Server::with(Setup { hasty: true, ..Setup::default() }, |_, _| refusal(400, 307, "Schema violation"));
    let (client, piece) = (server.client(), Bytes::from(vec![b' '; 1 << 16]));
    for _ in 0..20 {
        let attempt = |_| write(&client, stream::repeat(Ok(Block::Plain(piece.clone()))).boxed());
        let error = client.options().retry.run(attempt).await.unwrap_err();
        assert!(error.has_code(307), "{error}");
    }
}

#[tokio::test]
async fn a_proxy_without_zstd_gets_and_gives_plain_bytes() {
    let server = Server::with(Setup { refuses_zstd: true, ..Setup::default() }, |_, _| chunked("identity", [ROW], ""));
    let client = server.client();
    assert!(matches!(client.zstd_support().await.unwrap(), ZstdSupport::Refused(reason) if reason.contains("415")));
    assert_eq!(read(&client).await.unwrap(), [Block::Plain(ROW.into())]);
    write(&client, rows()).await.unwrap();
    assert_eq!(server.seen()[1].body, ROW.repeat(2));
}

#[tokio::test]
async fn a_write_refused_for_its_encoding_goes_plain_on_the_next_attempt() {
    let server = Server::new(|request, _| {
        reply(if request.header("content-encoding") == "identity" { 200 } else { 415 }, &[], "")
    });
    let client = server.client();
    assert_eq!(write(&client, rows()).await.unwrap_err().fault, Fault::Transient);
    write(&client, rows()).await.unwrap();
    assert_eq!(server.seen()[1].body, ROW.repeat(2));
}

#[tokio::test]
async fn a_redirect_within_the_cluster_keeps_the_token() {
    let data = Server::new(|_, _| chunked("z-zstd_3", [RECORD, LONG_END], ""));
    let location = format!("Location: {}/api/v4/read_table", data.url);
    assert_eq!(read_from(reply(307, &[&location], "")).await.unwrap(), [Block::Zstd(vec![frame()])]);
    assert_eq!(data.seen()[0].header("authorization"), format!("OAuth {TOKEN}"));
}

#[tokio::test]
async fn data_goes_to_the_listed_proxies_unless_discovery_is_off_or_they_fail() {
    let data = Server::new(|_, number| if number == 0 { ok("{}") } else { refusal(503, 2100, "Banned") });
    let hosts = vec![data.url.trim_start_matches("http://").to_owned()];
    let control = Server::with(Setup { hosts, ..Setup::default() }, |_, _| ok("{}"));
    write(&Client::new(Options { discover_proxies: false, ..control.options() }).unwrap(), rows()).await.unwrap();
    assert_eq!((data.seen().len(), control.seen()[0].header("x-yt-suppress-redirect")), (0, "1"));

    let client = control.client();
    write(&client, rows()).await.unwrap();
    assert_eq!(write(&client, rows()).await.unwrap_err().fault, Fault::Transient);
    write(&client, rows()).await.unwrap();
    assert_eq!((data.seen().len(), control.seen().len()), (2, 2));
}
