//! What both brokers must do alike.

use crate::support::*;
use backstop::Backend;
use backstop_backend::{Delivery, Depth, Subscription};
use bytes::Bytes;
use std::task::Poll;
use tokio::time::timeout;

const LANE: &str = "notes:main";

async fn publish(backend: &Backend, numbers: std::ops::Range<u32>) {
    let messages = numbers.map(|number| Bytes::from(number.to_string())).collect();
    assert!(backend.broker.publish(LANE, messages).await.iter().all(Result::is_ok));
}

async fn take(subscription: &mut Box<dyn Subscription>, count: usize) -> Vec<Delivery> {
    let mut deliveries = Vec::new();
    for _ in 0..count {
        deliveries.push(subscription.next().await.unwrap());
    }
    deliveries
}

fn numbers(deliveries: &[Delivery]) -> Vec<u32> {
    deliveries.iter().map(|delivery| str::from_utf8(&delivery.body).unwrap().parse().unwrap()).collect()
}

on_both_backends! {
    async fn messages_come_in_order_past_the_window_of_confirms(backend) {
        publish(&backend, 0..5000).await;
        let mut subscription = backend.broker.subscribe(LANE, 5000).await.unwrap();
        assert_eq!(numbers(&take(&mut subscription, 5000).await), Vec::from_iter(0..5000));
    }

    async fn prefetch_bounds_what_is_unacked(backend) {
        publish(&backend, 0..5).await;
        let mut subscription = backend.broker.subscribe(LANE, 2).await.unwrap();
        let mut held = take(&mut subscription, 2).await;
        assert!(timeout(millis(300), subscription.next()).await.is_err());
        held.pop().unwrap().receipt.ack();
        assert_eq!(numbers(&take(&mut subscription, 1).await), [2]);
    }

    async fn only_what_was_acked_is_gone(backend) {
        publish(&backend, 0..6).await;
        let mut subscription = backend.broker.subscribe(LANE, 10).await.unwrap();
        let mut held = take(&mut subscription, 6).await;
        subscription.stop().await;
        drop(held.remove(3));
        [4, 2, 0].into_iter().for_each(|index| held.remove(index).receipt.ack());
        subscription.close().await;
        assert!(held.iter().all(|delivery| delivery.receipt.is_void()));

        let mut subscription = backend.broker.subscribe(LANE, 10).await.unwrap();
        let again = take(&mut subscription, 3).await;
        assert_eq!(std::collections::BTreeSet::from_iter(numbers(&again)), [1, 3, 4].into());
        assert!(timeout(millis(300), subscription.next()).await.is_err());
    }

    async fn a_message_outlasts_thirty_deliveries(backend) {
        publish(&backend, 7..8).await;
        for _ in 0..30 {
            let mut subscription = backend.broker.subscribe(LANE, 1).await.unwrap();
            let held = take(&mut subscription, 1).await;
            assert_eq!(numbers(&held), [7]);
            drop(subscription);
        }
    }

    async fn a_subscribe_that_is_given_up_midway_holds_nothing(backend) {
        publish(&backend, 0..1).await;
        for polls in 1..10 {
            let mut subscribe = backend.broker.subscribe(LANE, 1);
            let mut polls_left = 0..polls;
            std::future::poll_fn(|context| match subscribe.as_mut().poll(context) {
                Poll::Pending if polls_left.next().is_some() && !polls_left.is_empty() => Poll::Pending,
                _ => Poll::Ready(()),
            }).await;
        }
        let idle = Ok(Some(Depth { ready: 1, consumers: 0 }));
        eventually("no one holds the message", || async { backend.broker.depth(LANE).await == idle }).await;
    }

    async fn looking_at_a_queue_changes_nothing(backend) {
        assert_eq!(backend.broker.depth(LANE).await, Ok(None));
        assert_eq!(backend.broker.peek(LANE).await, Ok(None));
        publish(&backend, 0..3).await;
        for _ in 0..3 {
            assert_eq!(backend.broker.peek(LANE).await, Ok(Some("0".into())));
            eventually("all three are ready", || async { messages_in(&backend, "main").await == 3 }).await;
        }
    }

    async fn a_deleted_queue_ends_its_subscription_and_is_made_again(backend) {
        publish(&backend, 0..1).await;
        let mut subscription = backend.broker.subscribe(LANE, 1).await.unwrap();
        take(&mut subscription, 1).await.remove(0).receipt.ack();
        backend.broker.delete(LANE).await.unwrap();
        assert!(subscription.next().await.is_none());
        publish(&backend, 1..3).await;
        assert_eq!(messages_in(&backend, "main").await, 2);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn no_confirmed_message_goes_to_a_queue_that_another_process_deleted() {
    let servers = Servers::start();
    let (publisher, other) = (servers.backend(), servers.backend());
    publish(&publisher, 0..1).await;
    other.broker.delete(LANE).await.unwrap();
    publish(&publisher, 0..500).await;
    assert!(messages_in(&other, "main").await >= 500);
}

#[tokio::test(flavor = "multi_thread")]
async fn namespaces_share_servers_without_meeting() {
    let servers = Servers::start();
    let (ours, theirs) =
        (servers.backend(), servers.backend_through(servers.amqp_port, servers.redis_port, "-b"));
    backstop::Producer::new(ours.clone()).enqueue(note("a")).key("k").await.unwrap();
    assert_eq!((messages_in(&ours, "main").await, messages_in(&theirs, "main").await), (1, 0));
    assert!(backstop::Producer::new(theirs).enqueue(note("b")).key("k").await.is_ok());
}

#[tokio::test(flavor = "multi_thread")]
async fn subscribing_to_a_queue_that_another_is_making_costs_no_other_subscription() {
    let servers = Servers::start();
    let (ours, theirs) = (servers.backend(), servers.backend());
    let mut bystander = ours.broker.subscribe(LANE, 1).await.unwrap();
    for round in 0..25 {
        let queue = format!("new:{round}");
        let subscribe = async {
            tokio::time::sleep(millis(round % 5)).await;
            ours.broker.subscribe(&queue, 1).await.map(drop)
        };
        assert_eq!(tokio::join!(theirs.broker.declare(&queue), subscribe), (Ok(()), Ok(())));
    }
    publish(&theirs, 0..1).await;
    assert_eq!(numbers(&take(&mut bystander, 1).await), [0]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_queue_that_is_deleted_and_made_again_at_once_still_ends_its_subscription() {
    let backend = Servers::start().backend();
    for _ in 0..5 {
        let mut subscription = backend.broker.subscribe(LANE, 1).await.unwrap();
        backend.broker.delete(LANE).await.unwrap();
        backend.broker.declare(LANE).await.unwrap();
        assert!(timeout(secs(20), subscription.next()).await.unwrap().is_none());
    }
}
