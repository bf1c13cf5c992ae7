//! Which of a series' pages, samples, rows and columns are time, channels, Z, Y and X.

use std::array::from_fn;

use itertools::Itertools;

use super::grid::TileGrid;
use crate::{Axes, Error, Result};

/// Far more than any microscope writes, and few enough to list.
pub(crate) const MAX_PAGES: usize = 1 << 20;

// What a TIFF stores an axis in, from the slowest to the fastest.
const PAGE: usize = 0;
const PLANE: usize = 1;
const ROW: usize = 2;
const COLUMN: usize = 3;
const SAMPLE: usize = 4;

/// An index along each of those five.
pub(super) type Address = [usize; 5];

/// An axis of the stored array, and the steps that it takes through the file.
#[derive(Clone, Copy, Debug)]
struct Factor {
    len: usize,
    carrier: usize,
    stride: usize,
}

#[derive(Clone, Debug)]
pub(super) struct Arrangement {
    pub axes: Axes,
    /// For T, C, Z, Y and X, the stored axes that make it up, from the slowest on.
    roles: [Box<[Factor]>; 5],
}

/// The axes of one page, in tifffile's letters.
pub(super) fn page_axes(grid: &TileGrid) -> Vec<(char, usize)> {
    let ([height, width], planes) = (grid.shape, grid.samples / grid.samples_per_tile);
    let axes = [('S', planes), ('Y', height), ('X', width), ('S', grid.samples_per_tile)];
    axes.into_iter().filter(|&(letter, len)| letter != 'S' || len > 1).collect()
}

impl Arrangement {
    /// Pages in the order of `outer`, each of which is one image. An axis of length 1 is dropped.
    pub fn of_pages(outer: &[(char, usize)], grid: &TileGrid) -> Result<Self> {
        let outer = outer.iter().copied().filter(|&(_, len)| len != 1);
        Self::new(&outer.chain(page_axes(grid)).collect_vec(), grid)
    }

    /// An array of the lettered `axes`, which fills pages like `grid` in C order.
    ///
    /// Q and I are slices if nothing is called Z. Every letter besides T, Z, Y and X adds to the channels.
    pub fn new(axes: &[(char, usize)], grid: &TileGrid) -> Result<Self> {
        let unfit = || {
            let (letters, shape): (String, Vec<_>) = axes.iter().copied().unzip();
            Error::unsupported(format!(
                "the axes {letters} of {shape:?} are not supported in pages of {grid}"
            ))
        };
        let is_free = |&(letter, _): &(char, usize)| "QI".contains(letter);
        let has_z = axes.iter().any(|&(letter, _)| letter == 'Z');
        let slices = axes.iter().rposition(is_free).filter(|_| !has_z);

        let [height, width] = grid.shape;
        let lengths =
            [MAX_PAGES, grid.samples / grid.samples_per_tile, height, width, grid.samples_per_tile];
        let (mut roles, mut carrier, mut stride) = (<[Vec<Factor>; 5]>::default(), SAMPLE, 1usize);
        for (number, &(letter, len)) in axes.iter().enumerate().rev() {
            while len > 1 && carrier > PAGE && stride == lengths[carrier] {
                (carrier, stride) = (carrier - 1, 1);
            }
            let letter = if Some(number) == slices { 'Z' } else { letter };
            roles["TCZYX".find(letter).unwrap_or(1)].insert(0, Factor { len, carrier, stride });
            stride = stride.saturating_mul(len);
            if len == 0 || stride > lengths[carrier] {
                return Err(match carrier {
                    PAGE => Error::over_limit(format!(
                        "its axes {axes:?} do not make 1 to {MAX_PAGES} pages"
                    )),
                    _ => unfit(),
                });
            }
        }
        let (has_c, has_z) = (!roles[1].is_empty(), !roles[2].is_empty());
        roles.iter_mut().for_each(|factors| factors.retain(|factor| factor.len > 1));
        // A chunk is a box, so only an axis's fastest part may lie within a tile, and must not be cut if it has others.
        let is_boxed = |factors: &Vec<Factor>| match &factors[..] {
            [] => true,
            [slower @ .., last] => {
                let (whole, tile) = (lengths[last.carrier], tile_length(grid, last.carrier));
                slower.iter().all(|factor| factor.carrier <= PLANE)
                    && (last.carrier <= PLANE
                        || last.len == whole && (slower.is_empty() || tile >= whole))
            }
        };
        let is_complete = (PLANE..carrier).all(|slower| lengths[slower] == 1)
            && (carrier == PAGE || stride == lengths[carrier]);
        if !is_complete || !roles.iter().all(is_boxed) {
            return Err(unfit());
        }
        let axes = Axes::of(2 + usize::from(has_c) + usize::from(has_z), has_c)?;
        Ok(Self { axes, roles: roles.map(Vec::into_boxed_slice) })
    }

