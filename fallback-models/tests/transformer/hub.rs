//! Fetching, from a hub that the test serves itself.

use crate::{tiny::Tiny, tiny_images};
use backstop_fallback_models::{
    image::Classifier,
    transformer::{Transformer, fetch},
};
use backstop_job::Error;
use std::{
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    path::PathBuf,
    process::Command,
    sync::mpsc::{Receiver, channel},
};
use tempfile::TempDir;

/// Set in the process that does the fetching.
const FETCHER: &str = "BACKSTOP_TEST_FETCHER";

struct Hub {
    url: String,
    asked_for: Receiver<String>,
    cache: TempDir,
}

impl Hub {
    /// Like some mirrors, it names no commit in a 404, so the cache cannot record that a file is absent.
    fn serving(folder: PathBuf) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (record, asked_for) = channel();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let request: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                let name = request[0].split(' ').nth(1).unwrap().rsplit('/').next().unwrap();
                record.send(name.to_owned()).unwrap();
                let (status, body) = match std::fs::read(folder.join(name)) {
                    Ok(body) => (format!("200 OK\r\netag: \"{name}\"\r\nx-repo-commit: {:040}", 1), body),
                    Err(_) => ("404 Not Found".into(), Vec::new()),
                };
                write!(
                    stream,
                    "HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {}\r\n\r\n",
                    body.len()
                )
                .unwrap();
                if request[0].starts_with("GET") {
                    stream.write_all(&body).unwrap();
                }
            }
        });
        Self { url, asked_for, cache: TempDir::new().unwrap() }
    }

    /// The files that the calling test asks for when it is run again as the fetcher.
    /// That takes a new process, because only the environment can name a hub.
    fn files_asked_for(&self) -> Vec<String> {
        let output = Command::new(std::env::current_exe().unwrap())
            .args(["--exact", std::thread::current().name().unwrap()])
            .envs([(FETCHER, "1"), ("HF_ENDPOINT", &self.url)])
            .env("HF_HUB_CACHE", self.cache.path())
            .output()
            .unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
        let mut names: Vec<_> = self.asked_for.try_iter().collect();
        names.dedup();
        names
    }
}

#[tokio::test]
async fn a_cached_model_loads_without_a_request() {
    let cased = Tiny::new("bert", 3).with_file("tokenizer_config.json", r#"{"do_lower_case": false}"#);
    if std::env::var_os(FETCHER).is_some() {
        let fetched = Transformer::load(&fetch("test/tiny").await.unwrap()).unwrap();
        return assert_eq!(fetched.score(&["Rude"]).unwrap(), cased.score(&["Rude"]));
    }
    for tiny in [cased, Tiny::new("bert", 3).without_file("vocab.txt").with_tokenizer_json()] {
        let hub = Hub::serving(tiny.path().into());
        assert_eq!(hub.files_asked_for().last().unwrap(), "model.safetensors");
        assert_eq!(hub.files_asked_for(), [""; 0]);
    }
}

#[tokio::test]
async fn an_unsupported_model_is_refused_before_its_weights_are_fetched() {
    if std::env::var_os(FETCHER).is_some() {
        let error = fetch("test/tiny").await.unwrap_err();
        return assert!(matches!(&error, Error::Invalid(message) if message.contains("gpt2")), "{error:?}");
    }
    let tiny = Tiny::new("gpt2", 3);
    assert_eq!(Hub::serving(tiny.path().into()).files_asked_for(), ["config.json"]);
}

#[tokio::test]
async fn a_cached_image_classifier_loads_without_a_request() {
    if std::env::var_os(FETCHER).is_some() {
        return assert!(Classifier::load(&Classifier::fetch("test/tiny").await.unwrap()).is_ok());
    }
    let tiny = tiny_images::vit();
    let hub = Hub::serving(tiny.path().into());
    assert_eq!(hub.files_asked_for(), ["config.json", "preprocessor_config.json", "model.safetensors"]);
    assert_eq!(hub.files_asked_for(), [""; 0]);
}

#[tokio::test]
async fn an_unsupported_image_classifier_is_refused_before_its_weights_are_fetched() {
    if std::env::var_os(FETCHER).is_some() {
        return assert!(matches!(Classifier::fetch("test/tiny").await, Err(Error::Invalid(_))));
    }
    let tiny = Tiny::new("swin", 3);
    assert_eq!(Hub::serving(tiny.path().into()).files_asked_for(), ["config.json"]);
}

#[tokio::test]
async fn an_image_classifier_that_the_hub_does_not_give_is_unavailable() {
    if std::env::var_os(FETCHER).is_some() {
        return assert!(matches!(Classifier::fetch("test/tiny").await, Err(Error::Unavailable(_))));
    }
    let empty = TempDir::new().unwrap();
    assert_eq!(Hub::serving(empty.path().into()).files_asked_for(), ["config.json"]);
}
