//! `drill --servers` leaves the user's namespace alone, and nothing of its own behind.

use crate::support::{eventually, site::Site, within_limit};
use backstop::{Admin, Backend, Error};
use std::{collections::BTreeMap, process::Stdio};

const DRILL: &str = "drill rows.txt --servers --calm 500ms --max-waited 100% --scenario outage --length";

/// The degrade rule makes the drill's fleet write live settings too.
async fn site_with_a_backlog() -> Site {
    let site = Site::new(
        "degrade.failing = { error_rate = 0.5, level = 'cache', after = '0s', recover_after = '0s' }",
    )
    .await;
    site.write("rows.txt", String::from_iter((0..40).map(|row| format!("comment {row}\n"))));
    site.run("enqueue rows.txt").await;
    site
}

fn all_keys(site: &Site) -> BTreeMap<String, Option<Vec<u8>>> {
    let mut redis =
        redis::Client::open(("127.0.0.1", site.servers.redis_port)).unwrap().get_connection().unwrap();
    let keys: Vec<String> = redis::cmd("KEYS").arg("*").query(&mut redis).unwrap();
    keys.into_iter()
        .map(|key| (key.clone(), redis::cmd("DUMP").arg(key).query(&mut redis).unwrap()))
        .collect()
}

/// Runs a drill, with Ctrl-C once its degrade rule has fired if it is to be `interrupted`. Gives its exit status.
async fn drill_leaves_no_trace(length: &str, interrupted: bool) -> Option<i32> {
    let site = site_with_a_backlog().await;
    let before = all_keys(&site);
    let drill = site
        .command(&format!("{DRILL} {length}"))
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let own_key = || all_keys(&site).into_keys().find(|key| key.starts_with("drill-"));
    eventually("the drill has a namespace", || async { own_key().is_some() }).await;
    let namespace = own_key().unwrap().split(':').next().unwrap().to_owned();
    let backend = Backend::servers(&site.env[0].1, &site.env[1].1, &namespace).unwrap();
    if interrupted {
        eventually("the rule fires", || async { backend.broker.depth(":settings").await.unwrap().is_some() })
            .await;
        let pid = drill.id().unwrap().to_string();
        assert!(std::process::Command::new("kill").args(["-INT", &pid]).status().unwrap().success());
    }
    let output = within_limit(drill.wait_with_output()).await.unwrap();

    let (after, log) = (all_keys(&site), String::from_utf8_lossy(&output.stderr));
    assert!(
        after == before,
        "{:?}\n{log}",
        Vec::from_iter(after.keys().filter(|key| !before.contains_key(*key)))
    );
    assert!(backend.broker.depth(":settings").await.unwrap().is_none());
    assert!(matches!(Admin::new(backend).queues_meant(Some("moderation")).await, Err(Error::NotFound(_))));
    assert_eq!(site.provider.usage().requests, 0);
    assert_eq!(site.json("status").await[0]["queues"][0]["backlog"], 40);
    output.status.code()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_drill_that_ends_leaves_no_trace() {
    assert_eq!(drill_leaves_no_trace("2s", false).await, Some(0));
}

#[tokio::test(flavor = "multi_thread")]
async fn nor_does_one_that_is_interrupted() {
    assert_eq!(drill_leaves_no_trace("10m", true).await, Some(1));
}
