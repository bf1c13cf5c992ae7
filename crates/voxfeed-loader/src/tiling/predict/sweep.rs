//! The order of a prediction's work, which a thread lays out ahead of the model.
//!
//! The output is swept in columns of pieces along the grid's first axis, so only a few layers of one
//! column are open at a time. Each voxel gets its tiles in one order, whatever the columns, the batches
//! and the ranks are. So its sum always has the same bits.

use std::{
    array::from_fn,
    collections::{HashSet, VecDeque},
    mem,
    ops::Range,
    sync::Arc,
};

use crossbeam_channel::Sender;
use itertools::{Itertools, iproduct};
use voxfeed_ops::Image;

use super::{
    batches::{Batches, Coming, prepare_crops},
    survey::Survey,
};
use crate::{
    Error, Result,
    tiling::{
        cover::{Cover, Numbers},
        destination::Destination,
        monitor::Status,
    },
};

/// So many tiles are surveyed together, while the model has earlier batches.
const SURVEYED_AT_ONCE: usize = 64;

/// A tile, and the pieces that it is added to.
pub(super) type Placed = (Numbers, Vec<Numbers>);

/// What the model's thread does next.
pub(super) enum Work<B> {
    /// Runs the model on a batch that is reversed along these ZYX axes.
    Infer(Coming<B>, [bool; 3]),
    /// Adds the mean of the outputs since the last such work, for these tiles. So much is then done.
    Add(Vec<Placed>, f64),
    /// Closes a piece, with any guides and whether each is a mask. So much is then done.
    Close(Numbers, Option<(Coming<Vec<Image>>, Vec<bool>)>, f64),
}

pub(super) struct Sweep<B> {
    pub batches: Arc<Batches<B>>,
    pub survey: Survey,
    pub cover: Arc<Cover>,
    /// The cover under the default budget. Tiles follow its pieces, so that no budget changes their order.
    pub order: Cover,
    pub destination: Arc<Destination>,
    /// How far the model's input reaches past its output.
    pub margin: [i64; 3],
    /// The pieces along each axis of a column.
    pub column: Numbers,
}

/// What is under way in a [`Sweep`].
struct Pending<'a, B> {
    sweep: &'a Sweep<B>,
    work: Sender<Work<B>>,
    foreseen: VecDeque<Box<dyn FnOnce() -> Work<B> + 'a>>,
    /// The tiles of the next batch, and the pieces that end with them.
    tiles: Vec<Placed>,
    ending: Vec<Numbers>,
    /// The open pieces that have a tile.
    touched: HashSet<Numbers>,
    /// The pieces' worth of tiles that have been seen, and the number of pieces.
    done: f64,
    all: f64,
}

/// The pieces along each axis of a column whose open sums, of `voxel_bytes` each, fit in `budget`.
pub(super) fn column_within(
    [cover, order]: [&Cover; 2],
    rank: usize,
    voxel_bytes: usize,
    budget: usize,
) -> Numbers {
    let (counts, piece, tile, along) =
        (cover.piece_counts(), cover.largest_grid_shape(), cover.tile_shape(), 3 - rank);
    let depths = [tile[along], order.largest_grid_shape()[along]];
    let layers =
        depths.iter().map(|it| it.div_ceil(piece[along])).sum::<usize>().min(counts[along]);
    let room = (budget / (layers * piece.iter().product::<usize>() * voxel_bytes)).max(1);
    let rows = if rank == 2 { 1 } else { room.isqrt().max(room / counts[2]).min(counts[1]) };
    let mut column = [counts[0], rows, room / rows];
    column[along] = counts[along];
    // A column is at least a tile wide, and all are about equally wide.
    from_fn(|axis| {
        counts[axis]
            .div_ceil(counts[axis].div_ceil(column[axis].max(tile[axis].div_ceil(piece[axis]))))
    })
}

