//! Any OpenAI-compatible `/moderations` endpoint, as the primary.

mod reply;

use crate::{Moderate, Verdict};
use backstop_job::{Error, Failure, FailureKind, ProviderSettings, Result};
use http_body_util::{BodyExt, Limited};
use parking_lot::Mutex;
use reqwest::{
    Client, Url,
    header::{AUTHORIZATION, HeaderMap, HeaderValue},
    redirect::Policy,
};
use serde::Serialize;
use std::{sync::Arc, time::Duration};
use tokio::time::Instant;

const DEFAULT_URL: &str = "https://api.openai.com/v1";
const MAX_REPLY_BYTES: usize = 32 << 20;
const WARNING_GAP: Duration = Duration::from_secs(30);

pub(crate) struct OpenAi {
    name: String,
    client: Client,
    url: Url,
    model: Option<String>,
    warned: Mutex<Option<Instant>>,
}

#[derive(Serialize)]
struct Request<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    model: Option<&'a str>,
    input: Vec<&'a str>,
}

impl OpenAi {
    pub fn new(name: &str, provider: &ProviderSettings) -> Result<Self> {
        let invalid = |problem: String| Error::Invalid(format!("provider {name:?}: {problem}"));
        let base = Url::parse(provider.url.as_deref().unwrap_or(DEFAULT_URL)).ok();
        let mut url = (base.filter(|url| matches!(url.scheme(), "http" | "https")))
            .ok_or_else(|| invalid(format!("url must look like {DEFAULT_URL}")))?;
        let path =
            format!("{}/moderations", url.path().trim_end_matches('/').trim_end_matches("/moderations"));
        url.set_path(&path);

        let mut headers = HeaderMap::new();
        if let Some(variable) = &provider.api_key_env {
            // Someone who writes the key itself here must not find it in a log.
            let is_name = variable.bytes().all(|byte| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b'_'));
            if !is_name && std::env::var_os(variable).is_none() {
                return Err(invalid(
                    "api_key_env must be the name of an environment variable, not the key".into(),
                ));
            }
            match std::env::var(variable).unwrap_or_default().trim() {
                "" => tracing::warn!(provider = name, "{variable} is not set, so calls carry no API key"),
                key => {
                    let bearer = HeaderValue::try_from(format!("Bearer {key}"));
                    let mut bearer = bearer
                        .map_err(|_| invalid(format!("{variable} holds a character that no key has")))?;
                    bearer.set_sensitive(true);
                    headers.insert(AUTHORIZATION, bearer);
                }
            }
        }
        // A redirect would send users' text to a host that the operator never named.
        let client = Client::builder().default_headers(headers).redirect(Policy::none()).build();
        let client = client.map_err(|error| invalid(error.to_string()))?;
        Ok(Self { name: name.into(), client, url, model: provider.model.clone(), warned: Mutex::default() })
    }

    pub async fn moderate(
        self: Arc<Self>,
        jobs: Vec<Moderate>,
    ) -> Result<Vec<Result<Verdict, Failure>>, Failure> {
        let verdicts = self.call(&jobs).await.inspect_err(|failure| self.warn(failure))?;
        Ok(verdicts.into_iter().map(Ok).collect())
    }

    async fn call(&self, jobs: &[Moderate]) -> Result<Vec<Verdict>, Failure> {
        let request = Request {
            model: self.model.as_deref(),
            input: jobs.iter().map(|job| job.text.as_str()).collect(),
        };
        let response = self
            .client
            .post(self.url.clone())
            .json(&request)
            .send()
            .await
            .map_err(reqwest::Error::without_url)?;
        let (head, body) = http::Response::from(response).into_parts();
        let body = Limited::new(body, MAX_REPLY_BYTES).collect().await;
        let body =
            body.map_err(|error| Failure::transient(format!("the reply could not be read: {error}")))?;
        reply::read(head.status, &head.headers, &body.to_bytes(), jobs.len())
    }

    /// Only a job's own fault carries the provider's words, which may quote the text or the key.
    fn warn(&self, failure: &Failure) {
        let mut warned = self.warned.lock();
        if failure.kind() != FailureKind::Invalid && warned.is_none_or(|at| at.elapsed() >= WARNING_GAP) {
            *warned = Some(Instant::now());
            tracing::warn!(provider = %self.name, "a call failed: {failure}");
        }
    }
}
