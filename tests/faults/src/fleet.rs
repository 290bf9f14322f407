//! The workers, the producers and the operator, each a process of this program.

use crate::{
    journal,
    process::Process,
    roles::{PRODUCERS, Role},
};
use anyhow::Result;
use std::path::{Path, PathBuf};
use tokio::{process::Command, sync::Mutex};

const WORKERS: u64 = 3;

pub struct Member {
    pub role: Role,
    pub number: u64,
    pub process: Mutex<Process>,
    folder: PathBuf,
}

pub fn start(folder: &Path) -> Result<Vec<Member>> {
    let counts = [(Role::Worker, WORKERS), (Role::Producer, PRODUCERS), (Role::Operator, 1)];
    let members = counts.into_iter().flat_map(|(role, count)| (0..count).map(move |number| (role, number)));
    members
        .map(|(role, number)| {
            Ok(Member { role, number, process: spawn(role, number, folder)?.into(), folder: folder.into() })
        })
        .collect()
}

fn spawn(role: Role, number: u64, folder: &Path) -> Result<Process> {
    let mut command = Command::new(std::env::current_exe()?);
    command.args(["role", &format!("{role:?}").to_lowercase(), &number.to_string()]).arg(folder);
    Process::start(&mut command, &folder.join(role.name(number)).with_extension("log"))
}

impl Member {
    pub fn name(&self) -> String {
        self.role.name(self.number)
    }

    pub async fn restart(&self) -> Result<()> {
        *self.process.lock().await = spawn(self.role, self.number, &self.folder)?;
        Ok(())
    }

    /// The size of its journal, which grows while it works.
    pub fn written(&self) -> u64 {
        journal::path(&self.folder, &self.name()).metadata().map_or(0, |file| file.len())
    }
}
