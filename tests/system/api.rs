//! The HTTP API: who may call what, and what producers get.

use crate::support::{
    proxy::{Link, Proxy},
    *,
};
use backstop::*;
use backstop_console::Console;
use reqwest::{Client, RequestBuilder};
use serde_json::{Value, json};
use tokio::{net::TcpListener, time::sleep};
use tokio_util::task::AbortOnDropHandle;

const JOBS: &str = "POST /v1/queues/notes/jobs";

struct Server {
    url: String,
    admin: Admin,
    client: Client,
    _running: Running,
}

impl Server {
    async fn start(backend: &Backend, lines: &str) -> Self {
        let (settings, listener) = (queue_settings(lines), TcpListener::bind("127.0.0.1:0").await.unwrap());
        let (admin, url) = (
            Admin::with_settings(backend.clone(), settings.clone()),
            format!("http://{}", listener.local_addr().unwrap()),
        );
        let console = Console::new(backend.clone(), settings, admin.clone()).unwrap();
        let console = console.with_demo(backstop_drill::SimulatedProvider::start(|_| None).await.unwrap());
        let _running = AbortOnDropHandle::new(tokio::spawn(console.run(listener, std::future::pending())));
        Self { url, admin, client: Client::new(), _running }
    }

    async fn token(&self, name: &str, role: TokenRole, tenant: Option<&str>) -> String {
        let token = NewToken { name: name.into(), role, tenant: tenant.map(String::from), lasts: None };
        self.admin.create_token(token, &operator()).await.unwrap().1
    }

    fn request(&self, line: &str) -> RequestBuilder {
        let (method, path) = line.split_once(' ').unwrap();
        self.client.request(method.to_uppercase().parse().unwrap(), format!("{}{path}", self.url))
    }

    async fn call(&self, token: &str, line: &str, body: Value) -> (u16, Value) {
        let request = self.request(line).bearer_auth(token);
        send(if body.is_null() { request } else { request.json(&body) }).await
    }
}

async fn send(request: RequestBuilder) -> (u16, Value) {
    let response = request.send().await.unwrap();
    let (status, headers) = (response.status().as_u16(), response.headers());
    assert!(status < 400 || headers["content-type"] == "application/problem+json", "{response:?}");
    assert!(!matches!(status, 429 | 503) || headers.contains_key("retry-after"), "{response:?}");
    (status, response.json().await.unwrap_or_default())
}

fn job(text: &str) -> Value {
    json!({ "kind": "note", "payload": text })
}

