//! Several addresses. Each is a proxy to the one RabbitMQ, as a cluster's nodes all lead to the same queues.

use super::*;
use crate::support::proxy::{Link, Proxy};

async fn nodes<const N: usize>(servers: &Servers, links: [Link; N]) -> (Vec<Proxy>, String) {
    let mut nodes = Vec::new();
    for link in links {
        nodes.push(Proxy::to(servers.amqp_port).await);
        nodes[nodes.len() - 1].set(link);
    }
    let urls = Vec::from_iter(nodes.iter().map(|node| format!("amqp://guest:guest@127.0.0.1:{}", node.port)));
    (nodes, urls.join(","))
}

fn backend(servers: &Servers, amqp_url: &str) -> Backend {
    Backend::servers(amqp_url, &format!("redis://{}", hosts([servers.redis_port])), &servers.namespace)
        .unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_dead_and_a_silent_node_are_passed_over_and_the_doctor_names_them() {
    let mut site = Site::new("").await;
    let (nodes, url) = nodes(&site.servers, [Link::Down, Link::Silent, Link::Up]).await;
    let began = Instant::now();
    assert_eq!(backend(&site.servers, &url).broker.depth("none").await, Ok(None));
    assert!(began.elapsed() < secs(5), "{:?}", began.elapsed());

    site.env[0].1 = url;
    let findings = doctor(&site).await;
    for (node, start) in nodes.iter().zip(["warning rabbitmq:", "warning rabbitmq:", "ok rabbitmq:"]) {
        let names_it = |finding: &String| finding.starts_with(start) && finding.contains(&hosts([node.port]));
        assert!(findings.iter().any(names_it), "{findings:#?}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn with_every_node_away_the_error_names_each_and_no_password() {
    let servers = Servers::start();
    let (nodes, url) = nodes(&servers, [Link::Down, Link::Down]).await;
    let error = backend(&servers, &url.replace(":guest", ":hunter2"))
        .broker
        .depth("none")
        .await
        .unwrap_err()
        .to_string();
    assert!(
        nodes.iter().all(|node| error.contains(&hosts([node.port]))) && !error.contains("hunter2"),
        "{error}"
    );
}

async fn no_job_runs_twice_when_the_node_in_use_is(link: Link) {
    let servers = Servers::start();
    let (nodes, url) = nodes(&servers, [Link::Up, Link::Down]).await;
    let fault = || nodes.iter().zip([link, Link::Up]).for_each(|(node, link)| node.set(link));
    assert_eq!(work_outlasts(&backend(&servers, &url), fault).await.total(), 301);
}

#[tokio::test(flavor = "multi_thread")]
async fn work_and_enqueues_go_on_when_a_node_dies() {
    no_job_runs_twice_when_the_node_in_use_is(Link::Down).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn work_and_enqueues_go_on_when_a_node_falls_silent() {
    no_job_runs_twice_when_the_node_in_use_is(Link::Silent).await;
}