    /// The lengths of T, C, Z, Y and X.
    pub fn shape(&self) -> [usize; 5] {
        self.roles.each_ref().map(|factors| factors.iter().map(|factor| factor.len).product())
    }

    pub fn pages(&self) -> usize {
        self.roles.iter().flatten().filter(|it| it.carrier == PAGE).map(|it| it.len).product()
    }

    /// Whether Y and X are the pages' rows and columns, which their tags speak of.
    pub fn has_plain_pages(&self) -> bool {
        let is_in = |role: usize, carrier| self.roles[role].iter().all(|it| it.carrier == carrier);
        is_in(3, ROW) && is_in(4, COLUMN)
    }

    /// This arrangement for a level whose pages are `grid`.
    pub fn resized(&self, grid: &TileGrid) -> Self {
        let mut roles = self.roles.clone();
        for factor in roles.iter_mut().flatten().filter(|it| matches!(it.carrier, ROW | COLUMN)) {
            factor.len = grid.shape[factor.carrier - ROW];
        }
        Self { roles, ..*self }
    }

    /// The pages of one time point, counted within the series.
    pub fn pages_at(&self, time: usize) -> Vec<usize> {
        let across_pages = self.roles[1..].iter().flatten().filter(|it| it.carrier == PAGE);
        across_pages.fold(vec![self.address([time, 0, 0, 0, 0])[PAGE]], |pages, factor| {
            let steps = |page: usize| (0..factor.len).map(move |step| page + step * factor.stride);
            pages.into_iter().flat_map(steps).collect()
        })
    }

    /// Where the voxel at a TCZYX `position` is stored.
    pub fn address(&self, position: [usize; 5]) -> Address {
        let mut address = [0; 5];
        for (factors, mut index) in self.roles.iter().zip(position) {
            for factor in factors.iter().rev() {
                address[factor.carrier] += index % factor.len * factor.stride;
                index /= factor.len;
            }
        }
        address
    }

    /// The CZYX shape of what a tile holds.
    pub fn chunk_shape(&self, grid: &TileGrid) -> [usize; 4] {
        from_fn(|axis| match self.roles[axis + 1][..] {
            [] => 1,
            [only] => tile_length(grid, only.carrier),
            [.., last] => tile_length(grid, last.carrier).min(last.len),
        })
    }

    /// The CZYX strides within a tile, in voxels.
    pub fn strides(&self, grid: &TileGrid) -> [usize; 4] {
        from_fn(|axis| match self.roles[axis + 1].last().map(|factor| factor.carrier) {
            Some(ROW) => grid.tile_shape[1] * grid.samples_per_tile,
            Some(COLUMN) => grid.samples_per_tile,
            Some(SAMPLE) => 1,
            // No step is ever taken along it. Strides that are all 0 would stand for an absent chunk.
            _ => usize::from(axis == 3),
        })
    }
}

fn tile_length(grid: &TileGrid, carrier: usize) -> usize {
    [1, 1, grid.tile_shape[0], grid.tile_shape[1], grid.samples_per_tile][carrier]
}
