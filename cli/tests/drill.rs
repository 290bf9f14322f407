//! `drill` in memory, with every time scaled down.

use assert_cmd::cargo::cargo_bin_cmd;
use backstop_drill::comments::{comment, score};
use backstop_job::Settings;
use serde_json::Value;
use std::{io::ErrorKind, net::TcpListener, time::Duration};

const QUICK: &str = "--length 3s --calm 500ms --latency 10ms --rate 100";
const GUARDS: &str = "breaker = { cool_down = '500ms', warm_up = '0s' }\ntimeout = '1s'";

struct Folder(tempfile::TempDir);

impl Folder {
    fn with(queue_settings: &str, rows: u64) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        let provider = format!("[providers.main]\nkind = 'openai'\nurl = 'http://127.0.0.1:1'\n{GUARDS}");
        folder.write(
            "backstop.toml",
            &format!("{provider}\n[queues.moderation]\nprovider = 'main'\n{queue_settings}"),
        );
        let row = |text: String| format!("\"{text}\",{}\n", score(&text).unwrap());
        folder.write(
            "rows.csv",
            &format!("text,<b>toxic\n{}", String::from_iter((0..rows).map(comment).map(row))),
        );
        folder
    }

    fn write(&self, name: &str, text: &str) {
        std::fs::write(self.0.path().join(name), text).unwrap();
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    /// The exit status, standard output and standard error.
    fn drill(&self, arguments: &str, env: &[(&str, String)]) -> (i32, String, String) {
        let mut command = cargo_bin_cmd!("backstop");
        command
            .arg("drill")
            .args(arguments.split(' '))
            .current_dir(&self.0)
            .timeout(Duration::from_secs(600));
        let output = command.env_clear().envs(env.iter().cloned()).output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        (output.status.code().unwrap(), stdout, stderr)
    }
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is no number"))
}

#[test]
fn every_scenario_plays_and_nothing_of_the_users_is_reached() {
    let (folder, theirs) = (Folder::with("", 0), TcpListener::bind("127.0.0.1:0").unwrap());
    let at = theirs.local_addr().unwrap();
    let settings = format!(
        r#"
        amqp_url = "amqp://{at}"
        redis_url = "redis://{at}"
        webhooks.hook = {{ url = "http://{at}", secret_env = "SECRET" }}
        alerts.to.chat = {{ kind = "slack", url_env = "THEIRS" }}
        schedules.often = {{ cron = "* * * * * *", queue = "moderation", kind = "moderate", payload = {{ text = "tick" }} }}
        plans.other.queues.moderation.provider = "backup"
        providers.backup = {{ kind = "openai", url = "http://{at}" }}
        providers.next = {{ version_of = "main", model = "next" }}
        [providers.main]
        kind = "azure"
        url = "http://{at}"
        {GUARDS}
        [queues.moderation]
        provider = "main"
        failover = ["backup"]
        rollout = {{ provider = "next", share = 0.5 }}
        shadow = {{ provider = "backup", share = 1.0 }}
        webhook = "hook"
        results = "theirs"
        images.hosts = ["{at}"]
        patience = "1s"
        local_model.learn = false
        rules.rough = {{ terms = ["text"], outage_only = true }}
        "#
    );
    folder.write("backstop.toml", &settings);
    let rows = (0..40).map(|row| format!("text {row},http://{at}/{row}.png,0\n"));
    folder.write("rows.csv", &format!("text,image,label\n{}", String::from_iter(rows)));
    let env =
        ["THEIRS", "HTTP_PROXY", "OTEL_EXPORTER_OTLP_ENDPOINT"].map(|name| (name, format!("http://{at}")));
    let arguments =
        format!("rows.csv --image image --label label {QUICK} --capacity 130 --max-wrong 100% --json");
    let (status, stdout, stderr) = folder.drill(&arguments, &env);

    theirs.set_nonblocking(true).unwrap();
    assert_eq!(theirs.accept().map(drop).map_err(|error| error.kind()), Err(ErrorKind::WouldBlock));
    assert!(stderr.contains("left out: failover, rollout, shadow, webhook, results, images"), "{stderr}");
    let report: Value = serde_json::from_str(&stdout).unwrap();
    assert_eq!((&report["v"], report["passed"] == true), (&1.into(), status == 0));
    let scenarios = report["scenarios"].as_array().unwrap();
    let [load, latency, errors, loading, storm, outage, recovery] = &scenarios[..] else {
        panic!("{stderr}")
    };
    for figures in scenarios {
        assert!(figures["failed"] == 0 && figures["recover_s"].is_number(), "{figures}");
        assert!(
            figures["calm"]["calls"]["wasted"] == 0 && number(&figures["calls"]["wasted"]) > 0.0,
            "{figures}"
        );
    }
    assert!(load["steps"].as_array().unwrap().len() < 10);
    assert_eq!((&latency["steps"][4]["name"], &errors["steps"][4]["name"]), (&"10s".into(), &"50%".into()));
    assert_eq!(storm["detected_by"], "slowed");
    for figures in [loading, outage, recovery] {
        assert_eq!(figures["detected_by"], "breaker_open");
        // The rough rule blocks every row, and the primary allows them all.
        assert!(number(&figures["wrongly_blocked"]) > 0.0 && figures["recheck_s"].is_number(), "{figures}");
        assert_eq!(figures["wrongly_blocked"], figures["served_by"]["simplified"]);
    }
    let suggested = Settings::parse(report["suggested_settings"].as_str().unwrap()).unwrap();
    assert_eq!(suggested.provider("main", Default::default()).unwrap().rate, "91/s".parse().ok());
}

