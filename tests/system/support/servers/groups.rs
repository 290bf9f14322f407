//! Servers that work together or need files. They are always local programs, since they name each other's ports.
//!
//! With a folder that holds `ca.pem`, `cert.pem` and `key.pem`, each also listens for TLS and uses it among its group.

use super::{Server, Servers, free_port, listens, wait_until};
use std::path::Path;

const SLOTS: usize = 16384;

fn redis_like(name: &str, config: &str, tls: Option<&Path>) -> Server {
    let (tls_port, mut config) = (free_port(), config.to_owned());
    if let Some(folder) = tls.map(Path::display) {
        config += &format!(
            "\ntls-port {tls_port}\ntls-cert-file {folder}/cert.pem\ntls-key-file {folder}/key.pem\n\
            tls-ca-cert-file {folder}/ca.pem\ntls-auth-clients no\ntls-replication yes\ntls-cluster yes"
        );
    }
    let mut server = Server::local(name, ("SERVER_CONFIG", &config));
    server.tls_port = tls_port;
    wait_until("it has loaded", || server.try_ask::<()>(&["PING"]).is_ok());
    server
}

fn says(server: &Server, command: &[&str], words: &str) -> bool {
    server.ask::<String>(command).contains(words)
}

fn wait_for_sync(replica: &Server) {
    wait_until("the replica follows", || says(replica, &["INFO", "replication"], "master_link_status:up"));
}

impl Servers {
    pub fn rabbitmq_with_tls(folder: &Path) -> Server {
        let (tls_port, folder) = (free_port(), folder.display());
        let config = format!(
            "listeners.ssl.1 = 127.0.0.1:{tls_port}\nssl_options.cacertfile = {folder}/ca.pem\n\
            ssl_options.certfile = {folder}/cert.pem\nssl_options.keyfile = {folder}/key.pem\nssl_options.verify = verify_none"
        );
        let mut server = Server::local("rabbitmq", ("SERVER_CONFIG", &config));
        server.tls_port = tls_port;
        wait_until("it listens for TLS", || listens(tls_port));
        server
    }

    pub fn lone_redis(tls: Option<&Path>) -> Server {
        redis_like("redis", "repl-diskless-sync-delay 0", tls)
    }

    /// A master named `main`, its replica, and sentinels that agree within a second that a master is gone.
    pub fn sentinels<const N: usize>(tls: Option<&Path>) -> (Server, Server, [Server; N]) {
        let master = Self::lone_redis(tls);
        let port = if tls.is_some() { master.tls_port } else { master.port };
        let replica = redis_like("redis", &format!("replicaof 127.0.0.1 {port}"), tls);
        wait_for_sync(&replica);
        let config = format!(
            "sentinel monitor main 127.0.0.1 {port} {}\nsentinel down-after-milliseconds main 1000\n\
            sentinel failover-timeout main 3000",
            N / 2 + 1
        );
        let sentinels = [(); N].map(|()| redis_like("sentinel", &config, tls));
        for sentinel in &sentinels {
            wait_until("the sentinel knows the others", || {
                let replicas: Vec<Vec<String>> = sentinel.ask(&["SENTINEL", "REPLICAS", "main"]);
                let others: Vec<Vec<String>> = sentinel.ask(&["SENTINEL", "SENTINELS", "main"]);
                replicas.concat().iter().any(|field| field == "ok") && others.len() == N - 1
            });
        }
        (master, replica, sentinels)
    }

    /// Three masters, and then a replica of each if it is wanted.
    pub fn cluster(has_replicas: bool, tls: Option<&Path>) -> Vec<Server> {
        let start = |_| {
            let bus = free_port();
            let config = format!("cluster-enabled yes\ncluster-port {bus}\nrepl-diskless-sync-delay 0");
            // A cluster without replicas has no use for haste, and a busy host would fail it.
            let timeout = if has_replicas { 1500 } else { 15_000 };
            (redis_like("redis", &format!("{config}\ncluster-node-timeout {timeout}"), tls), bus)
        };
        let (nodes, buses): (Vec<_>, Vec<_>) = (0..if has_replicas { 6 } else { 3 }).map(start).unzip();
        for (index, node) in nodes.iter().enumerate() {
            node.ask::<()>(&["CLUSTER", "SET-CONFIG-EPOCH", &(index + 1).to_string()]);
            if index < 3 {
                let [first, last] =
                    [SLOTS * index / 3, SLOTS * (index + 1) / 3 - 1].map(|slot| slot.to_string());
                node.ask::<()>(&["CLUSTER", "ADDSLOTSRANGE", &first, &last]);
            }
            for (other, bus) in nodes[..index].iter().zip(&buses) {
                let port = if tls.is_some() { other.tls_port } else { other.port };
                node.ask::<()>(&["CLUSTER", "MEET", "127.0.0.1", &port.to_string(), &bus.to_string()]);
            }
        }
        for (master, replica) in nodes.iter().zip(&nodes[3..]) {
            let id: String = master.ask(&["CLUSTER", "MYID"]);
            wait_until("the replica knows its master", || {
                replica.try_ask::<()>(&["CLUSTER", "REPLICATE", &id]).is_ok()
            });
        }
        nodes[3..].iter().for_each(wait_for_sync);
        for node in &nodes {
            wait_until("the cluster is up", || {
                let replicas = node.ask::<String>(&["CLUSTER", "NODES"]).matches("slave").count();
                says(node, &["CLUSTER", "INFO"], "cluster_state:ok") && replicas == nodes.len() - 3
            });
        }
        nodes
    }
}
