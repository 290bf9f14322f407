//! What a reply means. Anything that is not a full set of verdicts is a failure, never an allow.

use crate::Verdict;
use backstop_job::Failure;
use reqwest::{StatusCode, header::HeaderMap};
use serde::Deserialize;
use serde_json::Value;
use std::{
    collections::BTreeMap,
    time::{Duration, SystemTime},
};

const DEFAULT_RETRY_AFTER: Duration = Duration::from_secs(1);
const DEFAULT_LOADING: Duration = Duration::from_secs(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);

#[derive(Deserialize)]
struct Reply {
    results: Vec<Judged>,
    error: Option<Value>,
}

/// Categories can be null, or new.
#[derive(Deserialize)]
struct Judged {
    flagged: bool,
    category_scores: Option<BTreeMap<String, Option<f32>>>,
}

pub(super) fn read(
    status: StatusCode,
    headers: &HeaderMap,
    body: &[u8],
    inputs: usize,
) -> Result<Vec<Verdict>, Failure> {
    match serde_json::from_slice(body) {
        Ok(Reply { results, error: None }) if status.is_success() => {
            if results.len() != inputs {
                return Err(Failure::transient(format!(
                    "HTTP {status} with {} results for {inputs} inputs",
                    results.len()
                )));
            }
            let verdict = |Judged { flagged, category_scores }| {
                let scores = category_scores.into_iter().flatten();
                Verdict::scored(
                    flagged,
                    scores
                        .filter_map(|(name, score)| Some((name, score.filter(|score| score.is_finite())?)))
                        .collect(),
                )
            };
            Ok(results.into_iter().map(verdict).collect())
        }
        _ => Err(failure(status, headers, &serde_json::from_slice(body).unwrap_or_default())),
    }
}

fn failure(status: StatusCode, headers: &HeaderMap, body: &Value) -> Failure {
    let error = &body["error"];
    let field = |name: &str| error[name].as_str().unwrap_or_default();
    let message = error.as_str().unwrap_or(field("message"));
    // A code is an identifier. Anything else in its place may be user's text.
    let is_identifier = |code: &&str| {
        (1..=64).contains(&code.len()) && code.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_')
    };
    let codes = [field("code"), field("type")];
    let summary = match codes.into_iter().find(is_identifier) {
        Some(code) => format!("HTTP {status} ({code})"),
        None => format!("HTTP {status}"),
    };
    let lowercase = message.to_lowercase();
    let is_loading =
        lowercase.contains("model") && lowercase.contains("loading") && !status.is_client_error();
    match status.as_u16() {
        _ if codes.contains(&"insufficient_quota") => {
            Failure::denied(format!("{summary}: the quota is used up"))
        }
        _ if codes.contains(&"model_not_found") || field("param") == "model" => {
            Failure::denied(format!("{summary}: the model is unknown"))
        }
        _ if is_loading => {
            let stated = body["estimated_time"].as_f64().and_then(seconds);
            Failure::loading(stated.or_else(|| retry_after(headers)).unwrap_or(DEFAULT_LOADING))
        }
        429 => Failure::rate_limited(retry_after(headers).unwrap_or(DEFAULT_RETRY_AFTER)),
        400 | 413 | 422 => Failure::invalid(format!("{summary}: {message}")),
        401 | 403 => Failure::denied(format!("{summary}: check the API key")),
        300..=399 | 402 | 404 | 405 => {
            Failure::denied(format!("{summary}: check the provider's url and account"))
        }
        200..=299 => Failure::transient(format!("{summary} without moderation results")),
        _ => Failure::transient(summary),
    }
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let header = |name| headers.get(name)?.to_str().ok();
    let number = |name| header(name)?.parse::<f64>().ok();
    let until_date =
        || httpdate::parse_http_date(header("retry-after")?).ok()?.duration_since(SystemTime::now()).ok();
    let stated = number("retry-after-ms").map(|millis| millis / 1000.0).or_else(|| number("retry-after"));
    seconds(stated.or_else(|| until_date().map(|wait| wait.as_secs_f64()))?)
}

fn seconds(seconds: f64) -> Option<Duration> {
    Duration::try_from_secs_f64(seconds).ok().map(|pause| pause.min(LONGEST_PAUSE))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Action;
    use backstop_job::FailureKind::{self, *};

    fn reply(status: u16, headers: &[(&'static str, &str)], body: &str) -> Result<Vec<Verdict>, Failure> {
        let headers =
            headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
        read(status.try_into().unwrap(), &headers, body.as_bytes(), 1)
    }

    fn kind(status: u16, body: &str) -> FailureKind {
        reply(status, &[], body).unwrap_err().kind()
    }

    #[test]
    fn the_action_follows_the_flag_and_null_categories_are_left_out() {
        let body = r#"{"results":[{"flagged":true,"category_scores":{"new":0.25,"illicit":null}}]}"#;
        let verdict = reply(200, &[], body).unwrap().remove(0);
        assert_eq!((verdict.action, verdict.categories), (Action::Block, [("new".into(), 0.25)].into()));
    }

    #[test]
    fn a_200_without_a_verdict_for_each_input_is_a_failure() {
        for body in [
            "null",
            "<html>",
            r#"{"error":{"message":"oops"}}"#,
            r#"{"results":[]}"#,
            r#"{"results":[null]}"#,
            r#"{"results":[{"categories":{}}]}"#,
            r#"{"results":[{"flagged":false},{"flagged":false}]}"#,
            r#"{"results":[{"flagged":false}],"error":"partial"}"#,
        ] {
            assert_eq!(kind(200, body), Transient, "{body}");
        }
    }

    #[test]
    fn each_error_means_what_the_failure_table_says() {
        assert_eq!(kind(500, ""), Transient);
        assert_eq!(kind(401, ""), Denied);
        assert_eq!(kind(404, ""), Denied);
        assert_eq!(kind(429, r#"{"error":{"type":"insufficient_quota","code":null}}"#), Denied);
        assert_eq!(kind(400, r#"{"error":{"message":"Invalid value","param":"model"}}"#), Denied);
        assert_eq!(kind(400, r#"{"error":{"message":"too long","param":"input"}}"#), Invalid);
        let loading = r#"{"error":"Model x is currently loading","estimated_time":7.0}"#;
        assert_eq!([kind(200, loading), kind(503, loading)], [Loading(Duration::from_secs(7)); 2]);
    }

    #[test]
    fn retry_after_is_read_in_milliseconds_then_seconds_or_as_a_date() {
        let pause = |headers: &[_]| match reply(429, headers, "").unwrap_err().kind() {
            RateLimited(pause) => pause.as_millis(),
            other => panic!("{other:?}"),
        };
        assert_eq!(pause(&[("retry-after-ms", "250"), ("retry-after", "9")]), 250);
        assert_eq!(pause(&[("retry-after", "9")]), 9000);
        assert_eq!(pause(&[("retry-after", "Tue, 31 Dec 2999 23:59:59 GMT")]), 3_600_000);
        assert_eq!(pause(&[("retry-after", "-1")]), 1000);
    }

    #[test]
    fn the_providers_words_about_a_key_are_not_kept() {
        let body =
            r#"{"error":{"message":"Incorrect API key provided: sk-secret","code":"invalid_api_key"}}"#;
        let failure = reply(401, &[], body).unwrap_err().to_string();
        assert_eq!(failure, "HTTP 401 Unauthorized (invalid_api_key): check the API key");
    }
}
