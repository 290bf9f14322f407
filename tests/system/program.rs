//! The `backstop` program on real servers, with workers in processes of their own.

use crate::support::{proxy::Proxy, site::*, *};
use backstop_drill::Health;
use tokio::process::Command;

/// Comments of four kinds: two that a tiny model learns, one for a rough rule, and one that it cannot read.
fn comment(number: usize) -> String {
    let words = ["you idiot", "thanks a lot", "you idiot", "thanks a lot", "total scam", "спасибо большое"];
    format!("{} for post {number}", words[number % 6]).replace("большое for post", "большое за статью")
}

fn table(numbers: impl Iterator<Item = usize>) -> String {
    numbers.fold("id,text,label\n".to_owned(), |table, number| {
        format!("{table}{number},{},{}\n", comment(number), u8::from(comment(number).contains("idiot")))
    })
}

#[tokio::test(flavor = "multi_thread")]
async fn a_file_goes_through_an_outage_and_a_killed_worker_and_every_level_serves() {
    let settings = "concurrency = 4\npatience = '2s'\nreview.room = 3\ncache_fresh = '0s'\nlocal_model.file = 'tiny.model'\nswitches.recheck = false\n\
        rules = { seven = { terms = ['post 7'] }, rough = { terms = ['scam'], outage_only = true } }";
    let site = Site::new(settings).await;
    site.write("train.csv", table((10_000..13_000).filter(|number| number % 6 < 4)));
    site.run("model train train.csv --label label --out tiny.model").await;
    site.write("rows.csv", table(0..3000));
    site.write("earlier.txt", (2500..2600).map(comment).collect::<Vec<_>>().join("\n"));

    let (mut killed, _survivor) = (site.worker(), site.worker());
    site.run("enqueue earlier.txt").await;
    site.run("results earlier.txt --wait 60s").await;
    site.provider.set_health(Health {
        latency: millis(200),
        failure: Some(503),
        failing_after: 1000,
        ..Default::default()
    });
    site.run("enqueue rows.csv").await;
    eventually("some rows are answered", || async { site.provider.usage().answered > 600 }).await;
    killed.kill().await.unwrap();
    eventually("the outage has reached every row", || async {
        let queue = &site.json("status").await[0]["queues"][0];
        queue["review"] == 3 && queue["backlog"] == 0
    })
    .await;
    site.provider.set_health(Health::default());
    for item in site.json("review list").await {
        site.run(&format!("review decide {} allow", item["job"].as_str().unwrap())).await;
    }

    // The room that those left can fill again until the breakers have closed.
    eventually("every row is done", || async {
        for item in site.json("review list").await {
            site.run(&format!("review decide {} allow", item["id"].as_str().unwrap())).await;
        }
        counts(&site.json("results rows.csv --wait 2s").await, "state") == [("done".into(), 3000)].into()
    })
    .await;
    let outcomes = site.json("results rows.csv").await;
    assert_eq!(
        Vec::from_iter(counts(&outcomes, "served_by").keys()),
        ["cache", "human", "local_model", "primary", "rule", "simplified"]
    );
    for (number, outcome) in outcomes.iter().enumerate() {
        let action = match outcome["served_by"].as_str().unwrap() {
            "rule" | "simplified" => "block",
            "human" => "allow",
            _ => {
                if comment(number).contains("idiot") {
                    "block"
                } else {
                    "allow"
                }
            }
        };
        assert_eq!(
            (&outcome["id"], &outcome["result"]["action"]),
            (&number.to_string().into(), &action.into()),
            "{outcome}"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn after_a_flush_of_redis_jobs_are_listed_again_or_finish_with_no_restart() {
    let site = Site::new("patience = '0s'\nconcurrency = 1\nbatch = 4\nswitches.recheck = false").await;
    let worker = site.worker();
    site.write("parked.txt", "poison \u{1b}[31m\nwhile down");
    site.provider.set_health(Health { failure: Some(500), ..Default::default() });
    site.write("review.txt", "while down");
    site.run("enqueue review.txt").await;
    assert_eq!(site.json("results review.txt --wait 60s").await[0]["state"], "review");
    site.provider.set_health(Health::default());
    site.run("enqueue parked.txt").await;
    assert_eq!(site.json("results parked.txt --wait 60s").await[0]["state"], "dead");

    site.provider.set_health(Health { latency: secs(5), ..Default::default() });
    site.write("rows.csv", table(0..200));
    site.run("enqueue rows.csv").await;
    site.servers.redis(&["FLUSHALL"]);
    site.provider.set_health(Health::default());
    assert_eq!(
        counts(&site.json("results rows.csv --wait 60s").await, "state"),
        [("done".into(), 200)].into()
    );
    assert_eq!(site.json("review list").await[0]["payload"]["text"], "while down");
    let dead = site.json("dead list").await;
    assert_eq!((dead.len(), &dead[0]["id"], &dead[0]["cause"]), (1, &"1".into(), &"invalid".into()));
    let shown = site.run("dead show 1").await;
    assert!(
        shown.contains("HTTP 400") && shown.contains("backstop 0.") && !shown.contains('\u{1b}'),
        "{shown}"
    );

    let pid = worker.id().unwrap().to_string();
    Command::new("kill").args(["-TERM", &pid]).status().await.unwrap();
    assert!(within_limit(worker.wait_with_output()).await.unwrap().status.success());
    site.run("dead replay --all").await;
    let status = site.json("status").await.remove(0);
    let queue = &status["queues"][0];
    assert_eq!([&queue["backlog"], &queue["dead"], &queue["review"]], [1, 0, 1]);
    assert_eq!(status["alerts"][0]["name"], "no_worker");
}

#[tokio::test(flavor = "multi_thread")]
async fn moderate_on_servers_takes_up_what_an_outage_left() {
    let site = Site::new("patience = '0s'").await;
    site.write("rows.csv", table(0..20));
    site.provider.set_health(Health { failure: Some(401), ..Default::default() });
    assert_eq!(site.command("moderate rows.csv").output().await.unwrap().status.code(), Some(1));
    assert_eq!(site.json("review list").await.len(), 20);
    site.write("some.csv", table(0..5));
    site.run("enqueue some.csv --again").await;
    assert_eq!(site.json("review list").await.len(), 15);
    site.provider.set_health(Health::default());
    assert_eq!(counts(&site.json("moderate rows.csv").await, "served_by"), [("primary".into(), 20)].into());
    assert!(site.json("review list").await.is_empty());

    site.write("other.csv", "id,text\n0,thanks");
    assert_eq!(site.json("results other.csv --wait 200s").await[0]["state"], "unknown");
}

#[tokio::test(flavor = "multi_thread")]
async fn rows_are_delayed_cancelled_purged_and_expired_around_a_pause() {
    let site = Site::new("alerts.oldest_job = '0s'\nswitches.human = false").await;
    let (_worker, exit) = (site.worker(), async |arguments: &str| {
        let output =
            within_limit(site.command(arguments).stdin(std::process::Stdio::null()).output()).await.unwrap();
        (output.status.code().unwrap(), String::from_utf8(output.stderr).unwrap())
    });
    site.write("later.txt", "later");
    site.run("enqueue later.txt --delay 30days --priority low").await;
    eventually("it waits", || async { site.json("waiting").await.len() == 1 }).await;
    assert_eq!(site.json("results later.txt --wait 100ms").await[0]["cause"], "delayed");
    site.run("pause moderation").await;
    site.write("rows.csv", "text,tenant\nkept,a\ncancelled,a\npurged,b");
    site.write("stale.txt", "stale");
    site.run("enqueue rows.csv").await;
    site.run("enqueue stale.txt --expire-after 1ms").await;
    let status = site.run("status").await;
    assert!(status.contains("moderation (paused)") && status.contains("; the queue is paused"), "{status}");
    site.write("one.txt", "held");
    assert!(exit("moderate one.txt").await.1.contains("the queue is paused"));

    let rows = site.json("results rows.csv").await;
    let cancel = |row: usize| format!("cancel {} --tenant a", rows[row]["key"].as_str().unwrap());
    assert_eq!(site.json(&cancel(1)).await[0]["state"], "cancelled");
    for (arguments, cause) in [
        ("purge", "say --yes"),
        ("pause moderatoin", "did you mean"),
        ("cancel nothing", "nothing"),
        ("enqueue stale.txt --at 2h", "with its zone"),
    ] {
        let (code, said) = exit(arguments).await;
        assert!(code == 2 && said.contains(cause), "{arguments}: {said}");
    }
    assert_eq!(site.json("purge --tenant b --yes").await[0]["cancelled"], 1);
    site.run("resume").await;
    // A wait that any of these rows held up would outlast the test.
    let outcomes = site.json("results rows.csv --wait 1h --final").await;
    assert_eq!(
        Vec::from_iter(outcomes.iter().map(|outcome| &outcome["state"])),
        ["done", "cancelled", "cancelled"]
    );
    assert_eq!(site.json("results stale.txt --wait 1h --final").await[0]["cause"], "expired");
    assert_eq!(exit(&cancel(0)).await.0, 1);
    assert_eq!(site.json("purge --yes").await[0]["cancelled"], 1);
    assert_eq!(site.json("results later.txt --wait 1h").await[0]["state"], "cancelled");
}

#[tokio::test(flavor = "multi_thread")]
async fn amqps_and_rediss_work_with_a_trusted_certificate_only() {
    let mut site = Site::new("").await;
    let identity = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
    let rabbit = Proxy::with_tls(site.servers.amqp_port, &identity).await;
    let redis = Proxy::with_tls(site.servers.redis_port, &identity).await;
    site.write("rows.txt", "you idiot");
    let tls = [
        ("BACKSTOP_AMQP_URL", format!("amqps://localhost:{}", rabbit.port)),
        ("BACKSTOP_REDIS_URL", format!("rediss://localhost:{}", redis.port)),
    ];
    for (variable, url) in &tls {
        let output = site.command("status").env(variable, url).output().await.unwrap();
        assert!(String::from_utf8_lossy(&output.stderr).contains("certificate"), "{output:?}");
    }
    site.write("ca.pem", identity.cert.pem());
    site.env.extend(tls.into_iter().chain([("SSL_CERT_FILE", "ca.pem".into())]));
    assert_eq!(site.json("moderate rows.txt").await[0]["result"]["action"], "block");
}

#[tokio::test(flavor = "multi_thread")]
async fn bench_gives_its_figures_and_leaves_nothing_behind() {
    let site = Site::new("").await;
    let figures = site.json("bench --jobs 1001 --pack 25").await.remove(0);
    assert!(
        figures["enqueue_per_s"].as_u64() > Some(0) && figures["drain_per_s"].as_u64() > Some(0),
        "{figures}"
    );
    assert_eq!(site.json("status").await[0]["queues"].as_array().unwrap().len(), 1);
}
