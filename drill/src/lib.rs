//! A simulated OpenAI-compatible moderation provider, whose health can be changed while it runs.
//!
//! Start with [`SimulatedProvider`].

use axum::{
    Json, Router,
    extract::{DefaultBodyLimit, State},
    http::StatusCode,
    routing::post,
};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use std::{net::Ipv4Addr, sync::Arc, time::Duration};
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

/// How the provider answers.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Health {
    /// How long each request takes.
    pub latency: Duration,
    /// The status that requests fail with, if they do.
    pub failure: Option<u16>,
    /// How many more inputs it answers before `failure` begins.
    pub failing_after: usize,
}

/// What the provider has been asked.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Usage {
    /// Requests, failed ones too.
    pub requests: usize,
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
    state: Mutex<(Health, Usage)>,
}

#[derive(Deserialize)]
struct Request {
    input: Vec<String>,
}

impl SimulatedProvider {
    /// Starts a provider that flags a text whose `score` is over 0.5. A request with a text that has
    /// no score gets a 400.
    pub async fn start(score: impl Fn(&str) -> Option<f64> + Send + Sync + 'static) -> std::io::Result<Self> {
        let shared = Arc::new(Shared { score: Box::new(score), state: Mutex::default() });
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let url = format!("http://{}/v1", listener.local_addr()?);
        let routes =
            Router::new().route("/v1/moderations", post(moderate)).layer(DefaultBodyLimit::max(64 << 20));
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

async fn moderate(
    State(shared): State<Arc<Shared>>,
    Json(request): Json<Request>,
) -> (StatusCode, Json<Value>) {
    let latency = shared.state.lock().0.latency;
    if !latency.is_zero() {
        tokio::time::sleep(latency).await;
    }
    let error = |status, message| (status, Json(json!({ "error": { "message": message } })));
    let result = |score| json!({ "flagged": score > 0.5, "category_scores": { "harassment": score } });
    let results: Option<Vec<_>> = request.input.iter().map(|text| (shared.score)(text).map(result)).collect();

    let (health, usage) = &mut *shared.state.lock();
    usage.requests += 1;
    match (health.failure.filter(|_| health.failing_after == 0), results) {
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
}
