//! Sets up a program's logs and traces.

use crate::export;
use backstop_job::{Error, Result};
use opentelemetry_sdk::trace::SdkTracerProvider;
use std::{
    io::{self, IsTerminal},
    str::FromStr,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};
use tracing_subscriber::{
    EnvFilter, Layer,
    fmt::{MakeWriter, writer::BoxMakeWriter},
    layer::SubscriberExt,
    util::SubscriberInitExt,
};

/// The longest that a collector may hold up the program's exit.
const FLUSH_WAIT: Duration = Duration::from_secs(2);
/// The target of what a program tells its user, which no filter hides.
const NOTES: &str = "backstop::note";

static IS_JSON: AtomicBool = AtomicBool::new(false);

/// How the log is written.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum LogFormat {
    /// A line for people.
    #[default]
    Text,
    /// One object a line.
    Json,
}

/// Logs to standard error, and traces to an OpenTelemetry collector if the environment names one.
#[must_use]
pub struct Telemetry {
    filter: String,
    format: Option<LogFormat>,
    writer: BoxMakeWriter,
    exports: bool,
}

/// Sends the last spans when it is dropped, so keep it until the program ends.
#[must_use = "traces are exported only until it is dropped"]
pub struct Flush(Option<SdkTracerProvider>);

impl Telemetry {
    /// Logs what `filter` lets through, such as `backstop=info`, unless `BACKSTOP_LOG` has another.
    pub fn new(filter: impl Into<String>) -> Self {
        Self { filter: filter.into(), format: None, writer: BoxMakeWriter::new(io::stderr), exports: true }
    }

    /// Takes the place of `BACKSTOP_LOG_FORMAT`.
    pub fn format(self, format: impl Into<Option<LogFormat>>) -> Self {
        Self { format: format.into(), ..self }
    }

    /// Takes the place of standard error.
    pub fn writer(self, writer: impl for<'a> MakeWriter<'a> + Send + Sync + 'static) -> Self {
        Self { writer: BoxMakeWriter::new(writer), ..self }
    }

    /// Exports no traces, whatever the environment names.
    pub fn without_traces(self) -> Self {
        Self { exports: false, ..self }
    }

    /// Becomes the program's `tracing` subscriber. If it fails on the exporter's settings, the log still works.
    pub fn start(self) -> Result<Flush> {
        let format = self.format.map_or_else(LogFormat::from_env, Ok)?;
        let filter = EnvFilter::try_from_env("BACKSTOP_LOG").unwrap_or_else(|_| EnvFilter::new(self.filter));
        let filter = filter.add_directive(format!("{NOTES}=info").parse().expect("a valid directive"));
        let log = tracing_subscriber::fmt::layer().with_target(false).with_writer(self.writer);
        let log = match format {
            LogFormat::Text => log.with_ansi(io::stderr().is_terminal()).boxed(),
            LogFormat::Json => log.json().flatten_event(true).with_span_list(false).boxed(),
        };
        let provider = if self.exports { export::provider() } else { Ok(None) };
        let traces = provider.iter().flatten().next().map(export::layer);
        (tracing_subscriber::registry().with(log.with_filter(filter)).with(traces).try_init())
            .map_err(|error| Error::Invalid(format!("logs and traces cannot be set up: {error}")))?;
        if format == LogFormat::Json {
            IS_JSON.store(true, Relaxed);
            std::panic::set_hook(Box::new(|panic| tracing::error!(target: NOTES, "{panic}")));
        }
        provider.map(Flush)
    }
}

/// If the log is JSON, writes there a line that was meant for standard error, and says that it did.
/// A line that starts with `error: ` or `warning: ` has that level.
pub fn note_as_json(line: &str) -> bool {
    if !IS_JSON.load(Relaxed) {
        return false;
    }
    match line.split_once(": ") {
        Some(("error", message)) => tracing::error!(target: NOTES, "{message}"),
        Some(("warning", message)) => tracing::warn!(target: NOTES, "{message}"),
        _ => tracing::info!(target: NOTES, "{line}"),
    }
    true
}

impl LogFormat {
    fn from_env() -> Result<Self> {
        let word = std::env::var("BACKSTOP_LOG_FORMAT").ok().filter(|word| !word.is_empty());
        word.map_or(Ok(Self::Text), |word| word.parse())
            .map_err(|error| Error::Invalid(format!("BACKSTOP_LOG_FORMAT: {error}")))
    }
}

impl FromStr for LogFormat {
    type Err = Error;

    fn from_str(word: &str) -> Result<Self> {
        match word.to_lowercase().as_str() {
            "text" => Ok(Self::Text),
            "json" => Ok(Self::Json),
            _ => Err(Error::Invalid(format!("the log's format is {word:?}; it must be text or json"))),
        }
    }
}

impl Drop for Flush {
    fn drop(&mut self) {
        if self.0.take().is_some_and(|provider| provider.shutdown_with_timeout(FLUSH_WAIT).is_err()) {
            tracing::warn!("the last spans did not reach the collector within {FLUSH_WAIT:?}");
        }
    }
}
