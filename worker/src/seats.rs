use parking_lot::Mutex;
use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// A semaphore whose size can change while it is in use.
#[derive(Clone)]
pub(crate) struct Seats(Arc<Inner>);

struct Inner {
    free: Arc<Semaphore>,
    size: Mutex<usize>,
    /// Taken seats that are removed as they come free.
    surplus: AtomicUsize,
}

pub(crate) struct Seat(Seats, OwnedSemaphorePermit);

impl Seats {
    pub fn new(size: usize) -> Self {
        Self(Arc::new(Inner { free: Arc::new(Semaphore::new(size)), size: size.into(), surplus: 0.into() }))
    }

    pub fn resize(&self, to: usize) {
        let mut size = self.0.size.lock();
        match std::mem::replace(&mut *size, to) {
            from if from < to => self.0.free.add_permits(to - from - self.take_surplus(to - from)),
            from if from > to => {
                _ = self.0.surplus.fetch_add(from - to - self.0.free.forget_permits(from - to), Relaxed)
            }
            _ => {}
        }
    }

    pub fn size(&self) -> usize {
        *self.0.size.lock()
    }

    pub fn taken(&self) -> usize {
        (self.size() + self.0.surplus.load(Relaxed)).saturating_sub(self.0.free.available_permits())
    }

    pub async fn take(&self) -> Seat {
        Seat(self.clone(), Arc::clone(&self.0.free).acquire_owned().await.expect("it is never closed"))
    }

    pub fn try_take(&self) -> Option<Seat> {
        Arc::clone(&self.0.free).try_acquire_owned().ok().map(|permit| Seat(self.clone(), permit))
    }

    fn take_surplus(&self, most: usize) -> usize {
        let lessen = |surplus: usize| (surplus > 0).then(|| surplus.saturating_sub(most));
        self.0.surplus.fetch_update(Relaxed, Relaxed, lessen).map_or(0, |surplus| surplus.min(most))
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        if let removed @ 1.. = self.0.take_surplus(self.1.num_permits()) {
            self.1.split(removed).into_iter().for_each(OwnedSemaphorePermit::forget);
        }
    }
}

#[test]
fn seats_that_are_taken_away_go_as_they_come_free() {
    let seats = Seats::new(4);
    let take_all = || Vec::from_iter(std::iter::from_fn(|| seats.try_take()));
    let mut taken = take_all();
    seats.resize(1);
    taken.pop();
    assert_eq!((take_all().len(), seats.taken()), (0, 3));
    seats.resize(2);
    taken.clear();
    assert_eq!(take_all().len(), 2);
    seats.resize(5);
    assert_eq!(take_all().len(), 5);
}
