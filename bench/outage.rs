//! What a provider's outage costs on real servers, with the default settings and a warm model.
//!
//! Run `cargo bench --bench outage -- FILE.csv LABEL_COLUMN`, with `BACKSTOP_AMQP_URL` and `BACKSTOP_REDIS_URL`
//! set. It exits 1 if a figure is past its bound.

use backstop::{Backend, Job, Pool, Producer, Settings, Worker};
use backstop_drill::{Bounds, Drill, Figures, Options, Sample, SampleRow, Scenario, Venue};
use serde::{Deserialize, Serialize};
use std::{
    collections::HashMap,
    error::Error,
    process::ExitCode,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};
use tokio::time::{Instant, interval_at, sleep};
use tokio_util::sync::CancellationToken;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const SECOND: Duration = Duration::from_secs(1);
/// Longer than the default patience, so that jobs reach people.
const FAULT: Duration = Duration::from_secs(75);
/// The other queue is kept this many jobs behind, so that it runs as fast as it can.
const BACKLOG: u64 = 4000;
/// The median enqueue may differ by the larger of this share and these milliseconds, and count as unchanged.
const NOISE: (f64, f64) = (0.1, 0.2);

#[derive(Serialize, Deserialize)]
struct NoOp(u64);

impl Job for NoOp {
    const KIND: &str = "no_op";
    const QUEUE: &str = "other";
    type Output = ();
}

/// The jobs that another queue finishes in each second, until `stop`.
async fn other_queue(backend: Backend, stop: &CancellationToken) -> Result<Vec<u64>> {
    let (done, mut seconds) = (Arc::new(AtomicU64::new(0)), Vec::new());
    let counter = Arc::clone(&done);
    let pool = Pool::new(NoOp::QUEUE).concurrency(256).handle(move |_: NoOp| {
        counter.fetch_add(1, Relaxed);
        async { Ok(()) }
    });
    let feed = async {
        let (producer, mut sent) = (Producer::new(backend.clone()), 0);
        while !stop.is_cancelled() {
            let wanted = done.load(Relaxed) + BACKLOG;
            producer.enqueue_all((sent..wanted).map(|number| producer.enqueue(NoOp(number)))).await?;
            sent = wanted;
            sleep(SECOND / 50).await;
        }
        Result::Ok(())
    };
    let count = async {
        let (mut ticks, mut before) = (interval_at(Instant::now() + SECOND, SECOND), 0);
        while stop.run_until_cancelled(ticks.tick()).await.is_some() {
            let now = done.load(Relaxed);
            seconds.push(now - std::mem::replace(&mut before, now));
        }
    };
    let (ran, fed, ()) = tokio::join!(
        Worker::new(backend.clone()).without_schedules().pool(pool).run_until(stop.cancelled()),
        feed,
        count
    );
    ran?;
    fed.map(|()| seconds)
}

struct Bench {
    rows: Vec<SampleRow>,
    label: String,
    venue: Venue,
}

impl Bench {
    fn drill(&self, rate: f64, calm: Duration) -> backstop::Result<Drill> {
        let options = Options { rate, calm, length: FAULT, errors: vec![0.3], ..Default::default() };
        let sample = Sample::new(self.rows.clone(), Some(self.label.clone()));
        Drill::new((&Settings::default(), "moderation"), options, Bounds::default(), |_| sample)
    }

    /// At a rate that the last quarter of 20,000 rows can keep up until the fault ends.
    async fn play(&self, scenario: Scenario) -> Result<Figures> {
        let drill = self.drill(50.0, 20 * SECOND)?;
        Ok(drill.play(drill.stage(&self.venue, scenario).await?).await?)
    }

    /// The other queue's jobs a second: in the calm before and after an outage, and in it.
    async fn isolation(&self) -> Result<(f64, f64)> {
        const CALM: usize = 30;
        let (drill, stop) = (self.drill(200.0, CALM as u32 * SECOND)?, CancellationToken::new());
        let stage = drill.stage(&self.venue, Scenario::Outage).await?;
        let other = other_queue(stage.backend().clone(), &stop);
        let play = async {
            let _stop = stop.drop_guard_ref();
            drill.play(stage).await
        };
        let (seconds, played) = tokio::join!(other, play);
        let (seconds, _) = (seconds?, played?);
        let mean = |seconds: &[u64]| seconds.iter().sum::<u64>() as f64 / seconds.len() as f64;
        // Its first seconds go on making queues, and the first half of the last calm may have re-checks.
        let calm = [&seconds[CALM / 2..CALM], &seconds[seconds.len() - CALM / 2..]].concat();
        Ok((mean(&calm), mean(&seconds[CALM..][..FAULT.as_secs() as usize])))
    }

    async fn run(&self) -> Result<bool> {
        let mut has_passed = true;
        let mut show = |holds: bool, figure: String| {
            println!("{} {figure}", if holds { "ok  " } else { "FAIL" });
            has_passed &= holds;
        };
        let Figures { jobs, failed, waited, review, wrong, repeats, calm, steps, .. } =
            self.play(Scenario::Outage).await?;
        show(failed == 0, format!("outage: {failed} of {jobs} jobs failed ({repeats} repeat a row)"));
        let [waited, review, wrong] = [waited, review, wrong].map(|share| 100.0 * share);
        let others = format!("{review:.1}% reached a person, {wrong:.1}% were guessed wrongly");
        show(waited < 12.0, format!("outage: {waited:.1}% waited for the primary or a person; {others}"));
        let (before, during) = (calm.enqueue, steps[0].enqueue);
        let [p50, p99] = [(before.p50_ms, during.p50_ms), (before.p99_ms, during.p99_ms)]
            .map(|(before, during)| format!("{before:.2} ms before and {during:.2} ms in it"));
        let is_unchanged = during.p50_ms - before.p50_ms <= (NOISE.0 * before.p50_ms).max(NOISE.1);
        show(is_unchanged, format!("outage: the median enqueue took {p50}; p99, {p99}"));

        let (calm, during) = self.isolation().await?;
        let kept = 100.0 * during / calm;
        show(
            kept >= 95.0,
            format!("outage: another queue ran {during:.0} jobs/s, against {calm:.0} ({kept:.1}%)"),
        );

        let Figures { jobs, failed, review, .. } = self.play(Scenario::Errors).await?;
        let figure = format!(
            "30% errors: {:.2}% of {jobs} jobs reached a person, and {failed} failed",
            100.0 * review
        );
        show(review < 0.005 && failed == 0, figure);
        Ok(has_passed)
    }
}

#[tokio::main]
async fn main() -> Result<ExitCode> {
    let arguments: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with("--")).collect();
    let [file, label] = &arguments[..] else { return Err("name a CSV file and its column of labels".into()) };
    let mut rows = Vec::new();
    for row in csv::Reader::from_path(file)?.deserialize::<HashMap<String, String>>() {
        let mut row = row?;
        let mut cell = |column: &str| row.remove(column).ok_or(format!("{file} has no column {column:?}"));
        rows.push(SampleRow { text: cell("text")?, score: cell(label)?.parse()?, ..Default::default() });
    }
    let bench = Bench { rows, label: label.clone(), venue: Venue::servers(&Settings::default().with_env()) };
    let has_passed = tokio::select! {
        has_passed = bench.run() => has_passed,
        _ = tokio::signal::ctrl_c() => Err("interrupted".into()),
    };
    bench.venue.close().await?;
    Ok(if has_passed? { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
