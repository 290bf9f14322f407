/// The lowest true share that `hits` in `trials` is consistent with, at `z` standard deviations
/// (Wilson's score bound).
pub fn share_at_least(hits: usize, trials: usize, z: f64) -> f64 {
    if trials == 0 {
        return 0.0;
    }
    let (hits, trials) = (hits as f64, trials as f64);
    let spread = z * (hits * (trials - hits) / trials + z * z / 4.0).sqrt();
    (hits + z * z / 2.0 - spread) / (trials + z * z)
}

#[test]
fn the_bound_matches_the_tables() {
    assert!((share_at_least(50, 100, 1.96) - 0.4038).abs() < 1e-4);
    assert!((share_at_least(10, 10, 1.96) - 0.7225).abs() < 1e-4);
}
