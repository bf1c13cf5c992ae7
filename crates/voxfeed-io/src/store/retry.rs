//! Our policy for HTTP, beneath every object store.
//!
//! object_store's own resumes a cut body only if it has an ETag, ignores Retry-After, and takes
//! status 405 for "not found". So it is only ever shown a whole body, or a 404.

use std::{
    error::Error,
    iter,
    sync::atomic::{AtomicBool, Ordering},
    time::{Duration, Instant},
};

use http::{StatusCode, header};
use object_store::{
    ClientOptions,
    client::{
        HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse,
        HttpService, ReqwestConnector,
    },
};

use super::RemoteOptions;

const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(4);
/// A server that has never answered is more likely mistyped than briefly away.
const FIRST_CONTACT_DEADLINE: Duration = Duration::from_secs(3);

#[derive(Debug)]
pub(super) struct Connector(pub RemoteOptions);

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        // A large chunk on a slow line takes long, so only silence times out.
        let options = options
            .clone()
            .with_allow_http(true)
            .with_timeout_disabled()
            .with_read_timeout(self.0.timeout);
        let client = ReqwestConnector::default().connect(&options)?;
        Ok(HttpClient::new(Retrying {
            client,
            options: self.0.clone(),
            has_answered: AtomicBool::new(false),
        }))
    }
}

#[derive(Debug)]
struct Retrying {
    client: HttpClient,
    options: RemoteOptions,
    has_answered: AtomicBool,
}

enum Failure {
    /// Trying again may help, after at least this long.
    Passing(String, Duration),
    Lasting(String),
}

#[async_trait::async_trait]
impl HttpService for Retrying {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let (start, mut pause) = (Instant::now(), FIRST_PAUSE);
        let reason = loop {
            let (reason, least_wait) = match self.attempt(request.clone()).await {
                Ok(response) => return Ok(response),
                Err(Failure::Lasting(reason)) => break reason,
                Err(Failure::Passing(reason, least_wait)) => (reason, least_wait),
            };
            let deadline = match self.has_answered.load(Ordering::Relaxed) {
                true => self.options.deadline,
                false => self.options.deadline.min(FIRST_CONTACT_DEADLINE),
            };
            // Jitter keeps requests that failed together from returning together.
            let wait = pause.mul_f64(rand::random_range(0.5..1.0)).max(least_wait);
            if start.elapsed().saturating_add(wait) > deadline {
                break format!("{reason} (gave up after {:.1?})", start.elapsed());
            }
            tokio::time::sleep(wait).await;
            pause = LONGEST_PAUSE.min(2 * pause);
        };
        Err(HttpError::new_boxed(HttpErrorKind::Unknown, reason.into()))
    }
}

impl Retrying {
    async fn attempt(&self, request: HttpRequest) -> Result<HttpResponse, Failure> {
        let broken = |error: HttpError| Failure::Passing(root_cause(&error), Duration::ZERO);
        let (mut head, body) = self.client.execute(request).await.map_err(broken)?.into_parts();
        self.has_answered.store(true, Ordering::Relaxed);
        if head.status == StatusCode::FORBIDDEN && self.options.forbidden_is_absent {
            head.status = StatusCode::NOT_FOUND;
        }

        let text = |name: &str| head.headers.get(name).and_then(|value| value.to_str().ok());
        let answer = || format!("the server answered {}", head.status);
        match head.status.as_u16() {
            404 => {}
            200 | 206 if text("content-length").or(text("transfer-encoding")).is_some() => {}
            200 | 206 => {
                return Err(Failure::Lasting(
                    "the server sent no length, so a cut could not be seen".into(),
                ));
            }
            408 | 429 | 500..600 => {
                let seconds = text("retry-after").and_then(|seconds| seconds.parse().ok());
                return Err(Failure::Passing(answer(), Duration::from_secs(seconds.unwrap_or(0))));
            }
            301 if let Some(region) = text("x-amz-bucket-region") => {
                return Err(Failure::Lasting(format!(
                    "the bucket is in another region; set AWS_REGION={region}"
                )));
            }
            _ => return Err(Failure::Lasting(answer())),
        }

        let body = body.bytes().await.map_err(broken)?;
        // object_store needs a length, which a chunked answer lacks.
        head.headers.entry(header::CONTENT_LENGTH).or_insert(body.len().into());
        Ok(HttpResponse::from_parts(head, body.into()))
    }
}

/// The innermost message. The outer ones repeat it, and may hold a URL with its secrets.
pub(super) fn root_cause(error: &(dyn Error + 'static)) -> String {
    iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error).to_string()
}
