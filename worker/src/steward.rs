//! What the fleet changes by itself: it puts degrade rules in force and lifts them, and rolls a bad version back.
//!
//! Every pool watches, and one acts. Each act is a change of the live settings, recorded like an operator's.

use crate::{running::RunningPool, tuning::Tuning};
use backstop_guards::{Advice, Latencies, Signals, Tally, Trigger};
use backstop_job::{Assignments, Edit, Settings};
use backstop_ledger::{BEAT, Live, LiveSettings, Presence};
use std::collections::BTreeMap;
use tokio::time::sleep;

/// Fewer jobs say nothing of an error rate or a p99.
const MIN_JOBS: f64 = 5.0;
/// Long enough for an outage of both versions to show in the old one too.
const BEATS_TO_ROLL_BACK: u32 = 3;

impl RunningPool {
    /// Apart from the heartbeat, which must not wait for the broker.
    pub async fn keep_watching(&self) {
        let (mut triggers, mut beats_worse) = (BTreeMap::new(), 0);
        loop {
            sleep(BEAT).await;
            self.shadowing.report(&self.backend).await;
            let (tuning, fleet) = (self.tuning.load_full(), self.fleet.load_full());
            let acts = self.is_steward();
            self.follow_rules(&tuning, &fleet, &mut triggers, acts).await;
            let case = case_against_rollout(&tuning, &fleet).filter(|_| acts);
            beats_worse = if case.is_some() { beats_worse + 1 } else { 0 };
            if let Some((provider, why)) = case.filter(|_| beats_worse >= BEATS_TO_ROLL_BACK) {
                let setting =
                    Assignments::one(&["queues", self.ledger.queue(), "rollout", "rolled_back"], provider);
                self.change(Edit::Set(setting), &why).await;
            }
        }
    }

    /// Whether this is the one pool of its queue that acts for all.
    pub fn is_steward(&self) -> bool {
        let steward = self.fleet.load().iter().map(|pool| (pool.settings, pool.pool)).max();
        steward == Some((self.tuning.load().version, self.id()))
    }

    async fn follow_rules(
        &self,
        tuning: &Tuning,
        fleet: &[Presence],
        triggers: &mut BTreeMap<String, Trigger>,
        acts: bool,
    ) {
        let (settings, mut proposals) = (&tuning.settings, BTreeMap::new());
        let mut signals = signals(fleet);
        if acts
            && settings.degrade.values().any(|rule| rule.lag.is_some() || rule.backlog.is_some())
            && let Ok(backlog) = self.ledger.backlog().await
        {
            (signals.backlog, signals.lag) = (backlog.jobs, signals.lag.max(backlog.oldest));
        }
        for (name, rule) in
            settings.degrade.iter().filter(|_| settings.switches.degrade && !settings.switches.paused)
        {
            let advice = triggers.entry(name.clone()).or_default().observe(rule, &signals, self.ledger.now());
            let active =
                || Assignments::one(&["queues", self.ledger.queue(), "degrade", name, "active"], true);
            match advice.filter(|_| acts) {
                Some(Advice::Degrade(why)) if rule.confirm => _ = proposals.insert(name.clone(), why),
                Some(Advice::Degrade(why)) => self.change(Edit::Set(active()), &why).await,
                Some(Advice::Recover) => {
                    self.change(Edit::Unset(active()), "its signals have stayed calm").await
                }
                None => {}
            }
        }
        *self.proposals.lock() = proposals;
    }

    async fn change(&self, edit: Edit, why: &str) {
        let (live, by) =
            (LiveSettings::new(&self.backend), format!("{}{}", Live::BY_WORKER, self.identity.name));
        let changed = live
            .change(&by, why, |live| Ok((edit.to_string(), live.value.edited(&edit, &Settings::default())?)));
        match changed.await {
            Ok((_, Some(_))) => tracing::warn!(queue = %self.ledger.queue(), "{why}: {edit}"),
            Ok(_) => {}
            Err(error) => self.ledger.complain(&error),
        }
    }
}

/// The new version's name, and why to roll it back.
fn case_against_rollout(tuning: &Tuning, fleet: &[Presence]) -> Option<(String, String)> {
    let current = fleet.iter().filter(|pool| pool.settings == tuning.version);
    let [old, new] = [0, 1].map(|side| current.clone().map(|pool| pool.vitals.versions[side]).sum::<Tally>());
    let provider = tuning
        .settings
        .rollout
        .provider
        .clone()
        .filter(|_| tuning.has_rollout() && new.is_worse_than(old))?;
    let [old, new] = [old, new].map(|tally| 100.0 * tally.failure_share().unwrap_or_default());
    let why = format!("{new:.0}% of the calls to {provider:?} failed, against {old:.0}% to the old provider");
    Some((provider, why))
}

fn signals(fleet: &[Presence]) -> Signals {
    let (mut jobs, mut latencies, mut signals) = (Tally::default(), Latencies::default(), Signals::default());
    for vitals in fleet.iter().map(|pool| &pool.vitals) {
        jobs += vitals.calls;
        latencies += &vitals.latencies;
        signals.lag = signals.lag.max(vitals.lag);
        signals.cpu += vitals.cpu / fleet.len() as f64;
        signals.saturation += vitals.saturation / fleet.len() as f64;
    }
    if jobs.calls >= MIN_JOBS {
        (signals.error_rate, signals.p99) =
            (jobs.failures / jobs.calls, latencies.quantile(0.99).unwrap_or_default());
    }
    signals
}
