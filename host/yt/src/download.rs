//! Heavy commands that read. Each makes one attempt, since a broken stream cannot be resumed.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use http::header::{ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_LENGTH, LOCATION, TRANSFER_ENCODING};
use http::{HeaderName, StatusCode};
use http_body_util::BodyExt;
use reqwest::Response;
use tokio::time::timeout;
use ytferry_engine::{Block, BlockStream, Error, Frame, Result, lock};
use ytferry_model::map;
use ytferry_model::ypath::{Path, RichPath};
use ytferry_model::yson::{self, Map, Node};

use crate::connection::{reported_error, silence, transport_error};
use crate::hosts::{TRUST_HINT, heavy_request};
use crate::{Client, Command, container};

/// Frames are gathered into blocks of this size, so that later stages wake up seldom.
const BLOCK_BYTES: usize = 256 << 10;
const MOST_REDIRECTS: usize = 3;

/// Whether a cluster's proxies send and take zstd frames.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ZstdSupport {
    Works,
    /// Why not, as a sentence for the user.
    Refused(String),
}

pub struct Download {
    /// Ends without an error only if the proxy vouched that nothing is missing.
    pub blocks: BlockStream,
    /// Whether the blocks are the proxy's own zstd frames.
    pub compressed: bool,
    /// The response parameters, such as `start_row_index`.
    pub parameters: Map,
}

impl Client {
    /// Asks the cluster once.
    pub async fn zstd_support(&self) -> Result<ZstdSupport> {
        let _alone = self.cluster.zstd_probe.lock().await;
        if let Some(known) = lock(&self.cluster.zstd).clone() {
            return Ok(known);
        }
        let connection = &self.cluster.connection;
        let command = &Command::query("exists", map! { "path" => "/" });
        let probe = |_| async move {
            let response = self.open(command, container::UPLOAD_ENCODING).await?;
            if response.status() == StatusCode::UNSUPPORTED_MEDIA_TYPE {
                return Ok(self.zstd_refusal("HTTP 415"));
            }
            let response = connection.check(response).await?;
            Ok(if is_zstd(&response) { ZstdSupport::Works } else { self.zstd_refusal("it answers uncompressed") })
        };
        let support = match self.options().retry.run(|attempt| self.cluster.if_reachable(probe(attempt))).await {
            Err(error) => return self.reach().await.and(Err(error.context(self.name()))),
            Ok(support) => support,
        };
        self.remember_zstd(support.clone());
        Ok(support)
    }

    pub(crate) fn zstd_refusal(&self, how: &str) -> ZstdSupport {
        ZstdSupport::Refused(format!("{} refuses the z-zstd encoding ({how})", self.name()))
    }

    pub(crate) fn remember_zstd(&self, support: ZstdSupport) {
        *lock(&self.cluster.zstd) = Some(support);
    }

    /// Rows in order, without control records. Missing access to a column or a row is an error.
    ///
    /// With a `zstd_level` the blocks are frames if the proxy can send them, and plain otherwise.
    pub async fn read_table(&self, table: &RichPath, format: &Node, zstd_level: Option<i32>) -> Result<Download> {
        let parameters = map! {
            "path" => table.to_node(),
            "output_format" => format.clone(),
            "unordered" => false,
            "omit_inaccessible_columns" => false,
            "omit_inaccessible_rows" => false,
        };
        self.download(Command::query("read_table", parameters), zstd_level).await
    }

    pub async fn read_file(
        &self,
        file: &Path,
        bytes: Option<std::ops::Range<u64>>,
        zstd_level: Option<i32>,
    ) -> Result<Download> {
        let mut parameters = map! { "path" => file };
        if let Some(bytes) = bytes {
            let signed = |number: u64| i64::try_from(number).unwrap_or(i64::MAX);
            parameters.insert("offset", signed(bytes.start));
            parameters.insert("length", signed(bytes.end.saturating_sub(bytes.start)));
        }
        self.download(Command::query("read_file", parameters), zstd_level).await
    }

    /// Runs any heavy query whose output is a stream.
    pub async fn download(&self, command: Command, zstd_level: Option<i32>) -> Result<Download> {
        self.connection().await?;
        let zstd_level = zstd_level.filter(|_| !matches!(*lock(&self.cluster.zstd), Some(ZstdSupport::Refused(_))));
        let (client, title) = (self.clone(), command.title());
        let blame = move |error| client.blame(&title, error);
        let download = self.start_download(&self.scoped(command), zstd_level).await.map_err(&blame)?;
        Ok(Download { blocks: download.blocks.map_err(blame).boxed(), ..download })
    }

