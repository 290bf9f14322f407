//! A file that is too large, damaged or in another format is refused, with the cause.

use crate::{
    decoding::{FORMATS, chunk, extended_webp, webp_pixels},
    drawing::{MAX_PIXELS, file, scene},
};
use backstop_fallback_models::image::Picture;
use backstop_job::Error;
use image::ImageFormat;
use proptest::{collection::vec, prelude::*, sample::Index, test_runner::RngSeed};
use std::{io::Write, sync::LazyLock};

static FILES: LazyLock<[Vec<u8>; 4]> = LazyLock::new(|| FORMATS.map(|format| file(scene(1, 48, 32), format)));

#[track_caller]
fn assert_refused(bytes: &[u8], max_pixels: u64, cause: &str) {
    let error = Picture::decode(bytes, max_pixels).err();
    assert!(matches!(&error, Some(Error::Invalid(message)) if message.contains(cause)), "{error:?}");
}

#[test]
fn a_picture_over_max_pixels_is_refused_with_its_size_and_the_limit() {
    for bytes in FILES.iter() {
        assert_refused(bytes, 1535, "picture is 48x32, or 1536 pixels; the limit is 1535");
    }
}

#[test]
fn a_decompression_bomb_is_refused_by_its_header() {
    let mut bomb = Vec::new();
    let mut encoder = png::Encoder::new(&mut bomb, 16_000, 16_000);
    encoder.set_depth(png::BitDepth::One);
    encoder.set_compression(png::Compression::Fastest);
    let mut writer = encoder.write_header().unwrap();
    writer.stream_writer().unwrap().write_all(&vec![0; 2000 * 16_000]).unwrap();
    writer.finish().unwrap();
    assert!(bomb.len() < 1 << 20);
    assert_refused(&bomb, MAX_PIXELS, "256000000 pixels");
    assert_refused(&bomb[..40], MAX_PIXELS, "256000000 pixels");
}

#[test]
fn a_small_canvas_does_not_hide_a_large_frame_or_chunk() {
    let mut gif = file(scene(1, 48, 32), ImageFormat::Gif);
    gif[6..10].copy_from_slice(&[1, 0, 1, 0]);
    assert_refused(&gif, MAX_PIXELS, "out-of-bounds");

    let lossy_frame = chunk(b"VP8 ", &[0x10, 0, 0, 0x9d, 0x01, 0x2a, 0xff, 0x3f, 0xff, 0x3f]);
    assert_refused(&extended_webp(0, 8, &lossy_frame), MAX_PIXELS, "16383x16383");

    let endless_exif = [&webp_pixels(8)[..], b"EXIF\0\0\0\xf0"].concat();
    assert_refused(&extended_webp(8, 8, &endless_exif), MAX_PIXELS, "damaged");
}

#[test]
fn a_file_that_was_cut_short_is_refused() {
    for bytes in FILES.iter() {
        assert_refused(&bytes[..bytes.len() * 3 / 4], MAX_PIXELS, "picture is damaged: ");
    }
}

#[test]
fn another_format_is_refused_by_name() {
    assert_refused(b"II*\0\x08\0\0\0", MAX_PIXELS, "is TIFF; only JPEG, PNG, WebP and GIF are supported");
    assert_refused(b"<svg/>", MAX_PIXELS, "unknown format");
    assert_refused(b"", MAX_PIXELS, "unknown format");
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_damaged_file_is_read_or_refused_without_a_panic(
        format in 0..FORMATS.len(),
        changes in vec(any::<(Index, u8)>(), 1..6),
        cut in any::<Option<Index>>(),
    ) {
        let mut bytes = FILES[format].clone();
        for (place, byte) in changes {
            *place.get_mut(&mut bytes) = byte;
        }
        bytes.truncate(cut.map_or(usize::MAX, |cut| cut.index(bytes.len())));
        let hashed = Picture::decode(&bytes, 100_000).map(|picture| picture.hash());
        prop_assert!(matches!(hashed, Ok(_) | Err(Error::Invalid(_))));
    }
}
