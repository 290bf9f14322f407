//! Pictures that follow from a seed by plain arithmetic, so that a reference can be given the same ones.

use backstop_fallback_models::image::Picture;
use image::{DynamicImage, ImageFormat, Rgb, RgbImage};
use std::io::Cursor;

pub const MAX_PIXELS: u64 = 4_000_000;

/// Overlapping rectangles of many colours.
pub fn scene(mut seed: u32, width: u32, height: u32) -> RgbImage {
    let mut below = |limit: u32| {
        seed = seed.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        (seed >> 8) % limit
    };
    let mut pixels = RgbImage::new(width, height);
    for _ in 0..60 {
        let (left, top) = (below(width), below(height));
        let (right, bottom) = (left + 1 + below(width) / 3, top + 1 + below(height) / 3);
        let colour = Rgb([(); 3].map(|()| below(256) as u8));
        for y in top..bottom.min(height) {
            (left..right.min(width)).for_each(|x| pixels[(x, y)] = colour);
        }
    }
    pixels
}

pub fn file(image: impl Into<DynamicImage>, format: ImageFormat) -> Vec<u8> {
    let mut bytes = Vec::new();
    image.into().write_to(Cursor::new(&mut bytes), format).unwrap();
    bytes
}

pub fn decoded(bytes: &[u8]) -> Picture {
    Picture::decode(bytes, MAX_PIXELS).unwrap()
}

pub fn picture(image: impl Into<DynamicImage>) -> Picture {
    decoded(&file(image, ImageFormat::Png))
}
