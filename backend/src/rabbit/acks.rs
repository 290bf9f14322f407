use std::collections::VecDeque;

/// Turns acks that finish in any order into few frames. A multiple ack covers every earlier tag on
/// its channel, so it may only reach up to the oldest delivery that is still running.
#[derive(Default)]
pub(super) struct AckWindow {
    /// Every tag up to this one is settled with the broker.
    settled_through: u64,
    later: VecDeque<Tag>,
    /// Finished tags that were behind a running one.
    stragglers: Vec<u64>,
}

#[derive(Clone, Copy, PartialEq)]
enum Tag {
    Running,
    Finished,
    Settled,
}

impl AckWindow {
    /// Notes a delivery that is ready to be acked.
    pub fn finished(&mut self, tag: u64) {
        *self.slot(tag) = Tag::Finished;
        self.stragglers.push(tag);
    }

    /// Notes a delivery that was settled some other way.
    pub fn settled(&mut self, tag: u64) {
        *self.slot(tag) = Tag::Settled;
    }

    /// The tag for one multiple ack. It is never a settled tag, which the broker would refuse.
    pub fn take_run(&mut self) -> Option<u64> {
        let mut last = None;
        while let Some(tag) = self.later.front().filter(|tag| **tag != Tag::Running) {
            self.settled_through += 1;
            if *tag == Tag::Finished {
                last = Some(self.settled_through);
            }
            self.later.pop_front();
        }
        self.stragglers.retain(|tag| *tag > self.settled_through);
        last
    }

    pub fn stragglers(&self) -> usize {
        self.stragglers.len()
    }

    /// The tags to ack one by one.
    pub fn take_stragglers(&mut self) -> Vec<u64> {
        let tags = std::mem::take(&mut self.stragglers);
        tags.iter().for_each(|tag| self.settled(*tag));
        tags
    }

    fn slot(&mut self, tag: u64) -> &mut Tag {
        let index = (tag - self.settled_through - 1) as usize;
        if index >= self.later.len() {
            self.later.resize(index + 1, Tag::Running);
        }
        &mut self.later[index]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::{prelude::*, test_runner::RngSeed};
    use std::collections::BTreeSet;

    #[test]
    fn deliveries_that_finish_together_take_one_frame() {
        let mut window = AckWindow::default();
        [3, 1, 2].into_iter().for_each(|tag| window.finished(tag));
        assert_eq!((window.take_run(), window.take_stragglers()), (Some(3), vec![]));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn each_finished_delivery_is_acked_once_and_no_other(
            order in Just((1..=40u64).collect::<Vec<_>>()).prop_shuffle(),
            choices in prop::collection::vec(0..5u8, 40),
        ) {
            let mut window = AckWindow::default();
            let mut at_broker: BTreeSet<u64> = order.iter().copied().collect();
            let mut finished = BTreeSet::new();
            for (index, (tag, choice)) in order.into_iter().zip(choices).enumerate() {
                if choice == 0 {
                    window.settled(tag);
                    at_broker.remove(&tag);
                } else {
                    window.finished(tag);
                    finished.insert(tag);
                }
                let mut acked = Vec::new();
                if let Some(last) = window.take_run() {
                    prop_assert!(at_broker.contains(&last));
                    acked.extend(at_broker.range(..=last));
                }
                if choice == 1 || index == 39 {
                    acked.extend(window.take_stragglers());
                }
                for tag in acked {
                    prop_assert!(finished.contains(&tag) && at_broker.remove(&tag));
                }
            }
            prop_assert!(at_broker.is_empty());
        }
    }
}
