//! Four worker processes on real servers, run by the program's own commands.

use crate::support::{site::*, *};
use backstop_drill::Health;
use tokio::process::Child;

const ROUGH: &str = "rules.all = { terms = ['comment'], outage_only = true }";

async fn four_workers(site: &Site) -> [Child; 4] {
    let workers = [(); 4].map(|()| site.worker());
    eventually("they are up", || async {
        site.json("status").await[0]["workers"].as_array().unwrap().len() == 4
    })
    .await;
    workers
}

/// Runs a file of so many rows, over so many distinct texts, and counts who served them.
async fn run_rows(site: &Site, rows: usize, distinct: usize) -> Vec<(String, usize)> {
    let salt = fastrand::u32(..);
    site.write(
        "rows.csv",
        (0..rows).fold("id,text\n".to_owned(), |file, row| {
            file + &format!("{row},comment {salt} {}\n", row % distinct)
        }),
    );
    site.run("enqueue rows.csv").await;
    counts(&site.json("results rows.csv --wait 120s").await, "served_by").into_iter().collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_fleet_pays_once_for_each_text_and_stops_calling_in_an_outage() {
    let site = Site::new(ROUGH).await;
    let _workers = four_workers(&site).await;
    run_rows(&site, 10_000, 100).await;
    assert!(site.provider.usage().inputs <= 200, "{:?}", site.provider.usage());

    site.run("config set queues.moderation.batch=1 providers.main.breaker.cool_down=10min").await;
    site.provider.set_health(Health { failure: Some(503), ..Default::default() });
    let before = site.provider.usage().requests;
    assert_eq!(run_rows(&site, 3000, 3000).await, [("simplified".into(), 3000)]);
    assert!(site.provider.usage().requests - before <= 4 * 16 + 200, "{:?}", site.provider.usage());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_switch_holds_on_every_worker_through_a_flush_and_a_restart() {
    let plan = "[plans.storm.queues.moderation.switches]\nlevel = 'default'\ndefault.action = 'allow'";
    let site = Site::new(&format!("{ROUGH}\n{plan}")).await;
    let workers = four_workers(&site).await;
    let changed = site.json("switch level=simplified --why outage --by ops").await.remove(0);
    assert_eq!((changed["applied"].as_array().unwrap().len(), &changed["version"]), (4, &1.into()));
    site.servers.redis(&["FLUSHALL"]);
    assert_eq!(run_rows(&site, 200, 200).await, [("simplified".into(), 200)]);

    site.run("plan apply storm").await;
    for mut worker in workers {
        worker.kill().await.unwrap();
    }
    site.servers.redis(&["FLUSHALL"]);
    let _workers = four_workers(&site).await;
    assert_eq!(run_rows(&site, 200, 200).await, [("default".into(), 200)]);
    assert!(
        site.run("config show").await.contains("storm")
            && site.run("status").await.contains("at level default")
    );
    site.run("plan undo storm").await;
    assert_eq!(
        (run_rows(&site, 200, 200).await, site.provider.usage().requests),
        (vec![("simplified".into(), 200)], 0)
    );

    site.run("config rollback 0").await;
    site.run("breaker open main").await;
    assert_eq!(run_rows(&site, 20, 20).await, [("simplified".into(), 20)]);
    site.run("breaker auto main").await;
    assert_eq!(run_rows(&site, 20, 20).await, [("primary".into(), 20)]);
    let history = site.json("config history").await;
    assert_eq!((history.len(), &history[0]["by"], &history[0]["why"]), (6, &"ops".into(), &"outage".into()));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_model_server_gets_jobs_from_a_file_with_no_rust_written() {
    let (site, vendor) = (
        Site::new("").await,
        vendor::Vendor::start(|job| (200, job["words"].as_array().unwrap().len().into())).await,
    );
    site.write(
        "backstop.toml",
        format!(
            "providers.own = {{ kind = 'http', url = '{}' }}\nqueues.counts.provider = 'own'",
            vendor.url
        ),
    );
    site.write("jobs.jsonl", "\u{feff}{\"words\": [\"a\", \"b\"]}\r\n\r\nnot JSON\r\n{\"words\": []}");
    site.run("config check").await;
    let _worker = site.worker();
    for _ in 0..2 {
        let output = site.command("submit jobs.jsonl --queue counts --wait 60s").output().await.unwrap();
        let lines =
            serde_json::Deserializer::from_slice(&output.stdout).into_iter::<serde_json::Value>().flatten();
        assert_eq!(
            Vec::from_iter(lines.map(|line| format!("{} {}", line["line"], line["result"]))),
            ["1 2", "4 0"]
        );
        assert!(
            output.status.code() == Some(2)
                && String::from_utf8_lossy(&output.stderr).contains("line 3: it is not JSON")
        );
    }
    assert_eq!(vendor.take().len(), 2);
}
