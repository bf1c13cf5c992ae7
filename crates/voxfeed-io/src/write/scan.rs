//! Reads parts of a volume once through, in bounded memory, in pieces that suit an output.
//!
//! A *region* covers a whole chunk of the input and whole cells of the output, so that little is
//! decoded twice. Most regions are one piece. One that is too large for memory, such as 64 big
//! compressed slices, goes chunk by chunk into a scratch file, and comes out cell by cell.

use std::{
    array::from_fn,
    io,
    ops::ControlFlow,
    panic,
    sync::mpsc::{SyncSender, sync_channel},
    thread,
};

use futures::{StreamExt, stream};

use super::{Draft, Sink, layout::is_all, raw::RawFile};
use crate::{Block, Error, Reader, Result, Volume};

/// Pieces grow to this size.
const PIECE_BYTES: usize = 64 << 20;
/// Or to this many of the input's chunks, each of which costs some memory however small it is.
const PIECE_CHUNKS: usize = 1 << 16;
/// A larger region goes through the scratch file.
const MAX_REGION_BYTES: usize = 256 << 20;
/// Keeps the chunks that straddle two pieces.
const CACHE_BYTES: usize = 128 << 20;
/// An uncompressed local chunk above this size is read where it is needed, not whole.
const LARGE_CHUNK_BYTES: usize = 16 << 20;
const PROBES_AT_ONCE: usize = 64;

pub(super) struct Scan<'a> {
    pub volume: &'a Volume,
    /// Pieces are whole cells of this grid, which starts at each area's origin.
    pub grain: [usize; 4],
    /// Whether to leave out pieces that hold only the fill value.
    pub skips_fill: bool,
    pub draft: &'a Draft,
}

/// What the reading thread reports.
enum Step {
    Piece(Block, Vec<u8>),
    /// This many voxels need no writing.
    Skipped(usize),
}

impl Scan<'_> {
    /// Calls `each` and `progress` on this thread, while another reads the next piece.
    pub fn run<E: From<Error>>(
        &self,
        areas: &[Block],
        mut each: impl FnMut(Block, &[u8]) -> Result<(), E>,
        mut progress: impl FnMut(f64) -> ControlFlow<()>,
    ) -> Result<(), E> {
        let total: usize = areas.iter().map(Block::voxels).sum();
        let reader = Reader::builder().cache_bytes(CACHE_BYTES).build()?;
        thread::scope(|scope| {
            let (steps, receiver) = sync_channel(0);
            let reading = scope.spawn(move || Reading { scan: self, reader, steps }.run(areas));
            let mut done = 0;
            for step in receiver {
                done += match step {
                    Step::Piece(piece, voxels) => each(piece, &voxels).map(|()| piece.voxels())?,
                    Step::Skipped(voxels) => voxels,
                };
                if progress(done as f64 / total as f64).is_break() {
                    return Err(self.interrupted().into());
                }
            }
            Ok(reading.join().unwrap_or_else(|panic| panic::resume_unwind(panic))?)
        })
    }

    fn interrupted(&self) -> Error {
        self.draft.error(io::ErrorKind::Interrupted.into())
    }

    /// The least that can be read without waste.
    fn input_unit(&self) -> [usize; 4] {
        let info = self.volume.info();
        let is_ranged = self.volume.source.resident().is_some()
            || (info.codecs.iter().all(|codec| codec == "bytes") && !info.location.contains("://"));
        if is_ranged && info.chunk_bytes() > LARGE_CHUNK_BYTES { [1; 4] } else { info.chunk_shape }
    }

    fn bytes(&self, shape: [usize; 4]) -> usize {
        Block::new([0; 4], shape).voxels().saturating_mul(self.volume.info().data_type.size())
    }

    /// The largest piece of `area` that is a multiple of `unit`. Rows grow first, as files like them long.
    fn grown(&self, unit: [usize; 4], area: Block) -> [usize; 4] {
        let chunk = self.volume.info().chunk_shape;
        let fits = |shape: [usize; 4]| {
            let chunks = from_fn(|axis| shape[axis].div_ceil(chunk[axis].max(1)));
            self.bytes(shape) <= PIECE_BYTES && Block::new([0; 4], chunks).voxels() <= PIECE_CHUNKS
        };
        let mut shape = clipped(unit, area);
        for axis in (0..4).rev() {
            while shape[axis] < area.shape[axis] {
                let mut longer = shape;
                longer[axis] = (2 * shape[axis]).min(area.shape[axis]);
                if !fits(longer) {
                    break;
                }
                shape = longer;
            }
        }
        shape
    }
}

