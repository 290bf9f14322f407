//! How four worker processes treat a provider: its rate, its outages and its bill.
//!
//! Run `cargo build --release && cargo bench --bench providers`, with `BACKSTOP_AMQP_URL` and
//! `BACKSTOP_REDIS_URL` set. Words after `--` pick the scenarios whose names hold them.

use backstop::{Admin, Backend, JobId, Settings};
use backstop_drill::{Health, RateLimit, SimulatedProvider};
use serde_json::Value;
use std::{
    collections::BTreeMap,
    error::Error,
    process::Stdio,
    time::{Duration, Instant},
};
use tokio::{
    process::{Child, Command},
    time::sleep,
};

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

const LATENCY: Duration = Duration::from_millis(50);
const HEALTHY: Health =
    Health { latency: LATENCY, failure: None, spared: 0.0, failing_after: 0, limit: None };

/// A namespace of its own, whose level 1 answers every row.
struct Site {
    provider: SimulatedProvider,
    folder: tempfile::TempDir,
    namespace: String,
    workers: Vec<Child>,
}

impl Site {
    async fn new(provider_settings: &str, batch: usize, health: Health) -> Result<Self> {
        let (provider, folder) = (SimulatedProvider::start(|_| Some(0.1)).await?, tempfile::tempdir()?);
        provider.set_health(health);
        let settings = format!(
            "[providers.main]\nkind = 'openai'\nurl = '{}'\n{provider_settings}\n[queues.moderation]\nprovider = 'main'\n\
             concurrency = 64\nbatch = {batch}\nrules.all = {{ terms = ['comment'], outage_only = true }}",
            provider.url()
        );
        std::fs::write(folder.path().join("backstop.toml"), settings)?;
        Ok(Self { provider, folder, namespace: format!("bench-{}", JobId::random()), workers: Vec::new() })
    }

    fn command(&self, arguments: &str) -> Result<Command> {
        let mut command = Command::new(std::env::current_exe()?.with_file_name("../backstop"));
        command
            .args(arguments.split(' '))
            .current_dir(&self.folder)
            .env("BACKSTOP_NAMESPACE", &self.namespace);
        command.stderr(Stdio::null()).kill_on_drop(true);
        Ok(command)
    }

    async fn run(&self, arguments: &str) -> Result<Vec<Value>> {
        let output = self.command(arguments)?.output().await?;
        output.status.success().then_some(()).ok_or(format!("`backstop {arguments}` failed"))?;
        Ok(serde_json::Deserializer::from_slice(&output.stdout)
            .into_iter()
            .collect::<serde_json::Result<_>>()?)
    }

    /// Queues the rows, and then starts the workers if they are not running.
    async fn backlog(&mut self, rows: usize, distinct: usize) -> Result {
        let salt = JobId::random();
        let rows =
            String::from_iter((0..rows).map(|row| format!("{row},comment {salt} {}\n", row % distinct)));
        std::fs::write(self.folder.path().join("rows.csv"), format!("id,text\n{rows}"))?;
        self.run("enqueue rows.csv").await?;
        while self.workers.len() < 4 {
            self.workers.push(self.command("worker")?.spawn()?);
        }
        Ok(())
    }

    async fn served(&self) -> Result<BTreeMap<String, usize>> {
        let mut counts = BTreeMap::new();
        for outcome in self.run("results rows.csv --json --wait 300s").await? {
            *counts.entry(outcome["served_by"].as_str().unwrap_or("none").into()).or_default() += 1;
        }
        Ok(counts)
    }

    async fn remove(self) -> Result {
        drop(self.workers);
        let mut settings = Settings::default().with_env();
        settings.namespace = Some(self.namespace);
        let backend = Backend::from_settings(&settings)?;
        backend.broker.delete(":settings").await?;
        backend.store.clear(":fleet").await?;
        Ok(Admin::new(backend).delete_queue("moderation").await?)
    }
}

/// Over the first minute, from the first request.
async fn rate(told: &str, batch: usize, burst: u32, retry_after_ms: u64) -> Result<String> {
    let limit = Some(RateLimit { rate: 200, burst, retry_after: Duration::from_millis(retry_after_ms) });
    let mut site = Site::new(told, batch, Health { limit, ..HEALTHY }).await?;
    site.backlog(13_000 * batch, usize::MAX).await?;
    while site.provider.usage().requests == 0 {
        sleep(Duration::from_millis(5)).await;
    }
    sleep(Duration::from_secs(60)).await;
    let usage = site.provider.usage();
    site.remove().await?;
    let (taken, refused) = ((usage.requests - usage.refused) as f64, usage.refused as f64);
    Ok(format!("{:.1}% used, {:.2}% refused", taken / 120.0, 100.0 * refused / (taken + refused)))
}

