//! PNG.

use std::sync::Arc;

use super::picture::Picture;
use crate::{
    ArrayInfo, Axes, OpenOptions, Result,
    codec::Png,
    source::Source,
    store::{Location, Span},
};

pub(super) fn open(location: &Location, options: &OpenOptions) -> Result<Arc<dyn Source>> {
    let start = location.read_existing(Span::First(Png::HEADER_BYTES))?;
    let png = Png::of_header(&start.bytes, options.rgb)?;
    let axes = if png.samples() == 1 { Axes::Yx } else { Axes::Cyx };
    let shape = [png.samples(), 1, png.height as usize, png.width as usize];
    let info = ArrayInfo::new(location, "PNG", axes, shape, shape, png.data_type());
    Picture::open(location, start.file_len, info, png)
}
