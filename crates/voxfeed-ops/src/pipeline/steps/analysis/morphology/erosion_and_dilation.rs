//! Erosion and dilation, and the steps that are made of the two.

use itertools::iproduct;
use voxfeed_kernels::{
    combine::Formula,
    filter::{self, Algebra},
    labels::{ExactOp, ExtremeFilter},
};

use crate::pipeline::{
    custom::*,
    graph::Objects,
    steps::{
        Footprint,
        shared::{
            roles::IMAGES,
            separable::{Cuboid, Filters},
        },
    },
};

/// A kernel keeps a row of the footprint in registers.
const MAX_ROUND_RADIUS: i32 = 16;

/// Erosions and dilations with each sample's footprint.
struct StructuringElement {
    footprint: Footprint,
    radii: Vec<Option<i32>>,
    reach: i32,
    border: Border,
    boxes: Filters<Cuboid>,
}

impl StructuringElement {
    fn erode(&self, step: &mut Recorder, x: Node) -> Result<Node> {
        self.extreme(step, x, Algebra::Least)
    }

    fn dilate(&self, step: &mut Recorder, x: Node) -> Result<Node> {
        self.extreme(step, x, Algebra::Greatest)
    }

    fn open(&self, step: &mut Recorder, x: Node) -> Result<Node> {
        self.erode(step, x).and_then(|eroded| self.dilate(step, eroded))
    }

    fn close(&self, step: &mut Recorder, x: Node) -> Result<Node> {
        self.dilate(step, x).and_then(|dilated| self.erode(step, dilated))
    }

    fn gradient(&self, step: &mut Recorder, x: Node) -> Result<Node> {
        let extremes = [self.dilate(step, x)?, self.erode(step, x)?];
        if step.spec(x).data_type().is_float() {
            return step.combine(Formula::Difference, &extremes).floats();
        }
        step.exact(ExactOp::Difference, extremes, &vec![Some([0; 2]); self.radii.len()])
    }

    fn extreme(&self, step: &mut Recorder, x: Node, algebra: Algebra) -> Result<Node> {
        if self.footprint == Footprint::Box {
            return self.boxes.clone().algebra(algebra).extreme(step, x);
        }
        let (rank, reach) = (step.spec(x).rank(), Reach::new([self.reach as usize; 3]));
        if !step.spec(x).data_type().is_float() {
            let offsets = |&radius: &i32| self.footprint.offsets(radius, rank);
            let extreme = ExtremeFilter::new(
                step.table(),
                self.border,
                algebra == Algebra::Greatest,
                &self.radii,
                offsets,
            );
            return step.reaching(reach).filter("extreme ids", x, move |x| extreme.launch(x));
        }
        let rows = |&radius: &i32| self.rows(radius as i16, rank);
        let filter = filter::FootprintFilter::new(
            step.table(),
            self.reach as usize,
            self.border,
            &self.radii,
            rows,
        );
        step.reaching(reach).filter("footprint", x, move |x| filter.launch(x, algebra))
    }

    fn rows(&self, radius: i16, rank: usize) -> Vec<(i16, i16, u16)> {
        let depth = if rank == 3 { radius } else { 0 };
        let row = |(dz, dy): (i16, i16)| {
            let half = match self.footprint {
                Footprint::Cross if (dz, dy) != (0, 0) => (dz * dy == 0).then_some(0),
                _ => (radius * radius - dz * dz - dy * dy).checked_isqrt(),
            };
            half.map(|half| (dz, dy, half as u16))
        };
        iproduct!(-depth..=depth, -radius..=radius).filter_map(row).collect()
    }

    fn record<D>(
        &self,
        step: &mut Recorder,
        draws: &[Option<D>],
        is_binary: bool,
        operation: fn(&Self, &mut Recorder, Node) -> Result<Node>,
    ) -> Result<()> {
        if !is_binary {
            return step.analyse(draws, IMAGES, None, |step, x| {
                step.picking(x, |step, x| operation(self, step, x))
            });
        }
        step.analyse_masks(draws, Objects::AsGiven, Role::Mask, |step, x| {
            let ones = step.combine(Formula::NonZero, &[x]).floats()?;
            let result = operation(self, step, ones)?;
            step.combine(Formula::Stack, &[result]).mask()
        })
    }
}

macro_rules! operations {
    ($(#[doc = $doc:literal] $step:ident as $name:literal: $operation:ident, $offset:ident,)*) => {$(
        step! {
            #[doc = $doc]
            ///
            /// Beyond the edge an image is reflected, and with `binary` a mask is 0. A label keeps
            /// its type and its exact ids.
            pub struct $step as $name {
                optional {
                    /// The footprint's shape.
                    footprint: Footprint = Footprint::Cross,
                    /// The footprint's radius, in voxels: at most 16 for a ball or a cross.
                    radius: Count [0.0..=1023.0] = 1,
                    /// Whether the step takes and gives masks.
                    binary: bool = false,
                }
            }
        }

        impl Operation for $step {
            fn check_limits(&self) -> Result<(), String> {
                if self.footprint != Footprint::Box && self.greatest().radius > MAX_ROUND_RADIUS {
                    return Err(format!("a ball's or a cross's radius is at most {MAX_ROUND_RADIUS}"));
                }
                Ok(())
            }

            fn offset(&self) -> Offset {
                if self.binary { Offset::Counts } else { Offset::$offset }
            }

            fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
                let border = if self.binary { Border::Constant } else { Border::Reflect };
                let element = StructuringElement {
                    footprint: self.footprint,
                    radii: each_drawn(draws, |draw| draw.radius),
                    reach: self.greatest().radius,
                    border,
                    boxes: Filters::new(self, draws, border, |it| Cuboid([2 * it.radius + 1; 3])),
                };
                element.record(step, draws, self.binary, StructuringElement::$operation)
            }
        }
    )*};
}

operations! {
    /// SciPy's `grey_erosion` or `binary_erosion`: the least value under a footprint.
    Erode as "erode": erode, Carried,
    /// SciPy's `grey_dilation` or `binary_dilation`: the greatest value under a footprint.
    Dilate as "dilate": dilate, Carried,
    /// SciPy's `grey_opening` or `binary_opening`: an erosion, then a dilation.
    Open as "open": open, Carried,
    /// SciPy's `grey_closing` or `binary_closing`: a dilation, then an erosion.
    Close as "close": close, Carried,
    /// SciPy's `morphological_gradient`: the dilation less the erosion.
    MorphologicalGradient as "morphological_gradient": gradient, Cancelled,
}
