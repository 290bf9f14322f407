/// What the weights say of a text.
#[derive(Debug, Clone, Copy)]
pub(super) struct Evidence {
    pub logit: f32,
    /// The share of its n-grams that training saw.
    pub familiarity: f32,
}

impl Evidence {
    pub fn of(weights: impl ExactSizeIterator<Item = f32>) -> Self {
        let count = weights.len().max(1) as f32;
        let (sum, seen) = weights.fold((0.0, 0.0), |(sum, seen), w| (sum + w, seen + f32::from(w != 0.0)));
        Self { logit: sum / count.sqrt(), familiarity: seen / count }
    }
}
