//! Reads the first frame of an untrusted file, checking each size that it claims before allocating for it.

use backstop_job::{Error, Result};
use image::{
    DynamicImage, ImageDecoder, ImageFormat, Limits, RgbImage,
    codecs::{gif::GifDecoder, jpeg::JpegDecoder, png::PngDecoder, webp::WebPDecoder},
    metadata::Orientation,
};
use std::{fmt::Display, io::Cursor};
use zune_jpeg::zune_core::{bytestream::ZCursor, colorspace::ColorSpace, options::DecoderOptions};

/// What a PNG may take for one row and its metadata, which is compressed and could be a bomb too.
const PNG_WORKING_BYTES: u64 = 64 << 20;

pub(super) struct Frame {
    pub image: DynamicImage,
    pub orientation: Orientation,
    pub has_more: bool,
}

pub(super) fn first_frame(bytes: &[u8], max_pixels: u64) -> Result<Frame> {
    let file = File { bytes, max_pixels };
    let unsupported =
        |what| Error::Invalid(format!("picture is {what}; only JPEG, PNG, WebP and GIF are supported"));
    match image::guess_format(bytes) {
        Ok(ImageFormat::Jpeg) => file.jpeg(),
        Ok(ImageFormat::Png) => file.png(),
        Ok(ImageFormat::WebP) => file.webp(),
        Ok(ImageFormat::Gif) => file.gif(),
        Ok(other) => Err(unsupported(format!("{other:?}").to_uppercase())),
        Err(_) => Err(unsupported("in an unknown format".into())),
    }
}

pub(super) fn damaged(cause: impl Display) -> Error {
    Error::Invalid(format!("picture is damaged: {}", cause.to_string().trim_end()))
}

struct File<'a> {
    bytes: &'a [u8],
    max_pixels: u64,
}

impl File<'_> {
    /// `image` would fill a damaged part with grey, and so hide what another decoder may show there.
    fn jpeg(&self) -> Result<Frame> {
        let mut header = JpegDecoder::new(Cursor::new(self.bytes)).map_err(damaged)?;
        let (width, height) = header.dimensions();
        self.check_size((width, height))?;
        let options = DecoderOptions::default()
            .set_strict_mode(true)
            .set_max_width(width as usize)
            .set_max_height(height as usize)
            .jpeg_set_out_colorspace(ColorSpace::RGB);
        let mut decoder = zune_jpeg::JpegDecoder::new_with_options(ZCursor::new(self.bytes), options);
        let pixels = RgbImage::from_raw(width, height, decoder.decode().map_err(damaged)?);
        Ok(Frame {
            image: pixels.ok_or_else(|| damaged("it has too few pixels"))?.into(),
            orientation: header.orientation().map_err(damaged)?,
            has_more: false,
        })
    }

    fn png(&self) -> Result<Frame> {
        let mut header = png::Decoder::new(Cursor::new(self.bytes));
        self.check_size(header.read_header_info().map_err(damaged)?.size())?;
        let mut limits = Limits::default();
        limits.max_alloc = Some(PNG_WORKING_BYTES);
        let decoder = PngDecoder::with_limits(Cursor::new(self.bytes), limits).map_err(damaged)?;
        let has_more = decoder.is_apng().map_err(damaged)?;
        self.read(decoder, has_more)
    }

    fn webp(&self) -> Result<Frame> {
        lossy_webp_sizes(self.bytes).try_for_each(|size| self.check_size(size))?;
        let mut header = image_webp::WebPDecoder::new(Cursor::new(self.bytes)).map_err(damaged)?;
        // `image` would allocate whatever length the EXIF chunk claims.
        header.set_memory_limit(self.bytes.len());
        header.exif_metadata().map_err(damaged)?;
        self.read(WebPDecoder::new(Cursor::new(self.bytes)).map_err(damaged)?, header.num_frames() > 1)
    }

    fn gif(&self) -> Result<Frame> {
        let mut options = gif::DecodeOptions::new();
        options.skip_frame_decoding(true);
        // A frame that overflows the canvas would escape the limit, and be seen only in part.
        options.check_frame_consistency(true);
        let mut frames = options.read_info(self.bytes).map_err(damaged)?;
        frames.next_frame_info().map_err(damaged)?;
        let has_more = frames.next_frame_info().map_err(damaged)?.is_some();
        self.read(GifDecoder::new(Cursor::new(self.bytes)).map_err(damaged)?, has_more)
    }

    fn read(&self, mut decoder: impl ImageDecoder, has_more: bool) -> Result<Frame> {
        self.check_size(decoder.dimensions())?;
        let orientation = decoder.orientation().map_err(damaged)?;
        Ok(Frame { image: DynamicImage::from_decoder(decoder).map_err(damaged)?, orientation, has_more })
    }

    fn check_size(&self, (width, height): (u32, u32)) -> Result<()> {
        match u64::from(width) * u64::from(height) {
            0 => Err(damaged(format!("it is {width}x{height}"))),
            pixels if pixels > self.max_pixels => Err(Error::Invalid(format!(
                "picture is {width}x{height}, or {pixels} pixels; the limit is {} (raise max_pixels)",
                self.max_pixels
            ))),
            _ => Ok(()),
        }
    }
}

/// A lossy frame states its own size, which the decoder compares with the canvas only after decoding it.
fn lossy_webp_sizes(bytes: &[u8]) -> impl Iterator<Item = (u32, u32)> {
    const START_CODE: [u8; 3] = [0x9d, 0x01, 0x2a];
    let side = |bytes: &[u8]| u32::from(u16::from_le_bytes([bytes[0], bytes[1]]) & 0x3fff);
    let chunks = bytes.windows(18).filter(|chunk| chunk.starts_with(b"VP8 ") && chunk[11..14] == START_CODE);
    chunks.map(move |chunk| (side(&chunk[14..]), side(&chunk[16..])))
}
