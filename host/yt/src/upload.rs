//! Heavy commands that write. Each makes one attempt.
//!
//! After an error the write may or may not have happened, and its lock may linger. Repeat only a write that
//! overwrites, or run it in a transaction and abort that first.

use std::sync::{Arc, Mutex, MutexGuard};
use std::task::Poll;
use std::time::Duration;

use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, Stream, StreamExt, TryStreamExt};
use http::StatusCode;
use http::header::CONTENT_ENCODING;
use tokio::time::Instant;
use ytferry_engine::{Block, BlockStream, Error, Result, block, lock};
use ytferry_model::ypath::RichPath;
use ytferry_model::yson::{Map, Node};
use ytferry_model::{MAX_ROW_BYTES, map};

use crate::connection::{silence, transport_error};
use crate::hosts::heavy_request;
use crate::{Client, Command, ZstdSupport, container};

const MAX_KEY_BYTES: i64 = 256 << 10;
/// For plain blocks that follow frames.
const ZSTD_LEVEL: i32 = 1;

impl Client {
    /// Writes rows to an existing table, with the writer's limits at their highest so that any stored row fits.
    ///
    /// The write commits only if `blocks` ends without an error. A stream that starts with frames travels
    /// compressed if the proxy allows it, and one that starts with plain bytes travels plain.
    pub async fn write_table(&self, table: &RichPath, format: &Node, blocks: BlockStream) -> Result<()> {
        let limits = map! { "max_row_weight" => MAX_ROW_BYTES as i64, "max_key_weight" => MAX_KEY_BYTES };
        let parameters = map! { "path" => table.to_node(), "input_format" => format.clone(), "table_writer" => limits };
        self.upload("write_table", parameters, blocks).await
    }

    /// As [`Client::write_table`].
    pub async fn write_file(&self, file: &RichPath, blocks: BlockStream) -> Result<()> {
        self.upload("write_file", map! { "path" => file.to_node() }, blocks).await
    }

    /// Runs any heavy command whose input is a stream.
    pub async fn upload(&self, name: &'static str, parameters: Map, mut blocks: BlockStream) -> Result<()> {
        self.connection().await?;
        let first = blocks.try_next().await?;
        let compressed = matches!(first, Some(Block::Zstd(_))) && self.zstd_support().await? == ZstdSupport::Works;
        let blocks = stream::iter(first.map(Ok)).chain(blocks).boxed();
        let command = self.scoped(Command::upload(name, parameters));
        let watch = Watch::new();
        let outcome = tokio::select! {
            outcome = self.send(&command, compressed, blocks, &watch) => outcome,
            silent = watch.silence(self.options().idle_timeout) => Err(silent),
        };
        let mut state = watch.state();
        state.abandoned = true;
        match state.source_error.take() {
            Some(error) => Err(error),
            None => outcome.map_err(|error| self.blame(&command.title(), error)),
        }
    }

    async fn send(&self, command: &Command, compressed: bool, blocks: BlockStream, watch: &Watch) -> Result<()> {
        let (connection, hosts) = (&self.cluster.connection, &self.cluster.hosts);
        let host = self.data_proxy().await;
        let (encoding, pieces) = if compressed {
            (container::UPLOAD_ENCODING, records(blocks))
        } else {
            ("identity", block::decoded(blocks))
        };
        // A proxy that refuses a write answers and hangs up. Yielding lets the connection see the answer before its
        // next write fails; if the write still comes first, the error is transient and a retry gets the answer.
        let pieces = pieces.then(|piece| tokio::task::yield_now().map(|()| piece)).boxed();
        let request = heavy_request(connection, &host, command).header(CONTENT_ENCODING, encoding);
        let body = reqwest::Body::wrap_stream(watch.clone().body(pieces, compressed.then(container::terminator)));
        let response = hosts.send(&host, request.body(body)).await?;
        if compressed && response.status() == StatusCode::UNSUPPORTED_MEDIA_TYPE {
            self.remember_zstd(self.zstd_refusal("HTTP 415 on a write"));
            return Err(Error::transient("the proxy takes no zstd frames, so they will be decoded"));
        }
        let response = connection.check(response).await?;
        if !watch.state().source_ended {
            return Err(Error::transient("the proxy answered before it had all the data"));
        }
        response.bytes().await.map(drop).map_err(transport_error)
    }
}

fn records(blocks: BlockStream) -> BoxStream<'static, Result<Bytes>> {
    let frames = block::compressed(blocks, ZSTD_LEVEL);
    frames.map_ok(|frames| stream::iter(container::records(frames)).map(Ok)).try_flatten().boxed()
}

/// What a request's body, which the connection's task polls, shares with the caller.
#[derive(Clone)]
struct Watch(Arc<Mutex<State>>);

struct State {
    /// Since when it is the proxy's turn. `None` while we wait for the source, which has its own timeout.
    proxy_turn: Option<Instant>,
    source_error: Option<Error>,
    source_ended: bool,
    abandoned: bool,
}

impl Watch {
    fn new() -> Self {
        let state =
            State { proxy_turn: Some(Instant::now()), source_error: None, source_ended: false, abandoned: false };
        Self(Arc::new(Mutex::new(state)))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.0)
    }

    /// An error here makes the connection break off, which is what keeps the proxy from committing.
    fn body(
        self,
        mut pieces: BoxStream<'static, Result<Bytes>>,
        mut terminator: Option<Bytes>,
    ) -> impl Stream<Item = std::io::Result<Bytes>> {
        let broken = || Poll::Ready(Some(Err(std::io::ErrorKind::ConnectionAborted.into())));
        stream::poll_fn(move |context| {
            if self.state().source_ended {
                return Poll::Ready(None);
            }
            let next = pieces.poll_next_unpin(context);
            let mut state = self.state();
            state.proxy_turn = next.is_ready().then(Instant::now);
            match next {
                _ if state.abandoned => broken(),
                Poll::Pending => Poll::Pending,
                Poll::Ready(Some(Ok(piece))) => Poll::Ready(Some(Ok(piece))),
                Poll::Ready(Some(Err(error))) => {
                    state.source_error = Some(error);
                    broken()
                }
                Poll::Ready(None) => {
                    state.source_ended = true;
                    Poll::Ready(terminator.take().map(Ok))
                }
            }
        })
    }

    async fn silence(&self, limit: Duration) -> Error {
        loop {
            let deadline = self.state().proxy_turn.unwrap_or_else(Instant::now) + limit;
            if deadline <= Instant::now() {
                return silence(limit);
            }
            tokio::time::sleep_until(deadline).await;
        }
    }
}
