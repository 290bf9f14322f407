//! Which of a track's lanes a tenant's jobs go to, so that none waits behind another tenant's flood.
//!
//! The store counts each tenant's queued jobs. A tenant with few shares the *quick* lane. One with more takes a lane
//! of its own, and failing that shares the *crowded* lane. Each lane that is taken doubles what the next one asks for,
//! so that many middling tenants leave some for a large one. A wrong count costs fairness for a while, never a job.

use crate::{Lane, Ledger, Shared, Track, lane::Layout};
use backstop_backend::key_digest;
use backstop_job::{Header, Timestamp};
use futures::future::{join_all, try_join_all};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use std::{collections::HashMap, time::Duration};
use tokio::time::{Instant, sleep};

const OWN_LANES: usize = 8;
/// An owner renews its lane this often while it enqueues.
const RENEWAL: Duration = Duration::from_secs(2);
/// After this long, another tenant may take the lane if it is empty.
const LAPSE: Duration = Duration::from_secs(5);
/// How long a producer goes by what it last read of the layout, or of which lanes are free.
const FRESH: Duration = Duration::from_millis(500);
const COUNT_GAP: Duration = Duration::from_millis(100);
const RESET_GAP: Duration = Duration::from_secs(10);

impl Lane {
    /// The most jobs that one tenant has in the quick lane.
    pub const FEW: u64 = 8;
    /// The number of the lane for tenants with few jobs.
    pub const QUICK: u8 = 1;
    const CROWDED: u8 = 2;
    /// The number of the first lane that belongs to one tenant.
    pub const FIRST_OWN: u8 = 3;
    pub(crate) const LAST: u8 = Self::CROWDED + OWN_LANES as u8;
}

/// Who has each of a track's own lanes.
type Owners = [Option<Owner>; OWN_LANES];

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Owner {
    tenant: u64,
    renewed: Timestamp,
}

/// What this process knows of a queue's lanes.
#[derive(Default)]
pub(crate) struct Placing {
    view: tokio::sync::Mutex<View>,
    /// Jobs that have left their lanes, and are yet to be taken off their counts.
    taken: Mutex<HashMap<u64, i64>>,
    /// The lanes that have failed a publish, and when each was last looked at since.
    suspects: Mutex<HashMap<Lane, Option<Instant>>>,
}

#[derive(Default)]
struct View {
    layout: Layout,
    read: Option<Instant>,
    tracks: HashMap<Track, Survey>,
}

#[derive(Default)]
struct Survey {
    owners: Owners,
    free: Vec<usize>,
    made: Option<Instant>,
}

fn is_fresh(since: Option<Instant>) -> bool {
    since.is_some_and(|since| since.elapsed() < FRESH)
}

fn count_name(track: Track, tenant: u64) -> u64 {
    tenant.wrapping_add(track as u64)
}

fn place_of(owners: &Owners, tenant: u64) -> Option<usize> {
    owners.iter().position(|owner| owner.is_some_and(|owner| owner.tenant == tenant))
}

impl Ledger {
    /// A lane for each job. Whatever fails, lane 0 of its track will do.
    pub(crate) async fn place(&self, jobs: &[&Header]) -> Vec<Lane> {
        let group = |job: &Header| Some((Track::of(job), key_digest(job.tenant.as_deref()?)));
        let mut sizes = HashMap::<_, i64>::new();
        jobs.iter().filter_map(|job| group(job)).for_each(|group| *sizes.entry(group).or_default() += 1);
        let lanes = if sizes.is_empty() { HashMap::new() } else { Box::pin(self.place_groups(sizes)).await };
        let lane = |job| group(job).and_then(|group| lanes.get(&group).copied());
        jobs.iter().map(|job| lane(job).unwrap_or(Track::of(job).lane(0))).collect()
    }

    async fn place_groups(&self, sizes: HashMap<(Track, u64), i64>) -> HashMap<(Track, u64), Lane> {
        let counts = async {
            let add = |((track, tenant), size): (&(Track, u64), &i64)| {
                self.counts.call((count_name(*track, *tenant), *size))
            };
            try_join_all(Vec::from_iter(sizes.iter().map(add))).await
        };
        let counts = self.best_effort(counts).await.unwrap_or_default();
        let (mut lanes, mut view) = (HashMap::new(), self.placing.view.lock().await);
        for (&(track, tenant), queued) in sizes.keys().zip(counts) {
            let Some(lane) = self.lane_for(&mut view, (track, tenant), queued).await else { break };
            lanes.extend(self.is_sound(lane).await.then_some(((track, tenant), lane)));
        }
        lanes
    }

    async fn lane_for(&self, view: &mut View, (track, tenant): (Track, u64), queued: u64) -> Option<Lane> {
        self.refresh(view).await?;
        let number = match if view.layout.dedicated.contains(&tenant) { u64::MAX } else { queued } {
            ..=Lane::FEW => Lane::QUICK,
            queued => {
                let place =
                    self.own_place(view.tracks.entry(track).or_default(), (track, tenant), queued).await?;
                place.map_or(Lane::CROWDED, |place| Lane::FIRST_OWN + place as u8)
            }
        };
        self.make_in(view, track.lane(number)).await
    }

