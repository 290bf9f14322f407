use backstop_job::Timestamp;

const EXTRA_SHARE: f64 = 0.2;
/// Lets a quiet queue retry although it has earned nothing.
const FLOOR_PER_SECOND: f64 = 1.0;
/// Savings are capped, so that a long healthy stretch does not pay for a storm.
const MOST_SAVED: f64 = 10.0;

/// Holds quick retries to a fifth of first calls. Amounts are in calls: one job of a batch of 32 is 1/32.
#[derive(Debug)]
pub struct RetryBudget {
    balance: f64,
    topped_up: Timestamp,
}

impl Default for RetryBudget {
    fn default() -> Self {
        Self { balance: MOST_SAVED, topped_up: Timestamp::default() }
    }
}

impl RetryBudget {
    /// Counts first calls.
    pub fn earn(&mut self, calls: f64) {
        self.balance = (self.balance + calls * EXTRA_SHARE).min(MOST_SAVED);
    }

    /// Pays for a retry, if the budget can.
    pub fn spend(&mut self, calls: f64, now: Timestamp) -> bool {
        let floor = now.since(self.topped_up).as_secs_f64() * FLOOR_PER_SECOND;
        self.topped_up = self.topped_up.max(now);
        self.balance = (self.balance + floor).min(MOST_SAVED);
        let affordable = self.balance >= calls;
        if affordable {
            self.balance -= calls;
        }
        affordable
    }
}

#[test]
fn retries_stay_within_a_fifth_of_calls_plus_the_floor() {
    let mut budget = RetryBudget::default();
    let mut retry = |_: &i32| {
        budget.earn(1.0);
        budget.spend(1.0, Timestamp(0))
    };
    let retries = (0..1000).filter(&mut retry).count();
    assert!((200..=210).contains(&retries), "{retries}");
    assert!(!budget.spend(1.0, Timestamp(0)));
    assert!(budget.spend(1.0, Timestamp(1000)));
}
