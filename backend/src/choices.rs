//! Several addresses, of which any one will do.

use futures::{StreamExt, stream::FuturesUnordered};
use std::{
    fmt::Display,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    time::Duration,
};
use tokio::time::timeout;

/// How long an address has to itself before the next is tried beside it.
const HEAD_START: Duration = Duration::from_millis(500);

/// Servers, each with the address that errors show for it. The one that answered last is tried first.
pub(crate) struct Choices<T> {
    all: Vec<(String, T)>,
    preferred: AtomicUsize,
}

impl<T> Choices<T> {
    pub fn new(all: impl IntoIterator<Item = (String, T)>) -> Self {
        let all = Vec::from_iter(all);
        assert!(!all.is_empty(), "a URL has at least one address");
        Self { all, preferred: AtomicUsize::new(0) }
    }

    pub fn all(&self) -> &[(String, T)] {
        &self.all
    }

    pub fn preferred(&self) -> &(String, T) {
        &self.all[self.preferred.load(Relaxed)]
    }

    pub fn prefer(&self, index: usize) {
        self.preferred.store(index, Relaxed);
    }

    /// The first attempt to succeed, or else "at ADDRESS: CAUSE" for each.
    pub async fn first<'a, R, E: Display, F: Future<Output = Result<R, E>>>(
        &'a self,
        patience: Duration,
        attempt: impl Fn(&'a T) -> F,
    ) -> Result<R, String> {
        let (start, count) = (self.preferred.load(Relaxed), self.all.len());
        let (mut untried, mut running) = (start..start + count, FuturesUnordered::new());
        let mut causes = vec![String::new(); count];
        loop {
            if let Some(index) = untried.next() {
                let attempt = timeout(patience, attempt(&self.all[index % count].1));
                running.push(async move { (index % count, attempt.await) });
            }
            let Ok(ended) = timeout(HEAD_START, running.next()).await else { continue };
            let Some((index, reply)) = ended else { return Err(causes.join("; ")) };
            let cause = match reply {
                Ok(Ok(reply)) => {
                    self.prefer(index);
                    return Ok(reply);
                }
                Ok(Err(error)) => error.to_string(),
                Err(_) => format!("no answer in {patience:?}"),
            };
            causes[index] = format!("at {}: {cause}", self.all[index].0);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use tokio::time::Instant;

    /// What came of it, and after how many milliseconds.
    async fn ask(choices: &Choices<&'static str>) -> (Result<&'static str, String>, u128) {
        let began = Instant::now();
        let reply = choices.first(Duration::from_secs(5), async |server| match *server {
            "dead" => Err("refused"),
            "silent" => std::future::pending().await,
            live => Ok(live),
        });
        (reply.await, began.elapsed().as_millis())
    }

    fn choices<const N: usize>(servers: [&'static str; N]) -> Choices<&'static str> {
        Choices::new(servers.map(|server| (server.into(), server)))
    }

    #[tokio::test(start_paused = true)]
    async fn a_dead_server_costs_nothing_and_a_silent_one_half_a_second_once() {
        let choices = choices(["dead", "silent", "live", "spare"]);
        assert_eq!([ask(&choices).await, ask(&choices).await], [(Ok("live"), 500), (Ok("live"), 0)]);
    }

    #[tokio::test(start_paused = true)]
    async fn when_none_answers_each_has_its_cause() {
        let causes = "at silent: no answer in 5s; at dead: refused";
        assert_eq!(ask(&choices(["silent", "dead"])).await, (Err(causes.into()), 5000));
    }
}
