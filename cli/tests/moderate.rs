//! `moderate` and `model` with no servers, as a newcomer runs them.

use assert_cmd::{Command, cargo::cargo_bin_cmd};
use backstop_drill::{Health, SimulatedProvider};
use serde_json::Value;
use std::time::Duration;

const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/comments.csv");

struct Folder(tempfile::TempDir);

struct Ended {
    status: i32,
    stdout: String,
    stderr: String,
}

fn lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Each outcome's action, or else its state.
fn actions(text: &str) -> Vec<String> {
    lines(text)
        .iter()
        .map(|line| line["result"]["action"].as_str().or(line["state"].as_str()).unwrap().to_owned())
        .collect()
}

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// With a provider that blocks "idiot" and refuses "poison".
    async fn with_provider(queue_settings: &str) -> (Self, SimulatedProvider) {
        let score =
            |text: &str| (!text.contains("poison")).then(|| if text.contains("idiot") { 0.9 } else { 0.1 });
        let (folder, provider) = (Self::new(), SimulatedProvider::start(score).await.unwrap());
        let settings = format!(
            "providers.main = {{ kind = 'openai', url = '{}' }}\n[queues.moderation]\nprovider = 'main'",
            provider.url()
        );
        folder.write("backstop.toml", &format!("{settings}\n{queue_settings}"));
        (folder, provider)
    }

    fn write(&self, name: &str, text: &str) {
        std::fs::write(self.0.path().join(name), text).unwrap();
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = cargo_bin_cmd!("backstop");
        command.args(arguments.split(' ')).current_dir(&self.0).timeout(Duration::from_secs(1800));
        command.env_remove("BACKSTOP_AMQP_URL").env_remove("BACKSTOP_REDIS_URL");
        command
    }

    fn run(&self, arguments: &str) -> Ended {
        ended(&mut self.command(arguments))
    }
}

fn ended(command: &mut Command) -> Ended {
    let output = command.output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Ended { status: output.status.code().unwrap(), stdout, stderr }
}

fn numbered(count: usize) -> String {
    (0..count).map(|number| format!("{} {number}\n", ["thanks", "idiot"][number % 2])).collect()
}