#[test]
fn a_warm_model_carries_an_outage_within_the_bounds() {
    let folder = Folder::with("", 2400);
    let (status, stdout, stderr) = folder
        .drill(&format!("rows.csv --label <b>toxic --scenario outage {QUICK} --output report.json"), &[]);
    assert_eq!(status, 0, "{stdout}{stderr}");
    let report: Value = serde_json::from_str(&folder.read("report.json")).unwrap();
    let outage = &report["scenarios"][0];
    assert!(number(&outage["served_by"]["local_model"]) > 0.5 * number(&outage["jobs"]), "{outage}");
    assert!(number(&outage["calls"]["wasted"]) < 0.25 * number(&outage["jobs"]), "{outage}");
    assert_eq!(report["labels"]["column"], "<b>toxic");
    assert!(stdout.lines().nth(1).is_some_and(|row| row.starts_with("outage") && row.ends_with("pass")));

    let page = folder.read("drill.html");
    assert!(page.contains("<svg") && page.contains("Within bounds") && page.contains("&lt;b&gt;toxic"));
    assert!(
        ["<b>toxic", "<script", "http:", "https:", "url(", "src="].iter().all(|part| !page.contains(part))
    );
}

#[test]
fn with_no_level_to_answer_it_exits_1_and_names_each_bound() {
    let folder = Folder::with("patience = '1s'\nswitches.cache = false", 40);
    let arguments = format!("rows.csv --scenario outage {QUICK} --max-review 1% --max-detect 0s --json");
    let (status, stdout, stderr) = folder.drill(&arguments, &[]);
    assert_eq!(status, 1, "{stderr}");
    for part in ["--max-waited is 12.0%", "--max-review is 1.0%", "--max-detect is 0s", "made up", "no model"]
    {
        assert!(stderr.contains(part), "{part}: {stderr}");
    }
    let report: Value = serde_json::from_str(&stdout).unwrap();
    assert!(
        report["labels"]["from"] == "words" && number(&report["scenarios"][0]["waited"]) > 0.5,
        "{report}"
    );
    assert!(folder.read("drill.html").contains("1 of 1 past a bound"));
}

#[test]
fn a_queue_that_never_answers_fails_the_drill_and_it_still_ends() {
    let folder = Folder::with("switches.paused = true", 40);
    let arguments = format!("rows.csv --scenario errors {QUICK} --late 200ms --max-recover 1s");
    let (status, _, stderr) = folder.drill(&arguments, &[]);
    assert_eq!(status, 1, "{stderr}");
    for part in ["stayed unanswered", "did not recover", "before any fault"] {
        assert!(stderr.contains(part), "{part}: {stderr}");
    }
}

#[test]
fn a_mistake_is_refused_before_any_scenario() {
    let folder = Folder::with("", 4);
    folder.write("empty.csv", "text\n");
    for (arguments, cause) in [
        ("rows.csv --scenario flood", "expected one of `load`"),
        ("rows.csv --max-waited 0.5", "with its % sign"),
        ("rows.csv --rate NaN", "from 1 to 10000"),
        ("rows.csv --length 2h", "from 1s to 1h"),
        ("rows.csv --rate 10000", "lower --rate or --length"),
        ("rows.csv --label text", "not 1, 0 or a score"),
        ("rows.csv --html rows.csv", "is an input"),
        ("rows.csv --output backstop.toml", "is an input"),
        ("rows.csv --html nowhere/drill.html", "nowhere/drill.html"),
        ("rows.csv --queue moderatoin", "did you mean `moderation`"),
        ("rows.csv --servers", "BACKSTOP_AMQP_URL"),
        ("empty.csv", "no row"),
    ] {
        let (status, _, stderr) = folder.drill(arguments, &[]);
        assert!(
            status == 2 && stderr.contains(cause) && !stderr.contains("warming"),
            "{arguments}: {stderr}"
        );
    }
    assert!(!folder.0.path().join("drill.html").exists());
}

#[test]
fn the_manual_names_every_flag() {
    let (_, help, _) = Folder::with("", 0).drill("--help", &[]);
    let own = help.split("Reading the file").next().unwrap().split_whitespace();
    for flag in own.filter(|word| word.starts_with("--") && !["--log-format", "--help"].contains(word)) {
        assert!(include_str!("../../docs/drill.md").contains(flag), "{flag}");
    }
}
