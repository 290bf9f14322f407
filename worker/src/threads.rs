use crate::{
    handler::panicked,
    seats::{Seat, Seats},
};
use backstop_job::Failure;
use std::sync::{Arc, OnceLock};
use tokio::runtime::{Builder, Handle, Runtime, RuntimeFlavor};

/// The seats are what bounds them.
const MOST_THREADS: usize = 1 << 16;

/// A bounded set of threads for blocking work. They are not the main runtime's, so stuck ones
/// neither starve another pool nor hold up the process's exit.
pub(crate) struct Threads {
    free: Seats,
    runtime: OnceLock<Option<Runtime>>,
}

/// A thread that is free. It stays taken until its work returns, even if no one waits any more.
pub(crate) struct Thread(Handle, Seat);

impl Threads {
    pub fn new(count: usize) -> Arc<Self> {
        Arc::new(Self { free: Seats::new(count), runtime: OnceLock::new() })
    }

    pub fn resize(&self, count: usize) {
        self.free.resize(count);
    }

    pub async fn take(&self) -> Thread {
        let seat = self.free.take().await;
        let runtime = self.runtime.get_or_init(|| {
            // Tests pause the clock of a one-thread runtime, and it would skip ahead of foreign threads.
            (Handle::current().runtime_flavor() != RuntimeFlavor::CurrentThread).then(|| {
                let runtime = Builder::new_current_thread()
                    .max_blocking_threads(MOST_THREADS)
                    .thread_name("backstop")
                    .build();
                runtime.expect("a runtime with no drivers needs nothing from the system")
            })
        });
        Thread(runtime.as_ref().map_or_else(Handle::current, |runtime| runtime.handle().clone()), seat)
    }
}

impl Thread {
    pub async fn run<T: Send + 'static>(
        self,
        work: impl FnOnce() -> Result<T, Failure> + Send + 'static,
    ) -> Result<T, Failure> {
        let Self(runtime, seat) = self;
        let work = runtime.spawn_blocking(move || (work(), seat).0);
        work.await.unwrap_or_else(|error| Err(error.try_into_panic().map_or_else(Failure::from, panicked)))
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        self.runtime.take().flatten().into_iter().for_each(Runtime::shutdown_background);
    }
}
