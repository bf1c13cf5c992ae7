//! Our policy for HTTP, beneath every object store.
//!
//! object_store's own resumes a cut body only if it has an ETag, ignores Retry-After, and takes
//! status 405 for "not found". So it is only ever shown a whole body, or a 404.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::{Duration, Instant},
};

use bytes::Bytes;
use futures::{Stream, StreamExt, TryStreamExt};
use http::{Method, StatusCode, header, response::Parts};
use object_store::{
    ClientOptions,
    client::{
        HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse,
        HttpResponseBody, HttpService, ReqwestConnector,
    },
};

use super::{
    Stamp,
    address::ExactUrl,
    encoding, ignored_range,
    options::ConnectionOptions,
    refusal::{AttemptError, Refusal},
};
use crate::{Error, ErrorKind};

const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(4);
/// A server that has never been reached is more likely mistyped than briefly away.
const FIRST_CONTACT_DEADLINE: Duration = Duration::from_secs(3);

/// A body that comes more slowly than this counts against the deadline.
const LEAST_BYTES_PER_SECOND: f64 = 4096.0;

/// Among a request's extensions, this says that its range is the start of a file.
#[derive(Clone, Copy)]
pub(super) struct IsHeader;

/// What a response's headers say besides its bytes. It travels among the response's extensions.
#[derive(Clone, Copy, Default)]
pub(super) struct ResponseInfo {
    pub stamp: Option<Stamp>,
    pub is_from_azure: bool,
    pub is_encoded: bool,
    pub ignores_ranges: bool,
}

#[derive(Debug)]
pub(super) struct Connector(pub ConnectionOptions);

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        // A large chunk on a slow line takes long, so only silence times out.
        let options = options
            .clone()
            .with_allow_http(true)
            .with_timeout_disabled()
            .with_read_timeout(self.0.timeout);
        Ok(HttpClient::new(Retrying {
            client: ReqwestConnector::default().connect(&options)?,
            options: self.0.clone(),
            was_reached: AtomicBool::new(false),
        }))
    }
}

#[derive(Debug)]
struct Retrying {
    client: HttpClient,
    options: ConnectionOptions,
    was_reached: AtomicBool,
}

#[async_trait::async_trait]
impl HttpService for Retrying {
    async fn call(&self, mut request: HttpRequest) -> Result<HttpResponse, HttpError> {
        if let Some(ExactUrl(url)) = request.extensions_mut().remove() {
            let unusable = |error| {
                HttpError::new(
                    HttpErrorKind::Unknown,
                    Error::caused_by(ErrorKind::InvalidInput, error),
                )
            };
            *request.uri_mut() = url.parse::<http::Uri>().map_err(unusable)?;
        }
        let (start, mut pause) = (Instant::now(), FIRST_PAUSE);
        let failure = loop {
            let (failure, least_wait) = match self.attempt(request.clone()).await {
                Ok(response) => return Ok(response),
                Err(AttemptError::Permanent(failure)) => break failure,
                Err(AttemptError::Transient(failure, least_wait)) => (failure, least_wait),
            };
            let deadline = match self.was_reached.load(Ordering::Relaxed) {
                true => self.options.deadline,
                false => self.options.deadline.min(FIRST_CONTACT_DEADLINE),
            };
            // Jitter keeps requests that failed together from returning together.
            let wait = pause.mul_f64(rand::random_range(0.5..1.0)).max(least_wait);
            if start.elapsed().saturating_add(wait) > deadline {
                let message = format!("{failure} (gave up after {:.1?})", start.elapsed());
                break failure.with_message(message);
            }
            tracing::debug!("{}: {failure}; trying again in {wait:.1?}", request.uri().path());
            tokio::time::sleep(wait).await;
            pause = LONGEST_PAUSE.min(2 * pause);
        };
        Err(HttpError::new(HttpErrorKind::Unknown, failure))
    }
}

