//! Copies of a volume's stored numbers.

use std::{array::from_fn, ops::ControlFlow, path::Path};

use super::{ArraySpec, Traversal, Writer, extension, traversal};
use crate::{Block, Error, Reader, Result, Volume};

impl Writer {
    /// The view of `source` in which the format of `path` can best keep its missing voxels.
    ///
    /// A mask becomes [a nodata](Volume::with_mask_as_nodata), unless it is a channel. `.npy` and PNG know no nodata, so
    /// there only floats change, to NaN.
    pub fn storable<'a>(path: &Path, source: &'a Volume) -> &'a Volume {
        let info = source.info();
        let is_kept = match extension(path).as_str() {
            "npy" | "png" => !info.data_type.is_float() || info.nodata.is_some(),
            _ => info.alpha.is_some(),
        };
        if is_kept { source } else { source.with_mask_as_nodata() }
    }

    /// Copies `block` of `source` to `path` in bounded memory, with all of its meaning that the format can hold.
    ///
    /// `progress` is told the fraction that is done, and may break off.
    ///
    /// # Errors
    ///
    /// If the source cannot be read, the output cannot be written or would change the source, or `progress` breaks off.
    pub fn copy_box(
        path: impl AsRef<Path>,
        source: &Volume,
        block: Block,
        progress: impl FnMut(f64) -> ControlFlow<()>,
    ) -> Result<()> {
        Self::copy_time_points(path.as_ref(), source, block, 1, progress)
    }

    /// Copies the whole of `source` to `path` in bounded memory, at all its [open time points](Volume::open_time_points).
    ///
    /// `progress` is told the fraction that is done, and may break off.
    ///
    /// # Errors
    ///
    /// If the source cannot be read, the output cannot be written or would change the source, or `progress` breaks off.
    pub fn copy_all(
        path: impl AsRef<Path>,
        source: &Volume,
        progress: impl FnMut(f64) -> ControlFlow<()>,
    ) -> Result<()> {
        Self::copy_time_points(
            path.as_ref(),
            source,
            source.info().bounds(),
            source.open_time_points(),
            progress,
        )
    }

    fn copy_time_points(
        path: &Path,
        source: &Volume,
        block: Block,
        time_points: usize,
        mut progress: impl FnMut(f64) -> ControlFlow<()>,
    ) -> Result<()> {
        // A TIFF can keep a mask as it is, where a nodata would take a wider type.
        let would_widen = Self::storable(path, source).info().data_type != source.info().data_type;
        let is_one_image = source.info().axes.spatial_rank() == 2 && time_points == 1;
        let mask = source
            .mask()
            .filter(|_| would_widen && is_one_image && extension(path).starts_with("tif"));

        let spec = ArraySpec::of(
            if mask.is_some() { source } else { Self::storable(path, source) }.info(),
        );
        let spec = ArraySpec { shape: block.shape, time_points, has_mask: mask.is_some(), ..spec };
        let mut writer = Self::start_from(path, source, spec)?.placed(Some(block.frame()));
        let reader = traversal::reader()?;
        for (time, source) in source.each_time_point().take(time_points).enumerate() {
            let source = source?;
            let source = if mask.is_some() { &source } else { Self::storable(path, &source) };
            writer.fill(&reader, source, block.origin, time, |done| {
                progress((time as f64 + done) / time_points as f64)
            })?;
        }
        if let Some(mask) = mask {
            writer.fill_mask(&reader, &mask, block, |_| progress(1.0))?;
        }
        writer.finish()
    }

    /// Fills the whole array with the box of `source` that starts at the CZYX `origin`, in bounded
    /// memory, and [finishes](Self::finish).
    ///
    /// `progress` is told the fraction that is done, and may break off.
    ///
    /// # Errors
    ///
    /// If the source has another type or cannot be read, the output cannot be written, or `progress` breaks off.
    pub fn copy(
        self,
        source: &Volume,
        origin: [i64; 4],
        progress: impl FnMut(f64) -> ControlFlow<()>,
    ) -> Result<()> {
        let frame = Block::new(origin, self.spec.shape).frame();
        let mut writer = self.placed(Some(frame));
        writer.fill(&traversal::reader()?, source, origin, 0, progress)?;
        writer.finish()
    }

    fn fill(
        &mut self,
        reader: &Reader,
        source: &Volume,
        origin: [i64; 4],
        time: usize,
        progress: impl FnMut(f64) -> ControlFlow<()>,
    ) -> Result<()> {
        let (info, ArraySpec { data_type, shape, .. }) = (source.info(), &self.spec);
        if info.data_type != *data_type {
            let message = format!("cannot copy {} as {data_type}", info.data_type);
            return Err(self.output.error(Error::invalid_input(message)));
        }
        let (write_unit, skips_fill) =
            (self.sink.write_unit(), self.sink.is_background(&info.fill));
        let store = |piece: Block, voxels: &[u8]| {
            let mut at = moved(piece, origin);
            at.origin[0] += (time * shape[0]) as i64;
            self.sink.write(at, voxels).map_err(|cause| self.output.error(cause))
        };
        Traversal { volume: source, write_unit, skips_fill, output: &self.output, reader }.run(
            &[Block::new(origin, *shape)],
            store,
            progress,
        )
    }

    fn fill_mask(
        &mut self,
        reader: &Reader,
        mask: &Volume,
        mut block: Block,
        progress: impl FnMut(f64) -> ControlFlow<()>,
    ) -> Result<()> {
        (block.origin[0], block.shape[0]) = (0, 1);
        let store = |piece: Block, voxels: &[u8]| {
            let byte = |voxel: &[u8]| if voxel.iter().all(|&byte| byte == 0) { 0 } else { u8::MAX };
            let bytes = Vec::from_iter(voxels.chunks(mask.info().data_type.size()).map(byte));
            self.sink
                .write_mask(moved(piece, block.origin), &bytes)
                .map_err(|cause| self.output.error(cause))
        };
        Traversal {
            volume: mask,
            write_unit: [1; 4],
            skips_fill: true,
            output: &self.output,
            reader,
        }
        .run(&[block], store, progress)
    }
}

/// `piece` as counted from `origin`.
fn moved(piece: Block, origin: [i64; 4]) -> Block {
    Block::new(from_fn(|axis| piece.origin[axis] - origin[axis]), piece.shape)
}
