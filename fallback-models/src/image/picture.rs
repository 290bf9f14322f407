//! A picture, as a viewer would show it.

use super::{ImageHash, decode, pdq};
use backstop_job::Result;
use image::{DynamicImage, Rgb, RgbImage, imageops::thumbnail};
use std::panic::catch_unwind;

/// A filter's size grows with the side that it shrinks, so a longer one is squeezed first. Few formats allow it.
const MAX_SIDE: u32 = 65_535;

/// A decoded picture. JPEG, PNG, WebP and GIF, with EXIF orientation applied and transparency laid on white.
pub struct Picture {
    pub(super) pixels: RgbImage,
    is_animated: bool,
}

impl Picture {
    /// Decodes a file's first frame. It blocks, and never panics.
    ///
    /// A file that is damaged, in another format, or over `max_pixels` by its header is refused as invalid.
    pub fn decode(bytes: &[u8], max_pixels: u64) -> Result<Self> {
        // The decoders do not promise to survive every damaged file.
        let frame = catch_unwind(|| decode::first_frame(bytes, max_pixels))
            .unwrap_or_else(|_| Err(decode::damaged("its decoder gave up")))?;
        let mut image = DynamicImage::from(squeezed(on_white(frame.image)));
        image.apply_orientation(frame.orientation);
        Ok(Self { pixels: image.into_rgb8(), is_animated: frame.has_more })
    }

    /// Whether the file has further frames, which were not read.
    pub fn is_animated(&self) -> bool {
        self.is_animated
    }

    /// Whether one side is over twice the other, so that a crop of its centre shows under half of it.
    pub fn is_strip(&self) -> bool {
        let (width, height) = self.pixels.dimensions();
        width.max(height) > 2 * width.min(height)
    }

    /// Its rows of red, green and blue, shrunk to fit a box.
    pub fn thumbnail(&self, most_wide: u32, most_high: u32) -> Vec<Vec<[u8; 3]>> {
        let (width, height) = self.pixels.dimensions();
        let shrink =
            (f64::from(width) / f64::from(most_wide)).max(f64::from(height) / f64::from(most_high)).max(1.0);
        let [width, height] = [width, height].map(|side| ((f64::from(side) / shrink) as u32).max(1));
        thumbnail(&self.pixels, width, height).rows().map(|row| row.map(|pixel| pixel.0).collect()).collect()
    }

    /// `None` for a picture too plain or small to hash, which would match every other plain one.
    pub fn hash(&self) -> Option<ImageHash> {
        pdq::hash(&self.pixels)
    }
}

fn on_white(image: DynamicImage) -> RgbImage {
    if !image.has_alpha() {
        return image.into_rgb8();
    }
    let image = image.into_rgba8();
    RgbImage::from_fn(image.width(), image.height(), |x, y| {
        let [red, green, blue, alpha] = image[(x, y)].0.map(u32::from);
        Rgb([red, green, blue].map(|level| 255 - (((255 - level) * alpha + 127) / 255) as u8))
    })
}

fn squeezed(pixels: RgbImage) -> RgbImage {
    let fitted = (pixels.width().min(MAX_SIDE), pixels.height().min(MAX_SIDE));
    if fitted == pixels.dimensions() { pixels } else { thumbnail(&pixels, fitted.0, fitted.1) }
}
