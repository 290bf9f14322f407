use super::{count, percent, print, status::section};
use backstop_admin::{Bound, Counts, ModelStatus, Outlook};
use indicatif::HumanCount;
use std::{collections::BTreeMap, io};

pub fn print_model_status(status: &ModelStatus) -> io::Result<()> {
    let in_service = status.models.iter().find(|model| Some(model.role) == status.in_service);
    let headline = match in_service {
        Some(model) => format!("In an outage now, level 2 would be {}.", model.name),
        None if !status.is_on => "Level 2 is switched off.".into(),
        None if !status.models.is_empty() => "In an outage now, level 2 would not answer on text.".into(),
        None if status.learns => {
            "No model is learned yet: it takes some hundreds of verdicts to block, and as many to allow."
                .into()
        }
        None => "There is no model: local_model.learn is off, or no worker has run this queue on this Redis."
            .into(),
    };
    let outage = match in_service {
        Some(_) if status.outage.measured_on == 0 => {
            "It has not yet been scored against the primary.\n".into()
        }
        _ => outage(status.outage, status.bound),
    };
    let waits = status.models.iter().any(|model| model.down.is_some()).then_some(
        "A model that has stood down needs new verdicts from the primary. Those from re-checks do not count.\n",
    );
    let sample = format!(
        "The sample has {}, {} of them by reviewers.",
        count(status.lessons, "verdict"),
        HumanCount(status.by_reviewers)
    );
    print(
        format!("{}\n{outage}{sample}\n{}", super::printable(&headline), waits.unwrap_or_default())
            .as_bytes(),
    )?;

    let models = status.models.iter().map(|model| {
        let standing = match &model.down {
            Some(why) => format!("stood down: {why}"),
            None if model.held_out.is_empty() && model.live.is_empty() => "not yet scored".into(),
            None => "within its bound".into(),
        };
        [model.name.clone(), standing]
    });
    section(["MODEL", "STANDING"], models)?;
    let versions = status.versions.iter().rev().map(|version| {
        let ([_, decides, misses, wrong], lessons) =
            (cells(version.held_out), HumanCount(version.lessons).to_string());
        let mark = if !version.is_current {
            ""
        } else if status.pinned.is_some() {
            "pinned"
        } else {
            "current"
        };
        [version.version.to_string(), version.trained.clone(), lessons, decides, misses, wrong, mark.into()]
    });
    section(["VERSION", "TRAINED", "VERDICTS", "DECIDES", "MISSES", "WRONG BLOCKS", ""], versions)
}

pub fn print_evaluation(
    outlook: Outlook,
    bound: Bound,
    evidence: &BTreeMap<String, BTreeMap<String, Counts>>,
) -> io::Result<()> {
    if outlook.measured_on > 0 {
        print(outage(outlook, bound).as_bytes())?;
    }
    let rows = evidence.iter().flat_map(|(on, groups)| {
        groups.iter().map(|(group, counts)| {
            let [texts, decides, misses, wrong] = cells(*counts);
            // A category has only what should be blocked.
            let wrong = if counts.to_block == counts.texts { "-".into() } else { wrong };
            [on.clone(), group.clone(), texts, decides, misses, wrong]
        })
    });
    section(["MEASURED ON", "GROUP", "VERDICTS", "DECIDES", "MISSES", "WRONG BLOCKS"], rows)
}

fn outage(outlook: Outlook, bound: Bound) -> String {
    let [decided, missed, wrong, most_missed, most_wrong] =
        [outlook.decided, outlook.missed, outlook.wrong_blocks, bound.missed, bound.wrong_blocks]
            .map(percent);
    let errors = (outlook.measured_on > 0).then(|| {
        format!(
            "It would decide {decided} of content, going by {}.\nIt would allow {missed} of what should be blocked \
             (bound {most_missed}), and {wrong} of its blocks would be wrong (bound {most_wrong}).\n",
            count(outlook.measured_on, "verdict")
        )
    });
    let [all, left] = [outlook.verdicts_per_hour, outlook.to_review_per_hour].map(HumanCount);
    let reviewers =
        (all.0 > 0).then(|| format!("Of {all} verdicts an hour, up to {left} would be left to reviewers.\n"));
    errors.into_iter().chain(reviewers).collect()
}

fn cells(counts: Counts) -> [String; 4] {
    let [misses, wrong] = counts.errors().map(|(errors, trials)| match trials {
        0 => "-".into(),
        _ => format!("{} of {}", percent(errors as f64 / trials as f64), HumanCount(trials)),
    });
    [HumanCount(counts.texts).to_string(), percent(counts.decided_share()), misses, wrong]
}
