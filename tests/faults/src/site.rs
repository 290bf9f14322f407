//! A deployment under load, and the reader of its outcomes.

use crate::{
    check::{Findings, check},
    fleet::{self, Member},
    journal::{self, Journal, Line, now},
    process::{output_of, servers},
    rabbits,
    redises::Redises,
    roles::{PRODUCERS, QUEUE, RATE, RESULTS, Role, SETTINGS, STOP, tenant_of},
};
use anyhow::{Result, ensure};
use backstop::{Admin, Backend, Producer, Settings, State};
use std::{
    fs,
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};
use tempfile::TempDir;
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

/// With no result for this long, whatever is unfinished is lost or stuck.
const GIVING_UP: Duration = Duration::from_secs(60);

/// The processes come first, so that they end before their folder goes.
pub struct Site {
    pub fleet: Vec<Member>,
    pub rabbits: Vec<rabbits::Node>,
    pub redises: Redises,
    pub journal: Arc<Journal>,
    results: Arc<AtomicU64>,
    backend: Backend,
    _reader: AbortOnDropHandle<Result<()>>,
    folder: TempDir,
}

impl Site {
    /// `more` is further settings of the queue.
    pub async fn start(is_cluster: bool, rate: u64, more: &str) -> Result<Self> {
        output_of(&mut servers(["install"])).await?;
        let mut folder = TempDir::with_prefix("backstop-faults-")?;
        folder.disable_cleanup(true);
        let path = folder.path();
        println!("The journal and the logs are in {}, and stay there unless this passes.", path.display());
        let (rabbits, redises) = tokio::try_join!(
            rabbits::start(path, if is_cluster { 3 } else { 1 }),
            Redises::start(path, is_cluster)
        )?;
        let amqp_url =
            Vec::from_iter(rabbits.iter().map(|node| format!("amqp://127.0.0.1:{}", node.relay.port)))
                .join(",");
        let settings = format!(
            "amqp_url = '{amqp_url}'\nredis_url = '{}'\n[queues.{QUEUE}]\nresults = '{RESULTS}'\nconcurrency = 64\nmax_hold = '2s'\n\
             retry = {{ quick_attempts = 2, delay = '500ms' }}\n{more}",
            redises.url()
        );
        fs::write(path.join(SETTINGS), &settings)?;
        fs::write(path.join(RATE), (rate / PRODUCERS).to_string())?;
        let (backend, journal) =
            (Backend::from_settings(&Settings::parse(&settings)?)?, Arc::new(Journal::open(path, "site")?));
        let results = Arc::default();
        let reader = tokio::spawn(read_results(
            Producer::new(backend.clone()),
            Arc::clone(&journal),
            Arc::clone(&results),
        ));
        Ok(Self {
            fleet: fleet::start(path)?,
            rabbits,
            redises,
            journal,
            results,
            backend,
            _reader: AbortOnDropHandle::new(reader),
            folder,
        })
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn those(&self, role: Role) -> Vec<&Member> {
        self.fleet.iter().filter(|member| member.role == role).collect()
    }

    /// How many results have been read, repeats included.
    pub fn results(&self) -> u64 {
        self.results.load(Relaxed)
    }

    /// How long it takes until every producer has had a confirm, every worker has started a job, and a result has come.
    pub async fn time_to_resume(&self) -> Result<Duration> {
        let workers = self.fleet.iter().filter(|member| member.role != Role::Operator);
        // What was under way may still be written down, so the first second does not count.
        let marks = || {
            Vec::from_iter(
                workers
                    .clone()
                    .map(|member| (member.name(), member.written()))
                    .chain([("results".into(), self.results())]),
            )
        };
        let began = Instant::now();
        sleep(Duration::from_secs(1)).await;
        let before = marks();
        while let Some(((name, _), _)) =
            marks().into_iter().zip(&before).find(|((_, now), (_, before))| *now <= before + 1)
        {
            ensure!(began.elapsed() < 2 * GIVING_UP, "{name} never resumed");
            sleep(Duration::from_millis(50)).await;
        }
        for member in &self.fleet {
            ensure!(!member.process.lock().await.has_ended(), "{} has ended by itself", member.name());
        }
        Ok(began.elapsed())
    }

    /// Stops the producers, and lets the workers finish.
    pub async fn finish(&self) -> Result<(Vec<Line>, Findings)> {
        fs::write(self.folder().join(STOP), "")?;
        for producer in self.those(Role::Producer) {
            ensure!(producer.process.lock().await.wait().await?, "{} failed", producer.name());
        }
        let (mut results, mut since) = (self.results(), Instant::now());
        loop {
            sleep(Duration::from_secs(2)).await;
            if std::mem::replace(&mut results, self.results()) != results {
                since = Instant::now();
                continue;
            }
            let is_idle =
                !Admin::new(self.backend.clone()).status_of(&[QUEUE.into()]).await?.queues[0].has_work();
            let lines = journal::read_all(self.folder())?;
            let mut findings = check(&lines);
            if findings.unfinished.is_empty() && is_idle || since.elapsed() > GIVING_UP {
                findings.is_left_with_work = !is_idle;
                return Ok((lines, findings));
            }
        }
    }

    pub async fn report(&self, findings: &Findings) -> Result<()> {
        let Findings { jobs, runs, repeated_after_loss, begun_at_thaw, is_left_with_work, .. } = findings;
        println!(
            "{jobs} jobs, {runs} runs; repeated because Redis lost data: {repeated_after_loss}; begun at a thaw: {begun_at_thaw}"
        );
        println!("The queue is left with work: {is_left_with_work}");
        for (what, keys) in [
            ("Lost or stuck", &findings.unfinished),
            ("With two results", &findings.two_results),
            ("Run again when finished", &findings.ran_again),
            ("With a result that no run gave", &findings.made_up),
        ] {
            println!("{what}: {}", keys.len());
            for key in keys.iter().take(10) {
                let lookup =
                    Producer::new(self.backend.clone()).lookup(QUEUE, tenant_of(*key), &key.to_string())?;
                println!(
                    "  key {key}: {:?}",
                    lookup.report().await?.map(|report| (report.outcome.state, report.outcome.cause))
                );
            }
        }
        Ok(())
    }

    pub fn end(mut self, has_passed: bool) -> bool {
        println!("{}", if has_passed { "Passed" } else { "FAILED" });
        self.folder.disable_cleanup(!has_passed);
        has_passed
    }
}

async fn read_results(producer: Producer, journal: Arc<Journal>, count: Arc<AtomicU64>) -> Result<()> {
    let mut results = producer.results(RESULTS)?;
    loop {
        let Ok(received) = results.next().await else {
            sleep(Duration::from_millis(200)).await;
            continue;
        };
        let outcome = &received.event.data.outcome;
        if outcome.state == State::Done {
            let run = outcome.result.as_ref().and_then(|run| run.as_u64()).unwrap_or_default();
            journal.write([Line::Done { key: outcome.key.parse()?, run, at: now() }]);
            count.fetch_add(1, Relaxed);
        }
        received.ack();
    }
}
