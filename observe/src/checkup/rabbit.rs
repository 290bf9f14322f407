//! RabbitMQ: whether it is reached, its version, and whether it confirms a message.

use super::{Check, Finding, Grade, release};
use backstop_backend::checkup::RabbitFacts;
use backstop_job::Result;

/// A node that is away is only a warning while another answers.
pub(super) fn judge_nodes(nodes: &[Result<RabbitFacts>]) -> Vec<Finding> {
    let worst = if nodes.iter().any(Result::is_ok) { Grade::Warning } else { Grade::Failure };
    let of_node = |node: &Result<RabbitFacts>| {
        let placed = |finding: Finding| match node {
            Ok(facts) => finding.about_one_of(nodes.len(), Some(&facts.address)),
            Err(_) => Finding { grade: worst, ..finding },
        };
        Vec::from_iter(judge(node).into_iter().map(placed))
    };
    nodes.iter().flat_map(of_node).collect()
}

pub(super) fn judge(facts: &Result<RabbitFacts>) -> Vec<Finding> {
    let check = Check("rabbitmq");
    match facts {
        Ok(facts) => {
            vec![check.ok(format!("it answers at {}", facts.address)), version(facts), publish(facts)]
        }
        Err(error) => vec![check.failure(
            error,
            "Start RabbitMQ, or correct the host, user, password and virtual host in BACKSTOP_AMQP_URL.",
        )],
    }
}

fn version(facts: &RabbitFacts) -> Finding {
    let (check, remedy) =
        (Check("rabbitmq_version"), "Upgrade to RabbitMQ 4.2, which Backstop is tested on.");
    match facts.version.as_deref().and_then(|version| Some((version, release(version)?))) {
        None => check
            .unknown("it does not give its version", "See that `rabbitmqctl version` says 3.10 or later."),
        Some((version, release)) if release < (3, 10) => {
            check.failure(format!("{version} is older than 3.10, the oldest that Backstop runs on"), remedy)
        }
        Some((version, _)) => check.ok(version),
    }
}

fn publish(facts: &RabbitFacts) -> Finding {
    let check = Check("rabbitmq_publish");
    match &facts.publish {
        _ if facts.is_blocked => check.failure(
            "a memory or disk alarm blocks publishers, so every enqueue fails",
            "See which with `rabbitmq-diagnostics alarms`. Free disk or add memory, and let workers drain the backlog.",
        ),
        Ok(took) => check.ok(format!("no alarm: a message was confirmed in {took:.1?}")),
        Err(error) => check.failure(
            error,
            "Read RabbitMQ's log. Its user must be allowed to configure and read the namespace's queues, \
             and to write to the default exchange.",
        ),
    }
}
