//! A picture is read as a viewer would show it.

use crate::drawing::{decoded, file, picture, scene};
use backstop_fallback_models::image::{HashLists, Picture};
use image::{
    DynamicImage, ExtendedColorType, Frame, ImageEncoder, ImageFormat, Rgb, RgbImage, Rgba, RgbaImage,
    codecs::{gif::GifEncoder, jpeg::JpegEncoder, png::PngEncoder, webp::WebPEncoder},
    imageops::rotate90,
};

pub const FORMATS: [ImageFormat; 4] =
    [ImageFormat::Jpeg, ImageFormat::Png, ImageFormat::WebP, ImageFormat::Gif];

/// A WebP of these chunks, after a header that states its features and a square canvas.
pub fn extended_webp(features: u8, side: u8, chunks: &[u8]) -> Vec<u8> {
    let header = chunk(b"VP8X", &[features, 0, 0, 0, side - 1, 0, 0, side - 1, 0, 0]);
    chunk(b"RIFF", &[b"WEBP", &header[..], chunks].concat())
}

pub fn chunk(name: &[u8; 4], body: &[u8]) -> Vec<u8> {
    [name, &(body.len() as u32).to_le_bytes(), body, &[0][..body.len() % 2]].concat()
}

/// The chunk that holds a drawn picture's pixels.
pub fn webp_pixels(side: u8) -> Vec<u8> {
    file(scene(1, side.into(), side.into()), ImageFormat::WebP).split_off(12)
}

#[test]
fn every_format_and_kind_of_pixel_shows_the_same_picture() {
    let original = DynamicImage::from(scene(1, 200, 150));
    let lists = HashLists::new(vec![vec![picture(original.clone()).hash().unwrap()]]);
    let others = [file(original.to_luma8(), ImageFormat::Jpeg), file(original.to_rgba16(), ImageFormat::Png)];
    for bytes in FORMATS.map(|format| file(original.clone(), format)).iter().chain(&others) {
        let picture = decoded(bytes);
        assert_eq!(lists.matched_by(&picture, |_| true), Some(0));
        assert!(!picture.is_animated());
    }
}

#[test]
fn exif_orientation_is_applied() {
    fn write_turned(mut encoder: impl ImageEncoder) {
        let turn_clockwise = b"MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06\0\0\0\0\0\0";
        encoder.set_exif_metadata(turn_clockwise.into()).unwrap();
        encoder.write_image(&scene(1, 200, 150), 200, 150, ExtendedColorType::Rgb8).unwrap();
    }
    let [mut jpeg, mut png, mut webp] = [vec![], vec![], vec![]];
    write_turned(JpegEncoder::new(&mut jpeg));
    write_turned(PngEncoder::new(&mut png));
    write_turned(WebPEncoder::new_lossless(&mut webp));
    for bytes in [jpeg, png, webp] {
        let stored = image::load_from_memory(&bytes).unwrap();
        assert_eq!(decoded(&bytes).hash().unwrap(), picture(rotate90(&stored)).hash().unwrap());
    }
}

#[test]
fn transparency_is_laid_on_white() {
    let (hidden, shown) = (scene(1, 200, 150), scene(2, 200, 150));
    let ink = RgbaImage::from_fn(200, 150, |x, y| match shown[(x, y)][0] {
        0 => Rgba([hidden[(x, y)][0], 0, 0, 0]),
        alpha => Rgba([0, 0, 0, alpha]),
    });
    let on_white = RgbImage::from_fn(200, 150, |x, y| Rgb([255 - shown[(x, y)][0]; 3]));
    assert_eq!(picture(ink).hash().unwrap(), picture(on_white).hash().unwrap());
}

#[test]
fn an_animation_gives_its_first_frame_and_says_that_there_are_more() {
    let frames = [1, 2].map(|seed| DynamicImage::from(scene(seed, 80, 80)).into_rgba8());
    let mut gif = Vec::new();
    GifEncoder::new(&mut gif).encode_frames(frames.clone().map(Frame::new)).unwrap();

    let mut png = Vec::new();
    let mut encoder = png::Encoder::new(&mut png, 80, 80);
    encoder.set_color(png::ColorType::Rgba);
    encoder.set_animated(2, 0).unwrap();
    let mut writer = encoder.write_header().unwrap();
    frames.iter().for_each(|frame| writer.write_image_data(frame).unwrap());
    writer.finish().unwrap();

    let placement = [0, 0, 0, 0, 0, 0, 79, 0, 0, 79, 0, 0, 10, 0, 0, 2];
    let frame = chunk(b"ANMF", &[&placement[..], &webp_pixels(80)].concat());
    let webp = extended_webp(2, 80, &[chunk(b"ANIM", &[0; 6]), frame.clone(), frame].concat());

    for bytes in [gif, png, webp] {
        let animation = decoded(&bytes);
        assert!(animation.is_animated());
        assert_eq!(animation.hash().unwrap(), picture(frames[0].clone()).hash().unwrap());
    }
}

#[test]
fn a_picture_of_exactly_max_pixels_is_taken() {
    for format in FORMATS {
        assert!(Picture::decode(&file(scene(1, 20, 10), format), 200).is_ok());
    }
}
