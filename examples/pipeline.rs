//! Reads a scan, and then classifies its text. While the reader is degraded, the second step is skipped.

use backstop::{Admin, Assignments, Author, Backend, Failure, Fallback, Job, Pool, Producer, Task, Worker};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
struct Ocr {
    scan: String,
}

impl Job for Ocr {
    const KIND: &str = "ocr";
    type Output = String;
}

#[derive(Serialize, Deserialize)]
struct Classify {
    text: String,
}

impl Job for Classify {
    const KIND: &str = "classify";
    type Output = String;
}

async fn ocr(task: Task<Ocr>) -> Result<String, Failure> {
    let text = format!("Invoice, as read from {}", task.job.scan); // Your OCR model.
    task.follow_up_with(Classify { text: text.clone() }, |job| job.key(&task.key));
    Ok(text)
}

async fn classify(job: Classify) -> Result<String, Failure> {
    Ok(if job.text.starts_with("Invoice") { "accounts" } else { "other" }.into()) // Your classifier.
}

#[tokio::main]
async fn main() -> backstop::Result<()> {
    let backend = Backend::memory();
    let name_only = Fallback::new().simplified(|job: Ocr| Some(job.scan));
    let worker = Worker::new(backend.clone()).pool(Pool::new("ocr").handle(ocr).fallback(name_only));
    tokio::spawn(worker.pool(Pool::new("classify").handle(classify)).run());
    let (producer, admin) = (Producer::new(backend.clone()), Admin::new(backend).assuming("ocr"));
    let read = async |scan: &str| producer.enqueue(Ocr { scan: scan.into() }).key(scan).await?.wait().await;
    let class_of = async |scan: &str| {
        let class = producer.lookup("classify", None, scan)?.wait_until(|outcome| outcome.is_final()).await?;
        backstop::Result::Ok(class.outcome.result)
    };

    read("a.png").await?;
    println!("a.png: {:?}", class_of("a.png").await?);

    admin.switch("ocr", Assignments::parse(["level=simplified"])?, &Author::default()).await?;
    assert!(read("b.png").await?.provisional);
    assert!(producer.lookup("classify", None, "b.png")?.report().await?.is_none());
    println!("b.png: only guessed, so not classified");

    // When the primary checks its guess, the second step follows after all.
    admin.switch("ocr", Assignments::parse(["level=primary"])?, &Author::default()).await?;
    println!("b.png: {:?}", class_of("b.png").await?);
    Ok(())
}
