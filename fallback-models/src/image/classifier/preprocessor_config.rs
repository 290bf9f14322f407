//! How timm and `transformers` each describe a model's preprocessing.

use super::preprocessing::Preprocessing;
use fast_image_resize::FilterType::{self, Bilinear, CatmullRom, Lanczos3};
use serde::Deserialize;

/// Each filter's name in timm and number in Pillow.
const FILTERS: [(&str, u8, FilterType); 3] =
    [("lanczos", 1, Lanczos3), ("bilinear", 2, Bilinear), ("bicubic", 3, CatmullRom)];
const USUAL_CROP: f64 = 0.875;
/// From this size up, ConvNeXt's processor stretches a picture and crops nothing.
const UNCROPPED_SIDE: u32 = 384;

/// The `pretrained_cfg` in timm's `config.json`.
#[derive(Deserialize)]
pub(super) struct Timm {
    input_size: [u32; 3],
    interpolation: String,
    crop_pct: Option<f64>,
    crop_mode: Option<String>,
    mean: [f32; 3],
    std: [f32; 3],
}

/// A `preprocessor_config.json`.
#[derive(Deserialize)]
pub(super) struct Processor {
    image_processor_type: Option<String>,
    feature_extractor_type: Option<String>,
    size: Size,
    crop_pct: Option<f64>,
    do_center_crop: Option<bool>,
    resample: Option<u8>,
    do_rescale: Option<bool>,
    rescale_factor: Option<f32>,
    do_normalize: Option<bool>,
    image_mean: Option<[f32; 3]>,
    image_std: Option<[f32; 3]>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "its size is not a number, a shortest_edge, or a width and a height")]
enum Size {
    Square(u32),
    Shortest { shortest_edge: u32 },
    Exact { width: u32, height: u32 },
}

impl Timm {
    pub fn preprocessing(&self) -> Result<Preprocessing, String> {
        let [_, height, width] = self.input_size;
        let keeps_shape = match self.crop_mode.as_deref() {
            None | Some("center") => true,
            Some("squash") => false,
            Some(other) => {
                return Err(format!("its crop_mode is {other:?}; only center and squash are supported"));
            }
        };
        let filter = FILTERS.iter().find(|(name, ..)| *name == self.interpolation);
        Preprocessing {
            size: [width, height],
            crop: self.crop_pct.unwrap_or(USUAL_CROP),
            keeps_shape,
            round_margin: f64::round_ties_even,
            filter: filter.ok_or_else(|| unsupported_filter(&self.interpolation))?.2,
            rescale: 1.0 / 255.0,
            mean: self.mean,
            std: self.std,
        }
        .checked()
    }
}

impl Processor {
    /// A file that names no class is read as `usual_class`.
    pub fn preprocessing(&self, usual_class: &str) -> Result<Preprocessing, String> {
        let size = match self.size {
            Size::Square(side) | Size::Shortest { shortest_edge: side } => [side, side],
            Size::Exact { width, height } => [width, height],
        };
        let class = self.image_processor_type.as_deref().or(self.feature_extractor_type.as_deref());
        let (crop, usual_filter) = match class.unwrap_or(usual_class) {
            class if class.starts_with("ConvNext") => {
                ((size[0] < UNCROPPED_SIDE).then_some(self.crop_pct.unwrap_or(USUAL_CROP)), 3)
            }
            class if !class.starts_with("ViT") => {
                return Err(format!(
                    "it is for a {class}; only ViT's and ConvNext's processors are supported"
                ));
            }
            _ if self.do_center_crop == Some(true) => {
                return Err("its do_center_crop is true; only false is supported".into());
            }
            _ => (None, 2),
        };
        let resample = self.resample.unwrap_or(usual_filter);
        let filter = FILTERS.iter().find(|(_, number, _)| *number == resample);
        let (mean, std) = match self.do_normalize {
            Some(false) => ([0.0; 3], [1.0; 3]),
            _ => (self.image_mean.unwrap_or([0.5; 3]), self.image_std.unwrap_or([0.5; 3])),
        };
        Preprocessing {
            size,
            crop: crop.unwrap_or(1.0),
            keeps_shape: crop.is_some(),
            round_margin: f64::floor,
            filter: filter.ok_or_else(|| unsupported_filter(resample))?.2,
            rescale: if self.do_rescale == Some(false) {
                1.0
            } else {
                self.rescale_factor.unwrap_or(1.0 / 255.0)
            },
            mean,
            std,
        }
        .checked()
    }
}

fn unsupported_filter(filter: impl std::fmt::Display) -> String {
    format!("its interpolation is {filter}; only lanczos (1), bilinear (2) and bicubic (3) are supported")
}
