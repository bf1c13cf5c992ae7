use super::bank::{Bank, Blueprint, MAX_RADIUS};
use crate::{Border, DeviceArray, Rank, Result, Table, combine::Formula};

/// The structure tensor of whole images, with the `reflect` border. Its gradient and its window
/// each take a launch for each axis but x.
#[derive(Clone, Debug)]
pub struct StructureTensorFilter(Vec<Bank>);

/// Which of a structure tensor's filters the taps are asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names are the documentation")]
pub enum TensorTaps {
    Smoothing,
    Derivative,
    Window,
}

impl StructureTensorFilter {
    /// A filter with `taps(draw, filter, axis)`, which is specialised for the gradient's and the
    /// window's ZYX radii. It is `None` if a radius is above 12.
    pub fn new<D: PartialEq>(
        table: &Table,
        rank: Rank,
        [inner, outer]: [[usize; 3]; 2],
        draws: &[Option<D>],
        taps: impl Fn(&D, TensorTaps, usize) -> Vec<f64>,
    ) -> Option<Self> {
        use TensorTaps::{Derivative, Smoothing, Window};

        if [inner, outer]
            .iter()
            .flat_map(|radii| &radii[3 - rank.get()..])
            .any(|&it| it > MAX_RADIUS)
        {
            return None;
        }
        let along_z = |radii: [usize; 3]| Blueprint::single(0, radii[0], 0, Border::Reflect);
        let in_plane =
            |radii: [usize; 3]| Blueprint::single(1, radii[1], radii[2], Border::Reflect);
        // Filter `i` differentiates along axis `first + i`.
        let gradient = |blueprint, first: usize| {
            Bank::new(
                table,
                Blueprint { is_alike: false, ..blueprint },
                draws,
                |draw, filter, axis| {
                    taps(draw, if first + filter == axis { Derivative } else { Smoothing }, axis)
                },
            )
        };
        let window = |blueprint| {
            Bank::new(table, blueprint, draws, |draw, _, axis| taps(draw, Window, axis))
        };
        let mut banks = if rank == Rank::Two {
            vec![gradient(
                Blueprint { sources: &[0, 0], after: Formula::Products, ..in_plane(inner) },
                1,
            )]
        } else {
            let products = Blueprint { group: 3, before: Formula::Products, ..along_z(outer) };
            vec![
                gradient(Blueprint { sources: &[0, 0], ..along_z(inner) }, 0),
                gradient(Blueprint { group: 2, sources: &[0, 1, 1], ..in_plane(inner) }, 0),
                window(Blueprint { sources: &[0, 1, 2, 3, 4, 5], ..products }),
            ]
        };
        banks.push(window(in_plane(outer)));
        Some(Self(banks))
    }

    /// The tensor's upper triangle for each channel of `input`. It is unspecified for a sample
    /// without a draw.
    ///
    /// # Errors
    ///
    /// If `input` is not `f32`, or the draws are for another number of samples.
    pub fn launch(&self, input: &DeviceArray) -> Result<DeviceArray> {
        self.0.iter().try_fold(input.clone(), |array, bank| bank.launch(&array))
    }
}
