//! Holds content to the rules: the binding ones first, always, and the rough ones in an outage.

use crate::{
    Fetcher, Image, Moderate, Verdict,
    heavy::off_thread,
    rules::{BlockLists, LiveRules, Scope},
};
use backstop_job::{Failure, QueueSettings, Result};
use backstop_worker::{Content, Screened, Task};
use std::sync::Arc;
use tokio::sync::Semaphore;

pub(crate) struct Screen {
    rules: Arc<LiveRules>,
    fetcher: Fetcher,
    max_pixels: u64,
    /// One for each picture that is being decoded.
    decoders: Arc<Semaphore>,
}

impl Screen {
    pub fn new(queue: &QueueSettings, rules: Arc<LiveRules>) -> Result<Arc<Self>> {
        let decoders = Arc::new(Semaphore::new(std::thread::available_parallelism().map_or(1, usize::from)));
        let max_pixels = queue.images.clone().unwrap_or_default().max_pixels;
        Ok(Arc::new(Self { rules, fetcher: Fetcher::new(queue)?, max_pixels, decoders }))
    }

    /// Applies the binding rules, and fetches an image that is on a listed host.
    pub async fn look(self: Arc<Self>, task: Task<Moderate>) -> Result<Screened<Moderate, Verdict>, Failure> {
        let (lists, scope) = (self.rules.current(), Scope { tenant: task.tenant, is_outage: false });
        let ruling = lists.on_text(&task.job.text, &scope);
        match task.job.image {
            None => Ok(Screened { ruling, content: Content::Payload }),
            Some(Image::Url(_)) if ruling.is_some() => Ok(Screened { ruling, content: Content::Elsewhere }),
            Some(_) if ruling.is_some() => Ok(Screened { ruling, content: Content::Payload }),
            Some(image) => Box::pin(self.look_at(task.job.text, image, lists, scope)).await,
        }
    }

    async fn look_at(
        &self,
        text: String,
        mut image: Image,
        lists: Arc<BlockLists>,
        scope: Scope,
    ) -> Result<Screened<Moderate, Verdict>, Failure> {
        let is_enclosed = matches!(image, Image::Base64(_));
        image = self.fetcher.resolve(image).await?;
        let mut ruling = None;
        if lists.has_hashes(&scope) {
            let (seat, max_pixels) = (Arc::clone(&self.decoders).acquire_owned().await?, self.max_pixels);
            let matched;
            (matched, image) = off_thread(move || {
                let _seat = seat;
                (lists.on_image(Some(&image), &scope, max_pixels), image)
            })
            .await?;
            // A list that binds must not be got round with a picture that it cannot see.
            ruling = matched.map_err(|error| {
                Failure::declined(format!("it cannot be held to the block lists: {error}"))
            })?;
        }
        let content = match image {
            _ if is_enclosed => Content::Payload,
            Image::Url(_) => Content::Elsewhere,
            image => Content::Fetched(Moderate::text(text).with_image(image)),
        };
        Ok(Screened { ruling, content })
    }

    /// Level 1. It blocks.
    pub fn in_outage(&self, Task { job, tenant, .. }: &Task<Moderate>) -> Option<Verdict> {
        self.rules
            .current()
            .ruling(job, &Scope { tenant: tenant.clone(), is_outage: true }, self.max_pixels)
            .ok()?
    }
}
