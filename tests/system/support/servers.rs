//! Throwaway servers: containers where a Docker engine runs, and local programs otherwise.
//!
//! `BACKSTOP_RABBITMQ_VERSION` and `BACKSTOP_REDIS_VERSION` choose them, as they do for `compose/servers.sh`.

mod groups;

use backstop::{Backend, JobId};
use std::{
    net::{TcpListener, TcpStream},
    path::PathBuf,
    process::{Child, Command, Stdio},
    sync::{
        LazyLock, Once,
        atomic::{AtomicU16, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};
use testcontainers::{GenericImage, ImageExt, core::WaitFor, runners::SyncRunner};

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/compose/servers.sh");
const ERLANG_ARGUMENTS: &str = "RABBITMQ_SERVER_START_ARGS";

static HAS_DOCKER: LazyLock<bool> =
    LazyLock::new(|| Command::new("docker").arg("info").output().is_ok_and(|output| output.status.success()));

/// RabbitMQ is slow to start, so the tests share one, each in a namespace of its own.
static RABBITMQ: LazyLock<Server> = LazyLock::new(start_rabbitmq);

/// For tests that count its silences, since other tests can keep the first busy for seconds.
static QUIET_RABBITMQ: LazyLock<Server> = LazyLock::new(start_rabbitmq);

/// It closes a channel that holds a delivery for 6 s, in place of 30 minutes.
static IMPATIENT_RABBITMQ: LazyLock<Server> =
    LazyLock::new(|| start_rabbitmq_with("-rabbit consumer_timeout 6000 -rabbit channel_tick_interval 250"));

fn start_rabbitmq() -> Server {
    start_rabbitmq_with("")
}

fn start_rabbitmq_with(arguments: &str) -> Server {
    let version = chosen("BACKSTOP_RABBITMQ_VERSION", "4.2");
    Server::start("rabbitmq", ("rabbitmq", &version, 5672), "Server startup complete", arguments)
}

fn start_redis() -> Server {
    let version = chosen("BACKSTOP_REDIS_VERSION", "8");
    let image = if version == "valkey" { ("valkey/valkey", "9", 6379) } else { ("redis", &*version, 6379) };
    Server::start("redis", image, "Ready to accept connections", "")
}

fn chosen(variable: &str, default: &str) -> String {
    std::env::var(variable).ok().filter(|version| !version.is_empty()).unwrap_or(default.into())
}

/// The shared RabbitMQ, and a Redis that this test alone uses.
pub struct Servers {
    pub amqp_port: u16,
    pub redis_port: u16,
    pub namespace: String,
    redis: Server,
}

impl Servers {
    pub fn start() -> Self {
        Self::on(&RABBITMQ)
    }

    pub fn quiet() -> Self {
        Self::on(&QUIET_RABBITMQ)
    }

    pub fn impatient() -> Self {
        Self::on(&IMPATIENT_RABBITMQ)
    }

    /// The shared RabbitMQ, for a test that brings its own Redis.
    pub fn amqp_url() -> String {
        format!("amqp://127.0.0.1:{}", std::thread::spawn(|| RABBITMQ.port).join().expect("RabbitMQ starts"))
    }

    fn on(rabbitmq: &'static LazyLock<Server>) -> Self {
        // testcontainers runs its own runtime, which cannot start inside a test's.
        let start = || (rabbitmq.port, start_redis());
        let (amqp_port, redis) = std::thread::spawn(start).join().expect("the servers start");
        Self { amqp_port, redis_port: redis.port, namespace: JobId::random().to_string(), redis }
    }

    pub fn backend(&self) -> Backend {
        self.backend_through(self.amqp_port, self.redis_port, "")
    }

    pub fn backend_through(&self, amqp_port: u16, redis_port: u16, namespace_suffix: &str) -> Backend {
        let (amqp_url, redis_url) =
            (format!("amqp://127.0.0.1:{amqp_port}"), format!("redis://127.0.0.1:{redis_port}"));
        Backend::servers(&amqp_url, &redis_url, &format!("{}{namespace_suffix}", self.namespace)).unwrap()
    }

    pub fn redis(&self, command: &[&str]) {
        self.try_redis(command).unwrap();
    }

    pub fn redis_keys(&self) -> Vec<String> {
        self.redis.ask(&["KEYS", "*"])
    }

    pub fn try_redis(&self, command: &[&str]) -> Result<(), String> {
        self.redis.try_ask(command).map_err(|error| error.to_string())
    }
}

/// Its keeper kills it when its standard input closes: on drop, and also if the tests are killed.
pub struct Server {
    pub port: u16,
    /// Its listener for TLS, if it has one.
    pub tls_port: u16,
    /// A local program's data.
    folder: PathBuf,
    keeper: Child,
}

fn keeper(script: &str, arguments: &[&str]) -> Command {
    let mut keeper = Command::new("bash");
    keeper.args(["-c", script, "keeper"]).args(arguments);
    keeper.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    keeper
}

impl Server {
    fn start(
        name: &str,
        (image, tag, container_port): (&str, &str, u16),
        ready: &str,
        erlang_arguments: &str,
    ) -> Self {
        if !*HAS_DOCKER {
            return Self::local(name, (ERLANG_ARGUMENTS, erlang_arguments));
        }
        let image = GenericImage::new(image, tag).with_exposed_port(container_port.into());
        let container = image
            .with_wait_for(WaitFor::message_on_stdout(ready))
            .with_env_var(ERLANG_ARGUMENTS, erlang_arguments)
            .start()
            .unwrap();
        let script = r#"trap '' INT TERM HUP; read -r; docker rm --force --volumes "$1""#;
        let keeper = keeper(script, &[container.id()]).spawn().unwrap();
        let port = container.get_host_port_ipv4(container_port).unwrap();
        std::mem::forget(container);
        Self { port, tls_port: 0, folder: PathBuf::new(), keeper }
    }

    fn local(name: &str, (variable, value): (&str, &str)) -> Self {
        static INSTALL: Once = Once::new();
        INSTALL.call_once(|| {
            assert!(
                Command::new(SCRIPT).arg("install").status().unwrap().success(),
                "the servers can be installed"
            );
        });
        let (port, folder) = (free_port(), tempfile::tempdir().unwrap().keep());
        let script = r#"set -m; "$1" "$2" "$3" "$4" </dev/null &
            trap '' INT TERM HUP; read -r; kill -KILL -- -$!; wait; rm -rf "$3""#;
        let mut keeper = keeper(script, &[SCRIPT, name, folder.to_str().unwrap(), &port.to_string()]);
        let server = Self { port, tls_port: 0, folder, keeper: keeper.env(variable, value).spawn().unwrap() };
        wait_until(&format!("{name} listens; try `{SCRIPT} start`"), || listens(port));
        server
    }

    pub fn ask<T: redis::FromRedisValue>(&self, command: &[&str]) -> T {
        self.try_ask(command).unwrap()
    }

    pub fn try_ask<T: redis::FromRedisValue>(&self, command: &[&str]) -> redis::RedisResult<T> {
        redis::Cmd::new()
            .arg(command)
            .query(&mut redis::Client::open(("127.0.0.1", self.port))?.get_connection()?)
    }

    /// Runs a line of shell in which `rabbitmqctl` reaches this local RabbitMQ.
    pub fn administer(&self, line: &str) {
        let tool = format!(
            r#"rabbitmqctl() {{ "$0" exec env HOME="$FOLDER" rabbitmqctl -n backstop{}@localhost "$@"; }}"#,
            self.port
        );
        let mut shell = Command::new("bash");
        let output = shell
            .args(["-ec", &format!("{tool}\n{line}"), SCRIPT])
            .env("FOLDER", &self.folder)
            .output()
            .unwrap();
        assert!(output.status.success(), "{line}: {output:?}");
    }
}

fn listens(port: u16) -> bool {
    TcpStream::connect(("127.0.0.1", port)).is_ok()
}

fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < Duration::from_secs(120), "it never came true that {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.keeper.wait();
    }
}

/// Below the ports that the system hands out, so that no connection takes it before the server does.
fn free_port() -> u16 {
    static NEXT: AtomicU16 = AtomicU16::new(0);
    let first = 10_000 + (std::process::id() % 30) as u16 * 300;
    let mut ports = std::iter::repeat_with(|| first + NEXT.fetch_add(1, Relaxed));
    ports.find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap()
}
