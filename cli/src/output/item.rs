//! Dead letters, review items and waiting jobs.

use super::{TABLE_ROWS, note, print, print_json, print_table, printable};
use anyhow::Result;
use backstop_admin::{Admin, Filter, Item, ItemLine, Payload};
use backstop_job::{Parked, Shelf};
use backstop_moderation::{Action, Hint};
use console::truncate_str;
use futures::TryStreamExt;
use serde_json::{Value, json};
use std::pin::pin;

const CELL_WIDTH: usize = 48;

pub async fn list_items(
    admin: &Admin,
    queues: &[String],
    shelf: Shelf,
    filter: &Filter,
    json: bool,
) -> Result<()> {
    let print_rows = |rows: &mut Vec<[String; 10]>| match shelf {
        Shelf::Review => print_table(
            ["JOB", "ID", "QUEUE", "SINCE", "CAUSE", "REASON", "PRIORITY", "HINT", "CLAIMED BY", "PAYLOAD"],
            rows.drain(..),
        ),
        _ => print_table(
            [
                "JOB",
                "ID",
                "QUEUE",
                if shelf == Shelf::Waiting { "DUE" } else { "SINCE" },
                "CAUSE",
                "REASON",
                "PAYLOAD",
            ],
            rows.drain(..).map(|[job, id, queue, since, cause, reason, .., payload]| {
                [job, id, queue, since, cause, reason, payload]
            }),
        ),
    };
    let (mut rows, mut is_empty) = (Vec::new(), true);
    for queue in queues {
        let mut items = pin!(admin.list_where(queue, shelf, filter.clone()));
        while let Some(item) = items.try_next().await? {
            is_empty = false;
            if json {
                print_json(&ItemLine::from(item))?;
            } else {
                rows.push(as_row(&item));
            }
            if rows.len() == TABLE_ROWS {
                print_rows(&mut rows)?;
            }
        }
    }
    if !rows.is_empty() {
        print_rows(&mut rows)?;
    } else if is_empty && !json {
        note(match shelf {
            _ if *filter != Filter::default() => "nothing matches",
            Shelf::Dead => "no dead letters",
            Shelf::Waiting => "no job is waiting",
            _ => "nothing is in review",
        });
    }
    Ok(())
}

/// `shape` is that of a decision on it.
pub fn show_item(item: &Item, shape: Option<Value>, json: bool) -> Result<()> {
    if json {
        let mut line = json!(ItemLine::from(item.clone()));
        shape.into_iter().for_each(|shape| line["decision_shape"] = shape);
        return Ok(print_json(&line)?);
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
        ("priority", Some(job.priority.to_string())),
        ("meta", job.meta.as_ref().map(|meta| meta.get().into())),
        ("since", Some(at.to_string())),
        ("cause", Some(format!("{cause}: {reason}"))),
        ("hint", hint_text(item)),
        ("claim", item.desk.holder.as_ref().map(|(by, until)| format!("{by}, until {until}"))),
        ("decision", shape.map(|shape| shape.to_string())),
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

fn as_row(item: &Item) -> [String; 10] {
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
        job.priority.to_string(),
        short(&hint_text(item).unwrap_or("-".into())),
        short(item.desk.holder.as_ref().map_or("-", |(by, _)| by)),
        short(&payload),
    ]
}

fn hint_text(item: &Item) -> Option<String> {
    let hint = item.parked.hint.as_ref()?.get();
    Some(match serde_json::from_str(hint) {
        Ok(Hint { leans: Action::Block, chance }) => format!("block {:.0}%", 100.0 * chance),
        Ok(Hint { leans: Action::Allow, chance }) => format!("allow {:.0}%", 100.0 * (1.0 - chance)),
        Err(_) => hint.into(),
    })
}

fn payload_text(payload: &Payload) -> String {
    match payload {
        Payload::Json(value) => {
            let mut value = value.clone();
            if let Some(Value::String(bytes)) = value.pointer("/image/base64") {
                value["image"] = format!("{} KiB", (bytes.len() / 4 * 3).div_ceil(1024)).into();
            }
            value.to_string()
        }
        Payload::Bytes(bytes) => bytes.escape_ascii().to_string(),
        Payload::InBroker => "(held in RabbitMQ; see `show`)".into(),
    }
}