#[test]
fn the_example_file_gets_pytorchs_scores_and_a_long_text_is_read_to_its_end() {
    let folder = Folder::new();
    let pleasant = "The garden was lovely this spring, and we planted beans by the wall. ".repeat(60);
    let insult = "You are a stupid idiot and a worthless piece of garbage. ".repeat(6);
    folder.write(
        "rows.csv",
        &format!(
            "{}11,\"{pleasant}\"\n12,\"{pleasant}{insult}\"\n",
            std::fs::read_to_string(EXAMPLE).unwrap()
        ),
    );
    let Ended { status, stdout, stderr } = folder.run("moderate rows.csv --json");
    assert_eq!(status, 0, "{stderr}");
    let expected = "allow block allow block allow block allow review review block allow block";
    assert_eq!(actions(&stdout).join(" "), expected);
    assert!(stderr.contains("12 rows: 5 allow, 5 block, 2 review\nserved by: 10 primary"), "{stderr}");

    // The `toxic` output of the same model under PyTorch, for the first seven rows.
    let pytorch = [0.0006, 0.9842, 0.0006, 0.7509, 0.0455, 0.9924, 0.0007];
    for (outcome, expected) in lines(&stdout).iter().zip(pytorch) {
        assert!(
            (outcome["result"]["categories"]["toxic"].as_f64().unwrap() - expected).abs() < 0.001,
            "{outcome}"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn when_the_model_cannot_be_fetched_it_says_so_and_the_chain_answers() {
    // It answers every download with a 404.
    let hub = SimulatedProvider::start(|_| None).await.unwrap();
    let folder = Folder::new();
    folder.write(
        "backstop.toml",
        "[queues.moderation]\nrules.rude = { terms = ['idiot'], outage_only = true }",
    );
    folder.write("rows.txt", &numbered(2));
    let mut command = folder.command("moderate rows.txt --json");
    // A model that it picked itself must not take a deployment's jobs, so these are never reached.
    command.env("BACKSTOP_AMQP_URL", "amqp://127.0.0.1:1").env("BACKSTOP_REDIS_URL", "redis://127.0.0.1:1");
    let Ended { status, stdout, stderr } =
        ended(command.env("HF_HUB_CACHE", folder.0.path()).env("HF_ENDPOINT", hub.url()));
    assert!(
        stderr.contains("cannot fetch unitary/toxic-bert") && stderr.contains("1 row left undecided"),
        "{stderr}"
    );
    assert_eq!((status, actions(&stdout).join(" ")), (1, "review block".into()));
}

#[tokio::test(flavor = "multi_thread")]
async fn rows_come_out_in_order_from_batched_calls() {
    let (folder, provider) = Folder::with_provider("").await;
    folder.write("rows.txt", &numbered(10_000).repeat(2));
    let Ended { status, stdout, stderr } = folder.run("moderate rows.txt --json");
    assert_eq!((status, stdout.lines().count()), (0, 20_000), "{stderr}");
    for (index, outcome) in lines(&stdout).iter().enumerate() {
        assert_eq!(outcome["id"], (index + 1).to_string());
        assert_eq!(outcome["result"]["action"], ["allow", "block"][index % 2]);
    }
    let usage = provider.usage();
    assert!(usage.answered == 10_000 && usage.requests < 2000, "{usage:?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_bad_row_and_a_refused_one_do_not_stop_the_rest() {
    let (folder, _provider) = Folder::with_provider("").await;
    folder.write(
        "rows.csv",
        &format!("id,text\na,idiot \u{1b}[2J\nb,\"open\nc,{}\nd,thanks\n", "x".repeat(200_000)),
    );
    let Ended { status, stdout, stderr } = folder.run("moderate rows.csv");
    assert!(
        stderr.contains("line 3: a quote is opened") && stderr.contains("line 4: payload is 196 KiB"),
        "{stderr}"
    );
    let rows: Vec<_> =
        stdout.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    assert_eq!(
        rows[1..],
        ["a block primary harassment 0.90 idiot \u{fffd}[2J", "d allow primary harassment 0.10 thanks"]
    );
    assert_eq!(status, 2);

    folder.write("rows.txt", "thanks\npoison\nidiot");
    let Ended { status, stdout, .. } = folder.run("moderate rows.txt --json");
    assert_eq!((status, actions(&stdout).join(" ")), (1, "allow dead block".into()));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_second_run_pays_only_for_rows_that_are_undecided_provisional_or_edited() {
    let rules = "rules.rough = { terms = ['idiot'], outage_only = true }";
    let (folder, provider) = Folder::with_provider(&format!(
        "patience = '1s'\nlocal_model.learn = false\nreview.room = 10\n{rules}"
    ))
    .await;
    folder.write("rows.txt", &numbered(2000));
    provider.set_health(Health { failure: Some(500), failing_after: 500, ..Default::default() });
    let first = folder.run("moderate rows.txt --output out.jsonl");
    assert!(
        first.stderr.contains("left undecided") && first.stderr.contains("provisional"),
        "{}",
        first.stderr
    );
    assert_eq!(
        (first.status, first.stdout.as_str(), folder.read("out.jsonl").lines().count()),
        (1, "", 2000)
    );

    provider.set_health(Health::default());
    assert_eq!(folder.run("moderate rows.txt --output out.jsonl").status, 0);
    assert!(lines(&folder.read("out.jsonl")).iter().all(|outcome| outcome["served_by"] == "primary"));
    assert_eq!(provider.usage().answered, 2000);

    // What a kill leaves: a journal, and an output that ends in the middle of a line.
    let whole = folder.read("out.jsonl");
    folder.write(
        "out.jsonl.resume",
        &whole[whole[..whole.len() / 3].rfind('\n').unwrap() + 1..whole.len() - 20],
    );
    folder.write("out.jsonl", &whole[..whole.len() / 2 + 7]);
    folder.write("rows.txt", &numbered(2000).replacen("thanks", "idiot", 1));
    assert_eq!(folder.run("moderate rows.txt --output out.jsonl").status, 0);
    assert_eq!((provider.usage().answered, actions(&folder.read("out.jsonl"))[0].as_str()), (2002, "block"));
    assert!(folder.read("out.jsonl").lines().skip(1).eq(whole.lines().skip(1)));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_run_on_the_wrong_file_loses_no_outcome_and_deleting_the_output_starts_afresh() {
    let (folder, provider) = Folder::with_provider("").await;
    folder.write("rows.txt", &numbered(50));
    folder.write("empty.txt", "");
    for file in ["rows.txt", "empty.txt", "rows.txt"] {
        let ended = folder.run(&format!("moderate {file} --output out.jsonl"));
        assert_eq!(
            ended.stderr.contains("keeps 50 earlier outcomes"),
            file == "empty.txt",
            "{}",
            ended.stderr
        );
    }
    assert_eq!((provider.usage().answered, folder.read("out.jsonl").lines().count()), (50, 50));
    assert!(!folder.0.path().join("out.jsonl.resume").exists());

    folder.run("moderate empty.txt --output out.jsonl");
    std::fs::remove_file(folder.0.path().join("out.jsonl")).unwrap();
    folder.run("moderate rows.txt --output out.jsonl");
    assert_eq!(provider.usage().answered, 100);
}

#[tokio::test(flavor = "multi_thread")]
async fn it_ends_when_the_provider_refuses_every_row() {
    let (folder, provider) = Folder::with_provider("").await;
    provider.set_health(Health { failure: Some(400), ..Default::default() });
    folder.write("rows.txt", &numbered(8000));
    let Ended { status, stdout, stderr } = folder.run("moderate rows.txt --json");
    assert_eq!((status, stdout.lines().count()), (1, 8000));
    assert!(stderr.contains("stopping early: most rows die") && stderr.contains("HTTP 400"), "{stderr}");
}

#[test]
fn a_classifier_that_picks_one_label_runs_only_once_its_harmless_one_is_known() {
    let folder = Folder::new();
    let settings = "queues.moderation.provider = 'mood'\n[providers.mood]\nkind = 'transformer'\n\
        model = 'distilbert/distilbert-base-uncased-finetuned-sst-2-english'";
    folder.write("rows.txt", "What a lovely film.\nWhat a dreadful film.");
    folder.write("backstop.toml", settings);
    let Ended { status, stderr, .. } = folder.run("moderate rows.txt");
    assert!(status == 2 && stderr.contains("safe_labels") && stderr.contains("POSITIVE"), "{stderr}");
    folder.write("backstop.toml", &format!("{settings}\nsafe_labels = ['positive']"));
    assert_eq!(actions(&folder.run("moderate rows.txt --json").stdout), ["allow", "block"]);
}

#[test]
fn a_trained_model_predicts_each_row() {
    let folder = Folder::new();
    let labelled: String =
        numbered(1000).lines().map(|text| format!("{text};{}\n", u8::from(text.contains("idiot")))).collect();
    folder.write("train.csv", &format!("Text;Bad\n{labelled}"));
    assert_eq!(folder.run("model train train.csv --label bad --out tiny.model").status, 0);
    folder.write("rows.csv", "id,text\n7,idiot 15\n8,thanks 15\n9,你好\n");
    let expected = [
        r#"{"id":"7","action":"block"}"#,
        r#"{"id":"8","action":"allow"}"#,
        r#"{"id":"9","action":"abstain"}"#,
    ];
    assert_eq!(
        Vec::from_iter(folder.run("model predict tiny.model rows.csv --json").stdout.lines()),
        expected
    );
}

#[test]
fn a_mistake_exits_2_names_its_cause_and_harms_no_file() {
    let folder = Folder::new();
    folder.write("rows.txt", "hello");
    folder.write("notes.txt", "my notes");
    folder.write("typo.toml", "[queues.moderation]\npatiense = '1s'");
    folder.write("api.toml", "providers.main = { kind = 'openai', url = 'http://127.0.0.1:1' }\nqueues.moderation.provider = 'main'");
    for (arguments, cause) in [
        ("moderate missing.csv", "missing.csv"),
        (
            "moderate rows.txt --config typo.toml",
            "typo.toml: line 2: unknown setting `patiense`; did you mean `patience`?",
        ),
        ("moderate rows.txt --model-dir .", "has no config.json"),
        ("moderate rows.txt --output rows.txt", "names the file to moderate"),
        ("moderate rows.txt --output notes.txt --config api.toml", "something other than outcomes"),
        ("model predict rows.txt rows.txt", "not a model"),
        ("enqueue rows.txt", "compose/servers.sh start"),
    ] {
        let Ended { status, stderr, .. } = folder.run(arguments);
        assert!(status == 2 && stderr.contains(cause), "{arguments}: {status} {stderr}");
    }
    assert_eq!([folder.read("rows.txt"), folder.read("notes.txt")], ["hello", "my notes"]);

    let mut worker = folder.command("worker");
    let worker = ended(
        worker
            .env("BACKSTOP_AMQP_URL", "amqp://127.0.0.1:1")
            .env("BACKSTOP_REDIS_URL", "redis://127.0.0.1:1"),
    );
    assert!(worker.status == 2 && worker.stderr.contains("has no provider"), "{}", worker.stderr);
}
