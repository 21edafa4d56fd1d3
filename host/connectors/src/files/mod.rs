//! Files of rows: local ones, S3 objects and the standard streams.
//!
//! [`find`] turns a URL or a glob into [`InputFile`]s, and a [`FileSource`] cuts them into ranges. [`Output`] writes
//! one file, and [`FileSink`] a directory of them with a [`Manifest`]. Codecs see plain bytes, with text in UTF-8:
//! [`Compression`] and [`Text`] encodings are done and undone here.

mod compression;
mod input;
mod listing;
mod manifest;
mod offsets;
mod output;
mod sink;
mod source;
mod text;

use std::io::{self, Read};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use ytferry_archive::store::{ByteStream, Location};
use ytferry_engine::{Error, Result};

pub use compression::Compression;
pub use input::InputFile;
pub use listing::find;
pub use manifest::{Manifest, StoredFile};
pub use output::Output;
pub use sink::{FileSink, FileWriter};
pub use source::{FileSource, Reading};
pub use text::Text;

/// Stands for standard input or output where a URL is expected.
pub const STANDARD_STREAM: &str = "-";

/// How much is read, or decompressed, in one go.
const PIECE_BYTES: usize = 512 << 10;

/// The first `bytes` or more of `content`, fewer only if that is all; and `content` again, from its start.
async fn peek(mut content: ByteStream, bytes: usize) -> Result<(Bytes, ByteStream)> {
    let (mut pieces, mut length) = (Vec::new(), 0);
    while length < bytes {
        let Some(piece) = content.try_next().await? else {
            content = stream::empty().boxed();
            break;
        };
        length += piece.len();
        pieces.push(piece);
    }
    let head = if let [only] = &pieces[..] { only.clone() } else { pieces.concat().into() };
    Ok((head, stream::iter(pieces).map(Ok).chain(content).boxed()))
}

/// Reads on a thread of its own, a piece ahead of the stream. Dropping the stream ends the thread.
fn read_ahead<R: Read>(
    open: impl FnOnce() -> io::Result<R> + Send + 'static,
    explain: impl FnOnce(io::Error) -> Error + Send + 'static,
) -> ByteStream {
    let (sender, mut pieces) = tokio::sync::mpsc::channel(1);
    let reading = tokio::task::spawn_blocking(move || {
        let mut reader = open()?;
        loop {
            let mut piece = Vec::with_capacity(PIECE_BYTES);
            reader.by_ref().take(PIECE_BYTES as u64).read_to_end(&mut piece)?;
            if piece.is_empty() || sender.blocking_send(Ok(piece.into())).is_err() {
                return Ok(());
            }
        }
    });
    followed_by(stream::poll_fn(move |context| pieces.poll_recv(context)).boxed(), async {
        reading.await?.map_err(explain)
    })
}

/// `content`, and then the verdict if it is an error.
fn followed_by(content: ByteStream, verdict: impl Future<Output = Result<()>> + Send + 'static) -> ByteStream {
    content.chain(stream::once(verdict).filter_map(|verdict| std::future::ready(verdict.err().map(Err)))).boxed()
}

/// Whether it is a pipe or a device, which has no size and must not be replaced.
fn is_special(location: &Location) -> bool {
    location.is_local() && std::fs::metadata(&location.key).is_ok_and(|found| !found.is_file() && !found.is_dir())
}
