//! Where a drill runs, and clearing up after it.

use backstop_admin::Admin;
use backstop_backend::Backend;
use backstop_job::{Result, Settings};
use parking_lot::Mutex;
use std::sync::Arc;
use tokio::task::JoinHandle;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

/// What a fleet keeps in the store beside its queues and providers. Tenants' limits expire by themselves.
const FLEET_ROWS: [&str; 3] = [":fleet", ":queues", ":watch"];
/// A degrade rule that fires makes a version of the live settings.
const LIVE_SETTINGS: &str = ":settings";

/// A backend, with the names of its queue and its provider.
type Opened = (Backend, [String; 2]);

/// Memory, or throwaway namespaces on real servers. [`close`](Self::close) it however the drill ends.
#[derive(Clone)]
pub struct Venue {
    servers: Option<Arc<Settings>>,
    prefix: String,
    opened: Arc<Mutex<Vec<Opened>>>,
    tasks: TaskTracker,
    closing: CancellationToken,
}

impl Venue {
    /// In this process alone.
    pub fn memory() -> Self {
        let (opened, tasks, closing) = Default::default();
        let prefix = format!("drill-{:016x}", fastrand::u64(..));
        Self { servers: None, prefix, opened, tasks, closing }
    }

    /// On the servers that `settings` name, but never in their namespace.
    pub fn servers(settings: &Settings) -> Self {
        Self { servers: Some(Arc::new(settings.clone())), ..Self::memory() }
    }

    /// How the name of each of its namespaces starts, if it has any.
    pub fn namespaces(&self) -> Option<&str> {
        self.servers.as_ref().map(|_| &*self.prefix)
    }

    /// An empty deployment.
    pub(crate) async fn open(&self, queue: &str, provider: &str) -> Result<Backend> {
        let Some(mut settings) = self.servers.as_deref().cloned() else { return Ok(Backend::memory()) };
        settings.namespace = Some(format!("{}-{}", self.prefix, self.opened.lock().len()));
        let backend = Backend::from_settings(&settings)?;
        // A server that is away ends the drill here, with nothing to clear up.
        backend.store.epoch().await?;
        backend.broker.depth(LIVE_SETTINGS).await?;
        self.opened.lock().push((backend.clone(), [queue, provider].map(String::from)));
        Ok(backend)
    }

    /// Runs something that writes. It is waited for at the close, so that it cannot write after the clearing up.
    pub(crate) fn spawn<T: Send + 'static>(
        &self,
        task: impl Future<Output = T> + Send + 'static,
    ) -> JoinHandle<T> {
        self.tasks.spawn(task)
    }

    /// A token that is cancelled at the close, at the latest.
    pub(crate) fn until_close(&self) -> CancellationToken {
        self.closing.child_token()
    }

    /// Stops the workers and the traffic, and deletes all that they left on the servers.
    pub async fn close(&self) -> Result<()> {
        self.closing.cancel();
        self.tasks.close();
        self.tasks.wait().await;
        let opened = std::mem::take(&mut *self.opened.lock());
        let cleared = opened.iter().map(|(backend, [queue, provider])| clear(backend, queue, provider));
        futures::future::join_all(cleared).await.into_iter().collect()
    }
}

async fn clear(backend: &Backend, queue: &str, provider: &str) -> Result<()> {
    let admin = Admin::new(backend.clone()).assuming(queue);
    for queue in admin.queues().await? {
        admin.delete_queue(&queue).await?;
    }
    backend.broker.delete(LIVE_SETTINGS).await?;
    for rows in FLEET_ROWS.into_iter().chain([&*format!(":provider:{provider}")]) {
        backend.store.clear(rows).await?;
    }
    Ok(())
}
