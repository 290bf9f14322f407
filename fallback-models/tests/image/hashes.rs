//! Hashing a picture, and finding it in lists.

use crate::drawing::{decoded, picture, scene};
use backstop_fallback_models::image::{HashLists, ImageHash};
use backstop_job::Error;
use image::{
    Rgb, RgbImage,
    codecs::jpeg::JpegEncoder,
    imageops::{FilterType, flip_horizontal, resize, rotate90},
};

fn known() -> RgbImage {
    scene(1, 256, 200)
}

fn hash_of(pixels: RgbImage) -> ImageHash {
    picture(pixels).hash().unwrap()
}

fn list_of_known() -> HashLists {
    HashLists::new(vec![vec![hash_of(known())]])
}

#[test]
fn a_hash_is_the_one_that_the_reference_gives() {
    for (width, height, reference) in [
        (64, 64, "1f5b2bcd6d96b0e49965d61be0ad192d14c3cf10473886d39ba7b65ca3984a2b"),
        (37, 90, "7ee58513dd6a8c4a575e290646d5aa07416ebef641983b64deb1212931b2fbb8"),
        (256, 200, "2e07c373f9b5b18c556f5ca174f92dd4a4850dd7bc514d900a56a7b69701b83a"),
        (1001, 701, "5692d959091a1ad9ad55a2aaae62591ceea7a0a72fccb94900efb69452ec59fa"),
    ] {
        assert_eq!(hash_of(scene(1, width, height)).to_string(), reference);
    }
}

#[test]
fn a_hash_is_read_from_64_hex_digits_of_any_case() {
    let text = "00ab".repeat(16);
    assert_eq!(text.to_uppercase().parse::<ImageHash>().unwrap().to_string(), text);
    for wrong in [&text[1..], &format!("{text}0"), &format!("+{}", &text[1..]), &"é".repeat(32), ""] {
        assert!(matches!(wrong.parse::<ImageHash>(), Err(Error::Invalid(_))), "{wrong}");
    }
}

#[test]
fn a_plain_or_tiny_picture_has_no_hash_and_matches_nothing() {
    let lists = HashLists::new(vec![vec!["0".repeat(64).parse().unwrap()]]);
    let gradient = RgbImage::from_fn(256, 256, |x, _| Rgb([x as u8 / 2; 3]));
    for pixels in [RgbImage::new(100, 100), gradient, scene(1, 4, 100), scene(1, 1, 1)] {
        let picture = picture(pixels);
        assert_eq!((picture.hash(), lists.matched_by(&picture, |_| true)), (None, None));
    }
}

#[test]
fn a_resized_and_recompressed_copy_matches() {
    for (width, height) in [(192, 150), (512, 400)] {
        let mut jpeg = Vec::new();
        let copy = resize(&known(), width, height, FilterType::Triangle);
        JpegEncoder::new_with_quality(&mut jpeg, 40).encode_image(&copy).unwrap();
        assert_eq!(list_of_known().matched_by(&decoded(&jpeg), |_| true), Some(0));
    }
}

#[test]
fn every_flip_and_quarter_turn_matches() {
    for mut copy in [known(), flip_horizontal(&known())] {
        for _ in 0..4 {
            copy = rotate90(&copy);
            assert_eq!(list_of_known().matched_by(&picture(copy.clone()), |_| true), Some(0));
        }
    }
}

#[test]
fn other_pictures_do_not_match() {
    let others = HashLists::new(vec![(2..50).map(|seed| hash_of(scene(seed, 256, 200))).collect()]);
    assert_eq!(others.matched_by(&picture(known()), |_| true), None);
}

#[test]
fn a_hash_matches_up_to_31_bits_away() {
    let text = hash_of(known()).to_string();
    let with_bits_changed = |count: usize| {
        let digits = text.chars().enumerate().map(|(place, digit)| {
            let change = u32::from(place % 2 == 0 && place / 2 < count);
            format!("{:x}", digit.to_digit(16).unwrap() ^ change)
        });
        vec![digits.collect::<String>().parse().unwrap()]
    };
    let lists = HashLists::new(vec![with_bits_changed(32), with_bits_changed(31)]);
    assert_eq!(lists.matched_by(&picture(known()), |_| true), Some(1));
}

#[test]
fn the_first_list_that_applies_is_named() {
    let (lists, picture) = (HashLists::new(vec![vec![hash_of(known())]; 3]), picture(known()));
    assert_eq!(lists.matched_by(&picture, |list| list > 0), Some(1));
    assert_eq!(lists.matched_by(&picture, |_| false), None);
}
