//! Rehearses an outage with the user's settings and file, against a simulated provider.

mod arguments;
mod sample;

pub use arguments::Arguments;

use crate::{
    Exit,
    deployment::Deployment,
    input::{BadRows, Source},
    invalid,
    output::{note, print, print_json, print_table, write_json},
};
use anyhow::{Context, Result, anyhow};
use backstop_drill::{COLUMNS, Drill, Figures, Report, Scenario, Venue};
use backstop_worker::shutdown_signal;
use std::path::Path;

pub async fn run(arguments: Arguments, deployment: &Deployment) -> Result<Exit> {
    let (Arguments { source, label, html, output, .. }, mut bad_rows) = (&arguments, BadRows::default());
    [html].into_iter().chain(output).try_for_each(|path| check_writable(path, source, deployment))?;
    if output.as_ref() == Some(html) {
        return Err(invalid(format!("--html and --output are both {}; name two files", html.display())));
    }
    let venue = match arguments.servers {
        true => deployment.servers().map(|_| Venue::servers(&deployment.settings))?,
        false => Venue::memory(),
    };
    let queue = (&deployment.settings, deployment.queue());
    let drill = Drill::new(queue, arguments.options(), arguments.bounds(), |fits| {
        sample::read(source, label.as_deref(), fits, &mut bad_rows)
    })?;
    let exit = bad_rows.finish();
    if deployment.file.is_none() {
        note("there is no settings file, so the drill runs on the defaults");
    }

    let report = rehearse(&drill, &venue, &arguments.scenarios()).await?;
    let mut json = Vec::new();
    write_json(&mut json, &report);
    for (path, bytes) in [(Some(html), report.to_html().into_bytes()), (output.as_ref(), json)] {
        path.map_or(Ok(()), |path| std::fs::write(path, bytes).with_context(|| path.display().to_string()))?;
    }
    if arguments.json { print_json(&report) } else { print_summary(&report) }?;
    report.notes.iter().for_each(|line| note(line));
    for Figures { scenario, breaches, .. } in &report.scenarios {
        breaches.iter().for_each(|breach| note(&format!("past a bound in {scenario}: {breach}")));
    }
    note(&format!("the report is in {}", html.display()));
    Ok(if report.passed { exit } else { Exit::Failed })
}

/// Clears up however it ends.
async fn rehearse(drill: &Drill, venue: &Venue, scenarios: &[Scenario]) -> Result<Report> {
    let interrupted = shutdown_signal()?;
    venue.namespaces().inspect(|prefix| note(&format!("using the throwaway namespaces {prefix}-*")));
    let report = tokio::select! {
        report = drill.run(venue, scenarios, |line| note(&line)) => report.map_err(Into::into),
        () = interrupted => Err(anyhow!("interrupted")),
    };
    let closed = tokio::select! {
        closed = venue.close() => closed.map_err(Into::into),
        () = shutdown_signal()? => Err(anyhow!("interrupted again")),
    };
    if let (Err(error), Some(prefix)) = (closed, venue.namespaces()) {
        note(&format!("warning: queues and keys that start with {prefix}- may be left: {error}"));
    }
    report
}

/// Before the drill's minutes are spent.
fn check_writable(path: &Path, source: &Source, deployment: &Deployment) -> Result<()> {
    let settings = deployment.file.as_ref().and_then(|file| file.canonicalize().ok());
    if source.is_same_file(path) || settings.is_some() && settings == path.canonicalize().ok() {
        return Err(invalid(format!("{} is an input of the drill; name another file", path.display())));
    }
    let is_new = path.symlink_metadata().is_err();
    let opened = std::fs::File::options().append(true).create(true).open(path);
    opened.map_err(|error| invalid(format!("{}: {error}", path.display())))?;
    Ok(if is_new { std::fs::remove_file(path) } else { Ok(()) }?)
}

fn print_summary(report: &Report) -> std::io::Result<()> {
    let header = COLUMNS.map(str::to_uppercase);
    print_table(header.each_ref().map(String::as_str), report.scenarios.iter().map(Figures::cells))?;
    print(format!("\n# Suggested settings\n{}", report.suggested_settings).as_bytes())
}
