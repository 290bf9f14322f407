//! Hosts whose clocks differ by minutes: the program's processes run under libfaketime, against real servers.

use crate::support::{site::*, *};
use backstop::{Time, Timestamp};
use backstop_drill::{Health, SimulatedProvider};
use std::{
    path::{Path, PathBuf},
    process::Stdio,
    sync::{Arc, Mutex},
    time::SystemTime,
};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::Command,
};

const AHEAD: i64 = 420;
const BEHIND: i64 = -300;

/// `LIBFAKETIME`, or where a system's package puts it.
fn libfaketime() -> PathBuf {
    let of_debian = format!("/usr/lib/{}-linux-gnu", std::env::consts::ARCH);
    let usual = [&of_debian, "/usr/lib64", "/usr/lib", "/usr/local/lib"]
        .map(|folder| Path::new(folder).join("faketime/libfaketime.so.1"));
    let mut places = std::env::var_os("LIBFAKETIME").map(PathBuf::from).into_iter().chain(usual);
    places.find(|place| place.exists()).expect("libfaketime is installed; tests/run installs it")
}

/// Only its wall clock is off, as on a real host.
fn skewed(site: &Site, seconds: i64, arguments: &str) -> Command {
    let mut command = site.command(arguments);
    command.env("LD_PRELOAD", libfaketime()).env("FAKETIME", format!("{seconds:+}"));
    command.env("FAKETIME_DONT_FAKE_MONOTONIC", "1").stderr(Stdio::null());
    command
}

async fn enqueue(site: &Site, seconds: i64, text: &str, flags: &str) {
    site.write("row.txt", text);
    let output =
        skewed(site, seconds, format!("enqueue row.txt {flags}").trim()).stderr(Stdio::piped()).output();
    let output = within_limit(output).await.unwrap();
    assert!(output.status.success(), "{text}: {}", String::from_utf8_lossy(&output.stderr));
}

fn now() -> Timestamp {
    SystemTime::now().into()
}

fn time(text: &str) -> Timestamp {
    serde_json::from_value::<Time>(text.into()).unwrap().0
}

/// When a provider was asked about each text, by the true clock.
#[derive(Clone, Default)]
struct Asked(Arc<Mutex<Vec<(String, Timestamp)>>>);

impl Asked {
    fn times(&self, start: &str) -> Vec<Timestamp> {
        self.0.lock().unwrap().iter().filter(|(text, _)| text.starts_with(start)).map(|(_, at)| *at).collect()
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn delays_deadlines_leases_rates_and_schedules_hold_when_hosts_clocks_differ_by_minutes() {
    let (site, asked) = (Site::new("").await, Asked::default());
    let noted = asked.clone();
    let note = move |text: &str| {
        noted.0.lock().unwrap().push((text.into(), now()));
        Some(0.1)
    };
    let quick = SimulatedProvider::start(note).await.unwrap();
    site.provider.set_health(Health { latency: secs(8), ..Default::default() });
    let queue = |name: &str, url: &str, more: &str| {
        format!(
            "[providers.{name}]\nkind = 'openai'\nurl = '{url}'\n{more}\n\
             [queues.{name}]\nprovider = '{name}'\nbatch = 1\ncache_fresh = '0s'\ntimeout = '60s'\n"
        )
    };
    let settings = [
        &queue("moderation", quick.url(), ""),
        &queue("paced", quick.url(), "rate = '10/s'"),
        &queue("slow", site.provider.url(), ""),
        "[schedules.beat]\ncron = '* * * * * *'\nqueue = 'moderation'\nkind = 'moderate'\npayload.text = 'tick'",
    ];
    site.write("backstop.toml", settings.concat());

    for seconds in [AHEAD, BEHIND] {
        let mut watch = skewed(&site, seconds, "status --watch").stdout(Stdio::piped()).spawn().unwrap();
        let shown = BufReader::new(watch.stdout.take().unwrap()).lines().next_line().await.unwrap().unwrap();
        let skew = (time(&shown).0 as i64 - now().0 as i64) / 1000;
        assert!((skew - seconds).abs() < 30, "the host's clock is off by {skew} s");
        enqueue(
            &site,
            seconds,
            &format!("stale by time {seconds}"),
            &format!("--deadline {}", now() + secs(2)),
        )
        .await;
        enqueue(&site, seconds, &format!("stale by age {seconds}"), "--expire-after 1s").await;
    }
    enqueue(&site, BEHIND, "long", "--queue slow").await;
    tokio::time::sleep(secs(2)).await;

    // To the worker that is ahead, the other's heartbeat is twelve minutes old.
    let (began, _behind) = (now(), skewed(&site, BEHIND, "worker").spawn().unwrap());
    eventually("the long job runs", || async { site.provider.usage().requests > 0 }).await;
    let _ahead = skewed(&site, AHEAD, "worker").spawn().unwrap();
    eventually("both workers are up", || async {
        site.json("status").await[0]["workers"].as_array().unwrap().len() == 6
    })
    .await;
    let mut due = Vec::new();
    for seconds in [AHEAD, BEHIND] {
        for _ in 0..2 {
            enqueue(&site, seconds, "long", "--queue slow").await;
        }
        let whole_second = time(&(now() + secs(3)).to_string());
        for (text, at, flags) in [
            ("delayed", now() + secs(3), "--delay 3s".into()),
            ("timed", whole_second, format!("--at {whole_second} --deadline {}", now() + secs(120))),
            ("fresh", now(), "--expire-after 2m".into()),
        ] {
            due.push((format!("{text} {seconds}"), at));
            enqueue(&site, seconds, &format!("{text} {seconds}"), &flags).await;
        }
    }
    enqueue(
        &site,
        AHEAD,
        &Vec::from_iter((0..60).map(|row| format!("paced {row}"))).join("\n"),
        "--queue paced",
    )
    .await;

    eventually("all have run", || async {
        asked.times("paced").len() == 60 && due.iter().all(|(text, _)| !asked.times(text).is_empty())
    })
    .await;
    for (text, at) in due {
        let times = asked.times(&text);
        assert!(times.len() == 1 && (at..at + secs(30)).contains(&times[0]), "{text}: {times:?}, for {at:?}");
    }
    let paced = asked.times("paced");
    assert!((millis(4500)..secs(45)).contains(&paced[59].since(paced[0])), "{paced:?}");
    assert_eq!(counts(&site.json("dead list").await, "cause"), [("expired".into(), 4)].into());
    assert_eq!(asked.times("stale"), []);

    site.write("row.txt", "long");
    assert_eq!(site.json("results row.txt --queue slow --wait 60s").await[0]["state"], "done");
    assert_eq!(site.provider.usage().requests, 1);

    let last = time(site.json("schedule list").await[0]["last"]["tick"].as_str().unwrap());
    let (ticks, seconds) = (asked.times("tick").len() as u64, now().since(began).as_secs());
    assert!(
        (began..now()).contains(&last) && (4..=seconds + 1).contains(&ticks),
        "{ticks} in {seconds} s, to {last}"
    );
}
