//! The text and image classifiers, through their public API. Reference scores are from `transformers` under PyTorch.

#[path = "../image/drawing.rs"]
mod drawing;
mod hub;
mod images;
mod refusals;
mod scores;
mod tiny;
mod tiny_images;
mod tokenizers;

#[track_caller]
fn assert_close(scores: &[Vec<f32>], expected: &[impl AsRef<[f32]>]) {
    assert_eq!(scores.len(), expected.len());
    for (scores, expected) in scores.iter().zip(expected.iter().map(AsRef::as_ref)) {
        let is_close = scores.iter().zip(expected).all(|(score, expected)| (score - expected).abs() < 2e-5);
        assert!(is_close && scores.len() == expected.len(), "{scores:?} is not {expected:?}");
    }
}
