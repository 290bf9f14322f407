//! The program's commands for the four levels, on real servers and with workers in processes of their own.

use crate::support::{forum::usual, site::*, *};
use backstop_drill::Health;
use serde_json::json;

fn table(count: usize) -> String {
    let texts = usual(count).into_iter().map(|job| job.text.replace("moron", "idiot"));
    texts.fold("text,label\n".into(), |table, text| {
        format!("{table}{text},{}\n", u8::from(text.contains("idiot")))
    })
}

#[tokio::test(flavor = "multi_thread")]
async fn with_only_a_provider_the_fleet_learns_answers_an_outage_and_checks_itself_afterwards() {
    let site = Site::new("patience = '1s'").await;
    let _workers = [site.worker(), site.worker()];
    site.write("healthy.csv", table(2000));
    site.run("enqueue healthy.csv").await;
    site.run("results healthy.csv --wait 60s").await;
    eventually("it has learned", || async {
        site.json("model status").await[0]["outage"]["measured_on"].as_u64() > Some(1500)
    })
    .await;
    assert!(site.run("model status").await.contains("left to reviewers"));
    assert!(site.run("model eval").await.contains("category harassment"));

    site.provider.set_health(Health { failure: Some(503), ..Default::default() });
    site.write("outage.csv", table(600) + "Спасибо за статью,0\n");
    site.run("enqueue outage.csv").await;
    let guessed = site.json("results outage.csv --wait 60s").await;
    assert!(counts(&guessed, "served_by")["local_model"] > 540, "{:?}", counts(&guessed, "served_by"));
    eventually("the rest is in review", || async {
        !site.json("review list --cause outage").await.is_empty()
    })
    .await;

    site.run("model export --out fleet.model").await;
    let evaluation =
        site.json("model eval outage.csv --label label --model fleet.model --per-hour 1000").await.remove(0);
    assert!(
        evaluation["outage"]["missed"].as_f64() < Some(0.025)
            && evaluation["outage"]["to_review_per_hour"].as_u64() < Some(100)
    );

    site.provider.set_health(Health::default());
    eventually("every row has the primary's verdict", || async {
        site.json("results outage.csv --wait 5s --final").await.iter().all(|outcome| outcome["revision"] == 2)
    })
    .await;
    let queue = &site.json("status").await[0]["queues"][0];
    assert_eq!([&queue["review"], &queue["rechecks"]], [0, 0]);
    let forgotten = site.json("forget --provider main --since 1h").await.remove(0);
    assert!(forgotten["cached"].as_u64() > Some(2500) && forgotten["models"] != json!([]), "{forgotten}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_picture_on_a_block_list_is_appealed_looked_at_and_decided() {
    let site = Site::new("images = {}\nrules.known.hashes_file = 'known.pdq'").await;
    let clock = include_bytes!("../../examples/pictures/clock.png");
    site.write("clock.png", clock);
    site.write("known.pdq", site.run("rules hash clock.png").await);
    site.write("photos.csv", "id,photo\n7,clock.png\n");
    assert_eq!(site.json("rules try photos.csv --image photo").await[0]["rule"], "known");
    let bad_rule =
        site.command("config set queues.moderation.rules.a.patterns=['(']").output().await.unwrap();
    assert_eq!(bad_rule.status.code(), Some(2), "it needs no worker to refuse that");
    site.write("bad.csv", "id,photo\n8,backstop.toml\n");
    let refused = site.command("enqueue bad.csv --image photo").output().await.unwrap();
    assert!(
        refused.status.code() == Some(2) && String::from_utf8_lossy(&refused.stderr).contains("not an image")
    );

    let (_worker, outcome) =
        (site.worker(), async || site.json("results photos.csv --image photo --wait 60s").await.remove(0));
    site.run("enqueue photos.csv --image photo").await;
    assert_eq!(outcome().await["result"]["rule"], "known");
    site.run("enqueue photos.csv --image photo --appeal mine --priority high").await;
    assert_eq!(outcome().await["cause"], "appeal");

    let shown = site.run("review next --by ann --draw --save-image seen.png").await;
    assert!(shown.contains("appeal: mine") && shown.contains("6 KiB") && shown.contains('▀'), "{shown}");
    assert_eq!(std::fs::read(site.folder.path().join("seen.png")).unwrap(), clock);
    assert_eq!(site.command("review decide 7 block --by lee").output().await.unwrap().status.code(), Some(2));
    for command in [
        "escalate 7 --by ann",
        "decide 7 block --by lee",
        "undo --by lee",
        "decide 7 allow --by lee --why fine",
    ] {
        site.run(&format!("review {command}")).await;
    }
    assert_eq!(outcome().await["result"]["action"], "allow");
    let record = site.json("review log").await;
    assert_eq!(
        Vec::from_iter(record.iter().map(|line| &line["act"])),
        ["escalated", "decided", "undone", "decided"]
    );
    assert_eq!([&record[3]["result"]["action"], &record[3]["reason"]], ["allow", "fine"]);
}