#[tokio::test(flavor = "multi_thread")]
async fn every_route_refuses_a_caller_with_no_token_and_each_role_that_it_is_not_for() {
    let server = Server::start(&Backend::memory(), "").await;
    let callers = [
        ("none", String::new()),
        ("unknown", "bst_unknown".into()),
        ("producer", server.token("p", TokenRole::Producer, None).await),
        ("tenant", server.token("t", TokenRole::Producer, Some("a")).await),
        ("reviewer", server.token("r", TokenRole::Reviewer, None).await),
        ("operator", server.token("o", TokenRole::Operator, None).await),
    ];
    let (document, mut routes) = (send(server.request("GET /openapi.json")).await.1, 0);
    for (path, operations) in document["paths"].as_object().unwrap() {
        // Said again here, apart from the code, so that a route in the wrong section fails.
        let has = |parts: &[&str]| parts.iter().any(|part| path.contains(part));
        let admitted: &[&str] = match path.as_str() {
            "/v1/me" => &["producer", "tenant", "reviewer"],
            "/metrics" => &["producer", "reviewer"],
            _ if has(&["/jobs", "/batches", "/outcome", "/moderations"]) => &["producer", "tenant"],
            _ if has(&["/v1/review", "/review/{job}", "/pictures/"]) => &["reviewer"],
            _ => &[],
        };
        let id = JobId::random().to_string();
        let path =
            path.replace("{queue}", QUEUE).replace("{job}", &id).replace("{id}", &id).replace(['{', '}'], "");
        for method in operations.as_object().unwrap().keys() {
            routes += 1;
            for (caller, token) in &callers {
                let request = server.request(&format!("{method} {path}"));
                let (status, _) =
                    send(if token.is_empty() { request } else { request.bearer_auth(token) }).await;
                let is_right = match *caller {
                    "none" | "unknown" => status == 401,
                    _ if *caller == "operator" || admitted.contains(caller) => {
                        !matches!(status, 401 | 403 | 405 | 500..)
                    }
                    _ => status == 403,
                };
                assert!(is_right, "{method} {path} gave {status} to {caller}");
            }
        }
    }
    assert!(routes > 55, "only {routes} routes were tried");
    for path in ["/", "/livez", "/readyz"] {
        assert_eq!(send(server.request(&format!("GET {path}"))).await.0, 200);
    }
    for (header, value, status) in [
        ("origin", &*server.url, 200),
        ("origin", "http://other.example", 403),
        ("sec-fetch-site", "same-site", 403),
    ] {
        assert_eq!(
            send(server.request("GET /v1/me").bearer_auth(&callers[5].1).header(header, value)).await.0,
            status,
            "{value}"
        );
    }
    assert_eq!(send(server.request("GET /assets/..%2f..%2fCargo.toml")).await.0, 404);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_producer_enqueues_once_by_its_key_and_long_polls_the_outcome() {
    let backend = Backend::memory();
    let server = Server::start(&backend, "").await;
    let token = &server.token("p", TokenRole::Producer, None).await;
    let keyed = |line, body: Value| {
        send(server.request(line).bearer_auth(token).header("idempotency-key", "k").json(&body))
    };
    let (first, second) = (keyed(JOBS, job("one")).await, keyed(JOBS, job("one")).await);
    assert_eq!((first.0, &first.1["job"], &second.1["duplicate"]), (202, &second.1["job"], &json!(true)));
    assert_eq!(keyed(JOBS, job("another")).await.0, 409);

    let by_id = format!("GET /v1/jobs/{}", first.1["job"].as_str().unwrap());
    assert_eq!(server.call(token, &format!("{by_id}?wait_s=1"), Value::Null).await.1["state"], "queued");
    let (long_poll, worker) = (format!("{by_id}?wait_s=60"), async {
        (sleep(millis(200)).await, start(&backend, shouting(&Calls::default())))
    });
    let ((_, outcome), _worker) = tokio::join!(server.call(token, &long_poll, Value::Null), worker);
    assert_eq!((&outcome["result"], &outcome["key"]), (&json!("ONE"), &json!("k")));

    let batch = json!({ "jobs": [job("a"), job(&"x".repeat(200_000)), { "payload": 1 }, job("d")] });
    let (_, fates) = keyed("POST /v1/queues/notes/batches", batch).await;
    assert_eq!(
        (&fates["refused"], &fates["jobs"][1]["error"]["status"], &fates["jobs"][3]["key"]),
        (&json!(2), &json!(422), &json!("k:3"))
    );
    assert_eq!(
        server.call(token, "GET /v1/queues/notes/outcome?key=k:3&wait_s=60", Value::Null).await.1["result"],
        "D"
    );

    let deep = (0..110).fold(json!(1), |inner, _| json!([inner]));
    for (line, body, status, cause) in [
        ("POST /v1/queues/note/jobs", job("a"), 404, "did you mean `notes`"),
        (JOBS, json!({ "kind": "note", "payload": 1, "tennant": "a" }), 400, "tennant"),
        (JOBS, json!({ "kind": "note", "payload": deep }), 422, "nested"),
        (JOBS, json!({ "kind": "note", "payload": 1, "webhook": "x" }), 422, "no [webhooks.x]"),
        (JOBS, json!({ "kind": "moderate", "payload": "words" }), 422, "text"),
        ("GET /v1/queues/notes/outcome?key=k&wait=1", Value::Null, 400, "did you mean `wait_s`"),
    ] {
        let (got, problem) = server.call(token, line, body).await;
        assert!(got == status && problem["detail"].as_str().unwrap().contains(cause), "{problem}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_tenants_token_reaches_no_other_tenants_jobs_or_webhooks() {
    let hook = |name: &str, tenant: &str| {
        format!("[webhooks.{name}]\nurl = 'http://127.0.0.1:9'\nsecret_env = 'X'\n{tenant}\n")
    };
    let server = Server::start(
        &Backend::memory(),
        &[hook("a", "tenant = 'a'"), hook("b", "tenant = 'b'"), hook("all", "")].concat(),
    )
    .await;
    let (a, b) = (
        &server.token("a", TokenRole::Producer, Some("a")).await,
        &server.token("b", TokenRole::Producer, Some("b")).await,
    );
    let (_, enqueued) =
        server.call(a, JOBS, json!({ "kind": "note", "payload": "x", "key": "k", "webhook": "a" })).await;
    for line in
        [&format!("GET /v1/jobs/{}", enqueued["job"].as_str().unwrap()), "GET /v1/queues/notes/outcome?key=k"]
    {
        assert_eq!(server.call(a, line, Value::Null).await.1["tenant"], "a");
        assert_eq!(server.call(b, line, Value::Null).await.0, 404);
    }
    assert_eq!(server.call(b, "GET /v1/queues/notes/outcome?key=k&tenant=a", Value::Null).await.0, 403);
    for (field, value) in [("tenant", "a"), ("webhook", "a"), ("webhook", "all"), ("results", "all")] {
        assert_eq!(
            server.call(b, JOBS, json!({ "kind": "note", "payload": "x", field: value })).await.0,
            403,
            "{field}"
        );
    }
    assert_eq!(
        server
            .call(b, "POST /v1/queues/webhooks.b/jobs", json!({ "kind": "webhook", "payload": {} }))
            .await
            .0,
        403
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn jobs_are_delayed_expire_report_progress_and_are_cancelled_only_within_their_tenant() {
    let backend = Backend::memory();
    let server = Server::start(&backend, "").await;
    let (a, b, operator) = (
        &server.token("a", TokenRole::Producer, Some("a")).await,
        &server.token("b", TokenRole::Producer, Some("b")).await,
        &server.token("o", TokenRole::Operator, None).await,
    );
    let (soon, past) = (Time(server.admin.now() + secs(7200)), "2020-01-01T00:00:00Z");
    let jobs = json!([
        { "kind": "note", "payload": "", "key": "timed", "run_at": soon, "expire_after_s": 0.5 },
        { "kind": "note", "payload": "", "key": "delayed", "delay_s": 3600 },
        { "kind": "note", "payload": "", "key": "stale", "expire_after_s": 0.001 },
        { "kind": "note", "payload": "", "key": "long" },
        { "kind": "note", "payload": "", "delay_s": 1, "run_at": soon },
        { "kind": "note", "payload": "", "run_at": soon, "deadline": past },
    ]);
    let (_, fates) = server.call(a, "POST /v1/queues/notes/batches", json!({ "jobs": jobs })).await;
    assert_eq!([&fates["refused"], &fates["jobs"][4]["error"]["status"]], [2, 422], "{fates}");
    sleep(millis(20)).await;
    let long = async |task: Task<Note>| {
        task.progress(0.25, "page 1");
        std::future::pending().await
    };
    let _worker = start(&backend, Pool::new(QUEUE).handle(long));
    let outcome = async |key: &str| {
        server.call(a, &format!("GET /v1/queues/notes/outcome?key={key}"), Value::Null).await.1
    };
    eventually("it reports", || async {
        outcome("long").await["progress"] == json!({ "done": 0.25, "note": "page 1" })
    })
    .await;
    eventually("it expires", || async { outcome("stale").await["cause"] == "expired" }).await;
    let waiting =
        async || server.call(operator, "GET /v1/queues/notes/waiting?tenant=a", Value::Null).await.1;
    eventually("two wait", || async { waiting().await["total"] == 2 }).await;
    let items = &waiting().await["items"];
    assert_eq!((&items[0]["key"], &items[1]["since"]), (&json!("delayed"), &json!(soon)));

    let (by_id, by_key) = (
        &format!("POST /v1/jobs/{}/cancel", fates["jobs"][3]["job"].as_str().unwrap()),
        "POST /v1/queues/notes/jobs/cancel",
    );
    for (line, body, status) in [
        (by_id.as_str(), json!({}), 404),
        (by_key, json!({ "key": "long" }), 404),
        (by_key, json!({ "key": "long", "tenant": "a" }), 403),
    ] {
        assert_eq!(server.call(b, line, body).await.0, status);
    }
    assert_eq!(outcome("long").await["state"], "running");
    assert_eq!(server.call(a, by_id, Value::Null).await.1["state"], "cancelled");
    assert_eq!(server.call(a, by_key, json!({ "key": "delayed" })).await.1["state"], "cancelled");
    assert_eq!(server.call(a, by_key, json!({ "key": "stale" })).await.1["state"], "dead");
    assert_eq!(server.call(operator, "POST /v1/queues/notes/purge", Value::Null).await.1["cancelled"], 1);
    assert_eq!(outcome("timed").await["state"], "cancelled");
}

#[tokio::test(flavor = "multi_thread")]
async fn tokens_outlast_a_wipe_and_enqueueing_outlasts_redis_but_not_rabbitmq() {
    let servers = Servers::start();
    let (rabbitmq, redis) = (Proxy::to(servers.amqp_port).await, Proxy::to(servers.redis_port).await);
    let server = Server::start(&servers.backend_through(rabbitmq.port, redis.port, ""), "").await;
    let (kept, revoked) = (
        &server.token("kept", TokenRole::Producer, None).await,
        &server.token("revoked", TokenRole::Producer, None).await,
    );
    assert_eq!(server.call(revoked, JOBS, job("a")).await.0, 202);
    server.admin.revoke_token("revoked", &operator()).await.unwrap();
    eventually("the token is refused", || async { server.call(revoked, JOBS, job("a")).await.0 == 401 })
        .await;

    servers.redis(&["FLUSHALL"]);
    let replica = Server::start(&servers.backend(), "").await;
    assert_eq!(
        [replica.call(kept, JOBS, job("a")).await.0, replica.call(revoked, JOBS, job("a")).await.0],
        [202, 401]
    );
    redis.set(Link::Down);
    assert_eq!(server.call(kept, JOBS, job("a")).await.0, 202);
    assert_eq!(server.call(kept, "GET /v1/queues/notes/outcome?key=k", Value::Null).await.0, 503);
    rabbitmq.set(Link::Down);
    assert_eq!(
        server.call(kept, "POST /v1/queues/notes/batches", json!({ "jobs": [job("a")] })).await.0,
        503
    );
}
