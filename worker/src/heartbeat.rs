//! What a pool tells the fleet each second, and what it makes of the others' word.

use crate::{prefetch::Intake, running::RunningPool, tuning::Tuning};
use backstop_guards::BreakerState;
use backstop_ledger::{BEAT, Presence, Vitals};
use std::sync::{Arc, atomic::Ordering::Relaxed};
use tokio::time::{Instant, timeout_at};

/// A pool that has just started may have peers that it has not yet heard of.
const BEATS_TO_BE_ALONE: u32 = 3;

impl RunningPool {
    /// A store that lost its last writes may hold claims of this pool's whose runs have long ended.
    /// They would block their keys for as long as it lives, so it then starts a new heartbeat.
    pub async fn keep_beating(&self, mut epoch: String) {
        let mut vitals = Vitals::default();
        loop {
            let next = Instant::now() + BEAT;
            while timeout_at(next, self.has_news.notified()).await.is_ok() {
                self.beat(self.id(), &vitals).await;
            }
            vitals = self
                .monitor
                .turn_over(&self.tuning.load(), self.calls.taken() as f64 / self.calls.size() as f64);
            self.beat(self.id(), &vitals).await;
            self.beats_alone.fetch_add((self.beats_alone.load(Relaxed) < BEATS_TO_BE_ALONE).into(), Relaxed);
            if std::mem::replace(&mut epoch, self.ledger.epoch().await) != epoch {
                let id = fastrand::u64(..);
                self.beat(id, &vitals).await;
                // If this fails, the old heartbeat lapses by itself.
                _ = self.ledger.leave(self.id.swap(id, Relaxed)).await;
            }
        }
    }

    pub async fn beat(&self, id: u64, vitals: &Vitals) {
        let tuning = self.tuning.load_full();
        let (settings, rollout) = (&tuning.settings, &tuning.settings.rollout);
        let presence = Presence {
            pool: id,
            worker: self.identity.name.clone(),
            version: self.identity.version.clone(),
            handles: self.handles(),
            in_hand: self.holdings.jobs.load(Relaxed),
            riders: self.holdings.riders.load(Relaxed),
            braking: self.brake.lock().is_on(),
            cut_off: *self.intake.borrow() == Intake::CutOff,
            settings: tuning.version,
            refused: self.refused_settings.lock().clone(),
            not_loaded: self.attendants.iter().flat_map(|attendant| attendant.not_loaded()).collect(),
            level: tuning.level,
            sheds: tuning.sheds,
            degraded_by: settings.active_rules().map(|(name, _)| name.clone()).collect(),
            proposals: self.proposals.lock().clone(),
            providers: tuning.providers.iter().map(|provider| provider.report()).collect(),
            rollout: rollout
                .provider
                .clone()
                .filter(|_| tuning.has_rollout() || rollout.is_rolled_back())
                .zip(Some(rollout.share)),
            rolled_back: rollout.is_rolled_back(),
            shadow: settings.shadow.provider.clone().zip(tuning.shadow_report(self.ledger.queue())),
            vitals: Vitals { versions: self.monitor.versions(), ..vitals.clone() },
            effort: self.meters.effort(),
        };
        let sent = Instant::now();
        let fleet = self.ledger.beat(&presence).await;
        self.lease.note_beat(id, sent);
        if fleet.len() > 1 {
            self.beats_alone.store(0, Relaxed);
        }
        self.fleet.store(Arc::new(fleet));
        self.set_intake();
    }

    /// Acts on what the providers' guards have just heard.
    pub fn follow_providers(&self) {
        self.set_intake();
        let (fleet, tuning) = (self.fleet.load(), self.tuning.load());
        let reports: Vec<_> = tuning.providers.iter().map(|provider| provider.report()).collect();
        if reports[0].breaker != BreakerState::Closed {
            // An outage that takes the old version down says nothing of the new one.
            self.monitor.forget_versions();
        }
        let told =
            fleet.iter().find(|pool| pool.pool == self.id()).into_iter().flat_map(|own| &own.providers);
        if told.zip(&reports).any(|(told, now)| (told.breaker, told.in_doubt) != (now.breaker, now.in_doubt))
        {
            self.has_news.notify_one();
        }
    }

    pub fn has_peers(&self) -> bool {
        self.beats_alone.load(Relaxed) < BEATS_TO_BE_ALONE
    }

    /// Whether the queue's provider fails for this worker alone, so that another would do better than the fallback chain.
    pub fn others_can_call(&self, tuning: &Tuning) -> bool {
        let own = &tuning.providers[0];
        let can_call = |pool: &Presence| {
            pool.providers.first().is_some_and(|theirs| theirs.name == own.name && !theirs.in_doubt)
        };
        own.is_in_doubt() && self.fleet.load().iter().any(|pool| pool.pool != self.id() && can_call(pool))
    }
}