    /// Which of the own lanes the tenant has, if it has or can take one.
    async fn own_place(
        &self,
        survey: &mut Survey,
        (track, tenant): (Track, u64),
        queued: u64,
    ) -> Option<Option<usize>> {
        let is_sure = |owner: Owner| owner.tenant == tenant && self.now().since(owner.renewed) < RENEWAL;
        if let Some(place) = survey.owners.iter().position(|owner| owner.is_some_and(is_sure)) {
            return Some(Some(place));
        } else if !is_fresh(survey.made) {
            *survey = self.survey(track).await?;
        }
        let is_large_enough = queued > Lane::FEW << (OWN_LANES - survey.free.len());
        let free = if is_large_enough { &survey.free[..] } else { &[] };
        if free.is_empty() && place_of(&survey.owners, tenant).is_none() {
            return Some(None);
        }
        let take = |owners: &mut Owners| {
            let untaken = || free.iter().copied().find(|place| owners[*place] == survey.owners[*place]);
            if let Some(place) = place_of(owners, tenant).or_else(untaken) {
                owners[place] = Some(Owner { tenant, renewed: self.now() });
            }
        };
        survey.owners = self.change_owners(track, take).await?;
        survey.free.retain(|place| self.has_lapsed(survey.owners[*place]));
        Some(place_of(&survey.owners, tenant))
    }

    /// A lane with jobs in it is not free, even if the store has forgotten whose they are.
    async fn survey(&self, track: Track) -> Option<Survey> {
        let (owners, layout) =
            (self.change_owners(track, |_| ()).await?, self.best_effort(self.lanes()).await?);
        let is_free = async |place: usize| {
            let lane = track.lane(Lane::FIRST_OWN + place as u8);
            let is_empty = async || {
                let depth = self.broker.depth(&self.lane_name(lane)).await;
                depth.is_ok_and(|depth| depth.unwrap_or_default().ready == 0)
            };
            (self.has_lapsed(owners[place]) && (!layout.contains(&lane) || is_empty().await)).then_some(place)
        };
        let free =
            join_all(Vec::from_iter((0..OWN_LANES).map(is_free))).await.into_iter().flatten().collect();
        Some(Survey { owners, free, made: Some(Instant::now()) })
    }

    fn has_lapsed(&self, owner: Option<Owner>) -> bool {
        owner.is_none_or(|owner| self.now().since(owner.renewed) >= LAPSE)
    }

    async fn change_owners(&self, track: Track, change: impl Fn(&mut Owners)) -> Option<Owners> {
        let shared = Shared::of_queue(&self.backend(), &self.queue, &format!("owners:{track}"));
        let changed = shared.update_in_store(|owners| {
            change(owners);
            Ok(*owners)
        });
        self.best_effort(changed).await
    }

    /// Notes that a lane has failed a publish.
    pub(crate) fn suspect(&self, lane: Lane) {
        self.placing.suspects.lock().extend((lane.number > 0).then_some((lane, None)));
    }

    /// A lane with no leader shows no messages and no consumers. A suspect is passed over until it shows some.
    async fn is_sound(&self, lane: Lane) -> bool {
        match self.placing.suspects.lock().get_mut(&lane) {
            None => return true,
            Some(looked) if is_fresh(*looked) => return false,
            Some(looked) => *looked = Some(Instant::now()),
        }
        let is_sound = self
            .broker
            .depth(&self.lane_name(lane))
            .await
            .is_ok_and(|depth| depth != Some(Default::default()));
        if is_sound {
            self.placing.suspects.lock().remove(&lane);
        }
        is_sound
    }

    /// Gives the lane once workers can know of it.
    pub(crate) async fn make(&self, lane: Lane) -> Option<Lane> {
        let mut view = self.placing.view.lock().await;
        self.refresh(&mut view).await?;
        self.make_in(&mut view, lane).await
    }

    async fn make_in(&self, view: &mut View, lane: Lane) -> Option<Lane> {
        if !view.layout.has(lane) {
            self.declare_up_to(lane).await.ok()?;
            view.layout = self.best_effort(self.change_layout(|layout| layout.note(lane))).await?;
        }
        Some(lane)
    }

    async fn refresh(&self, view: &mut View) -> Option<()> {
        if !is_fresh(view.read) {
            (view.layout, view.read) =
                (self.best_effort(self.change_layout(|_| ())).await?, Some(Instant::now()));
        }
        Some(())
    }

    /// Notes that a job has left a lane.
    pub fn note_taken(&self, lane: Lane, job: &Header) {
        if let Some(tenant) =
            job.tenant.as_deref().filter(|_| lane.number > 0 && lane.track != Track::Running)
        {
            *self.placing.taken.lock().entry(count_name(lane.track, key_digest(tenant))).or_default() -= 1;
        }
    }

    /// Takes the jobs that have left their lanes off their tenants' counts, and says whether there were any.
    pub async fn count_taken(&self) -> bool {
        let taken = std::mem::take(&mut *self.placing.taken.lock());
        !join_all(Vec::from_iter(taken.into_iter().map(|change| self.counts.call(change)))).await.is_empty()
    }

    /// A crash can leave a count high, so all are reset at an empty queue.
    pub(crate) async fn keep_counts(&self) {
        let mut may_be_high_since = None;
        loop {
            sleep(COUNT_GAP).await;
            if self.count_taken().await {
                may_be_high_since.get_or_insert_with(Instant::now);
            }
            if may_be_high_since.take_if(|since| since.elapsed() >= RESET_GAP).is_some()
                && self.ready_messages().await == Ok(0)
            {
                _ = self.store.reset_counts(&self.queue).await;
            }
        }
    }
}
