//! Image recognition through an outage, with all four levels: the main object only, a local ResNet-18, the cache
//! and a person. It fetches the model (45 MiB) once.

use backstop::{
    Admin, Backend, Failure, Fallback, Filter, Job, Pool, Producer, State, Ticket, Worker,
    moderation::{Classifier, Image},
};
use serde::{Deserialize, Serialize};
use std::{
    error::Error,
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

#[derive(Serialize, Deserialize)]
struct Recognise {
    image: Image,
    /// What the uploader called it, if anything.
    title: Option<String>,
}

impl Job for Recognise {
    const KIND: &str = "recognise";
    /// The objects in the picture, the main one first.
    type Output = Vec<String>;
}

static IS_DOWN: AtomicBool = AtomicBool::new(false);

/// The likeliest objects, each with its score.
fn objects(model: &Classifier, job: &Recognise) -> backstop::Result<Vec<(String, f32)>> {
    let names = model.labels().iter().map(|label| label.split(',').next().unwrap_or(label).to_owned());
    let mut objects: Vec<_> = names.zip(model.scores(&job.image.decode(64_000_000)?)?).collect();
    objects.sort_by(|a, b| b.1.total_cmp(&a.1));
    Ok(objects)
}

/// Stands in for your provider, with the same network.
fn call_provider(model: &Classifier, job: &Recognise) -> Result<Vec<String>, Failure> {
    if IS_DOWN.load(Relaxed) {
        return Err(Failure::transient("503"));
    }
    Ok(objects(model, job).map_err(Failure::invalid)?.into_iter().take(3).map(|(name, _)| name).collect())
}

fn pool(model: Arc<Classifier>) -> Pool {
    let provider = Arc::clone(&model);
    let main_object = |job: Recognise| Some(vec![job.title?.rsplit(' ').next()?.to_lowercase()]);
    let resnet = move |job: Recognise| {
        let (name, score) = objects(&model, &job).ok()?.into_iter().next()?;
        (score > 0.6).then(|| vec![name])
    };
    let chain =
        Fallback::new().simplified(main_object).local_model(resnet).time_limit(Duration::from_secs(10));
    Pool::new(Recognise::QUEUE)
        .handle_blocking(move |job| call_provider(&provider, &job))
        .fallback(chain.cache(Fallback::LONGEST_CACHE).human())
        // So that the example need not wait an hour for a stale verdict, or a minute for review.
        .configure(|queue| (queue.cache_fresh, queue.patience) = (Duration::ZERO, Duration::from_secs(1)))
        .configure_provider(Recognise::QUEUE, |provider| provider.breaker.cool_down = Duration::from_secs(1))
}

async fn show(name: &str, ticket: &Ticket<Recognise>) -> backstop::Result<()> {
    let outcome = ticket.wait().await?;
    let by = outcome.served_by.map(|by| by.to_string()).unwrap_or_default();
    println!("{name:10} {by:12} revision {}  {:?}", outcome.revision, outcome.result.unwrap_or_default());
    Ok(())
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let model = Classifier::load(&Classifier::fetch("microsoft/resnet-18").await?)?;
    let backend = Backend::memory();
    tokio::spawn(Worker::new(backend.clone()).pool(pool(Arc::new(model))).run());
    let producer = Producer::new(backend.clone());
    let enqueue = async |name: &str, title: Option<&str>| {
        let image = Image::open(
            &Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("examples/pictures/{name}.png")),
        )?;
        producer.enqueue(Recognise { image, title: title.map(String::from) }).await
    };

    show("envelope", &enqueue("envelope", None).await?).await?;
    println!("The provider goes down.");
    IS_DOWN.store(true, Relaxed);
    let (titled, untitled) =
        (enqueue("clock", Some("Our kitchen clock")).await?, enqueue("clock", None).await?);
    show("clock", &titled).await?;
    show("clock", &untitled).await?;
    show("envelope", &enqueue("envelope", None).await?).await?;

    let unclear = enqueue("smudge", None).await?;
    unclear.wait_until(|state| state == State::Review).await?;
    let reviewer = Admin::new(backend).reviewer(Recognise::QUEUE, "reviewer").await?;
    while reviewer.next(&Filter::default()).await?.is_none() {
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    reviewer.decide(unclear.id(), &["smudge"], "nothing to be seen").await?;
    show("smudge", &unclear).await?;

    println!("The provider is back, and checks the guesses.");
    IS_DOWN.store(false, Relaxed);
    for ticket in [titled, untitled] {
        ticket.wait_final().await?;
        show("clock", &ticket).await?;
    }
    Ok(())
}
