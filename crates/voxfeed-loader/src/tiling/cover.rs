//! How a model's tiles cover its grid, and which pieces of the output each of them touches.
//!
//! Tiles and pieces are both numbered along the axes of the model's grid. The output may have another
//! spacing, and its axes may be swapped or reversed.

use std::{array::from_fn, iter, ops::Range};

use itertools::{Itertools, iproduct};
use voxfeed_io::{Block, Placement};
use voxfeed_kernels::blend::{Overlap, ResultAxis};

/// A position this close to a voxel of the grid is that voxel, so rounding blends no neighbour in.
const ROUNDING: f64 = 1e-6;

/// The numbers of a tile or of a piece along each axis of the grid.
pub(super) type Numbers = [usize; 3];

/// The tiles along one axis of the grid.
#[derive(Clone, Debug)]
pub(super) struct TileAxis {
    /// Where each tile starts, in rising order. Together they cover `0..len`.
    pub starts: Vec<i64>,
    pub side: usize,
    pub len: usize,
}

pub(super) struct Cover {
    axes: [CoverAxis; 3],
    /// The output's channels.
    channels: usize,
}

struct CoverAxis {
    tiles: TileAxis,
    /// The axis of the output that runs along this one, and its length.
    along: usize,
    output_len: usize,
    /// The output's index `i` lies at `offset + i · step` on the grid.
    offset: f64,
    step: f64,
    /// The pieces, in the order of the grid.
    spans: Vec<Span>,
}

/// A piece along one axis.
struct Span {
    output: Range<usize>,
    /// The voxels of the grid that it is interpolated from.
    grid: Range<usize>,
    /// The tiles that touch those.
    tiles: Range<usize>,
}

impl Cover {
    /// `to_grid` places an output of the CZYX `shape` on the grid, and `piece` is the shape of its pieces.
    pub fn new(
        tiles: [TileAxis; 3],
        to_grid: Placement,
        shape: [usize; 4],
        piece: [usize; 4],
    ) -> Self {
        let (ways, mut number) = (to_grid.axes(), 0);
        let axes = tiles.map(|tiles| {
            let along = (0..3)
                .max_by(|&a, &b| ways[a][number].abs().total_cmp(&ways[b][number].abs()))
                .unwrap_or(number);
            let (offset, step, output_len) =
                (to_grid.offset[number], ways[along][number], shape[1 + along]);
            let mut axis = CoverAxis { tiles, along, output_len, offset, step, spans: Vec::new() };
            let starts = (0..output_len).step_by(piece[1 + along]);
            axis.spans = starts
                .map(|start| axis.span(start..output_len.min(start + piece[1 + along])))
                .collect();
            if step < 0.0 {
                axis.spans.reverse();
            }
            number += 1;
            axis
        });
        Self { axes, channels: shape[0] }
    }

    pub fn tile_shape(&self) -> [usize; 3] {
        self.axes.each_ref().map(|axis| axis.tiles.side)
    }

    pub fn start_of(&self, tile: Numbers) -> [i64; 3] {
        from_fn(|axis| self.axes[axis].tiles.starts[tile[axis]])
    }

    /// The number of tiles along each axis.
    pub fn tile_counts(&self) -> Numbers {
        self.axes.each_ref().map(|axis| axis.tiles.starts.len())
    }

    /// The number of pieces along each axis.
    pub fn piece_counts(&self) -> Numbers {
        self.axes.each_ref().map(|axis| axis.spans.len())
    }

    fn spans(&self, piece: Numbers) -> [&Span; 3] {
        from_fn(|axis| &self.axes[axis].spans[piece[axis]])
    }

    /// The pieces that `tile` touches.
    pub fn pieces_of(&self, tile: Numbers) -> impl Iterator<Item = Numbers> + use<> {
        let [z, y, x] = from_fn(|axis| {
            let (spans, tile) = (&self.axes[axis].spans, tile[axis]);
            spans.partition_point(|it| it.tiles.end <= tile)
                ..spans.partition_point(|it| it.tiles.start <= tile)
        });
        iproduct!(z, y, x).map_into()
    }

    /// The tiles that touch `piece`, along each axis.
    pub fn tiles_of(&self, piece: Numbers) -> [Range<usize>; 3] {
        self.spans(piece).map(|span| span.tiles.clone())
    }

    /// The tiles in `ranges`, by the first piece that they touch and then in C order. So pieces become
    /// whole one after another, and not a layer at once.
    pub fn by_pieces(&self, ranges: [Range<usize>; 3]) -> impl Iterator<Item = Numbers> + use<> {
        let [z, y, x] = from_fn(|axis| {
            let Range { start, end } = ranges[axis];
            let ends = self.axes[axis].spans.iter().map(|span| span.tiles.end.clamp(start, end));
            iter::once(start).chain(ends).dedup().tuple_windows().map(|(a, b)| a..b).collect_vec()
        });
        iproduct!(z, y, x).flat_map(|(z, y, x)| iproduct!(z, y, x)).map_into()
    }

