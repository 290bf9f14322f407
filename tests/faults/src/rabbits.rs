//! One RabbitMQ node, or a cluster of them.

use crate::{
    process::{Process, free_port, output_of, servers, until, until_listening},
    relay::Relay,
};
use anyhow::{Context, Result};
use futures::future::try_join_all;
use std::{
    fs,
    io::Write,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};
use tokio::{net::TcpStream, sync::Mutex};

pub struct Node {
    pub port: u16,
    pub relay: Relay,
    folder: PathBuf,
    process: Mutex<Option<Process>>,
}

pub async fn start(folder: &Path, count: usize) -> Result<Vec<Node>> {
    let (mut nodes, cookie) = (Vec::new(), String::from_iter((0..32).map(|_| fastrand::alphanumeric())));
    for number in 0..count {
        let (port, folder) = (free_port(), folder.join(format!("rabbitmq-{number}")));
        fs::create_dir(&folder)?;
        fs::File::options()
            .create_new(true)
            .write(true)
            .mode(0o400)
            .open(folder.join(".erlang.cookie"))?
            .write_all(cookie.as_bytes())?;
        nodes.push(Node { port, relay: Relay::to(port).await?, folder, process: Mutex::default() });
    }
    try_join_all(nodes.iter().map(Node::start)).await?;
    for node in &nodes[1..] {
        for command in [&["stop_app"][..], &["join_cluster", &nodes[0].name()], &["start_app"]] {
            node.control(command).await?;
        }
    }
    Ok(nodes)
}

/// The node that leads the main lane.
pub async fn leader(nodes: &[Node]) -> Result<&Node> {
    let queues = nodes[0].control(&["list_queues", "name", "leader"]).await?;
    let line = queues.lines().find(|line| line.contains(":main\t")).context("the main lane is not listed")?;
    nodes.iter().find(|node| line.contains(&node.name())).with_context(|| format!("no leader in {line:?}"))
}

impl Node {
    fn name(&self) -> String {
        format!("backstop{}@localhost", self.port)
    }

    pub async fn start(&self) -> Result<()> {
        let mut command = servers(["rabbitmq", &self.folder.to_string_lossy(), &self.port.to_string()]);
        *self.process.lock().await = Some(Process::start(&mut command, &self.folder.with_extension("log"))?);
        until_listening(self.port).await
    }

    pub async fn is_running(&self) -> bool {
        self.process.lock().await.is_some()
    }

    pub async fn end(&self, signal: &str) -> Result<()> {
        self.process.lock().await.take().context("the node is not running")?.end(signal).await?;
        // The script ends before the node does.
        until("the port is closed", || async { TcpStream::connect(("127.0.0.1", self.port)).await.is_err() })
            .await
    }

    pub async fn control(&self, arguments: &[&str]) -> Result<String> {
        self.tool("rabbitmqctl", arguments).await
    }

    /// Waits until every queue could do without this node.
    pub async fn until_spare(&self) -> Result<()> {
        self.tool("rabbitmq-upgrade", &["await_online_quorum_plus_one"]).await.map(drop)
    }

    async fn tool(&self, program: &str, arguments: &[&str]) -> Result<String> {
        let cookie = fs::read_to_string(self.folder.join(".erlang.cookie"))?;
        output_of(
            servers(["exec", program, "--erlang-cookie", &cookie, "--node", &self.name()]).args(arguments),
        )
        .await
    }
}