impl<B: Send + 'static> Sweep<B> {
    /// Sends all `work` in order. It ends early if the receiver has gone.
    pub fn run(&self, work: Sender<Work<B>>, status: &Status) -> Result<()> {
        let (foreseen, tiles, ending, touched) = Default::default();
        let all = self.destination.pending() as f64;
        let mut pending =
            Pending { sweep: self, work, foreseen, tiles, ending, touched, done: 0.0, all };
        let counts = self.cover.piece_counts();
        let [z, y, x] = from_fn(|axis| {
            (0..counts[axis])
                .step_by(self.column[axis])
                .map(move |first| first..counts[axis].min(first + self.column[axis]))
        });
        for column in iproduct!(z, y, x) {
            for tiles in &self.tiles_of(column.into()).chunks(SURVEYED_AT_ONCE) {
                status.check()?;
                let tiles = tiles.collect_vec();
                let blocks =
                    tiles.iter().map(|&(tile, _)| self.cover.block_under(tile)).collect_vec();
                let are_kept = self.survey.keeps(&blocks, &self.batches.engine)?;
                tiles
                    .into_iter()
                    .zip(are_kept)
                    .try_for_each(|(tile, is_kept)| pending.add(tile, is_kept))?;
            }
        }
        pending.flush()?;
        pending.release(0)
    }

    /// The tiles that touch a pending piece of `column`.
    fn tiles_of(&self, column: [Range<usize>; 3]) -> impl Iterator<Item = Placed> {
        let corners =
            [column.each_ref().map(|it| it.start), column.each_ref().map(|it| it.end - 1)];
        let [first, last] = corners.map(|piece| self.cover.tiles_of(piece));
        let ranges = from_fn(|axis| first[axis].start..last[axis].end);
        self.order.by_pieces(ranges).filter_map(move |tile| {
            let is_wanted = |piece: &Numbers| {
                (0..3).all(|axis| column[axis].contains(&piece[axis]))
                    && self.destination.is_pending(self.cover.block_of(*piece))
            };
            Some((tile, self.cover.pieces_of(tile).filter(is_wanted).collect_vec()))
                .filter(|it| !it.1.is_empty())
        })
    }
}

impl<'a, B: Send + 'static> Pending<'a, B> {
    fn add(&mut self, (tile, pieces): Placed, is_kept: bool) -> Result<()> {
        let cover = &self.sweep.cover;
        let share = |&piece: &Numbers| {
            cover.tiles_of(piece).iter().map(|it| it.len() as f64).product::<f64>().recip()
        };
        self.done += pieces.iter().map(share).sum::<f64>();
        let ending =
            pieces.iter().copied().filter(|&piece| cover.is_last_of(tile, piece)).collect_vec();
        if is_kept {
            self.touched.extend(&pieces);
            self.tiles.push((tile, pieces));
        }
        for piece in ending {
            match self.tiles.iter().any(|(_, pieces)| pieces.contains(&piece)) {
                true => self.ending.push(piece),
                false => self.close(piece)?,
            }
        }
        if self.tiles.len() == self.sweep.batches.size { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        let (Sweep { batches, cover, margin, .. }, tiles) =
            (self.sweep, mem::take(&mut self.tiles));
        if tiles.is_empty() {
            return Ok(());
        }
        let [_, rows, columns] = cover.tile_counts();
        let input = |&(tile @ [z, y, x], _): &Placed| {
            (
                ((z * rows + y) * columns + x) as u64,
                from_fn(|axis| cover.start_of(tile)[axis] - margin[axis]),
            )
        };
        let inputs = tiles.iter().map(input).collect_vec();
        for (number, &(flipped, _)) in batches.mirrors.iter().enumerate() {
            let start = batches.prepare(&inputs, number)?;
            self.push(move || Work::Infer(start(), flipped))?;
        }
        let done = self.done / self.all;
        self.push(move || Work::Add(tiles, done))?;
        mem::take(&mut self.ending).into_iter().try_for_each(|piece| self.close(piece))
    }

    fn close(&mut self, piece: Numbers) -> Result<()> {
        let Sweep { batches, survey, cover, .. } = self.sweep;
        let guides = if self.touched.remove(&piece) {
            survey.guides(cover.block_of(piece))?
        } else {
            Vec::new()
        };
        let (crops, are_masks): (Vec<_>, _) = guides.into_iter().unzip();
        let start =
            (!crops.is_empty()).then(|| prepare_crops(&batches.engine, &crops)).transpose()?;
        let done = self.done / self.all;
        self.push(move || Work::Close(piece, start.map(|start| (start(), are_masks)), done))
    }

    fn push(&mut self, start: impl FnOnce() -> Work<B> + 'a) -> Result<()> {
        self.foreseen.push_back(Box::new(start));
        // A batch is one kind of work for each mirror, and one to add it.
        let batches = &self.sweep.batches;
        self.release(batches.foreseen() * (batches.mirrors.len() + 1))
    }

    /// Starts and sends all work but the latest, of which so much is `kept`.
    fn release(&mut self, kept: usize) -> Result<()> {
        let due = self.foreseen.drain(..self.foreseen.len().saturating_sub(kept));
        due.map(|start| start()).try_for_each(|work| self.work.send(work).or(Err(Error::Stopped)))
    }
}