    async fn start_download(&self, command: &Command, zstd_level: Option<i32>) -> Result<Download> {
        let mut response = self.open(command, &zstd_level.map_or("identity".into(), container::encoding)).await?;
        if zstd_level.is_some() && response.status() == StatusCode::UNSUPPORTED_MEDIA_TYPE {
            response = self.open(command, "identity").await?;
        }
        let response = self.cluster.connection.check(response).await?;
        let compressed = is_zstd(&response);
        if let Some(encoding) = header(&response, CONTENT_ENCODING).filter(|name| !compressed && *name != "identity") {
            return Err(Error::failed(format!("the answer came as `{encoding}`, which was not asked for")));
        }
        if !compressed && [CONTENT_LENGTH, TRANSFER_ENCODING].iter().all(|name| !response.headers().contains_key(name))
        {
            return Err(Error::failed("the answer has no marked end, so a cut one could pass for whole")
                .with_hint("make the balancer in front of the proxy speak HTTP/1.1"));
        }
        let parameters = response.headers().get("x-yt-response-parameters");
        let parameters = parameters.and_then(|text| yson::parse(text).ok()?.into_map()).unwrap_or_default();
        let body = Body {
            frames: http::Response::from(response).into_body(),
            container: compressed.then(container::Reader::default),
            idle_timeout: self.options().idle_timeout,
            ended: false,
        };
        let next = |mut body: Body| async move { Ok(body.next_block().await?.map(|block| (block, body))) };
        Ok(Download { blocks: futures::stream::try_unfold(body, next).boxed(), compressed, parameters })
    }

    /// Sends a query to a data proxy, following redirects by hand so that the token stays within the cluster.
    async fn open(&self, command: &Command, encoding: &str) -> Result<Response> {
        let (connection, hosts, options) = (&self.cluster.connection, &self.cluster.hosts, self.options());
        let mut host = self.data_proxy().await;
        for _ in 0..=MOST_REDIRECTS {
            let request = heavy_request(connection, &host, command).header(ACCEPT_ENCODING, encoding);
            let response = timeout(options.idle_timeout, hosts.send(&host, request)).await;
            let response = response.map_err(|_| silence(options.idle_timeout))??;
            let location = header(&response, LOCATION).filter(|_| response.status() == StatusCode::TEMPORARY_REDIRECT);
            let Some(next) = location.and_then(|location| host.redirected(location)) else { return Ok(response) };
            if !options.address.vouches_for(&next, &options.trusted_domains) {
                return Err(Error::failed(format!(
                    "the proxy redirects to {next}, which is not trusted with the token"
                ))
                .with_hint(TRUST_HINT));
            }
            host = next;
        }
        Err(Error::transient("the proxies redirect to each other"))
    }
}

fn header(response: &Response, name: HeaderName) -> Option<&str> {
    response.headers().get(name)?.to_str().ok()
}

/// Older proxies may answer with another level than the one asked for.
fn is_zstd(response: &Response) -> bool {
    header(response, CONTENT_ENCODING).is_some_and(|name| name.starts_with("z-zstd"))
}

struct Body {
    frames: reqwest::Body,
    container: Option<container::Reader>,
    idle_timeout: Duration,
    ended: bool,
}

impl Body {
    async fn next_block(&mut self) -> Result<Option<Block>> {
        let (mut frames, mut gathered) = (Vec::<Frame>::new(), 0);
        while !self.ended && (frames.is_empty() || gathered < BLOCK_BYTES) {
            let part = timeout(self.idle_timeout, self.frames.frame()).await.map_err(|_| silence(self.idle_timeout))?;
            match (part.transpose().map_err(transport_error)?.map(http_body::Frame::into_data), &mut self.container) {
                (Some(Ok(piece)), None) => return Ok(Some(Block::Plain(piece))),
                (Some(Ok(piece)), Some(container)) => {
                    gathered += piece.len();
                    container.push(piece, &mut frames)?;
                }
                (Some(Err(other)), _) => other.trailers_ref().and_then(reported_error).map_or(Ok(()), Err)?,
                (None, container) => {
                    container.iter().try_for_each(container::Reader::finish)?;
                    self.ended = true;
                }
            }
        }
        Ok((!frames.is_empty()).then_some(Block::Zstd(frames)))
    }
}
