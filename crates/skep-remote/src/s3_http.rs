//! A layer under the S3 client that sees every answer first, for what that client mishandles.
//!
//! | Answer | Here |
//! | --- | --- |
//! | `SlowDown`, as a 503 or inside a 200 | Waited out for minutes, as by S3A's throttle policy. The client's own retries last seconds |
//! | A refusal that names the bucket's region | The region is noted, so that the bucket can ask again there |
//! | A delete that is refused for some key | An error. The client panics if that key is a directory's marker |
//! | An object that its writer encrypted | An error, since its bytes would read as garbage |

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
    ReqwestConnector,
};
use parking_lot::Mutex;

const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// The Amazon S3 Encryption Client leaves one of these on an object, by its version.
const CLIENT_SIDE_KEYS: [&str; 3] = ["x-amz-meta-x-amz-key", "x-amz-meta-x-amz-key-v2", "x-amz-meta-x-amz-3"];

/// How to wait for a store that asks for fewer requests.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Throttle {
    pub retries: u32,
    /// The first pause. Each is twice the last, up to [`LONGEST_PAUSE`].
    pub interval: Duration,
}

impl Throttle {
    /// Up to a quarter is taken off at random, so that clients that were refused together come back apart.
    fn pause(self, retry: u32) -> Duration {
        let full = self.interval.saturating_mul(2_u32.saturating_pow(retry)).min(LONGEST_PAUSE);
        full - full / 400 * (skep_core::nonce() % 100) as u32
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Connector {
    pub throttle: Throttle,
    /// The region that a refusal has last named as the bucket's.
    pub named_region: Arc<Mutex<Option<String>>>,
}

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let inner = ReqwestConnector::default().connect(options)?;
        Ok(HttpClient::new(Layer { inner, connector: self.clone() }))
    }
}

#[derive(Debug)]
struct Layer {
    inner: HttpClient,
    connector: Connector,
}

/// An error that the client does not retry.
fn final_error(message: String) -> HttpError {
    HttpError::new(HttpErrorKind::Unknown, std::io::Error::other(message))
}

/// The text of the first element called `name`. S3 escapes every `<` in a text, so a search cannot be misled.
fn element<'a>(xml: &'a str, name: &str) -> Option<&'a str> {
    let (_, rest) = xml.split_once(&format!("<{name}>"))?;
    Some(rest.split_once(&format!("</{name}>"))?.0)
}

/// Whether the answer to `request` can report a failure under the status 200: a copy, a completion or a delete.
fn may_fail_late(request: &HttpRequest) -> bool {
    request.method() == "POST" || request.headers().contains_key("x-amz-copy-source")
}

impl Layer {
    fn note_region(&self, response: &HttpResponse, body: &str) {
        let header = response.headers().get("x-amz-bucket-region").and_then(|value| value.to_str().ok());
        // It becomes part of a host's name.
        let is_name = |name: &&str| {
            !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
        };
        if let Some(region) = header.or(element(body, "Region")).filter(is_name) {
            *self.connector.named_region.lock() = Some(region.to_owned());
        }
    }

    /// The answer, unless it asks to slow down.
    async fn send(&self, request: &HttpRequest) -> Result<Option<HttpResponse>, HttpError> {
        let response = self.inner.execute(request.clone()).await?;
        let status = response.status().as_u16();
        if matches!(status, 429 | 503) {
            return Ok(None);
        } else if request.method() == "GET"
            && CLIENT_SIDE_KEYS.iter().any(|key| response.headers().contains_key(*key))
        {
            return Err(final_error("it has client-side encryption, which Skep does not support".into()));
        }
        let may_be_misdirected = matches!(status, 301 | 307 | 400);
        if !may_be_misdirected && (status != 200 || !may_fail_late(request)) {
            return Ok(Some(response));
        }
        let (head, body) = response.into_parts();
        let body: Bytes = body.bytes().await?;
        let text = String::from_utf8_lossy(&body);
        let response = HttpResponse::from_parts(head, body.clone().into());
        if may_be_misdirected {
            self.note_region(&response, &text);
        } else if text.contains("<Code>SlowDown</Code>") {
            return Ok(None);
        } else if request.uri().query() == Some("delete")
            && let Some(error) = element(&text, "Error")
        {
            let [key, code, message] =
                ["Key", "Code", "Message"].map(|name| element(error, name).unwrap_or_default());
            return Err(final_error(format!("the store refused to delete {key}: {code}: {message}")));
        }
        Ok(Some(response))
    }
}

#[async_trait]
impl HttpService for Layer {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let throttle = self.connector.throttle;
        for retry in 0..throttle.retries {
            match self.send(&request).await? {
                Some(response) => return Ok(response),
                None => tokio::time::sleep(throttle.pause(retry)).await,
            }
        }
        self.send(&request).await?.ok_or_else(|| {
            final_error(format!(
                "the store still answers SlowDown or is unavailable after {} retries (fs.s3a.retry.throttle.limit)",
                throttle.retries
            ))
        })
    }
}
