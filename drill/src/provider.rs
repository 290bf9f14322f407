//! A simulated OpenAI-compatible moderation provider, whose health can be changed while it runs.

use axum::{
    Json, Router,
    extract::{DefaultBodyLimit, State},
    http::StatusCode,
    response::{IntoResponse, Response},
    routing::{get, post},
};
use backstop_guards::{Bucket, Pace};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use std::{net::Ipv4Addr, sync::Arc, time::Duration};
use tokio::{net::TcpListener, time::Instant};
use tokio_util::task::AbortOnDropHandle;

/// How the provider answers.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Health {
    /// How long each request takes.
    pub latency: Duration,
    /// The status that requests fail with, if they do. A 200 says that the model is loading.
    pub failure: Option<u16>,
    /// The share of requests, picked at random, that `failure` spares.
    pub spared: f64,
    /// How many more inputs it answers before `failure` begins.
    pub failing_after: usize,
    /// Its own limit, past which a request gets a 429 at once.
    pub limit: Option<RateLimit>,
}

/// A token bucket.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct RateLimit {
    /// Requests a second.
    pub rate: u32,
    /// The size of the bucket.
    pub burst: u32,
    /// The pause that a 429 asks for.
    pub retry_after: Duration,
}

/// How the provider words its replies.
#[derive(Debug, Clone)]
pub(crate) struct Manner {
    /// The category that it scores.
    pub category: String,
    /// The status of a request that is over its limit.
    pub refusal: StatusCode,
    /// The wait that a failure states, where it is a 429 or a model that is loading.
    pub stated_wait: Option<Duration>,
}

impl Default for Manner {
    fn default() -> Self {
        Self { category: "harassment".into(), refusal: StatusCode::TOO_MANY_REQUESTS, stated_wait: None }
    }
}

/// What the provider has been asked.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Usage {
    /// Requests, failed ones too.
    pub requests: usize,
    /// Those that were over its limit.
    pub refused: usize,
    /// The inputs of the others.
    pub inputs: usize,
    /// Inputs that it gave a verdict on.
    pub answered: usize,
}

/// A provider on a free loopback port. It stops when dropped.
pub struct SimulatedProvider {
    url: String,
    shared: Arc<Shared>,
    _server: AbortOnDropHandle<std::io::Result<()>>,
}

type Scorer = dyn Fn(&str) -> Option<f64> + Send + Sync;

struct Shared {
    score: Box<Scorer>,
    manner: Manner,
    state: Mutex<(Health, Usage, Bucket)>,
    started: Instant,
}

#[derive(Deserialize)]
struct Request {
    input: Vec<String>,
}

impl SimulatedProvider {
    /// Starts a provider that flags a text whose `score` is over 0.5. A request with a text that has
    /// no score gets a 400.
    pub async fn start(score: impl Fn(&str) -> Option<f64> + Send + Sync + 'static) -> std::io::Result<Self> {
        Self::start_in(Manner::default(), Box::new(score)).await
    }

    pub(crate) async fn start_in(manner: Manner, score: Box<Scorer>) -> std::io::Result<Self> {
        let shared = Arc::new(Shared { score, manner, state: Mutex::default(), started: Instant::now() });
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let url = format!("http://{}/v1", listener.local_addr()?);
        let routes = Router::new()
            .route("/v1/moderations", post(moderate))
            .route("/v1/models", get(async || Json(json!({ "data": [{ "id": "simulated" }] }))))
            .layer(DefaultBodyLimit::max(64 << 20));
        let server = axum::serve(listener, routes.with_state(Arc::clone(&shared))).into_future();
        Ok(Self { url, shared, _server: AbortOnDropHandle::new(tokio::spawn(server)) })
    }

    /// The base URL, for a provider's `url` setting.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Changes how it answers from now on.
    pub fn set_health(&self, health: Health) {
        self.shared.state.lock().0 = health;
    }

    /// What it has been asked so far.
    pub fn usage(&self) -> Usage {
        self.shared.state.lock().1
    }
}

async fn moderate(State(shared): State<Arc<Shared>>, Json(request): Json<Request>) -> Response {
    let error = |status, message| (status, Json(json!({ "error": { "message": message } })));
    let Manner { category, refusal, stated_wait } = &shared.manner;
    let pause = |wait: Duration| [("retry-after-ms", wait.as_millis().to_string())];
    let latency = {
        let (health, usage, bucket) = &mut *shared.state.lock();
        usage.requests += 1;
        if let Some(RateLimit { rate, burst, retry_after }) = health.limit
            && bucket
                .book(
                    Pace { gap: Duration::from_secs(1) / rate, burst },
                    Duration::ZERO,
                    shared.started.elapsed(),
                )
                .is_err()
        {
            usage.refused += 1;
            return (pause(retry_after), error(*refusal, "over the limit")).into_response();
        }
        usage.inputs += request.input.len();
        health.latency
    };
    if !latency.is_zero() {
        tokio::time::sleep(latency).await;
    }
    let result = |score| json!({ "flagged": score > 0.5, "category_scores": { category: score } });
    let results: Option<Vec<Value>> =
        request.input.iter().map(|text| (shared.score)(text).map(result)).collect();

    let (health, usage, _) = &mut *shared.state.lock();
    match (health.failure.filter(|_| health.failing_after == 0 && fastrand::f64() >= health.spared), results)
    {
        (Some(200), _) => {
            let estimate = stated_wait.map(|wait| wait.as_secs_f64());
            let body = json!({ "error": "Model simulated is currently loading", "estimated_time": estimate });
            (StatusCode::OK, Json(body))
        }
        (Some(429), _) if let Some(wait) = *stated_wait => {
            return (pause(wait), error(StatusCode::TOO_MANY_REQUESTS, "simulated failure")).into_response();
        }
        (Some(status), _) => {
            error(status.try_into().unwrap_or(StatusCode::INTERNAL_SERVER_ERROR), "simulated failure")
        }
        (None, None) => error(StatusCode::BAD_REQUEST, "one of the inputs cannot be moderated"),
        (None, Some(results)) => {
            usage.answered += results.len();
            health.failing_after = health.failing_after.saturating_sub(results.len());
            (StatusCode::OK, Json(json!({ "model": "simulated", "results": results })))
        }
    }
    .into_response()
}
