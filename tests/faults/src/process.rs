//! A child in a process group of its own, which ends when this is dropped.

use anyhow::{Context, Result, bail, ensure};
use std::{fs::File, path::Path, process::Stdio, time::Duration};
use tokio::{
    net::TcpStream,
    process::{Child, Command},
    time::{Instant, sleep},
};

const SERVERS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../compose/servers.sh");

pub struct Process(Child);

/// A call of `compose/servers.sh`.
pub fn servers<'a>(arguments: impl IntoIterator<Item = &'a str>) -> Command {
    let mut command = Command::new(SERVERS);
    command.args(arguments);
    command
}

pub async fn output_of(command: &mut Command) -> Result<String> {
    let output = command.kill_on_drop(true).output().await?;
    ensure!(
        output.status.success(),
        "{:?} failed: {}",
        command.as_std(),
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(String::from_utf8(output.stdout)?)
}

/// Below the ports that the system hands out, so that no connection takes it while its server is down.
pub fn free_port() -> u16 {
    loop {
        let port = fastrand::u16(30_000..32_700);
        if std::net::TcpListener::bind(("127.0.0.1", port)).is_ok() {
            return port;
        }
    }
}

pub async fn until<F: Future<Output = bool>>(what: &str, mut holds: impl FnMut() -> F) -> Result<()> {
    let began = Instant::now();
    while !holds().await {
        if began.elapsed() > Duration::from_secs(180) {
            bail!("it never came true that {what}");
        }
        sleep(Duration::from_millis(50)).await;
    }
    Ok(())
}

pub async fn until_listening(port: u16) -> Result<()> {
    until(&format!("port {port} is open"), || async { TcpStream::connect(("127.0.0.1", port)).await.is_ok() })
        .await
}

impl Process {
    pub fn start(command: &mut Command, log: &Path) -> Result<Self> {
        let log = File::options().create(true).append(true).open(log)?;
        Ok(Self(command.process_group(0).stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log).spawn()?))
    }

    pub fn id(&self) -> Result<u32> {
        self.0.id().context("the process has ended")
    }

    pub fn signal(&self, signal: &str) -> Result<()> {
        let group = format!("-{}", self.id()?);
        ensure!(
            std::process::Command::new("kill").args(["-s", signal, "--", &group]).status()?.success(),
            "kill failed"
        );
        Ok(())
    }

    pub async fn end(&mut self, signal: &str) -> Result<()> {
        self.signal(signal)?;
        self.wait().await.map(drop)
    }

    pub async fn wait(&mut self) -> Result<bool> {
        Ok(self.0.wait().await?.success())
    }

    pub fn has_ended(&mut self) -> bool {
        !matches!(self.0.try_wait(), Ok(None))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.signal("KILL");
    }
}
