//! OpenAI's moderation endpoint. Its caller never hears of a revision, so it gets a firm answer or an error.

use super::jobs::Headers;
use crate::{
    access::Access,
    input::Body,
    output::Reply,
    problem::{Problem, Result},
    route::{Api, Call},
};
use axum::http::StatusCode;
use backstop_job::{Cause, Digest, Job, JobId, Outcome, ServedBy, State, canonical_json};
use backstop_moderation::{Action, Image, Moderate, Verdict, is_moderation_queue};
use backstop_producer::{Enqueue, Ticket};
use futures::future::try_join_all;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, time::Duration};
use tokio::time::timeout;

/// OpenAI's clients expect each of these.
const CATEGORIES: [&str; 13] = [
    "harassment",
    "harassment/threatening",
    "hate",
    "hate/threatening",
    "illicit",
    "illicit/violent",
    "self-harm",
    "self-harm/instructions",
    "self-harm/intent",
    "sexual",
    "sexual/minors",
    "violence",
    "violence/graphic",
];
const WAIT_S: u64 = 30;
/// With no key, requests for the same content within one such stretch are one job, so a client's retries add few.
const STRETCH_MS: u64 = 60_000;

pub(super) fn routes(api: &mut Api) {
    api.section = (Access::Producer, "jobs");
    api.route("POST /v1/moderations", "Moderate texts or an image, as OpenAI's API does", create);
}

