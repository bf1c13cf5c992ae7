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

use super::{PendingOutput, Sink, raw::RawFile};
use crate::{Block, Error, Reader, Result, Volume, array::is_all};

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

pub(super) struct Traversal<'a> {
    pub volume: &'a Volume,
    /// Pieces are whole cells of this grid, which starts at each area's origin.
    pub write_unit: [usize; 4],
    /// Whether to leave out pieces that hold only the fill value.
    pub skips_fill: bool,
    pub output: &'a PendingOutput,
    /// From [`reader`].
    pub reader: &'a Reader,
}

/// The reader for all traversals of one output. Time points that share a compressed stream then inflate it once.
pub(super) fn reader() -> Result<Reader> {
    Reader::builder().cache_bytes(CACHE_BYTES).build()
}

/// What the reading thread reports.
enum Report {
    Piece(Block, Vec<u8>),
    /// This many voxels need no writing.
    Skipped(usize),
}

impl Traversal<'_> {
    /// Calls `each` and `progress` on this thread, while another reads the next piece.
    pub fn run<E: From<Error>>(
        &self,
        areas: &[Block],
        mut each: impl FnMut(Block, &[u8]) -> Result<(), E>,
        mut progress: impl FnMut(f64) -> ControlFlow<()>,
    ) -> Result<(), E> {
        let total: usize = areas.iter().map(Block::voxels).sum();
        thread::scope(|scope| {
            let (reports, receiver) = sync_channel(0);
            let reading = scope.spawn(move || Reading { traversal: self, reports }.run(areas));
            let mut done = 0;
            for report in receiver {
                done += match report {
                    Report::Piece(piece, voxels) => {
                        each(piece, &voxels).map(|()| piece.voxels())?
                    }
                    Report::Skipped(voxels) => voxels,
                };
                if progress(done as f64 / total as f64).is_break() {
                    return Err(self.interrupted().into());
                }
            }
            Ok(reading.join().unwrap_or_else(|panic| panic::resume_unwind(panic))?)
        })
    }

    fn interrupted(&self) -> Error {
        self.output.error(io::Error::from(io::ErrorKind::Interrupted))
    }

    /// The least that can be read without waste.
    fn input_unit(&self) -> [usize; 4] {
        let info = self.volume.info();
        let is_ranged =
            info.codecs.iter().all(|codec| codec == "bytes") && !self.volume.is_remote();
        // A compressed stream is inflated once, and then has its rows at hand.
        let is_stream = info.is_contiguous && !info.codecs.is_empty();
        if (is_ranged || is_stream) && info.chunk_bytes() > LARGE_CHUNK_BYTES {
            [1; 4]
        } else {
            info.chunk_shape
        }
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
    traversal: &'a Traversal<'a>,
    reports: SyncSender<Report>,
}

impl Reading<'_> {
    fn run(&self, areas: &[Block]) -> Result<()> {
        let traversal = self.traversal;
        let unit = traversal.input_unit();
        let covers_both = from_fn(|axis| unit[axis].next_multiple_of(traversal.write_unit[axis]));
        // Asking whether chunks exist only pays in empty stretches, so dense data is never asked.
        let mut was_blank = false;
        for &area in areas.iter().filter(|area| area.voxels() > 0) {
            for region in area.split(traversal.grown(covers_both, area)) {
                if was_blank && traversal.reader.is_absent(traversal.volume, region) {
                    self.send(Report::Skipped(region.voxels()))?;
                } else if traversal.bytes(region.shape)
                    > MAX_REGION_BYTES.max(traversal.bytes(unit))
                {
                    was_blank = self.stage(region)?;
                } else {
                    was_blank =
                        self.deliver(region, traversal.reader.read(traversal.volume, region)?)?;
                }
            }
        }
        Ok(())
    }

    /// Delivers `region` by way of the scratch file, and says whether all of it was skipped.
    fn stage(&self, region: Block) -> Result<bool> {
        let traversal = self.traversal;
        let failed = |cause| traversal.output.error(cause);
        let voxel_size = traversal.volume.info().data_type.size();
        let mut file =
            RawFile::create(&traversal.output.scratch(), 0, region, voxel_size).map_err(failed)?;
        for part in region.split(traversal.grown(traversal.input_unit(), region)) {
            file.write(part, &traversal.reader.read(traversal.volume, part)?).map_err(failed)?;
            // A chance to break off.
            self.send(Report::Skipped(0))?;
        }
        let mut is_blank = true;
        for piece in region.split(traversal.grown(traversal.write_unit, region)) {
            is_blank &= self.deliver(piece, file.read(piece).map_err(failed)?)?;
        }
        Ok(is_blank)
    }

    /// Says whether the piece was skipped.
    fn deliver(&self, piece: Block, voxels: Vec<u8>) -> Result<bool> {
        let is_blank =
            self.traversal.skips_fill && is_all(&voxels, &self.traversal.volume.info().fill);
        let report =
            if is_blank { Report::Skipped(piece.voxels()) } else { Report::Piece(piece, voxels) };
        self.send(report).map(|()| is_blank)
    }

    fn send(&self, report: Report) -> Result<()> {
        self.reports.send(report).map_err(|_| self.traversal.interrupted())
    }
}
