//! Fair tenants, priorities, delays and follow-ups, with workers in processes of their own.
//!
//! Run `cargo bench --bench control`, with `BACKSTOP_AMQP_URL` and `BACKSTOP_REDIS_URL` set. Words after `--` pick
//! the scenarios whose names hold them. The servers must be on this host, since starts are timed by its clock.

use backstop::{
    Admin, Author, Backend, Enqueue, Job, JobId, Pool, Priority, Producer, Settings, Task, Worker,
};
use serde::{Deserialize, Serialize};
use std::{
    collections::{HashMap, HashSet},
    error::Error,
    process::Stdio,
    time::{Duration, Instant, SystemTime},
};
use tokio::{
    process::{Child, Command},
    time::sleep,
};

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

#[derive(Clone, Serialize, Deserialize)]
struct Work {
    takes_ms: u64,
    has_follow_up: bool,
    parent: Option<JobId>,
    padding: String,
}

/// When the run started, in microseconds, and the parent that asked for it.
impl Job for Work {
    const KIND: &str = "work";
    type Output = (u64, Option<JobId>);
}

fn work(takes_ms: u64) -> Work {
    Work { takes_ms, has_follow_up: false, parent: None, padding: "x".repeat(200) }
}

fn micros_now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64
}

async fn run_worker(concurrency: usize) -> Result {
    let pool = Pool::new("work").concurrency(concurrency).handle(async |task: Task<Work>| {
        let started = micros_now();
        if task.job.takes_ms > 0 {
            sleep(Duration::from_millis(task.job.takes_ms)).await;
        }
        if task.job.has_follow_up {
            let follow_up = Work { parent: Some(task.id), ..work(task.job.takes_ms) };
            task.follow_up_with(follow_up, |job| job.results("followed"));
        }
        Ok((started, task.job.parent))
    });
    Ok(Worker::new(Backend::from_settings(&Settings::default().with_env())?).pool(pool).run().await?)
}

/// A namespace of its own.
struct Site {
    namespace: String,
    backend: Backend,
    producer: Producer,
    admin: Admin,
}

impl Site {
    fn new() -> Result<Self> {
        let (mut settings, namespace) =
            (Settings::default().with_env(), format!("bench-{}", JobId::random()));
        settings.namespace = Some(namespace.clone());
        let backend = Backend::from_settings(&settings)?;
        Ok(Self {
            namespace,
            producer: Producer::new(backend.clone()),
            admin: Admin::new(backend.clone()),
            backend,
        })
    }

    fn worker(&self, concurrency: usize) -> Result<Child> {
        let mut command = Command::new(std::env::current_exe()?);
        command.env("BENCH_WORKER", concurrency.to_string()).env("BACKSTOP_NAMESPACE", &self.namespace);
        Ok(command.stdin(Stdio::null()).kill_on_drop(true).spawn()?)
    }

    async fn flood(
        &self,
        count: usize,
        job: Work,
        edit: impl Fn(usize, Enqueue<Work>) -> Enqueue<Work>,
    ) -> Result<Vec<backstop::Ticket<Work>>> {
        Ok(self
            .producer
            .enqueue_all((0..count).map(|number| edit(number, self.producer.enqueue(job.clone()))))
            .await?)
    }

    /// The milliseconds from the enqueue to the start, for 20 jobs, one after another.
    async fn probe(&self, edit: impl Fn(usize, Enqueue<Work>) -> Enqueue<Work>) -> Result<String> {
        let mut waits = Vec::new();
        for number in 0..20 {
            let enqueued = micros_now();
            let outcome = edit(number, self.producer.enqueue(work(10))).await?.wait().await?;
            waits.push((outcome.result.ok_or("it has no result")?.0 - enqueued) as f64 / 1000.0);
        }
        waits.sort_by(f64::total_cmp);
        let backlog = self.admin.status().await?.queues[0].backlog;
        Ok(format!("median {:.1} ms, slowest {:.1} ms, with {backlog} still queued", waits[10], waits[19]))
    }

