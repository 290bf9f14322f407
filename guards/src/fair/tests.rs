use super::*;
use proptest::{prelude::*, test_runner::RngSeed};

const RANKS: [Rank; 4] = [Rank::High, Rank::Normal, Rank::Low, Rank::Last];

fn share(rank: Rank, tenant: u64, weight: u32) -> Share {
    Share { rank, tenant, weight }
}

fn flooded(shares: &[Share]) -> FairLine<()> {
    let mut line = FairLine::default();
    shares.iter().for_each(|share| (0..2000).for_each(|_| line.join(*share, ())));
    line
}

/// How many of 1,000 starts each share gets, when every job takes as long.
fn starts(shares: &[Share], slots: usize) -> Vec<usize> {
    let (mut line, mut running, mut started) = (flooded(shares), VecDeque::new(), Vec::new());
    while started.len() < 1000 {
        if running.len() == slots {
            line.end(running.pop_front().unwrap());
        }
        let (share, ()) = line.start_next().unwrap();
        running.push_back(share);
        started.push(share);
    }
    shares.iter().map(|share| started.iter().filter(|other| *other == share).count()).collect()
}

#[test]
fn each_rank_leaves_a_tenth_to_those_below() {
    assert_eq!(starts(&RANKS.map(|rank| share(rank, 0, 1)), 4), [900, 90, 9, 1]);
    assert_eq!(starts(&[share(Rank::High, 0, 1), share(Rank::Low, 0, 1)], 4), [900, 100]);
}

#[test]
fn a_lone_high_job_is_never_passed_over() {
    let mut line = flooded(&[share(Rank::Normal, 0, 1), share(Rank::Low, 0, 1)]);
    for _ in 0..100 {
        line.join(share(Rank::High, 0, 1), ());
        assert_eq!(line.start_next().unwrap().0.rank, Rank::High);
        line.start_next();
    }
}

#[test]
fn weights_set_the_shares_of_a_pool_of_any_size() {
    for slots in [1, 2, 4, 16, 64] {
        let heavy = starts(&[share(Rank::Normal, 1, 3), share(Rank::Normal, 2, 1)], slots)[0];
        assert!((700..=800).contains(&heavy), "{heavy} of 1,000 with {slots} slots");
    }
}

#[test]
fn a_tenant_whose_jobs_never_end_gets_only_half_the_slots() {
    let (slow, quick) = (share(Rank::Normal, 1, 1), share(Rank::Normal, 2, 1));
    let mut line = flooded(&[slow, quick]);
    assert_eq!((0..16).filter(|_| line.start_next().unwrap().0 == slow).count(), 8);
    for _ in 0..100 {
        line.end(quick);
        assert_eq!(line.start_next().unwrap().0, quick);
    }
}

#[test]
fn a_stream_of_new_tenants_does_not_starve_an_old_one() {
    let old = share(Rank::Normal, 0, 1);
    let (mut line, mut turns) = (flooded(&[old]), 0);
    for tenant in 1..=100 {
        line.join(share(Rank::Normal, tenant, 1), ());
        let (next, ()) = line.start_next().unwrap();
        line.end(next);
        turns += usize::from(next == old);
    }
    assert!(turns >= 10, "{turns}");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6), ..Default::default() })]

    #[test]
    fn every_job_that_stays_starts_once_and_in_its_tenants_order(
        steps in prop::collection::vec((0..8, 0..4_usize, 0..4_u64, 1..4_u32), 0..200),
    ) {
        let (mut line, mut running) = (FairLine::default(), Vec::new());
        let mut waiting = HashMap::<_, VecDeque<usize>>::new();
        let drain = std::iter::repeat_n((4, 0, 0, 1), steps.len());
        for (job, (step, rank, tenant, weight)) in steps.into_iter().chain(drain).enumerate() {
            match step {
                0..=3 => {
                    line.join(share(RANKS[rank], tenant, weight), job);
                    waiting.entry((rank, tenant)).or_default().push_back(job);
                }
                4 | 5 => match line.start_next() {
                    Some((share, job)) => {
                        prop_assert_eq!(waiting.get_mut(&(share.rank as usize, share.tenant)).unwrap().pop_front(), Some(job));
                        running.push(share);
                    }
                    None => prop_assert!(waiting.values().all(VecDeque::is_empty)),
                },
                6 => running.pop().into_iter().for_each(|share| line.end(share)),
                _ => {
                    line.retain(|job| job % 3 != 0);
                    waiting.values_mut().for_each(|jobs| jobs.retain(|job| job % 3 != 0));
                }
            }
        }
        running.into_iter().for_each(|share| line.end(share));
        prop_assert!(line.0.iter().all(|row| row.tenants.is_empty() && row.order.is_empty()));
    }
}
