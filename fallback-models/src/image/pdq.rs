//! PDQ: blur a picture's brightness down to a 64 by 64 grid, take its 16 by 16 lowest frequencies, and note which
//! of them are above their median.

use super::ImageHash;
use image::RgbImage;
use std::{array::from_fn, f32::consts::PI, ops::Range, sync::LazyLock};

const CELLS: usize = 64;
const FREQUENCIES: usize = 16;
const MIN_SIDE: u32 = 5;
const MIN_QUALITY: u32 = 50;
const LUMA: [f32; 3] = [0.299, 0.587, 0.114];

type Grid = [[f32; CELLS]; CELLS];

/// The cosine transform's waves, without the constant one. Their scale does not matter to a median.
static WAVES: LazyLock<[[f32; CELLS]; FREQUENCIES]> = LazyLock::new(|| {
    from_fn(|wave| from_fn(|cell| (PI * ((wave + 1) * (2 * cell + 1)) as f32 / (2 * CELLS) as f32).cos()))
});

pub(super) fn hash(pixels: &RgbImage) -> Option<ImageHash> {
    detailed_grid(pixels, [false, false]).as_ref().map(hash_of_grid)
}

/// The grid's cells sit a little off centre, so each flip is sampled anew: flipping the grid would cost bits.
pub(super) fn hashes_in_every_orientation(pixels: &RgbImage) -> Vec<ImageHash> {
    let flips = [[false, false], [false, true], [true, false], [true, true]];
    let grids = flips.into_iter().filter_map(|flips| detailed_grid(pixels, flips));
    grids.flat_map(|grid| [hash_of_grid(&grid), hash_of_grid(&transposed(&grid))]).collect()
}

fn detailed_grid(pixels: &RgbImage, flips: [bool; 2]) -> Option<Grid> {
    let is_large_enough = pixels.width().min(pixels.height()) >= MIN_SIDE;
    is_large_enough.then(|| grid(pixels, flips)).filter(|grid| quality(grid) >= MIN_QUALITY)
}

/// Blurs only where a cell samples, so that no second copy of the picture is needed.
fn grid(pixels: &RgbImage, [flip_x, flip_y]: [bool; 2]) -> Grid {
    let (width, height) = (pixels.width() as usize, pixels.height() as usize);
    let columns: [_; CELLS] = from_fn(|cell| blur_weights(cell, width, flip_x));
    from_fn(|cell| {
        let mut blurred = vec![0.0; 3 * width];
        for (y, weight) in blur_weights(cell, height, flip_y) {
            let row = &pixels.as_raw()[3 * width * y..];
            blurred.iter_mut().zip(row).for_each(|(sum, &level)| *sum += weight * f32::from(level));
        }
        let luma = |x: usize| dot(&blurred[3 * x..], &LUMA);
        columns.each_ref().map(|weights| weights.iter().map(|&(x, weight)| weight * luma(x)).sum())
    })
}

/// The pixels along one side that make up a cell, and the share of each: two box blurs, each half a cell wide.
fn blur_weights(cell: usize, side: usize, is_flipped: bool) -> Vec<(usize, f32)> {
    let size = side.div_ceil(2 * CELLS);
    let around =
        |at: usize| -> Range<usize> { at.saturating_sub((size - 1) / 2)..side.min(at + size / 2 + 1) };
    let outer = around((2 * cell + 1) * side / (2 * CELLS));
    let reach = around(outer.start).start..around(outer.end - 1).end;
    let mut weights = vec![0.0; reach.len()];
    for inner in outer.clone().map(around) {
        let share = 1.0 / (outer.len() * inner.len()) as f32;
        weights[inner.start - reach.start..inner.end - reach.start].iter_mut().for_each(|sum| *sum += share);
    }
    reach.map(|at| if is_flipped { side - 1 - at } else { at }).zip(weights).collect()
}

/// Adds up the steps between neighbouring cells, in whole percents so that faint ones count for nothing.
fn quality(grid: &Grid) -> u32 {
    let step = |pair: &[f32]| ((pair[0] - pair[1]).abs() * 100.0 / 255.0) as u32;
    grid.iter().chain(&transposed(grid)).flat_map(|line| line.windows(2).map(step)).sum::<u32>() / 90
}

fn hash_of_grid(grid: &Grid) -> ImageHash {
    let across = WAVES.map(|wave| grid.map(|row| dot(&row, &wave)));
    let spectrum: [f32; 256] = from_fn(|bit| dot(&WAVES[bit / FREQUENCIES], &across[bit % FREQUENCIES]));
    let median = *spectrum.clone().select_nth_unstable_by(127, f32::total_cmp).1;
    ImageHash::from_bits(spectrum.map(|strength| strength > median))
}

fn transposed(grid: &Grid) -> Grid {
    from_fn(|x| from_fn(|y| grid[y][x]))
}

fn dot(left: &[f32], right: &[f32]) -> f32 {
    left.iter().zip(right).map(|(left, right)| left * right).sum()
}
