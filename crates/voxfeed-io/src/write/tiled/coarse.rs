//! The levels of a pyramid whose shards span the work of several ranks. The last rank makes them.

use std::{array::from_fn, io, ops::Deref};

use itertools::Itertools;
use rayon::prelude::*;

use super::{
    Draft,
    shards::{self, Inventory},
};
use crate::{Block, Error, write::pyramid::halved};

/// The most bytes of the finer level that are read together.
const READ_BYTES: usize = 256 << 20;

impl Draft {
    /// Makes what level `number` lacks out of the level before it, which is whole.
    pub(super) fn make_level<B: Deref<Target = [u8]>, E: From<Error>>(
        &self,
        number: usize,
        halve: &mut impl FnMut([usize; 4], &[u8]) -> Result<B, E>,
        goes_on: &mut dyn FnMut() -> bool,
    ) -> Result<(), E> {
        let (store, layout, failed) =
            (&*self.store, &self.layout, |error: Error| self.error(error));
        let (finer, level) = (&layout.levels[number - 1], &layout.levels[number]);
        let (stored, size) = (Inventory::of(store).map_err(failed)?, level.spec.data_type.size());
        let at_once = (READ_BYTES / size / finer.block_at([0; 3]).voxels()).max(1);
        for place in level.places().filter(|&place| !stored.has(layout, number, place)) {
            let block = level.block_at(place);
            let scale = |axis: usize| 1 + axis.min(1);
            let doubled = Block::new(
                from_fn(|it| block.origin[it] * scale(it) as i64),
                from_fn(|it| block.shape[it] * scale(it)),
            );
            let sources = doubled
                .intersect(&finer.spec.bounds())
                .into_iter()
                .flat_map(|it| finer.places_in(it));
            let sources =
                sources.filter(|&it| !stored.is_blank(layout, number - 1, it)).collect_vec();
            let mut voxels = (!sources.is_empty()).then(|| level.spec.fill.repeat(block.voxels()));
            for group in sources.chunks(at_once) {
                if !goes_on() {
                    return Err(self.error(io::Error::from(io::ErrorKind::Interrupted)).into());
                }
                let read = group.par_iter().map(|&it| {
                    Ok((finer.block_at(it), stored.read(store, layout, number - 1, it)?))
                });
                for (Block { origin: [_, z, y, x], shape }, fine) in
                    read.collect::<Result<Vec<_>, _>>().map_err(failed)?
                {
                    let (half, coarse) =
                        (Block::new([0, z / 2, y / 2, x / 2], halved(shape)), halve(shape, &fine)?);
                    if coarse.len() != half.voxels() * size {
                        let reason = format!("{shape:?} halved is not {} bytes", coarse.len());
                        return Err(self.error(Error::invalid_input(reason)).into());
                    }
                    voxels
                        .iter_mut()
                        .for_each(|voxels| half.copy_into(&coarse, &block, voxels, size));
                }
            }
            shards::write(self, number, place, voxels.as_deref()).map_err(failed)?;
        }
        Ok(())
    }
}
