//! Redis Cluster. The store's contract also runs on one.

use super::{sentinel::is_heard, *};
use backstop::{Admin, Filter, Remedy, Shelf};
use std::sync::LazyLock;

/// The ports of a cluster that lasts as long as the tests.
static SHARED: LazyLock<Vec<u16>> =
    LazyLock::new(|| Servers::cluster(false, None).leak().iter().map(|node| node.port).collect());

/// As a user with only the manual's permissions, in a namespace of its own.
fn restricted_backend(ports: &[u16]) -> Backend {
    let name = namespace();
    for port in ports {
        let mut node = redis::Client::open(("127.0.0.1", *port)).unwrap();
        redis::Cmd::new().arg(acl(&name, &[FOR_CLUSTER])).exec(&mut node).unwrap();
    }
    backend_on(&format!("redis+cluster://{name}:PASSWORD@{}", hosts(ports.iter().copied())), &name)
}

pub fn on_shared_cluster() -> Backend {
    restricted_backend(&SHARED)
}

/// A name whose keys lie in each of the three shards.
const HOMES: [&str; 3] = ["b", "c", "a"];

#[tokio::test(flavor = "multi_thread")]
async fn jobs_go_their_whole_way_and_the_parked_outlast_a_wipe_of_each_shard() {
    let (nodes, calls) = (Servers::cluster(false, None), Calls::default());
    let backend = restricted_backend(&Vec::from_iter(nodes.iter().map(|node| node.port)));
    let (producer, admin) = (Producer::new(backend.clone()), Admin::new(backend.clone()));
    let _worker = start(&backend, shouting(&calls));
    let tickets = ["a", "invalid", "decline", "later"].map(|text| producer.enqueue(note(text)).key(text));
    let tickets = producer.enqueue_all(tickets).await.unwrap();
    let shelves =
        || async { (listed(&backend, Shelf::Dead).await.len(), listed(&backend, Shelf::Review).await.len()) };
    assert_eq!(within_limit(tickets[0].wait()).await.unwrap().state, State::Done);
    eventually("two are parked", || async { shelves().await == (1, 1) && calls.of("later") > 0 }).await;
    // Until then, a wipe could wake an earlier copy of the dead job.
    eventually("its copy is in the broker", || async { messages_in(&backend, "dead").await == 1 }).await;

    for (node, home) in nodes.iter().zip(HOMES) {
        let epoch = backend.store.epoch().await.unwrap();
        assert_eq!(backend.store.add(home, "n", 1).await, Ok(1));
        assert_eq!(backend.store.epoch().await.unwrap(), epoch);
        node.ask::<()>(&["FLUSHALL"]);
        node.ask::<()>(&["SCRIPT", "FLUSH"]);
        assert_ne!(backend.store.epoch().await.unwrap(), epoch);
        assert_eq!(backend.store.add(home, "n", 1).await, Ok(1), "the keys of {home} were in this shard");
        assert!(is_heard(&backend, home).await);
    }
    eventually("both are listed again", || async { shelves().await == (1, 1) && calls.of("later") > 1 })
        .await;
    // Without a queue in the filter, this needs the list of queues, which lay in another shard.
    eventually("it is replayed", || async { treat(&admin, Remedy::Replay, Filter::default()).await == 1 })
        .await;
    eventually("the dead letter runs again", || ready(calls.of("invalid") == 2)).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn work_goes_on_when_the_master_of_its_shard_is_killed() {
    let mut nodes = Servers::cluster(true, None);
    let ports = Vec::from_iter(nodes.iter().map(|node| node.port));
    let (backend, other) = (restricted_backend(&ports), restricted_backend(&ports));
    let epoch = other.store.epoch().await.unwrap();
    let own = nodes.iter().position(|node| node.try_ask::<()>(&["EXISTS", QUEUE]).is_ok()).unwrap();
    work_outlasts(&backend, || drop(nodes.remove(own))).await;
    // This one has been idle, and still has the old map of the shards.
    eventually("both have one new epoch", || async {
        other.store.epoch().await.is_ok_and(|new| new != epoch)
            && other.store.epoch().await == backend.store.epoch().await
    })
    .await;
    assert!(is_heard(&other, QUEUE).await);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_plain_url_of_a_node_is_told_which_to_use() {
    let store = backend_on(&format!("redis://{}", hosts([SHARED[0]])), "n").store;
    let error = store.add(HOMES[1], "n", 1).await.unwrap_err().to_string();
    assert!(error.contains("redis+cluster://"), "{error}");
}
