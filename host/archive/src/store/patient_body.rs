//! A large request body, which may take any time for as long as the store keeps taking it.
//!
//! Such a body goes unsigned, since signing would hash every byte a second time.

use std::convert::Infallible;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use aws_sdk_s3::config::Builder;
use aws_sdk_s3::config::timeout::TimeoutConfig;
use aws_sdk_s3::error::SdkError;
use aws_sdk_s3::primitives::ByteStream;
use bytes::Bytes;
use http_body::{Frame, SizeHint};
use tokio::sync::Notify;

pub(super) const SLICE_BYTES: usize = 256 << 10;

/// `request` gets the body, and the settings that lift the client's limit on a request's whole time.
pub(super) async fn send<T, E, R, F: Future<Output = Result<T, SdkError<E, R>>>>(
    bytes: &Bytes,
    idle_timeout: Duration,
    request: impl FnOnce(ByteStream, Builder) -> F,
) -> Result<T, SdkError<E, R>> {
    let taken = Arc::new(Notify::new());
    let body = ByteStream::from_body_1_x(Slices { rest: bytes.clone(), taken: taken.clone() });
    let unlimited =
        Builder::default().timeout_config(TimeoutConfig::builder().disable_operation_attempt_timeout().build());
    let silence = async { while tokio::time::timeout(idle_timeout, taken.notified()).await.is_ok() {} };
    tokio::select! {
        answer = request(body, unlimited) => answer,
        () = silence => Err(SdkError::timeout_error("the store went silent")),
    }
}

struct Slices {
    rest: Bytes,
    taken: Arc<Notify>,
}

impl http_body::Body for Slices {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        self.taken.notify_one();
        let length = self.rest.len().min(SLICE_BYTES);
        Poll::Ready((length > 0).then(|| Ok(Frame::data(self.rest.split_to(length)))))
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.rest.len() as u64)
    }
}