    /// Whether no tile after `tile` touches `piece`, in C order or [by pieces](Self::by_pieces).
    pub fn is_last_of(&self, tile: Numbers, piece: Numbers) -> bool {
        self.tiles_of(piece).map(|tiles| tiles.end - 1) == tile
    }

    /// The voxels of the output in `piece`, with all channels.
    pub fn block_of(&self, piece: Numbers) -> Block {
        self.block(self.spans(piece).map(|span| span.output.clone()))
    }

    /// The voxels of the output that `tile` has a share in. There may be none.
    pub fn block_under(&self, tile: Numbers) -> Block {
        self.block(from_fn(|axis| self.axes[axis].under(tile[axis])))
    }

    fn block(&self, ranges: [Range<usize>; 3]) -> Block {
        let mut block = Block::new([0; 4], [self.channels; 4]);
        for (axis, range) in self.axes.iter().zip(ranges) {
            (block.origin[1 + axis.along], block.shape[1 + axis.along]) =
                (range.start as i64, range.len());
        }
        block
    }

    /// The lengths of the box of the grid that `piece` is made from.
    pub fn grid_shape_of(&self, piece: Numbers) -> [usize; 3] {
        self.spans(piece).map(|span| span.grid.len())
    }

    /// The most that any piece's box of the grid has along each axis.
    pub fn largest_grid_shape(&self) -> [usize; 3] {
        self.axes
            .each_ref()
            .map(|axis| axis.spans.iter().map(|span| span.grid.len()).max().unwrap_or(1))
    }

    /// What `tile` and the grid's box of a `piece` that it touches have in common.
    pub fn overlap(&self, tile: Numbers, piece: Numbers) -> Overlap {
        let (start, side, grid) =
            (self.start_of(tile), self.tile_shape(), self.spans(piece).map(|span| &span.grid));
        let first: [i64; 3] = from_fn(|axis| start[axis].max(grid[axis].start as i64));
        let end = |axis: usize| (start[axis] + side[axis] as i64).min(grid[axis].end as i64);
        Overlap {
            in_tile: from_fn(|axis| (first[axis] - start[axis]) as usize),
            in_sums: from_fn(|axis| first[axis] as usize - grid[axis].start),
            lengths: from_fn(|axis| (end(axis) - first[axis]) as usize),
        }
    }

    /// Where the voxels of `piece` lie in its box of the grid, for each axis of the output.
    pub fn result_axes(&self, piece: Numbers) -> [ResultAxis; 3] {
        from_fn(|of_output| {
            let along =
                self.axes.iter().position(|axis| axis.along == of_output).unwrap_or(of_output);
            let (axis, span) = (&self.axes[along], self.spans(piece)[along]);
            let blend = |index: usize| {
                let position = axis.position(index);
                let [near, far] =
                    [position.floor(), position.ceil()].map(|it| it as usize - span.grid.start);
                (near, far, position.fract())
            };
            ResultAxis { along, blends: span.output.clone().map(blend).collect() }
        })
    }
}

impl CoverAxis {
    /// Where the output's `index` lies on the grid. Beyond the outermost centres, their voxels go on.
    fn position(&self, index: usize) -> f64 {
        let position =
            (self.offset + index as f64 * self.step).clamp(0.0, (self.tiles.len - 1) as f64);
        if (position - position.round()).abs() < ROUNDING { position.round() } else { position }
    }

    fn span(&self, output: Range<usize>) -> Span {
        let [one, other] = [output.start, output.end - 1].map(|index| self.position(index));
        let grid = one.min(other).floor() as usize..one.max(other).ceil() as usize + 1;
        let TileAxis { starts, side, .. } = &self.tiles;
        let first = starts.partition_point(|&start| start + *side as i64 <= grid.start as i64);
        Span {
            tiles: first..starts.partition_point(|&start| start < grid.end as i64),
            output,
            grid,
        }
    }

    /// The indices of the output that lie less than a voxel of the grid from `tile`.
    fn under(&self, tile: usize) -> Range<usize> {
        let (start, len) = (self.tiles.starts[tile], self.tiles.len as i64);
        let end = start + self.tiles.side as i64;
        let before =
            if start > 0 { (start - 1) as f64 + ROUNDING / 2.0 } else { f64::NEG_INFINITY };
        let after = if end < len { end as f64 - ROUNDING / 2.0 } else { f64::INFINITY };
        let [one, other] = [before, after].map(|position| (position - self.offset) / self.step);
        let [first, end] =
            [one.min(other), one.max(other)].map(|it| (it.ceil() as usize).min(self.output_len));
        first..end
    }
}
