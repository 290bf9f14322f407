//! Dead letters and review items.

use super::{note, print, print_json, print_table, printable};
use anyhow::Result;
use backstop_admin::{Admin, Item, Payload};
use backstop_job::{Parked, Shelf};
use base64::prelude::*;
use console::truncate_str;
use futures::TryStreamExt;
use serde_json::{Value, json};
use std::pin::pin;

/// A table is printed in parts of this many rows, so a long list takes no more memory than a short one.
const TABLE_ROWS: usize = 1000;
const CELL_WIDTH: usize = 48;

pub async fn list_items(admin: &Admin, queues: &[String], shelf: Shelf, json: bool) -> Result<()> {
    let header = ["JOB", "ID", "QUEUE", "SINCE", "CAUSE", "REASON", "PAYLOAD"];
    let (mut rows, mut is_empty) = (Vec::new(), true);
    for queue in queues {
        let mut items = pin!(admin.list(queue, shelf));
        while let Some(item) = items.try_next().await? {
            is_empty = false;
            if json {
                print_json(&as_json(&item))?;
            } else {
                rows.push(as_row(&item));
            }
            if rows.len() == TABLE_ROWS {
                print_table(header, rows.drain(..))?;
            }
        }
    }
    if !rows.is_empty() {
        print_table(header, rows)?;
    } else if is_empty && !json {
        note(if shelf == Shelf::Dead { "no dead letters" } else { "nothing is in review" });
    }
    Ok(())
}

pub fn show_item(item: &Item, json: bool) -> Result<()> {
    if json {
        return Ok(print_json(&as_json(item))?);
    }
    let Parked { job, cause, reason, at, worker_version, .. } = &item.parked;
    let fields = [
        ("job", Some(job.id.to_string())),
        ("id", item.own_id()),
        ("queue", Some(item.queue.clone())),
        ("kind", Some(job.kind.clone())),
        ("key", Some(job.key.clone())),
        ("tenant", job.tenant.clone()),
        ("subject", job.subject.clone()),
        ("since", Some(at.to_string())),
        ("cause", Some(format!("{cause}: {reason}"))),
        ("worker", Some(worker_version.clone())),
        ("payload", Some(payload_text(&item.payload))),
    ];
    let lines =
        fields.into_iter().filter_map(|(name, value)| Some(format!("{name:8} {}\n", printable(&value?))));
    print(format!("{}\n", lines.collect::<String>()).as_bytes())?;
    if !job.attempts.is_empty() {
        let rows = job.attempts.iter().zip(1u32..).map(|(attempt, number)| {
            [
                number.to_string(),
                attempt.at.to_string(),
                attempt.worker.clone(),
                attempt.worker_version.clone(),
                attempt.error.clone(),
            ]
        });
        print_table(["ATTEMPT", "AT", "WORKER", "VERSION", "ERROR"], rows)?;
    }
    Ok(())
}

fn as_row(item: &Item) -> [String; 7] {
    let Parked { job, cause, reason, at, .. } = &item.parked;
    let short = |text: &str| truncate_str(&printable(text), CELL_WIDTH, "…").into_owned();
    let payload = match &item.payload {
        Payload::Json(Value::Object(fields)) if fields.len() == 1 => {
            fields.values().next().and_then(Value::as_str).map(String::from)
        }
        _ => None,
    };
    let payload = payload.unwrap_or_else(|| payload_text(&item.payload));
    [
        job.id.to_string(),
        short(&item.own_id().unwrap_or_else(|| job.key.clone())),
        item.queue.clone(),
        at.to_string(),
        cause.to_string(),
        short(reason),
        short(&payload),
    ]
}

fn payload_text(payload: &Payload) -> String {
    match payload {
        Payload::Json(value) => value.to_string(),
        Payload::Bytes(bytes) => bytes.escape_ascii().to_string(),
        Payload::InBroker => "(held in RabbitMQ; see `show`)".into(),
    }
}

fn as_json(item: &Item) -> Value {
    let Parked { job, cause, reason, at, worker_version, .. } = &item.parked;
    let attempts = job.attempts.iter().map(|attempt| {
        json!({ "at": attempt.at.to_string(), "error": attempt.error, "worker": attempt.worker, "worker_version": attempt.worker_version })
    });
    let mut line = json!({
        "id": item.own_id().unwrap_or_else(|| job.id.to_string()),
        "job": job.id,
        "queue": item.queue,
        "kind": job.kind,
        "key": job.key,
        "tenant": job.tenant,
        "subject": job.subject,
        "state": cause.shelf().state(),
        "cause": cause,
        "reason": reason,
        "since": at.to_string(),
        "worker_version": worker_version,
        "attempts": attempts.collect::<Vec<_>>(),
    });
    match &item.payload {
        Payload::Json(value) => line["payload"] = value.clone(),
        Payload::Bytes(bytes) => line["bytes_base64"] = BASE64_STANDARD.encode(bytes).into(),
        Payload::InBroker => {}
    }
    line
}
