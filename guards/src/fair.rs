//! Who gets the next free slot: by rank, and within a rank by tenant.

use std::collections::{BTreeMap, HashMap, VecDeque};

/// A rank takes this many turns in a row, and then leaves one to those below it.
const TURNS_IN_A_ROW: u32 = 9;
/// What a turn costs a tenant of weight 1.
const TURN: u64 = 1 << 20;

/// Jobs of an earlier rank go first.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Rank {
    /// High priority.
    High,
    /// Normal priority.
    Normal,
    /// Low priority.
    Low,
    /// Replayed dead letters.
    Last,
}

/// Whose share of the slots a job counts against.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Share {
    /// Its rank.
    pub rank: Rank,
    /// Names its tenant.
    pub tenant: u64,
    /// That tenant's weight, from 1.
    pub weight: u32,
}

/// A line for slots. The tenant that holds fewest for its weight goes next, so one with slow jobs cannot come to hold
/// them all. Among equals, turns go round by weight.
#[derive(Debug)]
pub struct FairLine<T>([Row<T>; 4]);

/// The jobs of one rank.
#[derive(Debug)]
struct Row<T> {
    tenants: HashMap<u64, Tenant<T>>,
    /// The tenants with jobs waiting.
    order: BTreeMap<Place, u64>,
    /// The latest turn that was taken.
    clock: u64,
    turns_given: u64,
    in_a_row: u32,
}

/// The slots held for the weight, the turn, and a number that breaks ties.
type Place = (u32, (u64, u64));

#[derive(Debug)]
struct Tenant<T> {
    share: Share,
    waiting: VecDeque<T>,
    running: u32,
    turn: (u64, u64),
}

impl<T> Default for FairLine<T> {
    fn default() -> Self {
        let row = |_| Row {
            tenants: HashMap::new(),
            order: BTreeMap::new(),
            clock: 0,
            turns_given: 0,
            in_a_row: 0,
        };
        Self(std::array::from_fn(row))
    }
}

impl<T> FairLine<T> {
    /// Puts a job in line.
    pub fn join(&mut self, share: Share, job: T) {
        self.0[share.rank as usize].change(share, |tenant| {
            tenant.share = share;
            tenant.waiting.push_back(job)
        });
    }

    /// Notes a job that got a slot with no wait.
    pub fn start(&mut self, share: Share) {
        self.0[share.rank as usize].change(share, |tenant| tenant.running += 1);
    }

    /// Starts the job whose turn it is.
    pub fn start_next(&mut self) -> Option<(Share, T)> {
        let is_waited_in = self.0.each_ref().map(|row| !row.order.is_empty());
        let last = is_waited_in.iter().rposition(|is| *is)?;
        let rank = (0..last)
            .find(|rank| is_waited_in[*rank] && self.0[*rank].in_a_row < TURNS_IN_A_ROW)
            .unwrap_or(last);
        self.0[..rank].iter_mut().for_each(|above| above.in_a_row = 0);
        let row = &mut self.0[rank];
        row.in_a_row = if rank == last { 0 } else { row.in_a_row + 1 };
        row.start_next()
    }

    /// Notes that a job has given its slot back.
    pub fn end(&mut self, share: Share) {
        self.0[share.rank as usize].change(share, |tenant| tenant.running -= 1);
    }

    /// Takes out of line the jobs that are not to `stay`.
    pub fn retain(&mut self, stay: impl Fn(&T) -> bool) {
        for row in &mut self.0 {
            for share in Vec::from_iter(row.tenants.values().map(|tenant| tenant.share)) {
                row.change(share, |tenant| tenant.waiting.retain(&stay));
            }
        }
    }
}

impl<T> Row<T> {
    fn start_next(&mut self) -> Option<(Share, T)> {
        let ((_, (turn, _)), name) = self.order.pop_first()?;
        self.clock = self.clock.max(turn);
        let tenant = self.tenants.get_mut(&name)?;
        let job = tenant.waiting.pop_front()?;
        tenant.running += 1;
        tenant.take_turn(self.clock, &mut self.turns_given);
        self.order.extend(tenant.place().map(|place| (place, name)));
        Some((tenant.share, job))
    }

    /// Keeps a tenant's place in the order true through a change.
    fn change(&mut self, share: Share, change: impl FnOnce(&mut Tenant<T>)) {
        let new = || Tenant { share, waiting: VecDeque::new(), running: 0, turn: (0, 0) };
        let tenant = self.tenants.entry(share.tenant).or_insert_with(new);
        let before = tenant.place();
        change(tenant);
        if before.is_none() {
            tenant.take_turn(self.clock, &mut self.turns_given);
        }
        let after = tenant.place();
        if before != after {
            before.inspect(|place| _ = self.order.remove(place));
            self.order.extend(after.map(|place| (place, share.tenant)));
        }
        if after.is_none() && tenant.running == 0 {
            self.tenants.remove(&share.tenant);
        }
    }
}

impl<T> Tenant<T> {
    fn place(&self) -> Option<Place> {
        (!self.waiting.is_empty()).then(|| (self.running / self.share.weight, self.turn))
    }

    fn take_turn(&mut self, clock: u64, turns_given: &mut u64) {
        *turns_given += 1;
        self.turn = (clock + TURN / u64::from(self.share.weight), *turns_given);
    }
}

#[cfg(test)]
mod tests;
