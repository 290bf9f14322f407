use super::failure::{carries_error, failure};
use backstop_job::{Error, Failure, FailureKind, ProviderSettings, Result};
use http_body_util::{BodyExt, Limited};
use parking_lot::Mutex;
use reqwest::{
    Client, RequestBuilder, Url,
    header::{HeaderMap, HeaderName, HeaderValue},
    redirect::Policy,
};
use serde::{Serialize, de::DeserializeOwned};
use std::{net::IpAddr, time::Duration};
use tokio::time::Instant;

const AZURE_API_VERSION: &str = "2024-09-01";
const MAX_REPLY_BYTES: usize = 32 << 20;
const WARNING_GAP: Duration = Duration::from_secs(30);

/// A provider's server, with its key and headers. It never retries: that is the guards' to decide.
pub struct Endpoint {
    name: String,
    client: Client,
    url: Url,
    warned: Mutex<Option<Instant>>,
}

impl Endpoint {
    /// The server that these settings describe.
    pub fn new(name: &str, provider: &ProviderSettings) -> Result<Self> {
        let invalid = |problem: String| Error::Invalid(format!("provider {name:?}: {problem}"));
        let url = provider.url.as_deref().and_then(|url| Url::parse(url).ok());
        let url = (url.filter(|url| matches!(url.scheme(), "http" | "https")))
            .ok_or_else(|| invalid("it needs a url that starts with https:// or http://".into()))?;
        let version = provider.version.iter().map(|version| ("X-Model-Version", version.clone()));
        let own = provider.headers.iter().map(|(header, value)| (header.as_str(), value.clone()));
        let mut headers = HeaderMap::new();
        for (header, value) in version.chain(own).chain(key(name, provider).map_err(invalid)?) {
            let (Ok(header), Ok(mut value)) = (HeaderName::try_from(header), HeaderValue::try_from(value))
            else {
                return Err(invalid(format!(
                    "header {header:?} or its value has a character that no header can have"
                )));
            };
            value.set_sensitive(true);
            headers.insert(header, value);
        }
        // A redirect would send users' content to a host that the operator never named.
        let client = Client::builder()
            .default_headers(headers)
            .redirect(Policy::none())
            .retry(reqwest::retry::never());
        // So would a proxy, of what is meant for this host.
        let address = url.host_str().and_then(|host| host.trim_matches(['[', ']']).parse::<IpAddr>().ok());
        let client =
            if address.is_some_and(|address| address.is_loopback()) { client.no_proxy() } else { client }
                .build();
        let client = client.map_err(|error| invalid(error.to_string()))?;
        Ok(Self { name: name.into(), client, url, warned: Mutex::default() })
    }

    /// The provider's URL, ending in `path` whether or not it was written so.
    pub fn url(&self, path: &str) -> Url {
        let mut url = self.url.clone();
        if !path.is_empty() {
            url.set_path(&format!("{}{path}", self.url.path().trim_end_matches('/').trim_end_matches(path)));
        }
        url
    }

    /// The URL of one of Azure AI Content Safety's operations, however much of its path the settings give.
    pub fn content_safety_url(&self, operation: &str) -> Url {
        let root = self.url.path().split("/contentsafety").next().unwrap_or_default().trim_end_matches('/');
        let mut url = self.url.clone();
        url.set_path(&format!("{root}/contentsafety/{operation}"));
        if !url.query_pairs().any(|(name, _)| name == "api-version") {
            url.query_pairs_mut().append_pair("api-version", AZURE_API_VERSION);
        }
        url
    }

    /// Sends the key and the headers with each request, and follows no redirect.
    pub fn client(&self) -> &Client {
        &self.client
    }

    /// Posts JSON. Any reply but a 2xx that holds a `T` and no error is the failure that it means.
    pub async fn post<T: DeserializeOwned>(&self, url: Url, body: &impl Serialize) -> Result<T, Failure> {
        self.send(self.request(url).json(body)).await
    }

    pub(super) fn request(&self, url: Url) -> RequestBuilder {
        self.client.post(url)
    }

    pub(super) async fn send<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T, Failure> {
        let reply = async {
            let response = request.send().await.map_err(reqwest::Error::without_url)?;
            let (head, body) = http::Response::from(response).into_parts();
            let body = Limited::new(body, MAX_REPLY_BYTES).collect().await;
            let body = body
                .map_err(|error| Failure::transient(format!("the reply could not be read: {error}")))?
                .to_bytes();
            match serde_json::from_slice(&body) {
                Ok(Some(reply)) if head.status.is_success() && !carries_error(&body) => Ok(reply),
                read => {
                    let failure = failure(
                        head.status,
                        &head.headers,
                        &serde_json::from_slice(&body).unwrap_or_default(),
                    );
                    Err(match read.err().filter(|_| head.status.is_success()) {
                        Some(error) => {
                            Failure::new(failure.kind(), format!("{failure} ({})", misfit(&error)))
                        }
                        None => failure,
                    })
                }
            }
        };
        reply.await.inspect_err(|failure| self.warn(failure))
    }

    /// Only a job's own fault carries the provider's words, which may quote the content or the key.
    fn warn(&self, failure: &Failure) {
        let mut warned = self.warned.lock();
        if failure.kind() != FailureKind::Invalid && warned.is_none_or(|at| at.elapsed() >= WARNING_GAP) {
            *warned = Some(Instant::now());
            tracing::warn!(provider = %self.name, "a call failed: {failure}");
        }
    }
}

/// The parser's own words may quote the reply, and so the content.
fn misfit(error: &serde_json::Error) -> String {
    match error.to_string() {
        missing if missing.starts_with("missing field") => missing,
        _ if error.is_data() => {
            format!("an unexpected value ends at line {}, column {}", error.line(), error.column())
        }
        _ => "it is not JSON".into(),
    }
}

/// The header that carries the API key, if there is one.
fn key<'a>(name: &str, provider: &'a ProviderSettings) -> Result<Option<(&'a str, String)>, String> {
    let Some(variable) = &provider.api_key_env else { return Ok(None) };
    // Someone who writes the key itself here must not find it in a log.
    let is_name = variable.bytes().all(|byte| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b'_'));
    if !is_name && std::env::var_os(variable).is_none() {
        return Err("api_key_env must be the name of an environment variable, not the key".into());
    }
    Ok(match (std::env::var(variable).unwrap_or_default().trim(), &provider.api_key_header) {
        ("", _) => {
            tracing::warn!(provider = name, "{variable} is not set, so calls carry no API key");
            None
        }
        (key, Some(header)) => Some((header, key.into())),
        (key, None) => Some(("Authorization", format!("Bearer {key}"))),
    })
}