/// After a healthy start, so that the breaker has a good past and every call may be in flight.
async fn outage(batch: usize, health: Health) -> Result<String> {
    let mut site = Site::new("", batch, HEALTHY).await?;
    site.backlog(10_000, usize::MAX).await?;
    site.served().await?;
    let (before, start) = (site.provider.usage().requests, Instant::now());
    site.provider.set_health(health);
    site.backlog(10_000, usize::MAX).await?;
    let (served, took) = (site.served().await?, start.elapsed());
    let (requests, status) = (site.provider.usage().requests - before, site.run("status --json").await?);
    site.remove().await?;
    Ok(format!(
        "{requests} requests in {took:.1?}; breaker {}; {served:?}",
        status[0]["providers"][0]["breaker"]
    ))
}

async fn bill(distinct: usize, latency: Duration) -> Result<String> {
    let mut site = Site::new("", 32, Health { latency, ..HEALTHY }).await?;
    site.backlog(10_000, distinct).await?;
    let (served, usage) = (site.served().await?, site.provider.usage());
    site.remove().await?;
    Ok(format!("{} requests, {} inputs; {served:?}", usage.requests, usage.inputs))
}

/// The whole command, which ends when every worker has said that it runs on the change.
async fn switch() -> Result<String> {
    let mut site = Site::new("rate = '200/s'", 1, HEALTHY).await?;
    site.backlog(10_000, usize::MAX).await?;
    sleep(Duration::from_secs(2)).await;
    let start = Instant::now();
    let applied =
        site.run("switch level=simplified --json").await?[0]["applied"].as_array().map_or(0, Vec::len);
    let (took, before) = (start.elapsed(), site.provider.usage().requests);
    site.served().await?;
    let later = site.provider.usage().requests - before;
    site.remove().await?;
    Ok(format!("on {applied} workers in {took:.0?}; {later} requests after that"))
}

/// From enqueueing the one job that opens the breaker until `status` shows it open on every worker.
async fn news() -> Result<String> {
    let mut site = Site::new("", 1, HEALTHY).await?;
    site.backlog(100, usize::MAX).await?;
    sleep(Duration::from_secs(2)).await;
    site.provider.set_health(Health { failure: Some(401), latency: Duration::ZERO, ..HEALTHY });
    let start = Instant::now();
    site.backlog(1, 1).await?;
    while site.run("status --json").await?[0]["workers"].to_string().matches("\"open\"").count() < 4 {}
    let took = start.elapsed();
    site.remove().await?;
    Ok(format!("open on all in {took:.0?}"))
}

#[tokio::main]
async fn main() -> Result {
    let (told, failing) = ("rate = '200/s'", Health { failure: Some(503), ..HEALTHY });
    let scenarios: [(&str, futures::future::LocalBoxFuture<Result<String>>); _] = [
        ("told the rate, bucket of 20", Box::pin(rate(told, 1, 20, 1000))),
        ("told the rate, bucket of 20, batches", Box::pin(rate(told, 32, 20, 1000))),
        ("not told, bucket of 200", Box::pin(rate("", 1, 200, 1000))),
        ("not told, bucket of 20", Box::pin(rate("", 1, 20, 1000))),
        ("not told, bucket of 20, short pauses", Box::pin(rate("", 1, 20, 100))),
        ("not told, bucket of 20, batches", Box::pin(rate("", 32, 20, 1000))),
        ("outage, failing", Box::pin(outage(1, failing))),
        ("outage, failing at once", Box::pin(outage(1, Health { latency: Duration::ZERO, ..failing }))),
        ("outage, hanging", Box::pin(outage(1, Health { latency: Duration::from_secs(999), ..HEALTHY }))),
        ("noise, 30% failing", Box::pin(outage(1, Health { spared: 0.7, ..failing }))),
        ("noise, 30% failing, batches", Box::pin(outage(32, Health { spared: 0.7, ..failing }))),
        ("bill, distinct texts", Box::pin(bill(usize::MAX, LATENCY))),
        ("bill, distinct texts, instant provider", Box::pin(bill(usize::MAX, Duration::ZERO))),
        ("bill, 100 texts", Box::pin(bill(100, LATENCY))),
        ("news of an open breaker", Box::pin(news())),
        ("switch", Box::pin(switch())),
    ];
    let words: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    for (name, scenario) in scenarios {
        if words.is_empty() || words.iter().any(|word| name.contains(word)) {
            println!("{name}: {}", scenario.await?);
        }
    }
    Ok(())
}
