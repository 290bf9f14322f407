//! The whole-system tests. They start throwaway RabbitMQ and Redis servers themselves.

/// Runs a test on both backends: in memory on a paused clock, and on real servers.
macro_rules! on_both_backends {
    ($(async fn $name:ident($backend:ident) $body:block)*) => {$(
        mod $name {
            use super::*;

            async fn run($backend: backstop::Backend) $body

            #[tokio::test(start_paused = true)]
            async fn memory() {
                $crate::support::within_limit(run(backstop::Backend::memory())).await;
            }

            #[tokio::test(flavor = "multi_thread")]
            async fn servers() {
                let servers = $crate::support::Servers::start();
                $crate::support::within_limit(run(servers.backend())).await;
            }
        }
    )*};
}

mod adapters;
mod alerts;
mod api;
mod breakers;
mod broker_contract;
mod cache;
mod clocks;
mod connections;
mod control;
mod crashes;
mod dead;
mod degrading;
mod deployments;
mod docs;
mod drill;
mod erasure;
mod fairness;
mod fallback;
mod fleet;
mod follow_ups;
mod handlers;
mod images;
mod learning;
mod levels;
mod limits;
mod live;
mod long_jobs;
mod observability;
mod outcomes;
mod parking;
mod producer;
mod program;
mod rechecks;
mod review;
mod routing;
mod rules;
mod schedules;
mod shutdown;
mod store_contract;
mod support;
mod timing;