fn clipped(shape: [usize; 4], area: Block) -> [usize; 4] {
    from_fn(|axis| shape[axis].min(area.shape[axis]).max(1))
}

struct Reading<'a> {
    scan: &'a Scan<'a>,
    reader: Reader,
    steps: SyncSender<Step>,
}

impl Reading<'_> {
    fn run(&self, areas: &[Block]) -> Result<()> {
        let scan = self.scan;
        let unit = scan.input_unit();
        let covers_both = from_fn(|axis| unit[axis].next_multiple_of(scan.grain[axis]));
        // Asking whether chunks exist only pays in empty stretches, so dense data is never asked.
        let mut was_blank = false;
        for &area in areas.iter().filter(|area| area.voxels() > 0) {
            for region in area.split(scan.grown(covers_both, area)) {
                if was_blank && self.is_absent(region) {
                    self.send(Step::Skipped(region.voxels()))?;
                } else if scan.bytes(region.shape) > MAX_REGION_BYTES.max(scan.bytes(unit)) {
                    was_blank = self.stage(region)?;
                } else {
                    was_blank = self.deliver(region, self.reader.read(scan.volume, region)?)?;
                }
            }
        }
        Ok(())
    }

    /// Delivers `region` by way of the scratch file, and says whether all of it was skipped.
    fn stage(&self, region: Block) -> Result<bool> {
        let scan = self.scan;
        let failed = |cause| scan.draft.error(cause);
        let voxel_size = scan.volume.info().data_type.size();
        let mut file =
            RawFile::create(&scan.draft.scratch(), 0, region, voxel_size).map_err(failed)?;
        for part in region.split(scan.grown(scan.input_unit(), region)) {
            file.write(part, &self.reader.read(scan.volume, part)?).map_err(failed)?;
            // A chance to break off.
            self.send(Step::Skipped(0))?;
        }
        let mut is_blank = true;
        for piece in region.split(scan.grown(scan.grain, region)) {
            is_blank &= self.deliver(piece, file.read(piece).map_err(failed)?)?;
        }
        Ok(is_blank)
    }

    /// Says whether the piece was skipped.
    fn deliver(&self, piece: Block, voxels: Vec<u8>) -> Result<bool> {
        let is_blank = self.scan.skips_fill && is_all(&voxels, &self.scan.volume.info().fill);
        let step =
            if is_blank { Step::Skipped(piece.voxels()) } else { Step::Piece(piece, voxels) };
        self.send(step).map(|()| is_blank)
    }

    fn send(&self, step: Step) -> Result<()> {
        self.steps.send(step).map_err(|_| self.scan.interrupted())
    }

    /// Whether no chunk of `region` exists. A failure counts as no, and reading then reports it.
    fn is_absent(&self, region: Block) -> bool {
        let (info, source) = (self.scan.volume.info(), &self.scan.volume.source);
        let Some(inside) = region.intersect(&info.bounds()) else { return true };
        let all_absent = stream::iter(inside.cells(info.chunk_shape))
            .map(|index| source.fetch(index))
            .buffer_unordered(PROBES_AT_ONCE)
            .all(async |fetched| matches!(fetched, Ok(None)));
        source.resident().is_none() && self.reader.runtime().block_on(all_absent)
    }
}