    async fn drained(&self) -> Result {
        let mut idle_looks = 0;
        while idle_looks < 3 {
            sleep(Duration::from_millis(500)).await;
            idle_looks = if self.admin.status().await?.queues[0].has_work() { 0 } else { idle_looks + 1 };
        }
        Ok(())
    }

    async fn end(self, workers: impl IntoIterator<Item = Child>) -> Result {
        for mut worker in workers {
            worker.kill().await?;
        }
        self.backend.broker.delete(":results:followed").await?;
        Ok(self.admin.delete_queue("work").await?)
    }
}

async fn starts(tickets: &[backstop::Ticket<Work>]) -> Result<Vec<u64>> {
    let mut starts = Vec::new();
    for chunk in tickets.chunks(1000) {
        for outcome in futures::future::try_join_all(chunk.iter().map(backstop::Ticket::outcome)).await? {
            starts.push(outcome.result.ok_or("a job has no result")?.0);
        }
    }
    Ok(starts)
}

async fn behind_a_flood(
    name: &str,
    count: usize,
    of_flood: Option<&str>,
    edit: impl Fn(usize, Enqueue<Work>) -> Enqueue<Work>,
) -> Result {
    let site = Site::new()?;
    site.flood(count, work(10), |_, job| of_flood.into_iter().fold(job, Enqueue::tenant)).await?;
    let worker = site.worker(16)?;
    sleep(Duration::from_secs(1)).await;
    println!("{name}, behind {count}: {}", site.probe(edit).await?);
    let began = Instant::now();
    let purged = site.admin.purge("work", None, &Author::default()).await?;
    println!("  and a purge of the {purged} left took {:.1?}", began.elapsed());
    site.end([worker]).await
}

async fn many_tenants(takes_ms: u64, concurrency: usize) -> Result {
    const JOBS: usize = 50_000;
    const TENANTS: [usize; 4] = [0, 1, 1000, 10_000];
    let mut rates = TENANTS.map(|_| [Vec::new(), Vec::new()]);
    for _ in 0..3 {
        for (tenants, [enqueue, drain]) in TENANTS.into_iter().zip(&mut rates) {
            let (site, began) = (Site::new()?, Instant::now());
            let of_tenant = |number: usize, job| {
                number
                    .checked_rem(tenants)
                    .map(|tenant| tenant.to_string())
                    .into_iter()
                    .fold(job, Enqueue::tenant)
            };
            let tickets = site.flood(JOBS, work(takes_ms), of_tenant).await?;
            enqueue.push(JOBS as f64 / began.elapsed().as_secs_f64());
            let worker = site.worker(concurrency)?;
            site.drained().await?;
            let mut starts = starts(&tickets).await?;
            starts.sort();
            drain.push(1e6 * JOBS as f64 / (starts[JOBS - 1] - starts[0]) as f64);
            site.end([worker]).await?;
        }
    }
    for (tenants, rates) in TENANTS.into_iter().zip(rates) {
        let [enqueue, drain] = rates.map(|mut rates| *rates.select_nth_unstable_by(1, f64::total_cmp).1);
        println!("{tenants} tenants, jobs of {takes_ms} ms: enqueue {enqueue:.0}/s, drain {drain:.0}/s");
    }
    Ok(())
}

fn peak_megabytes(worker: &Child) -> Result<u64> {
    let status =
        std::fs::read_to_string(format!("/proc/{}/status", worker.id().ok_or("the worker has ended")?))?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).ok_or("there is no VmHWM")?;
    Ok(line.trim().trim_end_matches(" kB").parse::<u64>()? / 1000)
}