#[derive(Deserialize, JsonSchema)]
struct Asked {
    input: Input,
    /// A moderation queue's name. Any other stands for the queue `moderation`.
    model: Option<String>,
    /// Takes a guess by level 1 or 2 as an answer.
    #[serde(default)]
    provisional: bool,
    /// How many seconds to wait for the answers. By default, 30.
    #[schemars(range(min = 1, max = 300))]
    wait_s: Option<u64>,
    /// The end user that the content is from.
    #[schemars(length(min = 1, max = 256))]
    user: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
enum Input {
    Text(String),
    Texts(#[schemars(length(min = 1, max = 1000))] Vec<String>),
    /// One piece of content, which gets one result.
    Parts(#[schemars(length(min = 1, max = 100))] Vec<Part>),
}

#[derive(Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Part {
    Text { text: String },
    ImageUrl { image_url: Link },
}

#[derive(Deserialize, JsonSchema)]
struct Link {
    url: String,
}

#[derive(Serialize, JsonSchema)]
struct Moderation {
    id: String,
    /// The queue.
    model: String,
    results: Vec<Judged>,
}

#[derive(Serialize, JsonSchema)]
struct Judged {
    /// Whether to block it. A rule or a person may give no category.
    flagged: bool,
    categories: BTreeMap<String, bool>,
    /// A category that was not scored has 0.
    category_scores: BTreeMap<String, f32>,
    /// Empty for a category that was not scored.
    category_applied_input_types: BTreeMap<String, Vec<&'static str>>,
    served_by: Option<ServedBy>,
    provisional: bool,
}

async fn create(call: Call, headers: Headers, Body(asked): Body<Asked>) -> Result<Reply<Moderation>> {
    let queue = asked
        .model
        .filter(|model| is_moderation_queue(&call.settings, model))
        .unwrap_or(Moderate::QUEUE.into());
    call.check_queue(&queue).await?;
    let (is_one, contents) = (matches!(asked.input, Input::Parts(_)), contents(asked.input));
    let stretch = (call.admin.now().0 / STRETCH_MS).to_le_bytes();
    let has_text = contents.iter().any(|content| content.image.is_none() || !content.text.is_empty());
    let has_image = contents.iter().any(|content| content.image.is_some());
    let types = Vec::from_iter(
        [("text", has_text), ("image", has_image)].into_iter().filter_map(|(name, has)| has.then_some(name)),
    );
    let mut jobs = Vec::new();
    for (index, content) in contents.into_iter().enumerate() {
        let own = || {
            Ok(Digest::of(&[&stretch, canonical_json(&(&content, &asked.user))?.get().as_bytes()])
                .to_string())
        };
        let key =
            headers.key().map_or_else(own, |key| Ok(format!("{key}:{index}"))).map_err(Problem::of_job)?;
        let job = headers.traced(call.producer.enqueue(content).queue(&queue).key(key));
        jobs.push(
            asked.user.iter().fold(call.token.tenant.iter().fold(job, Enqueue::tenant), Enqueue::subject),
        );
    }
    let tickets = call
        .producer
        .enqueue_each(jobs)
        .await
        .into_iter()
        .collect::<Result<Vec<_>, _>>()
        .map_err(Problem::of_job)?;

    let wait = asked.wait_s.unwrap_or(WAIT_S);
    let answers =
        try_join_all(Vec::from_iter(tickets.iter().map(|ticket| answer(ticket, asked.provisional))));
    let Some(Ok(answers)) =
        call.stopping.run_until_cancelled(timeout(Duration::from_secs(wait), answers)).await
    else {
        let hint = if asked.provisional {
            ""
        } else {
            r#", or send "provisional": true to take a fallback's guess"#
        };
        return Err(Problem::new(
            StatusCode::SERVICE_UNAVAILABLE,
            format!("the content is undecided after {wait} s; try again{hint}"),
        ));
    };
    let answers = answers?;
    let results =
        answers.chunks(if is_one { answers.len() } else { 1 }).map(|parts| judged(parts, &types)).collect();
    Ok(Reply(Moderation { id: format!("modr-{}", JobId::random()), model: queue, results }))
}

/// A job has at most one image, so the text goes with the first.
fn contents(input: Input) -> Vec<Moderate> {
    let parts = match input {
        Input::Text(text) => return vec![Moderate::text(text)],
        Input::Texts(texts) => return texts.into_iter().map(Moderate::text).collect(),
        Input::Parts(parts) => parts,
    };
    let (mut texts, mut images) = (Vec::new(), Vec::new());
    for part in parts {
        match part {
            Part::Text { text } => texts.push(text),
            Part::ImageUrl { image_url } => images.push(Image::from_url(&image_url.url)),
        }
    }
    let mut images = images.into_iter();
    let first = images.next().into_iter().fold(Moderate::text(texts.join("\n")), Moderate::with_image);
    [first].into_iter().chain(images.map(|image| Moderate::default().with_image(image))).collect()
}

async fn answer(ticket: &Ticket<Moderate>, takes_guess: bool) -> Result<Outcome<Verdict>> {
    let mut outcome = ticket
        .wait_until(|state| state.has_ended() || state == State::Review)
        .await
        .map_err(Problem::of_job)?;
    if outcome.provisional && !takes_guess {
        outcome = ticket.wait_final().await?;
    }
    let status = match outcome.cause {
        _ if outcome.result.is_some() && (takes_guess || !outcome.provisional) => return Ok(outcome),
        Some(Cause::Invalid) => StatusCode::UNPROCESSABLE_ENTITY,
        Some(Cause::Rejected) => StatusCode::TOO_MANY_REQUESTS,
        Some(Cause::Outage | Cause::Exhausted | Cause::Crashed | Cause::Expired) => {
            StatusCode::SERVICE_UNAVAILABLE
        }
        _ => StatusCode::CONFLICT,
    };
    let (id, reason) = (ticket.id(), outcome.reason.unwrap_or_default());
    Err(Problem::new(
        status,
        format!("the content is undecided: the state of job {id} is {} ({reason})", outcome.state),
    ))
}

fn judged(parts: &[Outcome<Verdict>], types: &[&'static str]) -> Judged {
    let verdict = Verdict::worst(parts.iter().filter_map(|part| part.result.clone()).collect());
    let least_sure = parts.iter().max_by_key(|part| part.provisional).expect("there is an input");
    let names = || {
        CATEGORIES
            .into_iter()
            .chain(verdict.categories.keys().chain(&verdict.flagged).map(String::as_str))
            .map(String::from)
    };
    let applied =
        |name: &String| if verdict.categories.contains_key(name) { types.to_vec() } else { Vec::new() };
    Judged {
        flagged: verdict.action == Action::Block,
        categories: names().map(|name| (name.clone(), verdict.flagged.contains(&name))).collect(),
        category_scores: names()
            .map(|name| (name.clone(), verdict.categories.get(&name).copied().unwrap_or_default()))
            .collect(),
        category_applied_input_types: names().map(|name| (name.clone(), applied(&name))).collect(),
        served_by: least_sure.served_by,
        provisional: least_sure.provisional,
    }
}
