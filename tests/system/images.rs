//! Pictures: as bytes or URLs, against hash lists, in the cache and before a classifier.

use crate::support::{forum::*, *};
use axum::{
    Router,
    extract::Path,
    http::StatusCode,
    response::{IntoResponse, Redirect},
    routing::get,
};
use backstop::{
    Backend,
    moderation::{Image, Moderate},
};
use std::sync::{Arc, Mutex, atomic::Ordering::SeqCst};
use tokio_util::task::AbortOnDropHandle;

const CLOCK: &[u8] = include_bytes!("../../examples/pictures/clock.png");
const SMUDGE: &[u8] = include_bytes!("../../examples/pictures/smudge.png");

fn enclosed(bytes: &[u8]) -> Moderate {
    Moderate::default().with_image(Image::from_bytes(bytes))
}

fn clock_as_a_mirrored_jpeg() -> Vec<u8> {
    let (clock, mut bytes) = (image::load_from_memory(CLOCK).unwrap(), std::io::Cursor::default());
    clock.fliph().into_rgb8().write_to(&mut bytes, image::ImageFormat::Jpeg).unwrap();
    bytes.into_inner()
}

fn clock_rule(more: &str) -> String {
    let hash = Image::from_bytes(CLOCK).decode(1 << 20).unwrap().hash().unwrap();
    format!("rules.known = {{ hashes = ['{hash}']{more} }}")
}

/// Serves whatever picture it is given at `/photo`, and notes each request.
struct Host {
    address: String,
    photo: Arc<Mutex<Vec<u8>>>,
    requests: Calls,
    _server: AbortOnDropHandle<std::io::Result<()>>,
}

impl Host {
    async fn start(redirects_to: &str) -> Self {
        let (photo, requests) = (Arc::new(Mutex::new(SMUDGE.to_vec())), Calls::default());
        let (served, noted, elsewhere) =
            (Arc::clone(&photo), requests.clone(), format!("http://{redirects_to}/photo"));
        let reply = async move |Path(path): Path<String>| {
            noted.push(&path);
            match path.as_str() {
                "photo" => served.lock().unwrap().clone().into_response(),
                "moved" => Redirect::temporary("/photo").into_response(),
                "away" => Redirect::temporary(&elsewhere).into_response(),
                "secret" => "password".into_response(),
                "huge" => [CLOCK, &vec![0; 7 << 20]].concat().into_response(),
                _ => StatusCode::NOT_FOUND.into_response(),
            }
        };
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let server = axum::serve(listener, Router::new().route("/{path}", get(reply))).into_future();
        Self { address, photo, requests, _server: AbortOnDropHandle::new(tokio::spawn(server)) }
    }

    fn job(&self, path: &str) -> Moderate {
        Moderate::default().with_image(Image::Url(format!("http://{}/{path}", self.address)))
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_url_is_fetched_only_from_a_listed_host_and_is_cached_by_its_content() {
    let unlisted = Host::start("").await;
    let listed = Host::start(&unlisted.address).await;
    let forum = Forum::running(Backend::memory(), &format!("images.hosts = ['{}']", listed.address)).await;
    let judge = async |job| forum.judge(job, None).await;

    assert_eq!(judge(listed.job("photo")).await, "primary allow");
    assert_eq!(*forum.judge.seen.lock().unwrap(), [enclosed(SMUDGE)], "the provider judges what was fetched");
    assert_eq!([judge(listed.job("moved")).await, judge(enclosed(SMUDGE)).await], ["cache allow"; 2]);
    *listed.photo.lock().unwrap() = CLOCK.into();
    assert_eq!(judge(listed.job("photo")).await, "primary allow");

    assert_eq!(
        [judge(unlisted.job("photo")).await, judge(unlisted.job("photo")).await],
        ["primary allow"; 2]
    );
    for (path, ending) in [
        ("away", "review: its image redirects"),
        ("huge", "review: its image is over 6144 KiB"),
        ("secret", "dead: its URL does not hold an image"),
        ("gone", "dead: fetching its image gave HTTP 404"),
    ] {
        let outcome = judge(listed.job(path)).await;
        assert!(outcome.starts_with(ending), "{outcome}");
    }
    assert_eq!(unlisted.requests.total(), 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_listed_picture_is_blocked_however_it_is_saved_and_one_that_cannot_be_seen_goes_to_review() {
    let (host, more) = (Host::start("").await, format!("images.max_pixels = 50176\n{}", clock_rule("")));
    let forum = Forum::running(Backend::memory(), &more).await;
    let mut large = std::io::Cursor::<Vec<u8>>::default();
    image::RgbImage::new(300, 300).write_to(&mut large, image::ImageFormat::Png).unwrap();
    for (job, ending) in [
        (enclosed(&clock_as_a_mirrored_jpeg()), "rule block known"),
        (enclosed(SMUDGE), "primary allow"),
        (enclosed(large.get_ref()), "max_pixels"),
        (enclosed(&CLOCK[..2000]), "review: it cannot be held to the block lists"),
        (host.job("photo"), "not in images.hosts"),
    ] {
        let outcome = forum.judge(job, None).await;
        assert!(outcome.contains(ending), "{outcome}");
    }
    assert_eq!(host.requests.total(), 0, "no host is listed by default");
}

#[tokio::test(start_paused = true)]
async fn in_an_outage_a_rough_hash_list_answers_and_a_clean_text_cannot_vouch_for_a_picture() {
    let forum = Forum::running(Backend::memory(), &clock_rule(", outage_only = true")).await;
    forum.teach(usual(1500)).await;
    forum.judge.is_down.store(true, SeqCst);
    assert_eq!(forum.judge(enclosed(CLOCK), None).await, "simplified block known");
    let with_picture = |word| {
        comments(20, &[word]).into_iter().map(|job| job.with_image(Image::from_bytes(SMUDGE))).collect()
    };
    assert_eq!(forum.guesses(with_picture("thanks")).await, [0, 0]);
    assert!(forum.guesses(with_picture("idiot")).await[1] > 15);
}

#[cfg(feature = "transformer")]
#[tokio::test(flavor = "multi_thread")]
async fn a_classifier_from_the_hub_is_level_2_for_pictures() {
    use backstop::moderation::Classifier;
    let model = "microsoft/resnet-18";
    let labels = Classifier::load(&Classifier::fetch(model).await.unwrap()).unwrap().labels().to_vec();
    let safe = serde_json::json!(Vec::from_iter(labels.iter().filter(|label| !label.contains("clock"))));
    let more =
        format!("local_model.certainty = 0.55\nimages = {{ classifier = '{model}', safe_labels = {safe} }}");
    let forum = Forum::running(Backend::memory(), &more).await;
    forum.judge.is_down.store(true, SeqCst);
    assert_eq!(forum.judge(enclosed(CLOCK), None).await, "local_model block");
    assert_eq!(forum.judge(enclosed(SMUDGE), None).await, "local_model allow");
    let with_text = Moderate::text("no model has read this").with_image(Image::from_bytes(SMUDGE));
    assert!(forum.judge(with_text, None).await.starts_with("review"));
}
