use backstop_job::{Error, Result};
use futures::FutureExt;
use tokio::sync::{mpsc, oneshot};

const MAX_BATCH: usize = 512;

/// Joins concurrent requests into one call. It never waits to fill a batch: a batch is whatever
/// gathered while the one before was out.
pub(crate) struct Batcher<I, O>(mpsc::UnboundedSender<(I, oneshot::Sender<Result<O>>)>);

impl<I: Send + 'static, O: Send + 'static> Batcher<I, O> {
    pub fn new<F>(call: impl Fn(Vec<I>) -> F + Send + 'static) -> Self
    where
        F: Future<Output = Result<Vec<O>>> + Send + 'static,
    {
        let (sender, mut requests) = mpsc::unbounded_channel::<(I, oneshot::Sender<Result<O>>)>();
        tokio::spawn(async move {
            let mut batch = Vec::new();
            while requests.recv_many(&mut batch, MAX_BATCH).await > 0 {
                let (inputs, replies): (Vec<_>, Vec<_>) = batch.drain(..).unzip();
                match call(inputs).await {
                    Ok(outputs) => {
                        replies.into_iter().zip(outputs).for_each(|(to, out)| _ = to.send(Ok(out)))
                    }
                    Err(error) => replies.into_iter().for_each(|to| _ = to.send(Err(error.clone()))),
                }
            }
        });
        Self(sender)
    }

    pub fn call(&self, input: I) -> impl Future<Output = Result<O>> + use<I, O> {
        let (reply, output) = oneshot::channel();
        _ = self.0.send((input, reply));
        output.map(|output| {
            output.unwrap_or_else(|_| Err(Error::Unavailable("the runtime is shutting down".into())))
        })
    }
}
