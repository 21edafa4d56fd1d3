//! Queries, as both kinds of server answer them.

use std::str::FromStr;

use async_trait::async_trait;
use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt, TryStreamExt};
use ytferry_engine::Result;

use super::Tuples;
use super::reader::malformed;

/// About how much of a large answer is handed on at a time.
pub const PIECE_BYTES: usize = 512 << 10;

/// After an error or a dropped call, a connection is good only for dropping, unless the server refused a query.
#[async_trait]
pub trait Connection: Send {
    /// The whole of a small answer, as text.
    async fn query(&mut self, query: &str) -> Result<Vec<Row>>;

    /// An answer of any size, in pieces.
    async fn stream<'a>(&'a mut self, select: &str) -> Result<BoxStream<'a, Result<Tuples>>>;

    async fn query_one(&mut self, query: &str) -> Result<Row> {
        self.query(query).await?.pop().ok_or_else(malformed)
    }

    /// The first field of each row.
    async fn query_texts(&mut self, query: &str) -> Result<Vec<String>> {
        Ok(self.query(query).await?.iter().map(|row| row.text(0)).collect())
    }
}

/// Gathers a driver's rows into pieces of about [`PIECE_BYTES`].
pub(super) fn in_pieces<'a, T: Send + 'a>(
    rows: impl Stream<Item = Result<T>> + Send + 'a,
    add: fn(T, &mut Tuples),
) -> BoxStream<'a, Result<Tuples>> {
    let gather = move |mut rows: std::pin::Pin<Box<stream::Fuse<_>>>| async move {
        let mut piece = Tuples { bytes: Vec::with_capacity(PIECE_BYTES + PIECE_BYTES / 8), rows: 0 };
        while piece.bytes.len() < PIECE_BYTES
            && let Some(row) = rows.try_next().await?
        {
            add(row, &mut piece);
        }
        Ok((piece.rows > 0).then_some((piece, rows)))
    };
    stream::try_unfold(Box::pin(rows.fuse()), gather).boxed()
}

pub struct Row(Vec<Option<Vec<u8>>>);

impl<'a> FromIterator<Option<&'a [u8]>> for Row {
    fn from_iter<I: IntoIterator<Item = Option<&'a [u8]>>>(fields: I) -> Self {
        Self(fields.into_iter().map(|field| field.map(Vec::from)).collect())
    }
}

impl Row {
    pub fn bytes(&self, index: usize) -> Option<&[u8]> {
        self.0.get(index)?.as_deref()
    }

    /// Empty for a null.
    pub fn text(&self, index: usize) -> String {
        String::from_utf8_lossy(self.bytes(index).unwrap_or_default()).into_owned()
    }

    /// Zero for a null.
    pub fn number<T: FromStr + Default>(&self, index: usize) -> T {
        self.text(index).parse().unwrap_or_default()
    }

    pub fn is_true(&self, index: usize) -> bool {
        matches!(self.bytes(index), Some(b"t" | b"1"))
    }
}