impl Retrying {
    async fn attempt(&self, request: HttpRequest) -> Result<HttpResponse, AttemptError> {
        let range = request.headers().get(header::RANGE).cloned();
        let is_head = request.method() == Method::HEAD;
        let is_change = !is_head && request.method() != Method::GET;
        let is_header = request.extensions().get::<IsHeader>().is_some();
        let response = self.client.execute(request).await;
        if !matches!(&response, Err(error) if error.kind() == HttpErrorKind::Connect) {
            self.was_reached.store(true, Ordering::Relaxed);
        }
        let (mut head, body) = response?.into_parts();
        if head.status == StatusCode::FORBIDDEN && self.options.forbidden_is_absent {
            head.status = StatusCode::NOT_FOUND;
        }
        let is_suffix =
            range.as_ref().is_some_and(|range| range.as_bytes().starts_with(b"bytes=-"));
        if is_suffix && matches!(head.status.as_u16(), 400 | 416) {
            return Err(Refusal::NoSuffix.into());
        }
        if !(is_change && head.status.is_success()) {
            check(&head, is_head)?;
        }

        let is_gzip = head.status.is_success() && encoding::is_gzip(&head.headers)?;
        let is_encoded = is_gzip || encoding::is_transcoded(&head.headers);
        if is_encoded && range.is_some() {
            return Err(Refusal::Encoded.into());
        }
        let is_from_azure = head.headers.keys().any(|name| name.as_str().starts_with("x-ms-"));
        let ignores_ranges = range.is_some() && head.status == StatusCode::OK;
        head.extensions.insert(ResponseInfo {
            stamp: Stamp::of(&head.headers),
            is_from_azure,
            is_encoded,
            ignores_ranges,
        });

        let body = unless_trickling(body, self.options.deadline);
        let mut body = match range {
            Some(range) if ignores_ranges => {
                ignored_range::cut_out(&range, is_header, &mut head, body).await?
            }
            _ => body.try_collect::<Vec<_>>().await?.concat().into(),
        };
        if is_gzip && !is_head {
            let plain = tokio::task::spawn_blocking(move || encoding::gunzip(&body)).await;
            body = plain.map_err(|error| Error::new(ErrorKind::Other, error))??;
            head.headers.remove(header::CONTENT_LENGTH);
        }
        // object_store needs a length, which a chunked answer lacks.
        head.headers.entry(header::CONTENT_LENGTH).or_insert(body.len().into());
        Ok(HttpResponse::from_parts(head, body.into()))
    }
}

/// Silence times out by itself, but a byte now and then would go on for ever.
fn unless_trickling(
    body: HttpResponseBody,
    deadline: Duration,
) -> impl Stream<Item = Result<Bytes, AttemptError>> + Unpin {
    let (start, mut received) = (Instant::now(), 0);
    body.bytes_stream().map(move |piece| {
        let piece = piece?;
        received += piece.len();
        let earned = Duration::from_secs_f64(received as f64 / LEAST_BYTES_PER_SECOND);
        if start.elapsed().saturating_sub(earned) > deadline {
            let message =
                format!("the server sent only {received} bytes in {:.1?}", start.elapsed());
            return Err(Error::new(ErrorKind::Unreachable, message).into());
        }
        Ok(piece)
    })
}

/// Passes an answer that holds the file, or says that there is none.
fn check(head: &Parts, is_head: bool) -> Result<(), AttemptError> {
    let text = |name: &str| head.headers.get(name).and_then(|value| value.to_str().ok());
    let refusal = Refusal::Status(head.status);
    Err(match head.status.as_u16() {
        404 => return Ok(()),
        200 if is_head => return Ok(()),
        // HTTP/2 shows a cut by its own framing.
        200 | 206 if head.version >= http::Version::HTTP_2 => return Ok(()),
        200 | 206 if text("content-length").or(text("transfer-encoding")).is_some() => {
            return Ok(());
        }
        200 | 206 => {
            Error::unsupported("the server sent no length, so a cut could not be seen").into()
        }
        501 if is_head => refusal.into(),
        408 | 429 | 500..600 => {
            let seconds = text("retry-after").and_then(|seconds| seconds.parse().ok());
            AttemptError::Transient(refusal.into(), Duration::from_secs(seconds.unwrap_or(0)))
        }
        301 | 400 if let Some(region) = text("x-amz-bucket-region") => Error::invalid_input(
            format!("{refusal}, and that the bucket's region is {region}; set AWS_REGION={region}"),
        )
        .into(),
        416 => Refusal::PastTheEnd.into(),
        _ => refusal.into(),
    })
}
