//! Requests to plain `http://` and `https://` URLs. A file is fetched whole, since a web server need not serve ranges.

use std::io::{self, Write};
use std::sync::LazyLock;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bytes::Bytes;
use firn_types::{Code, Error, Progress, Result};
use url::Url;

use crate::block_on;
use crate::failure::innermost;
use crate::runtime::{Pending, runtime};

const MOST_REPLY_BYTES: usize = 256 << 20;

/// One request to a service. No redirection is followed, since that could lead anywhere, and no error has the URL.
pub fn send(request: http::Request<Bytes>) -> io::Result<http::Response<Bytes>> {
    Pending::start(exchange(request))?.wait()
}

pub(crate) async fn exchange(request: http::Request<Bytes>) -> io::Result<http::Response<Bytes>> {
    static CLIENT: LazyLock<reqwest::Result<reqwest::Client>> = LazyLock::new(|| {
        let client = reqwest::Client::builder().user_agent(concat!("firn/", env!("CARGO_PKG_VERSION")));
        let client = client.connect_timeout(Duration::from_secs(5)).timeout(Duration::from_secs(30));
        client.redirect(reqwest::redirect::Policy::none()).build()
    });
    let broken = |error: reqwest::Error| io::Error::other(innermost(&error.without_url()));
    let client = CLIENT.as_ref().map_err(|error| io::Error::other(error.to_string()))?;
    let mut reply = client.execute(request.try_into().map_err(broken)?).await.map_err(broken)?;
    let mut body = Vec::new();
    while let Some(bytes) = reply.chunk().await.map_err(broken)? {
        body.extend_from_slice(&bytes);
        if body.len() > MOST_REPLY_BYTES {
            return Err(io::Error::other(format!("the reply has more than {MOST_REPLY_BYTES} bytes")));
        }
    }
    let mut whole = http::Response::new(body.into());
    (*whole.status_mut(), *whole.headers_mut()) = (reply.status(), reply.headers().clone());
    Ok(whole)
}

pub fn is_url(text: &str) -> bool {
    text.split_once("://").is_some_and(|(scheme, _)| matches!(&*scheme.to_ascii_lowercase(), "http" | "https"))
}

/// Copies the file to `output`. It returns the URL without its user and query, which may be secret.
pub fn download(url: &str, output: &mut impl Write, progress: &Progress) -> Result<String> {
    let url =
        Url::parse(url).map_err(|cause| Error::compilation(Code::INVALID_VALUE, format!("invalid URL: {cause}")))?;
    let name = format!("{}{}", url.origin().ascii_serialization(), url.path());
    let failed = |cause: String| Error::storage(format!("download '{name}'"), cause);
    let broken = |error: reqwest::Error| failed(innermost(&error.without_url()));
    runtime().map_err(|cause| failed(cause.to_string()))?;
    block_on(async {
        let client = reqwest::Client::builder()
            .user_agent(concat!("firn/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(Duration::from_secs(5))
            .read_timeout(Duration::from_secs(60));
        let mut reply = client.build().map_err(broken)?.get(url).send().await.map_err(broken)?;
        if !reply.status().is_success() {
            return Err(failed(format!("the server answered {}", reply.status())));
        }
        progress.bytes_total.fetch_add(reply.content_length().unwrap_or(0), Relaxed);
        while let Some(bytes) = reply.chunk().await.map_err(broken)? {
            progress.check_cancelled()?;
            output.write_all(&bytes).map_err(|cause| failed(cause.to_string()))?;
            progress.bytes_done.fetch_add(bytes.len() as u64, Relaxed);
        }
        Ok(name.clone())
    })
}
