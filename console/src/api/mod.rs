//! The routes. Each file declares its own, and then has their handlers.

mod actions;
mod control;
mod dead;
mod demo;
mod fleet;
mod jobs;
mod model;
mod moderations;
mod outcomes;
mod review;
mod schedules;
mod settings;
mod timing;
mod tokens;

pub(crate) use demo::Demo;

use crate::{access::Access, openapi::Document, route::Api};
use backstop_admin::{Item, ItemLine, Payload};
use backstop_job::JobId;
use schemars::JsonSchema;
use serde::Deserialize;

/// A list leaves out a payload with a longer text than this, such as an image.
const LISTED_PAYLOAD_BYTES: usize = 16 << 10;

pub(crate) fn routes(is_demo: bool) -> Api {
    let mut api =
        Api { router: Default::default(), document: Document::new(), section: (Access::Operator, "") };
    let sections = [
        jobs::routes,
        outcomes::routes,
        control::routes,
        moderations::routes,
        review::routes,
        fleet::routes,
        schedules::routes,
        dead::routes,
        actions::routes,
        settings::routes,
        model::routes,
        tokens::routes,
    ];
    sections
        .into_iter()
        .chain(is_demo.then_some(demo::routes as fn(&mut Api)))
        .for_each(|declare| declare(&mut api));
    api
}

#[derive(Deserialize, JsonSchema)]
struct InQueue {
    /// The queue's name.
    queue: String,
}

#[derive(Deserialize, JsonSchema)]
struct OfJob {
    /// The job's queue.
    queue: String,
    /// The job's id.
    job: JobId,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Reason {
    #[serde(default)]
    why: Why,
}

/// The reason, for the record.
#[derive(Default, Deserialize, JsonSchema)]
struct Why(#[schemars(length(max = 1000))] String);

/// The most to list.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
struct Limit(#[schemars(range(max = 1000))] usize);

impl Default for Limit {
    fn default() -> Self {
        Self(50)
    }
}

fn listed(mut item: Item) -> ItemLine {
    let size = match &item.payload {
        Payload::Json(value) => value.to_string().len(),
        Payload::Bytes(bytes) => bytes.len(),
        Payload::InBroker => 0,
    };
    if size > LISTED_PAYLOAD_BYTES {
        item.payload = Payload::InBroker;
    }
    item.into()
}
