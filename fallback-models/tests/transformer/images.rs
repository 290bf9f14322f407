//! The image classifier, against PyTorch.

use crate::{
    drawing::{picture, scene},
    tiny::Tiny,
    tiny_images::{PREPROCESSOR, resnet, vit},
};
use backstop_fallback_models::image::Classifier;
use backstop_job::Error;
use image::RgbImage;
use serde_json::{Value, json};

fn load(tiny: &Tiny) -> Classifier {
    Classifier::load(tiny.path()).unwrap()
}

/// A tiny ResNet, saved as timm saves one.
fn timm_resnet(crop_mode: &str) -> Tiny {
    let preprocessing = json!({
        "input_size": [3, 32, 32], "interpolation": "bicubic", "crop_mode": crop_mode,
        "mean": [0.5, 0.5, 0.5], "std": [0.5, 0.5, 0.5],
    });
    let tiny = resnet().without_file(PREPROCESSOR).with_weights(|weights| {
        let renames = [
            ("resnet.embedder.embedder.convolution", "conv1"),
            ("resnet.embedder.embedder.normalization", "bn1"),
            ("classifier.1", "fc"),
        ];
        let rename = |name: String| renames.iter().fold(name, |name, (own, timms)| name.replace(own, timms));
        *weights = weights.drain().map(|(name, tensor)| (rename(name), tensor)).collect();
    });
    tiny.with_config("architecture", json!("resnet18")).with_config("pretrained_cfg", preprocessing)
}

/// Resizing rounds differently here, so scores are near PyTorch's and not equal to them.
#[track_caller]
fn assert_near(scores: &[f32], pytorch: [f32; 3], tolerance: f32) {
    let is_near = scores.iter().zip(pytorch).all(|(score, pytorch)| (score - pytorch).abs() < tolerance);
    assert!(is_near && scores.len() == 3, "{scores:?} is not {pytorch:?}");
}

#[track_caller]
fn assert_refused(tiny: Tiny, cause: &str) {
    let error = Classifier::load(tiny.path()).err();
    assert!(matches!(&error, Some(Error::Invalid(message)) if message.contains(cause)), "{error:?}");
}

#[tokio::test]
async fn resnet_18_from_the_hub_scores_as_it_does_in_timm() {
    let classifier = Classifier::load(&Classifier::fetch("timm/resnet18.a1_in1k").await.unwrap()).unwrap();
    let scores = classifier.scores(&picture(scene(1, 400, 300))).unwrap();
    assert_eq!((scores.len(), classifier.labels()[999].as_str()), (1000, "LABEL_999"));
    assert_near(&[549, 916, 446].map(|label| scores[label]), [0.0852, 0.0334, 0.0318], 2e-3);
}

#[test]
fn every_architecture_scores_a_wide_and_a_tall_picture_as_it_does_in_pytorch() {
    for (tiny, wide, tall) in [
        (vit(), [0.00238, 0.9607, 0.03693], [0.00312, 0.95427, 0.04261]),
        (resnet(), [0.79329, 0.11269, 0.09402], [0.79971, 0.11139, 0.0889]),
    ] {
        assert_near(&load(&tiny).scores(&picture(scene(1, 90, 61))).unwrap(), wide, 2e-4);
        assert_near(&load(&tiny).scores(&picture(scene(2, 50, 120))).unwrap(), tall, 2e-4);
    }
}

#[test]
fn independent_labels_get_a_sigmoid() {
    let classifier = load(&vit().with_config("problem_type", json!("multi_label_classification")));
    assert_near(&classifier.scores(&picture(scene(1, 90, 61))).unwrap(), [0.03975, 0.94362, 0.39146], 2e-4);
}

#[test]
fn labels_are_named_by_either_kind_of_config() {
    let names = ["safe", "racy", "explicit"];
    let id2label = json!({"0": "safe", "1": "racy", "2": "explicit"});
    assert_eq!(load(&vit().with_config("id2label", id2label)).labels(), names);
    assert_eq!(load(&timm_resnet("center").with_config("label_names", json!(names))).labels(), names);
}

#[test]
fn a_long_thin_picture_is_scored() {
    let pictures =
        [(1_000_000, 1), (1, 200_000)].map(|(width, height)| picture(RgbImage::new(width, height)));
    for classifier in [vit(), resnet(), timm_resnet("squash")].iter().map(load) {
        let square = classifier.scores(&picture(RgbImage::new(9, 9))).unwrap();
        pictures.iter().for_each(|thin| assert_eq!(classifier.scores(thin).unwrap(), square));
    }
}

#[test]
fn a_classifier_can_be_shared_between_threads() {
    let classifier = load(&vit());
    std::thread::scope(|scope| scope.spawn(|| classifier.labels().len()).join().unwrap());
    std::thread::spawn(move || drop(classifier)).join().unwrap();
}

#[test]
fn an_unsupported_config_is_refused() {
    for (tiny, key, value, cause) in [
        (vit(), "model_type", json!("swin"), "is swin; only ResNetForImageClassification, ViTFor"),
        (vit(), "architectures", json!(["ViTModel"]), "is ViTModel; only"),
        (vit(), "problem_type", json!("regression"), "only classifiers"),
        (vit(), "patch_size", json!(0), "at least 1"),
        (vit(), "id2label", json!({"0": "safe"}), "it has 3 outputs"),
        (resnet(), "downsample_in_bottleneck", json!(true), "is true; only false"),
        (timm_resnet("center"), "architecture", json!("resnet18d"), "is resnet18d; only"),
        (timm_resnet("center"), "global_pool", json!("max"), "is \"max\"; only \"avg\""),
    ] {
        assert_refused(tiny.with_config(key, value), cause);
    }
}

#[test]
fn unsupported_preprocessing_is_refused() {
    let with = |settings: Value| resnet().with_file(PREPROCESSOR, settings);
    assert_refused(with(json!({"size": 32, "image_processor_type": "CLIPImageProcessor"})), "for a CLIP");
    assert_refused(with(json!({"size": 32, "resample": 0})), "its interpolation is 0");
    assert_refused(with(json!({"size": 32, "crop_pct": 0})), "its crop_pct is 0");
    assert_refused(with(json!({"size": 0})), "from 1 to 2048");
    assert_refused(timm_resnet("border"), "its crop_mode is \"border\"");
    assert_refused(vit().with_file(PREPROCESSOR, json!({"size": 64})), "it does not run");
}

#[test]
fn missing_or_unsuitable_files_are_refused() {
    for name in ["config.json", PREPROCESSOR, "model.safetensors"] {
        assert_refused(vit().without_file(name), &format!("has no {name}"));
    }
    let headless = vit().with_weights(|weights| weights.retain(|name, _| name.starts_with("vit.")));
    assert_refused(headless, "no classifier head");
    let broken = vit().with_weights(|weights| {
        weights.values_mut().for_each(|tensor| *tensor = (&*tensor * f64::NAN).unwrap());
    });
    assert_refused(broken, "not a number");
}
