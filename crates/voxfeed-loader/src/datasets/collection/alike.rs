//! Whether cases can share a batch.

use std::cmp::Reverse;

use itertools::Itertools;
use voxfeed_io::Volume;

use super::{Collection, names::listed};
use crate::{Error, Result, datasets::Case};

/// What an array must have in common with the others of its batch.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Form {
    rank: usize,
    channels: usize,
}

impl Collection {
    /// Refuses cases that cannot share a batch, before a loader comes upon them. It reads nothing.
    ///
    /// # Errors
    ///
    /// If the cases' images, labels or masks differ in their number of channels or of dimensions.
    pub fn check_alike(&self) -> Result<()> {
        [Self::IMAGE, Self::LABEL, Self::MASK].into_iter().try_for_each(|it| self.check_array(it))
    }

    fn check_array(&self, array: &str) -> Result<()> {
        let forms =
            self.iter().enumerate().filter_map(|(at, case)| Some((Form::of(case, array)?, at)));
        let groups = forms.into_group_map().into_iter();
        let mut groups = groups.sorted_by_key(|(_, cases)| (Reverse(cases.len()), cases[0]));
        let Some(((usual, most), (odd, few))) = groups.next_tuple() else { return Ok(()) };

        let files = |at: usize| self[at].volumes_of(array).map(|it| &it.info().location);
        let may_be_photos = array == Self::IMAGE
            && files(few[0]).count() == 1
            && [odd, usual].iter().all(|it| it.rank == 2 && it.channels <= 4);
        let (what, counts, remedy) = match odd.rank == usual.rank {
            false => (
                "dimensions",
                [odd.rank, usual.rank],
                "leave it out, or open 2D and 3D cases apart",
            ),
            true => (
                "channels",
                [odd.channels, usual.channels],
                match array {
                    _ if may_be_photos => {
                        "give all photos three with --rgb, or in Rust `rgb(true)`, or pick channels that all have with --channels"
                    }
                    Self::IMAGE => {
                        "pick channels that all have with --channels, or in Rust `OpenOptions::channels`"
                    }
                    _ => "save all with the same channels",
                },
            ),
        };
        Err(Error::Invalid(format!(
            "the {array}s differ in their {what}, so they cannot share a batch: {} has {}, but {} has {}; {remedy}",
            listed(files(few[0])),
            counts[0],
            listed(files(most[0])),
            counts[1],
        )))
    }
}

impl Form {
    fn of(case: &Case, array: &str) -> Option<Self> {
        let files = || case.volumes_of(array).map(Volume::info);
        let rank = files().next()?.axes.spatial_rank();
        Some(Self { rank, channels: files().map(|it| it.shape[0]).sum() })
    }
}
