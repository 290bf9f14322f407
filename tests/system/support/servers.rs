//! Throwaway servers: containers where a Docker engine runs, and local programs otherwise.

use backstop::{Backend, JobId};
use std::{
    net::{TcpListener, TcpStream},
    process::{Child, Command, Stdio},
    sync::{
        LazyLock,
        atomic::{AtomicU16, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};
use testcontainers::{GenericImage, ImageExt, core::WaitFor, runners::SyncRunner};

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/compose/servers.sh");
const ERLANG_ARGUMENTS: &str = "RABBITMQ_SERVER_START_ARGS";

static HAS_DOCKER: LazyLock<bool> = LazyLock::new(|| {
    let has_docker = Command::new("docker").arg("info").output().is_ok_and(|output| output.status.success());
    assert!(
        has_docker || Command::new(SCRIPT).arg("install").status().unwrap().success(),
        "the servers can be installed"
    );
    has_docker
});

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
    Server::start(("rabbitmq", "4.2", 5672), "Server startup complete", arguments)
}

/// The shared RabbitMQ, and a Redis that this test alone uses.
pub struct Servers {
    pub amqp_port: u16,
    pub redis_port: u16,
    pub namespace: String,
    _redis: Server,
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

    fn on(rabbitmq: &'static LazyLock<Server>) -> Self {
        // testcontainers runs its own runtime, which cannot start inside a test's.
        let start =
            || (rabbitmq.port, Server::start(("redis", "8", 6379), "Ready to accept connections", ""));
        let (amqp_port, redis) = std::thread::spawn(start).join().expect("the servers start");
        Self { amqp_port, redis_port: redis.port, namespace: JobId::random().to_string(), _redis: redis }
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

    pub fn try_redis(&self, command: &[&str]) -> Result<(), String> {
        let mut redis =
            redis::Client::open(("127.0.0.1", self.redis_port)).unwrap().get_connection().unwrap();
        redis::Cmd::new().arg(command).exec(&mut redis).map_err(|error| error.to_string())
    }
}

/// Its keeper removes it when its standard input closes: on drop, and also if the tests are killed.
struct Server {
    port: u16,
    keeper: Child,
}

impl Server {
    fn start((name, tag, container_port): (&str, &str, u16), ready: &str, erlang_arguments: &str) -> Self {
        let keep = |script: &str, arguments: &[&str]| {
            let mut keeper = Command::new("bash");
            keeper
                .args(["-c", script, "keeper"])
                .args(arguments)
                .env(ERLANG_ARGUMENTS, erlang_arguments)
                .stdin(Stdio::piped());
            keeper.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
        };
        if *HAS_DOCKER {
            let image = GenericImage::new(name, tag).with_exposed_port(container_port.into());
            let container = image
                .with_wait_for(WaitFor::message_on_stdout(ready))
                .with_env_var(ERLANG_ARGUMENTS, erlang_arguments)
                .start()
                .unwrap();
            let keeper =
                keep(r#"trap '' INT TERM HUP; read -r; docker rm --force --volumes "$1""#, &[container.id()]);
            let port = container.get_host_port_ipv4(container_port).unwrap();
            std::mem::forget(container);
            return Self { port, keeper };
        }
        let port = free_port();
        let script = r#"set -m; dir=$(mktemp -d); "$1" "$2" "$dir" "$3" </dev/null &
            trap '' INT TERM HUP; read -r; kill -KILL -- -$!; wait; rm -rf "$dir""#;
        let server = Self { port, keeper: keep(script, &[SCRIPT, name, &port.to_string()]) };
        let began = Instant::now();
        while TcpStream::connect(("127.0.0.1", port)).is_err() {
            assert!(began.elapsed() < Duration::from_secs(120), "{name} did not start; try `{SCRIPT} start`");
            std::thread::sleep(Duration::from_millis(20));
        }
        server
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
