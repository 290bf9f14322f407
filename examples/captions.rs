use backstop::{Backend, Failure, Fallback, Job, Pool, Producer, Worker};
use serde::{Deserialize, Serialize};
use std::time::Duration;

#[derive(Serialize, Deserialize)]
struct Caption {
    image: String,
}

impl Job for Caption {
    const KIND: &str = "caption";
    const QUEUE: &str = "captions";
    type Output = String;
}

async fn call_model(job: Caption) -> Result<String, Failure> {
    Err(Failure::transient(format!("503 for {}", job.image))) // Your provider, on a bad day.
}

#[tokio::main]
async fn main() -> backstop::Result<()> {
    let backend = Backend::memory(); // Or Backend::servers(amqp_url, redis_url, namespace)?
    let from_name = |job: Caption| Some(job.image.strip_suffix(".jpg")?.replace('-', " "));
    let pool = Pool::new("captions").concurrency(32).timeout(Duration::from_secs(2)).handle(call_model);
    let pool = pool.fallback(Fallback::new().simplified(from_name).human());
    tokio::spawn(Worker::new(backend.clone()).pool(pool).run());

    let job = Caption { image: "cat-on-a-sofa.jpg".into() };
    let outcome = Producer::new(backend).enqueue(job).key("photo-42").await?.wait().await?;
    println!("{:?}, served by {:?}", outcome.result, outcome.served_by);
    Ok(())
}
