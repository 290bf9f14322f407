//! A moderation queue in one process, with made-up comments and a provider in code.

use super::{fleet::*, *};
use backstop::{
    ModelStatus, Outcome, Producer, ServedBy, State, Ticket,
    moderation::{Action, Image, Moderate, Moderator, Provider, Verdict, Verdicts},
};
use futures::{StreamExt, stream};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

pub const MODERATION: &str = "moderation";
const FILLER: [&str; 16] = [
    "the", "match", "was", "today", "really", "your", "post", "about", "music", "this", "weather", "again",
    "we", "saw", "that", "film",
];

/// Filler around one of these words.
pub fn comments(count: usize, words: &[&str]) -> Vec<Moderate> {
    let comment = |number: usize| {
        let mut all = Vec::from_iter(
            (0..7).map(|_| FILLER[fastrand::usize(..FILLER.len())]).chain([words[number % words.len()]]),
        );
        fastrand::shuffle(&mut all);
        Moderate::text(all.join(" "))
    };
    (0..count).map(comment).collect()
}

/// Half to allow, and half to block.
pub fn usual(count: usize) -> Vec<Moderate> {
    comments(count, &["thanks", "idiot", "lovely", "moron"])
}

/// Scores "idiot" 0.9 and "moron" 0.6. As version `strict`, it also blocks "lovely".
#[derive(Clone, Default)]
pub struct Judge {
    pub is_down: Arc<AtomicBool>,
    pub is_strict: Arc<AtomicBool>,
    pub seen: Arc<Mutex<Vec<Moderate>>>,
}

impl Provider for Judge {
    fn limits(&self) -> backstop::moderation::Limits {
        backstop::moderation::Limits { batches: true, text_with_image: true, ..Default::default() }
    }

    fn takes(&self, _: &Image) -> bool {
        true
    }

    async fn moderate(&self, jobs: Vec<Moderate>) -> Verdicts {
        if self.is_down.load(SeqCst) {
            return Err(Failure::denied("down"));
        }
        self.seen.lock().unwrap().extend(jobs.clone());
        let scores = [
            ("idiot", 0.9),
            ("дурак", 0.9),
            ("moron", 0.6),
            ("lovely", if self.is_strict.load(SeqCst) { 0.9 } else { 0.1 }),
        ];
        let score =
            |text: &str| scores.iter().find(|(word, _)| text.contains(word)).map_or(0.1, |(_, score)| *score);
        Ok(jobs
            .iter()
            .map(|job| Ok(Verdict::from_scores([("insult".into(), score(&job.text))].into())))
            .collect())
    }
}

pub struct Forum {
    pub backend: Backend,
    pub producer: Producer,
    pub admin: Admin,
    pub judge: Judge,
    pub workers: Vec<Running>,
    pub folder: tempfile::TempDir,
    settings: Settings,
}

impl Forum {
    /// `more` follows `[queues.moderation]`. The provider `strict` is a second version of `main`.
    pub fn new(backend: Backend, more: &str) -> Self {
        fastrand::seed(7);
        let folder = tempfile::tempdir().unwrap();
        let file = format!(
            "providers.main = {{ breaker.cool_down = '1s' }}\nproviders.strict = {{ version = 'v2' }}\n\
             [queues.moderation]\nprovider = 'main'\npatience = '0s'\n{more}"
        );
        let settings = Settings::parse(&file).unwrap().in_folder(folder.path());
        let (producer, admin) = (
            Producer::with_settings(backend.clone(), settings.clone()),
            Admin::with_settings(backend.clone(), settings.clone()),
        );
        Self { backend, producer, admin, judge: Judge::default(), workers: Vec::new(), folder, settings }
    }

    pub async fn running(backend: Backend, more: &str) -> Self {
        let mut forum = Self::new(backend, more);
        forum.add_worker().await;
        forum
    }

    pub async fn add_worker(&mut self) {
        let strict = Judge { is_strict: Arc::new(true.into()), ..self.judge.clone() };
        let moderator =
            Moderator::new(&self.settings, MODERATION).unwrap().provider("main", self.judge.clone()).unwrap();
        let (pool, outages) = moderator.provider("strict", strict).unwrap().load().await.unwrap();
        assert_eq!(outages, []);
        let before = self.admin.status().await.unwrap().workers.len();
        self.workers.push(start_worker(
            Worker::with_settings(self.backend.clone(), self.settings.clone()).pool(pool),
        ));
        eventually("the worker is up", || async {
            self.admin.status().await.unwrap().workers.len() > before
        })
        .await;
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        std::fs::write(self.folder.path().join(name), bytes).unwrap();
    }

    pub async fn enqueue(&self, jobs: Vec<Moderate>) -> Vec<Ticket<Moderate>> {
        self.producer.enqueue_all(jobs.into_iter().map(|job| self.producer.enqueue(job))).await.unwrap()
    }

    pub async fn run(&self, jobs: Vec<Moderate>) -> Vec<Outcome<Verdict>> {
        let tickets = self.enqueue(jobs).await;
        stream::iter(Vec::from_iter(tickets.iter().map(first_outcome))).buffered(32).collect().await
    }

    /// Who served one job, and with what, as in "rule block spam"; or else its state and reason.
    pub async fn judge(&self, job: Moderate, tenant: Option<&str>) -> String {
        let job = tenant.into_iter().fold(self.producer.enqueue(job), backstop::Enqueue::tenant);
        let Outcome { served_by, result, state, reason, .. } = first_outcome(&job.await.unwrap()).await;
        match served_by.zip(result) {
            Some((by, verdict)) => {
                format!("{by} {} {}", verdict.action, verdict.rule.unwrap_or_default()).trim().into()
            }
            None => format!("{state}: {}", reason.unwrap_or_default()),
        }
    }

    /// How many of these level 2 allows, and how many it blocks, while no call is made.
    pub async fn guesses(&self, jobs: Vec<Moderate>) -> [usize; 2] {
        self.set(&["switches.level=simplified", "switches.recheck=off", "review.room=100000"]).await;
        let outcomes = self.run(jobs).await;
        self.set(&["switches.level=primary"]).await;
        let guesses = outcomes.iter().filter(|outcome| outcome.served_by == Some(ServedBy::LocalModel));
        [Action::Allow, Action::Block].map(|action| {
            guesses.clone().filter(|guess| guess.result.as_ref().unwrap().action == action).count()
        })
    }

    /// Runs jobs, and waits until the teacher has read them and trained if it is going to.
    pub async fn teach(&self, jobs: Vec<Moderate>) {
        self.run(jobs).await;
        sleep(secs(3)).await;
    }

    pub async fn set(&self, settings: &[&str]) {
        let settings = Vec::from_iter(settings.iter().map(|setting| format!("queues.moderation.{setting}")));
        self.admin
            .change(&set(&Vec::from_iter(settings.iter().map(String::as_str))), &author())
            .await
            .unwrap();
    }

    pub async fn model(&self) -> ModelStatus {
        self.admin.model_status(MODERATION).await.unwrap()
    }

    pub async fn alert(&self, name: &str) -> Option<String> {
        self.admin
            .status()
            .await
            .unwrap()
            .alerts
            .into_iter()
            .find(|alert| alert.name == name)
            .map(|alert| alert.message)
    }
}

async fn first_outcome(ticket: &Ticket<Moderate>) -> Outcome<Verdict> {
    within_limit(ticket.wait_until(|state| matches!(state, State::Done | State::Dead | State::Review)))
        .await
        .unwrap()
}