/// Each chunk's delays count from just before its own enqueue.
async fn delays(count: usize) -> Result {
    let site = Site::new()?;
    let (workers, mut random) = ([site.worker(16)?, site.worker(16)?], fastrand::Rng::with_seed(6));
    site.flood(1, work(0), |_, job| job).await?[0].wait().await?;
    let (idle, began) = (peak_megabytes(&workers[0])?, Instant::now());
    let (mut tickets, mut due) = (Vec::new(), Vec::new());
    while tickets.len() < count {
        let (delays, now) = (Vec::from_iter((0..500).map(|_| random.u64(..60_000))), micros_now());
        due.extend(delays.iter().map(|delay| now + 1000 * delay));
        tickets.extend(
            site.flood(500, work(0), |number, job| job.delay(Duration::from_millis(delays[number]))).await?,
        );
    }
    let enqueued = began.elapsed();
    site.drained().await?;
    let mut late = Vec::from_iter(
        starts(&tickets).await?.into_iter().zip(due).map(|(start, due)| (start as f64 - due as f64) / 1000.0),
    );
    late.sort_by(f64::total_cmp);
    let [least, median, p99, most] = [0, count / 2, count * 99 / 100, count - 1].map(|index| late[index]);
    let peak = peak_megabytes(&workers[0])?.max(peak_megabytes(&workers[1])?);
    println!(
        "{count} delays, enqueued in {enqueued:.1?}: late by {least:.1} ms at least, {median:.0} at the median, {p99:.0} at p99, \
         {most:.0} at most; a worker grew from {idle} MB to {peak}"
    );
    site.end(workers).await
}

/// A follow-up that got two results would have two ids, or two starts, in its events.
async fn follow_ups_under_kills() -> Result {
    let (site, mut kills) = (Site::new()?, 0);
    let parents = site.flood(10_000, Work { has_follow_up: true, ..work(100) }, |_, job| job).await?;
    let mut workers = [site.worker(32)?, site.worker(32)?, site.worker(32)?];
    let (mut events, mut results) = (site.producer.results("followed")?, HashMap::<_, HashSet<_>>::new());
    let read = async {
        while let Ok(received) = events.next().await {
            let report = received.ack().data;
            let (start, parent): (u64, JobId) =
                serde_json::from_value(report.outcome.result.unwrap_or_default())?;
            results.entry(parent).or_default().insert((report.job, start));
        }
        Err("the events broke off".into())
    };
    let kill = async {
        while site.admin.status().await?.queues[0].backlog > 0 {
            sleep(Duration::from_millis(fastrand::u64(500..2500))).await;
            workers[kills % 3].kill().await?;
            workers[kills % 3] = site.worker(32)?;
            kills += 1;
        }
        site.drained().await
    };
    let ended: Result = tokio::select! {
        ended = read => ended,
        ended = kill => ended,
    };
    ended?;
    let with = |count| {
        parents
            .iter()
            .filter(|parent| results.get(&parent.id()).map_or(0, HashSet::len).min(2) == count)
            .count()
    };
    println!("{kills} kills: {} follow-ups had one result, {} none, {} more", with(1), with(0), with(2));
    site.end(workers).await
}

#[tokio::main]
async fn main() -> Result {
    if let Ok(concurrency) = std::env::var("BENCH_WORKER") {
        return run_worker(concurrency.parse()?).await;
    }
    let words = Vec::from_iter(std::env::args().skip(1).filter(|word| !word.starts_with('-')));
    let is_picked = |name: &str| words.is_empty() || words.iter().any(|word| name.contains(word.as_str()));
    if is_picked("flood") {
        behind_a_flood("another tenant", 50_000, Some("large"), |number, job| job.tenant(number.to_string()))
            .await?;
    }
    if is_picked("priority") {
        behind_a_flood("high priority", 100_000, None, |_, job| job.priority(Priority::High)).await?;
    }
    if is_picked("tenants") {
        many_tenants(10, 64).await?;
        many_tenants(0, 256).await?;
    }
    if is_picked("delays") {
        delays(10_000).await?;
        delays(100_000).await?;
    }
    if is_picked("follow-ups") {
        follow_ups_under_kills().await?;
    }
    Ok(())
}
