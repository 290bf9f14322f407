use super::worker::webhook_pools;
use crate::{Exit, deployment::Deployment, invalid, output::print};
use anyhow::Result;
use backstop_console::Console;
use backstop_worker::{Worker, shutdown_signal};
use std::{
    net::{Ipv4Addr, SocketAddr},
    time::Duration,
};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

/// How long the start waits to learn whether there is a token. Alerts must go out even if it cannot.
const FIRST_TOKEN_WAIT: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Arguments {
    /// The address of the API and the console. Beyond this host, put a proxy with TLS in front
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8080")]
    listen: String,
    /// Also serve /metrics, /livez and /readyz here, with no token, as in 127.0.0.1:9464
    #[arg(long, value_name = "ADDR")]
    probes: Option<String>,
}

pub async fn run(Arguments { listen, probes }: Arguments, deployment: &Deployment) -> Result<Exit> {
    let (backend, settings) = (deployment.servers()?, &deployment.settings);
    let console = Console::new(backend.clone(), settings.clone(), deployment.admin(&backend))?;
    let pools = webhook_pools(deployment)?;
    let worker = (!pools.is_empty()).then(|| {
        pools
            .into_iter()
            .fold(Worker::with_settings(backend, settings.clone()).without_schedules(), Worker::pool)
    });
    let console = worker.iter().map(Worker::health).fold(console, Console::with_worker);
    let listener = bind(&listen).await?;
    let _probes = probes.map(|address| console.probes().listen(address)).transpose()?;
    match tokio::time::timeout(FIRST_TOKEN_WAIT, console.first_token()).await {
        Ok(Ok(Some(secret))) => {
            tracing::info!(
                "sign in by this link within 12 hours, and make a lasting token there or with `backstop token create`"
            );
            print(format!("{}\n", sign_in_link(listener.local_addr()?, &secret)).as_bytes())?;
        }
        Ok(Ok(None)) => {
            tracing::info!("to sign in, use a token; `backstop token create NAME --role operator` makes one")
        }
        _ => tracing::warn!(
            "the tokens cannot be read yet; if there is none, `backstop token create` makes one"
        ),
    }
    serve(console, listener, worker).await
}

pub async fn bind(address: &str) -> Result<TcpListener> {
    let refusal =
        |error| invalid(format!("cannot listen on {address}: {error} (give another address with --listen)"));
    TcpListener::bind(address).await.map_err(refusal)
}

/// The secret is in the fragment, which a browser sends to no server.
pub fn sign_in_link(mut address: SocketAddr, secret: &str) -> String {
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    format!("http://{address}/#token={secret}")
}

/// Runs until SIGTERM or Ctrl-C.
pub async fn serve(console: Console, listener: TcpListener, worker: Option<Worker>) -> Result<Exit> {
    let (signal, stop) = (shutdown_signal()?, CancellationToken::new());
    tracing::info!("listening on http://{}", listener.local_addr()?);
    let console = async {
        console.run(listener, signal).await;
        stop.cancel();
        Ok(())
    };
    let worker = async {
        match worker {
            Some(worker) => worker.run_until(stop.cancelled()).await,
            None => Ok(()),
        }
    };
    tokio::try_join!(console, worker)?;
    Ok(Exit::Done)
}
