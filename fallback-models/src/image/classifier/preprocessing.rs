//! From a picture to the numbers that a network was trained on.

use candle_core::{Device, Error, Tensor};
use fast_image_resize::{
    FilterType, ResizeAlg, ResizeOptions, Resizer,
    images::{TypedImage, TypedImageRef},
    pixels::U8x3,
};
use image::RgbImage;

const MAX_SIDE: u32 = 2048;

pub(super) struct Preprocessing {
    /// The width and height that the network takes.
    pub size: [u32; 2],
    /// The share of the resized picture that is kept, around its centre.
    pub crop: f64,
    pub keeps_shape: bool,
    /// The libraries split an odd margin differently, and one pixel's shift shows in the scores.
    pub round_margin: fn(f64) -> f64,
    pub filter: FilterType,
    pub rescale: f32,
    pub mean: [f32; 3],
    pub std: [f32; 3],
}

impl Preprocessing {
    pub fn checked(self) -> Result<Self, String> {
        if !self.size.iter().all(|side| (1..=MAX_SIDE).contains(side)) {
            return Err(format!("its size is {:?}; each side must be from 1 to {MAX_SIDE}", self.size));
        } else if self.crop <= 0.0 || self.crop > 1.0 {
            return Err(format!("its crop_pct is {}; it must be above 0 and at most 1", self.crop));
        }
        Ok(self)
    }

    /// A batch of one picture, a colour at a time.
    pub fn apply(&self, pixels: &RgbImage) -> candle_core::Result<Tensor> {
        let [width, height] = self.size;
        let resized = self.resized(pixels)?;
        let levels = (0..3).flat_map(|colour| {
            let normalise =
                move |level: u8| (f32::from(level) * self.rescale - self.mean[colour]) / self.std[colour];
            resized.pixels().iter().map(move |pixel| normalise(pixel.0[colour]))
        });
        Tensor::from_vec(levels.collect(), (1, 3, height as usize, width as usize), &Device::Cpu)
    }

    /// Across and then down, as the libraries go: the other order rounds differently, which moves scores by percents.
    fn resized(&self, pixels: &RgbImage) -> candle_core::Result<TypedImage<'static, U8x3>> {
        let (width, height) = pixels.dimensions();
        let [(left, kept_width), (top, kept_height)] = self.kept([width, height].map(f64::from));
        let options = ResizeOptions::new().resize_alg(ResizeAlg::Convolution(self.filter));
        let across = options.crop(left, 0.0, kept_width, height.into());
        let down = options.crop(0.0, top, self.size[0].into(), kept_height);
        let source = TypedImageRef::from_buffer(width, height, pixels).map_err(Error::wrap)?;
        let mut narrowed = TypedImage::new(self.size[0], height);
        let mut resized = TypedImage::new(self.size[0], self.size[1]);
        Resizer::new().resize_typed(&source, &mut narrowed, &across).map_err(Error::wrap)?;
        Resizer::new().resize_typed(&narrowed, &mut resized, &down).map_err(Error::wrap)?;
        Ok(resized)
    }

    /// Where the crop starts and how long it is, along each side of the original.
    /// The libraries resize before they crop, which would make a thin picture enormous.
    fn kept(&self, sides: [f64; 2]) -> [(f64, f64); 2] {
        let size = self.size.map(f64::from);
        let least = size.map(|side| (side / self.crop).floor());
        [(0, 1), (1, 0)].map(|(axis, other)| {
            let in_proportion = (least[other] * sides[axis] / sides[other]).floor();
            let resized = if self.keeps_shape { least[axis].max(in_proportion) } else { least[axis] };
            let start = (self.round_margin)((resized - size[axis]) / 2.0) * sides[axis] / resized;
            (start, (size[axis] * sides[axis] / resized).min(sides[axis] - start))
        })
    }
}
