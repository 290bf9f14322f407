//! Checks a deployment, and gives a remedy for each finding. It touches no job and makes no billed call.
//!
//! Each file gathers one subject's facts and judges them. All run at once, and each gives up on a silent server.

mod alerts;
mod fleet;
mod memory;
mod providers;
mod rabbit;
mod redis;
mod webhooks;

use backstop_backend::{
    Backend,
    checkup::{ask_rabbit, ask_redis},
};
use backstop_job::Settings;
use fleet::Fleet;
use futures::future::OptionFuture;
use schemars::JsonSchema;
use serde::Serialize;
use std::fmt;

/// What one check found.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Finding {
    /// The check, such as `redis_eviction`.
    pub check: &'static str,
    /// The server, queue, provider or webhook that it is about, if any.
    pub subject: Option<String>,
    /// How bad it is.
    pub grade: Grade,
    /// What was found.
    pub message: String,
    /// What to do. Every finding but a good one has one.
    pub remedy: Option<String>,
}

/// How bad a [`Finding`] is, from best to worst.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Grade {
    /// All is well.
    Ok,
    /// It could not be checked.
    Unknown,
    /// It works, at a risk.
    Warning,
    /// It does not work, or breaks a promise.
    Failure,
}

/// Checks the servers and providers that `settings` name, from this host and with this process's environment.
/// With a `backend` it also checks the live settings, the workers and the memory that their traffic needs.
pub async fn checkup(settings: &Settings, backend: Option<&Backend>) -> Vec<Finding> {
    let (rabbit, redis, fleet, providers) = tokio::join!(
        OptionFuture::from(settings.amqp_url.as_ref().map(|url| ask_rabbit(url, settings))),
        OptionFuture::from(settings.redis_url.as_ref().map(|url| ask_redis(url, settings))),
        OptionFuture::from(backend.map(|backend| Fleet::read(backend, settings))),
        providers::check(settings),
    );
    let mut findings = Vec::new();
    // A backend that needs no URL is in memory.
    let unnamed = |check, variable| {
        let remedy = format!("Set {variable}. `compose/servers.sh start` runs both servers for development.");
        Vec::from_iter(backend.is_none().then(|| Check(check).failure("no URL is given", remedy)))
    };
    findings.extend(
        rabbit.as_deref().map_or_else(|| unnamed("rabbitmq", "BACKSTOP_AMQP_URL"), rabbit::judge_nodes),
    );
    findings
        .extend(redis.as_deref().map_or_else(|| unnamed("redis", "BACKSTOP_REDIS_URL"), redis::judge_shards));
    let shards = Vec::from_iter(redis.iter().flatten().flatten());
    findings.extend(fleet.iter().flatten().flat_map(|fleet| memory::judge_shards(&shards, &fleet.queues)));
    findings.extend(fleet.iter().flat_map(fleet::judge));
    findings.extend(providers);
    findings.extend(webhooks::check(settings).chain(alerts::check(settings)));
    findings
}

/// Makes the findings of the check with this name.
#[derive(Debug, Clone, Copy)]
pub struct Check(pub &'static str);

impl Check {
    /// All is well.
    pub fn ok(self, message: impl fmt::Display) -> Finding {
        Finding { check: self.0, subject: None, grade: Grade::Ok, message: message.to_string(), remedy: None }
    }

    /// It could not be checked.
    pub fn unknown(self, message: impl fmt::Display, remedy: impl Into<String>) -> Finding {
        self.graded(Grade::Unknown, message, remedy)
    }

    /// It works, at a risk.
    pub fn warning(self, message: impl fmt::Display, remedy: impl Into<String>) -> Finding {
        self.graded(Grade::Warning, message, remedy)
    }

    /// It does not work.
    pub fn failure(self, message: impl fmt::Display, remedy: impl Into<String>) -> Finding {
        self.graded(Grade::Failure, message, remedy)
    }

    fn graded(self, grade: Grade, message: impl fmt::Display, remedy: impl Into<String>) -> Finding {
        Finding { grade, remedy: Some(remedy.into()), ..self.ok(message) }
    }
}

impl Finding {
    fn about(self, subject: &str) -> Self {
        Self { subject: Some(subject.into()), ..self }
    }

    /// Names its server, if that is one of several.
    fn about_one_of(self, servers: usize, address: Option<&String>) -> Self {
        Self { subject: address.filter(|_| servers > 1).cloned(), ..self }
    }
}

impl fmt::Display for Grade {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// The first two numbers of a version such as `4.2.0-rc.1`.
fn release(version: &str) -> Option<(u32, u32)> {
    let mut numbers = version.split(|letter: char| !letter.is_ascii_digit()).map(str::parse);
    Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
}

#[cfg(test)]
mod tests;
