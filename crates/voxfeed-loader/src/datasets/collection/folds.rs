//! Splitting cases for cross-validation.

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, HashMap},
};

use itertools::Itertools;
use xxhash_rust::xxh3::xxh3_64;

use super::Collection;
use crate::{Result, error::ensure};

impl Collection {
    /// Splits the cases into `of` folds, and gives the cases outside fold `k` for training, and those
    /// in it for validation. `k` counts from 0.
    ///
    /// The folds depend only on the cases' names, and are the same on every machine and in every release.
    ///
    /// # Errors
    ///
    /// If there are fewer than two folds or more folds than cases, or `k` is not below `of`.
    pub fn fold(&self, k: usize, of: usize) -> Result<(Self, Self)> {
        self.split(&self.names().collect_vec(), "cases", k, of)
    }

    /// Like [`fold`](Self::fold), but cases that agree in a [column](Self::columns), such as
    /// `patient`, stay in one fold.
    ///
    /// # Errors
    ///
    /// If there is no such column or a cell of it is empty, there are fewer than two folds or more
    /// folds than groups, or `k` is not below `of`.
    pub fn fold_by(&self, column: &str, k: usize, of: usize) -> Result<(Self, Self)> {
        self.split(&self.filled_cells(column)?, "groups", k, of)
    }

    /// Like [`fold`](Self::fold), but cases for whose names `group` gives the same text stay in one fold.
    ///
    /// ```no_run
    /// # let cases = voxfeed_loader::datasets::Collection::open("*.nii.gz")?;
    /// // patient001_frame01 and patient001_frame12 are of one patient.
    /// let (training, validation) = cases.fold_by_name(|name| name.split('_').next().unwrap_or(name), 0, 5)?;
    /// # Ok::<(), voxfeed_loader::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If there are fewer than two folds or more folds than groups, or `k` is not below `of`.
    pub fn fold_by_name<'a, G: AsRef<str>>(
        &'a self,
        group: impl FnMut(&'a str) -> G,
        k: usize,
        of: usize,
    ) -> Result<(Self, Self)> {
        let groups = self.names().map(group).collect_vec();
        self.split(&groups.iter().map(G::as_ref).collect_vec(), "groups", k, of)
    }

    /// Deals out the groups, the largest first, each to the fold that has the fewest cases so far.
    /// Users' results depend on every detail of this, so it must never change.
    fn split(&self, groups: &[&str], what: &str, k: usize, of: usize) -> Result<(Self, Self)> {
        let sizes = groups.iter().copied().counts();
        ensure(of >= 2, || format!("a split needs at least 2 folds, not {of}"))?;
        ensure(k < of, || format!("there is no fold {k} of {of}: folds are counted from 0"))?;
        ensure(of <= sizes.len(), || {
            format!("{of} folds need at least {of} {what}, not {}", sizes.len())
        })?;

        // The hash shuffles, since neighbours by name often share a site or a scanner.
        let order = sizes
            .into_iter()
            .map(|(group, size)| (Reverse(size), xxh3_64(group.as_bytes()), group));
        let mut folds: BinaryHeap<_> = (0..of).map(|fold| Reverse((0, fold))).collect();
        let deal = |(Reverse(size), _, group)| {
            let Reverse((cases, fold)) = &mut *folds.peek_mut().expect("there are folds");
            *cases += size;
            (group, *fold)
        };
        let fold_of: HashMap<_, _> = order.sorted().map(deal).collect();
        let is_held_out = |at: usize| fold_of[groups[at]] == k;
        Ok((self.filtered(|at| !is_held_out(at)), self.filtered(is_held_out)))
    }
}
